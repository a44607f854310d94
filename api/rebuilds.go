package api

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/limits"
	"github.com/taplake/taplake/pipeline/runtime/worker"
	"github.com/taplake/taplake/stages/plan"
	"github.com/taplake/taplake/stages/plan/planner"
	"github.com/taplake/taplake/stages/rebuild"
)

const rebuildsRoute = workspaceTapsRoute + "/provider-pool-rebuilds"

// Rebuild is a rewrite of a tap's tables from its raw records.
type Rebuild struct {
	ID                 string         `json:"id"`
	Connection         string         `json:"connection"`
	Tap                string         `json:"tap"`
	TapID              string         `json:"tapId"`
	State              string         `json:"state"`
	Cause              string         `json:"cause" doc:"change, request or automatic"`
	Replay             bool           `json:"replay" doc:"It checks the refused records again"`
	Reasons            []string       `json:"reasons"`
	RebuildTableIDs    []string       `json:"rebuildTableIds" doc:"The names of the tables whose class called for it. Every table of the tap is written"`
	ClassificationHash string         `json:"classificationHash"`
	NotBefore          *time.Time     `json:"notBefore"`
	SupersededByID     *string        `json:"supersededById"`
	Message            string         `json:"message,omitempty" doc:"Why it halted, was declined or was aborted, or what last went wrong"`
	Replayed           int64          `json:"replayed" doc:"How many raw records it has been through"`
	Total              int64          `json:"total"`
	AcceptLoss         bool           `json:"acceptLoss"`
	Losses             []control.Loss `json:"losses" doc:"What its tables lack of the serving ones, once it has caught up"`
	Landed             int64          `json:"landed" doc:"The refused records and elements that a replay let in, once it has swapped"`
	Refused            int64          `json:"refused" doc:"Those in its quarantine table, once it has swapped"`
	CreatedAt          time.Time      `json:"createdAt"`
	UpdatedAt          time.Time      `json:"updatedAt"`
}

func rebuildOf(r control.Rebuild) Rebuild {
	out := Rebuild{
		ID: r.ID, Connection: r.Connection, Tap: r.Tap, TapID: r.TapID, State: string(r.State), Cause: string(r.Cause), Replay: r.Replay,
		Reasons: append([]string{}, r.Reasons...), RebuildTableIDs: append([]string{}, r.Tables...), ClassificationHash: r.Hash,
		Message: r.Message, Replayed: r.Replayed, Total: r.Total,
		AcceptLoss: r.AcceptLoss, Losses: append([]control.Loss{}, r.Outcome.Losses...), Landed: r.Outcome.Landed, Refused: r.Outcome.Refused,
		CreatedAt: time.UnixMilli(r.CreatedAt).UTC(), UpdatedAt: time.UnixMilli(r.UpdatedAt).UTC(),
	}
	if r.NotBefore != 0 {
		out.NotBefore = new(time.UnixMilli(r.NotBefore).UTC())
	}
	if r.SupersededBy != "" {
		out.SupersededByID = &r.SupersededBy
	}
	return out
}

// RebuildsRequest picks rebuilds.
type RebuildsRequest struct {
	Paging
	States    []string `query:"state" json:"-" doc:"Only rebuilds in one of these states"`
	Automatic bool     `query:"automatic" json:"-" doc:"Also those that needed no approval: after a field is hidden, for a backfill and for a quarantine replay"`
}

// Approval approves a rebuild.
type Approval struct {
	ByID
	ClassificationHash string     `json:"classificationHash" doc:"The one that you were shown"`
	NotBefore          *time.Time `json:"notBefore,omitempty" doc:"When it may start"`
	AcceptLoss         bool       `json:"acceptLoss,omitempty" doc:"Swap even if over a tenth of a table's rows or of a column's values is lost"`
}

// Declining declines a rebuild.
type Declining struct {
	ByID
	Reason string `json:"reason"`
}

// ConflictDetails names the other rebuild in a WA-TCT error.
type ConflictDetails struct {
	SupersededByID string `json:"supersededById,omitempty"`
	RunningID      string `json:"runningId,omitempty"`
}

