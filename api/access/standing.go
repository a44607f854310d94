package access

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/runtime/scope"
	"github.com/taplake/taplake/pipeline/runtime/worker"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
)

// NearlyStale is the share of access.maxStaleness after which a tap is named as nearly stale.
const NearlyStale = 0.5

// Problem says what of a tap's access is closed, or soon will be. It is empty if all is well.
func Problem(s control.Standing, now time.Time) string {
	const remedy = "see that it is enabled, and synced or caught up"
	limit := time.Duration(s.ExpiresAt-s.FreshAt) * time.Millisecond
	switch closed := s.ClosedAt(now); {
	case closed == control.Unreadable:
		return "derive cannot read its tables, so all access that rests on it is closed; `taplake rebuild request` makes them again"
	case closed == control.Unfilled:
		return "its stored rows lack a column that bears on access, and open and grant nothing until a rebuild has filled it"
	case closed == control.Stale:
		return fmt.Sprintf("its access is stale and gives nothing: it was last read at %s, and its access.maxStaleness is %s; "+remedy, moment(s.FreshAt), limit)
	case s.UnreadSince != 0 && s.Staleness(now) >= 1:
		return fmt.Sprintf("a parent is stale and its rows give nothing: it was last read at %s, and the tap's access.maxStaleness is %s; "+
			"`taplake sync --list` names it", moment(s.UnreadSince), limit)
	case s.UnreadSince != 0 && s.Staleness(now) > NearlyStale:
		return fmt.Sprintf("a parent goes stale at %s (access.maxStaleness), as it was last read at %s; `taplake sync --list` names it",
			moment(s.UnreadSince+limit.Milliseconds()), moment(s.UnreadSince))
	case s.Staleness(now) > NearlyStale:
		return fmt.Sprintf("its access goes stale at %s (access.maxStaleness), as it was last read at %s; "+remedy, moment(s.ExpiresAt), moment(s.FreshAt))
	case s.Withheld > 0:
		return "some of its rows are withheld, and open and grant nothing: see its held loads, its quarantine and its updates with no ordering value"
	}
	return ""
}

func moment(unixMilli int64) string { return time.UnixMilli(unixMilli).UTC().Format(time.RFC3339) }

// whyWithheld completes "the row is closed, as".
var whyWithheld = map[string]string{
	"held":                   "a held load would delete it",
	"refused":                "a newer version of it was refused, or has no ordering value to tell",
	"unread":                 "it is stale: its parent has not been read within access.maxStaleness",
	"repeated":               "another event has its key and _parable_loaded_at, and other access",
	string(control.Stale):    "its tap is stale",
	string(control.Unfilled): "it lacks a column that bears on access",
}

// valid reports whether what derive last found of a tap still holds.
func valid(t *scope.Tap, now time.Time) bool {
	s := t.Standing
	return s.Stamp == t.Stamp && (s.ValidUntil == 0 || now.UnixMilli() < s.ValidUntil)
}

// gated reports whether a tap's rows open only while it is valid. Those that open to every reader rest on nothing, unless some are, or may be, withheld.
func gated(t *scope.Tap) bool {
	return t.Plan.Access.Audience != tableplan.Unrestricted || t.Standing.Withheld > 0 || t.Standing.Closed == control.Unreadable
}

// Workspace reads a workspace to say what is open in it. A process that has just started may find that all is closed for
// lack of a derive worker, and may be starting one, so it waits for that until Checker.ReadyBy.
func (c *Checker) Workspace(ctx context.Context, name string) (*scope.Workspace, error) {
	const lookEvery = 50 * time.Millisecond
	for {
		w, err := scope.Read(ctx, c.env.DB, c.env.Taps, name)
		now := time.Now()
		awaited := func(t *scope.Tap) bool {
			return t.Tracked() && (gated(t) && t.Standing.Stamp != t.Stamp || t.Standing.Overdue(now))
		}
		if err != nil || now.After(c.ReadyBy) || !slices.ContainsFunc(w.Taps(), awaited) || !worker.Sleep(ctx, lookEvery) {
			return w, err
		}
	}
}
