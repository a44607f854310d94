package assistant

import (
	"fmt"
	"slices"
	"strings"

	"github.com/taplake/taplake/pipeline/spec/tableplan"
	"github.com/taplake/taplake/sinks/sql"
	"github.com/taplake/taplake/stages/publish/catalog"
)

// Join leads from the rows of one table to those of another.
type Join struct {
	Table string `json:"table"`
	// Matches says whether a row finds at most one row there, or may find many.
	Matches string `json:"matches"`
	// From is a FROM clause, in which the first table is a and the other b.
	From string `json:"from"`
}

// link says that some columns of a table name rows of another.
type link struct {
	from, to catalog.Listed
	// columns has pairs: one of from, and the one of to that equals it.
	columns [][2]string
	// unique says that those of to are enough to tell its rows apart.
	unique bool
}

func isHistory(t catalog.Listed) bool { return t.Tap != nil && t.TableName == t.Tap.Plan.History }

// keyRepeats reports whether several rows of a table may have the same key.
func keyRepeats(t catalog.Listed) bool {
	return t.Tap != nil && t.Tap.Plan.DataKind == tableplan.Event && !t.Tap.Plan.DeduplicateAcrossLoads
}

// linksFrom gives a table's link to its main table, and its foreign keys. Those to a table that is not listed are left out.
func (c Catalog) linksFrom(t catalog.Listed) (links []link) {
	if t.Tap == nil {
		return nil
	}
	add := func(table string, unique func(to catalog.Listed) bool, columns ...[2]string) {
		name := catalog.Name{SchemaName: t.SchemaName, TableName: table}
		if i := slices.IndexFunc(c.Tables, func(other catalog.Listed) bool { return other.Name == name }); i >= 0 {
			links = append(links, link{t, c.Tables[i], columns, unique(c.Tables[i])})
		}
	}
	refer := func(column, table, references string) {
		add(table, func(to catalog.Listed) bool { return to.Table.MergeKey[0] == references && !keyRepeats(to) }, [2]string{column, references})
	}
	switch main := t.Tap.Plan.Main(); {
	case isHistory(t):
		refer(main.MergeKey[0], main.Name, main.MergeKey[0])
	case len(t.Table.Path) > 0:
		columns := [][2]string{{tableplan.ParentKeyColumn, main.MergeKey[0]}}
		if t.Tap.Plan.DataKind == tableplan.Event { // each event of a key has a time of its own, which its child rows share
			columns = append(columns, [2]string{tableplan.LoadedAtColumn, tableplan.LoadedAtColumn})
		}
		add(main.Name, func(catalog.Listed) bool { return true }, columns...)
	}
	for _, key := range t.Table.ForeignKeys {
		refer(key.Column, key.Table, key.References)
	}
	return slices.DeleteFunc(links, func(l link) bool { // the two taps may be swapped to new plans at different times
		return slices.ContainsFunc(l.columns, func(pair [2]string) bool {
			return l.from.Table.Column(pair[0]) == nil || l.to.Table.Column(pair[1]) == nil
		})
	})
}

// joinsOf gives the joins of a table's own columns, and then those of the tables that name its rows.
func (c Catalog) joinsOf(t catalog.Listed) (joins []Join) {
	for _, l := range c.linksFrom(t) {
		joins = append(joins, l.forward())
	}
	for _, other := range c.Tables {
		if other.SchemaName != t.SchemaName {
			continue
		}
		for _, l := range c.linksFrom(other) {
			if l.to.Name == t.Name {
				joins = append(joins, l.backward())
			}
		}
	}
	return joins
}

func (l link) forward() Join {
	join := Join{nameOf(l.to), "many", fmt.Sprintf("%s a JOIN %s b ON %s", inSQL(l.from), inSQL(l.to), l.condition("a", "b"))}
	if l.unique {
		join.Matches = "one"
	}
	return join
}

func (l link) backward() Join {
	return Join{nameOf(l.from), "many", fmt.Sprintf("%s a JOIN %s b ON %s", inSQL(l.to), inSQL(l.from), l.condition("b", "a"))}
}

// condition compares columns of different types as text, as the catalog's check of a foreign key does.
func (l link) condition(from, to string) string {
	var all []string
	for _, pair := range l.columns {
		format := "%s.%s = %s.%s"
		if l.from.Table.Column(pair[0]).Kind != l.to.Table.Column(pair[1]).Kind {
			format = "CAST(%s.%s AS VARCHAR) = CAST(%s.%s AS VARCHAR)"
		}
		all = append(all, fmt.Sprintf(format, from, sql.Identifier(pair[0]), to, sql.Identifier(pair[1])))
	}
	return strings.Join(all, " AND ")
}

func inSQL(t catalog.Listed) string {
	return sql.Name{Catalog: sql.Providers, Schema: t.SchemaName, Table: t.TableName}.String()
}
