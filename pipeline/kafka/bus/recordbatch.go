package bus

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"

	"github.com/segmentio/kafka-go/compress"
	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/taplake/taplake/pipeline/data/record"
	"github.com/taplake/taplake/pipeline/limits"
)

// kmsg reads and writes the fields of a record batch. Its length, format and CRC are left to us, and
// these are the places in the header that they need.
const (
	atLeaderEpoch    = 12 // the length counts from here
	atMagic          = 16
	atCRC            = 17
	atAttributes     = 21 // the CRC covers the batch from here
	batchHeaderBytes = 61

	batchMagic = 2
)

// The bits of a record batch's attributes.
const (
	codecBits        = 0x07
	appendTimeBit    = 0x08
	transactionalBit = 0x10
	controlBit       = 0x20
)

var (
	castagnoli       = crc32.MakeTable(crc32.Castagnoli)
	errDamaged       = errors.New("its records are damaged")
	errExpandsTooFar = fmt.Errorf("it expands to more than %d MiB", limits.ExpandedBatchBytes>>20)
)

// recordBatch is one whole batch, and the bytes that it was read from.
type recordBatch struct {
	kmsg.RecordBatch
	stored []byte
}

// firstBatch reads the batch at the start of data. It has no stored bytes if the broker cut it off.
func firstBatch(data []byte) (b recordBatch, err error) {
	if len(data) <= atMagic {
		return b, nil
	}
	switch err := b.ReadFrom(data); {
	case b.Magic != batchMagic:
		return b, fmt.Errorf("it has message format %d, and only that of Kafka 0.11 and later can be read", b.Magic)
	case b.Length < batchHeaderBytes-atLeaderEpoch:
		return b, errDamaged
	case err == nil:
		b.stored = data[:batchHeaderBytes+len(b.Records)]
	}
	return b, nil
}

// next is the offset after the batch, which holds even if compaction has taken its last records.
func (b *recordBatch) next() int64 { return b.FirstOffset + int64(b.LastOffsetDelta) + 1 }

func batchCRC(stored []byte) uint32 { return crc32.Checksum(stored[atAttributes:], castagnoli) }

// decoder turns record batches into messages that point into them.
type decoder struct {
	messages []record.Message
	headers  []record.Header
	expanded []*buffer
	shared   *buffer // one of them, which takes as many batches as fit
	coming   int     // the stored bytes of the batches that it may be given
	bytes    int     // of the records decoded, uncompressed
	record   kmsg.Record
}

func (d *decoder) reset() {
	for _, b := range d.expanded {
		b.release()
	}
	clear(d.messages)
	clear(d.headers)
	clear(d.expanded)
	*d = decoder{messages: d.messages[:0], headers: d.headers[:0], expanded: d.expanded[:0]}
}

// decode adds the batch's records at or after an offset.
func (d *decoder) decode(b *recordBatch, from int64) error {
	records := b.Records
	if codec := compress.Compression(b.Attributes & codecBits); codec != compress.None && b.NumRecords > 0 {
		var err error
		if records, err = d.expand(codec, records); err != nil {
			return err
		}
	}
	d.bytes += len(records)
	for range b.NumRecords {
		length, n := kbin.Varint(records)
		size := n + int(length)
		if n <= 0 || length < 0 || size > len(records) || d.record.ReadFrom(records[:size]) != nil {
			return errDamaged
		}
		if records = records[size:]; b.FirstOffset+int64(d.record.OffsetDelta) >= from && !isFiller(&d.record) {
			d.add(b, &d.record)
		}
	}
	return nil
}

func (d *decoder) add(b *recordBatch, r *kmsg.Record) {
	m := record.Message{Offset: b.FirstOffset + int64(r.OffsetDelta), Timestamp: b.FirstTimestamp + r.TimestampDelta64, Key: r.Key, Value: r.Value}
	if b.Attributes&appendTimeBit != 0 {
		m.Timestamp = b.MaxTimestamp
	}
	first := len(d.headers)
	for _, h := range r.Headers {
		d.headers = append(d.headers, record.Header(h))
	}
	if last := len(d.headers); last > first {
		m.Headers = d.headers[first:last:last]
	}
	d.messages = append(d.messages, m)
}

// expand gives the records of a compressed batch, in memory that lasts until reset.
func (d *decoder) expand(codec compress.Compression, records []byte) ([]byte, error) {
	if codec == compress.Lz4 {
		if d.shared == nil {
			d.shared = newBuffer(min(16*d.coming, 2*limits.BatchBytes))
			d.expanded = append(d.expanded, d.shared)
		}
		used := d.shared.bytes
		if n, ok := undoLZ4(used[len(used):cap(used)], records); ok {
			d.shared.bytes = used[:len(used)+n]
			return d.shared.bytes[len(used):], nil
		}
	}
	plain := newBuffer(min(4*len(records), limits.ExpandedBatchBytes))
	d.expanded = append(d.expanded, plain)
	err := expand(plain, codec, records)
	return plain.bytes, err
}

// expand undoes the compression of a batch's records.
func expand(plain *buffer, codec compress.Compression, records []byte) error {
	if codec.Codec() == nil {
		return fmt.Errorf("it has the unknown compression %d", codec)
	}
	stream := codec.Codec().NewReader(bytes.NewReader(records))
	defer stream.Close()
	for {
		plain.reserve(1)
		n, err := stream.Read(plain.bytes[len(plain.bytes):cap(plain.bytes)])
		switch plain.bytes = plain.bytes[:len(plain.bytes)+n]; {
		case len(plain.bytes) > limits.ExpandedBatchBytes:
			return errExpandsTooFar
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return fmt.Errorf("%w: %w", errDamaged, err)
		}
	}
}

// appendBatch encodes messages as one uncompressed record batch.
func appendBatch(dst []byte, messages []record.Message, now int64) []byte {
	start := len(dst)
	dst = append(dst, make([]byte, batchHeaderBytes)...)
	var r kmsg.Record
	for i := range messages {
		m := &messages[i]
		r = kmsg.Record{Length: int32(recordBytes(m, i)), OffsetDelta: int32(i), Key: m.Key, Value: m.Value, Headers: r.Headers[:0]}
		for _, h := range m.Headers {
			r.Headers = append(r.Headers, kmsg.Header(h))
		}
		dst = r.AppendTo(dst)
	}
	stored := dst[start:]
	header := kmsg.RecordBatch{
		Length: int32(len(stored) - atLeaderEpoch), Magic: batchMagic, FirstTimestamp: now, MaxTimestamp: now,
		LastOffsetDelta: int32(len(messages) - 1), NumRecords: int32(len(messages)),
		PartitionLeaderEpoch: -1, ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1,
	}
	header.AppendTo(stored[:0]) // into the room before the records, so that they are not copied again
	binary.BigEndian.PutUint32(stored[atCRC:], batchCRC(stored))
	return dst
}

// recordBytes is the encoded size of the message at an index of its batch, less its own length.
func recordBytes(m *record.Message, index int) int {
	size := 2 + kbin.VarintLen(int32(index)) + fieldBytes(len(m.Key)) + fieldBytes(len(m.Value)) + kbin.VarintLen(int32(len(m.Headers)))
	for _, h := range m.Headers {
		size += fieldBytes(len(h.Key)) + fieldBytes(len(h.Value))
	}
	return size
}

func fieldBytes(length int) int { return kbin.VarintLen(int32(length)) + length }
