package tape

import (
	"maps"
	"math/bits"
	"slices"

	"github.com/zeebo/xxh3"
)

// Index is a fixed map from member names. It uses the hashes that Parse computed.
type Index[T any] struct{ entries []entry[T] }

type entry[T any] struct {
	hash  uint64
	name  string
	value *T
}

// tableSize is the size of an open-addressed table that n entries leave mostly empty.
func tableSize(n int) int { return 1 << bits.Len(uint(3*n)) }

// NewIndex indexes values, none of which is nil.
func NewIndex[T any](values map[string]*T) Index[T] {
	entries := make([]entry[T], tableSize(len(values)))
	for _, name := range slices.Sorted(maps.Keys(values)) {
		hash := xxh3.HashString(name)
		i := int(hash) & (len(entries) - 1)
		for entries[i].value != nil {
			i = (i + 1) & (len(entries) - 1)
		}
		entries[i] = entry[T]{hash, name, values[name]}
	}
	return Index[T]{entries}
}

// Find is the value for the name of member, or nil.
func (x Index[T]) Find(t *Tape, member Value) *T {
	tok := &t.tokens[member]
	for i := int(tok.nameHash); ; i++ {
		e := &x.entries[i&(len(x.entries)-1)]
		if e.value == nil || e.hash == tok.nameHash && e.name == string(t.buf[tok.nameStart:tok.nameEnd]) {
			return e.value
		}
	}
}
