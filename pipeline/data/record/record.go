// Package record is the vocabulary of single records: the message that a producer sends, and the
// verdict that check reaches on it.
package record

import (
	"encoding/binary"
	"math"
)

// The headers that a producer may set, and the values of HeaderOp.
const (
	HeaderLoad = "load"
	HeaderSeq  = "seq"
	HeaderOp   = "op"
	// HeaderParent names what the record was listed under. Where parents have parents it is a path, such as a1/b2.
	HeaderParent = "parent"
	// HeaderVersion is the version of the whole table that the record belongs to, as Singer numbers them.
	HeaderVersion = "version"
	// HeaderCut marks a value that was cut short to fit its topic, and has the size of the whole.
	HeaderCut = "taplake-cut"

	OpDelete  = "delete"
	OpLoadEnd = "load_end"
)

// Message is one Kafka message. A nil Key or Value is Kafka's null, which differs from empty.
type Message struct {
	Partition int // set for a message that is to be checked
	Offset    int64
	Timestamp int64 // Unix milliseconds
	Key       []byte
	Value     []byte
	Headers   []Header
}

// Source names one of all the messages that a tap has ever received.
type Source struct {
	Incarnation int64
	Partition   int
	Offset      int64
}

// Append appends a short form that no other Source has.
func (s Source) Append(b []byte) []byte {
	b = binary.AppendUvarint(binary.AppendUvarint(b, uint64(s.Incarnation)), uint64(s.Partition))
	return binary.AppendUvarint(b, uint64(s.Offset))
}

// SourceOf reads what Append wrote.
func SourceOf(b []byte) Source {
	incarnation, n := binary.Uvarint(b)
	partition, m := binary.Uvarint(b[n:])
	offset, _ := binary.Uvarint(b[n+m:])
	return Source{int64(incarnation), int(partition), int64(offset)}
}

// Place is where and when a message arrived. Merge gives it once, and the raw table keeps it for rebuilds.
type Place struct {
	Topic string
	Source
	GivenLoad int64 // the load that it named or, with none, the latest before it
	Arrival   int64
	LoadedAt  int64 // Unix microseconds
	// AbsentBefore is the latest full load that had deleted in its shard.
	AbsentBefore int64
}

// Header is one Kafka header.
type Header struct {
	Key   string
	Value []byte
}

// Kind is what a message turned out to be.
type Kind uint8

// The kinds of message.
const (
	Upsert Kind = iota + 1
	Delete
	Refused
	End // of a load
	// Beaten is a message that a rebuild knows to have lost. Its load counts it, and it changes nothing.
	Beaten
	// Skipped is a message that is not for this tap. It is neither counted nor kept. With a Key and an
	// Order it is still a version of that key, or a Tombstone, and may delete a row that the tap has.
	Skipped
	// Truncate deletes every row whose ordering value is not greater than its own. It has no key.
	Truncate
	// Erased stands for a message whose key has been erased. Its load counts it, and nothing of it is kept.
	// Its Fingerprint is the number of the erasure.
	Erased
)

// Reason is why something was quarantined.
type Reason string

// The reasons.
const (
	Malformed            Reason = "malformed"
	MissingKey           Reason = "missing_key"
	MissingPartitionDate Reason = "missing_partition_date"
	UnexpectedTombstone  Reason = "unexpected_tombstone"
	BadHeader            Reason = "bad_header"
	TooLarge             Reason = "too_large"
	TooDeep              Reason = "too_deep"
)

// NoSeq stands for a missing seq header, which ranks above any other.
const NoSeq = math.MaxInt64

// Verdict is all that check found out about one message.
type Verdict struct {
	Kind Kind
	Load int64 // 0 when the message names none
	Seq  int64
	// Parent and Version are the headers of those names, or empty and 0.
	Parent  []byte
	Version int64
	// Tombstone says that a Refused or Skipped message asked for a deletion.
	Tombstone bool
	// Key is the merge key as row.AppendKey spells it. A Refused message has one if it was readable.
	Key []byte
	// Order is the ordering value, encoded so that bytes.Compare orders values at the precision sent.
	// It is empty when the value is missing or invalid, and only then. A Refused message has it if it was readable.
	Order        []byte
	InvalidOrder bool
	// Nulled says that some row of an Upsert has a reason.
	Nulled      bool
	Fingerprint uint64
	// WholeHash is the hash of the whole record, on a tap with a history whose Fingerprint covers only some fields. Else it is 0.
	WholeHash uint64
	// Rows has the rows of an Upsert, the main table's first and the others by table and ordinal.
	// AppendRow writes it and NextRow reads it.
	Rows []byte
	// Excerpts has, in order, parts of Rows that stand in the message's value too.
	Excerpts []Excerpt
	// Refusals has one entry for a Refused message, and one for each quarantined element of an Upsert.
	Refusals []Refusal
	// Undeclared has the JSON Pointer of each field that the schema lacks, once, with * for array places.
	Undeclared []string
	End        LoadEnd
	// Unchanged has the path of each field of an Upsert that the source left out because it did not change.
	// Rows has null there, and merge puts in what is stored.
	Unchanged [][]string
}

// Damaged reports whether the message was refused as malformed. It may be what is left of several
// records, so even where a key could be read from it, a load cannot tell which keys it had.
func (v *Verdict) Damaged() bool { return v.Kind == Refused && v.Refusals[0].Reason == Malformed }

// Excerpt is Size bytes, which begin At a place in Verdict.Rows and were taken From one in Message.Value.
type Excerpt struct{ At, From, Size int32 }

// Refusal is one row of the quarantine table.
type Refusal struct {
	Reason  Reason
	Message string
	// Replaced says that the table shows Payload (null if nil) instead of the message's value: one
	// element of the record, or the record without its excluded fields.
	Replaced bool
	Payload  []byte
}

// AppendRow adds a row of the plan's table at the given index to rows.
func AppendRow(rows []byte, table int, row []byte) []byte {
	rows = binary.AppendUvarint(rows, uint64(table))
	return append(binary.AppendUvarint(rows, uint64(len(row))), row...)
}

// NextRow splits the first row from rows, which must not be empty.
func NextRow(rows []byte) (table int, row, rest []byte) {
	index, n := binary.Uvarint(rows)
	length, m := binary.Uvarint(rows[n:])
	end := n + m + int(length)
	return int(index), rows[n+m : end], rows[end:]
}
