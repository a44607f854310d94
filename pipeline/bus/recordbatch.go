package bus

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/taplake/taplake/pipeline/record"
)

// Where the fields of a record batch's header begin.
const (
	atLength         = 8
	atLeaderEpoch    = 12
	atMagic          = 16
	atCRC            = 17
	atAttributes     = 21
	atLastDelta      = 23
	atFirstTime      = 27
	atMaxTime        = 35
	atProducer       = 43
	atCount          = 57
	batchHeaderBytes = 61
)

// The bits of a record batch's attributes.
const (
	codecBits        = 0x07
	appendTimeBit    = 0x08
	transactionalBit = 0x10
	controlBit       = 0x20
)

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	errDamaged = errors.New("its records are damaged")
)

// recordBatch is one whole batch as Kafka stores it.
type recordBatch []byte

// splitBatch takes the first batch from data. It returns none if the broker cut that one off.
func splitBatch(data []byte) (first recordBatch, rest []byte, err error) {
	if len(data) <= atMagic {
		return nil, nil, nil
	}
	if data[atMagic] != 2 {
		return nil, nil, fmt.Errorf("it has message format %d, and only that of Kafka 0.11 and later can be read", data[atMagic])
	}
	size := atLeaderEpoch + int64(binary.BigEndian.Uint32(data[atLength:]))
	switch {
	case size < batchHeaderBytes:
		return nil, nil, errDamaged
	case size > int64(len(data)):
		return nil, nil, nil
	}
	return data[:size], data[size:], nil
}

func (b recordBatch) int64At(at int) int64 { return int64(binary.BigEndian.Uint64(b[at:])) }
func (b recordBatch) int32At(at int) int64 { return int64(int32(binary.BigEndian.Uint32(b[at:]))) }
func (b recordBatch) attributes() byte     { return b[atAttributes+1] }

// next is the offset after the batch, which holds even if compaction has taken its last records.
func (b recordBatch) next() int64 { return b.int64At(0) + b.int32At(atLastDelta) + 1 }

func (b recordBatch) intact() bool {
	return crc32.Checksum(b[atAttributes:], castagnoli) == binary.BigEndian.Uint32(b[atCRC:])
}

// decoder turns record batches into messages that point into them.
type decoder struct {
	messages []record.Message
	headers  []record.Header
	expanded []*buffer
	bytes    int               // of the records decoded, uncompressed
	names    map[string]string // header names seen, so that each is allocated once
}

const maxHeaderNames = 256

func (d *decoder) reset() {
	for _, b := range d.expanded {
		b.release()
	}
	clear(d.messages)
	clear(d.headers)
	clear(d.expanded)
	d.messages, d.headers, d.expanded, d.bytes = d.messages[:0], d.headers[:0], d.expanded[:0], 0
}

// decode adds the batch's records at or after an offset.
func (d *decoder) decode(b recordBatch, from int64) error {
	count, records := b.int32At(atCount), []byte(b[batchHeaderBytes:])
	if codec := b.attributes() & codecBits; codec != 0 && count > 0 {
		plain, err := expand(codec, records)
		if err != nil {
			return err
		}
		d.expanded, records = append(d.expanded, plain), plain.bytes
	}
	d.bytes += len(records)
	in := cursor{rest: records}
	for ; count > 0 && !in.failed; count-- {
		fields := cursor{rest: in.field()}
		m := d.message(&fields, b)
		if fields.failed {
			return errDamaged
		}
		if m.Offset >= from {
			d.messages = append(d.messages, m)
		}
	}
	if in.failed {
		return errDamaged
	}
	return nil
}

func (d *decoder) message(in *cursor, b recordBatch) (m record.Message) {
	in.take(1) // attributes, of which there are none
	m.Timestamp = b.int64At(atFirstTime) + in.varint()
	if b.attributes()&appendTimeBit != 0 {
		m.Timestamp = b.int64At(atMaxTime)
	}
	m.Offset = b.int64At(0) + in.varint()
	m.Key, m.Value = in.field(), in.field()
	first := len(d.headers)
	for n := in.varint(); n > 0 && !in.failed; n-- {
		d.headers = append(d.headers, record.Header{Key: d.name(in.field()), Value: in.field()})
	}
	if last := len(d.headers); last > first {
		m.Headers = d.headers[first:last:last]
	}
	return m
}

func (d *decoder) name(text []byte) string {
	name, ok := d.names[string(text)]
	if !ok {
		if d.names == nil || len(d.names) >= maxHeaderNames {
			d.names = map[string]string{}
		}
		name = string(text)
		d.names[name] = name
	}
	return name
}

// cursor reads the fields of records. After a read past the end it stays failed.
type cursor struct {
	rest   []byte
	failed bool
}

func (c *cursor) varint() int64 {
	value, n := binary.Varint(c.rest)
	if n <= 0 {
		c.failed = true
		return 0
	}
	c.rest = c.rest[n:]
	return value
}

func (c *cursor) take(n int64) []byte {
	if n > int64(len(c.rest)) {
		c.failed = true
		return nil
	}
	taken := c.rest[:n:n]
	c.rest = c.rest[n:]
	return taken
}

// field reads bytes after their length. A negative length is null.
func (c *cursor) field() []byte {
	if n := c.varint(); n >= 0 {
		return c.take(n)
	}
	return nil
}
