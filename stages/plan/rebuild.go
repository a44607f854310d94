package plan

import (
	"context"
	"strings"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/tableplan"
	"github.com/taplake/taplake/stages/plan/planner"
)

// Held is a change that waits, as a whole, for a rebuild.
type Held struct {
	Plan   *tableplan.Tap
	Change planner.Change
	// automatic says that only tables which were excluded are missing, which needs no approval.
	automatic bool
}

// holdForRebuild leaves of a step what never waits: access annotations and exclusions.
func (step *Step) holdForRebuild() {
	serving := step.Old.Plan
	step.Held = &Held{
		Plan: step.Plan, Change: step.Change,
		automatic: !planner.Classify(serving, planner.Carry(step.Plan, serving)).NeedsRebuild(),
	}
	step.Plan = planner.Carry(serving, step.Plan)
	step.Change = planner.Classify(serving, step.Plan)
}

// queue is a tap's rebuilds inside the transaction that serves a step.
type queue struct {
	*Step
	tx  control.Store
	all control.Rebuilds
}

// queueRebuilds brings a tap's rebuilds in line with what is wanted of it now.
func (step *Step) queueRebuilds(ctx context.Context, tx control.Store) (err error) {
	if step.Old == nil {
		return nil
	}
	q := queue{Step: step, tx: tx}
	if q.all, err = tx.LockRebuilds(ctx, step.Tap.ID); err != nil {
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

func (q *queue) queueChange(ctx context.Context) (err error) {
	pending, running, held := q.all.Pending(), q.all.Running(), q.Held
	if running != nil && running.Cause == control.CauseChange {
		if running.Hash == held.Change.Hash {
			if err := q.retarget(ctx, running, held.Plan); err != nil || pending == nil || pending.Cause != control.CauseChange {
				return err
			}
			return q.supersede(ctx, pending, running.ID)
		}
		// It goes on, but its swap must not bring back access or fields that are gone by now.
		building, err := q.tx.Plan(ctx, q.Tap.ID, running.PlanVersion)
		if err != nil {
			return err
		}
		if err := q.retarget(ctx, running, planner.Carry(building, held.Plan)); err != nil {
			return err
		}
	}
	if pending != nil && pending.Hash == held.Change.Hash {
		return q.retarget(ctx, pending, held.Plan)
	}
	if q.all.Find(func(r *control.Rebuild) bool { return r.Bars(held.Change.Hash) }) != nil {
		return q.withdrawPending(ctx)
	}
	next, err := q.add(ctx, control.Rebuild{Cause: control.CauseChange, Reasons: held.Change.Reasons(), Tables: held.Change.RebuildTables(), Hash: held.Change.Hash}, held.Plan)
	if err != nil || pending == nil {
		return err
	}
	return q.supersede(ctx, pending, next.ID)
}

// withdrawChange ends the rebuilds for a change that is no longer wanted.
func (q *queue) withdrawChange(ctx context.Context) error {
	if running := q.all.Running(); running != nil && running.Cause == control.CauseChange {
		if err := q.tx.StopRebuild(ctx, running, control.Aborted, "a later change made it needless"); err != nil {
			return err
		}
		if err := q.tx.SaveRebuild(ctx, running); err != nil {
			return err
		}
	}
	return q.withdrawPending(ctx)
}

func (q *queue) withdrawPending(ctx context.Context) error {
	if pending := q.all.Pending(); pending != nil && pending.Cause == control.CauseChange {
		return q.supersede(ctx, pending, "")
	}
	return nil
}

// queueAutomatic rewrites the stored rows after exclusions have changed: reasons and quarantined
// records lose a field that is excluded, and one that is shown again gets its values back.
func (q *queue) queueAutomatic(ctx context.Context) error {
	var plan *tableplan.Tap
	if q.Held != nil && q.Held.automatic {
		plan = q.Held.Plan
	}
	if running := q.all.Automatic(); running != nil {
		return q.retarget(ctx, running, plan)
	}
	if plan == nil && !q.Change.ExclusionsChanged {
		return nil
	}
	reason := "no field is excluded any more"
	if excluded := q.wanted().Excluded; len(excluded) > 0 {
		reason = "the excluded fields are now " + strings.Join(excluded, ", ")
	}
	_, err := q.add(ctx, control.Rebuild{Cause: control.CauseAutomatic, Reasons: control.Texts{reason}}, plan)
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
		if r.PlanVersion, err = q.tx.AddPlan(ctx, q.Tap.ID, plan); err != nil {
			return r, err
		}
	}
	r, err = q.tx.AddRebuild(ctx, q.Tap, q.all, r)
	q.all = append(q.all, r)
	return r, err
}

func (q *queue) supersede(ctx context.Context, r *control.Rebuild, by string) error {
	r.State, r.SupersededBy = control.Superseded, by
	return q.tx.SaveRebuild(ctx, r)
}

// retarget has a rebuild build another plan, or with nil the serving one. One under way starts again.
func (q *queue) retarget(ctx context.Context, r *control.Rebuild, plan *tableplan.Tap) (err error) {
	if plan != nil && r.PlanVersion > 0 {
		old, err := q.tx.Plan(ctx, q.Tap.ID, r.PlanVersion)
		if err != nil || !planner.Classify(old, plan).Differs {
			return err
		}
	}
	if r.PlanVersion = 0; plan != nil {
		if r.PlanVersion, err = q.tx.AddPlan(ctx, q.Tap.ID, plan); err != nil {
			return err
		}
	}
	return q.tx.SaveRebuild(ctx, r)
}
