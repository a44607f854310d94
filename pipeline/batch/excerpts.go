package batch

import (
	"bytes"
	"encoding/binary"

	"github.com/taplake/taplake/pipeline/record"
)

// Rows are mostly text that the message's value has too, and a batch has that value already, compressed.
// So it names such text by its place in the value. That halves a usual batch, which saves the broker more
// than merge spends on decompressing.

// appendAbridged appends a verdict's rows as bytes that are spelled out, then any number of: an excerpt's
// size, its distance from the end of the one before, and more such bytes. It reports false if the excerpts
// are too few to pay.
func appendAbridged(w wire, v *record.Verdict, value []byte) (_ wire, pays bool) {
	done, end, saved := 0, 0, 0
	for _, e := range v.Excerpts {
		at, from, size := int(e.At), int(e.From), int(e.Size)
		if at < done || at+size > len(v.Rows) || from+size > len(value) || !bytes.Equal(v.Rows[at:at+size], value[from:from+size]) {
			continue
		}
		w.bytes(v.Rows[done:at])
		w = binary.AppendVarint(binary.AppendUvarint(w, uint64(size)), int64(from-end))
		done, end, saved = at+size, from+size, saved+size
	}
	if saved <= len(value)/3 {
		return w, false
	}
	w.bytes(v.Rows[done:])
	return w, true
}

// appendRestored appends the rows that appendAbridged was given.
func appendRestored(rows []byte, abridged wire, value []byte) []byte {
	for end := 0; ; {
		if rows = append(rows, abridged.takeBytes()...); len(abridged) == 0 {
			return rows
		}
		size, from := abridged.takeSize(), end+int(abridged.takeNumber())
		end = from + size
		rows = append(rows, value[from:end]...)
	}
}

// restoreRows gives whole rows to the records that came with abridged ones.
func (b *Batch) restoreRows() error {
	b.rows = b.rows[:0]
	for i := range b.Records {
		r := &b.Records[i]
		if !r.abridged {
			continue
		}
		value, err := b.Value(r)
		if err != nil {
			return err
		}
		start := len(b.rows)
		b.rows = appendRestored(b.rows, r.Rows, value)
		r.Rows = b.rows[start:len(b.rows):len(b.rows)]
	}
	return nil
}
