package keyindex

import (
	"encoding/binary"
	"math/bits"
)

// filter is a Bloom filter of the keys on disk, with all the bits of a key in one word. It answers for
// a new key in one memory access, where Pebble takes microseconds and uses no filter for its oldest
// file. Its size is fixed: as it fills up, more lookups simply go on to Pebble.
type filter []byte

func newFilter(bytes int64) filter { return make(filter, max(bytes, 8)&^7) }

// place needs no hash, since a digest is one.
func (f filter) place(key Digest) (word []byte, mask uint64) {
	index, _ := bits.Mul64(binary.BigEndian.Uint64(key[:]), uint64(len(f)/8))
	for _, b := range key[8:12] {
		mask |= 1 << (b % 64)
	}
	return f[8*index:], mask
}

// addAll goes through the table's arena, which is quicker than following its slots.
func (f filter) addAll(t *table) {
	for _, entries := range t.chunks {
		for len(entries) > 0 {
			var key Digest
			key, _, entries = cutEntry(entries)
			word, mask := f.place(key)
			binary.LittleEndian.PutUint64(word, binary.LittleEndian.Uint64(word)|mask)
		}
	}
}

func (f filter) mayHave(key Digest) bool {
	word, mask := f.place(key)
	return binary.LittleEndian.Uint64(word)&mask == mask
}
