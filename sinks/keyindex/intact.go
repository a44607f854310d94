package keyindex

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
)

// Intact reports whether a file of a log has the bytes that were stored.
func Intact(segment []byte) bool {
	rest, ok := bytes.CutPrefix(segment, segmentHeader)
	end := len(rest) - crc32.Size
	return ok && end >= 0 && crc32.Checksum(rest[:end], castagnoli) == binary.LittleEndian.Uint32(rest[end:])
}
