package worker

import (
	"context"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/runtime/metrics"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
)

// Registry is this process's copy of the taps, a moment behind the database. It does not follow
// LastError and CommitSeq, which change all the time: read those from the database.
type Registry struct {
	db      *control.DB
	metrics *metrics.Set
	// refreshing keeps an earlier read from overwriting a later one.
	refreshing chan struct{}

	mu   sync.Mutex
	taps []control.Tap
	// workspaces has those with tables, whose derived rows must go once their last tap has.
	workspaces []string
	byID       map[string]control.Tap
	changed    chan struct{}
	plans      map[planKey]*tableplan.Tap
}

type planKey struct {
	tapID   string
	version int64
}

const refreshTimeout = 10 * time.Second

func newRegistry(db *control.DB, m *metrics.Set) *Registry {
	return &Registry{db: db, metrics: m, refreshing: make(chan struct{}, 1), changed: make(chan struct{}), plans: map[planKey]*tableplan.Tap{}}
}

// All lists the taps of every workspace. The slice is shared: do not change it.
func (r *Registry) All() []control.Tap {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.taps
}

func (r *Registry) withTables() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.workspaces
}

// Get finds a tap by its ID.
func (r *Registry) Get(id string) (control.Tap, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	t, ok := r.byID[id]
	return t, ok
}

// Changed returns a channel that is closed when any tap next changes. Take it before reading the taps.
func (r *Registry) Changed() <-chan struct{} {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.changed
}

// Plan is one version of a tap's plan. It is shared: do not change it.
func (r *Registry) Plan(ctx context.Context, tapID string, version int64) (*tableplan.Tap, error) {
	key := planKey{tapID, version}
	r.mu.Lock()
	plan := r.plans[key]
	r.mu.Unlock()
	if plan != nil {
		return plan, nil
	}
	plan, err := r.db.Plans.Get(ctx, tapID, version)
	if err != nil {
		return nil, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.plans[key] == nil {
		r.plans[key] = plan
	}
	return r.plans[key], nil
}

// Refresh reads the taps now.
func (r *Registry) Refresh(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, refreshTimeout)
	defer cancel()
	select {
	case r.refreshing <- struct{}{}:
		defer func() { <-r.refreshing }()
	case <-ctx.Done():
		return ctx.Err()
	}
	taps, err := r.db.Taps.All(ctx)
	if err != nil {
		return err
	}
	for i := range taps {
		taps[i].LastError, taps[i].LastErrorAt, taps[i].CommitSeq = "", 0, 0
	}
	workspaces, err := r.db.Workspaces.WithTables(ctx)
	if err != nil {
		return err
	}
	r.replace(taps, workspaces)
	return nil
}

func (r *Registry) replace(taps []control.Tap, workspaces []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if slices.Equal(taps, r.taps) && slices.Equal(workspaces, r.workspaces) {
		return
	}
	r.forgetSeries(taps)
	r.workspaces = workspaces
	r.taps, r.byID = taps, make(map[string]control.Tap, len(taps))
	for _, t := range taps {
		r.byID[t.ID] = t
	}
	for key := range r.plans {
		if key.version != r.byID[key.tapID].PlanVersion {
			delete(r.plans, key)
		}
	}
	close(r.changed)
	r.changed = make(chan struct{})
}

// forgetSeries deletes the metrics of the names that no tap has any more.
func (r *Registry) forgetSeries(now []control.Tap) {
	named := map[string]bool{}
	for _, t := range now {
		named[t.Label()] = true
	}
	for _, t := range r.taps {
		if !named[t.Label()] {
			r.metrics.Forget(t.Label())
		}
	}
}

func (r *Registry) follow(ctx context.Context, changes <-chan Notice, poll time.Duration, log *zap.Logger) {
	for tick := time.Tick(poll); ctx.Err() == nil; {
		Await(ctx, changes, nil, tick, nil)
		if err := r.Refresh(ctx); err != nil && ctx.Err() == nil {
			log.Warn("could not read the taps", zap.Error(err))
		}
	}
}
