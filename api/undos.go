package api

import (
	"fmt"
	"math"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/runtime/worker"
	"github.com/taplake/taplake/stages/rebuild"
)

const undosRoute = "/api/undos"

// The states of an undo.
const (
	Undoing       = "UNDOING"
	UndoWaiting   = "WAITING"
	Undone        = "UNDONE"
	UndoHalted    = "HALTED"
	UndoCancelled = "CANCELLED"
	Reverting     = "REVERTING"
	Reverted      = "REVERTED"
)

// Undo is a set of messages that a tap's tables leave out.
type Undo struct {
	ID         string    `json:"id" doc:"Empty for one that is not stored"`
	Connection string    `json:"connection"`
	Tap        string    `json:"tap"`
	State      string    `json:"state" doc:"UNDOING, WAITING, UNDONE, HALTED, CANCELLED, REVERTING or REVERTED. Empty for one that is not stored"`
	Of         string    `json:"of" doc:"What was asked for. It never names a key"`
	Messages   int64     `json:"messages"`
	Keys       int64     `json:"keys" doc:"How many different keys the messages have"`
	Loads      int       `json:"loads" doc:"How many loads lose a message. Such a load deletes nothing"`
	RebuildID  string    `json:"rebuildId,omitempty" doc:"The latest rebuild for it or for its revert"`
	Message    string    `json:"message,omitempty" doc:"What it waits for, or why its latest rebuild has not swapped"`
	CreatedAt  time.Time `json:"createdAt"`
}

func (c *Call) undoOf(tap control.Tap, u control.Undo) (Undo, error) {
	cover := &u.Cover
	if u.Next != nil && (u.Rebuilding() || !u.InForce) {
		cover = u.Next
	}
	out := Undo{
		ID: u.ID, Connection: tap.Connection, Tap: tap.Name, State: stateOfUndo(&u), Of: describeSelector(u.Selector, u.Bound),
		Messages: cover.Messages.Len(), Keys: cover.Keys, Loads: len(cover.Loads), RebuildID: u.RebuildID, CreatedAt: time.UnixMilli(u.CreatedAt).UTC(),
	}
	switch {
	case out.State == UndoWaiting:
		out.Message = "the tap has yet to take messages that Kafka held when the undo was asked for; those that it covers are undone once it has"
	case u.RebuildID != "" && !u.RebuildState.Serves() && out.State != Reverted:
		r, err := c.DB.Rebuilds.Get(c, u.RebuildID)
		if out.Message = fmt.Sprintf("rebuild %s is %s", r.ID, r.State); r.Message != "" {
			out.Message += ": " + r.Message
		} else if r.State == control.Approved {
			out.Message += ", and waits for a rebuild worker or for the rebuild before it"
		} else if r.State.Runs() && r.Total > 0 {
			out.Message += fmt.Sprintf(", at %d of %d", r.Replayed, r.Total)
		}
		return out, err
	}
	return out, nil
}

func stateOfUndo(u *control.Undo) string {
	switch {
	case u.RebuildState == control.Halted:
		return UndoHalted
	case u.Rebuilding() && u.Next != nil:
		return Undoing
	case u.Rebuilding():
		return Reverting
	case u.InForce && u.Waiting:
		return UndoWaiting
	case u.InForce:
		return Undone
	case u.RevertedAt > 0:
		return Reverted
	}
	return UndoCancelled
}

func describeSelector(s control.Selector, bound control.Bound) string {
	var parts []string
	switch {
	case s.Between != nil:
		spell := func(micros int64) string { return time.UnixMicro(micros).UTC().Format(time.RFC3339Nano) }
		return "between " + spell(s.Between[0]) + " and " + spell(s.Between[1])
	case s.Keys == 1:
		return "1 key"
	case s.Keys > 1:
		return fmt.Sprint(s.Keys, " keys")
	case len(s.Loads) > 0:
		return "load " + strings.Join(mapped(s.Loads, func(id int64) string { return fmt.Sprint(id) }), ", ")
	}
	for _, r := range s.Offsets {
		parts = append(parts, fmt.Sprintf("%d:%d-%d", r.Partition, r.From, r.To))
	}
	if incarnation := s.Offsets[0].Incarnation; incarnation != bound.Incarnation {
		parts = append(parts, fmt.Sprint("in incarnation ", incarnation))
	}
	return "offsets " + strings.Join(parts, ", ")
}

// UndosRequest picks undos.
type UndosRequest struct {
	TapFilter
	Paging
}

// ListUndos lists the workspace's undos.
var ListUndos = Route[UndosRequest, Page[Undo]]{
	Name: "listUndos", Method: http.MethodGet, Path: undosRoute, Needs: Admin,
	Summary: "List the workspace's undos, newest first",
	Handle:  listUndos,
}

