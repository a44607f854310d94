package merge

import (
	"context"
	"strconv"
	"time"

	"github.com/taplake/taplake/pipeline/worker"
	"github.com/taplake/taplake/stages/merge/shard"
)

// upkeepEvery is how often a shard looks for what no notice told it, and tidies up if it is idle.
const upkeepEvery = 10 * time.Second

// consumer feeds one shard from its partition of the checked topic, and commits it.
type consumer struct {
	env      *worker.Env
	shard    *shard.Shard
	schedule schedule
	feed     *feed

	rewoundAt time.Time
	// busy says that the last batch was part of a backlog, and fed that one came since the last upkeep.
	busy, fed bool
}

func newConsumer(env *worker.Env, turns *worker.Turns, s *shard.Shard, every time.Duration) *consumer {
	return &consumer{
		env: env, shard: s, schedule: schedule{every: every},
		feed: startFeed(env.Bus, turns, s.Tap.CheckedTopic, s.Number, s.Progress().CheckedOffset),
	}
}

func (c *consumer) close() {
	c.feed.close()
	c.env.Metrics.IndexKeys.DeleteLabelValues(c.labels()...)
	c.env.Metrics.IndexBytes.DeleteLabelValues(c.labels()...)
}

func (c *consumer) labels() []string {
	return []string{c.shard.Tap.Label(), strconv.Itoa(c.shard.Number)}
}

// run works until stop is closed. It returns nil only with nothing left uncommitted.
func (c *consumer) run(ctx context.Context, stop <-chan struct{}, notices <-chan worker.Notice) error {
	upkeep, deadline := time.NewTicker(upkeepEvery), time.NewTimer(0)
	defer upkeep.Stop()
	c.showIndex()
	err := c.shard.ReleaseConfirmed(ctx)
	for err == nil {
		if c.schedule.due(time.Now(), c.shard) {
			err = c.commit(ctx)
			continue
		}
		var compacted <-chan struct{}
		if c.shard.Dirty() {
			deadline.Reset(time.Until(c.schedule.deadline))
		} else {
			deadline.Stop()
			compacted = c.shard.Compacted()
		}
		select {
		case a := <-c.feed.arrivals:
			err = c.take(ctx, a)
		case <-deadline.C:
		case notice := <-notices:
			err = c.heed(ctx, notice)
		case <-compacted:
			err = c.commit(ctx)
		case <-upkeep.C:
			err = c.upkeep(ctx)
		case <-stop:
			return c.drain(ctx)
		}
	}
	return err
}

func (c *consumer) heed(ctx context.Context, notice worker.Notice) error {
	if notice.Kind == worker.Confirmed {
		return c.shard.ReleaseConfirmed(ctx)
	}
	c.schedule.flushAt(notice.Offsets)
	return nil
}

func (c *consumer) upkeep(ctx context.Context) error {
	if err := c.shard.ReleaseConfirmed(ctx); err != nil {
		return err
	}
	c.busy, c.fed = c.busy && c.fed, false
	if c.shard.Dirty() {
		return nil
	}
	return c.shard.Tidy(c.busy)
}

func (c *consumer) drain(ctx context.Context) error {
	if !c.shard.Dirty() {
		return nil
	}
	return c.publish(ctx)
}

func (c *consumer) commit(ctx context.Context) error {
	if err := c.publish(ctx); err != nil {
		return err
	}
	defer c.showIndex()
	return c.shard.Tidy(c.busy)
}

// publish commits, and says so.
func (c *consumer) publish(ctx context.Context) error {
	tap, began := c.shard.Tap, time.Now()
	if err := c.shard.Commit(ctx); err != nil {
		return err
	}
	c.env.Metrics.CommitSeconds.WithLabelValues(Name, tap.Label()).Observe(time.Since(began).Seconds())
	c.env.ShowOffset(Name, tap.CheckedTopic, c.shard.Number, c.shard.Progress().CheckedOffset)
	c.env.Notices.Send(ctx, worker.Notice{Kind: worker.Committed, TapID: tap.ID, Workspace: tap.Workspace})
	return nil
}

func (c *consumer) showIndex() {
	keys, bytes := c.shard.IndexSize()
	c.env.Metrics.IndexKeys.WithLabelValues(c.labels()...).Set(float64(keys))
	c.env.Metrics.IndexBytes.WithLabelValues(c.labels()...).Set(float64(bytes))
}
