package catalog

import (
	"cmp"
	"slices"
	"strings"

	"github.com/taplake/taplake/pipeline/runtime/scope"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
	"github.com/taplake/taplake/sinks/search"
)

// Match is a table, or a column of one, whose reader text has what was searched for.
type Match struct {
	Name
	// Column is the Key of a Field, or is empty for the table itself.
	Column  string
	Snippet string
	rank    int
}

// Search reads the names, titles, descriptions and purposes in the plans of a workspace. Matches in a
// name or title come first, and among equals tables come before columns.
func Search(w *scope.Workspace, q search.Query) []Match {
	s := &searcher{query: q}
	for _, t := range listTables(w) {
		if t.tap != nil {
			s.table = t.name()
			s.consider("", t.table.Name, t.table.Docs)
			for _, f := range FieldsOf(t.table) {
				if !f.added {
					s.consider(f.Key, f.name, f.Docs)
				}
			}
		}
	}
	slices.SortStableFunc(s.matches, func(a, b Match) int { return cmp.Compare(a.rank, b.rank) })
	return s.matches
}

type searcher struct {
	query   search.Query
	table   Name
	matches []Match
}

func (s *searcher) consider(column, name string, docs tableplan.Docs) {
	texts := slices.DeleteFunc([]string{docs.Title, docs.Description, docs.Purpose}, func(text string) bool { return text == "" })
	snippet, found := s.query.Find(strings.Join(append([]string{name}, texts...), " — "))
	if !found {
		return
	}
	m := Match{Name: s.table, Column: column, Snippet: snippet, rank: min(len(column), 1)}
	if _, inHeading := s.query.Find(name + " " + docs.Title); !inHeading {
		m.rank += 2
	}
	s.matches = append(s.matches, m)
}
