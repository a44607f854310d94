package parquet

import (
	"bytes"
	"encoding/binary"
	"hash/maphash"
	"slices"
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
	width   int    // of each value, or 0 if it starts with its length
	plain   []byte // the entries, as the dictionary page holds them
	entries int
	slots   []slot
	seen    int
	touched byte // keeps the compiler from dropping the reads of warm
}

// slot finds an entry. It is free while its tag is 0.
type slot struct {
	start       uint32 // in plain
	number, tag uint16
}

func (d *dictionary) size() int { return len(d.plain) + 8*len(d.slots) }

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
	entries, size := d.entries, len(d.plain)
	indexes, plain = d.indexRun(indexes, plain)
	var group [lookups]lookup
	for len(plain) > 0 {
		n := 0
		for ; n < lookups && len(plain) > 0; n++ {
			value := plain[:valueSize(plain, d.width)]
			group[n], plain = lookup{value, maphash.Bytes(hashSeed, value)}, plain[len(value):]
		}
		d.reserve(n)
		d.warm(group[:n])
		for i := range group[:n] {
			indexes = append(indexes, d.find(&group[i]))
		}
		if d.seen += n; d.seen%judgeValues < n && !d.pays() {
			break
		}
	}
	if !d.pays() {
		d.entries, d.plain, d.slots = entries, d.plain[:size], nil
		return nil, false
	}
	return indexes, true
}

// indexRun takes all of plain if that is one value over and over, as many a column is.
func (d *dictionary) indexRun(indexes []uint16, plain []byte) (_ []uint16, rest []byte) {
	if len(plain) == 0 {
		return indexes, plain
	}
	size := valueSize(plain, d.width)
	if !bytes.Equal(plain[size:], plain[:len(plain)-size]) {
		return indexes, plain
	}
	d.reserve(1)
	number, count := d.find(&lookup{plain[:size], maphash.Bytes(hashSeed, plain[:size])}), len(plain)/size
	d.seen += count
	indexes = slices.Grow(indexes, count)
	for range count {
		indexes = append(indexes, number)
	}
	return indexes, nil
}

func (d *dictionary) pays() bool {
	repeats := d.seen - d.entries
	return repeats >= max(minRepeats, d.seen/repeatShare) && len(d.plain) <= dictionaryBytes && d.entries <= dictionaryEntries
}

// lookups is how many values are looked up together.
const lookups = 32

type lookup struct {
	value []byte
	hash  uint64
}

func tagOf(hash uint64) uint16 { return uint16(hash>>48) | 1 }

// warm reads what find will. Other columns have pushed it out of the cache, and these reads wait for
// memory together, where those of find would wait in turn.
func (d *dictionary) warm(group []lookup) {
	if len(d.plain) == 0 {
		return
	}
	mask, touched := uint64(len(d.slots)-1), d.touched
	for i := range group {
		start := int(d.slots[group[i].hash&mask].start)
		touched += d.plain[start] + d.plain[min(start+len(group[i].value), len(d.plain))-1]
	}
	d.touched = touched
}

// find gives the number of a value, which it adds if it is new.
func (d *dictionary) find(l *lookup) uint16 {
	mask, tag := uint64(len(d.slots)-1), tagOf(l.hash)
	for at := l.hash & mask; ; at = (at + 1) & mask {
		switch s := &d.slots[at]; s.tag {
		case 0:
			*s = slot{uint32(len(d.plain)), uint16(d.entries), tag}
			d.plain, d.entries = append(grow(d.plain, len(l.value)), l.value...), d.entries+1
			return s.number
		case tag:
			// A value carries its length, so an entry that starts with it is equal to it.
			if bytes.HasPrefix(d.plain[s.start:], l.value) {
				return s.number
			}
		}
	}
}

// reserve makes room for n more entries, which is at most lookups.
func (d *dictionary) reserve(n int) {
	if 2*(d.entries+n) <= len(d.slots) {
		return
	}
	d.slots = make([]slot, max(4*lookups, 2*len(d.slots)))
	mask := uint64(len(d.slots) - 1)
	for number, start := 0, 0; number < d.entries; number++ {
		entry := d.plain[start : start+valueSize(d.plain[start:], d.width)]
		hash := maphash.Bytes(hashSeed, entry)
		at := hash & mask
		for d.slots[at].tag != 0 {
			at = (at + 1) & mask
		}
		d.slots[at] = slot{uint32(start), uint16(number), tagOf(hash)}
		start += len(entry)
	}
}
