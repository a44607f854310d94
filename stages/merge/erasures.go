package merge

import (
	"context"
	"errors"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/runtime/worker"
	"github.com/taplake/taplake/sinks/erasure"
	"github.com/taplake/taplake/sinks/iceberg"
	"github.com/taplake/taplake/sinks/keyindex"
	"github.com/taplake/taplake/sinks/shard"
)

// erase has the shard do its part of the tap's pending erasures.
func (c *consumer) erase(ctx context.Context) error {
	return noteFailure(ctx, c.env, c.shard.Tap.ID, c.shard.Erase(ctx))
}

// eraseIfDue is erase for when no notice has said so. It costs a tap that has had no erasure nothing.
func (c *consumer) eraseIfDue(ctx context.Context) error {
	if tap, _ := c.env.Taps.Get(c.shard.Tap.ID); !c.shard.ErasureDue(tap.ErasuresAt) {
		return nil
	}
	return c.erase(ctx)
}

// noteFailure tells whoever waits for a tap's erasures why they do not end. That also lets a rebuild mend the tap.
func noteFailure(ctx context.Context, env *worker.Env, tapID string, err error) error {
	if err == nil || ctx.Err() != nil || errors.Is(err, control.ErrFenced) {
		return err
	}
	return errors.Join(err, env.DB.Erasures.NoteFailure(ctx, tapID, err.Error()))
}

// dormant erases for the taps whose shards no consumer holds: those that are disabled, stopped or retired. A retired tap
// is in no group's view, so the workers share these out through a lease. Should a tap start to run meanwhile, its consumer
// fences this off, and takes over whatever is left.
type dormant struct {
	*worker.Env
	lake    *iceberg.Lake
	indexes *keyindex.Pool
}

func (d dormant) run(ctx context.Context) {
	notices, unsubscribe := d.Notices.Subscribe("", worker.Erasing)
	defer unsubscribe()
	for tick := time.Tick(d.Poll); ctx.Err() == nil; worker.Await(ctx, notices, nil, tick, nil) {
		tapIDs, err := d.DB.Erasures.Dormant(ctx)
		for _, id := range tapIDs {
			err = errors.Join(err, noteFailure(ctx, d.Env, id, d.attend(ctx, id)))
		}
		if err = errors.Join(err, erasure.DiscardIndexes(ctx, d.DB, d.indexes)); err != nil && ctx.Err() == nil {
			d.Log.Warn("could not finish an erasure, and will try again", zap.Error(err))
		}
	}
}

func (d dormant) attend(ctx context.Context, tapID string) error {
	config := shard.Config{Lake: d.lake, Indexes: d.indexes}
	var err error
	if config.Tap, config.Retired, err = erasure.TapOf(ctx, d.DB.Store, tapID); errors.Is(err, control.ErrNotFound) {
		return nil // it was dropped
	} else if err != nil {
		return err
	}
	pending, err := d.DB.Erasures.Pending(ctx, tapID)
	if err != nil {
		return err
	}
	if purging, err := d.purging(ctx, config.Tap); err != nil || len(pending) == 0 && !purging {
		return err
	}
	return d.leased(ctx, tapID, func(ctx context.Context) error {
		if len(pending) > 0 { // in every shard first, since somebody waits for that
			if err := d.eachShard(ctx, config, d.erase); err != nil {
				return err
			}
		}
		return d.eachShard(ctx, config, func(ctx context.Context, s *shard.Shard) error { return s.FinishPurge(ctx) })
	})
}

// purging reports whether a purge waits for a tap's shards to copy their files.
func (d dormant) purging(ctx context.Context, tap control.Tap) (bool, error) {
	const stepAtMost = time.Hour // a purge is not due while a worker has it
	purges, err := d.DB.Purges.Due(ctx, time.Now().Add(stepAtMost))
	if !slices.ContainsFunc(purges, func(p control.Purge) bool { return p.TapID == tap.ID && p.Part == control.PurgeTables && p.DeadAt == 0 }) {
		return false, err
	}
	return erasure.Copying(ctx, d.lake, tap)
}

func (d dormant) erase(ctx context.Context, s *shard.Shard) error {
	if err := s.Erase(ctx); err != nil || !s.Dirty() {
		return err
	}
	return s.Commit(ctx)
}

func (d dormant) eachShard(ctx context.Context, config shard.Config, do func(context.Context, *shard.Shard) error) error {
	for config.Number = range config.Tap.Shards {
		if now, err := d.DB.Taps.Get(ctx, config.Tap.ID); err == nil && now.Running() {
			return nil
		}
		s, err := shard.Open(ctx, config)
		if err != nil {
			return err
		}
		if err := errors.Join(do(ctx, s), s.Close()); err != nil {
			return err
		}
		d.Notices.Send(ctx, worker.Notice{Kind: worker.Committed, TapID: config.Tap.ID, Workspace: config.Tap.Workspace})
	}
	return nil
}

// leased runs work unless another worker has the tap's lease, and ends it if the lease is lost.
func (d dormant) leased(ctx context.Context, tapID string, work func(context.Context) error) error {
	until := time.Now().Add(d.SessionTimeout)
	if held, err := d.DB.Erasures.Lease(ctx, tapID, time.Now(), until); !held {
		return err
	}
	leased, lose := context.WithCancel(ctx)
	defer lose()
	done := make(chan error, 1)
	go func() { done <- work(leased) }()
	for tick := time.Tick(d.SessionTimeout / 3); ; {
		select {
		case err := <-done:
			if leased.Err() != nil {
				err = nil
			}
			_, released := d.DB.Erasures.Lease(context.WithoutCancel(ctx), tapID, until, time.UnixMilli(0))
			return errors.Join(err, released)
		case <-tick:
			next := time.Now().Add(d.SessionTimeout)
			if held, _ := d.DB.Erasures.Lease(ctx, tapID, until, next); held {
				until = next
			} else {
				lose()
			}
		}
	}
}
