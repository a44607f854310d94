// Package sweep deletes the files that no table needs any more.
//
// A file is dead when no table's metadata reaches it and no writer can still commit it. Death is
// final, so there is no need to note when each file died, which would be millions of rows a day.
// A few times in each grace period the sweeper stores a checkpoint: every table's metadata location,
// every writer's epoch and file floor, and the end of every commit log, from one read of the database.
// Once a checkpoint is older than the grace period, whatever was dead in it has been dead for that
// long. It is deleted if it is also dead now, and derive and publish have passed the checkpoint.
//
// What a checkpoint reaches is deleted only through a later checkpoint, so it is still there to be read
// when its turn comes. Sweepers need no lock; a lease only keeps them from repeating each other's work.
//
// The sweeper enters only folders that this database has given to a table, and takes from state/ only
// the files of this database's writers. So an empty database, or another one, deletes nothing.
package sweep

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/sinks/objects"
)

// DefaultGrace is how long a dead file is kept, unless the operator says otherwise.
const DefaultGrace = 24 * time.Hour

const (
	// checkpointsPerGrace trades listings for space: a dead file stays for up to one such share longer.
	checkpointsPerGrace = 4
	minTick             = time.Second
	maxTick             = 10 * time.Minute
	lease               = 30 * time.Minute
	releaseTimeout      = 2 * time.Second
)

// Sweeper sweeps one warehouse. Any number may run at once.
type Sweeper struct {
	DB      *control.DB
	Objects objects.Store
	Log     *zap.Logger
	// Grace is how long a dead file is kept; zero means DefaultGrace. It must be longer than any query
	// runs, and than the age of any database backup that may be restored.
	Grace time.Duration
}

// Result counts what was deleted.
type Result struct{ Files, Bytes int64 }

func (s Sweeper) grace() time.Duration {
	if s.Grace <= 0 {
		return DefaultGrace
	}
	return s.Grace
}

// Run sweeps until ctx ends. A failure is logged, and what it left is swept later.
func (s Sweeper) Run(ctx context.Context) {
	ticker := time.NewTicker(min(maxTick, max(minTick, s.grace()/checkpointsPerGrace/2)))
	defer ticker.Stop()
	for {
		result, err := s.Step(ctx, time.Now())
		if result.Files > 0 {
			s.Log.Info("deleted files that no table needs", zap.Int64("files", result.Files), zap.Int64("bytes", result.Bytes))
		}
		if err != nil && ctx.Err() == nil {
			s.Log.Warn("unused files were left for the next sweep", zap.Error(err))
		}
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
	}
}

// Step takes a checkpoint if one is due, and sweeps by the latest that has outlived the grace period.
// With neither to do, it costs one query.
func (s Sweeper) Step(ctx context.Context, now time.Time) (Result, error) {
	times, err := s.DB.CheckpointTimes(ctx)
	if err != nil {
		return Result{}, err
	}
	if len(times) == 0 || now.Sub(time.UnixMilli(slices.Max(times))) >= s.grace()/checkpointsPerGrace {
		if err := s.takeCheckpoint(ctx, now); err != nil {
			return Result{}, fmt.Errorf("take a checkpoint: %w", err)
		}
	}
	ripe, _ := slices.BinarySearch(times, now.Add(-s.grace()).UnixMilli()+1)
	if ripe == 0 {
		return Result{}, nil
	}
	return s.sweepBy(ctx, times[ripe-1], now)
}

func (s Sweeper) sweepBy(ctx context.Context, takenAt int64, now time.Time) (Result, error) {
	// Older checkpoints go first, because this sweep deletes what they reach.
	if err := s.DB.DropCheckpoints(ctx, takenAt-1); err != nil {
		return Result{}, err
	}
	body, err := s.DB.LeaseCheckpoint(ctx, takenAt, now.UnixMilli(), now.Add(lease).UnixMilli())
	if errors.Is(err, control.ErrNotFound) {
		return Result{}, nil
	}
	if err != nil {
		return Result{}, err
	}
	p := pass{Sweeper: s, takenAt: time.UnixMilli(takenAt)}
	err = p.run(ctx, body)
	if ctx.Err() != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), releaseTimeout)
		defer cancel()
		return p.deleted, errors.Join(err, s.DB.ReleaseCheckpoint(ctx, takenAt))
	}
	// After a failure too: all that is dead in this checkpoint is dead in the next.
	return p.deleted, errors.Join(err, s.DB.DropCheckpoints(ctx, takenAt))
}
