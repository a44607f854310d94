package catalog

import (
	"fmt"
	"slices"
	"strings"

	"github.com/taplake/taplake/pipeline/spec/tableplan"
	"github.com/taplake/taplake/sinks/sql"
)

// Join leads from the rows of one table to those of another.
type Join struct {
	Table   string `json:"table" doc:"The other table, after its connection and a dot"`
	Matches string `json:"matches" doc:"one if a row finds at most one row there, else many"`
	From    string `json:"from" doc:"A FROM clause, in which the first table is a and the other b"`
}

// Link says that some columns of a table name rows of another.
type Link struct {
	from, to Listed
	keys     []tableplan.ForeignKey
	// unique says that the columns of to are enough to tell its rows apart.
	unique bool
}

// InSQL is the table's whole name, quoted.
func (t Listed) InSQL() string {
	return sql.Name{Catalog: sql.Providers, Schema: t.SchemaName, Table: t.TableName}.String()
}

// IsHistory reports whether it is the history table of a tap.
func (t Listed) IsHistory() bool { return t.Tap != nil && t.TableName == t.Tap.Plan.History }

// KeyRepeats reports whether several rows of the table may have the same key.
func (t Listed) KeyRepeats() bool {
	return t.Tap != nil && t.Tap.Plan.DataKind == tableplan.Event && !t.Tap.Plan.DeduplicateAcrossLoads
}

// ToMain gives the columns by which a row of a child or history table finds its row of the main table.
// Whatever suggests that join takes it from here.
func (t Listed) ToMain() []tableplan.ForeignKey {
	if t.Tap == nil || len(t.Table.Path) == 0 && !t.IsHistory() {
		return nil
	}
	main := t.Tap.Plan.Main()
	if t.IsHistory() {
		return []tableplan.ForeignKey{{Column: main.MergeKey[0], Table: main.Name, References: main.MergeKey[0]}}
	}
	keys := []tableplan.ForeignKey{{Column: tableplan.ParentKeyColumn, Table: main.Name, References: main.MergeKey[0]}}
	if t.Tap.Plan.DataKind == tableplan.Event { // each event of a key has a time of its own, which its child rows share
		keys = append(keys, tableplan.ForeignKey{Column: tableplan.LoadedAtColumn, Table: main.Name, References: tableplan.LoadedAtColumn})
	}
	return keys
}

// Links gives a table's link to its main table, then its foreign keys, and then the rows that its access annotations name.
// Those to a table that is not among some are left out.
func (t Listed) Links(among []Listed) (links []Link) {
	add := func(keys ...tableplan.ForeignKey) {
		name := Name{t.SchemaName, keys[0].Table}
		i := slices.IndexFunc(among, func(other Listed) bool { return other.Name == name })
		// The two taps may be swapped to new plans at different times.
		if i < 0 || slices.ContainsFunc(keys, func(key tableplan.ForeignKey) bool {
			return t.Table.Column(key.Column) == nil || among[i].Table.Column(key.References) == nil
		}) {
			return
		}
		to := among[i]
		links = append(links, Link{t, to, keys, to.Table.MergeKey[0] == keys[0].References && (len(keys) > 1 || !to.KeyRepeats())})
	}
	if keys := t.ToMain(); keys != nil {
		add(keys...)
	}
	for _, key := range t.Table.ForeignKeys {
		add(key)
	}
	for _, key := range t.accessKeys(among) {
		if !slices.ContainsFunc(links, func(l Link) bool { return l.keys[0] == key }) {
			add(key)
		}
	}
	return links
}

// accessKeys gives the columns that hold the key of a parent, or of the row that a grant is on. Each is a foreign key in all but name.
func (t Listed) accessKeys(among []Listed) (keys []tableplan.ForeignKey) {
	if t.Tap == nil {
		return nil
	}
	var fields tableplan.AccessFields
	if t.isMain() {
		fields = t.Tap.Plan.Access.Fields
	}
	for _, array := range t.Tap.Plan.Access.Arrays {
		if array.Table == t.TableName {
			fields = array.Fields
		}
	}
	for _, f := range fields {
		if f.Tap == "" || len(f.Column) != 1 || !f.Kind.Scalar() {
			continue
		}
		for _, to := range among {
			if to.SchemaName == t.SchemaName && to.isMain() && to.Tap.Name == f.Tap {
				keys = append(keys, tableplan.ForeignKey{Column: f.Column[0], Table: to.TableName, References: to.Table.MergeKey[0]})
			}
		}
	}
	return keys
}

func (t Listed) isMain() bool { return t.Tap != nil && t.TableName == t.Tap.Plan.Main().Name }

// Joins gives the joins of a table's own columns, and then those of the tables that name its rows.
func (t Listed) Joins(among []Listed) (joins []Join) {
	for _, l := range t.Links(among) {
		joins = append(joins, l.Join())
	}
	for _, other := range among {
		if other.SchemaName != t.SchemaName {
			continue
		}
		for _, l := range other.Links(among) {
			if l.to.Name == t.Name {
				joins = append(joins, joinOf(l.to, l.from, l.Condition("b", "a"), false))
			}
		}
	}
	return joins
}

// Join follows the link.
func (l Link) Join() Join { return joinOf(l.from, l.to, l.Condition("a", "b"), l.unique) }

func joinOf(a, b Listed, condition string, unique bool) Join {
	join := Join{b.SchemaName + "." + b.TableName, "many", fmt.Sprintf("%s a JOIN %s b ON %s", a.InSQL(), b.InSQL(), condition)}
	if unique {
		join.Matches = "one"
	}
	return join
}

// Condition takes the aliases of the two tables. It compares columns of different types as text, as the check of a foreign key does.
func (l Link) Condition(from, to string) string {
	var all []string
	for _, key := range l.keys {
		format := "%s.%s = %s.%s"
		if l.from.Table.Column(key.Column).Kind != l.to.Table.Column(key.References).Kind {
			format = "CAST(%s.%s AS VARCHAR) = CAST(%s.%s AS VARCHAR)"
		}
		all = append(all, fmt.Sprintf(format, from, sql.Identifier(key.Column), to, sql.Identifier(key.References)))
	}
	return strings.Join(all, " AND ")
}
