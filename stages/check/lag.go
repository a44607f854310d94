package check

import (
	"context"
	"errors"
	"time"

	"github.com/taplake/taplake/pipeline/bus"
	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/worker"
)

// Backlog is what waits for a stage.
type Backlog struct {
	// Records counts offsets, so transaction markers and compacted records are among them.
	Records int64 `json:"records"`
	// Seconds is the age of the oldest of them, by its Kafka timestamp.
	Seconds float64 `json:"seconds"`
}

// Lags has the backlog of each stage that follows a tap's topic. No record is in both.
type Lags struct {
	Check Backlog `json:"check"`
	Merge Backlog `json:"merge"`
	// Arrived adds up the end offsets of the topic's partitions.
	Arrived int64 `json:"arrived"`
}

// Lag measures a tap's backlogs, whether or not any worker runs. A tap without a topic has none.
func Lag(ctx context.Context, env *worker.Env, tap control.Tap) (lags Lags, err error) {
	spans, err := env.Bus.Offsets(ctx, tap.Topic)
	if errors.Is(err, bus.ErrNoTopic) {
		return lags, nil
	} else if err != nil {
		return lags, err
	}
	for _, span := range spans {
		lags.Arrived += span.End
	}
	committed, behind, err := committedOffsets(ctx, env, tap, spans)
	if err != nil || !behind {
		return lags, err
	}
	shown, err := env.Bus.GroupOffsets(ctx, env.Bus.Internal(Name), tap.Topic, len(spans))
	for partition := 0; partition < len(spans) && err == nil; partition++ {
		end := spans[partition].End
		checked := min(max(shown[partition], committed[partition]), end)
		err = errors.Join(
			lags.Merge.add(ctx, env, tap, partition, bus.Span{Start: committed[partition], End: checked}),
			lags.Check.add(ctx, env, tap, partition, bus.Span{Start: checked, End: end}))
	}
	return lags, err
}

// committedOffsets has the first offset of each span that merge has yet to commit.
func committedOffsets(ctx context.Context, env *worker.Env, tap control.Tap, spans []bus.Span) (offsets []int64, behind bool, err error) {
	source, err := env.DB.Source(ctx, tap)
	if errors.Is(err, control.ErrNotFound) {
		source = topicState{spans: spans}.source(tap.StartAtLatest)
	} else if err != nil {
		return nil, false, err
	}
	progress, err := env.DB.Progress(ctx, tap)
	if err != nil {
		return nil, false, err
	}
	for partition, span := range spans {
		offset := max(control.Committed(tap, progress, partition), source.Origin(partition), span.Start)
		offsets, behind = append(offsets, offset), behind || offset < span.End
	}
	return offsets, behind, nil
}

func (b *Backlog) add(ctx context.Context, env *worker.Env, tap control.Tap, partition int, waiting bus.Span) error {
	if waiting.Start >= waiting.End {
		return nil
	}
	b.Records += waiting.End - waiting.Start
	oldest, err := env.Bus.TimeAt(ctx, tap.Topic, partition, waiting.Start)
	if !oldest.IsZero() {
		b.Seconds = max(b.Seconds, float64(time.Since(oldest).Milliseconds())/1000)
	}
	if errors.Is(err, bus.ErrOutOfRange) {
		return nil // trimmed meanwhile
	}
	return err
}
