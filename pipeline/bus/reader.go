package bus

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/taplake/taplake/pipeline/limits"
	"github.com/taplake/taplake/pipeline/record"
)

const (
	// A broker holds a fetch that has nothing to return. It does so briefly at first, so that a busy
	// reader soon notices a broker that hangs, and then for longer, so that an idle one costs next to nothing.
	firstWait = 5 * time.Second
	lastWait  = 50 * time.Second
	// emptyPause keeps a reader from spinning on a broker that answers at once, with nothing.
	emptyPause = 5 * time.Millisecond
	// A reader asks for smallFetch while it keeps up, and for as much as largeFetch while it is behind.
	smallFetch = 64 << 10
	largeFetch = 4 << 20
)

// Fetched is all that a partition holds from offset From up to To. Markers, aborted records and
// compaction leave offsets without a message, so there may be none.
type Fetched struct {
	Messages []record.Message
	From, To int64
	// End is where the partition ended, short of any open transaction, when these were fetched.
	End int64
}

// Reader reads the committed records of one partition, in order, while it fetches the next ones.
// One goroutine uses it.
type Reader struct {
	bus    *Bus
	ctx    context.Context
	cancel context.CancelFunc
	at     position
	// The reader decodes from current. When that is used up, it turns to ahead.
	current *flight
	ahead   *flight
	decoder *decoder
}

// flight is one fetch. The fields after done are set once it is closed.
type flight struct {
	done chan struct{}
	chunk
	err      error
	reserved int64 // its share of Bus.fetching
}

var (
	decoders = sync.Pool{New: func() any { return new(decoder) }}
	always   = func() chan struct{} { c := make(chan struct{}); close(c); return c }()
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
		return always
	}
	r.land(r.current)
	if r.current = nil; r.ahead == nil {
		r.ahead = r.launch(r.at, smallFetch)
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
		if err := r.turn(); err != nil {
			return Fetched{}, err
		}
	}
	r.decoder = decoders.Get().(*decoder)
	from := r.at.offset
	to, err := r.current.decode(r.decoder, from, limits.BatchBytes)
	if err != nil {
		r.drop()
		return Fetched{}, fmt.Errorf("partition %d of topic %s: %w", r.at.partition, r.at.topic, err)
	}
	r.at.offset = to
	return Fetched{Messages: r.decoder.messages, From: from, To: to, End: max(r.current.end, to)}, nil
}

// turn makes the fetch that has arrived the current one, and starts the next if memory allows.
func (r *Reader) turn() error {
	arrived := r.ahead
	r.ahead = nil
	if arrived.err != nil {
		r.land(arrived)
		return arrived.err
	}
	r.current, r.at.topicID = arrived, arrived.topicID
	if r.bus.fetching.Load() < limits.FetchBytes {
		next := r.at
		next.offset = arrived.next
		r.ahead = r.launch(next, r.nextSize(&arrived.chunk))
	}
	return nil
}

// nextSize is how much to ask for after a chunk. A broker fills its reply with a part of a batch, which is
// sent for nothing, but gives the first batch whole however little is asked. So large ones come one by one.
func (r *Reader) nextSize(last *chunk) int64 {
	size := min((limits.FetchBytes-r.bus.fetching.Load())/8, largeFetch)
	if last.next >= last.end || int64(last.largest) > size/4 {
		return smallFetch
	}
	return max(size, smallFetch)
}

// launch fetches in the background until there is something past the position, or an error.
func (r *Reader) launch(at position, size int64) *flight {
	f := &flight{done: make(chan struct{})}
	if size > smallFetch {
		f.reserved = size
		r.bus.fetching.Add(size)
	}
	go func() {
		defer close(f.done)
		for wait := firstWait; ; wait = lastWait {
			if f.chunk, f.err = r.bus.fetch(r.ctx, at, int(size), wait); f.err != nil {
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

// land gives back the memory of a fetch that has ended.
func (r *Reader) land(f *flight) {
	if f != nil {
		f.frame.release()
		r.bus.fetching.Add(-f.reserved)
	}
}

// drop gives up all that was fetched, or is being.
func (r *Reader) drop() {
	r.cancel()
	if r.ahead != nil {
		<-r.ahead.done
	}
	r.land(r.ahead)
	r.land(r.current)
	r.ahead, r.current = nil, nil
	r.ctx, r.cancel = context.WithCancel(context.Background())
}

// Close ends the reader's fetch and frees its memory.
func (r *Reader) Close() {
	r.drop()
	r.cancel()
}
