// Package purge sees an erasure's bytes out, once the shards have deleted its rows. It is no stage of its own, but runs
// beside the sweeper, and any number may run at once.
//
// Each part of a purge waits until nothing needs the bytes, which makes it dead, and then for one grace period, so that no
// query fails and a backup of the database can still be restored. The sweeper ends the parts that are files, and this
// package the others. Every step may be repeated, and what comes next is in the database.
package purge

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/runtime/worker"
	"github.com/taplake/taplake/sinks/erasure"
	"github.com/taplake/taplake/sinks/iceberg/sweep"
)

// These shares of the grace period add up to less than the half that an erasure has beyond it.
const (
	// looksPerGrace is how often a purge that waits for another stage is looked at, within these bounds.
	looksPerGrace         = 32
	leastPause, mostPause = 50 * time.Millisecond, 5 * time.Second
	// segmentsPerGrace gives the default grace period segments of four hours, the least that some managed clusters take.
	segmentsPerGrace = 6
	// latersPerGrace is how often the topics of a tap that keeps dropping records are purged.
	latersPerGrace = 4
)

// stepTimeout bounds a step, and so how long a worker that dies keeps its purge from the others.
const stepTimeout = time.Minute

// Purger takes purges through their steps.
type Purger struct {
	*worker.Env
	// Sweeper has the grace period, which must be set.
	Sweeper sweep.Sweeper
}

// Run purges and sweeps until ctx ends.
func (p Purger) Run(ctx context.Context) {
	wake, swept := make(chan struct{}, 1), make(chan struct{})
	defer func() { <-swept }()
	p.Sweeper.Wake = wake
	go func() {
		defer close(swept)
		p.Sweeper.Run(ctx)
	}()
	var laterAt time.Time
	for failing := false; worker.Sleep(ctx, p.pause()); {
		now := time.Now()
		var err error
		if now.Sub(laterAt) >= p.Sweeper.Grace/looksPerGrace {
			laterAt, err = now, p.DB.Update(ctx, func(tx control.Store) error {
				return tx.Purges.StartForLater(ctx, now, now.Add(-p.Sweeper.Grace/latersPerGrace))
			})
		}
		ripe, failures := p.round(ctx, now)
		if ripe && len(wake) == 0 {
			wake <- struct{}{}
		}
		if err = errors.Join(err, failures); err != nil && !failing && ctx.Err() == nil {
			p.Log.Warn("could not go on with an erasure's bytes, and will try again", zap.Error(err))
		}
		failing = err != nil
	}
}

func (p Purger) pause() time.Duration {
	return min(max(p.Sweeper.Grace/looksPerGrace, leastPause), mostPause)
}

// round gives each purge that is due a step, and reports whether any waits only for the sweeper now.
func (p Purger) round(ctx context.Context, now time.Time) (ripe bool, failures error) {
	due, failures := p.DB.Purges.Due(ctx, now)
	died := false
	for _, purge := range due {
		if isFiles(purge) && purge.DeadAt > 0 {
			ripe = true
			continue
		}
		purge, err := p.step(ctx, purge)
		died, failures = died || isFiles(purge) && purge.DeadAt > 0, errors.Join(failures, err)
	}
	if died { // the grace period begins now, and not at the sweeper's next checkpoint
		failures = errors.Join(failures, p.Sweeper.Checkpoint(ctx, time.Now()))
	}
	return ripe, failures
}

func isFiles(p control.Purge) bool {
	return p.Part == control.PurgeTables || p.Part == control.PurgeDerived
}

// step is one go at one purge. It changes the purge, and says why that is not further.
type step struct {
	Purger
	*control.Purge
	now, due time.Time
	// tap has only its ID and workspace if it was dropped.
	tap              control.Tap
	retired, dropped bool
}

func (p Purger) step(ctx context.Context, listed control.Purge) (purge control.Purge, err error) {
	now := time.Now()
	err = p.DB.Update(ctx, func(tx control.Store) (err error) {
		purge, err = tx.Purges.Take(ctx, listed, now, now.Add(stepTimeout))
		return err
	})
	if errors.Is(err, control.ErrNotFound) {
		return listed, nil // another worker has it
	} else if err != nil {
		return listed, err
	}
	s := &step{Purger: p, Purge: &purge, now: now, due: now}
	working, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	if s.Waiting, err = s.run(working); err != nil {
		s.Waiting = fmt.Sprintf("the last try at the %s failed: %v", purge.Part, err)
	}
	// A worker that stops hands the purge over at once.
	saving, cancel := context.WithTimeout(context.WithoutCancel(ctx), mostPause)
	defer cancel()
	return purge, errors.Join(err, p.DB.Update(saving, func(tx control.Store) error { return tx.Purges.Save(saving, purge, s.due) }))
}

func (s *step) run(ctx context.Context) (waiting string, err error) {
	if err := s.DB.View(ctx, func(db control.Store) error { return s.findTap(ctx, db) }); err != nil {
		return "", err
	}
	switch s.Part {
	case control.PurgeTables:
		return s.tables(ctx)
	case control.PurgeDerived:
		return s.derived(ctx)
	case control.PurgeTopics:
		return s.topics(ctx)
	default:
		return s.database(ctx)
	}
}

func (s *step) findTap(ctx context.Context, db control.Store) (err error) {
	if s.tap, s.retired, err = erasure.TapOf(ctx, db, s.TapID); errors.Is(err, control.ErrNotFound) {
		s.tap, s.dropped, err = control.Tap{ID: s.TapID, Workspace: s.Workspace}, true, nil
	}
	return err
}

// die begins the grace period.
func (s *step) die() {
	now := time.Now()
	s.DeadAt, s.due = now.UnixMilli(), now.Add(s.Sweeper.Grace)
}
