package control

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"
)

// RebuildState is how far a rebuild has come.
type RebuildState string

// The states of a rebuild.
const (
	PendingApproval RebuildState = "PENDING_APPROVAL"
	Superseded      RebuildState = "SUPERSEDED"
	Declined        RebuildState = "DECLINED"
	Approved        RebuildState = "APPROVED"
	Building        RebuildState = "BUILDING"
	Ready           RebuildState = "READY"
	Halted          RebuildState = "HALTED"
	Swapped         RebuildState = "SWAPPED"
	Cleaned         RebuildState = "CLEANED"
	Failed          RebuildState = "FAILED"
	Aborted         RebuildState = "ABORTED"
)

// phase is what the states of one group have in common.
type phase int

const (
	waits phase = iota + 1 // for an operator's decision
	runs
	serves
	ended // without a swap
)

// transitions has every state, and the states that may follow it. RebuildStore.Move holds each change to it.
var transitions = map[RebuildState]struct {
	phase phase
	next  []RebuildState
}{
	PendingApproval: {waits, []RebuildState{Approved, Declined, Superseded}},
	Approved:        {runs, []RebuildState{Building, Aborted}},
	Building:        {runs, []RebuildState{Building, Ready, Halted, Failed, Aborted}},
	Ready:           {runs, []RebuildState{Swapped, Building, Halted, Failed, Aborted}},
	Halted:          {waits, []RebuildState{Approved, Declined, Superseded, Aborted}},
	Swapped:         {serves, []RebuildState{Cleaned}},
	Cleaned:         {serves, nil},
	Superseded:      {ended, nil},
	Declined:        {ended, nil},
	Failed:          {ended, []RebuildState{Aborted}},
	Aborted:         {ended, nil},
}

// RebuildStates lists every state, by name.
func RebuildStates() []RebuildState { return slices.Sorted(maps.Keys(transitions)) }

// Waits reports whether a rebuild waits for an operator's decision.
func (s RebuildState) Waits() bool { return transitions[s].phase == waits }

// Runs reports whether a rebuild is approved, and has neither swapped nor stopped.
func (s RebuildState) Runs() bool { return transitions[s].phase == runs }

// Serves reports whether a rebuild has swapped.
func (s RebuildState) Serves() bool { return transitions[s].phase == serves }

// Ended reports whether a rebuild will never swap.
func (s RebuildState) Ended() bool { return transitions[s].phase == ended }

// Leads reports whether next may follow s.
func (s RebuildState) Leads(next RebuildState) bool {
	return slices.Contains(transitions[s].next, next)
}

// Move stores a rebuild in its next state, with a message for the operator. Merge is held only while
// a rebuild is READY, so leaving that state lets it go on. The watermark is frozen only while one runs.
func (s RebuildStore) Move(ctx context.Context, r *Rebuild, next RebuildState, message string) error {
	if !r.State.Leads(next) {
		return fmt.Errorf("rebuild %s cannot go from %s to %s", r.ID, r.State, next)
	}
	if r.State == Ready {
		if err := TapStore(s).Hold(ctx, r.TapID, time.UnixMilli(0)); err != nil {
			return err
		}
	}
	if r.State.Runs() && !next.Runs() {
		if err := ClockStore(s).Thaw(ctx, r); err != nil {
			return err
		}
	}
	r.State, r.Message = next, message
	return s.Save(ctx, r)
}
