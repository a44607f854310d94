package keyindex

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"slices"
)

// Log is the lasting form of an index: files of entries, of which later ones replace earlier ones.
// Each commit stores the list with the tables.
type Log struct {
	Segments []Segment `json:"segments,omitempty"`
	// Tail has the entries after the last segment. It is stored with the list, which spares a small commit a file.
	Tail []byte `json:"tail,omitempty"`
	// Keys is how many keys the index has.
	Keys int64 `json:"keys"`
}

// Segment is one file of a log.
type Segment struct {
	Location string `json:"location"`
	Bytes    int64  `json:"bytes"`
	Entries  int64  `json:"entries"`
}

// Files is where a log's segments are kept.
type Files interface {
	PutState(ctx context.Context, suffix string, parts ...[]byte) (location string, err error)
	GetState(ctx context.Context, location string) ([]byte, error)
}

const (
	// segmentBytes is the size up to which segments are joined.
	segmentBytes = 32 << 20
	// joinSegments small segments at the end of a log become one, so that it has few files.
	joinSegments = 16
	// A log with this many entries for each key is written afresh, so that it is quick to read.
	rewriteFactor  = 3
	rewriteEntries = 1 << 16
)

// Locations lists the log's files.
func (l Log) Locations() []string {
	locations := make([]string, len(l.Segments))
	for i, s := range l.Segments {
		locations[i] = s.Location
	}
	return locations
}

// Restore fills an empty index from a log. It keeps the bytes that files gives it, and never changes them.
func (x *Index) Restore(ctx context.Context, files Files, log Log) error {
	for _, segment := range log.Segments {
		entries, err := readSegment(ctx, files, segment)
		if err != nil {
			return err
		}
		x.memory.reserve(int(min(int64(x.memory.count)+segment.Entries, log.Keys)))
		if err := x.restore(entries); err != nil {
			return err
		}
	}
	return x.restore(log.Tail)
}

func (x *Index) restore(entries []byte) error {
	if len(entries) >= chunkBytes { // smaller ones share chunks, of which there can be only so many
		x.memory.adopt(entries)
		entries = nil
	}
	for len(entries) > 0 {
		key, value, rest := cutEntry(entries)
		x.Put(key, value)
		entries = rest
	}
	x.memory.markCommitted()
	// The log is read faster than it spills, so going on meanwhile would take twice the memory.
	return errors.Join(x.Shrink(), x.awaitSpill())
}

// Save stores what changed since the last Save, and returns the log that the next commit must keep.
// Entries that are not wanted may be left out of it. If that commit fails, the index must be closed.
func (x *Index) Save(ctx context.Context, files Files, log Log, wanted func(value []byte) bool) (Log, error) {
	fresh := x.memory.uncommitted()
	count := countEntries(fresh)
	if count == 0 {
		return log, nil
	}
	defer x.memory.markCommitted()
	fresh, count = append([][]byte{log.Tail}, fresh...), count+countEntries([][]byte{log.Tail})
	total := count
	for _, s := range log.Segments {
		total += s.Entries
	}
	if total > max(rewriteFactor*log.Keys, rewriteEntries) {
		return x.rewrite(ctx, files, wanted)
	}
	if size(fresh) <= x.pool.TailBytes {
		log.Tail = slices.Concat(fresh...)
		return log, nil
	}
	keep := len(log.Segments) - joinable(log.Segments)
	var parts [][]byte
	for _, old := range log.Segments[keep:] {
		entries, err := readSegment(ctx, files, old)
		if err != nil {
			return log, err
		}
		parts, count = append(parts, entries), count+old.Entries
	}
	segment, err := writeSegment(ctx, files, count, append(parts, fresh...))
	return Log{Segments: append(slices.Clone(log.Segments[:keep]), segment), Keys: log.Keys}, err
}

// joinable is how many segments at the end of a log to join: none, or a run of at least joinSegments
// in which the largest is no larger than the rest together.
func joinable(segments []Segment) (length int) {
	var total, largest int64
	for i := range segments {
		size := segments[len(segments)-1-i].Bytes
		if total += size; total > segmentBytes {
			break
		}
		if largest = max(largest, size); i+1 >= joinSegments && largest <= total-largest {
			length = i + 1
		}
	}
	return length
}

func (x *Index) rewrite(ctx context.Context, files Files, wanted func([]byte) bool) (log Log, err error) {
	var entries []byte
	var count int64
	flush := func() error {
		segment, err := writeSegment(ctx, files, count, [][]byte{entries})
		log.Segments, log.Keys = append(log.Segments, segment), log.Keys+count
		entries, count = entries[:0], 0
		return err
	}
	err = x.Each(func(key Digest, value []byte) error {
		if wanted(value) {
			entries, count = appendEntry(entries, key, value), count+1
		}
		if len(entries) >= segmentBytes {
			return flush()
		}
		return nil
	})
	if err == nil && count > 0 {
		err = flush()
	}
	return log, err
}

func size(parts [][]byte) (n int) {
	for _, part := range parts {
		n += len(part)
	}
	return n
}

func countEntries(parts [][]byte) (n int64) {
	for _, entries := range parts {
		for ; len(entries) > 0; n++ {
			_, _, entries = cutEntry(entries)
		}
	}
	return n
}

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
