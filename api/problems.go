package api

import (
	"context"
	"time"

	"github.com/taplake/taplake/api/health"
	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/spec/plugin"
	"github.com/taplake/taplake/stages/check"
	"github.com/taplake/taplake/stages/merge"
	"github.com/taplake/taplake/stages/sync"
)

// judge fills in the problems of a status that is otherwise complete. Its facts have the tap's shards and held loads.
// plugins keeps what it has parsed for the next tap, by the ID of the connection.
func (c *Call) judge(s *TapStatus, f health.Facts, plugins map[string]*plugin.Plugin) (err error) {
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
	if err := c.addRulings(f.Tap, s.HeldLoads); err != nil {
		return err
	}
	f.Rulings = map[int64]control.Ruling{}
	for _, load := range s.HeldLoads {
		f.Rulings[load.Load] = load.Ruling
	}
	if f.Rebuilds, err = c.DB.Rebuilds.OfTap(c, f.Tap.ID); err != nil {
		return err
	}
	if f.Loads, err = c.DB.Loads.List(c, f.Tap, control.LoadFilter{Newest: latestLoads}); err != nil {
		return err
	}
	err = c.addSyncs(&f, plugins)
	s.Problems = health.Of(f)
	return err
}

func seconds(n float64) time.Duration { return time.Duration(n * float64(time.Second)) }

// addSyncs gives none to a tap that is no longer synced, for which no later one would make up.
func (c *Call) addSyncs(f *health.Facts, plugins map[string]*plugin.Plugin) error {
	last, err := c.DB.Syncs.Last(c, f.Tap.ID)
	justWorked := last.State == control.SyncDone && f.Now.Sub(time.UnixMilli(last.SeenAt)) < health.SyncPatience
	if err != nil || last.Number == 0 || justWorked || f.Tap.Attached {
		return err
	}
	id := f.Tap.ConnectionID
	if plugins[id] == nil {
		if _, plugins[id], err = sync.Declarations(c, c.DB, id); err != nil {
			return err
		}
	}
	if declared := plugins[id].Tap(f.Tap.Name); declared != nil && len(declared.TransportOptions) > 0 {
		f.SyncEvery = time.Duration(declared.Sync.Every)
		f.Syncs, err = c.DB.Syncs.List(c, f.Tap.ID)
	}
	return err
}

// setProblems gives the metrics the verdict that status would, on taps that are in the order of their workspaces.
func (s *Server) setProblems(ctx context.Context, taps []control.Tap, lags [][]Lag) error {
	s.Metrics.Problems.Reset()
	s.Metrics.Attention.Reset()
	removed, err := s.backlogsOfRemoved(ctx, func(control.Tap) bool { return true })
	if err != nil {
		return err
	}
	for _, tap := range removed {
		s.setVerdict(tap.Tap, health.Of(health.Facts{Tap: tap.Tap, Removed: true}))
	}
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
			s.setVerdict(taps[i], status.Problems)
		}
		taps, lags = taps[n:], lags[n:]
	}
	return nil
}

func (s *Server) setVerdict(tap control.Tap, problems []health.Problem) {
	s.Metrics.Attention.WithLabelValues(tap.Label()).Set(float64(min(len(problems), 1)))
	for _, p := range problems {
		s.Metrics.Problems.WithLabelValues(tap.Label(), string(p.Cause)).Set(1)
	}
}
