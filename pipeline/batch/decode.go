package batch

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/taplake/taplake/pipeline/record"
	"github.com/taplake/taplake/pipeline/row"
)

// ErrDamaged says that a message is not a whole batch.
var ErrDamaged = errors.New("a message on the checked topic is not a whole batch")

// Decode reads a message into b, reusing b's memory.
func (b *Batch) Decode(message []byte) error {
	const checksumBytes = 8
	end := len(message) - checksumBytes
	if end < 1 || xxh3.Hash(message[:end]) != binary.LittleEndian.Uint64(message[end:]) {
		return ErrDamaged
	}
	if message[0] != Format {
		return fmt.Errorf("check sends batches of format %d, and this merge reads format %d: upgrade merge", message[0], Format)
	}
	w := wire(message[1:end])
	b.Header = Header{
		Generation: w.takeNumber(), PlanVersion: w.takeNumber(), Incarnation: w.takeNumber(), Partition: int(w.takeNumber()),
		Origin: w.takeNumber(), From: w.takeNumber(), To: w.takeNumber(), Flush: w.takeFlag(),
	}
	b.Runs, b.Ends, b.plain = b.Runs[:0], nil, b.plain[:0]
	for range w.takeNumber() {
		load, from := w.takeNumber(), w.takeNumber()
		b.Runs = append(b.Runs, Run{Load: load, From: from, To: from + w.takeNumber(), Keyless: w.takeFlag()})
	}
	for range w.takeNumber() {
		b.Ends = append(b.Ends, w.takeEnd())
	}
	paths := make([]string, w.takeNumber())
	for i := range paths {
		paths[i] = string(w.takeBytes())
	}
	count := int(w.takeNumber())
	b.Records = slices.Grow(b.Records[:0], count)[:count]
	for i := range b.Records {
		w.takeRecord(&b.Records[i], paths)
	}
	b.PlainBytes = int(w.takeNumber())
	b.Values = w
	return b.restoreRows()
}

func (w *wire) takeEnd() End {
	e := End{Load: w.takeNumber(), Offset: w.takeNumber(), Barrier: map[int]int64{}}
	e.Full = w.takeFlag()
	if w.takeFlag() {
		e.Count = new(w.takeNumber())
	}
	for range w.takeNumber() {
		partition := int(w.takeNumber())
		e.Barrier[partition] = w.takeNumber()
	}
	return e
}

func (w *wire) takeRecord(r *Record, paths []string) {
	r.Offset, r.Timestamp = w.takeNumber(), w.takeNumber()
	r.MessageKey, r.Headers = w.takeNullable(), w.takeBytes()
	r.valueAt = int(w.takeNumber())
	r.NullValue = r.valueAt < 0
	r.Kind, r.Load, r.Seq = record.Kind(w.take(1)[0]), w.takeNumber(), record.NoSeq
	if w.takeFlag() {
		r.Seq = w.takeNumber()
	}
	r.Key, r.Order, r.InvalidOrder = w.takeBytes(), w.takeBytes(), w.takeFlag()
	r.Fingerprint = binary.LittleEndian.Uint64(w.take(8))
	r.abridged, r.Rows = w.takeFlag(), w.takeBytes()
	r.Refusals, r.Undeclared = r.Refusals[:0], r.Undeclared[:0]
	for range w.takeNumber() {
		r.Refusals = append(r.Refusals, record.Refusal{
			Reason: record.Reason(w.takeBytes()), Message: string(w.takeBytes()),
			Replaced: w.takeFlag(), Payload: row.BytesOf(w.takeNullable()),
		})
	}
	for range w.takeNumber() {
		r.Undeclared = append(r.Undeclared, paths[w.takeNumber()])
	}
}
