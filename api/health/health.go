// Package health says why a tap needs attention. The console, status and the metrics all show this one verdict.
//
// Each problem follows from what is stored now, and none from a recent event, so it lasts as long as its cause.
package health

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/taplake/taplake/api/access"
	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
	"github.com/taplake/taplake/stages/rebuild"
	"github.com/taplake/taplake/stages/sync"
)

// Cause is the kind of a problem.
type Cause string

// The causes.
const (
	Stopped         Cause = "stopped"
	Removed         Cause = "removed"
	KafkaDown       Cause = "kafka_down"
	StageFailing    Cause = "stage_failing"
	Stalled         Cause = "stalled"
	SyncFailing     Cause = "sync_failing"
	RebuildFailed   Cause = "rebuild_failed"
	RebuildHalted   Cause = "rebuild_halted"
	RebuildWaiting  Cause = "rebuild_waiting"
	LoadHeld        Cause = "load_held"
	LoadShort       Cause = "load_short"
	AllRefused      Cause = "all_refused"
	LandingNull     Cause = "landing_null"
	Quiet           Cause = "quiet"
	AccessClosed    Cause = "access_closed"
	AccessGoing     Cause = "access_nearly_stale"
	MirrorLagging   Cause = "mirror_lagging"
	EmbeddingsStuck Cause = "embeddings_failing"
)

// Problem is one reason why a tap needs attention.
type Problem struct {
	Cause    Cause      `json:"cause" doc:"Its kind, such as sync_failing. The manual's page on monitoring lists them"`
	Critical bool       `json:"critical" doc:"The tables are not kept current, or readers have lost rows"`
	Message  string     `json:"message" doc:"What is wrong, and what to do"`
	Since    *time.Time `json:"since" doc:"Null where that is not known"`
	Load     int64      `json:"load,omitempty" doc:"The load that it is about"`
	Rebuild  string     `json:"rebuild,omitempty" doc:"The ID of the rebuild that it is about"`
}

// Facts is what the verdict on a tap rests on.
type Facts struct {
	Now time.Time
	Tap control.Tap
	// Usual is the workspace that a command takes if it names none.
	Usual string
	// Removed says that the tap has left its plugin while records wait for it. Nothing after it is then set.
	Removed bool
	// Backlogs is nil if Kafka did not answer.
	Backlogs []Backlog
	Shards   []control.Progress
	// Syncs is the latest ones, latest first, of a tap that has a source to sync.
	Syncs []control.Sync
	// SyncEvery is 0 for a tap that is synced only on request.
	SyncEvery time.Duration
	Rebuilds  control.Rebuilds
	// Held has all the loads that are, and Loads the latest few, latest first.
	Held, Loads []control.Load
	// Rulings has what was decided for held loads, which merge has yet to carry out.
	Rulings  map[int64]control.Ruling
	Standing control.Standing
	Mirrors  []Mirror
	// Embeddings is why the endpoint has failed since EmbeddingsSince.
	Embeddings      string
	EmbeddingsSince time.Time
}

// Backlog is what waits for a stage. After merge that is commits or, with no Age, a new plan.
type Backlog struct {
	Stage               string
	Waiting, AfterMerge bool
	Age                 time.Duration
}

// Mirror is how a tap's tables stand in another catalog.
type Mirror struct {
	Name, Problem string
	Lag           time.Duration
}

const (
	// patience is how long work may wait before that is a problem.
	patience = 5 * time.Minute
	// SyncPatience is the same for a sync.
	SyncPatience = time.Hour
	// ErrorLife is how long an error counts. A stage that still fails notes it again within that time.
	ErrorLife = 2 * time.Minute
	// A tap is quiet after quietPauses times its usual pause.
	quietPauses = 3
)

