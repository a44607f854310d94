package health_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/taplake/taplake/api/health"
	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/stages/sync"
)

const day = 24 * time.Hour

var now = time.Date(2026, 3, 2, 12, 0, 0, 0, time.UTC)

func ago(d time.Duration) int64 { return now.Add(-d).UnixMilli() }

// arrival is the records of one commit.
type arrival struct {
	ago                            time.Duration
	good, nulled, deleted, refused int
}

// shard numbers the records by their times.
func shard(arrivals ...arrival) (p control.Progress) {
	for _, a := range arrivals {
		at := ago(a.ago) * 1000
		for i := range a.good + a.nulled + a.deleted {
			if p.Pulse.NoteTaken(at, at); i < a.good+a.nulled {
				p.Pulse.NoteValues(i >= a.good)
			}
		}
		for range a.refused {
			p.Pulse.NoteRefused(at, at)
		}
		p.CommittedAt = ago(a.ago)
	}
	return p
}

// stream has some commits over and over, a second apart, up to a day ago.
func stream(times int, commits ...arrival) []arrival {
	all := slices.Repeat(commits, times)
	for i := range all {
		all[i].ago = day + time.Duration(len(all)-i)*time.Second
	}
	return all
}

// every has a record at each step from one time ago until another.
func every(step, from, until time.Duration) (all []arrival) {
	for at := from; at >= until; at -= step {
		all = append(all, arrival{ago: at, good: 1})
	}
	return all
}

