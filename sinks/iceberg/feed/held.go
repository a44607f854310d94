package feed

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"slices"
)

const (
	chunkBytes = 256 << 10
	// A held row comes after its link, in eight bytes, and its table and length, in four each.
	headBytes   = 16
	bucketBytes = 8
)

// heldRows is child rows by the hash of their version. All are added before any is looked up, so its
// table is made once, at its final size, and it has nothing for the collector to follow.
type heldRows struct {
	chunks  [][]byte
	buckets []place // the last row of each
	count   int
	size    int
}

// place is a chunk, counted from 1, in the high half, and an offset in the low. Zero is no row.
type place uint64

// add leaves the hash where link will put the place of the bucket's previous row.
func (h *heldRows) add(hash uint64, table int, data []byte) {
	need, last := headBytes+len(data), len(h.chunks)-1
	h.count, h.size = h.count+1, h.size+need+bucketBytes
	if last < 0 || need > cap(h.chunks[last])-len(h.chunks[last]) {
		h.chunks, last = append(h.chunks, make([]byte, 0, max(need, min(h.size, chunkBytes)))), last+1
	}
	chunk := binary.LittleEndian.AppendUint64(h.chunks[last], hash)
	chunk = binary.LittleEndian.AppendUint32(chunk, uint32(table))
	chunk = binary.LittleEndian.AppendUint32(chunk, uint32(len(data)))
	h.chunks[last] = append(chunk, data...)
}

func cutHeld(chunk []byte) (link uint64, child Child) {
	table, length := binary.LittleEndian.Uint32(chunk[8:]), binary.LittleEndian.Uint32(chunk[12:])
	return binary.LittleEndian.Uint64(chunk), Child{Table: int(table), Row: chunk[headBytes:][:length]}
}

// bucket goes by the high bits of a hash, since the rows of a share have the same low ones.
func (h *heldRows) bucket(hash uint64) *place {
	i, _ := bits.Mul64(hash, uint64(len(h.buckets)))
	return &h.buckets[i]
}

// link chains the rows of each bucket, after the last add.
func (h *heldRows) link() {
	h.buckets = make([]place, h.count+1)
	for number, chunk := range h.chunks {
		for offset := 0; offset < len(chunk); {
			hash, child := cutHeld(chunk[offset:])
			last := h.bucket(hash)
			binary.LittleEndian.PutUint64(chunk[offset:], uint64(*last))
			*last = place(number+1)<<32 | place(offset)
			offset += headBytes + len(child.Row)
		}
	}
}

// appendChildren appends the rows of a version, in the order that they were added.
func (h *heldRows) appendChildren(children []Child, hash uint64, version []byte) []Child {
	from := len(children)
	for at := *h.bucket(hash); at != 0; {
		previous, child := cutHeld(h.chunks[at>>32-1][uint32(at):])
		if at = place(previous); bytes.HasPrefix(child.Row, version) {
			children = append(children, child)
		}
	}
	slices.Reverse(children[from:])
	return children
}
