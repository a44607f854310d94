package api

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net/http"
	"slices"
	"time"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/stages/sync"
)

// Sync is one reading of a tap's source.
type Sync struct {
	Connection  string            `json:"connection"`
	Tap         string            `json:"tap"`
	Number      int64             `json:"number" doc:"Its place among the tap's syncs"`
	State       control.SyncState `json:"state" doc:"queued, running, done or failed"`
	RequestedAt time.Time         `json:"requestedAt"`
	Seconds     float64           `json:"seconds" doc:"How long it has run"`
	Load        int64             `json:"load,omitempty"`
	Ended       bool              `json:"ended" doc:"It ended its load, as one does that failed only for some parents"`
	Full        bool              `json:"full" doc:"Its load had every record of the source, but for those of parents that failed or were skipped"`
	Records     int64             `json:"records"`
	Requests    int64             `json:"requests" doc:"The requests, queries or files that it took"`
	Parents     int64             `json:"parents" doc:"The parents that it read"`
	Skipped     int64             `json:"skipped" doc:"The parents that it skipped"`
	Warning     string            `json:"warning,omitempty" doc:"The latest thing that went wrong without stopping it"`
	Failure     string            `json:"failure,omitempty"`
	RowsWait    bool              `json:"rowsWait,omitempty" doc:"On one sync that is over: new rows are closed until another sync of this tap has read their grants"`
	Watermark   string            `json:"watermark,omitempty" doc:"In a list, on a tap's latest sync: how far the tap, or its furthest parent, has been read"`
	Unread      []UnreadParent    `json:"unread,omitempty" doc:"In a list, on a tap's latest sync: the 100 parents that have been unread the longest"`
}

// UnreadParent is a parent whose rows are not up to date.
type UnreadParent struct {
	Parent string    `json:"parent" doc:"As in its records' parent header"`
	Reason string    `json:"reason" doc:"failed, skipped, or unlisted if the source no longer lists it"`
	Since  time.Time `json:"since" doc:"When it was last read whole, or else first tried"`
}

const shownUnread = 100

func syncOf(tap control.Tap, s control.Sync) Sync {
	return Sync{
		Connection: tap.Connection, Tap: tap.Name, Number: s.Number, State: s.State, RequestedAt: time.UnixMilli(s.RequestedAt).UTC(),
		Seconds: float64(s.SeenAt-cmp.Or(s.StartedAt, s.SeenAt)) / 1000, Load: s.LoadID, Ended: s.Ended, Full: s.Full,
		Records: s.Records, Requests: s.Requests, Parents: s.Parents, Skipped: s.Skipped, Warning: s.Warning, Failure: s.Failure,
	}
}

// Path names the sync in a route.
func (s Sync) Path() SyncPath { return SyncPath{TapPath{s.Connection, s.Tap}, s.Number} }

// Open reports whether the sync is queued or running.
func (s Sync) Open() bool { return control.Sync{State: s.State}.Open() }

// SyncPath names a sync in a route's path.
type SyncPath struct {
	TapPath
	Number int64 `path:"number" json:"-"`
}

// SyncRequest asks for syncs.
type SyncRequest struct {
	Connection string `json:"connection"`
	Tap        string `json:"tap,omitempty" doc:"The default is every enabled tap that has transportOptions"`
	Full       bool   `json:"full,omitempty" doc:"Read everything, whatever the watermark"`
}

const syncRoute = tapRoute + "/syncs/{number}"

// RequestSyncs queues syncs.
var RequestSyncs = Route[SyncRequest, Page[Sync]]{
	Name: "requestSyncs", Method: http.MethodPost, Path: "/api/syncs", Needs: Write, Unfiltered: true,
	Summary: "Queue a sync of a tap, or of each of a connection's taps",
	Handle:  requestSyncs,
}

// ListSyncs lists syncs.
var ListSyncs = Route[TapsRequest, Page[Sync]]{
	Name: "listSyncs", Method: http.MethodGet, Path: "/api/syncs", Needs: Read, Unfiltered: true,
	Summary: "List the latest syncs of each tap, newest first",
	Handle:  listSyncs,
}

