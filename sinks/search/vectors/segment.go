package vectors

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"sort"

	"github.com/blevesearch/mmap-go"

	"github.com/taplake/taplake/sinks/search"
)

// A segment's file has magic, the number of entries and the bytes of a vector; then of each entry its digest; then where
// each one's ID ends; then the vectors; and then the IDs. Entries are in the order of their digests, and then of their IDs.
const (
	magic       = "tlvects\x01" // the last byte is the format
	headerBytes = len(magic) + 8
	endBytes    = 4
)

// entry says that a document had a passage, and gives its vector.
type entry struct {
	digest Digest
	id     []byte
	vector Vector
}

func (e entry) bytes() int { return digestBytes + endBytes + len(e.vector) + len(e.id) }

func inOrder(a, b entry) int {
	return cmp.Or(bytes.Compare(a.digest[:], b.digest[:]), bytes.Compare(a.id, b.id))
}

// encode sorts some entries, whose vectors have one size, and makes a file of them.
func encode(entries []entry) []byte {
	slices.SortFunc(entries, inOrder)
	entries = slices.CompactFunc(entries, func(a, b entry) bool { return inOrder(a, b) == 0 })
	size := headerBytes
	for _, e := range entries {
		size += e.bytes()
	}
	data := append(make([]byte, 0, size), magic...)
	data = binary.LittleEndian.AppendUint32(data, uint32(len(entries)))
	data = binary.LittleEndian.AppendUint32(data, uint32(len(entries[0].vector)))
	for _, e := range entries {
		data = append(data, e.digest[:]...)
	}
	end := 0
	for _, e := range entries {
		end += len(e.id)
		data = binary.LittleEndian.AppendUint32(data, uint32(end))
	}
	for _, e := range entries {
		data = append(data, e.vector...)
	}
	for _, e := range entries {
		data = append(data, e.id...)
	}
	return data
}

// Segment is a file of vectors, mapped into memory. It is safe for concurrent use.
type Segment struct {
	File search.File
	// Only, if it is not nil, has the IDs of all the documents that are worth ranking.
	Only map[string]bool

	mapped       mmap.MMap
	count, width int

	digests, ends, vectors, ids []byte
}

// openSegment gives search.ErrLost for a file that is gone or damaged.
func openSegment(ctx context.Context, cache search.LocalCache, f search.File, width int) (*Segment, error) {
	local, err := cache.Open(ctx, f)
	if err != nil {
		return nil, err
	}
	defer local.Close()
	s := &Segment{File: f, width: width}
	if s.mapped, err = mmap.Map(local, mmap.RDONLY, 0); err != nil {
		return nil, fmt.Errorf("map %s: %w", local.Name(), err)
	}
	if !s.parse() {
		s.Close()
		cache.Empty() // so that the next try starts from object storage
		return nil, fmt.Errorf("%w: %s is no file of this model's vectors", search.ErrLost, local.Name())
	}
	return s, nil
}

func (s *Segment) parse() bool {
	rest, ours := bytes.CutPrefix(s.mapped, []byte(magic))
	if !ours || len(s.mapped) < headerBytes || int(binary.LittleEndian.Uint32(rest[4:])) != s.width {
		return false
	}
	if s.count, rest = int(binary.LittleEndian.Uint32(rest)), rest[8:]; len(rest) < s.count*(digestBytes+endBytes+s.width) {
		return false
	}
	s.digests, rest = rest[:s.count*digestBytes], rest[s.count*digestBytes:]
	s.ends, rest = rest[:s.count*endBytes], rest[s.count*endBytes:]
	s.vectors, s.ids = rest[:s.count*s.width], rest[s.count*s.width:]
	for i := range s.count {
		if s.end(i) <= s.end(i-1) {
			return false
		}
	}
	return s.end(s.count-1) == len(s.ids)
}

// Close unmaps the file.
func (s *Segment) Close() { _ = s.mapped.Unmap() } // nothing was written

func (s *Segment) end(i int) int {
	if i < 0 {
		return 0
	}
	return int(binary.LittleEndian.Uint32(s.ends[i*endBytes:]))
}

func (s *Segment) digest(i int) Digest { return Digest(s.digests[i*digestBytes:]) }
func (s *Segment) id(i int) []byte     { return s.ids[s.end(i-1):s.end(i)] }
func (s *Segment) vector(i int) Vector { return s.vectors[i*s.width : (i+1)*s.width] }
func (s *Segment) entry(i int) entry   { return entry{s.digest(i), s.id(i), s.vector(i)} }

// find gives the vector of a passage, or nil, and reports whether the segment has that for the given document.
func (s *Segment) find(digest Digest, id []byte) (v Vector, exact bool) {
	at, exact := sort.Find(s.count, func(i int) int {
		if order := bytes.Compare(digest[:], s.digests[i*digestBytes:][:digestBytes]); order != 0 {
			return order
		}
		return bytes.Compare(id, s.id(i))
	})
	for _, near := range [...]int{at, at - 1} {
		if near >= 0 && near < s.count && s.digest(near) == digest {
			return s.vector(near), exact
		}
	}
	return nil, false
}
