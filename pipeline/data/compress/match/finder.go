//go:build cgo

package match

// #include "finder.h"
import "C"

import (
	"slices"
	"unsafe"

	"golang.org/x/sys/cpu"
)

const (
	blockBytes = C.BLOCK_BYTES
	leastMatch = C.LEAST_MATCH
)

var wide = cpu.X86.HasAVX2 && cpu.X86.HasBMI1 && cpu.X86.HasBMI2

// Finder holds the result of its last search. The zero Finder is ready.
type Finder struct {
	Sequences []Sequence
	// Literals is the literal bytes of all sequences, with spare capacity after them.
	Literals []byte

	search *C.search
}

// Find splits text, of at most 1<<WindowBits bytes, into sequences. They are right for any text.
func (f *Finder) Find(text []byte, anchors Anchors) { f.find(text, anchors, wide) }

func (f *Finder) find(text []byte, anchors Anchors, wide bool) {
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
		start, size := (*C.uint8_t)(&text[0]), C.uint32_t(len(text))
		sequences, sequenceRoom := (*C.sequence)(unsafe.Pointer(unsafe.SliceData(f.Sequences))), C.uint32_t(cap(f.Sequences))
		literals, literalRoom := (*C.uint8_t)(unsafe.SliceData(f.Literals)), C.uint32_t(cap(f.Literals))
		if wide {
			C.taplake_find_matches_wide(s, quotes, start, size, sequences, sequenceRoom, literals, literalRoom)
		} else {
			C.taplake_find_matches(s, quotes, start, size, sequences, sequenceRoom, literals, literalRoom)
		}
		f.Sequences, f.Literals = f.Sequences[:s.sequences], f.Literals[:s.literals]
	}
}

func withRoom[T any](s []T, room int) []T {
	if cap(s)-len(s) >= room {
		return s
	}
	return slices.Grow(s, room+len(s)/2)
}
