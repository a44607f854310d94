package plan

import (
	"cmp"
	"context"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
	"github.com/taplake/taplake/stages/plan/planner"
)

// Held is a change that waits, as a whole, for a rebuild.
type Held struct {
	Plan   *tableplan.Tap
	Change planner.Change
	// automatic says that the rebuild needs no approval, and backfill that it fills columns too.
	automatic, backfill bool
	// onlyWider says that all which the user wants is served, and that only followed columns wait.
	onlyWider bool
}

// Automatic reports whether the rebuild needs no approval.
func (h *Held) Automatic() bool { return h.automatic }

// holdForRebuild leaves of a step what never waits: access annotations and exclusions.
func (step *Step) holdForRebuild() {
	serving := step.Old.Plan
	step.Held = &Held{Plan: step.Plan, Change: step.Change}
	step.Held.automatic, step.Held.backfill = planner.Unapproved(serving, step.Plan)
	step.Plan = planner.Carry(serving, step.Plan)
	step.Change = planner.Classify(serving, step.Plan)
}

// queue is a tap's rebuilds inside the transaction that serves a step.
type queue struct {
	*Step
	occasion
	tx  control.Store
	all control.Rebuilds
}

// queueRebuilds brings a tap's rebuilds in line with what is wanted of it now.
func (step *Step) queueRebuilds(ctx context.Context, tx control.Store, why occasion) (err error) {
	if step.Old == nil {
		return nil
	}
	q := queue{Step: step, occasion: why, tx: tx}
	if q.all, err = tx.Rebuilds.Lock(ctx, step.Tap.ID); err != nil {
		return err
	}
	if step.Held != nil && !step.Held.automatic {
		err = q.queueChange(ctx)
	} else {
		err = q.withdrawChange(ctx)
	}
	if err != nil {
		return err
	}
	return q.queueAutomatic(ctx)
}

func (q *queue) queueChange(ctx context.Context) error {
	pending, running, held := q.all.Pending(), q.all.Running(), q.Held
	if running != nil && running.Cause == control.CauseChange && running.Hash != held.Change.Hash {
		// It goes on, but its swap must not bring back access or fields that are gone by now.
		building, err := q.tx.Plans.Get(ctx, q.Tap.ID, running.PlanVersion)
		if err != nil {
			return err
		}
		if err := q.retarget(ctx, running, planner.Carry(building, held.Plan)); err != nil {
			return err
		}
	}
	same := q.all.Find(func(r *control.Rebuild) bool {
		return r.Hash == held.Change.Hash && (r.State.Runs() || r.State.Waits())
	})
	if same != nil {
		plan, err := q.planFor(ctx, same)
		if err != nil {
			return err
		}
		if err := q.retarget(ctx, same, plan); err != nil {
			return err
		}
		// What a halted rebuild counted does not hold for another plan, so that is asked for anew.
		if q.following || same.State != control.Halted || same.PlanVersion == same.BuiltPlan {
			return q.supersedeChanges(ctx, same.ID)
		}
	}
	if q.staysStopped() || q.all.Find(func(r *control.Rebuild) bool { return r.Bars(held.Change.Hash) }) != nil {
		return q.supersedeChanges(ctx, "")
	}
	next, err := q.add(ctx, control.Rebuild{Cause: control.CauseChange, Reasons: held.Change.Reasons(), Tables: held.Change.RebuildTables(), Hash: held.Change.Hash}, held.Plan)
	if err == nil && pending != nil && pending.Cause != control.CauseChange {
		err = q.supersede(ctx, pending, next.ID)
	}
	return cmp.Or(err, q.supersedeChanges(ctx, next.ID))
}

// withdrawChange ends the rebuilds for a change that is no longer wanted.
func (q *queue) withdrawChange(ctx context.Context) error {
	if running := q.all.Running(); running != nil && running.Cause == control.CauseChange {
		if err := q.tx.Rebuilds.Move(ctx, running, control.Aborted, "a later change made it needless"); err != nil {
			return err
		}
	}
	if last := q.lastAskedFor(); last != nil && last.Cause == control.CauseChange && last.State == control.Failed { // or the tap would need attention for good
		if err := q.tx.Rebuilds.Move(ctx, last, control.Aborted, "its change was undone after it had failed: "+last.Message); err != nil {
			return err
		}
	}
	return q.supersedeChanges(ctx, "")
}

// lastAskedFor is the latest rebuild that is not automatic, or nil.
func (q *queue) lastAskedFor() (last *control.Rebuild) {
	for i := range q.all {
		if q.all[i].Cause != control.CauseAutomatic {
			last = &q.all[i]
		}
	}
	return last
}

// supersedeChanges ends every rebuild for a change that waits for a decision, but for the one that replaces them.
func (q *queue) supersedeChanges(ctx context.Context, by string) (err error) {
	for i := range q.all {
		if r := &q.all[i]; r.Cause == control.CauseChange && r.State.Waits() && r.ID != by && err == nil {
			err = q.supersede(ctx, r, by)
		}
	}
	return err
}

func (step *Step) wanted() *tableplan.Tap {
	if step.Held != nil {
		return step.Held.Plan
	}
	return step.Plan
}

func (q *queue) add(ctx context.Context, r control.Rebuild, plan *tableplan.Tap) (_ control.Rebuild, err error) {
	if plan != nil {
		if r.PlanVersion, err = q.tx.Plans.Add(ctx, q.Tap.ID, plan); err != nil {
			return r, err
		}
	}
	r, err = q.tx.Rebuilds.Add(ctx, q.Tap, q.all, r)
	q.all = append(q.all, r)
	return r, err
}

func (q *queue) supersede(ctx context.Context, r *control.Rebuild, by string) error {
	r.SupersededBy = by
	return q.tx.Rebuilds.Move(ctx, r, control.Superseded, "")
}

// retarget has a rebuild build another plan, or with nil the serving one. One under way starts again,
// unless it only gains followed columns.
func (q *queue) retarget(ctx context.Context, r *control.Rebuild, plan *tableplan.Tap) (err error) {
	losesAlike := plan == nil
	if plan != nil && r.PlanVersion > 0 {
		old, err := q.tx.Plans.Get(ctx, q.Tap.ID, r.PlanVersion)
		if err != nil || !planner.Classify(old, plan).Differs {
			return err
		}
		losesAlike = plan.Extends(old)
	}
	if r.PlanVersion, r.AcceptLoss = 0, r.AcceptLoss && losesAlike; plan != nil {
		if r.PlanVersion, err = q.tx.Plans.Add(ctx, q.Tap.ID, plan); err != nil {
			return err
		}
	}
	return q.tx.Rebuilds.Save(ctx, r)
}
