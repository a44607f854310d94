package api

import (
	"cmp"
	"encoding/json"
	"fmt"
	"time"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/spec/plugin"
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

// vetRetention refuses a plugin that keeps less than the one before it, unless an admin gives it. What it drops is gone for good.
func (c *Call) vetRetention(before, after json.RawMessage) error {
	if c.Token.Has(Admin) {
		return nil
	}
	shorter := func(was, is time.Duration) bool { return is > 0 && (was == 0 || is < was) }
	had := retentionsIn(before)
	for tap, is := range retentionsIn(after) {
		if was := had[tap]; shorter(was.Raw, is.Raw) || shorter(was.Events, is.Events) {
			return Forbidden("only an admin token may set or shorten keep or raw.keep, as this does for the tap %s, since what they drop cannot be brought back", tap)
		}
	}
	return nil
}

// retentionsIn has each tap's by its name. The plan stage refuses a plugin that does not parse.
func retentionsIn(declared json.RawMessage) map[string]tableplan.Retention {
	all := map[string]tableplan.Retention{}
	if p, err := plugin.Parse(declared); err == nil {
		for i := range p.Taps {
			all[p.Taps[i].Name] = p.Taps[i].Retention()
		}
	}
	return all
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