// Of lists a tap's problems, the critical ones first. A disabled tap is not expected to get records, so it has fewer.
func Of(f Facts) []Problem {
	v := &verdict{Facts: f, name: f.Tap.Connection + "." + f.Tap.Name, problems: []Problem{}}
	if f.Removed {
		v.add(Problem{Cause: Removed}, 0, "it has left its plugin, and records wait in its topic; apply a plugin that has it to take them")
		return v.problems
	}
	if f.Tap.Enabled {
		v.judgeStages()
		v.judgeSyncs()
		v.judgeRecords()
		v.judgeQuiet()
	}
	v.judgeRebuilds()
	v.judgeUnattendedRebuild()
	v.judgeLoads()
	v.judgeReaders()
	rank := map[bool]int{false: 1}
	slices.SortStableFunc(v.problems, func(a, b Problem) int { return rank[a.Critical] - rank[b.Critical] })
	return v.problems
}

type verdict struct {
	Facts
	name     string
	problems []Problem
}

// advisedCommand finds a command about a tap. In the wrong workspace, it could act on another of the same name.
var advisedCommand = regexp.MustCompile("(`taplake (?:sync|quarantine|rebuild|load|tap) [^`]+)`")

// add takes since in Unix milliseconds, or 0.
func (v *verdict) add(p Problem, since int64, format string, args ...any) {
	if p.Message = fmt.Sprintf(format, args...); v.Tap.Workspace != v.Usual {
		p.Message = advisedCommand.ReplaceAllString(p.Message, "$1 --workspace "+v.Tap.Workspace+"`")
	}
	if since != 0 {
		p.Since = new(time.UnixMilli(since).UTC())
	}
	v.problems = append(v.problems, p)
}

func (v *verdict) age(unixMilli int64) time.Duration { return v.Now.Sub(time.UnixMilli(unixMilli)) }

func (v *verdict) judgeStages() {
	var committedAt int64
	for _, shard := range v.Shards {
		committedAt = max(committedAt, shard.CommittedAt)
	}
	idle := v.age(committedAt) > patience
	stalled := slices.IndexFunc(v.Backlogs, func(b Backlog) bool {
		if b.AfterMerge { // merge commits whether or not that stage keeps up
			return b.Waiting && (b.Age > patience || idle && committedAt != 0)
		}
		return b.Waiting && idle && b.Age > patience // a producer may give its records old times
	})
	// A sync or a rebuild that has failed is a problem of its own, and does not keep trying.
	gaveUp := func(r control.Rebuild) bool {
		return r.State == control.Failed && v.Tap.LastError == rebuild.Name+": "+r.Message
	}
	erred := v.Tap.LastError != "" && !strings.HasPrefix(v.Tap.LastError, sync.Name+": ") && !slices.ContainsFunc(v.Rebuilds, gaveUp)
	switch {
	case v.Tap.Stopped != "":
		v.add(Problem{Cause: Stopped, Critical: true}, 0, "it has stopped: %s", v.Tap.Stopped)
	case v.Backlogs == nil:
		v.add(Problem{Cause: KafkaDown, Critical: true}, 0, "Kafka does not answer about its topics")
	case erred && (v.age(v.Tap.LastErrorAt) < ErrorLife || stalled >= 0 && v.Tap.LastErrorAt > committedAt):
		v.add(Problem{Cause: StageFailing, Critical: stalled >= 0}, 0, "a stage fails, and keeps trying: %s", v.Tap.LastError)
	case stalled >= 0:
		b, since := v.Backlogs[stalled], committedAt
		if b.AfterMerge && b.Age > 0 {
			since = v.Now.Add(-b.Age).UnixMilli()
		}
		v.add(Problem{Cause: Stalled, Critical: true}, since, "work waits for %s, which has not taken it in %s; see that a %[1]s worker runs", b.Stage, roughly(patience))
	}
}

