// Package rebuild is the stage that replays a tap's raw table into a new generation of its tables,
// beside the serving one, and swaps the two.
//
// A rebuild commits as it goes, so if its worker dies the next one goes on from there. The serving tables
// never notice. Its states and their transitions are in control's rebuildstates.go.
package rebuild

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/limits"
	"github.com/taplake/taplake/pipeline/runtime/worker"
	"github.com/taplake/taplake/sinks/iceberg"
	"github.com/taplake/taplake/sinks/keyindex"
)

// Name is the stage's, and its consumer group's.
const Name = "rebuild"

// lookEvery is how often a tap's rebuilds are read without a notice.
const lookEvery = 30 * time.Second

// Options tune the stage.
type Options struct {
	// Dir is where key indexes and comparisons spill during a rebuild.
	Dir string
	// IndexBytes is the memory for them. The default is limits.IndexBytes.
	IndexBytes int64

	smallTable int64 // for tests, in place of the constant
}

type stage struct {
	*worker.Env
	lake    *iceberg.Lake
	indexes *keyindex.Pool
	dir     string
	// turn lets one rebuild run at a time in a process, which bounds their memory.
	turn       chan struct{}
	smallTable int64
}

// Run does the approved rebuilds of this worker's share of the taps until ctx ends.
func Run(ctx context.Context, env *worker.Env, lake *iceberg.Lake, o Options) error {
	s := &stage{env, lake, keyindex.NewPool(o.Dir, cmp.Or(o.IndexBytes, limits.IndexBytes)), o.Dir, make(chan struct{}, 1), cmp.Or(o.smallTable, smallTable)}
	defer s.indexes.Close()
	defer s.discardErasedIndexes(ctx)()
	keepers := &keeping{env, lake, s.indexes, o.Dir, make(chan struct{}, 1)}
	return worker.RunGroup(ctx, env, worker.Group{
		Name: Name, Scope: worker.AllTaps,
		Run: func(ctx context.Context, tap control.Tap, _ int) error {
			defer keepers.start(ctx, tap)()
			return s.attend(ctx, tap.ID)
		},
	})
}

func (s *stage) attend(ctx context.Context, tapID string) error {
	changes, unsubscribe := s.Notices.Subscribe(tapID, worker.Changed)
	defer unsubscribe()
	for ctx.Err() == nil {
		wait, err := s.step(ctx, tapID)
		if err != nil {
			return err
		}
		select {
		case <-ctx.Done():
		case <-changes:
		case <-time.After(wait):
		}
	}
	return nil
}

// step does the next thing that a tap's rebuilds need, and says how long to wait before another.
func (s *stage) step(ctx context.Context, tapID string) (wait time.Duration, err error) {
	all, err := s.DB.Rebuilds.OfTap(ctx, tapID)
	if err != nil {
		return 0, err
	}
	if all.Find(littered) != nil {
		return 0, s.clean(ctx, tapID)
	}
	changed, soon, err := s.finishUndos(ctx, tapID)
	if changed || err != nil {
		return 0, err
	}
	next, wait := due(all, time.Now())
	if soon {
		wait = min(wait, s.Poll, beatEvery)
	}
	if next != nil {
		if waits, err := awaitsErasure(ctx, s.DB.Store, tapID); waits || err != nil {
			return erasurePause, err
		}
		return 0, s.attempt(ctx, next.ID)
	}
	if pending := all.Pending(); pending != nil && all.Running() == nil {
		if approved, err := s.approveIfAutomatic(ctx, *pending); approved || err != nil {
			return 0, err
		}
	}
	return wait, nil
}

// due is the oldest rebuild that may run now. With none, it says how long to wait.
func due(all control.Rebuilds, now time.Time) (next *control.Rebuild, wait time.Duration) {
	wait = lookEvery
	if begun := all.Find(func(r *control.Rebuild) bool { return r.State.Runs() && r.State != control.Approved }); begun != nil {
		return begun, 0
	}
	return all.Find(func(r *control.Rebuild) bool {
		until := time.UnixMilli(r.NotBefore).Sub(now)
		if r.State == control.Approved {
			wait = min(wait, until)
		}
		return r.State == control.Approved && until <= 0
	}), wait
}

func (s *stage) approveIfAutomatic(ctx context.Context, r control.Rebuild) (bool, error) {
	workspace, err := s.DB.Workspaces.Get(ctx, r.Workspace)
	if err != nil || workspace.RebuildApproval != control.ApproveAutomatically {
		return false, err
	}
	_, err = Approve(ctx, s.Env, r.ID, Approval{Hash: r.Hash})
	if _, refused := errors.AsType[*Conflict](err); refused {
		err = nil // it changed meanwhile, and is read again
	}
	return true, err
}

// littered reports whether a rebuild has left a generation that nothing needs.
func littered(r *control.Rebuild) bool {
	return r.State == control.Swapped || r.State.Ended() && r.Generation > 0
}

func (s *stage) clean(ctx context.Context, tapID string) error {
	defer s.Announce(ctx, tapID)
	return s.DB.Update(ctx, func(tx control.Store) error {
		all, err := tx.Rebuilds.Lock(ctx, tapID)
		if err != nil || all.Find(littered) == nil {
			return err
		}
		for _, r := range all {
			if r.State == control.Swapped {
				if err := tx.Rebuilds.Move(ctx, &r, control.Cleaned, ""); err != nil {
					return err
				}
			}
		}
		tap, err := tx.Taps.Get(ctx, tapID)
		if err != nil {
			return err
		}
		return tx.Taps.DropOtherGenerations(ctx, tap)
	})
}
