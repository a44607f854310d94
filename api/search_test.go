package api_test

import (
	"fmt"
	"iter"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/taplake/taplake/api"
	"github.com/taplake/taplake/api/client"
	"github.com/taplake/taplake/api/finder"
	"github.com/taplake/taplake/pipeline/limits"
	"github.com/taplake/taplake/test/rig"
)

// pages gives the keys on each page of a search. between runs after the first.
func (f *fixture) pages(request api.SearchRequest, between func()) (pages []string) {
	f.Helper()
	for {
		hits, keys := call(f, api.SearchRows, request), []string(nil)
		for _, hit := range hits.Items {
			keys = append(keys, hit.Key)
		}
		if pages = append(pages, strings.Join(keys, " ")); hits.NextCursor == nil {
			return pages
		}
		if request.Cursor = *hits.NextCursor; len(pages) == 1 && between != nil {
			between()
		}
	}
}

func TestAReadersQuestionIsRankedAndPagedAsIfHiddenRowsWereNotThere(t *testing.T) {
	f := newFixture(t)
	const reader, other = "reader@example.com", "other@example.com"
	order := f.applyOwnedPages()
	question := func(as string, limit int) api.SearchRequest {
		return api.SearchRequest{SearchTerms: api.SearchTerms{Text: "Are owls like wrens?", Limit: limit}, Ask: true, As: as}
	}
	f.send(1, false, order("owl", reader, "owl", ""), order("wren1", reader, "wren", ""), order("wren2", reader, "wren", ""),
		order("page", reader, "a wren in a long title", ""), order("block", reader, "one more wren", `, "page": "page"`))
	want := []string{"owl wren1", "wren2 page"}
	rig.Same(t, "alone", f.pages(question(reader, 2), nil), want)

	hidden := []string{order("their block", other, "owl owl wren wren", `, "page": "page"`)}
	for n := range 30 {
		hidden = append(hidden, order(fmt.Sprint(n), other, "owl", ""))
	}
	f.send(2, false, hidden...)
	rig.Same(t, "with no reader, owls are common", strings.Fields(f.pages(question("", 0), nil)[0])[:3], []string{"wren1", "wren2", "page"})
	rig.Same(t, "among hidden rows", f.pages(question(reader, 2), nil), want)
	rig.Same(t, "the snippet", call(f, api.SearchRows, question(reader, 0)).Items[3].Snippet, "one more wren")
	rig.Same(t, "a stranger's", f.pages(question("nobody@example.com", 2), nil), []string{""})

	for _, as := range []string{"", reader, "nobody@example.com"} {
		all, err := client.SearchAll(t.Context(), f.Client, question(as, 0))
		f.Must(err)
		rig.Same(t, "every hit at once, as "+as, all, call(f, api.SearchRows, question(as, 0)))
	}
	refused(f.asReader(reader), api.SearchAllRows, question(other, 0), http.StatusForbidden, reader)
	refused(f, api.SearchAllRows, question("", 2), http.StatusBadRequest, "neither limit nor cursor")

	words := api.SearchRequest{SearchTerms: api.SearchTerms{Text: "wren", Limit: 2}, As: reader}
	rig.Same(t, "while rows come and go", f.pages(words, func() {
		f.send(3, false, order("wren1", other, "wren", ""), order("a", reader, "wren", ""), order("b", reader, "wren", ""))
	}), []string{"wren1 wren2", "a b", "page"})

	next := question(other, 2)
	next.Cursor = *call(f, api.SearchRows, question(reader, 2)).NextCursor
	refused(f, api.SearchRows, next, http.StatusBadRequest, "cursor")
	next.Cursor, next.Text = "", strings.Repeat("why ", limits.SearchQuestionBytes)
	refused(f, api.SearchRows, next, http.StatusBadRequest, "at most")

	first := call(f, api.SearchCatalog, api.SearchTerms{Text: "orders", Limit: 1})
	rig.Same(t, "the catalog's only page", []any{len(first.Items), first.NextCursor == nil}, []any{1, true})
}

func TestPagesHaveEachHitOnceWhileTheRankingShifts(t *testing.T) {
	for _, limit := range []int{1, 7, 100, 256, 1000} {
		random, shown, text := rand.New(rand.NewPCG(uint64(limit), 0)), map[string]int{}, ""
		var ranking []string
		for n := range min(2500, 400*limit) {
			ranking = append(ranking, fmt.Sprint("old", n))
		}
		var hits iter.Seq2[finder.Hit, error] = func(yield func(finder.Hit, error) bool) {
			for _, key := range ranking {
				for range 2 {
					if !yield(finder.Hit{Key: key}, nil) {
						return
					}
				}
			}
		}
		for page := 0; page == 0 || text != ""; page++ {
			cursor, err := finder.ParseCursor(text, "q")
			rig.Must(t, err)
			found, err := cursor.Page(hits, limit)
			rig.Must(t, err)
			if text = ""; found.Next != nil {
				text = found.Next.Encode("q")
			}
			for _, hit := range found.Hits {
				if shown[hit.Key]++; shown[hit.Key] > 1 || len(text) > 1800 {
					t.Fatalf("with a limit of %d, page %d has %s again, or a cursor of %d bytes", limit, page, hit.Key, len(text))
				}
			}
			for change := range random.IntN(min(limit, 60) + 1) {
				switch at := random.IntN(len(ranking) - 1); random.IntN(3) {
				case 0:
					ranking = slices.Insert(ranking, at/4, fmt.Sprint("new", page, ".", change))
				case 1:
					ranking = slices.Delete(ranking, at, at+1)
				default:
					ranking[at], ranking[at+1] = ranking[at+1], ranking[at]
				}
			}
		}
		if at := slices.IndexFunc(ranking, func(key string) bool { return key[0] == 'o' && shown[key] == 0 }); at >= 0 {
			t.Errorf("with a limit of %d, no page had %s", limit, ranking[at])
		}
	}
	for _, text := range []string{"!", "AAAA", finder.Cursor{}.Encode("other"), finder.Cursor{}.Encode("q") + "AAA"} {
		if _, err := finder.ParseCursor(text, "q"); err == nil {
			t.Errorf("%q was taken for a cursor", text)
		}
	}
}
