package api

import (
	"context"
	"time"

	"github.com/taplake/taplake/api/health"
	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/stages/check"
	"github.com/taplake/taplake/stages/merge"
	"github.com/taplake/taplake/stages/sync"
)

// judge fills in the problems of a status that is otherwise complete. Its facts have the tap's shards and held loads.
func (c *Call) judge(s *TapStatus, f health.Facts) (err error) {
	const latestLoads = 20
	f.Now = time.Now()
	for _, lag := range s.Lag {
		f.Backlogs = append(f.Backlogs, health.Backlog{
			Stage: lag.Stage, Waiting: lag.Records > 0, Age: seconds(lag.Seconds), AfterMerge: lag.Stage != check.Name && lag.Stage != merge.Name,
		})
	}
	for _, m := range s.Mirrors {
		f.Mirrors = append(f.Mirrors, health.Mirror{Name: m.Name, Problem: m.Problem, Lag: seconds(m.LagSeconds)})
	}
	if e := s.Embeddings; e != nil && e.FailingSince != nil {
		f.Embeddings, f.EmbeddingsSince = e.Problem, *e.FailingSince
	}
	if f.Rebuilds, err = c.DB.Rebuilds.OfTap(c, f.Tap.ID); err != nil {
		return err
	}
	if f.Loads, err = c.DB.Loads.List(c, f.Tap, control.LoadFilter{Newest: latestLoads}); err != nil {
		return err
	}
	f.Syncs, err = c.syncsThatCount(f.Tap)
	s.Problems = health.Of(f)
	return err
}

func seconds(n float64) time.Duration { return time.Duration(n * float64(time.Second)) }

// syncsThatCount has none of a tap that is no longer synced, for which no later one would make up.
func (c *Call) syncsThatCount(tap control.Tap) ([]control.Sync, error) {
	if last, err := c.DB.Syncs.Last(c, tap.ID); err != nil || last.Number == 0 || last.State == control.SyncDone || tap.Attached {
		return nil, err
	}
	_, p, err := sync.Declarations(c, c.DB, tap.ConnectionID)
	if err != nil {
		return nil, err
	}
	if declared := p.Tap(tap.Name); declared == nil || len(declared.TransportOptions) == 0 {
		return nil, nil
	}
	return c.DB.Syncs.List(c, tap.ID)
}

// setProblems gives the metrics the verdict that status would, on taps that are in the order of their workspaces.
func (s *Server) setProblems(ctx context.Context, taps []control.Tap, lags [][]Lag) error {
	s.Metrics.Problems.Reset()
	s.Metrics.Attention.Reset()
	for len(taps) > 0 {
		n := 1
		for n < len(taps) && taps[n].Workspace == taps[0].Workspace {
			n++
		}
		c := &Call{Context: ctx, Server: s, Workspace: taps[0].Workspace}
		standings, err := s.DB.Derived.Standings(ctx, c.Workspace)
		if err != nil {
			return err
		}
		statuses, err := c.statusesOf(mapped(taps[:n], func(t control.Tap) listedTap { return listedTap{Tap: t} }), lags, standings)
		if err != nil {
			return err
		}
		for i, status := range statuses {
			s.Metrics.Attention.WithLabelValues(taps[i].Label()).Set(float64(min(len(status.Problems), 1)))
			for _, p := range status.Problems {
				s.Metrics.Problems.WithLabelValues(taps[i].Label(), string(p.Cause)).Set(1)
			}
		}
		taps, lags = taps[n:], lags[n:]
	}
	return nil
}
