package batch

import (
	"encoding/binary"

	"github.com/taplake/taplake/pipeline/row"
)

// wire is bytes being written or read. Reading trusts them: Decode has tested their checksum.
type wire []byte

func (w *wire) number(n int64) { *w = binary.AppendVarint(*w, n) }

func (w *wire) size(n int) { *w = binary.AppendUvarint(*w, uint64(n)) }

func (w *wire) bytes(b []byte) { *w = append(binary.AppendUvarint(*w, uint64(len(b))), b...) }

func (w *wire) flag(set bool) {
	if set {
		*w = append(*w, 1)
	} else {
		*w = append(*w, 0)
	}
}

func (w *wire) take(n int) []byte {
	b := (*w)[:n:n]
	*w = (*w)[n:]
	return b
}

func (w *wire) takeUnsigned() uint64 {
	n, width := uint64((*w)[0]), 1
	if n >= 0x80 {
		n, width = binary.Uvarint(*w)
	}
	*w = (*w)[width:]
	return n
}

// takeNumber undoes the zigzag of binary.AppendVarint.
func (w *wire) takeNumber() int64 {
	n := w.takeUnsigned()
	return int64(n>>1) ^ -int64(n&1)
}

func (w *wire) takeSize() int { return int(w.takeUnsigned()) }

func (w *wire) takeBytes() []byte { return w.take(w.takeSize()) }

func (w *wire) takeFlag() bool { return w.take(1)[0] == 1 }

var binaryField = row.Field{Kind: row.Binary}

// takeNullable takes a row value of kind Binary.
func (w *wire) takeNullable() (value []byte) {
	value, *w = row.Cut(*w, &binaryField)
	return value
}
