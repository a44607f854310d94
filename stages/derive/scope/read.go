package scope

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/tableplan"
)

// Reader reads workspaces, and remembers each tap's serving plan. Its zero value is ready, and it is
// safe for concurrent use.
type Reader struct {
	plans sync.Map // servingPlan by tap ID
}

type servingPlan struct {
	version int64
	plan    *tableplan.Tap
}

// Read reads a workspace. Call it inside control.DB.View.
func (r *Reader) Read(ctx context.Context, tx control.Store, workspace string) (*Workspace, error) {
	pointers, err := tx.Pointers(ctx, workspace)
	if err != nil {
		return nil, err
	}
	w := &Workspace{Name: workspace, Metadata: make(map[control.TableName]string, len(pointers))}
	for _, p := range pointers {
		w.Metadata[p.TableName] = p.Metadata
	}
	taps, err := tx.WorkspaceTaps(ctx, workspace)
	if err != nil {
		return nil, err
	}
	byConnection := map[string][]*Tap{}
	for _, t := range taps {
		plan, err := r.plan(ctx, tx, t)
		if err != nil {
			return nil, err
		}
		if w.Metadata[t.Table(plan.Main().Name)] != "" {
			byConnection[t.Connection] = append(byConnection[t.Connection], &Tap{Tap: t, Plan: plan})
		}
	}
	for _, name := range slices.Sorted(maps.Keys(byConnection)) {
		w.Connections = append(w.Connections, NewConnection(name, byConnection[name]))
	}
	return w, nil
}

func (r *Reader) plan(ctx context.Context, tx control.Store, t control.Tap) (*tableplan.Tap, error) {
	if known, ok := r.plans.Load(t.ID); ok && known.(servingPlan).version == t.PlanVersion {
		return known.(servingPlan).plan, nil
	}
	plan, err := tx.Plan(ctx, t.ID, t.PlanVersion)
	if err == nil {
		r.plans.Store(t.ID, servingPlan{t.PlanVersion, plan})
	}
	return plan, err
}
