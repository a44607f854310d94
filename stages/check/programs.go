package check

import (
	"context"
	"fmt"
	"sync"

	"github.com/taplake/taplake/pipeline/batch"
	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/worker"
	"github.com/taplake/taplake/stages/check/checker"
)

// Checkers and builders grow to megabytes, so a partition has them only while it has records in hand,
// and only a few partitions do at a time.

// program is a compiled plan and its spare checkers.
type program struct {
	compiled func() (*checker.Program, error)
	checkers sync.Pool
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
		p = &program{compiled: sync.OnceValues(func() (*checker.Program, error) {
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

func (bs *builders) pool(shards int) *sync.Pool {
	pool, ok := bs.pools.Load(shards)
	if !ok {
		pool, _ = bs.pools.LoadOrStore(shards, &sync.Pool{New: func() any { return batch.NewBuilder(shards) }})
	}
	return pool.(*sync.Pool)
}
