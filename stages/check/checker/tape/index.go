package tape

import (
	"math/bits"

	"github.com/zeebo/xxh3"
)

// Index is a fixed map from member names. It knows a name by the 64-bit hash that Parse computed, and
// compares no bytes: a name made to collide only gets its value treated as the other name's would be.
type Index[T any] struct{ entries []entry[T] }

type entry[T any] struct {
	hash  uint64
	value *T
}

// tableSize is the size of an open-addressed table that n entries leave mostly empty.
func tableSize(n int) int { return 1 << bits.Len(uint(3*n)) }

// NewIndex indexes values, none of which is nil.
func NewIndex[T any](values map[string]*T) Index[T] {
	entries := make([]entry[T], tableSize(len(values)))
	for name, value := range values {
		hash := xxh3.HashString(name)
		i := int(hash) & (len(entries) - 1)
		for entries[i].value != nil {
			i = (i + 1) & (len(entries) - 1)
		}
		entries[i] = entry[T]{hash, value}
	}
	return Index[T]{entries}
}

// Find is the value for the name with the given NameHash, or nil.
func (x Index[T]) Find(hash uint64) *T {
	for i := int(hash); ; i++ {
		if e := &x.entries[i&(len(x.entries)-1)]; e.hash == hash || e.value == nil {
			return e.value
		}
	}
}
