package api

import (
	"cmp"
	"net/http"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/stages/plan/planner"
)

// TapPlan is a tap's tables, as `taplake plan --json` shows them.
type TapPlan struct {
	planner.TapReport
	Shards int `json:"shards"`
}

// Comparison is what a rebuild would change.
type Comparison struct {
	Before TapPlan `json:"before" doc:"The plan that serves now"`
	After  TapPlan `json:"after" doc:"Each table has its class and reasons. One that goes away has no columns"`
}

// GetTapPlan reads the plan that serves.
var GetTapPlan = Route[TapPath, TapPlan]{
	Name: "getTapPlan", Method: http.MethodGet, Path: tapRoute + "/plan", Needs: Read,
	Summary: "Get a tap's tables, columns, keys and foreign keys",
	Handle: func(c *Call, in TapPath) (TapPlan, error) {
		tap, err := c.findTap(in)
		if err != nil {
			return TapPlan{}, err
		}
		plan, err := c.DB.Plan(c, tap.ID, tap.PlanVersion)
		if err != nil {
			return TapPlan{}, err
		}
		return TapPlan{planner.ReportTap(plan), tap.Shards}, nil
	},
}

// CompareRebuild sets a rebuild's plan beside the one that serves.
var CompareRebuild = Route[ByID, Comparison]{
	Name: "compareRebuild", Method: http.MethodGet, Path: rebuildsRoute + "/{id}/plans", Needs: ViewRebuilds,
	Summary: "Get a tap's tables before and after a rebuild that waits or runs",
	Handle:  compareRebuild,
}

func compareRebuild(c *Call, in ByID) (out Comparison, err error) {
	err = c.DB.View(c, func(tx control.Store) error {
		r, err := tx.Rebuild(c, in.ID)
		switch {
		case err != nil:
			return err
		case r.Workspace != c.Workspace:
			return NotFound("rebuild %s: not found", in.ID)
		case r.State != control.PendingApproval && !r.State.Runs():
			return Conflict("the rebuild is %s; only one that waits or runs has a before and an after", r.State)
		}
		out, err = c.compare(tx, r)
		return err
	})
	return out, err
}

func (c *Call) compare(tx control.Store, r control.Rebuild) (Comparison, error) {
	tap, err := tx.Tap(c, r.TapID)
	if err != nil {
		return Comparison{}, err
	}
	before, err := tx.Plan(c, tap.ID, tap.PlanVersion)
	if err != nil {
		return Comparison{}, err
	}
	after, err := tx.Plan(c, tap.ID, cmp.Or(r.PlanVersion, tap.PlanVersion))
	if err != nil {
		return Comparison{}, err
	}
	return Comparison{
		Before: TapPlan{planner.ReportTap(before), before.Shards},
		After:  TapPlan{planner.ReportTap(after).With(planner.Classify(before, after)), after.Shards},
	}, nil
}