func (v *verdict) judgeSyncs() {
	var failed []control.Sync
	for _, s := range v.Syncs {
		if s.State == control.SyncDone {
			break
		} else if s.State == control.SyncFailed && s.Failure != sync.Cancelled {
			failed = append(failed, s)
		}
	}
	running := slices.ContainsFunc(v.Syncs, func(s control.Sync) bool { return s.State == control.SyncRunning && v.age(s.SeenAt) < patience })
	switch {
	case len(failed) > 0:
		v.add(Problem{Cause: SyncFailing, Critical: !failed[0].Ended}, failed[len(failed)-1].SeenAt, "its last sync failed: %s; mend that, and run `taplake sync %s`", failed[0].Failure, v.name)
	case len(v.Syncs) > 0 && v.Syncs[0].Open() && !running && v.age(v.Syncs[0].RequestedAt) > SyncPatience:
		v.add(Problem{Cause: SyncFailing, Critical: true}, v.Syncs[0].RequestedAt, "its sync has waited for over an hour; see that enough sync workers run")
	case len(v.Syncs) > 0 && v.Syncs[0].State == control.SyncDone && v.SyncEvery > 0 && v.Tap.Running(): // it is the workers that queue the next
		if due := max(v.Syncs[0].StartedAt+v.SyncEvery.Milliseconds(), v.Syncs[0].SeenAt); v.age(due) > SyncPatience {
			v.add(Problem{Cause: SyncFailing, Critical: true}, due, "its sync has been due for %s; see that a sync worker runs, as one does in `taplake up`", roughly(v.age(due)))
		}
	}
}

func (v *verdict) judgeRecords() {
	var since int64
	var recent, usual control.Nulling
	for _, shard := range v.Shards {
		if at, of := shard.Pulse.NullsSince(); at != 0 && of.Records > recent.Records {
			since, recent, usual = at, of, shard.Pulse.Usual
		}
	}
	if since := control.RefusedSince(v.Shards); since != 0 {
		v.add(Problem{Cause: AllRefused, Critical: true}, since, "all of its latest records were refused; `taplake quarantine list %s` says why", v.name)
	}
	if since != 0 {
		v.add(Problem{Cause: LandingNull}, since, "values are landing null in %.0f%% of its latest records, against %.0f%% before; the column %s says why",
			100*recent.Share(), 100*usual.Share(), tableplan.ValidationColumn)
	}
}

// judgeQuiet goes by the shard whose pauses are shortest, as those of the whole tap are no longer.
func (v *verdict) judgeQuiet() {
	var lastAt int64
	var usual time.Duration
	for _, shard := range v.Shards {
		pause := shard.Pulse.UsualPause()
		lastAt, usual = max(lastAt, shard.Pulse.LastAt), min(cmp.Or(usual, pause), cmp.Or(pause, usual))
	}
	// On a topic that it shares, the messages of other taps may always be on their way.
	waiting := slices.ContainsFunc(v.Backlogs, func(b Backlog) bool { return b.Waiting && !b.AfterMerge && b.Age > patience })
	if usual > 0 && v.age(lastAt) > quietPauses*usual && !waiting && len(v.problems) == 0 {
		v.add(Problem{Cause: Quiet}, lastAt, "no record has come for %s, and its usual pauses are under %s; see to its producer, or disable the tap",
			roughly(v.age(lastAt)), roughly(2*usual))
	}
}

func (v *verdict) judgeRebuilds() {
	for i, r := range v.Rebuilds {
		replaces := func(later control.Rebuild) bool {
			return later.Cause != control.CauseAutomatic || r.Cause == control.CauseAutomatic
		}
		switch outdated := slices.ContainsFunc(v.Rebuilds[i+1:], replaces) || r.PlanVersion != 0 && r.PlanVersion < v.Tap.PlanVersion; {
		case r.State == control.PendingApproval:
			v.add(Problem{Cause: RebuildWaiting, Rebuild: r.ID}, r.CreatedAt, "a rebuild waits for approval; start it with `taplake rebuild approve %s`", r.ID)
		case r.State == control.Halted:
			v.add(Problem{Cause: RebuildHalted, Rebuild: r.ID}, r.UpdatedAt, "rebuild %s has halted: %s", r.ID, r.Message)
		case r.State == control.Failed && !outdated:
			again := "apply the plugin again"
			if r.Cause == control.CauseRequest || r.Replay {
				again = "ask for it again"
			}
			v.add(Problem{Cause: RebuildFailed, Rebuild: r.ID}, r.UpdatedAt, "rebuild %s failed: %s; mend that, and %s", r.ID, r.Message, again)
		}
	}
}

