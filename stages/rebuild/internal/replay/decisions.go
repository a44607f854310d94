package replay

import (
	"cmp"
	"slices"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/data/batch"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
	"github.com/taplake/taplake/sinks/shard"
)

// decisionsOf is what a generation with the given plan decided of its loads, which come latest first.
// thinned says that raw lacks some of their messages.
func decisionsOf(loads []control.Load, plan *tableplan.Tap, thinned bool) (due []batch.Decision, err error) {
	for _, l := range slices.Backward(loads) {
		end := batch.Decision{Load: l.ID, At: l.EndedAt, Verdict: batch.Done, FirstTime: l.FirstTime, LastTime: l.LastTime}
		if end.LoadEnd, err = shard.EndOf(l); err != nil {
			return nil, err
		}
		if thinned {
			end.Received = l.Received
		}
		switch {
		case l.State == control.LoadOpen:
			end.Verdict = batch.Open
		case l.State == control.LoadShort:
			end.Verdict = batch.Short
		case wasHeld(l):
			end.Verdict, end.Keyless, end.HeldBecause = batch.Held, l.Keyless, l.HeldBecause
		case plan.Deletion != tableplan.ByAbsence:
			end.Verdict = batch.Whole // it could not delete, so nobody asked whether it should
		}
		switch due = append(due, end); {
		case end.Verdict != batch.Held: // some shard has yet to end it
		case l.ConfirmedAt > 0:
			due = append(due, batch.Decision{Load: l.ID, At: max(l.ConfirmedAt, l.EndedAt), Verdict: batch.Confirmed})
		case l.DismissedAt > 0:
			due = append(due, batch.Decision{Load: l.ID, At: max(l.DismissedAt, l.EndedAt), Verdict: batch.Dismissed})
		}
	}
	return inOrder(due), nil
}

func inOrder(due []batch.Decision) []batch.Decision {
	slices.SortStableFunc(due, func(a, b batch.Decision) int { return cmp.Compare(a.At, b.At) })
	return due
}
