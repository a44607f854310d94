package derive

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/sinks/iceberg"
	"github.com/taplake/taplake/sinks/iceberg/feed"
	"github.com/taplake/taplake/stages/derive/directory"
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
	directory *half
	resources *half
	started   bool // the first round is done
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
	out := &tables.Writer{}
	people := directory.New(w, out, func() int64 { return time.Now().UnixMicro() })
	ledger, err := openLedger(ctx, session, w.Name, people.Remember)
	if err != nil {
		session.Close()
		return nil, err
	}
	return &deriver{
		workspace: w, follower: feed.Follower{Lake: lake, Name: Name}, session: session, ledger: ledger,
		directory: directoryHalf(people, out), resources: resourcesHalf(w),
	}, nil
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
	byDirectory, byResources := make([]int, len(updates)), make([]int, len(updates))
	if err := relay(ctx, d.ledger.replace, d.directory.job(updates, byDirectory), d.resources.job(updates, byResources)); err != nil {
		return nil, err
	}
	if !d.started {
		d.ledger.dropUnclaimed()
	}
	read := map[*scope.Tap]int{}
	for i, t := range behind {
		read[t] = max(byDirectory[i], byResources[i])
	}
	return read, d.commit(ctx, now, updates)
}

// updates takes the commits of all the taps before any is read, so that they are of nearly one moment.
func (d *deriver) updates(ctx context.Context, taps []*scope.Tap) (updates []update, err error) {
	for _, t := range taps {
		u, err := d.follower.Next(ctx, t.ID, !d.started)
		if err != nil {
			return nil, err
		}
		if u.Whole && d.started || u.Tap.Generation != t.Generation {
			return nil, errStartOver
		}
		updates = append(updates, update{u, t, d.workspace.Connection(t.Connection).Tap(t.Name)})
	}
	return updates, nil
}

func (d *deriver) commit(ctx context.Context, now *scope.Workspace, updates []update) error {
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
