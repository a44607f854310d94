package check

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/taplake/taplake/pipeline/bus"
	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/worker"
)

// WaitPlan returns once check reads every partition of a tap with its serving plan, and has fixed where
// the tap starts. It returns at once for a tap that is not running.
func WaitPlan(ctx context.Context, env *worker.Env, tapID string) error {
	partitions := 0
	for pause := 2 * time.Millisecond; ; pause = min(pause*3/2, 200*time.Millisecond) {
		tap, err := env.DB.Tap(ctx, tapID)
		if err != nil || !tap.Running() {
			return err
		}
		if partitions == 0 {
			if partitions, err = settleSource(ctx, env, tap); err != nil {
				return err
			}
		}
		if using, err := env.DB.UsingPlan(ctx, tap, partitions); err != nil || using == partitions {
			return err
		}
		if !worker.Sleep(ctx, pause) {
			return notTakenUp(tap, ctx.Err())
		}
	}
}

// settleSource pins a tap's source, and counts its units.
func settleSource(ctx context.Context, env *worker.Env, tap control.Tap) (int, error) {
	if _, err := pinSource(ctx, env, tap); err != nil {
		return 0, err
	}
	topic, err := env.Bus.Topic(ctx, tap.Topic)
	if errors.Is(err, bus.ErrNoTopic) {
		return 1, nil
	}
	return topic.Partitions, err
}

func notTakenUp(tap control.Tap, cause error) error {
	hint := "is a check worker running?"
	if tap.LastError != "" {
		hint = "its last error is " + tap.LastError
	}
	return fmt.Errorf("check has not taken up the plan of %s (%s): %w", tap.Label(), hint, cause)
}

// Ends has the end offset of each source partition in which a tap has anything to read, short of any
// open transaction. Merge has taken all that Kafka held once control.Committed has reached each of them.
// It fails if the topic has moved from under the tap, and is empty for an attached one that never was.
func Ends(ctx context.Context, env *worker.Env, tap control.Tap) (map[int]int64, error) {
	source, err := pinSource(ctx, env, tap)
	if err != nil || len(source.Origins) == 0 {
		return nil, err
	}
	progress, err := env.DB.Progress(ctx, tap)
	if err != nil {
		return nil, err
	}
	topic, err := inspect(ctx, env, tap.Topic)
	if errors.Is(err, bus.ErrNoTopic) {
		return nil, missing(tap)
	} else if err != nil {
		return nil, err
	}
	if g := findGap(tap, source, progress, topic); g.startsOver {
		return nil, errors.New(g.advice(tap))
	}
	ends := make([]int64, len(topic.spans))
	for partition, span := range topic.spans {
		ends[partition] = span.End
	}
	return pastOrigins(ends, source), nil
}
