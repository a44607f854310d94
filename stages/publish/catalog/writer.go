package catalog

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/runtime/scope"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
	"github.com/taplake/taplake/sinks/iceberg"
	"github.com/taplake/taplake/sinks/objects"
	"github.com/taplake/taplake/sinks/tables"
	"github.com/taplake/taplake/stages/publish/internal/quality"
)

// parallelTables is how many tables' metadata is read at once.
const parallelTables = 8

// Writer keeps the catalog tables of a workspace, in a session that its caller commits.
type Writer struct {
	lake  *iceberg.Lake
	diff  *tables.DiffWriter
	shown map[Name]*shown
	// keys has the encoded key of every row, by the catalog table that it is in and the table that it is about.
	keys map[section]map[string]bool
}

// section is the rows of a catalog table that are about one table.
type section struct {
	in    *tables.Table
	about Name
}

// shown is the state of a table that the catalog has.
type shown struct {
	planned  *tableplan.Table
	metadata string
	rows     int64
}

// Open joins the catalog tables to a session, and reads them.
func Open(ctx context.Context, session *iceberg.Session, lake *iceberg.Lake, workspace string) (w *Writer, err error) {
	w = &Writer{lake: lake, keys: map[section]map[string]bool{}}
	w.diff, err = tables.OpenDiffWriter(ctx, session, workspace, All, w.note)
	return w, err
}

// Changes rises whenever the writer adds or deletes a row.
func (w *Writer) Changes() int { return w.diff.Changes() }

func (w *Writer) note(t *tables.Table, data []byte) {
	s := section{t, nameIn(data, t.Fields)}
	if w.keys[s] == nil {
		w.keys[s] = map[string]bool{}
	}
	w.keys[s][string(t.OwnerOf(data))] = true
}

// put adds rows, each in place of any with its key.
func put[T Row](w *Writer, t TypedTable[T], items ...T) {
	for _, item := range items {
		data := t.encode(item)
		w.diff.Replace(t.Table, t.OwnerOf(data), [][]byte{data})
		w.note(t.Table, data)
	}
}

// set makes items the only rows about a table.
func set[T Row](w *Writer, t TypedTable[T], about Name, items []T) {
	s := section{t.Table, about}
	before := w.keys[s]
	delete(w.keys, s)
	put(w, t, items...)
	w.prune(s, before)
}

// prune deletes the rows that a section had before, and has no longer.
func (w *Writer) prune(s section, before map[string]bool) {
	for key := range before {
		if !w.keys[s][key] {
			w.diff.Replace(s.in, []byte(key), nil)
		}
	}
}

// SetLoads shows some loads of a tap. With all, it has no others.
func (w *Writer) SetLoads(tap *scope.Tap, loads []control.Load, all bool) {
	name := Name{tap.Connection, tap.Plan.Main().Name}
	rows := make([]Load, len(loads))
	for i, l := range loads {
		rows[i] = Load{name, l.ID, string(l.State), l.New, l.Changed, l.Unchanged, l.Stale, l.Deleted, l.Quarantined, l.Full}
	}
	if all {
		set(w, Loads, name, rows)
	} else {
		put(w, Loads, rows...)
	}
}

// SetQuality shows a tap's counts. One of nulled values is left out while it is zero.
func (w *Writer) SetQuality(tap *scope.Tap, counts []quality.Count) {
	for _, table := range tap.Plan.Tables {
		name, rows := Name{tap.Connection, table.Name}, []Quality(nil)
		for _, c := range counts {
			if c.Table == table.Name && (c.Failing > 0 || !strings.HasPrefix(c.Check, quality.Nulled)) {
				rows = append(rows, Quality{name, optional(c.Column), c.Check, c.Failing})
			}
		}
		set(w, Qualities, name, rows)
	}
}

// Current reports whether Describe has seen these versions of the tables, the catalog's own aside.
func (w *Writer) Current(now *scope.Workspace) bool {
	for stored, metadata := range now.Metadata {
		if s := w.shown[Name{stored.Namespace, stored.Name}]; stored.Namespace != Schema && (s == nil || s.metadata != metadata) {
			return false
		}
	}
	return len(w.shown) == len(now.Metadata)
}