// ListRebuilds lists the workspace's rebuilds.
var ListRebuilds = Route[RebuildsRequest, Page[Rebuild]]{
	Name: "listRebuilds", Method: http.MethodGet, Path: rebuildsRoute, Needs: ViewRebuilds,
	Summary: "List the workspace's rebuilds, newest first",
	Handle:  listRebuilds,
}

// GetRebuild reads one rebuild.
var GetRebuild = Route[ByID, Rebuild]{
	Name: "getRebuild", Method: http.MethodGet, Path: rebuildsRoute + "/{id}", Needs: ViewRebuilds,
	Summary: "Read a rebuild, with its progress",
	Handle: func(c *Call, in ByID) (Rebuild, error) {
		r, err := c.rebuildByID(in.ID)
		return rebuildOf(r), err
	},
}

// ApproveRebuild lets a rebuild run.
var ApproveRebuild = Route[Approval, Rebuild]{
	Name: "approveRebuild", Method: http.MethodPost, Path: rebuildsRoute + "/{id}/approve", Needs: ApproveRebuilds,
	Summary: "Approve a rebuild that waits or has halted, to run now or from notBefore on",
	Handle: func(c *Call, in Approval) (Rebuild, error) {
		return c.decide(in.ID, func() (control.Rebuild, error) {
			if in.ClassificationHash == "" {
				return control.Rebuild{}, Invalid("give the classificationHash of the rebuild as you were shown it")
			}
			approval := rebuild.Approval{Hash: in.ClassificationHash, AcceptLoss: in.AcceptLoss}
			setIfGiven(&approval.NotBefore, in.NotBefore)
			return rebuild.Approve(c, c.Env, in.ID, approval)
		})
	},
}

// DeclineRebuild keeps a tap's tables as they are.
var DeclineRebuild = Route[Declining, Rebuild]{
	Name: "declineRebuild", Method: http.MethodPost, Path: rebuildsRoute + "/{id}/decline", Needs: ApproveRebuilds,
	Summary: "Decline a rebuild; the same change is not queued again",
	Handle: func(c *Call, in Declining) (Rebuild, error) {
		return c.decide(in.ID, func() (control.Rebuild, error) {
			if strings.TrimSpace(in.Reason) == "" || !storable(in.Reason) {
				return control.Rebuild{}, Invalid("give a reason, as text")
			}
			return rebuild.Decline(c, c.Env, in.ID, in.Reason)
		})
	},
}

// AbortRebuild stops a rebuild before its swap.
var AbortRebuild = Route[ByID, Rebuild]{
	Name: "abortRebuild", Method: http.MethodPost, Path: rebuildsRoute + "/{id}/abort", Needs: ApproveRebuilds,
	Summary: "Stop a rebuild that is approved and has not swapped",
	Handle: func(c *Call, in ByID) (Rebuild, error) {
		return c.decide(in.ID, func() (control.Rebuild, error) { return rebuild.Abort(c, c.Env, in.ID) })
	},
}

func listRebuilds(c *Call, in RebuildsRequest) (Page[Rebuild], error) {
	var states []control.RebuildState
	for _, name := range strings.FieldsFunc(strings.Join(in.States, ","), func(r rune) bool { return r == ',' }) {
		if states = append(states, control.RebuildState(strings.ToUpper(name))); !slices.Contains(control.RebuildStates(), states[len(states)-1]) {
			return Page[Rebuild]{}, Invalid("%q is not a state; the states are %s", name, control.RebuildStates())
		}
	}
	all, err := c.DB.Rebuilds.OfWorkspace(c, c.Workspace)
	if err != nil {
		return Page[Rebuild]{}, err
	}
	var picked []Rebuild
	for _, r := range all {
		if (states == nil || slices.Contains(states, r.State)) && (in.Automatic || r.Cause != control.CauseAutomatic || r.State.Waits()) {
			picked = append(picked, rebuildOf(r))
		}
	}
	return pageOf(in.Paging, picked, func(r Rebuild) string { return fmt.Sprintf("%016x%s", math.MaxInt64-r.CreatedAt.UnixMilli(), r.ID) })
}

