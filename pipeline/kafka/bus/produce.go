package bus

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/taplake/taplake/pipeline/data/record"
)

// ErrTooLarge says that a topic does not take a message of that size.
var ErrTooLarge = errors.New("larger than the topic's max.message.bytes")

// writeBytes is the size up to which messages share a batch. It is under Kafka's default limit, which
// a topic that someone else created may have.
const writeBytes = 1000 * 1000

// Produce appends messages to a partition, in order, and returns once every replica in sync has them.
// They are stamped with the present time. When a reply is lost they are sent again, and may arrive twice.
func (b *Bus) Produce(ctx context.Context, topic string, partition int, messages ...record.Message) error {
	return b.ProduceTo(ctx, topic, "", partition, messages...)
}

// ProduceTo is Produce, but fails with ErrNoTopic once the name belongs to a topic with another ID. Kafka takes a write by the
// name alone, so it asks before each attempt, and within that attempt's deadline. An empty ID stands for any.
func (b *Bus) ProduceTo(ctx context.Context, topic, id string, partition int, messages ...record.Message) error {
	for len(messages) > 0 {
		n, size := 0, batchHeaderBytes
		for ; n < len(messages); n++ {
			next := recordBytes(&messages[n], n) + binary.MaxVarintLen32
			if n > 0 && size+next > writeBytes {
				break
			}
			size += next
		}
		if err := b.write(ctx, topic, id, partition, messages[:n], size); err != nil {
			return err
		}
		messages = messages[n:]
	}
	return nil
}

func (b *Bus) write(ctx context.Context, topic, id string, partition int, messages []record.Message, size int) error {
	tooLarge := func() error { return fmt.Errorf("topic %s: a message of %d bytes is %w", topic, size, ErrTooLarge) }
	if size > wrappedBytes {
		return tooLarge()
	}
	batch := newBuffer(size)
	defer batch.release()
	batch.bytes = appendBatch(batch.bytes, messages, time.Now().UnixMilli())
	err := b.onLeader(ctx, topic, partition, requestTimeout, func(c *conn, _ Topic) error {
		if id != "" {
			if now, err := b.describeOne(ctx, topic); err != nil {
				return err
			} else if now.ID != id {
				return fmt.Errorf("the one on which the writing began %w any more", ErrNoTopic)
			}
		}
		return c.produce(topic, partition, batch.bytes)
	})
	if errors.Is(err, kafka.MessageSizeTooLarge) || errors.Is(err, kafka.RecordListTooLarge) {
		b.sizes.Delete(topic)
		return tooLarge()
	}
	return err
}

// produce sends the batch from where it is. In version 8, the last without tagged fields, it ends the request.
func (c *conn) produce(topic string, partition int, batch []byte) error {
	reply, frame, err := exchange[*kmsg.ProduceResponse](c, &kmsg.ProduceRequest{
		Version: 8, Acks: int16(kafka.RequireAll), TimeoutMillis: adminTimeoutMs,
		Topics: []kmsg.ProduceRequestTopic{{Topic: topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: int32(partition)}}}},
	}, batch...)
	if err != nil {
		return err
	}
	defer frame.release()
	if len(reply.Topics) != 1 || len(reply.Topics[0].Partitions) != 1 {
		return errors.New("the broker did not acknowledge the batch")
	}
	result := reply.Topics[0].Partitions[0]
	return detailedError(result.ErrorCode, *cmp.Or(result.ErrorMessage, new("")))
}
