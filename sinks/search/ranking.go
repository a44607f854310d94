package search

import (
	"bytes"
	"cmp"
	"context"
	"iter"
	"slices"

	segment "github.com/blevesearch/scorch_segment_api/v2"
)

// Match is a document that was found.
type Match struct {
	// Source is the place of its index among those that were searched.
	Source int
	ID     string
}

// Ranking gives matches, the best first. Those with one score go by their source and then by their ID, so the order
// does not depend on how an index is cut into segments.
type Ranking = iter.Seq2[Match, error]

// The first round of a ranking fills a page of the usual size, and each later one finds several times as many.
const (
	firstRound  = 128
	roundGrowth = 8
)

// inRounds ranks what scan offers. Only as many matches are sorted as its caller turns out to need, and scan can pass
// over whatever is below the bar of its round.
func inRounds(ctx context.Context, scan func(*shortlist) error) Ranking {
	return func(yield func(Match, error) bool) {
		for given, size := 0, firstRound; ; given, size = size, size*roundGrowth {
			best := &shortlist{size: size}
			if err := cmp.Or(scan(best), best.err, ctx.Err()); err != nil {
				yield(Match{}, err)
				return
			}
			best.cut()
			for _, c := range best.kept[given:] {
				if !yield(Match{c.source, string(c.id)}, nil) {
					return
				}
			}
			if len(best.kept) < size {
				return
			}
		}
	}
}

// shortlist keeps the best of the documents that it is offered.
type shortlist struct {
	size int
	kept []candidate
	// bar is the worst that was kept when the list was last full. Until then its score is zero, which is below any match's.
	bar candidate
	err error
}

type candidate struct {
	score  float64
	source int
	id     []byte // in the segment's memory
}

func inRankOrder(a, b candidate) int {
	if a.score != b.score {
		return cmp.Compare(b.score, a.score)
	}
	return cmp.Or(cmp.Compare(a.source, b.source), bytes.Compare(a.id, b.id))
}

func (l *shortlist) offer(score float64, source int, in segment.Segment, number uint32) {
	if score < l.bar.score {
		return
	}
	id, err := in.DocID(uint64(number))
	if err != nil {
		l.err = err
	}
	if c := (candidate{score, source, id}); l.bar.id == nil || inRankOrder(c, l.bar) < 0 {
		if l.kept = append(l.kept, c); len(l.kept) == 2*l.size {
			l.cut()
		}
	}
}

func (l *shortlist) cut() {
	if slices.SortFunc(l.kept, inRankOrder); len(l.kept) >= l.size {
		l.kept, l.bar = l.kept[:l.size], l.kept[l.size-1]
	}
}
