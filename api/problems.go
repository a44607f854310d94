package api

import (
	"context"
	"errors"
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
	f.Now, f.Usual = time.Now(), DefaultWorkspace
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

// setStatuses gives the metrics what status would show, of taps that are in the order of their workspaces.
// A workspace that cannot be read leaves the others their figures.
func (s *Server) setStatuses(ctx context.Context, taps []control.Tap, lags [][]Lag, mirrors []surveyedMirror) error {
	removed, err := s.backlogsOfRemoved(ctx, func(control.Tap) bool { return true })
	for _, tap := range removed {
		s.setVerdict(tap.Tap, health.Of(health.Facts{Tap: tap.Tap, Removed: true}))
	}
	for len(taps) > 0 {
		n := 1
		for n < len(taps) && taps[n].Workspace == taps[0].Workspace {
			n++
		}
		c := &Call{Context: ctx, Server: s, Workspace: taps[0].Workspace}
		err = errors.Join(err, c.setWorkspaceStatuses(taps[:n], lags[:n], mirrors))
		taps, lags = taps[n:], lags[n:]
	}
	return err
}

func (c *Call) setWorkspaceStatuses(taps []control.Tap, lags [][]Lag, mirrors []surveyedMirror) error {
	standings, err := c.DB.Derived.Standings(c, c.Workspace)
	if err != nil {
		return err
	}
	for _, tap := range taps { // a disabled tap's access expires like any other's
		if standing := standings[tap.ID]; standing.ExpiresAt != 0 {
			c.Metrics.Staleness.WithLabelValues(tap.Label()).Set(standing.Staleness(time.Now()))
		}
	}
	statuses, err := c.statusesOf(mapped(taps, func(t control.Tap) listedTap { return listedTap{Tap: t} }), lags, standings, mirrors)
	if err != nil {
		return err
	}
	for i, status := range statuses {
		c.setVerdict(taps[i], status.Problems)
		c.setEmbeddingGauges(taps[i], status.Embeddings)
	}
	return nil
}

func (s *Server) setVerdict(tap control.Tap, problems []health.Problem) {
	s.Metrics.Attention.WithLabelValues(tap.Label()).Set(float64(min(len(problems), 1)))
	for _, p := range problems {
		s.Metrics.Problems.WithLabelValues(tap.Label(), string(p.Cause)).Set(1)
	}
}
