package bus

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/taplake/taplake/pipeline/data/record"
	"github.com/taplake/taplake/pipeline/limits"
)

const (
	// A broker holds a fetch that has nothing to return. It does so briefly at first, so that a busy
	// reader soon notices a broker that hangs, and then for longer, so that an idle one costs next to nothing.
	firstWait = 5 * time.Second
	lastWait  = 50 * time.Second
	// emptyPause keeps a reader from spinning on a broker that answers at once, with nothing.
	emptyPause = 5 * time.Millisecond
	// A reader asks for smallFetch while it keeps up, and for as much as largeFetch while it is behind. With the
	// rest of its reply, that fits a buffer of 4 MiB.
	smallFetch = 64 << 10
	largeFetch = 4<<20 - 4<<10
)

// Fetched is all that a partition holds from offset From up to To. Markers, aborted records and
// compaction leave offsets without a message, so there may be none.
type Fetched struct {
	Messages []record.Message
	From, To int64
	// End is where the partition ended, short of any open transaction, when these were fetched.
	End int64
	// Bytes is about the memory that the messages take.
	Bytes int
}

// Reader reads the committed records of one partition, in order, while it fetches the next ones.
// One goroutine uses it.
type Reader struct {
	bus    *Bus
	ctx    context.Context
	cancel context.CancelFunc
	at     position
	// The reader decodes from current. When that is used up, it turns to ahead.
	current *prefetch
	ahead   *prefetch
	decoder *decoder
	// expansion is how many times their stored size the last records took, or 0.
	expansion float64
	pace      *Pace
}

// prefetch is one fetch. The fields after done are set once it is closed.
type prefetch struct {
	done chan struct{}
	fetchReply
	err      error
	reserved int64 // its share of Bus.fetching
}

var (
	decoders      = sync.Pool{New: func() any { return new(decoder) }}
	alreadyClosed = func() chan struct{} { c := make(chan struct{}); close(c); return c }()
)

// Reader starts at an offset of a partition. Close it after use.
func (b *Bus) Reader(topic string, partition int, offset int64) *Reader {
	ctx, cancel := context.WithCancel(context.Background())
	return &Reader{bus: b, ctx: ctx, cancel: cancel, at: position{topic: topic, partition: partition, offset: offset}}
}

// Expect makes the reader fail with ErrRecreated unless its topic has the given ID. Without it, the
// reader keeps to the topic that it reads first. Call it before Fetch and Ready.
func (r *Reader) Expect(topicID string) { r.at.topicID = topicID }

// Ready returns a channel that is closed once Fetch will not wait. It ends the life of the last Fetched.
func (r *Reader) Ready() <-chan struct{} {
	if r.decoder != nil {
		r.decoder.reset()
		decoders.Put(r.decoder)
		r.decoder = nil
	}
	if r.current != nil && len(r.current.batches) > 0 {
		return alreadyClosed
	}
	r.release(r.current)
	if r.current = nil; r.ahead == nil {
		r.ahead = r.startFetch(r.at, smallFetch, 0)
	}
	return r.ahead.done
}

// Fetch waits until the partition has moved on, and returns about limits.BatchBytes of it. The result
// is valid until the next call of Fetch, Ready or Close. Ending ctx costs nothing, and loses nothing:
// after any error, Fetch may be called again. If the offset is gone the error is an ErrOutOfRange.
func (r *Reader) Fetch(ctx context.Context) (Fetched, error) {
	select {
	case <-r.Ready():
	case <-ctx.Done():
		return Fetched{}, ctx.Err()
	}
	if r.current == nil {
		if err := r.advance(); err != nil {
			return Fetched{}, err
		}
	}
	r.decoder = decoders.Get().(*decoder)
	from, stored := r.at.offset, len(r.current.batches)
	to, err := r.current.decode(r.decoder, from, limits.BatchBytes)
	if err != nil {
		r.discard()
		return Fetched{}, fmt.Errorf("partition %d of topic %s: %w", r.at.partition, r.at.topic, err)
	}
	r.at.offset, r.expansion = to, float64(r.decoder.bytes)/float64(max(stored-len(r.current.batches), 1))
	return Fetched{Messages: r.decoder.messages, From: from, To: to, End: max(r.current.end, to), Bytes: r.decoder.bytes}, nil
}

