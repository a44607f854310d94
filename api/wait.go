package api

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/taplake/taplake/api/health"
	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/runtime/worker"
	"github.com/taplake/taplake/stages/check"
	"github.com/taplake/taplake/stages/derive"
	"github.com/taplake/taplake/stages/merge"
	"github.com/taplake/taplake/stages/plan"
	"github.com/taplake/taplake/stages/publish"
)

const (
	// waitSlice is the longest that one request waits. Proxies end a silent one, so the caller asks again.
	waitSlice = 2 * time.Second
	// lookEvery is how often a wait looks with no notice, and lookGap how often at most with many.
	lookEvery = 500 * time.Millisecond
	lookGap   = 5 * time.Millisecond
)

// Waited is how far a wait has come.
type Waited struct {
	Done       bool   `json:"done"`
	WaitingFor string `json:"waitingFor,omitempty"`
	Problem    string `json:"problem,omitempty" doc:"The error of a stage that it waits for, while that keeps trying"`
	Marks      []Mark `json:"marks,omitempty" doc:"Until it is done, send these back to go on waiting"`
}

// TapsWait is a wait for all that Kafka holds for some taps.
type TapsWait struct {
	TapFilter
	Marks []Mark `json:"marks,omitempty" doc:"From the reply before, to go on waiting"`
}

// AwaitTaps waits for the workspace's enabled taps.
var AwaitTaps = Route[TapsWait, Waited]{
	Name: "awaitTaps", Method: http.MethodPost, Path: "/api/status/wait", Needs: Read,
	Summary: "Wait a few seconds for every stage to be done with what Kafka held at the first call",
	Handle: func(c *Call, in TapsWait) (Waited, error) {
		if len(in.Marks) > 0 {
			return c.wait(in.Marks)
		}
		taps, err := c.findTaps(in.TapFilter)
		if err != nil {
			return Waited{}, err
		}
		for _, tap := range taps {
			if tap.Enabled {
				in.Marks = append(in.Marks, Mark{TapID: tap.ID, Embeddings: &EmbeddingsMark{}})
			}
		}
		return c.wait(in.Marks)
	},
}

// wait returns when every mark is reached, or after waitSlice with those that are not.
func (c *Call) wait(marks []Mark) (Waited, error) {
	notices, cancel := c.Notices.Subscribe("", worker.Committed, worker.Derived, worker.Published, worker.Changed)
	defer cancel()
	deadline, tick := time.After(waitSlice), time.Tick(lookEvery)
	for first := true; ; first = false {
		waited, err := c.dropReached(marks, first)
		if marks = waited.Marks; err != nil || waited.Done {
			return waited, err
		}
		select {
		case <-c.Done():
			return waited, c.Err()
		case <-c.Draining:
			return waited, nil
		case <-deadline:
			return waited, nil
		case <-tick:
		case <-notices:
			worker.Sleep(c, lookGap*time.Duration(len(marks)-1))
			for len(notices) > 0 {
				<-notices
			}
		}
	}
}

// dropReached drops the marks that are reached. With flush, it asks merge to commit as soon as it is past the others.
// It asks publish at every look, since each commit of merge or derive gives that more to do.
func (c *Call) dropReached(marks []Mark, flush bool) (waited Waited, err error) {
	asked := false
	for _, mark := range marks {
		var lag *Lag
		tap, err := c.tapByID(mark.TapID)
		if err == nil {
			lag, err = c.firstBehind(&mark, tap)
		}
		if err != nil && (mark.Load != 0 || !c.wasDropped(mark.TapID)) { // a drop ends only the wait for a load of its own
			return waited, err
		}
		if lag == nil || err != nil {
			continue
		}
		if flush && mark.Merged == nil {
			c.AskForCommit(c, tap.ID, mark.Offsets)
		}
		if lag.Stage == publish.Name && !asked {
			c.AskForCatalog(c, tap.Workspace)
			asked = true
		}
		if waited.Marks = append(waited.Marks, mark); waited.WaitingFor == "" {
			waited.WaitingFor = fmt.Sprintf("%s.%s to pass %s (%d to go)", tap.Connection, tap.Name, lag.Stage, lag.Records)
		}
		waited.Problem = cmp.Or(waited.Problem, heldUpBy(tap, lag.Stage))
	}
	waited.Done = len(waited.Marks) == 0
	return waited, nil
}

// heldUpBy gives the recent error, if there is one, of the stage that a tap has yet to pass. A wait for merge is one for check too.
func heldUpBy(tap control.Tap, stage string) string {
	failed, cause, _ := strings.Cut(tap.LastError, ": ")
	if awaited := failed == stage || failed == check.Name && stage == merge.Name; !awaited || time.Since(time.UnixMilli(tap.LastErrorAt)) >= health.ErrorLife {
		return ""
	}
	return fmt.Sprintf("%s fails on %s.%s, and keeps trying: %s", failed, tap.Connection, tap.Name, cause)
}

// patience is how long a change waits for each stage after plan. That covers a dead worker's session,
// and the first join of a group, which is no quicker where sessions are short.
func (s *Server) patience() time.Duration {
	return 4 * max(s.SessionTimeout, worker.DefaultSessionTimeout)
}

