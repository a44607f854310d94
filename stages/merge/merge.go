// Package merge is the stage that merges checked batches into tables: a consumer group whose units
// are the shards of taps.
package merge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/limits"
	"github.com/taplake/taplake/pipeline/runtime/worker"
	"github.com/taplake/taplake/sinks/iceberg"
	"github.com/taplake/taplake/sinks/keyindex"
	"github.com/taplake/taplake/sinks/shard"
)

// Name is the stage's name in groups, logs and metrics.
const Name = "merge"

// DefaultCommitEvery is the default of Options.CommitEvery.
const DefaultCommitEvery = 5 * time.Second

// drainTimeout is how long a shard that is asked to stop may take over its last commit.
const drainTimeout = 25 * time.Second

// tailBytes is how much of a key log a shard keeps in the database: about 400 keys. Each commit writes all of it again.
const tailBytes = 24 << 10

// turns is what the shards of a process queue for.
type turns struct {
	batches, commits *worker.Turns
	deadlines        *calendar
}

// Options tune the stage.
type Options struct {
	// CommitEvery is the longest that a record is held before it is committed.
	CommitEvery time.Duration
	// Dir is where key indexes spill. Nothing in it is needed: it only makes a restart faster.
	Dir string
	// IndexBytes is the memory for key indexes. The default is limits.IndexBytes.
	IndexBytes int64
}

// Run merges this worker's share of all shards until ctx ends, and then commits what it holds.
func Run(ctx context.Context, env *worker.Env, lake *iceberg.Lake, o Options) error {
	indexes := keyindex.NewPool(o.Dir, cmp.Or(o.IndexBytes, limits.IndexBytes))
	defer indexes.Close()
	indexes.TailBytes = tailBytes
	turns := turns{newTurns(), newCommitTurns(), new(calendar)}
	var erasing sync.WaitGroup
	defer erasing.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	erasing.Go(func() { dormant{env, lake, indexes}.run(ctx) })
	return worker.RunGroup(ctx, env, worker.Group{
		Name: Name, Units: worker.Shards,
		Run: func(ctx context.Context, tap control.Tap, number int) error {
			config := shard.Config{Lake: lake, Indexes: indexes, Tap: tap, Number: number}
			return sortError(tap, runShard(ctx, env, turns, config, cmp.Or(o.CommitEvery, DefaultCommitEvery)))
		},
	})
}

// sortError picks what happens next. The group opens the shard again unless the tap is stopped.
func sortError(tap control.Tap, err error) error {
	switch {
	case errors.Is(err, control.ErrFenced), errors.Is(err, errPlanChanged):
		return nil
	case errors.Is(err, iceberg.ErrForeignSnapshot), errors.Is(err, keyindex.ErrLogLost):
		return worker.Stop(fmt.Sprintf("%v; run `taplake rebuild request %s.%s` and approve it", err, tap.Connection, tap.Name))
	}
	return err
}

// errPlanChanged says that a table left the plan while its shard was open.
var errPlanChanged = errors.New("the plan has changed")

func runShard(ctx context.Context, env *worker.Env, turns turns, config shard.Config, every time.Duration) error {
	notices, unsubscribe := env.Notices.Subscribe(config.Tap.ID, worker.Flush, worker.Confirmed, worker.Erasing, worker.Changed)
	defer unsubscribe()
	current, err := env.DB.Taps.Get(ctx, config.Tap.ID)
	if err != nil || current.Generation != config.Tap.Generation {
		return err
	}
	config.Tap = current
	opened, err := shard.Open(ctx, config)
	if err != nil && current.ErasuresAt > 0 {
		return noteFailure(ctx, env, current.ID, err)
	} else if err != nil {
		return err
	}
	// A commit outlives ctx, so that a shard that moves hands over all that it has taken.
	work, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(drainTimeout, cancel) })()

	c := newConsumer(env, turns, opened, every)
	defer c.close()
	if err = c.run(work, ctx.Done(), notices); err == nil {
		return opened.Park()
	}
	if now, _ := env.DB.Taps.Get(work, current.ID); errors.Is(err, control.ErrNotFound) && now.PlanVersion != current.PlanVersion {
		err = errPlanChanged
	}
	return errors.Join(err, opened.Close())
}
