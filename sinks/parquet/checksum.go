package parquet

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
)

// sumKey is the last key of a footer. Its value is the CRC-32C of the whole file as it would be with blankSum in that place.
const (
	sumKey   = "taplake.crc32c"
	blankSum = "00000000"
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// ErrChanged says that a file does not have the checksum that it was written with.
var ErrChanged = errors.New("it has other bytes than were stored")

// sumIn is the checksum's place in the end of a file, or nil. Bounds, which may hold any text, come before the keys.
func sumIn(end []byte) []byte {
	const before = sumKey + "\x18\x08" // in Thrift, the next field is a string of eight bytes
	at := bytes.LastIndex(end, []byte(before))
	if at < 0 || at+len(before)+len(blankSum) > len(end) {
		return nil
	}
	return end[at+len(before):][:len(blankSum)]
}

func sumText(sum uint32) string { return fmt.Sprintf("%08x", sum) }

// seal fills in the checksum of a file that is body and then end.
func seal(body *rope, end []byte) {
	var sum uint32
	for _, block := range body.blocks {
		sum = crc32.Update(sum, castagnoli, block)
	}
	copy(sumIn(end), sumText(crc32.Update(sum, castagnoli, end)))
}

// Check reads the whole file, and returns ErrChanged if any byte has. A file that has no checksum passes.
func (r *Reader) Check() error {
	stored := r.Meta(sumKey)
	if stored == "" {
		return nil
	}
	var trailer [4 + len(magic)]byte
	size := r.source.Size()
	if _, err := io.ReadFull(io.NewSectionReader(r.source, size-int64(len(trailer)), int64(len(trailer))), trailer[:]); err != nil {
		return err
	}
	end := make([]byte, int(binary.LittleEndian.Uint32(trailer[:]))+len(trailer)) // Open has read as much
	bodyBytes, sum := size-int64(len(end)), crc32.New(castagnoli)
	if _, err := io.ReadFull(io.NewSectionReader(r.source, bodyBytes, int64(len(end))), end); err != nil {
		return err
	}
	if _, err := io.CopyBuffer(sum, io.NewSectionReader(r.source, 0, bodyBytes), make([]byte, min(size, copyWindowBytes))); err != nil {
		return err
	}
	copy(sumIn(end), blankSum)
	if sumText(crc32.Update(sum.Sum32(), castagnoli, end)) != stored {
		return ErrChanged
	}
	return nil
}
