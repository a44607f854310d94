package rebuild

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/limits"
	"github.com/taplake/taplake/pipeline/runtime/worker"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
	"github.com/taplake/taplake/sinks/iceberg"
	"github.com/taplake/taplake/sinks/keyindex"
	"github.com/taplake/taplake/sinks/retention"
	"github.com/taplake/taplake/sinks/shard"
)

const (
	// searchesPerKeep is how often raw is searched in the time that messages are kept, within the bounds after it.
	searchesPerKeep = 16
	searchAtMost    = time.Second
	searchAtLeast   = 24 * time.Hour
	// restFactor keeps long searches to a small share of a processor.
	restFactor = 20
	// shardsTake is about how long the shards need to do their part.
	shardsTake = time.Second
)

// keeping is what the keepers of a process share.
type keeping struct {
	*worker.Env
	lake    *iceberg.Lake
	indexes *keyindex.Pool
	dir     string
	// turn lets one search run at a time, which bounds their memory.
	turn chan struct{}
}

// keeper sees to the retention of one tap. It runs beside the tap's rebuilds, since it must read raw as they do, and
// waits while there is one. search.go has what it does; this file says when.
type keeper struct {
	*keeping
	tapID   string
	session *iceberg.Session // nil until it is needed, and after a failure

	plan     int64 // the version that has the settings
	settings tableplan.Retention
	// ordered is false once the keeper knows that no order is left to see through.
	ordered bool
	// last is the tap as the last search found it. settled says that another would find nothing, and next when one is due.
	last    standing
	settled bool
	next    time.Time
}

// standing is all about a tap that may give a search something to find, besides time.
type standing struct {
	settings tableplan.Retention
	firstDay int64
	commit   int64
}

// start runs a tap's keeper until the result is called.
func (k *keeping) start(ctx context.Context, tap control.Tap) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	if tap.Running() { // or no shard would carry out an order
		running.Go(func() { (&keeper{keeping: k, tapID: tap.ID, ordered: true}).run(ctx, tap) })
	}
	return func() {
		cancel()
		running.Wait()
	}
}

func (k *keeper) run(ctx context.Context, tap control.Tap) {
	defer k.close()
	changes, unsubscribe := k.Notices.Subscribe(k.tapID, worker.Changed)
	defer unsubscribe()
	for ctx.Err() == nil {
		wait, err := k.step(ctx, time.Now())
		if err != nil {
			k.close()
			if k.ordered = true; errors.Is(err, control.ErrFenced) { // the tap has changed meanwhile
				wait = shardsTake
			} else if wait = lookEvery; !errors.Is(err, control.ErrNotFound) {
				k.Report(ctx, "retention", tap, err)
			}
		}
		select {
		case <-ctx.Done():
		case <-changes:
		case <-time.After(min(wait, lookEvery)):
		}
	}
}

func (k *keeper) close() {
	if k.session != nil {
		k.session.Close()
		k.session = nil
	}
}

// step does the next thing that the tap's retention needs, and says how long to wait before another.
func (k *keeper) step(ctx context.Context, now time.Time) (wait time.Duration, err error) {
	is, ready, err := k.look(ctx)
	switch {
	case !ready:
		return shardsTake, err
	case is.settings == tableplan.Retention{}:
		return lookEvery, nil
	case is.settings != k.last.settings || is.firstDay != k.last.firstDay:
	case now.Before(k.next):
		return k.next.Sub(now), nil
	case k.settled && is == k.last:
		return k.interval(), nil
	}
	return k.searchInTurn(ctx, is, now)
}

// look reads how the tap stands. It is not ready for a search while its shards have yet to drop a day or carry out an order.
func (k *keeper) look(ctx context.Context) (is standing, ready bool, err error) {
	tap, err := k.DB.Taps.Get(ctx, k.tapID)
	if err != nil {
		return is, false, err
	}
	if tap.PlanVersion != k.plan {
		plan, err := k.DB.Plans.Get(ctx, tap.ID, tap.PlanVersion)
		if err != nil {
			return is, false, err
		}
		k.plan, k.settings = tap.PlanVersion, plan.Retention
	}
	if k.ordered {
		if err := k.seeThrough(ctx, tap); err != nil || k.ordered {
			return is, false, err
		}
	}
	if is = (standing{settings: k.settings, commit: tap.CommitSeq}); k.settings.Events == 0 {
		return is, true, nil
	}
	shards, err := k.DB.Progress.Get(ctx, tap)
	if err != nil {
		return is, false, err
	}
	is.firstDay, _ = shard.FirstDays(shards)
	return is, is.firstDay >= k.settings.FirstDay(time.Now()), nil
}

// seeThrough forgets the last order once all the shards have carried it out.
func (k *keeper) seeThrough(ctx context.Context, tap control.Tap) error {
	state, err := retention.Read(ctx, k.DB.Store, k.tapID)
	if err == nil && state.Order != "" {
		var done bool
		if done, err = shard.CarriedOut(ctx, k.DB.Store, tap, state.Orders); !done || err != nil {
			return err
		}
		err = k.change(ctx, func(now *retention.State) (func(control.Store) error, error) {
			if now.Orders != state.Orders {
				return nil, control.ErrFenced
			}
			now.Order, now.Forget = "", nil
			return nil, nil
		})
	}
	k.ordered = err != nil
	return err
}

func (k *keeper) interval() time.Duration {
	keep := k.settings.Raw
	if keep == 0 {
		keep = k.settings.Events
	}
	return min(max(keep/searchesPerKeep, searchAtMost), searchAtLeast)
}

func (k *keeper) searchInTurn(ctx context.Context, is standing, now time.Time) (wait time.Duration, err error) {
	select {
	case k.turn <- struct{}{}:
		defer func() { <-k.turn }()
	case <-ctx.Done():
		return 0, ctx.Err()
	}
	began := time.Now()
	found, err := k.search(ctx, now)
	if err != nil || found.deferred {
		return k.interval(), err
	}
	k.last, k.settled, k.ordered = is, found.settled, found.ordered
	if k.next = now.Add(max(k.interval(), restFactor*(time.Since(began)-time.Second))); found.more {
		k.next = now
	}
	if k.ordered {
		return shardsTake, nil
	}
	return k.next.Sub(now), nil
}

// Retain drops all that a running tap's retention would at some time, and returns once its shards have committed that.
// It drops nothing while a rebuild runs or an undo is unsettled. The days of events go by the shards' own clocks.
func Retain(ctx context.Context, env *worker.Env, lake *iceberg.Lake, o Options, tapID string, now time.Time) error {
	indexes := keyindex.NewPool(o.Dir, limits.IndexBytes)
	defer indexes.Close()
	k := &keeper{keeping: &keeping{env, lake, indexes, o.Dir, make(chan struct{}, 1)}, tapID: tapID, ordered: true}
	defer k.close()
	for found := (findings{more: true}); ; {
		is, ready, err := k.look(ctx)
		if ready && (!found.more || is.settings == tableplan.Retention{}) {
			return nil
		} else if ready {
			found, err = k.search(ctx, now)
			k.ordered = found.ordered
		}
		if errors.Is(err, control.ErrFenced) {
			k.close()
			found.more, k.ordered = true, true
		} else if err != nil {
			return err
		}
		if k.ordered || !ready {
			worker.Sleep(ctx, pause)
		}
	}
}