// advance makes the fetch that has arrived the current one, and starts the next if memory allows.
func (r *Reader) advance() error {
	arrived := r.ahead
	r.ahead = nil
	if arrived.err != nil {
		r.release(arrived)
		return arrived.err
	}
	r.current, r.at.topicID = arrived, arrived.topicID
	if r.bus.fetching.Load() < limits.FetchBytes {
		next := r.at
		next.offset = arrived.next
		r.ahead = r.startFetch(next, r.nextSize(&arrived.fetchReply), r.pace.restAfter(&arrived.fetchReply, time.Now()))
	}
	return nil
}

// nextSize is how much to ask for after a reply. A broker fills its reply with a part of a batch, which is
// sent for nothing, but gives the first batch whole however little is asked. So large ones come one by one.
func (r *Reader) nextSize(last *fetchReply) int64 {
	size := min((limits.FetchBytes-r.bus.fetching.Load())/8, largeFetch)
	if last.next >= last.end || int64(last.largest) > size/4 {
		return smallFetch
	}
	if r.expansion > 1 { // what is left over from one Fetch would make a small batch, which compresses badly
		const aim = limits.BatchBytes * 15 / 16
		size = min(size, max(int64(aim/r.expansion)+int64(last.largest/2), 2*int64(last.largest)))
	}
	return max(size, smallFetch)
}

// startFetch fetches in the background, after a pause, until there is something past the position, or an error.
func (r *Reader) startFetch(at position, size int64, pause time.Duration) *prefetch {
	f := &prefetch{done: make(chan struct{})}
	if size > smallFetch {
		f.reserved = size
		r.bus.fetching.Add(size)
	}
	go func() {
		defer close(f.done)
		rest(r.ctx, pause)
		for wait := firstWait; ; wait = lastWait {
			if f.fetchReply, f.err = r.bus.fetch(r.ctx, at, int(size), wait); f.err != nil {
				return
			}
			if f.next > at.offset {
				held := int64(len(f.frame.bytes))
				r.bus.fetching.Add(held - f.reserved)
				f.reserved = held
				return
			}
			at.topicID = f.topicID
			f.frame.release()
			time.Sleep(emptyPause)
		}
	}()
	return f
}

// release gives back the memory of a fetch that has ended.
func (r *Reader) release(f *prefetch) {
	if f != nil {
		f.frame.release()
		r.bus.fetching.Add(-f.reserved)
	}
}

// discard gives up all that was fetched, or is being.
func (r *Reader) discard() {
	r.cancel()
	if r.ahead != nil {
		<-r.ahead.done
	}
	r.release(r.ahead)
	r.release(r.current)
	r.ahead, r.current = nil, nil
	r.ctx, r.cancel = context.WithCancel(context.Background())
}

// Close ends the reader's fetch and frees its memory.
func (r *Reader) Close() {
	r.discard()
	r.cancel()
}

// position is a place in a partition. With a topic ID, it is a place in that very topic.
type position struct {
	topic     string
	topicID   string
	partition int
	offset    int64
}

// fetchReply is the whole batches that one fetch brought.
type fetchReply struct {
	frame   *buffer
	batches []byte
	topicID string
	next    int64 // the offset after its last batch
	end     int64 // the partition's last stable offset
	largest int   // the size of its largest batch
	// aborted has the aborted transactions that have not begun yet, earliest first, and aborting the
	// producers that are inside one.
	aborted  []kmsg.FetchResponseTopicPartitionAbortedTransaction
	aborting map[int64]bool
}

// fetch gets about maxBytes of batches, and at least one if one arrives within wait.
func (b *Bus) fetch(ctx context.Context, at position, maxBytes int, wait time.Duration) (got fetchReply, err error) {
	verified := false
	err = b.onLeader(ctx, at.topic, at.partition, wait+requestTimeout, func(c *conn, t Topic) error {
		if at.topicID != "" && t.ID != "" && t.ID != at.topicID {
			if verified = !verified; verified {
				return kafka.InconsistentTopicID // what is remembered of the topic may be the stale one
			}
			return ErrRecreated
		}
		reply, frame, err := exchange[*kmsg.FetchResponse](c, fetchRequest(at, t, maxBytes, wait))
		if err != nil {
			return err
		}
		if got, err = newFetchReply(reply, at.offset); err != nil {
			frame.release()
			return err
		}
		got.frame, got.topicID = frame, t.ID
		return nil
	})
	return got, err
}

