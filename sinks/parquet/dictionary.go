package parquet

import (
	"encoding/binary"
	"hash/maphash"
)

const (
	// A dictionary is given up at either of these sizes.
	dictionaryBytes   = 512 << 10
	dictionaryEntries = 1 << 14
	// It is also given up if, of the values so far, fewer than one in repeatShare was seen before.
	// That is judged after each batch, and every judgeValues values within one.
	repeatShare = 32
	judgeValues = 512
	// minRepeats is what the first batch must save for a dictionary page to be worth its header.
	minRepeats = 4
)

var hashSeed = maphash.MakeSeed()

// dictionary numbers the distinct PLAIN values of a chunk, in an open-addressed hash table.
type dictionary struct {
	width  int      // of each value, or 0 if it starts with its length
	plain  []byte   // the entries, as the dictionary page holds them
	starts []uint32 // where each entry starts in plain
	slots  []uint16 // an entry's number plus one, or 0
	seen   int
}

func (d *dictionary) entries() int { return len(d.starts) }

func (d *dictionary) size() int { return len(d.plain) + 4*len(d.starts) + 2*len(d.slots) }

// valueSize is the size of the PLAIN value at the start of plain.
func valueSize(plain []byte, width int) int {
	if width > 0 {
		return width
	}
	return 4 + int(binary.LittleEndian.Uint32(plain))
}

// index appends the number of each value in plain. It reports false if the dictionary does not pay.
// The entries are then as they were before the call, and no more can be added.
func (d *dictionary) index(indexes []uint16, plain []byte) ([]uint16, bool) {
	entries, size := len(d.starts), len(d.plain)
	var previous []byte
	var number uint16
	for len(plain) > 0 {
		value := plain[:valueSize(plain, d.width)]
		if string(value) != string(previous) {
			number, previous = d.find(value), value
		}
		indexes = append(indexes, number)
		plain = plain[len(value):]
		if d.seen++; d.seen%judgeValues == 0 && !d.pays() {
			break
		}
	}
	if !d.pays() {
		d.starts, d.plain, d.slots = d.starts[:entries], d.plain[:size], nil
		return nil, false
	}
	return indexes, true
}

func (d *dictionary) pays() bool {
	repeats := d.seen - len(d.starts)
	return repeats >= max(minRepeats, d.seen/repeatShare) && len(d.plain) <= dictionaryBytes && len(d.starts) <= dictionaryEntries
}

// find gives the number of value, which it adds if it is new.
func (d *dictionary) find(value []byte) uint16 {
	if 3*len(d.starts) >= len(d.slots) {
		d.rehash()
	}
	mask := uint64(len(d.slots) - 1)
	for at := maphash.Bytes(hashSeed, value) & mask; ; at = (at + 1) & mask {
		slot := d.slots[at]
		if slot == 0 {
			d.starts = append(d.starts, uint32(len(d.plain)))
			d.plain = append(grow(d.plain, len(value)), value...)
			d.slots[at] = uint16(len(d.starts))
			return d.slots[at] - 1
		}
		// A value carries its length, so an entry that starts with it is equal to it.
		if entry := d.plain[d.starts[slot-1]:]; len(entry) >= len(value) && string(entry[:len(value)]) == string(value) {
			return slot - 1
		}
	}
}

func (d *dictionary) rehash() {
	d.slots = make([]uint16, max(64, 4*len(d.slots)))
	mask := uint64(len(d.slots) - 1)
	for i, start := range d.starts {
		entry := d.plain[start:]
		at := maphash.Bytes(hashSeed, entry[:valueSize(entry, d.width)]) & mask
		for d.slots[at] != 0 {
			at = (at + 1) & mask
		}
		d.slots[at] = uint16(i + 1)
	}
}
