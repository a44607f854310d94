package bus

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// position is a place in a partition. With a topic ID, it is a place in that very topic.
type position struct {
	topic     string
	topicID   string
	partition int
	offset    int64
}

// chunk is the whole batches of one fetch reply.
type chunk struct {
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
func (b *Bus) fetch(ctx context.Context, at position, maxBytes int, wait time.Duration) (got chunk, err error) {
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
		if got, err = newChunk(reply, at.offset); err != nil {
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

func newChunk(reply *kmsg.FetchResponse, offset int64) (chunk, error) {
	if reply.ErrorCode != 0 {
		return chunk{}, codeError(reply.ErrorCode)
	}
	if len(reply.Topics) != 1 || len(reply.Topics[0].Partitions) != 1 {
		return chunk{next: offset, end: offset}, nil // as a broker answers a client that is over its quota
	}
	p := &reply.Topics[0].Partitions[0]
	if kafka.Error(p.ErrorCode) == kafka.OffsetOutOfRange {
		return chunk{}, fmt.Errorf("read at %d: %w", offset, ErrOutOfRange)
	} else if p.ErrorCode != 0 {
		return chunk{}, codeError(p.ErrorCode)
	}
	c := chunk{next: offset, end: p.LastStableOffset, aborted: p.AbortedTransactions}
	slices.SortFunc(c.aborted, func(a, b kmsg.FetchResponseTopicPartitionAbortedTransaction) int {
		return cmp.Compare(a.FirstOffset, b.FirstOffset)
	})
	for rest := p.RecordBatches; ; {
		batch, after, err := splitBatch(rest)
		if err != nil {
			return chunk{}, fmt.Errorf("the batch at offset %d: %w", c.next, err)
		}
		if batch == nil {
			c.batches = p.RecordBatches[:len(p.RecordBatches)-len(rest)]
			return c, nil
		}
		c.next, c.largest, rest = max(c.next, batch.next()), max(c.largest, len(batch)), after
	}
}

// decode moves about size bytes of the chunk's records at or after an offset to d, and returns the
// offset after the last batch that it took.
func (c *chunk) decode(d *decoder, from int64, size int) (to int64, err error) {
	for to = from; len(c.batches) > 0 && d.bytes < size; {
		batch, rest, _ := splitBatch(c.batches) // newChunk has split them once
		if !batch.intact() {
			err = errors.New("it fails its CRC")
		} else if c.visible(batch) {
			err = d.decode(batch, from)
		}
		if err != nil {
			return from, fmt.Errorf("the batch at offset %d: %w", batch.int64At(0), err)
		}
		c.batches, to = rest, max(to, batch.next())
	}
	return to, nil
}

// visible reports whether the next batch holds records that were not aborted.
func (c *chunk) visible(batch recordBatch) bool {
	for len(c.aborted) > 0 && c.aborted[0].FirstOffset < batch.next() {
		if c.aborting == nil {
			c.aborting = map[int64]bool{}
		}
		c.aborting[c.aborted[0].ProducerID], c.aborted = true, c.aborted[1:]
	}
	producer := batch.int64At(atProducer)
	if batch.attributes()&controlBit != 0 {
		if isAbortMarker(batch) {
			delete(c.aborting, producer)
		}
		return false
	}
	return batch.attributes()&transactionalBit == 0 || !c.aborting[producer]
}

// isAbortMarker reads a control batch, whose one key is a version and a type, of which 0 is an abort.
func isAbortMarker(batch recordBatch) bool {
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
	c, err := b.fetch(ctx, position{topic: topic, partition: partition, offset: offset}, 1, 0)
	defer c.frame.release()
	if err != nil || len(c.batches) == 0 {
		return time.Time{}, err
	}
	if millis := recordBatch(c.batches).int64At(atMaxTime); millis > 0 {
		return time.UnixMilli(millis), nil
	}
	return time.Time{}, nil
}
