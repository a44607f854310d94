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
	"fmt"
	"maps"
	"runtime"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/data/batch"
	"github.com/taplake/taplake/pipeline/data/checker"
	"github.com/taplake/taplake/pipeline/data/decode"
	"github.com/taplake/taplake/pipeline/data/spare"
	"github.com/taplake/taplake/pipeline/kafka/bus"
	"github.com/taplake/taplake/pipeline/limits"
	"github.com/taplake/taplake/pipeline/runtime/worker"
	"github.com/taplake/taplake/sinks/iceberg"
)

// Name is the stage's, and its consumer group's.
const Name = "check"

// Run does this worker's share of checking until ctx ends.
func Run(ctx context.Context, env *worker.Env, lake *iceberg.Lake) error {
	return newStage(env, lake).run(ctx)
}

// stage is what the partitions of one process share.
type stage struct {
	env       *worker.Env
	lake      *iceberg.Lake // only for the secret of a tap's erased keys
	tuning    tuning
	programs  programs
	builders  builders
	feeds     *feeds
	gathering *semaphore.Weighted // of the batches that are open

	mu         sync.Mutex
	partitions map[string]int // of each source topic
}

func newStage(env *worker.Env, lake *iceberg.Lake) *stage {
	// With more than a turn for each processor, a merge in the same process gets too small a share of them.
	turns := worker.NewTurns(max(2, runtime.GOMAXPROCS(0)), time.Second)
	s := &stage{env: env, lake: lake, gathering: semaphore.NewWeighted(gatherers), tuning: tuning{
		splitBytes: 3 * limits.BatchBytes, aheadBytes: limits.CheckedBytes, trimBytes: 16 << 20,
		review: env.Poll, patience: 3 * env.Poll, trimAfter: 20 * env.Poll, linger: time.Second,
	}}
	s.feeds = newFeeds(env, turns, &s.tuning)
	return s
}

func (s *stage) run(ctx context.Context) error {
	defer s.feeds.running.Wait()
	return worker.RunGroup(ctx, s.env, worker.Group{Name: Name, Together: true, Prepare: s.countPartitions, Units: s.units, Run: s.runPartition})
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

// Checkers and builders grow to megabytes, so a partition has them only while it has records in hand,
// and only a few partitions do at a time.

// program is a compiled plan and its spare checkers.
type program struct {
	compiled func() (*checker.Program, error)
	checkers sync.Pool
	filters  bool // it has a source.where
	binary   bool // its values are not JSON
	formats  decode.Formats
}

type programKey struct {
	tapID    string
	version  int64
	attached bool
}

func keyOf(t control.Tap) programKey { return programKey{t.ID, t.PlanVersion, t.Attached} }

// programs compiles each serving plan once for all of its tap's partitions.
type programs struct {
	mu     sync.Mutex
	byPlan map[programKey]*program
}

func (ps *programs) get(ctx context.Context, env *worker.Env, t control.Tap) (*program, error) {
	plan, err := env.Taps.Plan(ctx, t.ID, t.PlanVersion)
	if err != nil {
		return nil, err
	}
	ps.mu.Lock()
	p := ps.byPlan[keyOf(t)]
	if p == nil {
		p = &program{filters: plan.Where != nil, binary: plan.Decoding.Format != "", formats: decode.FormatsOf(plan), compiled: sync.OnceValues(func() (*checker.Program, error) {
			return checker.Compile(plan, checker.Options{IgnoreHeaders: t.Attached})
		})}
		ps.byPlan[keyOf(t)] = p
	}
	ps.mu.Unlock()
	if _, err := p.compiled(); err != nil {
		return nil, fmt.Errorf("plan %d cannot be used, so mend the schema and apply it again: %w", t.PlanVersion, err)
	}
	return p, nil
}

// keep forgets the programs of all but these taps' serving plans.
func (ps *programs) keep(taps []control.Tap) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	kept := make(map[programKey]*program, len(taps))
	for _, t := range taps {
		if p := ps.byPlan[keyOf(t)]; p != nil {
			kept[keyOf(t)] = p
		}
	}
	ps.byPlan = kept
}

func (p *program) checker() *checker.Checker {
	if c, ok := p.checkers.Get().(*checker.Checker); ok {
		return c
	}
	compiled, _ := p.compiled() // get has seen it succeed
	return compiled.NewChecker()
}

// builders has a pool of empty builders for each number of shards.
type builders struct{ pools sync.Map }

func (bs *builders) get(shards int) *batch.Builder {
	b := bs.pool(shards).Get()
	if b.Shards() == 0 {
		return batch.NewBuilder(shards)
	}
	return b
}

func (bs *builders) pool(shards int) *spare.Pool[batch.Builder] {
	pool, ok := bs.pools.Load(shards)
	if !ok {
		pool, _ = bs.pools.LoadOrStore(shards, new(spare.Pool[batch.Builder]))
	}
	return pool.(*spare.Pool[batch.Builder])
}
