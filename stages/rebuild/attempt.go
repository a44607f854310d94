package rebuild

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/limits"
	"github.com/taplake/taplake/pipeline/runtime/worker"
	"github.com/taplake/taplake/sinks/iceberg"
	"github.com/taplake/taplake/sinks/tables"
	"github.com/taplake/taplake/stages/rebuild/internal/losses"
	"github.com/taplake/taplake/stages/rebuild/internal/replay"
)

const (
	beatEvery = time.Second
	// holdFor is how long merge stays held after the last beat of a rebuild that is READY.
	holdFor = 20 * time.Second
	// A rebuild has caught up once a round has had fewer messages than smallRound, or after mostRounds.
	smallRound = 100_000
	mostRounds = 10
	// A table of up to smallTable rows is compared with its successor while merge is held, and so to the
	// last record. For a larger one merge would wait too long, unless the comparison before missed much of it.
	smallTable = 50_000
	// pause is how long to wait for the shards to come level, or for the plan stage to settle a change.
	pause = 50 * time.Millisecond
)

// errOutdated ends an attempt that was aborted, halted, taken over, or whose plan has changed.
var errOutdated = errors.New("the rebuild has changed")

// attempt is one worker's turn at a rebuild: it catches up with raw, holds merge, takes the last
// records, counts what would be lost, gives the rows that differ new times, and swaps.
type attempt struct {
	*stage
	rebuild control.Rebuild // as the attempt began it
	target  control.Tap     // the tap as it will be
	replay  *replay.Replay
	frozen  control.Clock // as the attempt froze it
}

// attempt takes a rebuild as far as it goes. Failures are counted, and end it at limits.RebuildFailures.
func (s *stage) attempt(ctx context.Context, id string) error {
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return nil
	}
	a := &attempt{stage: s}
	var err error
	if a.rebuild, err = change(ctx, s.DB, id, a.begin(ctx)); errors.Is(err, errOutdated) {
		return nil
	} else if err != nil {
		return err
	}
	defer s.Announce(ctx, a.target.ID)
	if err = a.run(ctx); ctx.Err() != nil || errors.Is(err, errOutdated) {
		err = nil
	}
	// Even a worker that is stopping lets merge go on, rather than leave the hold to run out.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*beatEvery)
	defer cancel()
	_, noted := change(ctx, s.DB, id, func(tx control.Store, r *control.Rebuild, _ control.Rebuilds) error {
		if r.Attempt != a.rebuild.Attempt {
			err = nil // it was fenced off, and may have failed for that
			return nil
		}
		if !r.State.Leads(control.Failed) {
			return nil
		}
		if err := tx.Clocks.Thaw(ctx, r); err != nil {
			return err
		}
		if err == nil {
			return tx.Rebuilds.Move(ctx, r, control.Building, r.Message)
		}
		if r.Failures++; r.Failures < limits.RebuildFailures {
			return tx.Rebuilds.Move(ctx, r, control.Building, err.Error())
		}
		return tx.Rebuilds.Move(ctx, r, control.Failed, err.Error())
	})
	return errors.Join(err, noted)
}

// begin takes over the generation that the rebuild has begun, or a new one if its plan has changed.
//
// New followed columns are no such change, or records could keep a rebuild from ever ending. A record reaches raw only
// after the plan has its columns, and nothing commits under an outdated plan, so no committed row lacks a value for them.
func (a *attempt) begin(ctx context.Context) edit {
	return func(tx control.Store, r *control.Rebuild, _ control.Rebuilds) (err error) {
		if !r.State.Runs() {
			return errOutdated
		}
		if waits, err := awaitsErasure(ctx, tx, r.TapID); waits || err != nil {
			return cmp.Or(err, errOutdated)
		}
		if a.target, err = tx.Taps.Get(ctx, r.TapID); err != nil {
			return err
		}
		version := cmp.Or(r.PlanVersion, a.target.PlanVersion)
		plan, err := tx.Plans.Get(ctx, r.TapID, version)
		if err != nil {
			return err
		}
		alike := r.BuiltPlan == version
		if !alike && r.BuiltPlan > 0 {
			built, err := tx.Plans.Get(ctx, r.TapID, r.BuiltPlan)
			if err != nil {
				return err
			}
			alike, r.FirstPlan = plan.Extends(built), cmp.Or(r.FirstPlan, r.BuiltPlan)
		}
		if r.Generation == 0 || !alike {
			if err := tx.Taps.DropOtherGenerations(ctx, a.target); err != nil {
				return err
			}
			if r.Generation, err = tx.Taps.NewGeneration(ctx, r.TapID); err != nil {
				return err
			}
			r.AcceptLoss = r.AcceptLoss && (r.BuiltPlan == 0 || alike) // another plan may lose more
			r.FirstPlan, r.Replayed, r.Outcome = 0, 0, control.Outcome{}
		}
		r.BuiltPlan = version
		a.target.Generation, a.target.PlanVersion, a.target.Shards = r.Generation, r.BuiltPlan, plan.Shards
		if err := tx.Clocks.Thaw(ctx, r); err != nil { // the worker before may have died with it frozen
			return err
		}
		r.Attempt++
		return tx.Rebuilds.Move(ctx, r, control.Building, r.Message)
	}
}

