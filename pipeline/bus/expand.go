package bus

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/pierrec/lz4/v4"
	"github.com/segmentio/kafka-go/compress"

	"github.com/taplake/taplake/pipeline/limits"
)

var errExpandsTooFar = fmt.Errorf("it expands to more than %d MiB", limits.ExpandedBatchBytes>>20)

// expand undoes the compression of a batch's records.
func expand(codec byte, records []byte) (*buffer, error) {
	plain := newBuffer(min(4*len(records), limits.ExpandedBatchBytes))
	var err error
	switch compression := compress.Compression(codec); {
	case compression == compress.Lz4:
		err = expandLZ4(plain, records)
	case compression.Codec() != nil:
		err = expandStream(plain, compression.Codec().NewReader(bytes.NewReader(records)))
	default:
		err = fmt.Errorf("it has the unknown compression %d", codec)
	}
	if err != nil {
		plain.release()
		return nil, err
	}
	return plain, nil
}

func expandStream(plain *buffer, stream io.ReadCloser) error {
	defer stream.Close()
	for len(plain.bytes) <= limits.ExpandedBatchBytes {
		plain.reserve(1)
		n, err := stream.Read(plain.bytes[len(plain.bytes):cap(plain.bytes)])
		plain.bytes = plain.bytes[:len(plain.bytes)+n]
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
	return errExpandsTooFar
}

// The LZ4 frame format.
const (
	lz4Magic         = 0x184d2204
	lz4Independent   = 0x20
	lz4BlockSums     = 0x10
	lz4ContentSize   = 0x08
	lz4ContentSum    = 0x04
	lz4StoredBlock   = 1 << 31
	lz4Window        = 64 << 10
	lz4GreatestRatio = 255
)

// expandLZ4 decodes blocks straight into plain. A stream reader would copy each of them, and compute
// checksums that the batch's own CRC has made needless.
func expandLZ4(plain *buffer, frames []byte) error {
	in := cursor{rest: frames}
	for len(in.rest) > 0 {
		header := in.take(7)
		if in.failed || binary.LittleEndian.Uint32(header) != lz4Magic {
			return errDamaged
		}
		flags, blockBytes := header[4], 1<<(8+2*(header[5]>>4&7))
		in.skipIf(flags&lz4ContentSize, 8)
		for size := in.littleUint32(); size != 0; size = in.littleUint32() {
			block := in.take(int64(size &^ lz4StoredBlock))
			in.skipIf(flags&lz4BlockSums, 4)
			if size&lz4StoredBlock != 0 {
				plain.reserve(len(block))
				plain.bytes = append(plain.bytes, block...)
			} else if err := expandLZ4Block(plain, block, blockBytes, flags&lz4Independent == 0); err != nil {
				return err
			}
			if len(plain.bytes) > limits.ExpandedBatchBytes {
				return errExpandsTooFar
			}
		}
		if in.skipIf(flags&lz4ContentSum, 4); in.failed {
			return errDamaged
		}
	}
	return nil
}

// expandLZ4Block tries the room that plain has first, since a block may be far smaller than its frame allows.
func expandLZ4Block(plain *buffer, block []byte, blockBytes int, linked bool) error {
	most := min(blockBytes, lz4GreatestRatio*len(block))
	for room := min(most, 4*len(block)); ; room = min(most, 4*room) {
		plain.reserve(room)
		var window []byte
		used := len(plain.bytes)
		if linked {
			window = plain.bytes[max(used-lz4Window, 0):]
		}
		n, err := lz4.UncompressBlockWithDict(block, plain.bytes[used:cap(plain.bytes)], window)
		if err == nil {
			plain.bytes = plain.bytes[:used+n]
			return nil
		}
		if room == most {
			return errDamaged
		}
	}
}

func (c *cursor) skipIf(flag byte, n int64) {
	if flag != 0 {
		c.take(n)
	}
}

func (c *cursor) littleUint32() uint32 {
	if field := c.take(4); !c.failed {
		return binary.LittleEndian.Uint32(field)
	}
	return 0
}
