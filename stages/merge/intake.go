package merge

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/taplake/taplake/pipeline/batch"
	"github.com/taplake/taplake/pipeline/bus"
	"github.com/taplake/taplake/pipeline/record"
	"github.com/taplake/taplake/stages/merge/shard"
)

const (
	// readPause is how long the reader rests after Kafka has failed it.
	readPause = time.Second
	// rewindPause lets the batches that were sent before a rewind go by without asking for another.
	rewindPause = 5 * time.Second
	// backlogAge is the age at which a record shows that the tap is catching up.
	backlogAge = 15 * time.Second
)

// fetch applies the batches that have arrived. Kafka's failures cost the shard nothing: it stays open.
func (c *consumer) fetch(ctx context.Context) error {
	fetched, err := c.reader.Fetch(ctx)
	if errors.Is(err, bus.ErrOutOfRange) {
		err = c.readFromStart(ctx, err)
	}
	if err != nil {
		c.env.Report(ctx, Name, c.shard.Tap, err)
		c.paused = time.After(readPause)
		return nil
	}
	for i := range fetched.Messages {
		if err := c.apply(ctx, &fetched.Messages[i]); err != nil {
			return err
		}
	}
	if len(fetched.Messages) > 0 {
		c.shard.Consumed(fetched.To)
		c.busy, c.fed = c.busy || fetched.End > fetched.To+1, true
	}
	return nil
}

// readFromStart goes on from the checked topic's first batch, as the next one is gone. The topic is
// only a buffer: what the shard has had is trimmed, and check sends again what is missing.
func (c *consumer) readFromStart(ctx context.Context, cause error) error {
	tap := c.shard.Tap
	spans, err := c.env.Bus.Offsets(ctx, tap.CheckedTopic)
	if err != nil {
		return err
	}
	if c.shard.Number >= len(spans) {
		return fmt.Errorf("topic %s has no partition %d", tap.CheckedTopic, c.shard.Number)
	}
	start := spans[c.shard.Number].Start
	c.reader.Close()
	c.reader = c.env.Bus.Reader(tap.CheckedTopic, c.shard.Number, start)
	c.shard.Consumed(start)
	return c.rewind(ctx, cause)
}

func (c *consumer) apply(ctx context.Context, m *record.Message) error {
	err := c.batch.Decode(m.Value)
	if err == nil {
		err = c.shard.Apply(ctx, &c.batch)
	}
	if errors.Is(err, shard.ErrGap) || errors.Is(err, batch.ErrDamaged) {
		return c.rewind(ctx, err)
	}
	if err != nil {
		return err
	}
	records := c.batch.Records
	c.busy = len(records) > 0 && time.Since(time.UnixMilli(records[0].Timestamp)) > backlogAge
	c.env.Metrics.Records.WithLabelValues(Name, c.shard.Tap.Label()).Add(float64(len(records)))
	c.env.Metrics.Bytes.WithLabelValues(Name, c.shard.Tap.Label()).Add(float64(len(m.Value)))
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