func (a *attempt) run(ctx context.Context) (err error) {
	a.Announce(ctx, a.target.ID)
	records := a.Metrics.Records.WithLabelValues(Name, a.target.Label())
	a.replay, err = replay.Open(ctx, replay.Config{
		Lake: a.lake, Indexes: a.indexes, Dir: a.dir, Registry: a.Registry, Rebuild: a.rebuild, Target: a.target,
		Took: func(messages int) { records.Add(float64(messages)) },
		Building: func(ctx context.Context, tx control.Store) error {
			r, err := tx.Rebuilds.Get(ctx, a.rebuild.ID)
			if err != nil {
				return err
			}
			if err = a.wanted(ctx, tx, &r); errors.Is(err, errOutdated) {
				return errors.Join(err, control.ErrFenced)
			}
			return err
		},
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, a.replay.Close()) }()
	a.Log.Info("rebuilding", zap.String("tap", a.target.Label()), zap.Int64("generation", a.target.Generation), zap.Int64("replayed", a.replay.Done.Load()))

	work, cancel := context.WithCancelCause(ctx)
	var beating sync.WaitGroup
	beating.Go(func() {
		for worker.Sleep(work, beatEvery) {
			if err := a.update(work, nil); errors.Is(err, errOutdated) {
				cancel(err)
			}
		}
	})
	last, err := a.build(work)
	outdated := context.Cause(work)
	cancel(nil)
	beating.Wait()
	if err != nil {
		return cmp.Or(outdated, err)
	}
	return a.swap(ctx, last)
}

// build returns the serving generation as the new one has all of it.
func (a *attempt) build(ctx context.Context) (*replay.View, error) {
	v, err := a.catchUp(ctx)
	if err != nil {
		return nil, err
	}
	var compared int64
	if v.Rows > a.smallTable || v.HistoryRows > a.smallTable {
		if compared, err = a.compareEarly(ctx); err != nil {
			return nil, err
		}
		if _, err := a.catchUp(ctx); err != nil {
			return nil, err
		}
	}
	if err := a.CreateTopics(ctx, a.target, 0); err != nil {
		return nil, err
	}
	if v, err = a.lastRound(ctx); err != nil {
		return nil, err
	}
	err = a.replay.Restamp(ctx, v, a.frozen, func(kept bool) error {
		if compared > 0 && v.Rows-compared <= v.Rows/20 {
			return nil
		}
		return a.countLosses(ctx, v, kept)
	})
	if err != nil {
		return nil, err
	}
	return v, a.replay.DropLastDays(ctx, v)
}

func (a *attempt) catchUp(ctx context.Context) (v *replay.View, err error) {
	for range mostRounds {
		if v, err = a.replay.Round(ctx, false); err != nil || v.Taken < smallRound {
			break
		}
	}
	return v, err
}

