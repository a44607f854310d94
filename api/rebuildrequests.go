package api

import (
	"cmp"
	"fmt"
	"net/http"
	"time"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/limits"
	"github.com/taplake/taplake/pipeline/worker"
	"github.com/taplake/taplake/stages/plan"
	"github.com/taplake/taplake/stages/rebuild"
)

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
	Summary: "Check a tap's records again under today's plan, in a rebuild that needs no approval",
	Handle: func(c *Call, in TapPath) (Rebuild, error) {
		tap, err := c.findTap(in)
		if err != nil {
			return Rebuild{}, err
		}
		r, err := rebuild.Recheck(c, c.Env, tap.ID)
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
	r, err := rebuild.Request(c, c.Env, tap.ID)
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
		wanted := spec.Taps[tap.Name]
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
	all, err := c.DB.Rebuilds(c, step.Tap.ID)
	for _, r := range all {
		if r.Hash == step.Held.Change.Hash && (r.State == control.PendingApproval || r.State.Runs() || r.State.Serves() && r.Generation > step.Tap.Generation) {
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

// awaitRewrite waits for the rebuild that takes an excluded field out of a tap's stored rows.
func (c *Call) awaitRewrite(tapID string) error {
	all, err := c.DB.Rebuilds(c, tapID)
	running := all.Automatic()
	if err != nil || running == nil {
		return err
	}
	for giveUp := time.Now().Add(c.patience()); ; {
		r, err := c.awaitRebuild(running.ID)
		switch {
		case err != nil || r.State.Serves():
			return err
		case !r.State.Runs():
			return Conflict("the change is in effect, but rewriting the stored rows ended as %s (%s); `taplake quarantine replay %s.%s` tries again",
				r.State, r.Message, r.Connection, r.Tap)
		case time.Now().After(giveUp) || c.draining():
			return fmt.Errorf("%w in the stored rows: rebuild %s is %s; follow it with `taplake rebuild list --automatic`", plan.ErrPending, r.ID, r.State)
		}
	}
}
