package catalog

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/tableplan"
	"github.com/taplake/taplake/sinks/iceberg"
	"github.com/taplake/taplake/sinks/objects"
	"github.com/taplake/taplake/stages/derive/scope"
	"github.com/taplake/taplake/stages/publish/quality"
)

// parallelTables is how many tables' metadata is read at once.
const parallelTables = 8

// Writer keeps the catalog tables of a workspace, in a session that its caller commits.
type Writer struct {
	store   objects.Store
	shown   map[Name]*shown
	tables  book[Table]
	columns book[Column]
	keys    book[ForeignKey]
	loads   book[Load]
	quality book[Quality]
}

// shown is the state of a table that the catalog has.
type shown struct {
	planned  *tableplan.Table
	metadata string
	rows     int64
}

// Open joins the catalog tables to a session, and reads them.
func Open(ctx context.Context, session *iceberg.Session, store objects.Store, workspace string) (*Writer, error) {
	w := &Writer{store: store}
	return w, errors.Join(
		w.tables.open(ctx, session, workspace, Tables), w.columns.open(ctx, session, workspace, Columns),
		w.keys.open(ctx, session, workspace, ForeignKeys), w.loads.open(ctx, session, workspace, Loads),
		w.quality.open(ctx, session, workspace, Qualities),
	)
}

// Changes counts the rows that the writer has ever added or deleted.
func (w *Writer) Changes() int {
	return w.tables.changes + w.columns.changes + w.keys.changes + w.loads.changes + w.quality.changes
}

// SetLoads shows some loads of a tap. With all, it has no others.
func (w *Writer) SetLoads(tap *scope.Tap, loads []control.Load, all bool) {
	name := Name{tap.Connection, tap.Plan.Main().Name}
	rows := make([]Load, len(loads))
	for i, l := range loads {
		rows[i] = Load{name, l.ID, string(l.State), l.New, l.Changed, l.Unchanged, l.Stale, l.Deleted, l.Quarantined, l.Full}
	}
	if all {
		w.loads.set(name, rows)
		return
	}
	for _, l := range rows {
		w.loads.put(l)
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
		w.quality.set(name, rows)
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
func (w *Writer) Describe(ctx context.Context, now *scope.Workspace) error {
	all, before := subjects(now), w.shown
	if err := w.count(ctx, now); err != nil {
		return err
	}
	for _, s := range all {
		name := s.name()
		if w.shown[name].planned = s.table; before[name] == nil || s.tap != nil && before[name].planned != s.table {
			w.columns.set(name, s.columns())
			w.keys.set(name, s.foreignKeys())
		}
	}
	w.tables.keepOnly(w.shown)
	w.columns.keepOnly(w.shown)
	w.keys.keepOnly(w.shown)
	w.loads.keepOnly(w.shown)
	w.quality.keepOnly(w.shown)
	ownRows := map[string]int64{
		Tables.Name: int64(len(all)), Columns.Name: w.columns.rows, ForeignKeys.Name: w.keys.rows, Loads.Name: w.loads.rows, Qualities.Name: w.quality.rows,
	}
	for _, s := range all {
		rows := w.shown[s.name()].rows
		if s.schema == Schema {
			rows = ownRows[s.table.Name]
		}
		w.tables.put(s.describe(rows))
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
				s.rows, err = liveRows(ctx, w.store, metadata)
				return err
			})
		}
	}
	return group.Wait()
}

// liveRows goes by the totals of the current snapshot. They are exact, since taplake deletes no position
// twice, and drops the deletes of a file together with it.
func liveRows(ctx context.Context, store objects.Store, location string) (int64, error) {
	var metadata struct {
		Current   int64 `json:"current-snapshot-id"`
		Snapshots []struct {
			ID      int64 `json:"snapshot-id"`
			Summary struct {
				Records json.Number `json:"total-records"`
				Deletes json.Number `json:"total-position-deletes"`
			} `json:"summary"`
		} `json:"snapshots"`
	}
	data, err := store.Get(ctx, location)
	if err == nil {
		err = json.Unmarshal(data, &metadata)
	}
	if err != nil {
		return 0, fmt.Errorf("count the rows of %s: %w", location, err)
	}
	for _, s := range metadata.Snapshots {
		if s.ID == metadata.Current {
			records, _ := s.Summary.Records.Int64() // another engine may leave a total out
			deletes, _ := s.Summary.Deletes.Int64()
			return records - deletes, nil
		}
	}
	return 0, nil
}
