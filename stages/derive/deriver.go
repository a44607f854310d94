package derive

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/limits"
	"github.com/taplake/taplake/pipeline/row"
	"github.com/taplake/taplake/sinks/iceberg"
	"github.com/taplake/taplake/sinks/iceberg/feed"
	"github.com/taplake/taplake/stages/derive/directory"
	"github.com/taplake/taplake/stages/derive/facts"
	"github.com/taplake/taplake/stages/derive/resources"
	"github.com/taplake/taplake/stages/derive/scope"
	"github.com/taplake/taplake/stages/derive/tables"
)

// errStartOver says that what a deriver holds no longer fits the taps.
var errStartOver = errors.New("the workspace must be derived again")

// deriver holds one workspace under one set of annotations.
//
// It keeps no state but the derived tables. Its first round reads every followed tap whole and writes
// only what differs from those tables; later rounds read commits. So a restart, a new annotation and a
// rebuild are all one case, and whatever went wrong before is mended by it.
type deriver struct {
	workspace *scope.Workspace
	follower  feed.Follower
	session   *iceberg.Session
	ledger    *ledger
	directory *directory.Directory
	resources map[string]*resources.Set // by connection
	started   bool                      // the first round is done
}

// writerID names the control.Writer of a workspace, in the few characters that such an ID may have.
func writerID(workspace string) string {
	return fmt.Sprintf("derive.%x", sha256.Sum224([]byte(workspace)))[:31]
}

func openDeriver(ctx context.Context, lake *iceberg.Lake, w *scope.Workspace) (*deriver, error) {
	session, err := lake.Open(ctx, w.Name, writerID(w.Name))
	if err != nil {
		return nil, err
	}
	d := &deriver{workspace: w, follower: feed.Follower{Lake: lake, Name: Name}, session: session, resources: map[string]*resources.Set{}}
	out := &tables.Writer{}
	d.directory = directory.New(w, out, func() int64 { return time.Now().UnixMicro() })
	if d.ledger, err = openLedger(ctx, session, w.Name, d.remember); err != nil {
		session.Close()
		return nil, err
	}
	out.Sink = d.ledger
	for _, c := range w.Connections {
		d.resources[c.Name] = resources.New(c, out)
	}
	return d, nil
}

func (d *deriver) remember(t *tables.Table, data []byte) {
	if t != tables.Accounts {
		return
	}
	at := func(column string) []byte { return row.At(data, t.Fields, row.Index(t.Fields, column)) }
	text := func(column string) string { return string(row.BytesOf(at(column))) }
	d.directory.Remember(text("connection"), text("account_id"), text("person_id"), row.LongOf(at("first_seen_at")))
}

// round derives the taps that are behind, and commits it all at once. It returns how many rows it read
// of each.
func (d *deriver) round(ctx context.Context, now *scope.Workspace, behind []*scope.Tap) (map[*scope.Tap]int, error) {
	if !maps.Equal(now.Stamps(), d.workspace.Stamps()) {
		return nil, errStartOver
	}
	if !d.started {
		behind = now.Followed()
	}
	updates, err := d.updates(ctx, behind)
	if err != nil {
		return nil, err
	}
	read := map[*scope.Tap]int{}
	for i, t := range behind {
		if read[t], err = d.take(ctx, t, updates[i]); err != nil {
			return nil, fmt.Errorf("read %s: %w", t.Label(), err)
		}
	}
	d.directory.Flush()
	for _, set := range d.resources {
		set.Flush()
	}
	if !d.started {
		d.ledger.dropUnclaimed()
	}
	return read, d.commit(ctx, now, updates)
}

// updates takes the commits of all the taps before any is read, so that they are of nearly one moment.
func (d *deriver) updates(ctx context.Context, taps []*scope.Tap) (updates []*feed.Update, err error) {
	for _, t := range taps {
		u, err := d.follower.Next(ctx, t.ID, !d.started)
		if err != nil {
			return nil, err
		}
		if u.Whole && d.started || u.Tap.Generation != t.Generation {
			return nil, errStartOver
		}
		updates = append(updates, u)
	}
	return updates, nil
}

func (d *deriver) take(ctx context.Context, t *scope.Tap, u *feed.Update) (rows int, err error) {
	reader, set := facts.NewReader(t.Plan), d.resources[t.Connection]
	known := d.workspace.Connection(t.Connection).Tap(t.Name) // the directory tells taps apart by this pointer
	put := func(r *facts.Row, gone bool) error {
		rows++
		d.directory.Put(known, r)
		set.Put(known, r, gone)
		return d.ledger.err
	}
	for _, commit := range u.Commits {
		err := commit.Removed(ctx, reader.Main.Table, reader.Main.Fields, func(data []byte) error { return put(reader.Gone(data), true) })
		if err != nil {
			return 0, err
		}
		j := feed.Join{Commit: commit, Main: reader.Main, Children: reader.Children, Budget: limits.DeriveJoinBytes}
		err = j.Run(ctx, func(data []byte, children []feed.Child) error { return put(reader.Read(data, children), false) })
		if err != nil {
			return 0, err
		}
	}
	return rows, nil
}

func (d *deriver) commit(ctx context.Context, now *scope.Workspace, updates []*feed.Update) error {
	if d.ledger.err != nil {
		return d.ledger.err
	}
	err := d.session.Commit(ctx, iceberg.Commit{Also: func(tx control.Store, _ []iceberg.Change) error {
		for _, u := range updates {
			if err := tx.SetCursor(ctx, u.Cursor); err != nil {
				return err
			}
		}
		if d.started {
			return nil
		}
		return settle(ctx, tx, now)
	}})
	if err == nil {
		d.started = true
		d.session.Compact(false)
	}
	return err
}

// settle records which annotations the workspace is derived under, and lets go of the other taps' logs.
func settle(ctx context.Context, tx control.Store, w *scope.Workspace) error {
	cursors, err := tx.WorkspaceCursors(ctx, Name, w.Name)
	if err != nil {
		return err
	}
	for _, t := range w.Followed() {
		delete(cursors, t.ID)
	}
	for tapID := range cursors {
		if err := tx.DropCursor(ctx, Name, tapID); err != nil {
			return err
		}
	}
	return tx.SetDerivedStamps(ctx, w.Name, w.Stamps())
}
