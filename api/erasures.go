package api

import (
	"fmt"
	"math"
	"net/http"
	"slices"
	"time"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/runtime/worker"
	"github.com/taplake/taplake/sinks/tables"
	"github.com/taplake/taplake/stages/derive"
	"github.com/taplake/taplake/stages/purge"
)

const erasureRoute = "/api/erasures/{id}"

// Erasure is how far an erasure has come.
type Erasure struct {
	ID          string        `json:"id"`
	State       string        `json:"state" doc:"removing until the rows have left the tables, purging until their last byte has gone, and then gone"`
	RequestedAt time.Time     `json:"requestedAt"`
	RemovedAt   *time.Time    `json:"removedAt" doc:"When the rows left the tables"`
	GoneAt      *time.Time    `json:"goneAt" doc:"When the last byte within reach went"`
	Taps        []ErasurePart `json:"taps"`
	Waiting     []string      `json:"waiting" doc:"What is left, and why"`
	BeyondReach []string      `json:"beyondReach" doc:"Where the records may still be, which taplake cannot clear"`
}

// ErasurePart is one tap's part of an erasure.
type ErasurePart struct {
	Connection string `json:"connection"`
	Tap        string `json:"tap"`
	Keys       int64  `json:"keys"`
	Messages   int64  `json:"messages" doc:"Those that it found in the raw table"`
	Listed     int64  `json:"listed" doc:"The keys that are still kept out"`
	Dropped    int64  `json:"dropped" doc:"Later messages for them"`
	Failure    string `json:"failure,omitempty" doc:"Why the rows have yet to leave the tables"`
}

// ErasuresRequest picks erasures by the taps that they have a part in.
type ErasuresRequest struct {
	Paging
	TapFilter
}

// ListErasures lists erasures.
var ListErasures = Route[ErasuresRequest, Page[Erasure]]{
	Name: "listErasures", Method: http.MethodGet, Path: "/api/erasures", Needs: Admin,
	Summary: "List erasures and how far each has come, the latest first",
	Handle:  listErasures,
}

// GetErasure reads one.
var GetErasure = Route[ByID, Erasure]{
	Name: "getErasure", Method: http.MethodGet, Path: erasureRoute, Needs: Admin,
	Summary: "Get how far an erasure has come, and what is beyond its reach",
	Handle: func(c *Call, in ByID) (Erasure, error) {
		parts, err := c.findErasure(in.ID)
		if err != nil {
			return Erasure{}, err
		}
		return c.erasureOf(parts)
	},
}

func (c *Call) findErasure(id string) ([]control.Erasure, error) {
	parts, err := c.DB.Erasures.Get(c, c.Workspace, id)
	if err == nil && len(parts) == 0 {
		err = NotFound("there is no such erasure; `taplake erase status` lists them")
	}
	return parts, err
}

func listErasures(c *Call, in ErasuresRequest) (page Page[Erasure], err error) {
	all, err := c.DB.Erasures.OfWorkspace(c, c.Workspace)
	if err != nil {
		return page, err
	}
	if in.Tap != "" {
		if tap, err := c.findKeptTap(TapPath(in.TapFilter)); err == nil { // else it may have been dropped
			in.Tap = tap.Name
		}
	}
	var requests [][]control.Erasure
	for i, e := range all {
		if i == 0 || all[i-1].ID != e.ID {
			requests = append(requests, nil)
		}
		requests[len(requests)-1] = append(requests[len(requests)-1], e)
	}
	requests = slices.DeleteFunc(requests, func(parts []control.Erasure) bool {
		return !slices.ContainsFunc(parts, func(e control.Erasure) bool {
			return (in.Connection == "" || in.Connection == e.Connection) && (in.Tap == "" || in.Tap == e.Tap)
		})
	})
	picked, err := pageOf(in.Paging, requests, func(parts []control.Erasure) string {
		return fmt.Sprintf("%016x%s", math.MaxInt64-parts[0].RequestedAt, parts[0].ID)
	})
	page = Page[Erasure]{make([]Erasure, len(picked.Items)), picked.NextCursor}
	for i := 0; i < len(picked.Items) && err == nil; i++ {
		page.Items[i], err = c.erasureOf(picked.Items[i])
	}
	return page, err
}

func (c *Call) erasureOf(parts []control.Erasure) (Erasure, error) {
	report, err := purge.Status(c, c.Env, c.Lake, parts)
	e := Erasure{
		ID: parts[0].ID, State: "purging", RequestedAt: *timeOf(parts[0].RequestedAt), GoneAt: timeOf(report.GoneAt),
		Waiting: append([]string{}, report.Waiting...), BeyondReach: report.BeyondReach,
	}
	var removedAt int64
	for _, p := range parts {
		e.Taps = append(e.Taps, ErasurePart{p.Connection, p.Tap, p.Keys, p.Messages, p.Listed, p.Dropped, p.Failure})
		if removedAt = max(removedAt, p.RemovedAt); p.RemovedAt == 0 {
			e.State = "removing"
		}
	}
	if e.State != "removing" {
		e.RemovedAt = timeOf(removedAt)
	}
	if e.GoneAt != nil {
		e.State = "gone"
	}
	return e, err
}