func listUndos(c *Call, in UndosRequest) (Page[Undo], error) {
	taps, err := c.findTaps(in.TapFilter)
	if err != nil {
		return Page[Undo]{}, err
	}
	byID := map[string]control.Tap{}
	for _, tap := range taps {
		byID[tap.ID] = tap
	}
	all, err := c.DB.Undos.OfWorkspace(c, c.Workspace)
	if err != nil {
		return Page[Undo]{}, err
	}
	all = slices.DeleteFunc(all, func(u control.Undo) bool { return byID[u.TapID].ID == "" })
	page, err := pageOf(in.Paging, all, func(u control.Undo) string { return fmt.Sprintf("%016x%s", math.MaxInt64-u.CreatedAt, u.ID) })
	if err != nil {
		return Page[Undo]{}, err
	}
	return mapPage(page, func(u control.Undo) (Undo, error) { return c.undoOf(byID[u.TapID], u) })
}

func (c *Call) undoByID(id string) (control.Tap, control.Undo, error) {
	u, err := c.DB.Undos.Get(c, id)
	if err != nil {
		return control.Tap{}, u, err
	}
	tap, err := c.tapByID(u.TapID)
	if reply := replyFor(err); reply != nil && reply.Status == http.StatusNotFound {
		err = NotFound("undo %s: not found", id)
	}
	return tap, u, err
}

// RevertUndo has undone messages count again.
var RevertUndo = Route[ConfirmByID, UndoReply]{
	Name: "revertUndo", Method: http.MethodPost, Path: undosRoute + "/{id}/revert", Needs: Admin,
	Summary: "Have the messages of an undo count again, in a rebuild that needs no approval",
	Handle:  revertUndo,
}

func revertUndo(c *Call, in ConfirmByID) (out UndoReply, err error) {
	tap, u, err := c.undoByID(in.ID)
	if err != nil {
		return out, err
	}
	if stateOfUndo(&u) == UndoCancelled {
		return out, Conflict("undo %s never took effect, so there is nothing to revert", u.ID)
	}
	if out.Confirmed = in.Confirm; in.Confirm {
		defer c.Announce(c, tap.ID)
		err = c.DB.Update(c, func(tx control.Store) (err error) {
			var changed bool
			if u, changed, err = rebuild.RevertUndo(c, tx, tap.ID, u.ID); err != nil || !changed {
				return err
			}
			return tx.Audit.Add(c, tap.Act("undo revert", "undo "+u.ID))
		})
		if err != nil {
			return out, err
		}
	}
	others, err := c.DB.Undos.OfTap(c, tap.ID)
	if err != nil {
		return out, err
	}
	others = slices.DeleteFunc(others, func(other control.Undo) bool { return other.ID == u.ID })
	out.Shared = u.Cover.Messages.Shared(others.LeftOut())
	out.Undo, err = c.undoOf(tap, u)
	return out, err
}

// UndoWait is a wait for an undo or its revert.
type UndoWait struct {
	ByID
	Marks []Mark `json:"marks,omitempty" doc:"From the reply before, to go on waiting"`
}

// UndoWaited is how far a wait for an undo has come.
type UndoWaited struct {
	Waited
	Undo Undo `json:"undo"`
}

// AwaitUndo waits for an undo.
var AwaitUndo = Route[UndoWait, UndoWaited]{
	Name: "awaitUndo", Method: http.MethodPost, Path: undosRoute + "/{id}/wait", Needs: Admin,
	Summary: "Wait a few seconds for every stage to show an undo or its revert, or for it to need an operator",
	Handle:  awaitUndo,
}

func awaitUndo(c *Call, in UndoWait) (out UndoWaited, err error) {
	changes, cancel := c.Notices.Subscribe("", worker.Changed)
	defer cancel()
	for deadline, tick := time.Now().Add(waitSlice), time.Tick(lookEvery); ; {
		tap, u, err := c.undoByID(in.ID)
		if err == nil {
			out.Undo, err = c.undoOf(tap, u)
		}
		if err != nil {
			return out, err
		}
		if !u.RebuildState.Runs() && (out.Undo.State != UndoWaiting || !tap.Running()) {
			out.Waited, err = c.awaitShown(tap.ID, in.Marks)
			return out, err
		}
		if out.WaitingFor = fmt.Sprintf("undo %s: %s", u.ID, out.Undo.Message); time.Now().After(deadline) || c.draining() || c.Err() != nil {
			return out, c.Err()
		}
		worker.Await(c, changes, nil, tick, nil)
	}
}

// awaitShown waits for the stages after merge to show a tap's tables as they are at the first call.
func (c *Call) awaitShown(tapID string, marks []Mark) (Waited, error) {
	if len(marks) == 1 && marks[0].TapID == tapID {
		return c.wait(marks)
	}
	tap, err := c.DB.Taps.Get(c, tapID)
	if err != nil {
		return Waited{}, err
	}
	clock, err := c.DB.Clocks.Get(c, tapID)
	if err != nil {
		return Waited{}, err
	}
	mark := Mark{TapID: tapID, Merged: versionOf(tap)}
	mark.Merged.LoadedAt = clock.Landed
	return c.wait([]Mark{mark})
}