// countLosses stores what the swap would lose, and halts the rebuild if that is more than was accepted.
func (a *attempt) countLosses(ctx context.Context, v *replay.View, kept bool) error {
	found, err := a.replay.Losses(ctx, v, kept)
	if err != nil {
		return err
	}
	halts, what := slices.ContainsFunc(found, losses.Large), "over a tenth of a table's rows or of a column's values"
	if a.replay.Undoes() {
		halts, what = len(found) > 0, "rows that have nothing to do with the undo's messages"
	} else if a.rebuild.Cause == control.CauseAutomatic && !a.rebuild.Replay {
		halts, what = len(found) > 0, "rows, which a change of exclusions or a backfill must not"
	}
	halts = halts && !a.rebuild.AcceptLoss
	err = a.update(ctx, func(tx control.Store, r *control.Rebuild, _ control.Rebuilds) error {
		if r.Outcome.Losses = found; !halts {
			return nil
		}
		return tx.Rebuilds.Move(ctx, r, control.Halted, fmt.Sprintf(
			"it would lose %s; `taplake rebuild approve %s --accept-loss` lets it through", what, r.ID))
	})
	if err == nil && halts {
		err = errOutdated
	}
	return err
}

// update stores the attempt's progress with an optional change, and keeps merge held while the rebuild is READY.
func (a *attempt) update(ctx context.Context, also edit) error {
	_, err := change(ctx, a.DB, a.rebuild.ID, func(tx control.Store, r *control.Rebuild, all control.Rebuilds) error {
		err := a.current(ctx, tx, r)
		if err == nil && also != nil {
			err = also(tx, r, all)
		}
		if err != nil || r.State != control.Ready {
			return err
		}
		return tx.Taps.Hold(ctx, r.TapID, time.Now().Add(holdFor))
	})
	return err
}

// current is wanted, and notes the progress in r.
func (a *attempt) current(ctx context.Context, tx control.Store, r *control.Rebuild) error {
	r.Replayed, r.Total = a.replay.Done.Load(), cmp.Or(a.replay.Total.Load(), r.Total)
	return a.wanted(ctx, tx, r)
}

// wanted returns errOutdated unless r still wants what the attempt builds.
func (a *attempt) wanted(ctx context.Context, tx control.Store, r *control.Rebuild) error {
	owned := r.Attempt == a.rebuild.Attempt && r.State.Runs()
	tap, err := tx.Taps.Get(ctx, r.TapID)
	if errors.Is(err, control.ErrNotFound) || err == nil && (!owned || cmp.Or(r.PlanVersion, tap.PlanVersion) != a.target.PlanVersion) {
		return errOutdated
	}
	return err
}

// hold stops merge's commits, and makes the rebuild READY.
//
// It first pauses check for the shards to come level, so that raw has no holes and is replayed in
// exactly the order of arrival. If they do not, as when the tap is stopped, it goes on: the records
// in the holes then come after the swap, which can change only who wins an exact tie.
func (a *attempt) hold(ctx context.Context) error {
	deadline := time.Now().Add(a.SessionTimeout)
	for paused := false; ; paused = true {
		var furthest map[int]int64
		err := a.update(ctx, func(tx control.Store, r *control.Rebuild, _ control.Rebuilds) (err error) {
			if time.Now().Before(deadline) {
				if furthest, err = unevenAt(ctx, tx, r.TapID); furthest != nil || err != nil {
					return err
				}
			}
			return tx.Rebuilds.Move(ctx, r, control.Ready, r.Message)
		})
		if furthest == nil || err != nil {
			return err
		}
		if !paused {
			if err := a.DB.Taps.Pause(ctx, a.target.ID, deadline); err != nil {
				return err
			}
			a.Announce(ctx, a.target.ID)
		}
		if a.AskForCommit(ctx, a.target.ID, furthest); !worker.Sleep(ctx, pause) {
			return ctx.Err()
		}
	}
}

// unevenAt is the furthest offsets that a running tap's shards have committed, or nil if all have.
func unevenAt(ctx context.Context, tx control.Store, tapID string) (map[int]int64, error) {
	tap, err := tx.Taps.Get(ctx, tapID)
	if err != nil || !tap.Running() {
		return nil, err
	}
	shards, err := tx.Progress.Get(ctx, tap)
	furthest, uneven := map[int]int64{}, false
	for _, progress := range shards {
		for partition, offset := range progress.Offsets {
			if progress.Incarnation == tap.Incarnation {
				furthest[partition] = max(furthest[partition], offset)
				uneven = uneven || offset > control.Committed(tap, shards, partition)
			}
		}
	}
	if !uneven {
		return nil, err
	}
	return furthest, err
}

