package merge

import (
	"context"
	"errors"
	"time"

	"go.uber.org/zap"

	"github.com/taplake/taplake/pipeline/batch"
	"github.com/taplake/taplake/pipeline/bus"
	"github.com/taplake/taplake/stages/merge/shard"
)

const (
	// rewindPause lets the batches that were sent before a rewind go by without asking for another.
	rewindPause = 5 * time.Second
	// backlogAge is the age at which a record shows that the tap is catching up.
	backlogAge = 15 * time.Second
)

// take applies what the feed has brought. Kafka's failures cost the shard nothing: it stays open.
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
	if errors.Is(err, shard.ErrGap) || errors.Is(err, batch.ErrDamaged) || errors.Is(err, batch.ErrOutdated) ||
		errors.Is(err, bus.ErrOutOfRange) {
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
		c.shard.Hurry()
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
	if err := c.env.DB.RewindTap(ctx, tap.ID); err != nil {
		return err
	}
	c.rewoundAt = time.Now()
	c.env.Announce(ctx, tap.ID)
	return nil
}