// awaitPlans waits until check uses the taps' plans, and the stages after merge show them.
func (c *Call) awaitPlans(tapIDs ...string) error {
	marks := make([]Mark, len(tapIDs))
	for i, id := range tapIDs {
		if err := c.awaitCheck(id); err != nil {
			return err
		}
		if err := c.awaitRewrite(id); err != nil {
			return err
		}
		tap, err := c.DB.Taps.Get(c, id)
		if err != nil {
			return err
		}
		marks[i] = Mark{TapID: id, Merged: versionOf(tap)}
	}
	return c.awaitMarks(marks)
}

// awaitMarks waits for the stages on behalf of a change that is stored already.
func (c *Call) awaitMarks(marks []Mark) error {
	for giveUp := time.Now().Add(c.patience()); ; {
		waited, err := c.wait(marks)
		if marks = waited.Marks; err != nil || waited.Done {
			return err
		}
		if time.Now().After(giveUp) || c.draining() {
			return fmt.Errorf("%w: it waits for %s; does that stage have a worker?", plan.ErrPending, waited.WaitingFor)
		}
	}
}

func (c *Call) awaitCheck(tapID string) error {
	ctx, cancel := context.WithTimeout(c, c.patience())
	defer cancel()
	if err := check.WaitPlan(ctx, c.Env, tapID); err != nil {
		return fmt.Errorf("%w: %w", plan.ErrPending, err)
	}
	return nil
}

func (c *Call) draining() bool {
	select {
	case <-c.Draining:
		return true
	default:
		return false
	}
}

// Mark is what a wait needs of one tap. It is set once, so a producer that never stops cannot make the
// wait endless: first the source's end offsets, and then the commit with which merge passed them.
type Mark struct {
	TapID       string        `json:"tap"`
	Load        int64         `json:"load,omitempty"`
	Incarnation int64         `json:"incarnation,omitempty"`
	Offsets     map[int]int64 `json:"offsets" required:"false"`
	Merged      *TapVersion   `json:"merged,omitempty"`
	// Embeddings is nil for a wait that ends without them.
	Embeddings *EmbeddingsMark `json:"embeddings,omitempty"`
}

// TapVersion is a state of a tap's tables.
type TapVersion struct {
	Generation int64 `json:"generation"`
	Plan       int64 `json:"plan"`
	Commit     int64 `json:"commit"`
	LoadedAt   int64 `json:"loadedAt,omitempty" doc:"The time of the latest row, in Unix microseconds"`
}

func versionOf(tap control.Tap) *TapVersion {
	return &TapVersion{Generation: tap.Generation, Plan: tap.PlanVersion, Commit: tap.CommitSeq}
}

// firstBehind gives the first stage that has not reached a mark, or nil.
func (c *Call) firstBehind(mark *Mark, tap control.Tap) (*Lag, error) {
	if mark.Merged == nil {
		if lag, err := c.mergeBehind(mark, tap); lag != nil || err != nil {
			return lag, err
		}
		now, err := c.DB.Taps.Get(c, tap.ID)
		if err != nil {
			return nil, err
		}
		clock, err := c.DB.Clocks.Get(c, tap.ID)
		if err != nil {
			return nil, err
		}
		mark.Merged = versionOf(now)
		mark.Merged.LoadedAt = clock.Landed
	}
	tap.Generation, tap.PlanVersion, tap.CommitSeq = mark.Merged.Generation, mark.Merged.Plan, mark.Merged.Commit
	for _, f := range laterStages(derive.Behind) {
		if behind, err := f.behind(c, c.Env, tap); behind > 0 || err != nil {
			return &Lag{Stage: f.stage, Records: behind}, err
		}
	}
	if lag, err := c.watermarkBehind(mark, tap); lag != nil || err != nil {
		return lag, err
	}
	return c.embeddingsBehind(mark, tap)
}

func (c *Call) mergeBehind(mark *Mark, tap control.Tap) (*Lag, error) {
	switch path := (TapPath{tap.Connection, tap.Name}); {
	case !tap.Enabled:
		return nil, Conflict("%s was disabled; its records wait in Kafka until `taplake tap enable %[1]s`", path)
	case tap.Stopped != "":
		return nil, Conflict("%s has stopped: %s", path, tap.Stopped)
	}
	if mark.Offsets == nil || mark.Incarnation != tap.Incarnation {
		ends, err := check.Ends(c, c.Env, tap)
		if err != nil {
			return nil, Unavailable("%s.%s: %v", tap.Connection, tap.Name, err)
		}
		mark.Incarnation, mark.Offsets = tap.Incarnation, ends
	}
	shards, err := c.DB.Progress.Get(c, tap)
	if err != nil {
		return nil, err
	}
	lag := &Lag{Stage: merge.Name}
	for partition, end := range mark.Offsets {
		lag.Records += max(0, end-control.Committed(tap, shards, partition))
	}
	if lag.Records > 0 {
		return lag, nil
	}
	if settled, err := c.loadSettled(tap, mark.Load); !settled {
		return lag, err
	}
	return nil, nil
}

// loadSettled reports whether merge has acted on a load's end, and on its ruling if it has one.
func (c *Call) loadSettled(tap control.Tap, id int64) (bool, error) {
	if id == 0 {
		return true, nil
	}
	load, err := c.findLoad(tap, id)
	if err != nil || load.State == control.LoadOpen {
		return false, err
	}
	for shard := 0; load.State == control.LoadHeld && shard < tap.Shards; shard++ {
		if rulings, err := c.DB.Loads.Ruled(c, tap.ID, tap.Generation, shard); err != nil || rulings[id] != "" {
			return false, err
		}
	}
	return true, nil
}
