package api

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/taplake/taplake/api/health"
	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/spec/plugin"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
	"github.com/taplake/taplake/stages/check"
)

// TapStatus is how a tap is doing.
type TapStatus struct {
	ID         string `json:"id"`
	Connection string `json:"connection"`
	Tap        string `json:"tap"`
	State      string `json:"state" doc:"running, disabled, stopped, or removed for a tap that has left its plugin while records wait for it"`
	Filtered   bool   `json:"filtered,omitempty" doc:"The token is bound to a reader, so counts, lag, field names and messages are left empty"`
	Stopped    string `json:"stopped,omitempty" doc:"Why it has stopped, and what to do"`
	Topic      string `json:"topic"`
	NextTopic  string `json:"nextTopic,omitempty" doc:"The topic that it moves to once it has drained this one"`
	Attached   bool   `json:"attached"`
	Synced     bool   `json:"synced,omitempty" doc:"taplake reads its source itself"`
	Shards     int    `json:"shards"`
	Lag        []Lag  `json:"lag" doc:"By stage. Null if Kafka does not answer"`

	Problems []health.Problem `json:"problems" doc:"Why it needs attention, the critical ones first. Empty if it needs none"`

	LastCommit      *time.Time       `json:"lastCommit"`
	Rows            int64            `json:"rows" doc:"Now in the main table"`
	Counts          control.Counts   `json:"counts" doc:"What became of every record so far"`
	InvalidOrdering int64            `json:"invalidOrdering" doc:"Updates that lost because their ordering value was invalid"`
	MissingOrdering int64            `json:"missingOrdering" doc:"Updates that lost because they had no ordering value"`
	OrderingField   string           `json:"orderingField,omitempty" doc:"The path of that value"`
	Quarantine      map[string]int64 `json:"quarantine" doc:"Refused records by reason"`
	QuarantineTable string           `json:"quarantineTable"`
	QuarantineTopic string           `json:"quarantineTopic"`
	Undeclared      map[string]int64 `json:"undeclared" doc:"Records by the path of a field that the schema lacks"`
	Unfilled        map[string]int64 `json:"unfilled" doc:"Records by the path of a field that was declared after they came. An apply with backfill reads it"`
	Followed        []string         `json:"followed,omitempty" doc:"The paths of the undeclared fields that have a column"`
	TooNarrow       []string         `json:"tooNarrow,omitempty" doc:"Those of them with values that their column cannot hold until a rebuild is approved"`
	NotFollowed     []string         `json:"notFollowed,omitempty" doc:"The undeclared fields that get no column, since they were removed or hidden, or may be such a field under a new name"`
	FollowsNoMore   bool             `json:"followsNoMore,omitempty" doc:"The tap has as many followed columns as it may, so new fields stay undeclared"`
	Access          *TapAccess       `json:"access,omitempty" doc:"Left out for a tap that has no bearing on access"`
	Retention       *TapRetention    `json:"retention,omitempty" doc:"Left out for a tap that keeps everything, and always has"`
	Embeddings      *TapEmbeddings   `json:"embeddings,omitempty" doc:"Left out for a tap with no text, and where no endpoint is set"`
	Mirrors         []TapMirror      `json:"mirrors,omitempty"`
	HeldLoads       []Load           `json:"heldLoads"`
	LastError       string           `json:"lastError"`
	LastErrorAt     *time.Time       `json:"lastErrorAt"`
}

// Status lists how each tap is doing.
var Status = Route[TapsRequest, Page[TapStatus]]{
	Name: "status", Method: http.MethodGet, Path: "/api/status", Needs: Read,
	Summary: "List each tap's topic, lag, counts and problems",
	Handle:  listStatus,
}

