package api

import (
	"cmp"
	"fmt"
	"time"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
	"github.com/taplake/taplake/stages/plan"
	"github.com/taplake/taplake/stages/rebuild"
)

// TapRetention is how long a tap keeps what it has taken, and what it has dropped so far.
type TapRetention struct {
	RawKeepSeconds float64 `json:"rawKeepSeconds,omitempty" doc:"How long a superseded message stays in raw. Left out if it stays for good"`
	KeepSeconds    float64 `json:"keepSeconds,omitempty" doc:"How long a day of events stays after it has ended. Left out if it stays for good"`
	Messages       int64   `json:"messages" doc:"Dropped from raw"`
	Events         int64   `json:"events" doc:"Dropped from the main table with their days"`
	Refusals       int64   `json:"refusals" doc:"Dropped from quarantine with their days"`
	Late           int64   `json:"late" doc:"Events that came after their days had been dropped"`
	FirstDay       string  `json:"firstDay,omitempty" doc:"The first day whose events are kept"`
	Waiting        string  `json:"waiting,omitempty" doc:"Why nothing is dropped from raw for now"`
}

// retentionOf is nil for a tap that keeps everything, and always has.
func (c *Call) retentionOf(tap control.Tap, keeps tableplan.Retention, shards []control.Progress) (r *TapRetention, err error) {
	var dropped control.Dropped
	for _, shard := range shards {
		dropped.Add(shard.Dropped)
	}
	r = &TapRetention{
		RawKeepSeconds: keeps.Raw.Seconds(), KeepSeconds: keeps.Events.Seconds(),
		Messages: dropped.Messages, Events: dropped.Events, Refusals: dropped.Refusals, Late: dropped.Late,
	}
	if dropped.Before > 0 {
		r.FirstDay = dayText(dropped.Before)
	}
	if keeps != (tableplan.Retention{}) {
		r.Waiting, err = rebuild.Waiting(c, c.DB.Store, tap, keeps)
	}
	if *r == (TapRetention{}) {
		return nil, err
	}
	return r, err
}

func dayText(micros int64) string { return time.UnixMicro(micros).UTC().Format(time.DateOnly) }

// foreseeDays says about how many stored events a step would drop at once, if any. It goes by the bounds of their files.
func (c *Call) foreseeDays(step *plan.Step) ([]string, error) {
	firstDay := step.Plan.Retention.FirstDay(time.Now())
	if firstDay == 0 || step.Old == nil || step.Old.Retired {
		return nil, nil
	}
	main := step.Old.Plan.Main()
	table, err := c.Lake.Current(c, step.Old.Tap.Table(main.Name))
	if err != nil {
		return nil, err
	}
	files, err := table.Plan(c, main.Column(cmp.Or(main.EventTime, tableplan.LoadedAtColumn)).Field())
	var events int64
	for _, f := range files {
		if f.Spans[0].Greatest < firstDay {
			events += f.Rows
		}
	}
	if events == 0 {
		return nil, err
	}
	return []string{fmt.Sprintf("about %d stored events are from before %s, and would be dropped at once", events, dayText(firstDay))}, err
}
