package api

import (
	"context"
	"time"

	dto "github.com/prometheus/client_model/go"
	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/stages/check"
	"github.com/taplake/taplake/stages/merge"
)

const (
	// lagTimeout bounds the questions to Kafka about all taps, so that status still answers in an outage.
	lagTimeout = 4 * time.Second
	// parallelTaps is how many taps are measured at once.
	parallelTaps = 8
)

// Lag is what waits for a stage.
type Lag struct {
	Stage   string  `json:"stage"`
	Records int64   `json:"records" doc:"Messages for check, checked messages for merge, and commits for later stages"`
	Seconds float64 `json:"seconds" doc:"The age of the oldest message that waits"`
	Done    int64   `json:"done" doc:"How far the stage has come, in the unit of records. Its growth is the stage's rate"`
}

// lags measures a tap from outside its workers, so it is right while they are down.
func (s *Server) lags(ctx context.Context, tap control.Tap) ([]Lag, error) {
	first, err := check.Lag(ctx, s.Env, tap)
	if err != nil {
		return nil, err
	}
	checked := first.Arrived - first.Check.Records
	lags := []Lag{
		{check.Name, first.Check.Records, first.Check.Seconds, checked},
		{merge.Name, first.Merge.Records, first.Merge.Seconds, checked - first.Merge.Records},
	}
	for _, f := range followers {
		behind, err := f.behind(ctx, s.Env, tap)
		if err != nil {
			return nil, err
		}
		lags = append(lags, Lag{Stage: f.stage, Records: behind, Done: max(tap.CommitSeq-behind, 0)})
	}
	return lags, nil
}

// measure has the lags of each tap. They are nil where Kafka or the database did not tell in time.
func (s *Server) measure(ctx context.Context, taps []control.Tap) [][]Lag {
	ctx, cancel := context.WithTimeout(ctx, lagTimeout)
	defer cancel()
	lags := make([][]Lag, len(taps))
	var group errgroup.Group
	group.SetLimit(parallelTaps)
	for i, tap := range taps {
		group.Go(func() (err error) {
			lags[i], err = s.lags(ctx, tap)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		s.Log.Warn("could not measure lag", zap.Error(err))
	}
	return lags
}

// gather gives the process's metrics, after it has measured the lag and the state of every tap. Doing
// that only for a scrape costs an idle server nothing.
func (s *Server) gather(ctx context.Context) ([]*dto.MetricFamily, error) {
	s.scraping.Lock()
	defer s.scraping.Unlock()
	m := s.Metrics
	m.LagRecords.Reset()
	m.LagSeconds.Reset()
	m.Stopped.Reset()
	taps, err := s.DB.Taps(ctx)
	if err != nil {
		s.Log.Warn("could not read the taps", zap.Error(err)) // the other metrics matter most in an outage
	}
	for i, lags := range s.measure(ctx, taps) {
		s.setGauges(taps[i], lags)
	}
	return m.Registry.Gather()
}

// setGauges leaves out the lag of a disabled tap, which no alert or autoscaler should act on.
func (s *Server) setGauges(tap control.Tap, lags []Lag) {
	stopped := s.Metrics.Stopped.WithLabelValues(tap.Label())
	if !tap.Enabled {
		return
	}
	if tap.Stopped != "" {
		stopped.Set(1)
	}
	for _, lag := range lags {
		s.Metrics.LagRecords.WithLabelValues(lag.Stage, tap.Label()).Set(float64(lag.Records))
		s.Metrics.LagSeconds.WithLabelValues(lag.Stage, tap.Label()).Set(lag.Seconds)
	}
}
