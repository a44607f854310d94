package api

import (
	"net/http"
	"slices"

	"github.com/taplake/taplake/api/health"
	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
	"github.com/taplake/taplake/stages/plan/planner"
)

// filterable is a reply that may hold names, messages or counts that came from rows. A token that is bound to
// a reader gets only what forReader copies, so a field that is added later is hidden until it is listed there.
type filterable interface{ forReader() any }

func (p Page[T]) forReader() any {
	for i, item := range p.Items {
		if whole, ok := any(item).(filterable); ok {
			p.Items[i] = whole.forReader().(T)
		}
	}
	return p
}

// forOperators stands in for a message that may quote a record.
const forOperators = "a token that is not bound to a reader shows why"

func withoutDetail(message string) string {
	if message == "" {
		return ""
	}
	return forOperators
}

func (s TapStatus) forReader() any {
	if a := s.Access; a != nil {
		s.Access = &TapAccess{FreshAt: a.FreshAt, ExpiresAt: a.ExpiresAt, Closed: a.Closed}
		if a.Closed != "" {
			s.Access.Problem = "its rows open nothing and grant nothing, since the tap is " + a.Closed
		}
	}
	return TapStatus{
		ID: s.ID, Connection: s.Connection, Tap: s.Tap, State: s.State, Stopped: withoutDetail(s.Stopped), Filtered: true,
		Topic: s.Topic, NextTopic: s.NextTopic, Attached: s.Attached, Shards: s.Shards, Lag: []Lag{}, LastCommit: s.LastCommit,
		Quarantine: map[string]int64{}, QuarantineTable: s.QuarantineTable, QuarantineTopic: s.QuarantineTopic,
		Undeclared: map[string]int64{}, Unfilled: map[string]int64{}, HeldLoads: []Load{}, Access: s.Access,
		LastError: withoutDetail(s.LastError), LastErrorAt: s.LastErrorAt,
		Problems: mapped(s.Problems, func(p health.Problem) health.Problem {
			return health.Problem{Cause: p.Cause, Critical: p.Critical, Message: forOperators}
		}),
	}
}

// shownOf is as much of a plan as the call may learn of. Followed columns have names that came from records.
func (c *Call) shownOf(plan *tableplan.Tap) *tableplan.Tap {
	if c.Token.Reader != "" {
		return plan.Declared()
	}
	return plan
}

func (l Load) forReader() any { return Load{Load: l.Load, State: l.State, Full: l.Full} }

func (r Rebuild) forReader() any {
	return Rebuild{
		ID: r.ID, Connection: r.Connection, Tap: r.Tap, TapID: r.TapID, State: r.State, Cause: r.Cause, Replay: r.Replay, Reasons: slices.DeleteFunc(slices.Clone(r.Reasons), planner.NamesFollowed),
		RebuildTableIDs: r.RebuildTableIDs, ClassificationHash: r.ClassificationHash, NotBefore: r.NotBefore, SupersededByID: r.SupersededByID,
		Message: withoutDetail(r.Message), AcceptLoss: r.AcceptLoss, Losses: []control.Loss{}, CreatedAt: r.CreatedAt, UpdatedAt: r.UpdatedAt,
	}
}

// forReader leaves out the offsets, which count records. The next call finds them anew.
func (w Waited) forReader() any {
	shown := Waited{Done: w.Done, Marks: mapped(w.Marks, func(m Mark) Mark { return Mark{TapID: m.TapID, Merged: m.Merged, Embeddings: m.Embeddings} })}
	if !w.Done {
		shown.WaitingFor = "the stages to catch up"
	}
	return shown
}

// errorForReader keeps of a failed wait only that it failed: why a tap has stopped may quote a record, or count some.
func errorForReader(out any, err error) error {
	if err == nil {
		return nil
	}
	switch refusal := replyFor(err); out.(type) {
	case Waited:
		if refusal != nil && refusal.Status != http.StatusNotFound {
			return &Error{Status: refusal.Status, Code: refusal.Code, Message: "a tap does not run or cannot be read; " + forOperators}
		}
	case Rebuild:
		if refusal != nil && (refusal.Status == http.StatusConflict || refusal.Status == http.StatusServiceUnavailable) {
			return &Error{Status: refusal.Status, Code: refusal.Code, Message: "the rebuild or its tap is not in a state for that; " + forOperators}
		}
	}
	return err
}
