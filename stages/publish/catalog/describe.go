package catalog

import (
	"slices"

	"github.com/taplake/taplake/pipeline/tableplan"
	"github.com/taplake/taplake/stages/derive/scope"
	"github.com/taplake/taplake/stages/derive/tables"
	"github.com/taplake/taplake/stages/merge/shard"
)

// subject is a table to describe. Those that taplake defines itself have no tap.
type subject struct {
	schema string
	table  *tableplan.Table
	tap    *scope.Tap
}

func (s subject) name() Name { return Name{s.schema, s.table.Name} }

// builtIn has the derived tables and the catalog's own, by name.
var builtIn = func() map[Name]*tableplan.Table {
	all := map[Name]*tableplan.Table{}
	for _, t := range slices.Concat(tables.All, own) {
		all[Name{t.Schema, t.Name}] = asPlanned(t)
	}
	return all
}()

func asPlanned(t *tables.Table) *tableplan.Table {
	planned := &tableplan.Table{Name: t.Name, MergeKey: t.Key, Docs: tableplan.Docs{Description: t.Comment}}
	for _, f := range t.Fields {
		planned.Columns = append(planned.Columns, tableplan.Column{Name: f.Name, Kind: f.Kind, Description: f.Doc})
	}
	return planned
}

// subjects lists every table of a workspace, the taps' first.
func subjects(w *scope.Workspace) (all []subject) {
	for _, c := range w.Connections {
		for _, t := range c.Taps {
			for i := range t.Plan.Tables {
				all = append(all, subject{c.Name, &t.Plan.Tables[i], t})
			}
		}
	}
	for stored := range w.Metadata {
		table := builtIn[Name{stored.Namespace, stored.Name}]
		if stored.Namespace == "quarantine" {
			table = asPlanned(&tables.Table{Name: stored.Name, Comment: "Records that check refused", Fields: shard.QuarantineFields})
		}
		if table != nil {
			all = append(all, subject{schema: stored.Namespace, table: table})
		}
	}
	return all
}

func (s subject) describe(rows int64) Table {
	docs := s.table.Docs
	t := Table{
		Name: s.name(), Title: optional(docs.Title), Description: optional(docs.Description), Purpose: optional(docs.Purpose),
		Icon: optional(docs.Icon), RowCount: rows,
	}
	if s.tap != nil {
		t.Tap, t.DataKind = optional(s.tap.Name), optional(s.tap.Plan.DataKind)
	}
	if len(s.table.Path) > 0 {
		t.ParentTable = optional(s.tap.Plan.Main().Name)
	}
	return t
}

func (s subject) columns() (columns []Column) {
	for i := range s.table.Columns {
		c := &s.table.Columns[i]
		columns = append(columns, Column{
			Name: s.name(), ColumnName: c.Name, Type: c.Kind.String(), SourcePath: optional(s.table.Source(c)),
			Title: optional(c.Title), Description: optional(c.Description), Purpose: optional(c.Purpose), Icon: optional(c.Icon),
			IsKey: slices.Contains(s.table.MergeKey, c.Name), IsOrdering: c.Name == s.table.Ordering,
			SemanticRole: optional(c.Role), Lineage: optional(c.Lineage), Position: int64(i + 1),
		})
	}
	return columns
}

func (s subject) foreignKeys() (keys []ForeignKey) {
	for _, k := range s.table.ForeignKeys {
		keys = append(keys, ForeignKey{s.name(), k.Column, k.Table, k.References})
	}
	return keys
}
