package plan

import (
	"context"
	"slices"
	"strings"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/runtime/worker"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
	"github.com/taplake/taplake/stages/plan/planner"
)

// queueAutomatic has the stored rows written again where that needs no approval. Reasons and quarantined
// records lose a field that is hidden, one that is no longer excluded gets its values back, and a new
// column that decides access is filled in.
func (q *queue) queueAutomatic(ctx context.Context) error {
	// New columns call for none, and concern only one that has a plan of its own.
	if q.following && q.all.Find(func(r *control.Rebuild) bool {
		return r.Cause == control.CauseAutomatic && r.PlanVersion > 0 && (r.State.Runs() || r.State.Waits())
	}) == nil {
		return nil
	}
	var plan *tableplan.Tap
	if q.Held != nil && q.Held.automatic {
		plan = q.Held.Plan
	}
	// One that halted with a plan of its own would bring back the access and exclusions of that day.
	if halted := q.all.Find(func(r *control.Rebuild) bool {
		return r.State == control.Halted && r.Cause == control.CauseAutomatic && r.PlanVersion > 0
	}); halted != nil {
		if err := q.supersede(ctx, halted, ""); err != nil {
			return err
		}
	}
	reasons, err := q.accessReasons(ctx)
	if err != nil {
		return err
	}
	backfill := len(reasons) > 0
	if running := q.all.Automatic(); running != nil {
		if backfill {
			makeBackfill(running)
			if err := q.tx.Rebuilds.Save(ctx, running); err != nil {
				return err
			}
		}
		return q.retarget(ctx, running, plan)
	}
	if q.Change.ExclusionsChanged || plan != nil && !q.Held.backfill {
		reasons = append(reasons, hiddenReason(q.wanted()))
	}
	if len(reasons) > 0 {
		_, err = q.add(ctx, control.Rebuild{Cause: control.CauseAutomatic, Backfill: backfill, Reasons: reasons}, plan)
	}
	return err
}

func hiddenReason(plan *tableplan.Tap) string {
	if len(plan.Excluded) > 0 {
		return "the excluded fields are now " + strings.Join(plan.Excluded, ", ")
	}
	return "the workspace's schema hides other fields than before"
}

// accessReasons says what the stored rows lack of the columns about identity and access, and of renamed ones. It
// leaves them to a backfill that has halted under the serving plan, since another would halt too.
func (q *queue) accessReasons(ctx context.Context) ([]string, error) {
	if q.Held != nil && q.Held.backfill {
		if joined := planner.Joined(q.Old.Plan, q.Held.Plan); len(joined) > 0 {
			return []string{"the values under former names go into " + strings.Join(joined, ", ")}, nil
		}
		return []string{"access depends on the new table " + strings.Join(q.Held.Change.RebuildTables(), ", ")}, nil
	}
	tap, err := q.tx.Taps.Get(ctx, q.Tap.ID)
	if err != nil || q.all.Find(func(r *control.Rebuild) bool {
		return r.Backfill && r.State == control.Halted && r.BuiltPlan == tap.PlanVersion
	}) != nil {
		return nil, err
	}
	serving, unfilled, err := q.tx.Plans.Unfilled(ctx, tap)
	if err != nil {
		return nil, err
	}
	if annotated := serving.Annotated(unfilled); len(annotated) > 0 {
		return []string{"identity or access is read from " + columnNames(annotated) + ", which stored rows lack"}, nil
	}
	if missed := slices.DeleteFunc(unfilled, func(a tableplan.Added) bool { return !a.Renamed }); len(missed) > 0 {
		return []string{"stored records have " + columnNames(missed) + " under a name that was not read"}, nil
	}
	return nil, nil
}

// columnNames does not name followed columns, since readers may see a rebuild's reasons.
func columnNames(added []tableplan.Added) string {
	var names []string
	for _, column := range added {
		if !column.Followed {
			names = append(names, column.String())
		}
	}
	if len(names) < len(added) {
		names = append(names, "followed columns")
	}
	return strings.Join(names, ", ")
}

// makeBackfill has an automatic rebuild fill columns too. If it has begun without some, it starts again.
func makeBackfill(r *control.Rebuild) {
	if !r.Backfill || r.FirstPlan > 0 {
		r.Backfill, r.BuiltPlan, r.FirstPlan = true, 0, 0
		r.Attempt++
	}
}

// Backfill starts a rebuild that needs no approval, and reads from raw the columns that a tap has gained
// since its records came. It does nothing if there are none.
func Backfill(ctx context.Context, env *worker.Env, tapID string) error {
	defer env.Announce(ctx, tapID)
	return env.DB.Update(ctx, func(tx control.Store) error {
		all, err := tx.Rebuilds.Lock(ctx, tapID)
		if err != nil {
			return err
		}
		tap, err := tx.Taps.Get(ctx, tapID)
		if err != nil {
			return err
		}
		_, unfilled, err := tx.Plans.Unfilled(ctx, tap)
		if err != nil {
			return err
		}
		running := all.Automatic()
		if len(unfilled) == 0 && (running == nil || running.PlanVersion == 0) {
			return nil
		}
		if err := tx.Audit.Add(ctx, tap.Act("backfill", columnNames(unfilled))); err != nil {
			return err
		}
		if running != nil {
			makeBackfill(running)
			return tx.Rebuilds.Save(ctx, running)
		}
		reason := "an operator asked to fill in " + columnNames(unfilled)
		_, err = tx.Rebuilds.Add(ctx, tap, all, control.Rebuild{Cause: control.CauseAutomatic, Backfill: true, Reasons: []string{reason}})
		return err
	})
}
