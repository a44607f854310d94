package check

import (
	"context"
	"errors"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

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
}

// Lag measures a tap's backlogs, whether or not any worker runs. A tap without a topic has none.
func Lag(ctx context.Context, env *worker.Env, tap control.Tap) (lags Lags, err error) {
	spans, err := env.Bus.Offsets(ctx, tap.Topic)
	if errors.Is(err, bus.ErrNoTopic) {
		return lags, nil
	} else if err != nil {
		return lags, err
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

// WatchLag keeps the gauges of lag and of stopped taps current until ctx ends. It belongs in the API's
// process, so that they stay when the last worker is gone. A disabled tap shows no lag.
func WatchLag(ctx context.Context, env *worker.Env) {
	var taps []control.Tap
	for {
		for _, tap := range taps {
			if _, exists := env.Taps.Get(tap.ID); !exists {
				dropGauges(env, tap)
			}
		}
		taps = env.Taps.All()
		for _, tap := range taps {
			if err := gauge(ctx, env, tap); err != nil && ctx.Err() == nil {
				env.Log.Warn("could not measure lag", zap.String("tap", tap.Label()), zap.Error(err))
			}
		}
		// A round costs a few requests for each tap, so many taps are measured less often.
		if !worker.Sleep(ctx, env.Poll+time.Duration(len(taps))*env.Poll/20) {
			return
		}
	}
}

func dropGauges(env *worker.Env, tap control.Tap) {
	for _, gauges := range []*prometheus.GaugeVec{env.Metrics.Stopped, env.Metrics.LagRecords, env.Metrics.LagSeconds} {
		gauges.DeletePartialMatch(prometheus.Labels{"tap": tap.Label()})
	}
}

func gauge(ctx context.Context, env *worker.Env, tap control.Tap) (err error) {
	stopped := 0.0
	if tap.Stopped != "" {
		stopped = 1
	}
	env.Metrics.Stopped.WithLabelValues(tap.Label()).Set(stopped)
	var lags Lags
	if tap.Enabled {
		if lags, err = Lag(ctx, env, tap); err != nil {
			return err
		}
	}
	for stage, backlog := range map[string]Backlog{Name: lags.Check, "merge": lags.Merge} {
		env.Metrics.LagRecords.WithLabelValues(stage, tap.Label()).Set(float64(backlog.Records))
		env.Metrics.LagSeconds.WithLabelValues(stage, tap.Label()).Set(backlog.Seconds)
	}
	return nil
}
