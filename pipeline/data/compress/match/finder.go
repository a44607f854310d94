//go:build cgo

package match

// #include "finder.h"
import "C"

import (
	"slices"
	"unsafe"
)

const (
	blockBytes = C.BLOCK_BYTES
	leastMatch = C.LEAST_MATCH
)

// Finder holds the result of its last search. The zero Finder is ready.
type Finder struct {
	Sequences []Sequence
	// Literals is the literal bytes of all sequences, with spare capacity after them.
	Literals []byte

	search *C.search
}

// Find splits text, of at most 1<<WindowBits bytes, into sequences. They are right for any text.
func (f *Finder) Find(text []byte, anchors Anchors) {
	if len(text) > 1<<C.WINDOW_BITS {
		panic("match: the text is larger than the window")
	}
	if f.search == nil {
		f.search = new(C.search)
	}
	s, quotes := f.search, C.int(0)
	s.done, s.sequences, s.literals = 0, 0, 0
	if clear(s.near[:]); anchors == Quotes {
		clear(s.far[:])
		quotes = 1
	}
	for f.Sequences, f.Literals = f.Sequences[:0], f.Literals[:0]; int(s.done) < len(text); {
		f.Sequences, f.Literals = withRoom(f.Sequences, C.BLOCK_SEQUENCES), withRoom(f.Literals, C.BLOCK_LITERALS)
		C.taplake_find_matches(s, quotes, (*C.uint8_t)(&text[0]), C.uint32_t(len(text)),
			(*C.sequence)(unsafe.Pointer(unsafe.SliceData(f.Sequences))), C.uint32_t(cap(f.Sequences)),
			(*C.uint8_t)(unsafe.SliceData(f.Literals)), C.uint32_t(cap(f.Literals)))
		f.Sequences, f.Literals = f.Sequences[:s.sequences], f.Literals[:s.literals]
	}
}

func withRoom[T any](s []T, room int) []T {
	if cap(s)-len(s) >= room {
		return s
	}
	return slices.Grow(s, room+len(s)/2)
}
