package search

import (
	"container/heap"
	"context"
	"slices"

	"github.com/blevesearch/bleve/v2/search"
	"github.com/blevesearch/bleve/v2/search/searcher"
	index "github.com/blevesearch/bleve_index_api"
)

const (
	// tiedAtOnce is how many documents with one score are put in the order of their IDs.
	tiedAtOnce = 1024
	// contextMatches is how often a search looks whether its context has ended.
	contextMatches = 1 << 14
)

// Ranking hands out the documents that match a query, the best first. Its caller can pass over as many
// as it must, since only those that it takes are sorted and read.
type Ranking struct {
	reader  *Reader
	matches matches
}

type match struct {
	score  float64
	number uint64
}

// Rank scores every document that matches, by TF-IDF.
func (r *Reader) Rank(ctx context.Context, q Query) (*Ranking, error) {
	source, err := r.searcher(ctx, q)
	if err != nil {
		return nil, err
	}
	defer source.Close()
	ranking := &Ranking{reader: r}
	state := &search.SearchContext{DocumentMatchPool: search.NewDocumentMatchPool(source.DocumentMatchPoolSize()+1, 0), IndexReader: r.snapshot}
	for {
		found, err := source.Next(state)
		if err == nil && len(ranking.matches)%contextMatches == 0 {
			err = ctx.Err()
		}
		if found == nil || err != nil {
			heap.Init(&ranking.matches)
			return ranking, err
		}
		ranking.matches = append(ranking.matches, match{found.Score, found.IndexInternalID.Value()})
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

// Best is the score of what Next would give, if there is more.
func (r *Ranking) Best() (score float64, more bool) {
	if len(r.matches) == 0 {
		return 0, false
	}
	return r.matches[0].score, true
}

// Next gives the IDs of the best documents left, which have one score.
func (r *Ranking) Next() (ids []string, err error) {
	var number index.IndexInternalID
	for best, _ := r.Best(); len(r.matches) > 0 && r.matches[0].score == best && len(ids) < tiedAtOnce; heap.Pop(&r.matches) {
		number = index.NewIndexInternalID(number, r.matches[0].number)
		id, err := r.reader.snapshot.ExternalID(number)
		if err != nil {
			return nil, err
		}
		ids = append(ids, id)
	}
	slices.Sort(ids)
	return ids, nil
}

// matches is a heap.
type matches []match

func (m matches) Len() int           { return len(m) }
func (m matches) Less(i, j int) bool { return m[i].score > m[j].score }
func (m matches) Swap(i, j int)      { m[i], m[j] = m[j], m[i] }
func (m *matches) Push(x any)        { *m = append(*m, x.(match)) }

// Pop returns nothing, to spare an allocation: Next has read the match already.
func (m *matches) Pop() any {
	*m = (*m)[:len(*m)-1]
	return nil
}
