// Package worker is what every stage runs on: the current taps, notices between processes, and
// consumer groups that share out the work.
//
// The database is the truth. A notice on Kafka only wakes those who read it, and one that is lost
// delays them until their next poll.
package worker

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/kafka/bus"
	"github.com/taplake/taplake/pipeline/runtime/metrics"
	"github.com/taplake/taplake/pipeline/runtime/writers"
)

// DefaultSessionTimeout is the default of Options.SessionTimeout.
const DefaultSessionTimeout = 10 * time.Second

// Options is what an Env is made from. Its caller closes DB and Bus, after the Env.
type Options struct {
	DB      *control.DB
	Bus     *bus.Bus
	Log     *zap.Logger
	Metrics *metrics.Set
	// Registry has the schemas of Avro and Protobuf messages. It is nil if there is none.
	Registry *writers.Registry
	// SessionTimeout is how long a dead worker keeps its work from the others. A short one also takes
	// work from a worker that merely pauses.
	SessionTimeout time.Duration
	// Poll is how often the taps are read again without a notice. The default is three seconds.
	Poll time.Duration
}

// Env is what the stages of one process share.
type Env struct {
	Options
	Taps    *Registry
	Notices *Notices

	stop    context.CancelFunc
	running sync.WaitGroup

	mu     sync.Mutex
	groups map[string]*groupState
}

// Start creates the internal topics, reads the taps, and follows their changes until Close.
func Start(ctx context.Context, o Options) (*Env, error) {
	o.SessionTimeout = cmp.Or(o.SessionTimeout, DefaultSessionTimeout)
	o.Poll = cmp.Or(o.Poll, 3*time.Second)
	env := &Env{Options: o, Taps: newRegistry(o.DB, o.Metrics), Notices: newNotices(o.Bus, o.Log), groups: map[string]*groupState{}}
	ends, err := env.Notices.prepare(ctx)
	if err != nil {
		return nil, fmt.Errorf("prepare the internal topics: %w", err)
	}
	if err := env.Taps.Refresh(ctx); err != nil {
		return nil, fmt.Errorf("read the taps: %w", err)
	}
	ctx, env.stop = context.WithCancel(context.WithoutCancel(ctx))
	changes, unsubscribe := env.Notices.Subscribe("", Changed)
	env.running.Go(func() {
		defer unsubscribe()
		env.Taps.follow(ctx, changes, o.Poll, o.Log)
	})
	for topic, end := range ends {
		env.running.Go(func() { env.Notices.follow(ctx, topic, end) })
	}
	return env, nil
}

// Close stops following changes. Call it once the stages have returned.
func (e *Env) Close() {
	e.stop()
	e.running.Wait()
}

// Announce makes every process read the taps again, this one before it returns. Call it after each
// change to a tap or its plan.
func (e *Env) Announce(ctx context.Context, tapID string) {
	e.Notices.Send(ctx, Notice{Kind: Changed, TapID: tapID})
	if err := e.Taps.Refresh(ctx); err != nil && ctx.Err() == nil {
		e.Log.Warn("could not read the taps", zap.Error(err))
	}
}

// Sleep waits, and reports whether ctx is still live.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// CreateTopics makes sure of a tap's quarantine topic, of its checked topic with a partition for each
// shard, and of its own topic with at least so many partitions. It leaves the source alone if that is
// attached, or if partitions is zero.
func (e *Env) CreateTopics(ctx context.Context, tap control.Tap, partitions int) error {
	specs := []bus.TopicSpec{
		{Name: tap.QuarantineTopic, Partitions: 1, Use: bus.Quarantine},
		{Name: tap.CheckedTopic, Partitions: tap.Shards, Use: bus.Checked},
	}
	if !tap.Attached && partitions > 0 {
		specs = append(specs, bus.TopicSpec{Name: tap.Topic, Partitions: partitions, Use: bus.Source})
	}
	return e.Bus.EnsureTopics(ctx, specs...)
}