func (c *Call) rebuildByID(id string) (control.Rebuild, error) {
	r, err := c.DB.Rebuilds.Get(c, id)
	if err == nil && r.Workspace != c.Workspace {
		return control.Rebuild{}, NotFound("rebuild %s: not found", id)
	}
	return r, err
}

// decide makes a decision about one of the workspace's rebuilds.
func (c *Call) decide(id string, decision func() (control.Rebuild, error)) (Rebuild, error) {
	r, err := c.rebuildByID(id)
	if err == nil {
		r, err = decision()
	}
	conflict, refused := errors.AsType[*rebuild.Conflict](err)
	if !refused {
		return rebuildOf(r), err
	}
	details := ConflictDetails{SupersededByID: conflict.Other}
	if conflict.Code == rebuild.CodeBusy {
		details = ConflictDetails{RunningID: conflict.Other}
	}
	return Rebuild{}, &Error{Status: http.StatusConflict, Code: conflict.Code, Message: conflict.Message, Details: details}
}

// RebuildRequest asks for a rebuild of a tap.
type RebuildRequest struct {
	TapPath
	Declined bool `json:"declined,omitempty" doc:"Queue the plugin's change again, although it was declined"`
}

// Scaling sets a tap's shard count.
type Scaling struct {
	TapPath
	Shards int `json:"shards" doc:"It stays when the plugin is applied again. 0 goes back to the plugin's count"`
}

// Queued is the rebuild that a change waits for.
type Queued struct {
	Rebuild *Rebuild `json:"rebuild" doc:"Null if the tables need none, or if the change was declined"`
}

// RequestRebuild queues a rebuild under the serving plan.
var RequestRebuild = Route[RebuildRequest, Rebuild]{
	Name: "requestRebuild", Method: http.MethodPost, Path: tapRoute + "/rebuilds", Needs: Write,
	Summary: "Queue a rebuild of a tap, which fills in columns that were added later",
	Handle:  requestRebuild,
}

// ScaleTap changes a tap's shard count, through a rebuild.
var ScaleTap = Route[Scaling, Queued]{
	Name: "scaleTap", Method: http.MethodPut, Path: tapRoute + "/shards", Needs: Write,
	Summary: "Queue the rebuild that gives a tap another number of shards",
	Handle:  scaleTap,
}

// ReplayQuarantine checks refused records again.
var ReplayQuarantine = Route[TapPath, Rebuild]{
	Name: "replayQuarantine", Method: http.MethodPost, Path: tapRoute + "/quarantine/replay", Needs: Write,
	Summary: "Check a tap's refused records again under today's plan, in a rebuild that needs no approval",
	Handle: func(c *Call, in TapPath) (Rebuild, error) {
		tap, err := c.findTap(in)
		if err != nil {
			return Rebuild{}, err
		}
		r, err := rebuild.Replay(c, c.Env, tap.ID)
		return rebuildOf(r), err
	},
}

// AwaitRebuild waits for a rebuild to swap or to stop.
var AwaitRebuild = Route[ByID, Rebuild]{
	Name: "awaitRebuild", Method: http.MethodPost, Path: rebuildsRoute + "/{id}/wait", Needs: ViewRebuilds,
	Summary: "Wait a few seconds for a rebuild that runs to swap or to stop",
	Handle: func(c *Call, in ByID) (Rebuild, error) {
		r, err := c.awaitRebuild(in.ID)
		return rebuildOf(r), err
	},
}

func requestRebuild(c *Call, in RebuildRequest) (Rebuild, error) {
	tap, err := c.findTap(in.TapPath)
	if err != nil {
		return Rebuild{}, err
	}
	if in.Declined {
		if err := rebuild.Reconsider(c, c.DB, tap.ID); err != nil {
			return Rebuild{}, err
		}
		queued, err := c.requeue(tap, func(*control.TapSpec) {})
		if err != nil || queued.Rebuild == nil {
			return Rebuild{}, cmp.Or[error](err, Conflict("the plugin has no change to %s that needs a rebuild", in.TapPath))
		}
		return *queued.Rebuild, nil
	}
	serving, err := c.DB.Plans.Get(c, tap.ID, tap.PlanVersion)
	if err != nil {
		return Rebuild{}, err
	}
	r, err := rebuild.Request(c, c.Env, tap.ID)
	if err == nil && planner.HasReservedName(serving) { // the plan stage puts one that renames in its place
		var queued Queued
		if queued, err = c.requeue(tap, func(*control.TapSpec) {}); queued.Rebuild != nil {
			return *queued.Rebuild, err
		}
	}
	return rebuildOf(r), err
}

