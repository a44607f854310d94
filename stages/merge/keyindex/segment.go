package keyindex

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
)

// A segment is segmentHeader, entries, and the CRC-32C of the entries. The header's last byte is
// the version of this format. Digests are random, so compression would gain little.
var (
	segmentHeader = []byte("TLKEYS\x01")
	castagnoli    = crc32.MakeTable(crc32.Castagnoli)
)

// ErrLogLost says that a file of a log is missing or damaged.
var ErrLogLost = errors.New("key state is lost")

func writeSegment(ctx context.Context, files Files, count int64, entries [][]byte) (Segment, error) {
	segment, sum := Segment{Entries: count}, uint32(0)
	for _, part := range entries {
		segment.Bytes += int64(len(part))
		sum = crc32.Update(sum, castagnoli, part)
	}
	parts := append(append([][]byte{segmentHeader}, entries...), binary.LittleEndian.AppendUint32(nil, sum))
	var err error
	segment.Location, err = files.PutState(ctx, "keys", parts...)
	return segment, err
}

func readSegment(ctx context.Context, files Files, segment Segment) (entries []byte, err error) {
	data, err := files.GetState(ctx, segment.Location)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w: %s is missing", ErrLogLost, segment.Location)
	}
	if err != nil {
		return nil, err
	}
	if rest, ok := bytes.CutPrefix(data, segmentHeader); ok && int64(len(rest)) == segment.Bytes+crc32.Size {
		if entries = rest[:segment.Bytes]; crc32.Checksum(entries, castagnoli) == binary.LittleEndian.Uint32(rest[segment.Bytes:]) {
			return entries, nil
		}
	}
	return nil, fmt.Errorf("%w: %s is damaged", ErrLogLost, segment.Location)
}