// swap makes the new generation serve, in one transaction, if raw is still as last saw it.
func (a *attempt) swap(ctx context.Context, last *replay.View) error {
	if err := a.forgetBuilding(ctx); err != nil {
		return err
	}
	raw, err := a.lake.Accept(ctx, a.target.Raw())
	if err != nil {
		return err
	}
	for {
		err := a.DB.Update(ctx, func(tx control.Store) error { return a.swapIn(ctx, tx, last, raw) })
		if err == nil {
			break
		}
		if !errors.Is(err, control.ErrRevised) || !worker.Sleep(ctx, pause) {
			return err
		}
		if err := a.update(ctx, nil); err != nil { // the change may have been to this plan
			return err
		}
	}
	a.Log.Info("swapped in a rebuild", zap.String("tap", a.target.Label()), zap.Int64("generation", a.target.Generation))
	a.Notices.Send(ctx, worker.Notice{Kind: worker.Requested, Workspace: a.target.Workspace})
	a.Notices.Send(ctx, worker.Notice{Kind: worker.Committed, TapID: a.target.ID, Workspace: a.target.Workspace})
	return nil
}

// forgetBuilding drops the snapshots in which the new tables were half built, so that nobody reads one as their past.
func (a *attempt) forgetBuilding(ctx context.Context) error {
	plan, err := a.DB.Plans.Get(ctx, a.target.ID, a.target.PlanVersion)
	if err != nil {
		return err
	}
	defs := tables.Aside(a.target, plan)
	for i := range defs {
		defs[i].Forget = true
	}
	return a.lake.Ensure(ctx, defs...)
}

// swapIn takes its locks in the order of plan and merge: the connection, the writers, the tap, its clock, the tables.
func (a *attempt) swapIn(ctx context.Context, tx control.Store, last *replay.View, raw *iceberg.Pending) error {
	old := last.Tap
	// What else the connection wants is classified again, against the new tables.
	if err := tx.Connections.Replan(ctx, old.ConnectionID); err != nil {
		return err
	}
	for number := range old.Shards {
		if _, err := tx.Writers.Take(ctx, control.ShardWriter(old.ID, old.Generation, number)); err != nil {
			return err
		}
	}
	return changeIn(ctx, tx, new(a.rebuild), func(tx control.Store, r *control.Rebuild, all control.Rebuilds) error {
		if err := a.current(ctx, tx, r); err != nil {
			return err
		}
		if err := tx.Clocks.Swap(ctx, r, a.frozen.CompleteUntil, a.replay.LoadedAt()); err != nil {
			return err
		}
		if err := a.moveTables(ctx, tx); err != nil {
			return err
		}
		if err := a.replay.SwapUndo(ctx, tx, last); err != nil {
			return err
		}
		for _, halted := range all {
			if halted.State == control.Halted && covers(r, &halted) && !a.replay.IsUndo(halted.ID) {
				halted.SupersededBy = r.ID
				if err := tx.Rebuilds.Move(ctx, &halted, control.Superseded, ""); err != nil {
					return err
				}
			}
		}
		r.Outcome.Landed, r.Outcome.Refused = a.replay.Tally()
		if err := tx.Rebuilds.Move(ctx, r, control.Swapped, ""); err != nil {
			return err
		}
		if err := tx.Taps.Swap(ctx, old, a.target); err != nil {
			return err
		}
		return raw.Apply(ctx, tx)
	})
}

// covers reports whether a rebuild does all that another was for. The plan stage sees to those of a change.
func covers(r, other *control.Rebuild) bool {
	if r.Cause != control.CauseAutomatic {
		return other.Cause != control.CauseChange
	}
	return other.Cause == control.CauseAutomatic && (r.Replay || !other.Replay) && (r.Backfill || !other.Backfill)
}

// moveTables sets the serving tables aside, and gives their names to the new ones.
func (a *attempt) moveTables(ctx context.Context, tx control.Store) error {
	serving, err := tx.Taps.Get(ctx, a.target.ID)
	if err != nil {
		return err
	}
	for _, tap := range []control.Tap{serving, a.target} {
		plan, err := tx.Plans.Get(ctx, tap.ID, tap.PlanVersion)
		if err != nil {
			return err
		}
		for _, def := range append(tables.OfGeneration(tap, plan), tables.Withheld(tap)) {
			from, to := def.Name, tap.Aside(def.Name)
			if tap.Generation == a.target.Generation {
				from, to = to, from
			}
			if err := tx.Catalog.Rename(ctx, from, to); err != nil {
				return err
			}
		}
	}
	return nil
}
