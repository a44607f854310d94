package keyindex

import (
	"encoding/binary"
	"math/rand/v2"
)

// An entry, in a table's arena and in a log segment alike, is the digest, the length of the value
// as a uvarint, and the value.
const digestBytes = len(Digest{})

func appendEntry(b []byte, key Digest, value []byte) []byte {
	return append(binary.AppendUvarint(append(b, key[:]...), uint64(len(value))), value...)
}

func cutEntry(b []byte) (key Digest, value, rest []byte) {
	length, width := binary.Uvarint(b[digestBytes:])
	end := digestBytes + width + int(length)
	return Digest(b), b[digestBytes+width : end], b[end:]
}

// A slot is zero, or the top bits of a digest above the place of its entry: a chunk, counted from 1,
// and an offset in it. The same bits choose the slot, so growing never has to read the arena.
const (
	offsetBits = 18
	placeBits  = 34
	chunkBytes = 1 << offsetBits
	placeMask  = 1<<placeBits - 1
)

// table is a hash table with open addressing. It holds no pointers for the collector to follow.
type table struct {
	slots []uint64
	shift int // 64 less the bits that number the slots
	// scatter is odd, and gives each table an order of its own. Keys that came in the order of their slots,
	// as they do from another table or from disk, would pile up in one run and take quadratic time.
	scatter uint64
	count   int
	chunks  [][]byte
	arena   int64 // bytes of all entries
	waste   int64 // bytes of replaced entries
	// committed is the place at which the entries begin that are in no log segment yet.
	committed uint64
	touched   byte // keeps the compiler from dropping the reads of warm
}

func newTable() *table {
	const bits = 6
	return &table{slots: make([]uint64, 1<<bits), shift: 64 - bits, scatter: rand.Uint64() | 1, chunks: [][]byte{nil}, committed: 1 << offsetBits}
}

func (t *table) bytes() int64 { return t.arena + int64(8*len(t.slots)) }

func tagOf(key Digest) uint64 { return binary.BigEndian.Uint64(key[:]) &^ placeMask }

// home is the first slot that is tried for a tag.
func (t *table) home(tag uint64) uint64 { return tag * t.scatter >> t.shift }

func (t *table) entry(slot uint64) []byte {
	return t.chunks[(slot&placeMask)>>offsetBits-1][slot&(chunkBytes-1):]
}

// find is the slot that has the key, or the free one where it belongs.
func (t *table) find(key Digest) *uint64 {
	tag, mask := tagOf(key), uint64(len(t.slots)-1)
	for i := t.home(tag); ; i = (i + 1) & mask {
		slot := &t.slots[i]
		if *slot == 0 || *slot&^placeMask == tag && Digest(t.entry(*slot)) == key {
			return slot
		}
	}
}

func (t *table) warm(keys []Digest) {
	touched := t.touched
	for _, key := range keys {
		touched += byte(t.slots[t.home(tagOf(key))])
	}
	for _, key := range keys {
		if slot := t.slots[t.home(tagOf(key))]; slot != 0 && slot&^placeMask == tagOf(key) {
			touched += t.entry(slot)[0]
		}
	}
	t.touched = touched
}

func (t *table) get(key Digest) []byte {
	slot := *t.find(key)
	if slot == 0 {
		return nil
	}
	_, value, _ := cutEntry(t.entry(slot))
	return value
}

func (t *table) put(key Digest, value []byte) {
	t.reserve(t.count + 1)
	slot := t.find(key)
	if *slot == 0 {
		t.count++
	} else {
		_, old, _ := cutEntry(t.entry(*slot))
		if len(old) == len(value) && *slot&placeMask >= t.committed {
			copy(old, value)
			return
		}
		t.waste += int64(digestBytes + 1 + len(old))
	}
	*slot = tagOf(key) | t.store(key, value)
}