func scaleTap(c *Call, in Scaling) (Queued, error) {
	if in.Shards < 0 || in.Shards > limits.Shards {
		return Queued{}, Invalid("shards is from 1 to %d, or 0 for the plugin's count", limits.Shards)
	}
	tap, err := c.findTap(in.TapPath)
	if err != nil {
		return Queued{}, err
	}
	return c.requeue(tap, func(spec *control.TapSpec) { spec.Shards = in.Shards })
}

// requeue edits what the workspace says of a tap, and finds the rebuild that its changes then wait for.
func (c *Call) requeue(tap control.Tap, edit func(*control.TapSpec)) (Queued, error) {
	proposal, err := c.change(tap.Connection, func(spec *control.Spec) error {
		wanted, err := specOf(spec, tap.Name)
		if err != nil {
			return err
		}
		edit(&wanted)
		spec.Taps[tap.Name] = wanted
		return nil
	})
	if err != nil {
		return Queued{}, err
	}
	for _, step := range proposal.Steps {
		if step.Tap.ID == tap.ID {
			r, err := c.rebuildFor(step)
			return Queued{r}, err
		}
	}
	return Queued{}, nil
}

// rebuildFor is the latest rebuild for the change that a step holds back, unless that was declined.
func (c *Call) rebuildFor(step *plan.Step) (found *Rebuild, err error) {
	if step.Held == nil {
		return nil, nil
	}
	all, err := c.DB.Rebuilds.OfTap(c, step.Tap.ID)
	for _, r := range all {
		same := r.Hash == step.Held.Change.Hash || step.Held.Automatic() && r.Cause == control.CauseAutomatic && r.PlanVersion > 0
		if same && (r.State.Waits() || r.State.Runs() || r.State.Serves() && r.Generation > step.Tap.Generation) {
			found = new(rebuildOf(r))
		}
	}
	return found, err
}

// awaitRebuild returns a rebuild once it no longer runs and the later stages show its tables, or after waitSlice.
func (c *Call) awaitRebuild(id string) (control.Rebuild, error) {
	changes, cancel := c.Notices.Subscribe("", worker.Changed)
	defer cancel()
	for deadline, tick := time.After(waitSlice), time.Tick(lookEvery); ; {
		r, err := c.rebuildByID(id)
		if err == nil && r.State.Serves() {
			return r, c.awaitPlans(r.TapID)
		}
		if err != nil || !r.State.Runs() {
			return r, err
		}
		select {
		case <-c.Done():
			return r, c.Err()
		case <-deadline:
			return r, nil
		case <-changes:
		case <-tick:
		}
	}
}

// awaitRewrite waits for the rebuild that takes a hidden field out of a tap's stored rows, or fills in a new one.
func (c *Call) awaitRewrite(tapID string) error {
	all, err := c.DB.Rebuilds.OfTap(c, tapID)
	running := all.Automatic()
	if err != nil || running == nil {
		return err
	}
	again := "`taplake quarantine replay " + running.Connection + "." + running.Tap + "`"
	if running.Backfill {
		again = "`taplake apply --backfill`"
	}
	for giveUp := time.Now().Add(c.patience()); ; {
		r, err := c.awaitRebuild(running.ID)
		switch {
		case err != nil || r.State.Serves():
			return err
		case r.State == control.Halted:
			return Conflict("the change is in effect, but rewriting the stored rows has halted at %v: %s", r.Outcome.Losses, r.Message)
		case !r.State.Runs():
			return Conflict("the change is in effect, but rewriting the stored rows ended as %s (%s); %s tries again", r.State, r.Message, again)
		case time.Now().After(giveUp) || c.draining():
			return fmt.Errorf("%w in the stored rows: rebuild %s is %s; follow it with `taplake rebuild list --automatic`", plan.ErrPending, r.ID, r.State)
		}
	}
}
