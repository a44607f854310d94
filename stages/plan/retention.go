package plan

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/kafka/bus"
	"github.com/taplake/taplake/pipeline/runtime/worker"
)

// keeper decides how long the taps' own topics keep records. Kafka's retention goes by a record's age, and
// would delete what a stopped tap has yet to read. So the topics have none, and the keeper notes from time to
// time how far each is committed, and trims it to there once no database that may be restored is older.
type keeper struct {
	*worker.Env
	grace time.Duration
	// unlimited has the topics whose retention it has ended.
	unlimited map[string]bool
}

// marksInGrace is how many marks a busy tap has at most: with the default grace, one for each hour.
const marksInGrace = 168

func keepTopics(ctx context.Context, env *worker.Env) {
	k := keeper{env, env.Bus.RecordGrace(), map[string]bool{}}
	for pause := time.Duration(0); worker.Sleep(ctx, pause); {
		pause = min(max(k.grace/marksInGrace, time.Second), time.Hour)
		if err := k.round(ctx, time.Now()); err != nil && ctx.Err() == nil {
			k.Log.Warn("could not keep the taps' topics", zap.Error(err))
			pause = min(pause, time.Minute)
		}
	}
}

// round goes over every tap, whether it runs, has stopped or has left its plugin.
func (k keeper) round(ctx context.Context, now time.Time) error {
	live, err := k.DB.Taps.All(ctx)
	retired, failures := k.DB.Taps.Retired(ctx)
	failures = errors.Join(err, failures)
	for _, tap := range slices.Concat(live, retired) {
		topic, err := k.Bus.Topic(ctx, tap.OwnTopic())
		if err == nil {
			err = errors.Join(k.endRetention(ctx, tap), k.mark(ctx, tap, topic, now), k.trim(ctx, tap, topic, now))
		}
		if !errors.Is(err, bus.ErrNoTopic) {
			failures = errors.Join(failures, err)
		}
	}
	return failures
}

func (k keeper) endRetention(ctx context.Context, tap control.Tap) error {
	if k.unlimited[tap.OwnTopic()] {
		return nil
	}
	if err := k.Bus.EndRetention(ctx, tap.OwnTopic()); err != nil {
		return fmt.Errorf("%w; until taplake may alter its configs, or you set retention.ms to -1, Kafka may delete unread records", err)
	}
	k.unlimited[tap.OwnTopic()] = true
	return nil
}

// mark notes how far the tap has committed its own topic, if that is further than last time.
func (k keeper) mark(ctx context.Context, tap control.Tap, topic bus.Topic, now time.Time) error {
	source, err := k.DB.Sources.ReadOfOwnTopic(ctx, tap, topic.ID)
	if err != nil || len(source.Origins) == 0 {
		return err
	}
	marks, err := k.DB.Sources.Marks(ctx, tap.ID)
	if n := len(marks); err != nil || n > 0 && marks[n-1].TopicID == topic.ID && slices.Equal(marks[n-1].Offsets, source.Origins) {
		return err
	}
	return k.DB.Sources.Mark(ctx, tap.ID, control.CommitMark{At: now.UnixMilli(), TopicID: topic.ID, Offsets: source.Origins})
}

// trim cuts the topic at its latest mark that is old enough. It never passes what is committed now, so a
// topic that was cut short and is being read again loses nothing.
func (k keeper) trim(ctx context.Context, tap control.Tap, topic bus.Topic, now time.Time) error {
	marks, err := k.DB.Sources.Marks(ctx, tap.ID)
	marks = slices.DeleteFunc(marks, func(m control.CommitMark) bool { return now.Sub(time.UnixMilli(m.At)) < k.grace })
	if err != nil || len(marks) == 0 {
		return err
	}
	mark := marks[len(marks)-1]
	read, err := k.DB.Sources.ReadOfOwnTopic(ctx, tap, topic.ID)
	for partition := 0; partition < len(mark.Offsets) && mark.TopicID == topic.ID && err == nil; partition++ {
		err = k.Bus.Trim(ctx, tap.OwnTopic(), partition, min(mark.Offsets[partition], read.Origin(partition)))
	}
	if err != nil {
		return err
	}
	return k.DB.Sources.DropMarks(ctx, tap.ID, mark.At-1)
}