// GetSync reads a sync's progress.
var GetSync = Route[SyncPath, Sync]{
	Name: "getSync", Method: http.MethodGet, Path: syncRoute, Needs: Write, Unfiltered: true,
	Summary: "Follow a sync that was requested",
	Handle:  onTap(getSync),
}

// CancelSync ends a sync.
var CancelSync = Route[SyncPath, Sync]{
	Name: "cancelSync", Method: http.MethodPost, Path: syncRoute + "/cancel", Needs: Write, Unfiltered: true,
	Summary: "End a sync that is queued or running; it deletes nothing, and the watermark stays",
	Handle:  onTap(cancelSync),
}

func requestSyncs(c *Call, in SyncRequest) (out Page[Sync], err error) {
	taps, err := c.tapsToSync(in)
	for i := 0; i < len(taps) && err == nil; i++ {
		var queued control.Sync
		queued, err = sync.Request(c, c.Env, taps[i], in.Full)
		out.Items = append(out.Items, syncOf(taps[i], queued))
	}
	return out, err
}

func (c *Call) tapsToSync(in SyncRequest) ([]control.Tap, error) {
	if in.Connection == "" {
		return nil, Invalid("name the connection to sync")
	}
	taps, err := c.findTaps(TapFilter{in.Connection, in.Tap})
	if err != nil {
		return nil, err
	}
	_, p, err := sync.Declarations(c, c.DB, taps[0].ConnectionID)
	if err != nil {
		return nil, err
	}
	if refusal := sync.Refusal(taps[0]); in.Tap != "" && refusal != nil {
		return nil, Conflict("%v", refusal)
	}
	taps = slices.DeleteFunc(taps, func(tap control.Tap) bool {
		declared := p.Tap(tap.Name)
		return !tap.Enabled || tap.Attached || declared == nil || len(declared.TransportOptions) == 0
	})
	if len(taps) == 0 {
		return nil, Invalid("%s has nothing to sync: a tap must be enabled and declare transportOptions; `taplake send` loads any other",
			cmp.Or(in.Tap, in.Connection))
	}
	return taps, nil
}

func listSyncs(c *Call, in TapsRequest) (Page[Sync], error) {
	taps, err := c.findTaps(in.TapFilter)
	var all []Sync
	for i := 0; i < len(taps) && err == nil; i++ {
		var syncs []Sync
		syncs, err = c.syncsOf(taps[i])
		all = append(all, syncs...)
	}
	if err != nil {
		return Page[Sync]{}, err
	}
	return pageOf(in.Paging, all, func(s Sync) string { return fmt.Sprint(s.Connection, ".", s.Tap, "\x00", math.MaxInt64-s.Number) })
}

func (c *Call) syncsOf(tap control.Tap) (syncs []Sync, err error) {
	stored, err := c.DB.Syncs.List(c, tap.ID)
	if err != nil || len(stored) == 0 {
		return nil, err
	}
	syncs = mapped(stored, func(s control.Sync) Sync { return syncOf(tap, s) })
	mark, err := sync.StoredMark(c, c.DB, tap.ID)
	if watermark := mark.Furthest(); !watermark.IsZero() {
		syncs[0].Watermark = watermark.String()
	}
	unread := mark.Unread()
	for _, id := range unread[:min(len(unread), shownUnread)] {
		p := mark.Parents[id]
		syncs[0].Unread = append(syncs[0].Unread, UnreadParent{id, string(p.Fate), time.UnixMilli(p.ReadAt).UTC()})
	}
	return syncs, err
}

func getSync(c *Call, tap control.Tap, in SyncPath) (Sync, error) {
	stored, err := c.DB.Syncs.Get(c, tap.ID, in.Number)
	out := syncOf(tap, stored)
	if err != nil || stored.Open() {
		return out, err
	}
	standings, err := c.DB.Derived.Standings(c, tap.Workspace)
	out.RowsWait = standings[tap.ID].RowsWait()
	return out, err
}

func cancelSync(c *Call, tap control.Tap, in SyncPath) (Sync, error) {
	// One that has ended meanwhile is shown as it ended.
	if err := sync.Cancel(c, c.DB, control.Sync{TapID: tap.ID, Number: in.Number}); err != nil && !errors.Is(err, control.ErrNotFound) {
		return Sync{}, err
	}
	return getSync(c, tap, in)
}
