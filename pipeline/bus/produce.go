package bus

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math/bits"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/taplake/taplake/pipeline/record"
)

// ErrTooLarge says that a topic does not take a message of that size.
var ErrTooLarge = errors.New("larger than the topic's max.message.bytes")

// writeBytes is the size up to which messages share a batch. It is under Kafka's default limit, which
// a topic that someone else created may have.
const writeBytes = 1000 * 1000

// Produce appends messages to a partition, in order, and returns once every replica in sync has them.
// They are stamped with the present time. When a reply is lost they are sent again, and may arrive twice.
func (b *Bus) Produce(ctx context.Context, topic string, partition int, messages ...record.Message) error {
	for len(messages) > 0 {
		n, size := 0, batchHeaderBytes
		for ; n < len(messages); n++ {
			next := bodyBytes(&messages[n], n) + binary.MaxVarintLen32
			if n > 0 && size+next > writeBytes {
				break
			}
			size += next
		}
		if err := b.write(ctx, topic, partition, messages[:n], size); err != nil {
			return err
		}
		messages = messages[n:]
	}
	return nil
}

func (b *Bus) write(ctx context.Context, topic string, partition int, messages []record.Message, size int) error {
	tooLarge := func() error { return fmt.Errorf("topic %s: a message of %d bytes is %w", topic, size, ErrTooLarge) }
	if size > wrappedBytes {
		return tooLarge()
	}
	batch := newBuffer(size)
	defer batch.release()
	batch.bytes = appendBatch(batch.bytes, messages, time.Now().UnixMilli())
	err := b.onLeader(ctx, topic, partition, requestTimeout, func(c *conn, _ Topic) error { return c.produce(topic, partition, batch.bytes) })
	if errors.Is(err, kafka.MessageSizeTooLarge) || errors.Is(err, kafka.RecordListTooLarge) {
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

// appendBatch encodes messages as one uncompressed record batch.
func appendBatch(dst []byte, messages []record.Message, now int64) []byte {
	start := len(dst)
	dst = append(dst, make([]byte, batchHeaderBytes)...)
	for i := range messages {
		m := &messages[i]
		dst = binary.AppendVarint(dst, int64(bodyBytes(m, i)))
		dst = binary.AppendVarint(append(dst, 0, 0), int64(i)) // after no attributes and no time delta
		dst = appendField(appendField(dst, m.Key), m.Value)
		dst = binary.AppendVarint(dst, int64(len(m.Headers)))
		for _, h := range m.Headers {
			dst = appendField(append(binary.AppendVarint(dst, int64(len(h.Key))), h.Key...), h.Value)
		}
	}
	batch, order := dst[start:], binary.BigEndian
	order.PutUint32(batch[atLength:], uint32(len(batch)-atLeaderEpoch))
	copy(batch[atLeaderEpoch:atMagic], unset)
	batch[atMagic] = 2
	order.PutUint32(batch[atLastDelta:], uint32(len(messages)-1))
	order.PutUint64(batch[atFirstTime:], uint64(now))
	order.PutUint64(batch[atMaxTime:], uint64(now))
	copy(batch[atProducer:atCount], unset) // its ID, epoch and sequence
	order.PutUint32(batch[atCount:], uint32(len(messages)))
	order.PutUint32(batch[atCRC:], crc32.Checksum(batch[atAttributes:], castagnoli))
	return dst
}

// unset is -1 in a field of any width.
var unset = bytes.Repeat([]byte{0xff}, atCount-atProducer)

func appendField(dst, field []byte) []byte {
	if field == nil {
		return binary.AppendVarint(dst, -1)
	}
	return append(binary.AppendVarint(dst, int64(len(field))), field...)
}

// bodyBytes is the encoded size of the message at an index of its batch, less its own length.
func bodyBytes(m *record.Message, index int) int {
	size := 2 + varintBytes(index) + fieldBytes(len(m.Key)) + fieldBytes(len(m.Value)) + varintBytes(len(m.Headers))
	for _, h := range m.Headers {
		size += fieldBytes(len(h.Key)) + fieldBytes(len(h.Value))
	}
	return size
}

func fieldBytes(length int) int { return varintBytes(length) + length }

func varintBytes(n int) int { return (bits.Len(uint(n)<<1|1) + 6) / 7 }
