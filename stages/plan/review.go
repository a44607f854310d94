package plan

import (
	"bytes"
	"context"
	"encoding/json"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/stages/plan/planner"
)

// Wanted is the whole change of a step, with the part that waits for a rebuild.
func (step *Step) Wanted() planner.Change {
	switch {
	case step.Old == nil:
		return planner.Classify(nil, step.Plan)
	case step.Held != nil && !step.Held.onlyWider:
		return step.Held.Change
	}
	return step.Change
}

// Reasons says all that a step changes about a tap that exists, in its tables and beside them.
func (step *Step) Reasons() []string {
	change := step.Wanted()
	reasons := change.Reasons()
	if step.Old.Retired {
		reasons = append(reasons, "the tap is back in the plugin, with its tables")
	}
	if change.AccessChanged {
		reasons = append(reasons, "the access rules change")
	}
	if step.Next != nil {
		reasons = append(reasons, "the tap moves to the topic "+step.Next.Topic)
	}
	return reasons
}

// Foresee says which rebuilds a step would start or end, with or without a Backfill after it.
func (step *Step) Foresee(ctx context.Context, db control.Store, backfill bool) ([]string, error) {
	if step.Old == nil {
		return nil, nil
	}
	all, err := db.Rebuilds.OfTap(ctx, step.Tap.ID)
	outcomes := step.changeRebuilds(all)
	if err != nil || !backfill {
		return outcomes, err
	}
	_, unfilled, err := db.Plans.Unfilled(ctx, step.Old.Tap)
	const rewrite = "the backfill would write the tables again from raw, to fill in "
	if len(unfilled) > 0 {
		outcomes = append(outcomes, rewrite+columnNames(unfilled))
	} else if (planner.FailOn{planner.Additive}).Check([]planner.Change{step.Change}) != nil {
		outcomes = append(outcomes, rewrite+"any new column that stored records have values for")
	}
	return outcomes, err
}

// changeRebuilds says what queueRebuilds would do to the rebuilds that are for a change.
func (step *Step) changeRebuilds(all control.Rebuilds) (outcomes []string) {
	hash := ""
	if step.Held != nil && !step.Held.automatic {
		hash = step.Held.Change.Hash
		switch {
		case all.Find(func(r *control.Rebuild) bool { return r.Hash == hash && r.State.Runs() }) != nil:
			outcomes = append(outcomes, "the change is being rebuilt already")
		case all.Find(func(r *control.Rebuild) bool { return r.Bars(hash) }) != nil:
			outcomes = append(outcomes, "the change was declined, and would not be queued again")
		default:
			outcomes = append(outcomes, "the change would wait for a rebuild, which needs approval")
		}
	}
	for _, r := range all {
		switch {
		case r.Cause != control.CauseChange || r.Hash == hash:
		case r.State.Waits():
			outcomes = append(outcomes, "the waiting rebuild "+r.ID+" would be superseded")
		case r.State.Runs() && hash == "":
			outcomes = append(outcomes, "the running rebuild "+r.ID+" would be aborted")
		}
	}
	return outcomes
}

// changes has what is wanted of each tap, those that leave the plugin too.
func (p *Proposal) changes() (all []planner.Change) {
	for _, step := range p.Steps {
		all = append(all, step.Wanted())
	}
	for _, left := range p.Left {
		all = append(all, planner.Classify(left.Plan, nil))
	}
	return all
}

// canonical spells JSON texts so that their layout and the order of their members do not count.
func canonical(parts ...json.RawMessage) []byte {
	var text bytes.Buffer
	for _, part := range parts {
		var value any
		decoder := json.NewDecoder(bytes.NewReader(part))
		decoder.UseNumber()
		_ = decoder.Decode(&value) // what is missing is null
		_ = json.NewEncoder(&text).Encode(value)
	}
	return text.Bytes()
}
