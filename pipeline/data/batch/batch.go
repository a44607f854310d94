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

	"github.com/taplake/taplake/pipeline/data/compress"
	"github.com/taplake/taplake/pipeline/data/keystate"
	"github.com/taplake/taplake/pipeline/data/record"
	"github.com/taplake/taplake/pipeline/data/row"
)

// Format is the version of the encoding, which is the first byte of a batch.
const Format = 3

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

	// Replay is set on a batch that was made from the raw table.
	Replay *Replay

	plain, rows, skips []byte
}

// Replay is what was decided when the messages of a batch first arrived, and is not decided again. Such
// a batch numbers its messages from 0 in place of offsets, and never leaves the process.
type Replay struct {
	// Messages has an entry for each of those numbers.
	Messages []Replayed
	// Decisions took effect after the last message.
	Decisions []Decision
	// Through is how far raw has been read, with this batch.
	Through Cursor
}

// Replayed is a message's place.
type Replayed struct {
	record.Place
	// Hit is set on a tombstone from before a change of key or ordering, and Survivor on a record from then
	// that no tombstone deleted. They do not compete with one another again.
	Hit      *Hit
	Survivor bool
	// Then is what a load counts for a message that has a Hit or is Beaten: what became of it in its day.
	Then keystate.Outcome
	// Undone says that an undo has taken the message back, so that it only makes its key known.
	Undone bool
}

// Hit is the record that a tombstone deleted. Its Load and LoadedAt are 0 if it was kept out of the tables.
type Hit struct {
	record.Source
	Order          []byte
	Load, LoadedAt int64
	// Further says that the tombstone has been counted with another hit.
	Further bool
}

// Decision is the end of a load, its confirmation or its dismissal, at a place in the order of arrival.
type Decision struct {
	Load, At int64
	Verdict  LoadVerdict
	record.LoadEnd
	// Partition and Offset are where the message of a load that has Ended was.
	Partition int
	Offset    int64
	// Keyless and HeldBecause say why it was Held.
	Keyless     int64
	HeldBecause string
	// Received is how many records the load had, if raw may lack some of them.
	Received int64
	// FirstTime and LastTime are the load's in the serving generation, or 0. A rebuild is not given its end, nor what raw has lost.
	FirstTime, LastTime int64
}

// LoadVerdict is what a Decision says of its load.
type LoadVerdict uint8

// The verdicts.
const (
	Open  LoadVerdict = iota // it has not ended, and is only made known
	Ended                    // and what the shard has counted of it decides the rest
	Whole                    // and yet to be asked whether it may delete
	Short
	Held
	Done
	Confirmed
	Dismissed
)

// Cursor has, for each writer of a raw table, the number of its next row.
type Cursor map[string]int64

// Beyond reports whether c has read anything that other has not.
func (c Cursor) Beyond(other Cursor) bool {
	for writer, next := range c {
		if next > other[writer] {
			return true
		}
	}
	return false
}

// Run is messages at consecutive offsets, of any shard, that name the same load, parent and table version.
type Run struct {
	Load, From, To int64
	Keyless        bool
	Parent         []byte
	Version        int64
}

// End is a load_end message.
type End struct {
	record.LoadEnd
	Load, Offset int64
	// Partition is for the shard to fill in, from the header.
	Partition int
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
