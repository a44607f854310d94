package finder

import (
	"context"
	"iter"

	"github.com/taplake/taplake/api/access"
	"github.com/taplake/taplake/sinks/search"
)

// Request is one search.
type Request struct {
	Workspace  string
	Connection string // only this one, if set
	// Query is what a hit must have, unless there is a Question.
	Query    search.Query
	Question *search.Question
	Limit    int
	// After is the Next of the page before, or else zero.
	After Cursor
	// Each, if set, is handed every hit in turn, and the result has no page.
	Each func(Hit) error
	// Reader, if set, leaves only the rows that they can open.
	Reader *access.Reader
}

// Hit is a row that was found.
type Hit struct {
	Table   string `json:"table" doc:"The connection and the table"`
	Key     string `json:"key" doc:"The row's key as text; in a search of the catalog, the column or else empty"`
	Snippet string `json:"snippet" doc:"Plain text around the first match, or for a question around the best"`
}

// Result is one page of hits, the best first.
type Result struct {
	Hits []Hit
	// Next is nil on the last page.
	Next *Cursor
	// Pending has the tables that were left out, because their index is being built.
	Pending []string
	// Notices says why a question was not ranked by meaning in full.
	Notices []string
}

// ranking gives the hits that the reader can open, the best first. A row may come more than once.
type ranking = iter.Seq2[Hit, error]

// searching is a request with the indexes that it holds.
type searching struct {
	Request
	sources sources
}

// Search gives a page of hits.
func (f *Finder) Search(ctx context.Context, r Request) (Result, error) {
	all, err := f.await(ctx, r)
	if err != nil {
		return Result{}, err
	}
	defer all.close()
	s := &searching{Request: r, sources: all}
	m, err := f.openMeaning(ctx, s)
	defer m.close()
	if err != nil {
		return Result{}, err
	}
	result, err := r.take(m.beside(ctx, s.rank(ctx)))
	result.Pending, result.Notices = all.pending(), m.notices
	return result, err
}

// take reads as much of a ranking as the request wants.
func (r Request) take(hits ranking) (Result, error) {
	if r.Each == nil {
		return r.After.Page(hits, r.Limit)
	}
	seen := map[[2]string]bool{}
	for hit, err := range hits {
		if row := [2]string{hit.Table, hit.Key}; err == nil && !seen[row] {
			seen[row], err = true, r.Each(hit)
		}
		if err != nil {
			return Result{}, err
		}
	}
	return Result{}, nil
}

func (s *searching) rank(ctx context.Context) ranking {
	if s.Question == nil {
		return s.byQuery(ctx)
	}
	return s.byQuestion(ctx)
}

func (s *searching) byQuery(ctx context.Context) ranking {
	in := s.sources.searchable()
	indexes := make([]*search.Reader, len(in))
	for i, src := range in {
		indexes[i] = src.index
	}
	matches, err := s.Query.Rank(ctx, indexes)
	if err != nil {
		return failed(err)
	}
	return s.shown(ctx, in, matches, s.Query.Find)
}

func (s *searching) byQuestion(ctx context.Context) ranking {
	in := s.sources.searchable()
	indexes := make([]search.Source, len(in))
	for i, src := range in {
		indexes[i] = search.Source{Index: src.index, Open: s.openParts(ctx, src)}
	}
	answers, err := s.Question.Ask(ctx, indexes)
	if err != nil {
		return failed(err)
	}
	return s.shown(ctx, in, answers.Rank(ctx), answers.Snippet)
}

func failed(err error) ranking { return func(yield func(Hit, error) bool) { yield(Hit{}, err) } }

// searchable picks the sources whose index is built, and has text.
func (all sources) searchable() (picked sources) {
	for _, s := range all {
		if s.index != nil && s.spec.Searchable() {
			picked = append(picked, s)
		}
	}
	return picked
}
