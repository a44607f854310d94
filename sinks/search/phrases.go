package search

import (
	"context"

	"github.com/blevesearch/bleve/v2/search"
	"github.com/blevesearch/bleve/v2/search/searcher"
)

// contextMatches is how often a search looks whether its context has ended.
const contextMatches = 1 << 14

// Rank ranks the documents that have all of a query's phrases, by TF-IDF within each index.
func (q Query) Rank(ctx context.Context, in []*Reader) (Ranking, error) {
	found := make([][]scored, len(in))
	for i, r := range in {
		var err error
		if found[i], err = r.matches(ctx, q); err != nil {
			return nil, err
		}
	}
	return inRounds(ctx, func(best *shortlist) error {
		for i, r := range in {
			segments, first := r.snapshot.Segments(), uint64(0)
			for _, m := range found[i] {
				for m.number-first >= segments[0].Segment().Count() {
					segments, first = segments[1:], first+segments[0].Segment().Count()
				}
				best.offer(m.score, i, segments[0].Segment(), uint32(m.number-first))
			}
		}
		return nil
	}), nil
}

// scored is a document by its number in an index, which counts on from segment to segment.
type scored struct {
	score  float64
	number uint64
}

// matches scores every document that matches, in the order of their numbers.
func (r *Reader) matches(ctx context.Context, q Query) (all []scored, err error) {
	source, err := r.searcher(ctx, q)
	if err != nil {
		return nil, err
	}
	defer source.Close()
	state := &search.SearchContext{DocumentMatchPool: search.NewDocumentMatchPool(source.DocumentMatchPoolSize()+1, 0), IndexReader: r.snapshot}
	for {
		found, err := source.Next(state)
		if err == nil && len(all)%contextMatches == 0 {
			err = ctx.Err()
		}
		if found == nil || err != nil {
			return all, err
		}
		all = append(all, scored{found.Score, found.IndexInternalID.Value()})
		state.DocumentMatchPool.Put(found)
	}
}

func (r *Reader) searcher(ctx context.Context, q Query) (search.Searcher, error) {
	var options search.SearcherOptions
	all := make([]search.Searcher, len(q.phrases))
	for i, terms := range q.phrases {
		var err error
		if len(terms) == 1 {
			all[i], err = searcher.NewTermSearcher(ctx, r.snapshot, terms[0], textField, 1, options)
		} else {
			all[i], err = searcher.NewPhraseSearcher(ctx, r.snapshot, terms, 0, false, textField, 1, options)
		}
		if err != nil {
			return nil, err
		}
	}
	if len(all) == 1 {
		return all[0], nil
	}
	return searcher.NewConjunctionSearcher(ctx, r.snapshot, all, options)
}
