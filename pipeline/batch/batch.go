// Package batch is the message that check sends to merge.
//
// A batch covers a range of one source partition. Every shard gets a batch for every range, with the
// records of its own keys, so each shard can tell by itself what it has already applied and what it
// has missed. Every shard also gets the loads of all the records of the range, so each can tell by
// itself when a load is complete, and shards never wait for one another.
package batch

import (
	"fmt"

	"github.com/zeebo/xxh3"

	"github.com/taplake/taplake/pipeline/compress"
	"github.com/taplake/taplake/pipeline/record"
	"github.com/taplake/taplake/pipeline/row"
)

// Format is the version of the encoding, which is the first byte of a batch.
const Format = 2

// ShardOf is the shard that owns a key: its XXH3-64, with no seed, modulo the number of shards.
func ShardOf(key []byte, shards int) int {
	if shards == 1 {
		return 0
	}
	return int(xxh3.Hash(key) % uint64(shards))
}

// HeadersField is the type of Record.Headers.
var HeadersField = row.ListOf("headers", row.Field{Kind: row.Struct, Fields: []row.Field{
	{Name: "key", Kind: row.String}, {Name: "value", Kind: row.Binary},
}})

// Header says what a batch covers.
type Header struct {
	Generation  int64
	PlanVersion int64
	Incarnation int64
	Partition   int
	// Origin is the offset at which the tap began to read the partition. Nothing before it is missed.
	Origin int64
	// From and To are the range of offsets, To excluded.
	From, To int64
	// Flush asks merge to commit at once, because check will wait for that.
	Flush bool
}

// Batch is a decoded batch. Its byte slices point into the message.
type Batch struct {
	Header
	Runs    []Run
	Ends    []End
	Records []Record
	// Values is the records' values that are not null, each after its length in four bytes, under zstd.
	// That is a page of Parquet, so it goes into the raw table as it is.
	Values     []byte
	PlainBytes int

	plain, rows []byte
}

// Run is messages at consecutive offsets, of any shard, that name the same load.
type Run struct {
	Load, From, To int64
	Keyless        bool
}

// End is a load_end message.
type End struct {
	record.LoadEnd
	Load, Offset int64
	// Barrier has the end offset of every source partition when check read the message.
	Barrier map[int]int64
}

// Record is one message and its verdict.
type Record struct {
	record.Verdict
	Offset, Timestamp int64
	// MessageKey and Headers are row values: a Binary, and a HeadersField.
	MessageKey, Headers []byte
	NullValue           bool

	valueAt, valueEnd int
}

// Value is the value of one of b's messages. The first call decompresses them all.
func (b *Batch) Value(r *Record) ([]byte, error) {
	if r.NullValue {
		return nil, nil
	}
	if len(b.plain) == 0 {
		var err error
		if b.plain, err = compress.Unzstd(b.plain, b.Values); err != nil {
			return nil, fmt.Errorf("values of a checked batch: %w", err)
		}
	}
	return b.plain[r.valueAt:r.valueEnd], nil
}
