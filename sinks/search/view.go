package search

import (
	"cmp"
	"context"
	"fmt"
	"iter"

	"github.com/RoaringBitmap/roaring/v2"
	segment "github.com/blevesearch/scorch_segment_api/v2"
)

// view is what one question may read of a segment.
type view struct {
	source       int
	segment      segment.Segment
	roster       *Roster
	words, stems segment.TermDictionary
	// whole is the live documents of which every part is open.
	whole *roaring.Bitmap
	// having is all the documents with each stem of the question, if any of those in whole has it.
	having   map[string]*roaring.Bitmap
	excerpts []excerpt
}

// excerpt is the open parts of a document that has closed ones too.
type excerpt struct {
	number, length uint32
	counts         map[string]int // of the question's stems
}

// tally is the statistics of the text that may be read.
type tally struct {
	documents, words uint64
	having           map[string]uint64 // by stem
}

// newView opens the segment at some place in an index, and adds it to a tally.
func newView(ctx context.Context, q *Question, source Source, at int, all *tally) (v *view, err error) {
	snapshot := source.Index.snapshot.Segments()[at]
	v = &view{segment: snapshot.Segment(), roster: source.Index.rosters[at], having: map[string]*roaring.Bitmap{}}
	if err := v.roster.read(v.segment); err != nil {
		return nil, err
	}
	var open *roaring.Bitmap
	whole, partly := v.roster.withText, roaring.New()
	if source.Open != nil {
		if open, err = source.Open(v.roster); err != nil {
			return nil, err
		}
		whole, partly = v.roster.sortOut(open)
	}
	if deleted := snapshot.Deleted(); deleted != nil {
		whole, partly = roaring.AndNot(whole, deleted), roaring.AndNot(partly, deleted)
	}
	v.whole, all.documents = whole, all.documents+whole.GetCardinality()+partly.GetCardinality()
	for numbers := range batches(whole) {
		for _, number := range numbers {
			all.words += uint64(v.roster.documentWords[number])
		}
	}
	matching, err := v.lookUp(q, partly, all)
	if err != nil {
		return nil, err
	}
	for number := range roaring.Values(partly) {
		e := excerpt{number: number}
		for place := v.roster.first[number]; place < v.roster.first[number+1]; place++ {
			if open.Contains(place) {
				e.length += v.roster.partWords[place]
			}
		}
		if all.words += uint64(e.length); !matching.Contains(number) || ctx.Err() != nil {
			continue
		}
		if err := v.addExcerpt(q, source.Index, e, open, all); err != nil {
			return nil, err
		}
	}
	return v, ctx.Err()
}

// lookUp finds the question's stems. It gives those of some partly open documents that have one, though maybe in a closed part.
func (v *view) lookUp(q *Question, partly *roaring.Bitmap, all *tally) (matching *roaring.Bitmap, err error) {
	if v.stems, err = v.segment.Dictionary(stemField); err == nil {
		v.words, err = v.segment.Dictionary(textField)
	}
	if err != nil {
		return nil, fmt.Errorf("read the search index: %w", err)
	}
	matching = roaring.New()
	for stem := range q.counts {
		documents, err := v.documentsWithStem(stem)
		if err != nil {
			return nil, err
		}
		if documents == nil {
			continue
		}
		if n := documents.AndCardinality(v.whole); n > 0 {
			v.having[stem], all.having[stem] = documents, all.having[stem]+n
		}
		matching.Or(roaring.And(documents, partly))
	}
	return matching, nil
}

// addExcerpt counts the stems of a document's open parts in their text, since the index has only those of all its parts.
func (v *view) addExcerpt(q *Question, index *Reader, e excerpt, open *roaring.Bitmap, all *tally) error {
	id, err := v.segment.DocID(uint64(e.number))
	if err != nil {
		return fmt.Errorf("read the search index: %w", err)
	}
	d, err := index.Document(string(id))
	if err != nil {
		return err
	}
	counts := map[string]int{}
	for i, part := range d.Parts {
		if open.Contains(v.roster.first[e.number] + uint32(i)) {
			countStems(counts, part.Text)
		}
	}
	e.counts = map[string]int{}
	for stem := range q.counts {
		if counts[stem] > 0 {
			e.counts[stem] = min(counts[stem], mostCount)
			all.having[stem]++
		}
	}
	if len(e.counts) > 0 {
		v.excerpts = append(v.excerpts, e)
	}
	return nil
}

// documentsWithStem is documentsWith for a stem, which the index may have among the words too.
func (v *view) documentsWithStem(stem string) (*roaring.Bitmap, error) {
	derived, err := documentsWith(v.stems, []byte(stem))
	if err != nil || !isOwnStem(stem) {
		return derived, err
	}
	written, err := documentsWith(v.words, []byte(stem))
	if derived == nil || written == nil {
		return cmp.Or(derived, written), err
	}
	return roaring.Or(derived, written), nil
}

// documentsWith gives nil if no document has a term. The bitmap is in the segment's memory, and must not be changed.
func documentsWith(in segment.TermDictionary, term []byte) (*roaring.Bitmap, error) {
	list, err := in.PostingsList(term, nil, nil)
	if err != nil {
		return nil, fmt.Errorf("read the search index: %w", err)
	}
	postings := list.Iterator(false, false, false, nil).(segment.OptimizablePostingsIterator)
	if number, only := postings.DocNum1Hit(); only {
		return roaring.BitmapOf(uint32(number)), nil
	}
	return postings.ActualBitmap(), nil
}

// batches gives a bitmap's numbers some at a time, which is several times as quick as one by one.
func batches(b *roaring.Bitmap) iter.Seq[[]uint32] {
	return func(yield func([]uint32) bool) {
		numbers, from := make([]uint32, 256), b.ManyIterator()
		for n := from.NextMany(numbers); n > 0; n = from.NextMany(numbers) {
			if !yield(numbers[:n]) {
				return
			}
		}
	}
}
