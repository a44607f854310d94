package api

import (
	"context"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/runtime/worker"
	"github.com/taplake/taplake/stages/check"
	"github.com/taplake/taplake/stages/derive"
	"github.com/taplake/taplake/stages/merge"
	"github.com/taplake/taplake/stages/publish"
)

// laterStage is a stage that comes after merge.
type laterStage struct {
	stage string
	// behind counts what the stage has yet to take of a tap, as the tap's Generation, CommitSeq and
	// PlanVersion have it. The stage sends a Derived or Published notice whenever that may have fallen.
	behind func(ctx context.Context, env *worker.Env, tap control.Tap) (int64, error)
}

// laterStages lists the stages after merge, in their order. Apply, PATCH, send and every other wait
// return only when none of them is behind, and status and the metrics show their lag.
func laterStages(ofDerive func(context.Context, *worker.Env, control.Tap) (int64, error)) []laterStage {
	return []laterStage{{derive.Name, ofDerive}, {publish.Name, publish.Behind}}
}

const (
	// lagTimeout is how long the questions to Kafka may go without any answer, so that status still answers in an outage.
	lagTimeout = 4 * time.Second
	// parallelTaps is how many taps are measured at once.
	parallelTaps = 8
)

// Lag is what waits for a stage.
type Lag struct {
	Stage   string  `json:"stage"`
	Records int64   `json:"records" doc:"Messages for check, checked messages for merge, and commits for later stages"`
	Seconds float64 `json:"seconds" doc:"The age of the oldest message or commit that waits"`
	Done    int64   `json:"done" doc:"How far the stage has come, in the unit of records. Its growth is the stage's rate"`
}

// lags measures a tap from outside its workers, so it is right while they are down.
func (s *Server) lags(ctx context.Context, tap control.Tap, later []laterStage) ([]Lag, error) {
	first, err := check.Lag(ctx, s.Env, tap)
	if err != nil {
		return nil, err
	}
	checked := first.Arrived - first.Check.Records
	lags := []Lag{
		{check.Name, first.Check.Records, first.Check.Seconds, checked},
		{merge.Name, first.Merge.Records, first.Merge.Seconds, checked - first.Merge.Records},
	}
	for _, f := range later {
		behind, err := f.behind(ctx, s.Env, tap)
		if err != nil {
			return nil, err
		}
		lag := Lag{Stage: f.stage, Records: behind, Done: max(tap.CommitSeq-behind, 0)}
		if behind > 0 {
			// The log keeps a commit until every stage has taken it. It has none if what waits is a new plan.
			waiting, err := s.DB.CommitLog.After(ctx, tap.ID, lag.Done, 1)
			if err != nil {
				return nil, err
			}
			for _, commit := range waiting {
				lag.Seconds = float64(max(0, time.Now().UnixMilli()-commit.CommittedAt)) / 1000
			}
		}
		lags = append(lags, lag)
	}
	return lags, nil
}

// measure has the lags of each tap. They are nil where Kafka or the database did not tell in time.
func (s *Server) measure(ctx context.Context, taps []control.Tap) [][]Lag {
	// Each answer gives the rest more time, or the last of many taps would pass for an outage.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	giveUp := time.AfterFunc(lagTimeout, cancel)
	defer giveUp.Stop()
	lags, later := make([][]Lag, len(taps)), laterStages(new(derive.Meter).Behind)
	var group errgroup.Group
	group.SetLimit(parallelTaps)
	for i, tap := range taps {
		group.Go(func() (err error) {
			if lags[i], err = s.lags(ctx, tap, later); err == nil {
				giveUp.Reset(lagTimeout)
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		s.Log.Warn("could not measure lag", zap.Error(err))
	}
	return lags
}
