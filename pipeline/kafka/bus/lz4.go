package bus

import (
	"encoding/binary"

	"github.com/pierrec/lz4/v4"
)

// The start of an LZ4 frame, and the bits of the flags that follow it.
const (
	lz4Magic = 0x184d2204

	lz4ContentChecksum = 1 << 2
	lz4ContentSize     = 1 << 3
	lz4BlockChecksums  = 1 << 4
	// lz4Plain is the other bits, as Kafka's clients set them: version 1, independent blocks and no dictionary.
	lz4Plain = 0x60

	// lz4Stored is set in the size of a block that is not compressed.
	lz4Stored = 1 << 31
)

// undoLZ4 expands a frame straight into room, where the library's reader would copy each block twice. Like
// Kafka's own reader it leaves the content's checksum alone: the CRC of the batch has covered every byte.
// It declines a frame that does not fit, or is unusual or damaged, and that reader then has the last word.
func undoLZ4(room, frame []byte) (size int, ok bool) {
	const headerBytes, wordBytes = 7, 4
	if len(frame) < headerBytes || binary.LittleEndian.Uint32(frame) != lz4Magic ||
		frame[4]&^(lz4ContentChecksum|lz4ContentSize|lz4BlockChecksums) != lz4Plain {
		return 0, false
	}
	optional := func(flag byte, bytes int) int { return bytes * min(int(frame[4]&flag), 1) }
	for at := headerBytes + optional(lz4ContentSize, 8); at+wordBytes <= len(frame); at += optional(lz4BlockChecksums, wordBytes) {
		word := binary.LittleEndian.Uint32(frame[at:])
		if at += wordBytes; word == 0 {
			return size, at+optional(lz4ContentChecksum, wordBytes) == len(frame)
		}
		n := int(word &^ lz4Stored)
		if n > len(frame)-at || n > len(room)-size {
			break
		}
		block := frame[at : at+n]
		if at += n; word&lz4Stored != 0 {
			size += copy(room[size:], block)
		} else if n, err := lz4.UncompressBlock(block, room[size:]); err == nil {
			size += n
		} else {
			break
		}
	}
	return 0, false
}