func fetchRequest(at position, t Topic, maxBytes int, wait time.Duration) *kmsg.FetchRequest {
	partition := kmsg.NewFetchRequestTopicPartition()
	partition.Partition, partition.FetchOffset, partition.PartitionMaxBytes = int32(at.partition), at.offset, int32(maxBytes)
	request := kmsg.NewPtrFetchRequest()
	request.Version = 13 // the first to name topics by ID
	if t.ID == "" {
		request.Version = 12
	}
	request.MaxWaitMillis, request.MinBytes, request.MaxBytes = int32(wait.Milliseconds()), 1, int32(maxBytes)
	request.IsolationLevel = readCommitted
	request.Topics = []kmsg.FetchRequestTopic{{Topic: at.topic, TopicID: t.uuid, Partitions: []kmsg.FetchRequestTopicPartition{partition}}}
	return request
}

func newFetchReply(reply *kmsg.FetchResponse, offset int64) (fetchReply, error) {
	if reply.ErrorCode != 0 {
		return fetchReply{}, codeError(reply.ErrorCode)
	}
	if len(reply.Topics) != 1 || len(reply.Topics[0].Partitions) != 1 {
		return fetchReply{next: offset, end: offset}, nil // as a broker answers a client that is over its quota
	}
	p := &reply.Topics[0].Partitions[0]
	if kafka.Error(p.ErrorCode) == kafka.OffsetOutOfRange {
		return fetchReply{}, fmt.Errorf("read at %d: %w", offset, ErrOutOfRange)
	} else if p.ErrorCode != 0 {
		return fetchReply{}, codeError(p.ErrorCode)
	}
	r := fetchReply{next: offset, end: p.LastStableOffset, aborted: p.AbortedTransactions}
	slices.SortFunc(r.aborted, func(a, b kmsg.FetchResponseTopicPartitionAbortedTransaction) int {
		return cmp.Compare(a.FirstOffset, b.FirstOffset)
	})
	for rest := p.RecordBatches; ; {
		batch, err := firstBatch(rest)
		if err != nil {
			return fetchReply{}, fmt.Errorf("the batch at offset %d: %w", r.next, err)
		}
		if batch.stored == nil {
			r.batches = p.RecordBatches[:len(p.RecordBatches)-len(rest)]
			return r, nil
		}
		r.next, r.largest, rest = max(r.next, batch.next()), max(r.largest, len(batch.stored)), rest[len(batch.stored):]
	}
}

// decode moves about size bytes of the reply's records at or after an offset to d, and returns the
// offset after the last batch that it took.
func (r *fetchReply) decode(d *decoder, from int64, size int) (to int64, err error) {
	d.coming = len(r.batches)
	for to = from; len(r.batches) > 0 && d.bytes < size; {
		batch, _ := firstBatch(r.batches) // newFetchReply has read each header once
		if batchCRC(batch.stored) != uint32(batch.CRC) {
			err = errors.New("it fails its CRC")
		} else if r.visible(&batch) {
			err = d.decode(&batch, from)
		}
		if err != nil {
			return from, fmt.Errorf("the batch at offset %d: %w", batch.FirstOffset, err)
		}
		r.batches, to = r.batches[len(batch.stored):], max(to, batch.next())
	}
	return to, nil
}

// visible reports whether the next batch holds records that were not aborted.
func (r *fetchReply) visible(batch *recordBatch) bool {
	for len(r.aborted) > 0 && r.aborted[0].FirstOffset < batch.next() {
		if r.aborting == nil {
			r.aborting = map[int64]bool{}
		}
		r.aborting[r.aborted[0].ProducerID], r.aborted = true, r.aborted[1:]
	}
	if batch.Attributes&controlBit != 0 {
		if isAbortMarker(batch) {
			delete(r.aborting, batch.ProducerID)
		}
		return false
	}
	return batch.Attributes&transactionalBit == 0 || !r.aborting[batch.ProducerID]
}

// isAbortMarker reads a control batch, whose one key is a version and a type, of which 0 is an abort.
func isAbortMarker(batch *recordBatch) bool {
	var d decoder
	defer d.reset()
	if d.decode(batch, 0) != nil || len(d.messages) == 0 {
		return false
	}
	key := d.messages[0].Key
	return len(key) >= 4 && key[2] == 0 && key[3] == 0
}

// TimeAt is the timestamp of the batch that holds an offset, or follows it. It is zero if there is none.
func (b *Bus) TimeAt(ctx context.Context, topic string, partition int, offset int64) (time.Time, error) {
	r, err := b.fetch(ctx, position{topic: topic, partition: partition, offset: offset}, 1, 0)
	defer r.frame.release()
	if err != nil || len(r.batches) == 0 {
		return time.Time{}, err
	}
	if batch, _ := firstBatch(r.batches); batch.MaxTimestamp > 0 { // newFetchReply has read its header once
		return time.UnixMilli(batch.MaxTimestamp), nil
	}
	return time.Time{}, nil
}