func TestTheVerdict(t *testing.T) {
	type facts = health.Facts
	records := func(arrivals ...arrival) facts { return facts{Shards: []control.Progress{shard(arrivals...)}} }
	failed := control.Sync{State: control.SyncFailed, SeenAt: ago(day), Failure: "401"}
	done := control.Sync{State: control.SyncDone, StartedAt: ago(day), SeenAt: ago(day)}
	upgraded := shard(arrival{ago: day, refused: 1})
	upgraded.Counts.New = 99
	clean := []arrival{{ago: day + time.Hour, good: 2000}}
	officeHours := slices.Concat(every(time.Minute, 3*day, 64*time.Hour), every(time.Minute, 2*day, 40*time.Hour), every(time.Minute, day, 16*time.Hour))
	backlog := func(b health.Backlog, committed time.Duration) facts {
		return facts{Backlogs: []health.Backlog{b}, Shards: []control.Progress{{CommittedAt: ago(committed)}}}
	}
	for name, c := range map[string]struct {
		facts facts
		want  health.Cause
	}{
		"a new tap":                       {},
		"a sync that failed a day ago":    {facts{Syncs: []control.Sync{{State: control.SyncRunning, SeenAt: ago(0)}, failed}}, health.SyncFailing},
		"one that has since worked":       {facts{Syncs: []control.Sync{{State: control.SyncDone}, failed}}, ""},
		"one that was cancelled":          {facts{Syncs: []control.Sync{{State: control.SyncFailed, Failure: sync.Cancelled}}}, ""},
		"one that no worker takes":        {facts{Syncs: []control.Sync{{State: control.SyncQueued, RequestedAt: ago(day)}}}, health.SyncFailing},
		"one that no worker schedules":    {facts{Syncs: []control.Sync{done}, SyncEvery: time.Hour}, health.SyncFailing},
		"one that is not yet due":         {facts{Syncs: []control.Sync{done}, SyncEvery: day}, ""},
		"a rebuild that waits":            {facts{Rebuilds: control.Rebuilds{{State: control.PendingApproval}}}, health.RebuildWaiting},
		"one that has halted":             {facts{Rebuilds: control.Rebuilds{{State: control.Halted}, {State: control.Cleaned}}}, health.RebuildHalted},
		"one that failed":                 {facts{Rebuilds: control.Rebuilds{{State: control.Failed}}}, health.RebuildFailed},
		"one that was tried again":        {facts{Rebuilds: control.Rebuilds{{State: control.Failed}, {State: control.Building, UpdatedAt: ago(0)}}}, ""},
		"one that no worker runs":         {facts{Rebuilds: control.Rebuilds{{State: control.Approved, UpdatedAt: ago(day)}}}, health.RebuildWaiting},
		"one whose worker has gone":       {facts{Rebuilds: control.Rebuilds{{State: control.Building, UpdatedAt: ago(time.Hour)}}}, health.RebuildWaiting},
		"one that has just become due":    {facts{Rebuilds: control.Rebuilds{{State: control.Approved, UpdatedAt: ago(day), NotBefore: ago(time.Second)}}}, ""},
		"one that waits for its turn":     {facts{Rebuilds: control.Rebuilds{{State: control.Ready, UpdatedAt: ago(0)}, {State: control.Approved, UpdatedAt: ago(day)}}}, ""},
		"one that a replay followed":      {facts{Rebuilds: control.Rebuilds{{State: control.Failed}, {State: control.Cleaned, Cause: control.CauseAutomatic}}}, health.RebuildFailed},
		"a held load":                     {facts{Held: []control.Load{{ID: 1}}}, health.LoadHeld},
		"a short load before an open one": {facts{Loads: []control.Load{{State: control.LoadOpen}, {State: control.LoadShort}}}, health.LoadShort},
		"one that was sent again":         {facts{Loads: []control.Load{{State: control.LoadDone}, {State: control.LoadShort}}}, ""},

		"only refusals, ever":         {records(arrival{ago: day, refused: 1}), health.AllRefused},
		"only refusals, of late":      {records(arrival{ago: 2 * day, good: 99}, arrival{ago: day, refused: 3}), health.AllRefused},
		"refusals among good records": {records(arrival{ago: day, good: 1, refused: 99}), ""},
		"one refusal":                 {records(arrival{ago: 2 * day, good: 99}, arrival{ago: day, refused: 1}), ""},
		"refusals before another shard's record": {
			facts{Shards: []control.Progress{shard(arrival{ago: 2 * day, refused: 9}), shard(arrival{ago: day, good: 1})}}, "",
		},
		"one after it": {
			facts{Shards: []control.Progress{shard(arrival{ago: 3 * day, refused: 9}, arrival{ago: day, refused: 1}), shard(arrival{ago: 2 * day, good: 1})}}, "",
		},
		"one on a tap from before the pulse": {facts{Shards: []control.Progress{upgraded}}, ""},

		"nulls in a part of many small commits": {records(slices.Concat(clean, stream(20, arrival{good: 4, nulled: 1}, arrival{good: 5}))...), health.LandingNull},
		"those once they have stopped":          {records(slices.Concat(clean, stream(20, arrival{good: 4, nulled: 1}), []arrival{{ago: day, good: 60}})...), ""},
		"small commits with nulls as ever":      {records(stream(1000, arrival{good: 3, nulled: 1}, arrival{nulled: 1}, arrival{nulled: 1}, arrival{nulled: 1}, arrival{good: 6})...), ""},
		"nulls before some deletions":           {records(arrival{ago: 3 * day, good: 9}, arrival{ago: 2 * day, nulled: 9}, arrival{ago: day, deleted: 9}), health.LandingNull},

		"nulls that have started":    {records(arrival{ago: 2 * day, good: 990, nulled: 10}, arrival{ago: day, good: 900, nulled: 100}), health.LandingNull},
		"nulls that come one by one": {records(arrival{ago: 4 * day, good: 200}, arrival{ago: 3 * day, nulled: 1}, arrival{ago: 2 * day, nulled: 1}, arrival{ago: day, nulled: 1}), health.LandingNull},
		"nulls that have gone on":    {records(arrival{ago: 4 * day, good: 9}, arrival{ago: 3 * day, nulled: 9999}, arrival{ago: day, nulled: 9}), health.LandingNull},
		"nulls that have stopped":    {records(arrival{ago: 4 * day, good: 9}, arrival{ago: 3 * day, nulled: 9999}, arrival{ago: day, good: 3}), ""},
		"as many nulls as ever":      {records(arrival{ago: 2 * day, good: 70, nulled: 30}, arrival{ago: day, good: 60, nulled: 40}), ""},
		"nothing but nulls":          {records(arrival{ago: 2 * day, nulled: 30}, arrival{ago: day, nulled: 30}), health.LandingNull},

		"a stream that has stopped":       {records(every(time.Minute, day, time.Hour)...), health.Quiet},
		"one that once had an outage":     {records(slices.Concat(every(time.Minute, 4*day, 3*day), every(time.Minute, day, time.Hour))...), health.Quiet},
		"one on a topic that others fill": {facts{Shards: records(every(time.Minute, day, time.Hour)...).Shards, Backlogs: []health.Backlog{{Waiting: true, Age: time.Second}}}, health.Quiet},
		"one that rests at night":         {records(officeHours...), ""},
		"a daily load":                    {records(every(day, 20*day, day)...), ""},
		"one that has missed two days":    {records(every(day, 20*day, 3*day)...), health.Quiet},
		"a backfill, which made no habit": {records(every(time.Second, day+time.Hour, day)...), ""},

		"records that no worker takes":         {backlog(health.Backlog{Waiting: true, Age: time.Hour}, time.Hour), health.Stalled},
		"old records that are being merged":    {backlog(health.Backlog{Waiting: true, Age: day}, time.Second), ""},
		"commits that no worker takes":         {backlog(health.Backlog{Waiting: true, AfterMerge: true}, time.Hour), health.Stalled},
		"those of a tap that keeps committing": {backlog(health.Backlog{Waiting: true, AfterMerge: true, Age: time.Hour}, time.Second), health.Stalled},
		"a stage that fails":                   {facts{Tap: control.Tap{LastError: "merge: no", LastErrorAt: ago(time.Second)}}, health.StageFailing},
		"one that got over it":                 {facts{Tap: control.Tap{LastError: "merge: no", LastErrorAt: ago(time.Hour)}}, ""},
		"a rebuild that has given up":          {facts{Tap: control.Tap{LastError: "rebuild: no", LastErrorAt: ago(time.Second)}, Rebuilds: control.Rebuilds{{State: control.Failed, Message: "no"}}}, health.RebuildFailed},
		"access that is nearly stale":          {facts{Standing: control.Standing{FreshAt: ago(day), ExpiresAt: ago(-time.Hour)}}, health.AccessGoing},
		"access that is stale":                 {facts{Standing: control.Standing{FreshAt: ago(day), ExpiresAt: ago(time.Hour)}}, health.AccessClosed},
		"a mirror that lags":                   {facts{Mirrors: []health.Mirror{{Lag: time.Hour}}}, health.MirrorLagging},
		"one that leaves the tap out":          {facts{Mirrors: []health.Mirror{{Problem: "left out"}}}, ""},
		"an embeddings endpoint that is down":  {facts{Embeddings: "503", EmbeddingsSince: now.Add(-time.Hour)}, health.EmbeddingsStuck},
	} {
		f := c.facts
		f.Now, f.Tap.Enabled, f.Backlogs = now, true, append(f.Backlogs, health.Backlog{})
		if got := health.Of(f); len(got) != min(len(c.want), 1) || len(got) > 0 && got[0].Cause != c.want {
			t.Errorf("%s: got %+v, want %q", name, got, c.want)
		}
	}
}

func TestAdviceNamesAWorkspaceThatIsNotTheUsualOne(t *testing.T) {
	for workspace, want := range map[string]string{"default": "`taplake rebuild approve r1`", "other": "`taplake rebuild approve r1 --workspace other`"} {
		got := health.Of(health.Facts{Usual: "default", Tap: control.Tap{Workspace: workspace}, Rebuilds: control.Rebuilds{{ID: "r1", State: control.PendingApproval}}})
		if len(got) != 1 || !strings.HasSuffix(got[0].Message, want) {
			t.Errorf("in %s: got %+v, want %s", workspace, got, want)
		}
	}
}