func listStatus(c *Call, in TapsRequest) (Page[TapStatus], error) {
	all, err := c.backlogsOfRemoved(c, func(t control.Tap) bool {
		return t.Workspace == c.Workspace && cmp.Or(in.Connection, t.Connection) == t.Connection && cmp.Or(in.Tap, t.Name) == t.Name
	})
	if err != nil {
		return Page[TapStatus]{}, err
	}
	live, err := c.findTaps(in.TapFilter)
	if err != nil && len(all) == 0 {
		return Page[TapStatus]{}, err
	}
	taps, err := pageOf(in.Paging, append(all, mapped(live, func(t control.Tap) listedTap { return listedTap{Tap: t} })...),
		func(t listedTap) string { return t.Connection + "." + t.Name })
	if err != nil {
		return Page[TapStatus]{}, err
	}
	workspace, err := c.Access.Workspace(c, c.Workspace)
	if err != nil {
		return Page[TapStatus]{}, err
	}
	stored, err := c.DB.Mirrors.List(c, c.Workspace)
	if err != nil {
		return Page[TapStatus]{}, err
	}
	mirrors, err := c.surveyMirrors(c, stored)
	if err != nil {
		return Page[TapStatus]{}, err
	}
	lags := c.measure(c, mapped(taps.Items, func(t listedTap) control.Tap { return t.Tap }))
	statuses, err := c.statusesOf(taps.Items, lags, workspace.Standings, mirrors)
	return Page[TapStatus]{statuses, taps.NextCursor}, err
}

func (c *Call) statusesOf(taps []listedTap, lags [][]Lag, standings map[string]control.Standing, mirrors []surveyedMirror) ([]TapStatus, error) {
	moves, err := c.DB.Sources.Next(c)
	if err != nil {
		return nil, err
	}
	statuses, facts := make([]TapStatus, len(taps)), make([]health.Facts, len(taps))
	for i, tap := range taps {
		s, f := &statuses[i], &facts[i]
		*f = health.Facts{Tap: tap.Tap, Removed: tap.backlog != nil, Standing: standings[tap.ID]}
		if f.Shards, err = c.DB.Progress.Get(c, tap.Tap); err != nil {
			return nil, err
		}
		if f.Held, err = c.DB.Loads.List(c, tap.Tap, control.LoadFilter{Held: true}); err != nil {
			return nil, err
		}
		if *s, err = c.statusOf(tap.Tap, f.Shards, lags[i], f.Held); err != nil {
			return nil, err
		}
		if f.Removed {
			s.State, s.Lag = "removed", tap.backlog
			continue
		}
		s.Access = accessOf(f.Standing, time.Now())
		if at := slices.IndexFunc(moves, func(n control.NextSource) bool { return n.TapID == tap.ID }); at >= 0 {
			s.NextTopic = moves[at].Topic
		}
	}
	c.addMirrors(statuses, mirrors)
	plugins := map[string]*plugin.Plugin{}
	for i := 0; i < len(taps) && err == nil; i++ {
		err = c.judge(&statuses[i], facts[i], plugins)
	}
	return statuses, err
}

// listedTap has a backlog only if the tap has left its plugin.
type listedTap struct {
	control.Tap
	backlog []Lag
}

// backlogsOfRemoved lists the picked taps that have left their plugin, and for which records wait.
func (s *Server) backlogsOfRemoved(ctx context.Context, picked func(control.Tap) bool) (found []listedTap, err error) {
	retired, err := s.DB.Taps.Retired(ctx)
	ctx, cancel := context.WithTimeout(ctx, lagTimeout)
	defer cancel()
	for _, tap := range retired {
		if !picked(tap) {
			continue
		}
		// Where Kafka does not answer, the other taps' lag says so.
		if lags, err := check.Lag(ctx, s.Env, tap); err == nil && lags.Check.Records+lags.Merge.Records > 0 {
			waiting := lags.Check.Records + lags.Merge.Records
			found = append(found, listedTap{tap, []Lag{{check.Name, waiting, max(lags.Check.Seconds, lags.Merge.Seconds), lags.Arrived - waiting}}})
		}
	}
	return found, err
}

