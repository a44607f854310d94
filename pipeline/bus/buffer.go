package bus

import (
	"math/bits"
	"sync"
)

// buffer is a byte slice on loan from a pool. Readers hold none while they wait, so memory follows
// the work in hand and not the number of partitions.
type buffer struct{ bytes []byte }

// pools has, at index n, buffers of at least 2^n bytes and fewer than twice that. Larger ones are not kept.
var pools [25]sync.Pool

// newBuffer returns an empty buffer with room for size bytes.
func newBuffer(size int) *buffer {
	class := bits.Len(uint(max(size, 1<<10) - 1))
	if class >= len(pools) {
		return &buffer{make([]byte, 0, size)}
	}
	if b, ok := pools[class].Get().(*buffer); ok {
		return b
	}
	return &buffer{make([]byte, 0, 1<<class)}
}

// reserve makes room for n more bytes.
func (b *buffer) reserve(n int) {
	if cap(b.bytes)-len(b.bytes) >= n {
		return
	}
	other := newBuffer(max(len(b.bytes)+n, 2*len(b.bytes)))
	b.bytes, other.bytes = append(other.bytes, b.bytes...), b.bytes
	other.release()
}

func (b *buffer) release() {
	if b == nil {
		return
	}
	if class := bits.Len(uint(cap(b.bytes))) - 1; class < len(pools) {
		b.bytes = b.bytes[:0]
		pools[class].Put(b)
	}
}
