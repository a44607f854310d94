package merge

import (
	"context"
	"errors"
	"strconv"
	"time"

	"go.uber.org/zap"

	"github.com/taplake/taplake/pipeline/data/batch"
	"github.com/taplake/taplake/pipeline/kafka/bus"
	"github.com/taplake/taplake/pipeline/runtime/worker"
	"github.com/taplake/taplake/sinks/shard"
)

const (
	// upkeepEvery is how often a shard looks for what no notice told it, and tidies up if it is idle.
	upkeepEvery = 10 * time.Second
	// rewindPause lets the batches that were sent before a rewind go by without asking for another.
	rewindPause = 5 * time.Second
	// backlogAge is the age at which a record shows that the tap is catching up.
	backlogAge = 15 * time.Second
	// hurryFor is how long compaction gives way after a batch that came late.
	hurryFor = 250 * time.Millisecond
)

// consumer feeds one shard from its partition of the checked topic, and commits it.
type consumer struct {
	env      *worker.Env
	shard    *shard.Shard
	schedule schedule
	reader   *reader
	commits  *worker.Turns
	place    place
	// compacted fires when a finished compaction has waited long enough. It is nil unless one waits.
	compacted <-chan time.Time

	rewoundAt time.Time
	// busy says that the last batch was part of a backlog, and fed that one came since the last upkeep.
	busy, fed bool
}

func newConsumer(env *worker.Env, turns turns, s *shard.Shard, every time.Duration) *consumer {
	return &consumer{
		env: env, shard: s, schedule: schedule{every: every, calendar: turns.deadlines}, commits: turns.commits,
		reader: startReader(env.Bus, turns.batches, s.Tap.CheckedTopic, s.Number, s.Progress().CheckedOffset),
	}
}

func (c *consumer) close() {
	c.reader.close()
	c.place.leave()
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
	err := c.shard.ReleaseHeld(ctx)
	if err == nil {
		err = c.eraseIfDue(ctx)
	}
	if err == nil {
		err = c.shard.Retain(ctx)
	}
	for err == nil {
		var compacting <-chan struct{}
		deadline.Stop()
		switch due := c.schedule.due(time.Now(), c.shard); {
		case due == atOnce:
			err = c.commit(ctx)
			continue
		case due == inTurn:
			c.place.join(ctx, c.commits)
		case c.shard.Dirty():
			deadline.Reset(time.Until(c.schedule.deadline))
			c.compacted = nil
		case c.compacted == nil:
			compacting = c.shard.Compacted()
		}
		select {
		case a := <-c.reader.arrivals:
			err = c.take(ctx, a)
		case <-deadline.C:
		case notice := <-notices:
			err = c.onNotice(ctx, notice)
		case <-c.place.reached:
			err = c.commit(ctx)
		case <-compacting:
			c.compacted = time.After(c.schedule.compactionWait(c.shard.Purging()))
		case <-c.compacted:
			c.place.join(ctx, c.commits)
		case <-upkeep.C:
			err = c.upkeep(ctx)
		case <-stop:
			return c.drain(ctx)
		}
	}
	return err
}

// take applies what the reader has brought. Kafka's failures cost the shard nothing: it stays open.
func (c *consumer) take(ctx context.Context, a *arrival) error {
	defer a.release()
	if a.unread != nil {
		c.env.Report(ctx, Name, c.shard.Tap, a.unread)
		return nil
	}
	err := a.lost
	if err == nil {
		err = c.apply(ctx, a)
	}
	if errors.Is(err, shard.ErrGap) || errors.Is(err, batch.ErrDamaged) || errors.Is(err, bus.ErrOutOfRange) {
		err = c.rewind(ctx, err)
	}
	if err == nil {
		c.shard.Consumed(a.next)
	}
	return err
}

func (c *consumer) apply(ctx context.Context, a *arrival) error {
	var age time.Duration
	records := a.batch.Records
	if len(records) > 0 {
		age = time.Since(time.UnixMilli(records[0].Timestamp))
	}
	c.busy, c.fed = a.behind || age > backlogAge, true
	if age > c.schedule.every/2 {
		c.shard.Hurry(hurryFor)
	}
	if a.batch.Generation == c.shard.Tap.Generation && c.shard.RetentionOutdated(a.batch.PlanVersion) {
		if err := c.shard.Retain(ctx); err != nil {
			return err
		}
	}
	if err := c.shard.Apply(ctx, &a.batch); err != nil {
		return err
	}
	c.env.Metrics.Records.WithLabelValues(Name, c.shard.Tap.Label()).Add(float64(len(records)))
	c.env.Metrics.Bytes.WithLabelValues(Name, c.shard.Tap.Label()).Add(float64(len(a.message)))
	return nil
}

// rewind makes check start again from the last commit.
func (c *consumer) rewind(ctx context.Context, cause error) error {
	if time.Since(c.rewoundAt) < rewindPause {
		return nil
	}
	tap := c.shard.Tap
	c.env.Log.Info("asking check to rewind", zap.String("tap", tap.Label()), zap.Int("shard", c.shard.Number), zap.Error(cause))
	if err := c.env.AskForRewind(ctx, tap); err != nil {
		return err
	}
	c.rewoundAt = time.Now()
	return nil
}

func (c *consumer) onNotice(ctx context.Context, notice worker.Notice) error {
	if notice.Kind == worker.Erasing {
		return c.erase(ctx)
	}
	if notice.Kind == worker.Changed {
		return c.shard.Retain(ctx)
	}
	if notice.Kind == worker.Confirmed {
		return c.shard.ReleaseHeld(ctx)
	}
	c.schedule.flushAt(notice.Offsets)
	return nil
}

func (c *consumer) upkeep(ctx context.Context) error {
	if err := c.shard.ReleaseHeld(ctx); err != nil {
		return err
	}
	if err := c.eraseIfDue(ctx); err != nil {
		return err
	}
	if tap, _ := c.env.Taps.Get(c.shard.Tap.ID); c.shard.RetentionDue(tap.PlanVersion) {
		if err := c.shard.Retain(ctx); err != nil {
			return err
		}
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
	defer c.place.leave()
	c.schedule.committed(c.shard)
	c.compacted = nil
	if err := c.publish(ctx); err != nil {
		return err
	}
	defer c.showIndex()
	return c.shard.Tidy(c.busy)
}

// publish commits, and says so.
func (c *consumer) publish(ctx context.Context) error {
	tap, began, dropped := c.shard.Tap, time.Now(), c.shard.Dropped()
	if err := c.shard.Commit(ctx); err != nil {
		return err
	}
	if dropped > 0 {
		c.env.Metrics.Erased.WithLabelValues(tap.Label()).Add(float64(dropped))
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
