package parquet

import (
	"math/bits"
	"sync"
)

// Buffers come in powers of two, and are reused: memory that was never touched costs more than the
// encoding that fills it.
const (
	minBufferBits = 6
	maxBufferBits = 22
	// A rope's blocks double up to blockBytes. One below joinBytes is copied rather than handed on.
	blockBytes = 256 << 10
	joinBytes  = 16 << 10
)

var pools [maxBufferBits + 1]sync.Pool

// getBuffer gives an empty buffer with room for n bytes.
func getBuffer(n int) []byte {
	class := max(minBufferBits, bits.Len(uint(max(n, 1)-1)))
	if class > maxBufferBits {
		return make([]byte, 0, n)
	}
	if b, ok := pools[class].Get().(*[]byte); ok {
		return *b
	}
	return make([]byte, 0, 1<<class)
}

func putBuffer(b []byte) {
	if class := bits.Len(uint(cap(b))) - 1; class >= minBufferBits && class <= maxBufferBits {
		pools[class].Put(new(b[:0]))
	}
}

// grow makes room for n more bytes, and releases b if it has to move.
func grow(b []byte, n int) []byte {
	if len(b)+n <= cap(b) {
		return b
	}
	larger := append(getBuffer(max(len(b)+n, 2*cap(b))), b...)
	putBuffer(b)
	return larger
}

// rope is bytes in pooled blocks, which never move as it grows.
type rope struct {
	blocks [][]byte
	size   int64
}

func (r *rope) add(p []byte) {
	for len(p) > 0 {
		last := len(r.blocks) - 1
		if last < 0 || len(r.blocks[last]) == cap(r.blocks[last]) {
			r.blocks = append(r.blocks, getBuffer(min(blockBytes, max(len(p), int(r.size)))))
			last++
		}
		block := r.blocks[last]
		n := min(len(p), cap(block)-len(block))
		r.blocks[last], p = append(block, p[:n]...), p[n:]
		r.size += int64(n)
	}
}

// take moves the bytes of other to the end of r.
func (r *rope) take(other *rope) {
	small := other.size < 4*blockBytes // to fill the last block, every one after it has to be copied too
	for _, block := range other.blocks {
		if last := len(r.blocks) - 1; len(block) < joinBytes || small && cap(r.blocks[last])-len(r.blocks[last]) >= joinBytes {
			r.add(block) // also fills the last block, which would otherwise stay mostly empty
			putBuffer(block)
			continue
		}
		r.blocks = append(r.blocks, block)
		r.size += int64(len(block))
	}
	*other = rope{}
}
