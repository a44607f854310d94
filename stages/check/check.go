// Package check is the stage that reads each tap's topic, checks every record against the plan, and
// hands the verdicts to merge in batches.
//
// It keeps no position of its own. A partition always resumes from what merge has committed, so a crash
// only repeats batches, which merge trims. That also makes the checked topic a mere buffer: whatever it
// loses is checked again.
package check

import (
	"context"
	"errors"
	"maps"
	"runtime"
	"sync"
	"time"

	"github.com/taplake/taplake/pipeline/bus"
	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/limits"
	"github.com/taplake/taplake/pipeline/worker"
)

// Name is the stage's, and its consumer group's.
const Name = "check"

// Run does this worker's share of checking until ctx ends.
func Run(ctx context.Context, env *worker.Env) error {
	return newStage(env).run(ctx)
}

// stage is what the partitions of one process share.
type stage struct {
	env      *worker.Env
	tuning   tuning
	programs programs
	builders builders
	turns    *worker.Turns // of the partitions that have records in hand

	mu         sync.Mutex
	partitions map[string]int // of each source topic
}

func newStage(env *worker.Env) *stage {
	// With more than a turn for each processor, a merge in the same process gets too small a share of them.
	turns := worker.NewTurns(max(2, runtime.GOMAXPROCS(0)), time.Second)
	return &stage{env: env, turns: turns, tuning: tuning{
		splitBytes: 3 * limits.BatchBytes, aheadBytes: limits.CheckedBytes, trimBytes: 16 << 20,
		review: env.Poll, patience: 3 * env.Poll, trimAfter: 20 * env.Poll,
	}}
}

func (s *stage) run(ctx context.Context) error {
	return worker.RunGroup(ctx, s.env, worker.Group{Name: Name, Prepare: s.countPartitions, Units: s.units, Run: s.runPartition})
}

// countPartitions keeps the last count of a topic that Kafka cannot describe just now.
func (s *stage) countPartitions(ctx context.Context, taps []control.Tap) (changed bool) {
	s.programs.keep(taps)
	if len(taps) == 0 {
		return false
	}
	names := make([]string, len(taps))
	for i, t := range taps {
		names[i] = t.Topic
	}
	topics, err := s.env.Bus.Topics(ctx, names...)
	if err != nil {
		return false // the group and its units report an outage
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	counts := make(map[string]int, len(topics))
	for name, t := range topics {
		if counts[name] = t.Partitions; t.Err != nil && !errors.Is(t.Err, bus.ErrNoTopic) {
			counts[name] = s.partitions[name]
		}
	}
	changed, s.partitions = !maps.Equal(s.partitions, counts), counts
	return changed
}

// partitionsOf is at least one, so that a missing topic has a unit to say so.
func (s *stage) partitionsOf(t control.Tap) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return max(s.partitions[t.Topic], 1)
}

func (s *stage) units(t control.Tap) []worker.Unit {
	return worker.Partitions(t.Topic, s.partitionsOf(t))
}
