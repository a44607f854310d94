package batch

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/zeebo/xxh3"
)

// Of these messages, check must send the records again.
var (
	ErrDamaged  = errors.New("a message on the checked topic is not a whole batch")
	ErrOutdated = errors.New("a batch on the checked topic is from an older check; upgrade any that still runs")
)

// Decode reads a message into b, reusing b's memory.
func (b *Batch) Decode(message []byte) error {
	const checksumBytes = 8
	end := len(message) - checksumBytes
	if end < 1 || xxh3.Hash(message[:end]) != binary.LittleEndian.Uint64(message[end:]) {
		return ErrDamaged
	}
	if message[0] < Format {
		return ErrOutdated
	}
	if message[0] > Format {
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
	records := wire(w.takeBytes())
	b.PlainBytes = int(w.takeNumber())
	b.Values, b.rows, b.Records = w, b.rows[:0], slices.Grow(b.Records[:0], count)[:count]
	var last place
	for i := range b.Records {
		if err := b.takeRecord(&records, &b.Records[i], &last, paths); err != nil {
			return err
		}
	}
	return nil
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
