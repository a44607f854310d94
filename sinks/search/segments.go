package search

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"path/filepath"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/blevesearch/bleve/v2/index/scorch"
)

// Segment is a part of an index. Its documents never change, though they may be deleted, so whoever has read it once
// needs to read only the segments that come after it.
type Segment struct {
	// Name is that of no other segment, in this index or another.
	Name     string
	snapshot *scorch.SegmentSnapshot
}

// ReadSegments opens an index and lists its segments, which are valid until the reader is closed. It may overlap a call of
// Read, but no other of its own.
func (c LocalCache) ReadSegments(ctx context.Context, files []File) (*Reader, []Segment, error) {
	r, err := c.readIn(ctx, followingDir, files)
	if err != nil {
		return nil, nil, err
	}
	var all []Segment
	for _, s := range r.snapshot.Segments() {
		stored, onDisk := s.Segment().(interface{ Path() string })
		at := slices.IndexFunc(files, func(f File) bool { return onDisk && f.Name == filepath.Base(stored.Path()) && len(f.Chunks) > 0 })
		if at < 0 {
			r.Close()
			return nil, nil, fmt.Errorf("%w: segment %d is in none of its files", ErrLost, s.Id())
		}
		all = append(all, Segment{filepath.Base(files[at].Chunks[0]), s})
	}
	return r, all, nil
}

// Left counts the live documents from a number on.
func (s Segment) Left(from uint32) int64 {
	live := s.snapshot.DocNumbersLive()
	live.RemoveRange(0, uint64(from))
	return int64(live.GetCardinality())
}

// Numbers gives the number of each live document from one on.
func (s Segment) Numbers(from uint32) iter.Seq[uint32] {
	return func(yield func(uint32) bool) {
		numbers := s.snapshot.DocNumbersLive().Iterator()
		numbers.AdvanceIfNeeded(from)
		for numbers.HasNext() {
			if !yield(numbers.Next()) {
				return
			}
		}
	}
}

// Document reads the document with a number.
func (s Segment) Document(number uint32) (*Document, error) {
	var d Document
	var decoding error
	err := s.snapshot.VisitDocument(uint64(number), func(field string, _ byte, value []byte, _ []uint64) bool {
		switch field {
		case "_id":
			d.ID = string(value)
		case storedField:
			decoding = json.Unmarshal(value, &d)
		}
		return true
	})
	if err == nil {
		err = decoding
	}
	if err != nil {
		return nil, fmt.Errorf("read the search index: %w", err)
	}
	return &d, nil
}

// Opening is the snippet of a text in which nothing in particular was found.
func Opening(text string) string { return around(text, 0, min(len(text), bytesBefore)) }

// FewOpen gives the IDs of the documents of which a question may read any part. It gives nil if they are so many that
// whoever goes through a ranking soon meets enough of them.
func (s Source) FewOpen() (ids map[string]bool, err error) {
	const share = 20
	if s.Open == nil {
		return nil, nil
	}
	segments := s.Index.snapshot.Segments()
	numbers := make([]*roaring.Bitmap, len(segments))
	var open, all uint64
	for i, roster := range s.Index.rosters {
		if err := roster.read(segments[i].Segment()); err != nil {
			return nil, err
		}
		parts, err := s.Open(roster)
		if err != nil {
			return nil, err
		}
		numbers[i] = roaring.Or(roster.sortOut(parts))
		open, all = open+numbers[i].GetCardinality(), all+segments[i].Count()
	}
	if open > all/share {
		return nil, nil
	}
	ids = make(map[string]bool, open)
	for i, segment := range segments {
		for number := range roaring.Values(numbers[i]) {
			id, err := segment.DocID(uint64(number))
			if err != nil {
				return nil, fmt.Errorf("read the search index: %w", err)
			}
			ids[string(id)] = true
		}
	}
	return ids, nil
}
