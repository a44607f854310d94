package worker

import (
	"context"
	"maps"
	"time"

	"github.com/taplake/taplake/pipeline/control"
)

// unitID names a unit to the other members. Its owner is a tap's ID or a workspace.
type unitID struct {
	Owner string
	Unit
}

// view is the units that a member knows of, each with the tap that it would run with.
type view map[unitID]*control.Tap

// sameRun reports whether a unit can go on although its tap has changed.
func sameRun(a, b control.Tap) bool {
	return a.Generation == b.Generation && a.Shards == b.Shards && a.Incarnation == b.Incarnation &&
		a.Topic == b.Topic && a.CheckedTopic == b.CheckedTopic && a.Running() == b.Running()
}

func (v view) sameUnits(other view) bool {
	return maps.EqualFunc(v, other, func(_, _ *control.Tap) bool { return true })
}

// owners lists what the group's units belong to.
func (g Group) owners(taps []control.Tap) (owners []control.Tap) {
	if g.Scope == Everything {
		return []control.Tap{{}}
	}
	seen := map[string]bool{}
	for _, t := range taps {
		switch {
		case g.Scope == Workspaces && !seen[t.Workspace]:
			seen[t.Workspace] = true
			owners = append(owners, control.Tap{Workspace: t.Workspace})
		case g.Scope == AllTaps, g.Scope == RunningTaps && t.Running():
			owners = append(owners, t)
		}
	}
	return owners
}

func (g Group) view(owners []control.Tap) view {
	v := view{}
	for i := range owners {
		t := &owners[i]
		owner, units := t.ID, []Unit{{}}
		if g.Scope == Workspaces {
			owner = t.Workspace
		}
		if g.Units != nil {
			units = g.Units(*t)
		}
		for _, unit := range units {
			v[unitID{owner, unit}] = t
		}
	}
	return v
}

// watch sends a view now, and whenever it may have changed. A view that nobody has taken gives way.
func (g Group) watch(ctx context.Context, env *Env, views chan view) {
	var polls <-chan time.Time
	if g.Prepare != nil {
		polls = time.Tick(env.Poll)
	}
	changed := env.Taps.Changed()
	owners, stale := g.owners(env.Taps.All()), true
	for {
		if g.Prepare != nil && g.Prepare(ctx, owners) || stale {
			select {
			case <-views:
			default:
			}
			views <- g.view(owners)
		}
		select {
		case <-ctx.Done():
			return
		case <-changed:
			changed = env.Taps.Changed()
			owners, stale = g.owners(env.Taps.All()), true
		case <-polls:
			stale = false
		}
	}
}
