package worker

import (
	"context"
	"errors"
	"maps"
	"time"

	"github.com/taplake/taplake/pipeline/control"
)

// Unit is a piece of a tap's work, which one worker does at a time.
type Unit struct {
	// Topic is what the unit reads, for Kafka's own tools to show. It may be empty.
	Topic     string
	Partition int
}

// Scope is what a group's units belong to.
type Scope int

// The scopes.
const (
	RunningTaps Scope = iota // each tap that is enabled and not stopped
	AllTaps
	Workspaces // each workspace with a tap or a table; the tap that Units and Run get has only its Workspace
	Everything // the installation as a whole; the tap that Units and Run get is zero
)

// Group is a stage's consumer group.
type Group struct {
	// Name is the stage's.
	Name  string
	Scope Scope
	// Units lists a tap's units, without I/O. Without it, a tap has one unit.
	Units func(control.Tap) []Unit
	// Together gives all the units that read one partition to one worker, so that they can share its reading.
	Together bool
	// Prepare, if set, does the I/O that Units needs. It runs when the taps change and at every poll, and
	// reports whether Units would now answer differently.
	Prepare func(context.Context, []control.Tap) (changed bool)
	// Run does a unit's work until ctx ends, then drains and returns. That happens when the unit moves,
	// on shutdown, and when its tap's generation, shards, source or running state change. The unit's
	// next Run, here or elsewhere, starts after that, unless this worker was silent for a session: so
	// Run must still fence what it writes.
	//
	// An error is logged and noted on the tap, and Run starts again after a pause, as it does when it
	// returns early without one. An error from Stop stops that tap instead.
	Run func(ctx context.Context, tap control.Tap, partition int) error
}

// Shards is the Units of a stage that reads each partition of the checked topic.
func Shards(tap control.Tap) []Unit { return Partitions(tap.CheckedTopic, tap.Shards) }

// Partitions has a unit for each of the first so many partitions of a topic.
func Partitions(topic string, count int) []Unit {
	units := make([]Unit, count)
	for p := range units {
		units[p] = Unit{topic, p}
	}
	return units
}

// Stop makes the error with which Run stops its tap until an operator acts. The message says why, and
// what to do.
func Stop(message string) error { return stopError(message) }

// Stopped reports whether an error came from Stop.
func Stopped(err error) bool { return errors.As(err, new(stopError)) }

type stopError string

func (e stopError) Error() string { return string(e) }

// RunGroup does this worker's share of a group's units until ctx ends. Then it drains them, and leaves
// the group. It outlasts any outage, and fails only if Kafka refuses the group's settings.
func RunGroup(ctx context.Context, env *Env, g Group) error {
	return newMember(env, g).run(ctx)
}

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
func (g Group) owners(known *Registry) (owners []control.Tap) {
	if g.Scope == Everything {
		return []control.Tap{{}}
	}
	seen := map[string]bool{}
	for _, t := range known.All() {
		switch {
		case g.Scope == Workspaces && !seen[t.Workspace]:
			seen[t.Workspace] = true
			owners = append(owners, control.Tap{Workspace: t.Workspace})
		case g.Scope == AllTaps, g.Scope == RunningTaps && t.Running():
			owners = append(owners, t)
		}
	}
	for _, workspace := range known.withTables() {
		if g.Scope == Workspaces && !seen[workspace] {
			owners = append(owners, control.Tap{Workspace: workspace})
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
	owners, stale := g.owners(env.Taps), true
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
			owners, stale = g.owners(env.Taps), true
		case <-polls:
			stale = false
		}
	}
}
