package api

import (
	"errors"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/stages/rebuild"
)

const rebuildsRoute = workspaceTapsRoute + "/provider-pool-rebuilds"

// Rebuild is a rewrite of a tap's tables from its raw records.
type Rebuild struct {
	ID                 string     `json:"id"`
	Connection         string     `json:"connection"`
	Tap                string     `json:"tap"`
	TapID              string     `json:"tapId"`
	State              string     `json:"state"`
	Cause              string     `json:"cause" doc:"change, request or automatic"`
	Reasons            []string   `json:"reasons"`
	RebuildTableIDs    []string   `json:"rebuildTableIds" doc:"The names of the tables whose class called for it. Every table of the tap is written"`
	ClassificationHash string     `json:"classificationHash"`
	NotBefore          *time.Time `json:"notBefore"`
	SupersededByID     *string    `json:"supersededById"`
	Message            string     `json:"message,omitempty" doc:"Why it was declined or aborted, or what last went wrong"`
	Replayed           int64      `json:"replayed" doc:"How many raw records it has been through"`
	Total              int64      `json:"total"`
	CreatedAt          time.Time  `json:"createdAt"`
	UpdatedAt          time.Time  `json:"updatedAt"`
}

func rebuildOf(r control.Rebuild) Rebuild {
	out := Rebuild{
		ID: r.ID, Connection: r.Connection, Tap: r.Tap, TapID: r.TapID, State: string(r.State), Cause: string(r.Cause),
		Reasons: append([]string{}, r.Reasons...), RebuildTableIDs: append([]string{}, r.Tables...), ClassificationHash: r.Hash,
		Message: r.Message, Replayed: r.Replayed, Total: r.Total,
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
	Automatic bool     `query:"automatic" json:"-" doc:"Also those that needed no approval: after x-exclude, and for a quarantine replay"`
}

// Approval approves a rebuild.
type Approval struct {
	ByID
	ClassificationHash string     `json:"classificationHash" doc:"The one that you were shown"`
	NotBefore          *time.Time `json:"notBefore,omitempty" doc:"When it may start"`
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
	Summary: "Approve a rebuild, to run now or from notBefore on",
	Handle: func(c *Call, in Approval) (Rebuild, error) {
		return c.decide(in.ID, func() (control.Rebuild, error) {
			if in.ClassificationHash == "" {
				return control.Rebuild{}, Invalid("give the classificationHash of the rebuild as you were shown it")
			}
			var notBefore time.Time
			setIfGiven(&notBefore, in.NotBefore)
			return rebuild.Approve(c, c.Env, in.ID, in.ClassificationHash, notBefore)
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
		if states = append(states, control.RebuildState(strings.ToUpper(name))); !slices.Contains(control.RebuildStates, states[len(states)-1]) {
			return Page[Rebuild]{}, Invalid("%q is not a state; the states are %s", name, control.RebuildStates)
		}
	}
	all, err := c.DB.WorkspaceRebuilds(c, c.Workspace)
	if err != nil {
		return Page[Rebuild]{}, err
	}
	var picked []Rebuild
	for _, r := range all {
		if (states == nil || slices.Contains(states, r.State)) && (in.Automatic || r.Cause != control.CauseAutomatic) {
			picked = append(picked, rebuildOf(r))
		}
	}
	return pageOf(in.Paging, picked, func(r Rebuild) string { return fmt.Sprintf("%016x%s", math.MaxInt64-r.CreatedAt.UnixMilli(), r.ID) })
}

func (c *Call) rebuildByID(id string) (control.Rebuild, error) {
	r, err := c.DB.Rebuild(c, id)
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