// ErasureWait is a wait for an erasure.
type ErasureWait struct {
	ByID
	Marks []Mark `json:"marks,omitempty" doc:"From the reply before, to go on waiting"`
}

// AwaitErasure waits until no query, search or derived table shows an erasure's rows.
var AwaitErasure = Route[ErasureWait, Waited]{
	Name: "awaitErasure", Method: http.MethodPost, Path: erasureRoute + "/wait", Needs: Admin,
	Summary: "Wait a few seconds for an erasure's rows to leave every table and search",
	Handle:  awaitErasure,
}

func awaitErasure(c *Call, in ErasureWait) (Waited, error) {
	if len(in.Marks) > 0 {
		return c.awaitScrubs(in.Marks)
	}
	notices, cancel := c.Notices.Subscribe("", worker.Committed)
	defer cancel()
	deadline, tick := time.Now().Add(waitSlice), time.Tick(lookEvery)
	for asked := false; ; asked = true {
		parts, err := c.findErasure(in.ID)
		if err != nil {
			return Waited{}, err
		}
		at := slices.IndexFunc(parts, func(e control.Erasure) bool { return e.RemovedAt == 0 })
		if at < 0 {
			return c.awaitFollowers(parts)
		}
		e := parts[at]
		waitingFor := fmt.Sprintf("%s.%s to delete the rows", e.Connection, e.Tap)
		if overdue := time.Since(time.UnixMilli(e.RequestedAt)) > c.patience(); e.Failure != "" && (overdue || c.isStopped(e.TapID)) {
			return Waited{}, Conflict("erasure %s is stored, and %s.%s cannot delete the rows yet: %s; it keeps trying, and "+
				"`taplake rebuild request %[2]s.%[3]s` mends damaged tables", e.ID, e.Connection, e.Tap, e.Failure)
		} else if overdue {
			waitingFor += "; does merge have a worker?"
		}
		if !asked { // a notice may be lost
			c.Notices.Send(c, worker.Notice{Kind: worker.Erasing, TapID: e.TapID})
		}
		if worker.Await(c, notices, nil, tick, c.Draining); c.Err() != nil || c.draining() || time.Now().After(deadline) {
			return Waited{WaitingFor: waitingFor}, c.Err()
		}
	}
}

func (c *Call) isStopped(tapID string) bool {
	tap, _ := c.Taps.Get(tapID)
	return tap.Stopped != ""
}

// awaitFollowers waits for the stages after merge to pass the commits that deleted an erasure's rows.
func (c *Call) awaitFollowers(parts []control.Erasure) (Waited, error) {
	taps, err := c.DB.Taps.List(c, c.Workspace)
	if err != nil {
		return Waited{}, err
	}
	standings, err := c.DB.Derived.Standings(c, c.Workspace)
	if err != nil {
		return Waited{}, err
	}
	var marks []Mark
	for _, tap := range taps {
		if !slices.ContainsFunc(parts, func(e control.Erasure) bool { return e.TapID == tap.ID }) {
			continue
		}
		marks = append(marks, Mark{TapID: tap.ID, Merged: versionOf(tap)})
		if _, derived := standings[tap.ID]; derived { // the purge asks for this too, but only in its own time
			if err := c.DB.Update(c, func(tx control.Store) error { return tx.Purges.Ask(c, c.deriveWriter(), tap) }); err != nil {
				return Waited{}, err
			}
		}
	}
	c.Announce(c, "")
	return c.awaitScrubs(marks)
}

func (c *Call) deriveWriter() string { return tables.WriterID(derive.Name, c.Workspace) }

// awaitScrubs is wait, and then waits until the identity and access tables have no earlier snapshot with the taps' erased rows.
func (c *Call) awaitScrubs(marks []Mark) (Waited, error) {
	waited, err := c.wait(marks)
	if err != nil || !waited.Done {
		waited.Marks = marks
		return waited, err
	}
	asked, err := c.DB.Purges.Asked(c, c.Workspace)
	if err != nil {
		return waited, err
	}
	standings, err := c.DB.Derived.Standings(c, c.Workspace)
	if slices.ContainsFunc(asked[c.deriveWriter()], func(s control.Scrub) bool {
		_, derived := standings[s.TapID]
		return derived && slices.ContainsFunc(marks, func(m Mark) bool { return m.TapID == s.TapID })
	}) {
		worker.Sleep(c, lookEvery/5)
		return Waited{WaitingFor: "derive to expire the snapshots of the identity and access tables", Marks: marks}, err
	}
	return waited, err
}
