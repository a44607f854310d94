package plan

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/document"
	"github.com/taplake/taplake/pipeline/plugin"
	"github.com/taplake/taplake/pipeline/tableplan"
	"github.com/taplake/taplake/pipeline/worker"
	"github.com/taplake/taplake/stages/plan/planner"
)

// Proposal is what serving a Spec does.
type Proposal struct {
	Connection control.Connection
	Steps      []*Step   // one for each tap of the plugin, in its order
	Left       []*Stored // the taps that the plugin no longer has
	Warnings   plugin.Problems
}

// Stored is a tap as it is now.
type Stored struct {
	Tap     control.Tap
	Plan    *tableplan.Tap
	Retired bool // it left the plugin earlier
}

// Step is what becomes of one tap.
type Step struct {
	Tap        control.Tap
	Plan       *tableplan.Tap
	Partitions int            // of its own topic, at least
	Old        *Stored        // nil for a new tap
	Change     planner.Change // from Old's plan
	Held       *Held          // what is wanted beyond Plan, if that needs a rebuild

	at document.Place // in the plugin
}

func (step *Step) newPlan() bool { return step.Old == nil || step.Change.Differs }

// propose plans a Spec against what the connection serves. It changes nothing.
func propose(ctx context.Context, env *worker.Env, c control.Connection, spec control.Spec) (*Proposal, error) {
	p, err := planner.Parse(spec.Plugin)
	if err != nil {
		return nil, err
	}
	stored, everyTap, err := readTaps(ctx, env, c)
	if err != nil {
		return nil, err
	}
	result, err := planSpec(p, spec, stored)
	if err != nil {
		return nil, err
	}
	proposal, taken := &Proposal{Connection: c, Warnings: result.Warnings}, takenNames(env.Bus, everyTap)
	problems := p.CheckConfig(spec.Config)
	for i, plan := range result.Taps {
		declared, wanted := p.Tap(plan.Name), spec.Taps[plan.Name]
		plan.Shards = cmp.Or(wanted.Shards, plan.Shards)
		step := &Step{Plan: plan, Old: stored[plan.Name], Partitions: declared.PartitionCount(), at: document.Place{}.Key("taps").Index(i)}
		if step.Old != nil {
			step.Tap, step.Change = step.Old.Tap, planner.Classify(step.Old.Plan, plan)
		} else {
			step.Tap = control.Tap{ID: wanted.ID, Workspace: c.Workspace, ConnectionID: c.ID, Connection: c.Name, Name: plan.Name, Shards: plan.Shards, Generation: 1}
			taken.give(&step.Tap, plan.Main().Name)
		}
		step.Tap.Enabled = wanted.Enabled
		problems = append(problems, p.CheckConfig(wanted.Config)...)
		if err := step.setSource(env, declared.Source, wanted.Config); err != nil {
			problems.Add(step.at.Key("source"), "%v", err)
		}
		if step.Change.NeedsRebuild() {
			step.holdForRebuild()
		}
		step.warnOfSource(ctx, env, &proposal.Warnings)
		proposal.Steps = append(proposal.Steps, step)
	}
	for _, name := range slices.Sorted(maps.Keys(stored)) {
		if !stored[name].Retired && p.Tap(name) == nil {
			proposal.Left = append(proposal.Left, stored[name])
		}
	}
	return proposal, problems.Err()
}

// readTaps reads a connection's taps by name, and lists those of every connection.
func readTaps(ctx context.Context, env *worker.Env, c control.Connection) (stored map[string]*Stored, all []control.Tap, err error) {
	stored = map[string]*Stored{}
	err = env.DB.View(ctx, func(tx control.Store) error {
		live, err := tx.Taps(ctx)
		if err != nil {
			return err
		}
		retired, err := tx.RetiredTaps(ctx)
		all = slices.Concat(live, retired)
		for i, tap := range all {
			if tap.ConnectionID == c.ID && err == nil {
				stored[tap.Name] = &Stored{Tap: tap, Retired: i >= len(live)}
				stored[tap.Name].Plan, err = tx.Plan(ctx, tap.ID, tap.PlanVersion)
			}
		}
		return err
	})
	return stored, all, err
}

func planSpec(p *plugin.Plugin, spec control.Spec, stored map[string]*Stored) (*planner.Result, error) {
	options := planner.Options{Config: spec.Config, Serving: map[string]*tableplan.Tap{}, Overlays: map[string]*planner.Overlay{}}
	for name, old := range stored {
		options.Serving[name] = old.Plan
	}
	for _, name := range p.TapNames() {
		overlay, err := OverlayOf(spec.Taps[name])
		if err != nil {
			return nil, err
		}
		if overlay != nil {
			options.Overlays[name] = overlay
		}
	}
	return planner.Plan(p, options)
}

// OverlayOf reads what a workspace changes of a tap's schema. It is nil if that is nothing.
func OverlayOf(tap control.TapSpec) (overlay *planner.Overlay, err error) {
	if len(tap.Overlay) > 0 {
		if err := json.Unmarshal(tap.Overlay, &overlay); err != nil {
			return nil, fmt.Errorf("the overlay of tap %s: %w", tap.ID, err)
		}
	}
	return overlay, nil
}
