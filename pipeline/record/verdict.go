package record

import (
	"encoding/binary"
	"math"
)

// Kind is what a message turned out to be.
type Kind uint8

// The kinds of message.
const (
	Upsert Kind = iota + 1
	Delete
	Refused
	End // of a load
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
	// Key is the merge key as row.AppendKey spells it. A Refused message has one if it was readable.
	Key []byte
	// Order is the ordering value, encoded so that bytes.Compare orders values at the precision sent.
	// It is empty when the value is missing or invalid, and only then.
	Order        []byte
	InvalidOrder bool
	Fingerprint  uint64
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
}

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