// store appends an entry, and returns its place. The first chunk grows by itself, so that a small
// index holds little; an entry may run past the end of a chunk, but never starts there.
func (t *table) store(key Digest, value []byte) uint64 {
	const slack = 256
	if len(t.chunks[len(t.chunks)-1]) >= chunkBytes-slack {
		t.chunks = append(t.chunks, make([]byte, 0, chunkBytes))
	}
	chunk := &t.chunks[len(t.chunks)-1]
	start := len(*chunk)
	*chunk = appendEntry(*chunk, key, value)
	t.arena += int64(len(*chunk) - start)
	return uint64(len(t.chunks))<<offsetBits | uint64(start)
}

// adopt is a put of each of some entries, but their bytes become chunks where they lie. Only markCommitted may follow,
// so that nothing writes to them.
func (t *table) adopt(entries []byte) {
	for t.arena += int64(len(entries)); len(entries) > 0; {
		t.chunks = append(t.chunks, entries)
		end := 0
		for end < min(len(entries), chunkBytes) {
			end = t.adoptFrom(end)
		}
		t.chunks[len(t.chunks)-1], entries = entries[:end:end], entries[end:]
	}
}

// adoptFrom gives slots to a few entries of the last chunk, which wait for memory together. It returns the offset after them.
func (t *table) adoptFrom(offset int) int {
	const together = 64
	var keys [together]Digest
	var places [together]uint64
	chunk, n := t.chunks[len(t.chunks)-1], 0
	for ; n < together && offset < min(len(chunk), chunkBytes); n++ {
		key, _, rest := cutEntry(chunk[offset:])
		keys[n], places[n], offset = key, uint64(len(t.chunks))<<offsetBits|uint64(offset), len(chunk)-len(rest)
	}
	t.reserve(t.count + n)
	t.warm(keys[:n])
	for i, key := range keys[:n] {
		slot := t.find(key)
		if *slot == 0 {
			t.count++
		} else {
			_, old, _ := cutEntry(t.entry(*slot))
			t.waste += int64(digestBytes + 1 + len(old))
		}
		*slot = tagOf(key) | places[i]
	}
	return offset
}

// reserve makes room for so many keys in all.
func (t *table) reserve(keys int) {
	if 4*keys > 3*len(t.slots) {
		t.grow(keys)
	}
}

func (t *table) grow(keys int) {
	old := t.slots
	for 4*keys > 3<<(64-t.shift) {
		t.shift--
	}
	t.slots = make([]uint64, 1<<(64-t.shift))
	clear(t.slots) // a fresh page that is read before it is written faults twice
	mask := uint64(len(t.slots) - 1)
	for _, slot := range old {
		if slot == 0 {
			continue
		}
		i := t.home(slot &^ placeMask)
		for t.slots[i] != 0 {
			i = (i + 1) & mask
		}
		t.slots[i] = slot
	}
}

func (t *table) each(visit func(Digest, []byte) error) error {
	for _, slot := range t.slots {
		if slot == 0 {
			continue
		}
		key, value, _ := cutEntry(t.entry(slot))
		if err := visit(key, value); err != nil {
			return err
		}
	}
	return nil
}

// uncommitted is the entries written since markCommitted, in order.
func (t *table) uncommitted() [][]byte {
	first := int(t.committed>>offsetBits) - 1
	if first == len(t.chunks) {
		return nil
	}
	return append([][]byte{t.chunks[first][t.committed&(chunkBytes-1):]}, t.chunks[first+1:]...)
}

func (t *table) markCommitted() {
	last := len(t.chunks[len(t.chunks)-1])
	t.committed = uint64(len(t.chunks))<<offsetBits + uint64(min(last, chunkBytes))
}

func (t *table) wasteful() bool { return t.waste > chunkBytes && t.waste > t.arena/2 }

// packed is the table without its replaced entries, all marked as committed.
func (t *table) packed() *table {
	next := newTable()
	next.slots, next.shift, next.scatter, next.count = t.slots, t.shift, t.scatter, t.count
	for i, slot := range t.slots {
		if slot != 0 {
			key, value, _ := cutEntry(t.entry(slot))
			next.slots[i] = tagOf(key) | next.store(key, value)
		}
	}
	next.markCommitted()
	return next
}
