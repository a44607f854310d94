package search

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"
)

// A question is ranked by BM25 over all the indexes as one collection, so scores compare between them.
//
// That collection is only the text which the asker can open: the number of documents, their mean length, how many have
// each stem, and what a document counts of it. With the usual statistics of the whole index, the order of a reader's own
// rows would tell them how many hidden rows have a word. Here hidden text changes nothing, just as if it were not stored.
//
// Stems are scored one at a time, the rarest first, with the pruning known as MaxScore: once the stems that are left
// cannot lift a new document over the bar, they are looked up only for the documents that still can pass it.

// The usual constants of BM25: how soon repeats stop counting, and how much a document's length weighs.
const (
	saturation   = 1.2
	lengthWeight = 0.75
)

// slack keeps a comparison of sums safe from their rounding.
const slack = 0.999

// Source is an index, and what of it may be read.
type Source struct {
	Index *Reader
	// Open gives the places of the parts that may be read, in a bitmap that is never changed. If it is nil, all may.
	Open func(*Roster) (*roaring.Bitmap, error)
}

// Answers is a question that has been weighed against the text that may be read. Its indexes must stay open.
type Answers struct {
	views   []*view
	stems   []string // those that any document has, the weightiest first
	weights map[string]float32
	// perWord is what each word of a document adds to the repeats at which a stem has half its greatest gain.
	perWord float32
}

// Ask weighs a question.
func (q *Question) Ask(ctx context.Context, in []Source) (*Answers, error) {
	a, all := &Answers{weights: map[string]float32{}}, tally{having: map[string]uint64{}}
	for i, source := range in {
		for at := range source.Index.rosters {
			v, err := newView(ctx, q, source, at, &all)
			if err != nil {
				return nil, err
			}
			if v.source = i; len(v.having)+len(v.excerpts) > 0 {
				a.views = append(a.views, v)
			}
		}
	}
	for stem, n := range all.having {
		a.weights[stem] = float32(float64(q.counts[stem]) * math.Log1p((float64(all.documents-n)+0.5)/(float64(n)+0.5)))
	}
	a.stems = slices.SortedFunc(maps.Keys(a.weights), func(x, y string) int { return cmp.Or(cmp.Compare(a.weights[y], a.weights[x]), cmp.Compare(x, y)) })
	a.perWord = float32(saturation * lengthWeight * float64(all.documents) / float64(max(all.words, 1)))
	// The largest segment sets a high bar for the others.
	slices.SortFunc(a.views, func(x, y *view) int { return cmp.Compare(len(y.roster.documentWords), len(x.roster.documentWords)) })
	return a, nil
}

// gain is what a stem adds to a document's score. The conversions keep a compiler from rounding it differently in two places.
func (a *Answers) gain(weight float32, count int, length uint32) float32 {
	half := saturation*(1-lengthWeight) + float32(a.perWord*float32(length))
	return float32(weight * (saturation + 1) * float32(count) / (float32(count) + half))
}

// Rank ranks the documents that have any of the stems.
func (a *Answers) Rank(ctx context.Context) Ranking {
	s := &scorer{Answers: a}
	if len(a.views) > 0 {
		largest := len(a.views[0].roster.documentWords)
		s.scores, s.repeats = make([]float32, largest), make([]uint8, largest)
	}
	return inRounds(ctx, func(best *shortlist) error {
		for _, v := range a.views {
			if err := s.scoreWhole(ctx, v, best); err != nil {
				return err
			}
			for _, e := range v.excerpts {
				var score float32
				for _, stem := range a.stems {
					score += a.gain(a.weights[stem], e.counts[stem], e.length)
				}
				best.offer(float64(score), v.source, v.segment, e.number)
			}
		}
		return nil
	})
}

// scorer adds up the scores of one segment at a time.
type scorer struct {
	*Answers
	// scores and repeats are by the number of the document. They are zero for any that is not running.
	scores  []float32
	repeats []uint8
	running []uint32 // the documents that have a score, and may still make the list
	highest float32
}

// scoreWhole offers the documents that may be read whole.
func (s *scorer) scoreWhole(ctx context.Context, v *view, best *shortlist) error {
	left := make([]float32, len(s.stems)+1) // the most that each stem and those after it can add
	for i, stem := range slices.Backward(s.stems) {
		if left[i] = left[i+1]; v.having[stem] != nil {
			left[i] += s.weights[stem] * (saturation + 1)
		}
	}
	among, bar := v.whole, float32(best.bar.score)*slack
	s.running, s.highest = s.running[:0], 0
	for i, stem := range s.stems {
		if v.having[stem] == nil {
			continue
		}
		if s.highest > left[i] {
			bar = max(bar, s.nthScore(best.size, max(bar, left[i]))*slack)
		}
		if bar > left[i] {
			if among = s.dropBelow(bar-left[i], len(v.roster.documentWords)); among.IsEmpty() {
				break
			}
		}
		if err := cmp.Or(s.add(v, stem, roaring.And(v.having[stem], among)), ctx.Err()); err != nil {
			return err
		}
	}
	for _, number := range s.running {
		best.offer(float64(s.scores[number]), v.source, v.segment, number)
		s.scores[number] = 0
	}
	return nil
}

// add scores a stem for some documents that have it.
func (s *scorer) add(v *view, stem string, documents *roaring.Bitmap) error {
	if documents.IsEmpty() {
		return nil
	}
	for bit := range repeatBits {
		repeated, err := documentsWith(v.stems, repeatTerm(stem, bit))
		if err != nil {
			return err
		}
		if repeated == nil {
			continue
		}
		for numbers := range batches(roaring.And(repeated, documents)) {
			for _, number := range numbers {
				s.repeats[number] |= 1 << bit
			}
		}
	}
	weight, lengths := s.weights[stem], v.roster.documentWords
	for numbers := range batches(documents) {
		for _, number := range numbers {
			score := s.scores[number]
			if score == 0 {
				s.running = append(s.running, number)
			}
			score += s.gain(weight, 1+int(s.repeats[number]), lengths[number])
			if s.scores[number], s.repeats[number] = score, 0; score > s.highest {
				s.highest = score
			}
		}
	}
	return nil
}

// nthScore is the nth highest score so far, or zero if that is not above floor.
func (s *scorer) nthScore(n int, floor float32) float32 {
	var high []float32
	for _, number := range s.running {
		if score := s.scores[number]; score > floor {
			if high = append(high, score); len(high) == 2*n {
				slices.Sort(high)
				floor, high = high[n], append(high[:0], high[n:]...)
			}
		}
	}
	if len(high) < n {
		return 0
	}
	slices.Sort(high)
	return high[len(high)-n]
}

// dropBelow takes the documents with less than a score out of the running, and gives the rest.
func (s *scorer) dropBelow(least float32, documents int) *roaring.Bitmap {
	kept, bits := s.running[:0], make([]uint64, documents/64+1)
	for _, number := range s.running {
		if s.scores[number] < least {
			s.scores[number] = 0
			continue
		}
		kept = append(kept, number)
		bits[number/64] |= 1 << (number % 64)
	}
	s.running = kept
	return roaring.FromDense(bits, false)
}
