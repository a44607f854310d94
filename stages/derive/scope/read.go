package scope

import (
	"context"
	"maps"
	"slices"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/worker"
)

// Read reads a workspace's taps and catalog as of one moment: all its connections, or only those named.
func Read(ctx context.Context, env *worker.Env, workspace string, only ...string) (*Workspace, error) {
	var pointers []control.Pointer
	var taps []control.Tap
	err := env.DB.View(ctx, func(tx control.Store) (err error) {
		if pointers, err = tx.Pointers(ctx, workspace); err == nil {
			taps, err = tx.WorkspaceTaps(ctx, workspace)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	w := &Workspace{Name: workspace, Metadata: make(map[control.TableName]string, len(pointers))}
	for _, p := range pointers {
		w.Metadata[p.TableName] = p.Metadata
	}
	byConnection := map[string][]*Tap{}
	for _, t := range taps {
		if len(only) > 0 && !slices.Contains(only, t.Connection) {
			continue
		}
		plan, err := env.Taps.Plan(ctx, t.ID, t.PlanVersion)
		if err != nil {
			return nil, err
		}
		byConnection[t.Connection] = append(byConnection[t.Connection], &Tap{Tap: t, Plan: plan})
	}
	for _, name := range slices.Sorted(maps.Keys(byConnection)) {
		w.Connections = append(w.Connections, newConnection(name, byConnection[name]))
	}
	return w, nil
}
