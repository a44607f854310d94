package api

import (
	"net/http"
	"time"

	"github.com/taplake/taplake/pipeline/control"
)

// TapStatus is how a tap is doing.
type TapStatus struct {
	ID         string `json:"id"`
	Connection string `json:"connection"`
	Tap        string `json:"tap"`
	State      string `json:"state" doc:"running, disabled or stopped"`
	Stopped    string `json:"stopped,omitempty" doc:"Why it has stopped, and what to do"`
	Topic      string `json:"topic"`
	Attached   bool   `json:"attached"`
	Shards     int    `json:"shards"`
	Lag        []Lag  `json:"lag" doc:"By stage. Null if Kafka does not answer"`

	LastCommit      *time.Time       `json:"lastCommit"`
	Rows            int64            `json:"rows" doc:"Now in the main table"`
	Counts          control.Counts   `json:"counts" doc:"What became of every record so far"`
	InvalidOrdering int64            `json:"invalidOrdering" doc:"Updates that lost because their ordering value was invalid"`
	Quarantine      map[string]int64 `json:"quarantine" doc:"Refused records by reason"`
	QuarantineTable string           `json:"quarantineTable"`
	QuarantineTopic string           `json:"quarantineTopic"`
	Undeclared      map[string]int64 `json:"undeclared" doc:"Records by the path of a field that the schema lacks"`
	HeldLoads       []Load           `json:"heldLoads"`
	LastError       string           `json:"lastError"`
	LastErrorAt     *time.Time       `json:"lastErrorAt"`
}

// Status lists how each tap is doing.
var Status = Route[TapsRequest, Page[TapStatus]]{
	Name: "status", Method: http.MethodGet, Path: "/api/status", Needs: Read,
	Summary: "List each tap's topic, lag, counts and problems",
	Handle: func(c *Call, in TapsRequest) (Page[TapStatus], error) {
		taps, err := c.pageOfTaps(in)
		if err != nil {
			return Page[TapStatus]{}, err
		}
		page := Page[TapStatus]{make([]TapStatus, len(taps.Items)), taps.NextCursor}
		for i, lags := range c.measure(c, taps.Items) {
			tap := taps.Items[i]
			shards, err := c.DB.Progress(c, tap)
			if err != nil {
				return page, err
			}
			held, err := c.DB.Loads(c, tap, control.LoadFilter{Held: true})
			if err != nil {
				return page, err
			}
			page.Items[i] = statusOf(tap, shards, lags, held)
		}
		return page, nil
	},
}

func statusOf(tap control.Tap, shards []control.Progress, lags []Lag, held []control.Load) TapStatus {
	s := TapStatus{
		ID: tap.ID, Connection: tap.Connection, Tap: tap.Name, State: stateOf(tap), Stopped: tap.Stopped,
		Topic: tap.Topic, Attached: tap.Attached, Shards: tap.Shards, Lag: lags,
		Quarantine: map[string]int64{}, QuarantineTable: tap.QuarantineTable, QuarantineTopic: tap.QuarantineTopic,
		Undeclared: map[string]int64{}, HeldLoads: []Load{}, LastError: tap.LastError, LastErrorAt: timeOf(tap.LastErrorAt),
	}
	var committedAt int64
	for _, shard := range shards {
		committedAt = max(committedAt, shard.CommittedAt)
		s.Rows += shard.Rows
		s.InvalidOrdering += shard.InvalidOrder
		s.Counts.Add(shard.Counts)
		addCounts(s.Quarantine, shard.Reasons)
		addCounts(s.Undeclared, shard.Undeclared)
	}
	s.LastCommit = timeOf(committedAt)
	for _, load := range held {
		s.HeldLoads = append(s.HeldLoads, loadOf(load))
	}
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