// judgeUnattendedRebuild goes by the last change to any of the tap's rebuilds, since they take turns, and a worker stores its progress every second.
func (v *verdict) judgeUnattendedRebuild() {
	due := v.Rebuilds.Find(func(r *control.Rebuild) bool { return r.State.Runs() && v.age(r.NotBefore) > patience })
	if due == nil {
		return
	}
	since := due.NotBefore
	for _, r := range v.Rebuilds {
		since = max(since, r.UpdatedAt)
	}
	if v.age(since) > patience {
		v.add(Problem{Cause: RebuildWaiting, Rebuild: due.ID}, since, "rebuild %s has waited %s for a worker; see that enough rebuild workers run", due.ID, roughly(v.age(since)))
	}
}

func (v *verdict) judgeLoads() {
	for _, l := range v.Held {
		advice := HeldAdvice(v.name, l.ID, l.HeldBecause, l.WouldDelete)
		if ruling := v.Rulings[l.ID]; ruling != "" {
			advice = fmt.Sprintf("the full load %d is %s, which takes effect once the tap runs and merge gets to it", l.ID, ruling)
		}
		v.add(Problem{Cause: LoadHeld, Load: l.ID}, l.LastTime/1000, "%s", advice)
	}
	if at := slices.IndexFunc(v.Loads, func(l control.Load) bool { return l.State != control.LoadOpen }); at >= 0 && v.Loads[at].State == control.LoadShort {
		l := v.Loads[at]
		v.add(Problem{Cause: LoadShort, Load: l.ID}, l.LastTime/1000, "load %d ended with %s, fewer than it announced, and deleted nothing; send it again", l.ID, count(l.Received, "record"))
	}
}

// HeldAdvice says why a load is held, what is at stake, and how to release it.
func HeldAdvice(tap string, load int64, because string, wouldDelete int64) string {
	return fmt.Sprintf("the full load %d is held, because %s; it would delete %s, closed to readers until you run "+
		"`taplake load confirm %[4]s %[1]d` to delete or `taplake load dismiss %[4]s %[1]d` to keep", load, because, count(wouldDelete, "row"), tap)
}

// judgeReaders covers what stands between the tables and those who read them.
func (v *verdict) judgeReaders() {
	if v.Standing.ClosedAt(v.Now) != "" || v.Standing.Staleness(v.Now) >= 1 {
		v.add(Problem{Cause: AccessClosed, Critical: true}, 0, "%s", access.Problem(v.Standing, v.Now))
	} else if v.Standing.Staleness(v.Now) > access.NearlyStale {
		v.add(Problem{Cause: AccessGoing}, 0, "%s", access.Problem(v.Standing, v.Now))
	}
	for _, m := range v.Mirrors {
		if m.Lag > patience || m.Lag > 0 && m.Problem != "" {
			v.add(Problem{Cause: MirrorLagging}, v.Now.Add(-m.Lag).UnixMilli(), "the mirror %s is %s behind: %s", m.Name, roughly(m.Lag), cmp.Or(m.Problem, "see that a publish worker runs"))
		}
	}
	if v.Embeddings != "" && v.Now.Sub(v.EmbeddingsSince) > patience {
		v.add(Problem{Cause: EmbeddingsStuck}, v.EmbeddingsSince.UnixMilli(), "its new text is found only by words, since the embeddings endpoint fails: %s", v.Embeddings)
	}
}

func count(n int64, thing string) string {
	if n == 1 {
		return "1 " + thing
	}
	return fmt.Sprintf("%d %ss", n, thing)
}

func roughly(d time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case d >= 2*day:
		return count(int64(d.Round(day)/day), "day")
	case d >= 2*time.Hour:
		return count(int64(d.Round(time.Hour)/time.Hour), "hour")
	case d >= 2*time.Minute:
		return count(int64(d.Round(time.Minute)/time.Minute), "minute")
	}
	return count(int64(d.Round(time.Second)/time.Second), "second")
}