func (c *Call) statusOf(tap control.Tap, shards []control.Progress, lags []Lag, held []control.Load) (s TapStatus, err error) {
	plan, unfilled, err := c.DB.Plans.Unfilled(c, tap)
	if err != nil {
		return s, err
	}
	if s = statusOf(tap, shards, lags, held); tap.ErasuresAt > 0 { // a rebuild cannot count what raw never had
		if s.Counts.Erased, err = c.DB.Erasures.Dropped(c, tap.ID); err != nil {
			return s, err
		}
	}
	if ordering := plan.Main().Column(plan.Main().Ordering); ordering != nil {
		s.OrderingField = plan.Main().Source(ordering)
	}
	s.Synced = plan.Synced && !tap.Attached
	s.sortUndeclared(plan, unfilled)
	pointer := func(field tableplan.Sighting) string { return tableplan.Pointer(field.Path) }
	s.Followed, s.TooNarrow, s.FollowsNoMore = mapped(plan.Followed(), pointer), mapped(plan.Follow.Wider, pointer), plan.Follow.On && plan.Follow.Full
	s.NotFollowed = plan.NotFollowed(slices.Sorted(maps.Keys(s.Undeclared)))
	if s.Retention, err = c.retentionOf(tap, plan.Retention, shards); err != nil {
		return s, err
	}
	s.Embeddings, err = c.embeddingsOf(c, tap.ID)
	return s, err
}

// sortUndeclared takes out the fields that the schema has declared since their records came.
func (s *TapStatus) sortUndeclared(plan *tableplan.Tap, unfilled []tableplan.Added) {
	declared := plan.Sources()
	for path, records := range s.Undeclared {
		if slices.ContainsFunc(plan.Excluded, func(name string) bool { return tableplan.Within(path, tableplan.Pointer([]string{name})) }) {
			delete(s.Undeclared, path)
		} else if current, _ := plan.Renames.CurrentPointer(path); declared[current] || slices.ContainsFunc(unfilled, func(a tableplan.Added) bool { return isHeaderOf(path, a) }) {
			delete(s.Undeclared, path)
			s.Unfilled[path] = records
		}
	}
}

func statusOf(tap control.Tap, shards []control.Progress, lags []Lag, held []control.Load) TapStatus {
	s := TapStatus{
		ID: tap.ID, Connection: tap.Connection, Tap: tap.Name, State: stateOf(tap), Stopped: tap.Stopped,
		Topic: tap.Topic, Attached: tap.Attached, Shards: tap.Shards, Lag: lags,
		Quarantine: map[string]int64{}, QuarantineTable: tap.QuarantineTable, QuarantineTopic: tap.QuarantineTopic,
		Undeclared: map[string]int64{}, Unfilled: map[string]int64{},
		HeldLoads: mapped(held, loadOf), LastError: tap.LastError, LastErrorAt: timeOf(tap.LastErrorAt),
	}
	var committedAt int64
	for _, shard := range shards {
		committedAt = max(committedAt, shard.CommittedAt)
		s.Rows += shard.Rows
		s.InvalidOrdering += shard.InvalidOrder
		s.MissingOrdering += shard.MissingOrder
		s.Counts.Add(shard.Counts)
		addCounts(s.Quarantine, shard.Reasons)
		addCounts(s.Undeclared, shard.Undeclared)
	}
	s.LastCommit = timeOf(committedAt)
	return s
}

func stateOf(tap control.Tap) string {
	switch {
	case !tap.Enabled:
		return "disabled"
	case tap.Stopped != "":
		return "stopped"
	}
	return "running"
}

func addCounts(sum, counts map[string]int64) {
	for name, count := range counts {
		sum[name] += count
	}
}

// timeOf is nil for a time that was never set.
func timeOf(unixMilli int64) *time.Time {
	if unixMilli == 0 {
		return nil
	}
	return new(time.UnixMilli(unixMilli).UTC())
}
