// Package sweep deletes the files that no table needs any more.
//
// A file is dead when no table's metadata reaches it and no writer can still commit it. Death is
// final, so there is no need to note when each file died, which would be millions of rows a day.
// A few times in each grace period the sweeper stores a checkpoint: every table's metadata location,
// every writer's epoch and file floor, and the end of every commit log, from one read of the database.
// Once a checkpoint is older than the grace period, whatever was dead in it has been dead for that
// long. It is deleted if it is also dead now, and derive and publish have passed the checkpoint.
//
// A version that a mirror has pinned counts as current. It is pinned while it still is, so nothing comes back to life.
//
// What a checkpoint reaches is deleted only through a later checkpoint, so it is still there to be read
// when its turn comes. Sweepers need no lock; a lease only keeps them from repeating each other's work.
//
// The sweeper enters only folders that this database has given to a table, and takes from state/ only
// the files of this database's writers. So an empty database, or another one, deletes nothing.
package sweep

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/data/compress"
	"github.com/taplake/taplake/sinks/iceberg"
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
	// Wake, if set, has Run look for a ripe checkpoint at once.
	Wake <-chan struct{}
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
	if err := s.Renumber(ctx); err != nil && ctx.Err() == nil {
		s.Log.Warn("some tables keep the name of their metadata until their next commit", zap.Error(err))
	}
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
		case <-s.Wake:
		}
	}
}

// Step takes a checkpoint if one is due, and sweeps by the latest that has outlived the grace period.
// With neither to do, it costs one query.
func (s Sweeper) Step(ctx context.Context, now time.Time) (Result, error) {
	times, err := s.DB.Sweeps.CheckpointTimes(ctx)
	if err != nil {
		return Result{}, err
	}
	if len(times) == 0 || now.Sub(time.UnixMilli(slices.Max(times))) >= s.grace()/checkpointsPerGrace {
		if err := s.Checkpoint(ctx, now); err != nil {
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
	if err := s.DB.Sweeps.DropCheckpoints(ctx, takenAt-1); err != nil {
		return Result{}, err
	}
	body, err := s.DB.Sweeps.LeaseCheckpoint(ctx, takenAt, now.UnixMilli(), now.Add(lease).UnixMilli())
	if errors.Is(err, control.ErrNotFound) {
		return Result{}, nil
	}
	if err != nil {
		return Result{}, err
	}
	current := sweep{Sweeper: s, takenAt: time.UnixMilli(takenAt), at: now}
	err = current.run(ctx, body)
	if ctx.Err() != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), releaseTimeout)
		defer cancel()
		return current.deleted, errors.Join(err, s.DB.Sweeps.ReleaseCheckpoint(ctx, takenAt))
	}
	// After a failure too: all that is dead in this checkpoint is dead in the next.
	return current.deleted, errors.Join(err, s.DB.Sweeps.DropCheckpoints(ctx, takenAt))
}

const checkpointVersion = 1

// checkpoint is all that decides which files are dead, at one moment.
type checkpoint struct {
	Version int `json:"version"`
	// Tables has the metadata files in each folder that are current, or that a mirror may point to.
	Tables  map[string][]string `json:"tables"`
	Writers map[string]writer   `json:"writers"`
	// Commits has the last entry of each tap's commit log, by tap ID.
	Commits map[string]int64 `json:"commits"`
	// Purges has the keys of the purges that wait only for the sweep.
	Purges []string `json:"purges,omitempty"`

	unnoted []string // the metadata of tables whose folders the database does not list yet
}

type writer struct {
	Epoch int64    `json:"epoch"`
	Floor int64    `json:"floor"`
	State []string `json:"state,omitempty"`
	// Opaque says that its State could not be read, so all its state files must stay.
	Opaque bool `json:"opaque,omitempty"`
}

// Checkpoint takes a checkpoint, so that what is dead now goes one grace period from now.
func (s Sweeper) Checkpoint(ctx context.Context, now time.Time) error {
	c, err := s.observe(ctx)
	if err != nil {
		return err
	}
	for _, metadata := range c.unnoted {
		if err := s.DB.Sweeps.NoteLocation(ctx, metadata); err != nil {
			return err
		}
	}
	body, err := json.Marshal(c)
	if err != nil {
		return err
	}
	return s.DB.Sweeps.AddCheckpoint(ctx, now.UnixMilli(), compress.Zstd(nil, body))
}

func parseCheckpoint(body []byte) (c checkpoint, err error) {
	if body, err = compress.Unzstd(nil, body); err == nil {
		err = json.Unmarshal(body, &c)
	}
	if err == nil && c.Version != checkpointVersion {
		err = fmt.Errorf("it has format %d, and this taplake reads %d", c.Version, checkpointVersion)
	}
	if err != nil {
		return checkpoint{}, fmt.Errorf("read a checkpoint: %w", err)
	}
	return c, nil
}

// observe reads the present.
func (s Sweeper) observe(ctx context.Context) (checkpoint, error) {
	c := checkpoint{Version: checkpointVersion, Tables: map[string][]string{}, Writers: map[string]writer{}, Commits: map[string]int64{}}
	var writers []control.Writer
	err := s.DB.View(ctx, func(db control.Store) (err error) {
		if err := c.readTables(ctx, db); err != nil {
			return err
		}
		if err := c.readPurges(ctx, db); err != nil {
			return err
		}
		if writers, err = db.Writers.List(ctx); err != nil {
			return err
		}
		taps, err := db.Taps.All(ctx)
		for _, tap := range taps {
			c.Commits[tap.ID] = tap.CommitSeq
		}
		return err
	})
	for _, w := range writers {
		state, err := iceberg.StateFiles(w)
		c.Writers[w.ID] = writer{Epoch: w.Epoch, Floor: w.FileFloor, State: state, Opaque: err != nil}
	}
	return c, err
}

func (c *checkpoint) readTables(ctx context.Context, db control.Store) error {
	locations, err := db.Sweeps.Locations(ctx)
	if err != nil {
		return err
	}
	for _, location := range locations {
		c.Tables[location.Path] = nil
	}
	current, err := db.Sweeps.InUse(ctx, "")
	for _, metadata := range current {
		location := control.TableLocation(metadata)
		if _, noted := c.Tables[location]; !noted {
			c.unnoted = append(c.unnoted, metadata)
		}
		c.Tables[location] = append(c.Tables[location], metadata)
	}
	return err
}

// mayCommit reports whether the file's writer may still commit it.
func (c *checkpoint) mayCommit(name iceberg.FileName) bool {
	w, known := c.Writers[name.Writer]
	return known && (name.Epoch > w.Epoch || name.Epoch == w.Epoch && name.Number >= w.Floor)
}

// epochs changes whenever a writer is taken over, and so may have left files behind.
func (c *checkpoint) epochs() (sum int64) {
	for _, w := range c.Writers {
		sum += w.Epoch
	}
	return sum
}
