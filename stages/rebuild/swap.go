package rebuild

import (
	"context"
	"errors"
	"time"

	"go.uber.org/zap"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/worker"
	"github.com/taplake/taplake/sinks/iceberg"
	"github.com/taplake/taplake/stages/merge/shard"
)

// planPause is how long a swap waits for the plan stage to settle a change, which may be to its own plan.
const planPause = 100 * time.Millisecond

// swap makes the new generation serve, in one transaction, if raw is still as last saw it.
func (a *attempt) swap(ctx context.Context, last *view) error {
	raw, err := a.lake.Accept(ctx, a.target.Raw())
	if err != nil {
		return err
	}
	for {
		err := a.DB.Update(ctx, func(tx control.Store) error { return a.swapIn(ctx, tx, last.tap, raw) })
		if err == nil {
			break
		}
		if !errors.Is(err, control.ErrRevised) || !worker.Sleep(ctx, planPause) {
			return err
		}
		if err := a.beat(ctx, nil); err != nil {
			return err
		}
	}
	a.Log.Info("swapped in a rebuild", zap.String("tap", a.target.Label()), zap.Int64("generation", a.target.Generation))
	a.Notices.Send(ctx, worker.Notice{Kind: worker.Requested, Workspace: a.target.Workspace})
	a.Notices.Send(ctx, worker.Notice{Kind: worker.Committed, TapID: a.target.ID, Workspace: a.target.Workspace})
	return nil
}

// swapIn takes its locks in the order of plan and merge: the connection, the writers, the tap, the tables.
func (a *attempt) swapIn(ctx context.Context, tx control.Store, old control.Tap, raw *iceberg.Pending) error {
	// What else the connection wants is classified again, against the new tables.
	if err := tx.Replan(ctx, old.ConnectionID); err != nil {
		return err
	}
	for number := range old.Shards {
		if _, err := tx.TakeWriter(ctx, control.ShardWriter(old.ID, old.Generation, number)); err != nil {
			return err
		}
	}
	return changeIn(ctx, tx, &control.Rebuild{ID: a.id, TapID: old.ID}, func(tx control.Store, r *control.Rebuild, _ control.Rebuilds) error {
		if err := a.current(ctx, tx, r); err != nil {
			return err
		}
		if err := a.moveTables(ctx, tx); err != nil {
			return err
		}
		r.State, r.Message = control.Swapped, ""
		if err := tx.SwapTap(ctx, old, a.target); err != nil {
			return err
		}
		return raw.Apply(ctx, tx)
	})
}

func (a *attempt) moveTables(ctx context.Context, tx control.Store) error {
	serving, err := tx.Tap(ctx, a.target.ID)
	if err != nil {
		return err
	}
	plan, err := tx.Plan(ctx, serving.ID, serving.PlanVersion)
	if err != nil {
		return err
	}
	for _, def := range shard.OwnTables(serving, plan) {
		if err := tx.RenamePointer(ctx, def.Name, serving.Aside(def.Name)); err != nil {
			return err
		}
	}
	for _, def := range shard.OwnTables(a.target, a.replay.plan) {
		if err := tx.RenamePointer(ctx, a.target.Aside(def.Name), def.Name); err != nil {
			return err
		}
	}
	return nil
}
