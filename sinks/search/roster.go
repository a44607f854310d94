package search

import (
	"encoding/binary"
	"fmt"
	"iter"
	"path/filepath"
	"slices"
	"sync"

	"github.com/RoaringBitmap/roaring/v2"
	segment "github.com/blevesearch/scorch_segment_api/v2"
)

// Roster lists the parts of all the documents in a segment, those since deleted too. It is read at the first question,
// and serves every version of the index that has the segment.
type Roster struct {
	sum string // of the segment's file

	mu      sync.Mutex
	entries []byte
	// first has the place of each document's first part, and then the number of parts.
	first []uint32
	// partWords and documentWords are the lengths of the parts and of the documents.
	partWords, documentWords []uint32
	withText                 *roaring.Bitmap // nil until the roster is read

	keep sync.Once
	kept any
}

func newRoster(s segment.Segment, files []File) *Roster {
	if stored, ok := s.(segment.PersistedSegment); ok {
		if i := slices.IndexFunc(files, func(f File) bool { return f.Name == filepath.Base(stored.Path()) }); i >= 0 {
			return &Roster{sum: files[i].Sum}
		}
	}
	return &Roster{}
}

// Succeed takes over what an earlier version of the index, if there is one, has learnt of the segments that both have.
// Call it before the reader is used.
func (r *Reader) Succeed(earlier *Reader) {
	if earlier == nil {
		return
	}
	for i, roster := range r.rosters {
		if at := slices.IndexFunc(earlier.rosters, func(old *Roster) bool { return old.sum == roster.sum }); at >= 0 && roster.sum != "" {
			r.rosters[i] = earlier.rosters[at]
		}
	}
}

// rosterEntry has for each part its number of words, its version, and its key after that key's length.
func (d *Document) rosterEntry() (entry []byte) {
	for _, part := range d.Parts {
		var length uint64
		for range spans(part.Text) {
			length++
		}
		entry = binary.AppendVarint(binary.AppendUvarint(entry, length), part.Version)
		entry = append(binary.AppendUvarint(entry, uint64(len(part.Key))), part.Key...)
	}
	return entry
}

func cutPart(entry []byte) (length uint32, version int64, key, rest []byte) {
	count, a := binary.Uvarint(entry)
	version, b := binary.Varint(entry[a:])
	keyBytes, c := binary.Uvarint(entry[a+b:])
	rest = entry[a+b+c:]
	return uint32(count), version, rest[:keyBytes], rest[keyBytes:]
}

// read goes on when its caller gives up, or that of a large segment might never end.
func (r *Roster) read(from segment.Segment) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.withText != nil {
		return nil
	}
	count, withText := from.Count(), roaring.New()
	r.entries, r.first, r.partWords, r.documentWords = nil, make([]uint32, count+1), make([]uint32, 0, count), make([]uint32, count)
	for number := range count {
		start := len(r.entries)
		err := from.VisitStoredFields(number, func(field string, _ byte, value []byte, _ []uint64) bool {
			if field == partsField {
				r.entries = append(r.entries, value...)
			}
			return true
		})
		if err != nil {
			return fmt.Errorf("read the search index: %w", err)
		}
		for entry := r.entries[start:]; len(entry) > 0; {
			var length uint32
			length, _, _, entry = cutPart(entry)
			r.partWords, r.documentWords[number] = append(r.partWords, length), r.documentWords[number]+length
			withText.Add(uint32(number))
		}
		r.first[number+1] = uint32(len(r.partWords))
	}
	r.withText = withText
	return nil
}

// Parts gives the key and version of each part. A part's place is the number of those before it.
func (r *Roster) Parts() iter.Seq2[string, int64] {
	return func(yield func(string, int64) bool) {
		for entries := r.entries; len(entries) > 0; {
			_, version, key, rest := cutPart(entries)
			if entries = rest; !yield(string(key), version) {
				return
			}
		}
	}
}

// Keep gives what build made at the first call, for a caller who derives something from the parts.
func (r *Roster) Keep(build func() any) any {
	r.keep.Do(func() { r.kept = build() })
	return r.kept
}

// sortOut finds the documents of which all parts are open, and those of which only some are.
func (r *Roster) sortOut(open *roaring.Bitmap) (wholly, partly *roaring.Bitmap) {
	if documents := len(r.documentWords); len(r.partWords) == documents && r.withText.GetCardinality() == uint64(documents) {
		return open, roaring.New() // each has one part, whose place is its number
	}
	wholly, partly = roaring.New(), roaring.New()
	number, count := uint32(0), uint32(0)
	settle := func() {
		if count > 0 && count == r.first[number+1]-r.first[number] {
			wholly.Add(number)
		} else if count > 0 {
			partly.Add(number)
		}
	}
	for place := range roaring.Values(open) {
		for ; place >= r.first[number+1]; number, count = number+1, 0 {
			settle()
		}
		count++
	}
	settle()
	return wholly, partly
}