// Describe shows the tables of a workspace, and no others. It counts the catalog's own rows, so call it last.
// The watermarks are by tap ID.
func (w *Writer) Describe(ctx context.Context, now *scope.Workspace, watermarks map[string]int64) error {
	all, before := listTables(now), w.shown
	if err := w.count(ctx, now); err != nil {
		return err
	}
	for _, s := range all {
		name := s.name()
		if w.shown[name].planned = s.table; before[name] == nil || s.tap != nil && before[name].planned != s.table {
			set(w, Columns, name, s.columns())
		}
		if s.tap != nil && len(s.table.ForeignKeys)+len(w.keys[section{ForeignKeys.Table, name}]) > 0 {
			set(w, ForeignKeys, name, slices.DeleteFunc(s.foreignKeys(), func(k ForeignKey) bool { // the other tap may have been dropped
				return w.shown[Name{s.schema, k.RefTable}] == nil
			}))
		}
	}
	for s, keys := range w.keys {
		if w.shown[s.about] == nil {
			delete(w.keys, s)
			w.prune(s, keys)
		}
	}
	for _, t := range All {
		if s := w.shown[Name{Schema, t.Name}]; s != nil && t == Tables.Table {
			s.rows = int64(len(all)) // which it has once the loop below is done
		} else if s != nil {
			s.rows = w.diff.Rows(t)
		}
	}
	for _, s := range all {
		put(w, Tables, s.describe(w.shown[s.name()].rows, watermarks))
	}
	return nil
}

// count makes shown anew, and counts the rows of each table that has changed.
func (w *Writer) count(ctx context.Context, now *scope.Workspace) error {
	var group errgroup.Group
	group.SetLimit(parallelTables)
	before := w.shown
	w.shown = make(map[Name]*shown, len(now.Metadata))
	for stored, metadata := range now.Metadata {
		name, s := Name{stored.Namespace, stored.Name}, &shown{metadata: metadata}
		w.shown[name] = s
		if old := before[name]; old != nil && old.metadata == metadata {
			s.rows = old.rows
		} else if name.SchemaName != Schema {
			group.Go(func() (err error) {
				if s.rows, err = w.lake.LiveRows(ctx, control.Pointer{TableName: stored, Metadata: metadata}); errors.Is(err, objects.ErrNotFound) {
					return nil // the table's own stage reports that, and it must hold up no other
				}
				return err
			})
		}
	}
	return group.Wait()
}

// listedTable is a table to describe. Those that taplake defines itself have no tap.
type listedTable struct {
	schema string
	table  *tableplan.Table
	tap    *scope.Tap
}

func (s listedTable) name() Name { return Name{s.schema, s.table.Name} }

// builtIn has the derived tables and the catalog's own, by name.
var builtIn = func() map[Name]*tableplan.Table {
	all := map[Name]*tableplan.Table{}
	for _, t := range slices.Concat(tables.All, All) {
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

// listTables lists every table of a workspace, the taps' first.
func listTables(w *scope.Workspace) (all []listedTable) {
	for _, c := range w.Connections {
		for _, t := range c.Taps {
			for i := range t.Plan.Tables {
				all = append(all, listedTable{c.Name, &t.Plan.Tables[i], t})
			}
			if history := t.Plan.HistoryTable(); history != nil {
				all = append(all, listedTable{c.Name, history, t})
			}
		}
	}
	for stored := range w.Metadata {
		table := builtIn[Name{stored.Namespace, stored.Name}]
		if stored.Namespace == "quarantine" {
			table = asPlanned(&tables.Table{Name: stored.Name, Comment: "Records that check refused", Fields: tables.QuarantineFields})
		}
		if table != nil {
			all = append(all, listedTable{schema: stored.Namespace, table: table})
		}
	}
	return all
}

func (s listedTable) describe(rows int64, watermarks map[string]int64) Table {
	docs := s.table.Docs
	t := Table{
		Name: s.name(), Title: optional(docs.Title), Description: optional(docs.Description), Purpose: optional(docs.Purpose),
		Icon: optional(docs.Icon), RowCount: rows,
	}
	if s.tap != nil {
		t.Tap, t.DataKind = optional(s.tap.Name), optional(s.tap.Plan.DataKind)
		if t.CompleteUntil = new(time.UnixMicro(watermarks[s.tap.ID]).UTC()); s.table.Name == s.tap.Plan.History {
			t.HistoryOf = optional(s.tap.Plan.Main().Name)
		}
	}
	if len(s.table.Path) > 0 {
		t.ParentTable = optional(s.tap.Plan.Main().Name)
	}
	return t
}

func (s listedTable) columns() (columns []Column) {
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

func (s listedTable) foreignKeys() (keys []ForeignKey) {
	for _, k := range s.table.ForeignKeys {
		keys = append(keys, ForeignKey{s.name(), k.Column, k.Table, k.References})
	}
	return keys
}
