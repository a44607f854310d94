package rebuild

import (
	"cmp"
	"context"
	"errors"
	"time"

	"go.uber.org/zap"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/limits"
	"github.com/taplake/taplake/pipeline/worker"
)

const (
	beatEvery = time.Second
	// holdFor is how long merge stays held after the last beat of a rebuild that is READY.
	holdFor = 20 * time.Second
	// A rebuild is READY once a round of catching up has had fewer messages than smallRound, or after mostRounds.
	smallRound = 100_000
	mostRounds = 10
)

// errOutdated ends an attempt that was aborted, taken over, or whose plan has changed.
var errOutdated = errors.New("the rebuild has changed")

// attempt is one try at a rebuild.
type attempt struct {
	*stage
	id     string
	target control.Tap // the tap as it will be
	replay *replay
}

// rebuild makes one attempt. Failures are counted, and end the rebuild at limits.RebuildFailures.
func (s *stage) rebuild(ctx context.Context, r control.Rebuild) error {
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return nil
	}
	a := &attempt{stage: s, id: r.ID}
	err := a.run(ctx)
	defer s.Announce(ctx, r.TapID)
	if err == nil || ctx.Err() != nil || errors.Is(err, errOutdated) {
		return a.letGo(ctx)
	}
	_, noted := change(ctx, s.DB, r.ID, func(tx control.Store, r *control.Rebuild, _ control.Rebuilds) error {
		if !r.State.Runs() || r.Generation != a.target.Generation {
			return nil
		}
		if r.Failures++; r.Failures >= limits.RebuildFailures {
			return tx.StopRebuild(ctx, r, control.Failed, err.Error())
		}
		return tx.StopRebuild(ctx, r, control.Building, err.Error())
	})
	return errors.Join(err, noted)
}

// letGo ends the hold on merge of an attempt that was cut short, rather than wait for it to run out.
func (a *attempt) letGo(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), beatEvery)
	defer cancel()
	_, err := change(ctx, a.DB, a.id, func(tx control.Store, r *control.Rebuild, _ control.Rebuilds) error {
		if r.State != control.Ready || r.Generation != a.target.Generation {
			return nil
		}
		return tx.StopRebuild(ctx, r, control.Building, r.Message)
	})
	return err
}

func (a *attempt) run(ctx context.Context) (err error) {
	if err := a.begin(ctx); err != nil {
		return err
	}
	a.Announce(ctx, a.target.ID)
	a.Log.Info("rebuilding", zap.String("tap", a.target.Label()), zap.Int64("generation", a.target.Generation))
	if a.replay, err = openReplay(ctx, a.stage, a.target); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, a.replay.close()) }()

	work, cancel := context.WithCancelCause(ctx)
	beating := make(chan struct{})
	go func() {
		defer close(beating)
		for worker.Sleep(work, beatEvery) {
			if err := a.beat(work, nil); errors.Is(err, errOutdated) {
				cancel(err)
			}
		}
	}()
	last, err := a.build(work)
	outdated := context.Cause(work)
	cancel(nil)
	<-beating
	if err != nil {
		return cmp.Or(outdated, err)
	}
	return a.swap(ctx, last)
}

// begin throws away what earlier attempts left, and takes a new generation.
func (a *attempt) begin(ctx context.Context) error {
	_, err := change(ctx, a.DB, a.id, func(tx control.Store, r *control.Rebuild, _ control.Rebuilds) (err error) {
		if !r.State.Runs() {
			return errOutdated
		}
		if a.target, err = tx.Tap(ctx, r.TapID); err != nil {
			return err
		}
		if err := errors.Join(tx.DropOtherGenerations(ctx, a.target), tx.StopRebuild(ctx, r, control.Building, r.Message)); err != nil {
			return err
		}
		if r.Generation, err = tx.NewGeneration(ctx, r.TapID); err != nil {
			return err
		}
		a.target.Generation, a.target.PlanVersion, r.Replayed = r.Generation, cmp.Or(r.PlanVersion, a.target.PlanVersion), 0
		plan, err := tx.Plan(ctx, r.TapID, a.target.PlanVersion)
		if err == nil {
			a.target.Shards = plan.Shards
		}
		return err
	})
	return err
}

// build catches up with raw, holds merge, and takes the rest. It returns the state that it has all of.
func (a *attempt) build(ctx context.Context) (*view, error) {
	for range mostRounds {
		before := a.replay.done.Load()
		if _, err := a.replay.round(ctx, false); err != nil {
			return nil, err
		}
		if a.replay.done.Load()-before < smallRound {
			break
		}
	}
	if err := a.replay.commit(ctx); err != nil {
		return nil, err
	}
	if err := a.CreateTopics(ctx, a.target, 0); err != nil {
		return nil, err
	}
	if err := a.hold(ctx); err != nil {
		return nil, err
	}
	last, err := a.replay.round(ctx, true)
	if err != nil {
		return nil, err
	}
	return last, a.replay.commit(ctx)
}

// beat stores the attempt's progress, keeps merge held once it is ready, and finds out if it is outdated.
// If check is given and passes, the attempt is ready from then on.
func (a *attempt) beat(ctx context.Context, check func(control.Store) error) error {
	_, err := change(ctx, a.DB, a.id, func(tx control.Store, r *control.Rebuild, _ control.Rebuilds) error {
		if err := a.current(ctx, tx, r); err != nil {
			return err
		}
		if check != nil {
			if err := check(tx); err != nil {
				return err
			}
			r.State = control.Ready
		}
		if r.State != control.Ready {
			return nil
		}
		return tx.HoldTap(ctx, r.TapID, time.Now().Add(holdFor))
	})
	return err
}

// current returns errOutdated unless r still wants what the attempt builds. It notes the progress in r.
func (a *attempt) current(ctx context.Context, tx control.Store, r *control.Rebuild) error {
	tap, err := tx.Tap(ctx, r.TapID)
	if errors.Is(err, control.ErrNotFound) {
		return errOutdated
	}
	if err == nil && (!r.State.Runs() || r.Generation != a.target.Generation || cmp.Or(r.PlanVersion, tap.PlanVersion) != a.target.PlanVersion) {
		return errOutdated
	}
	r.Replayed, r.Total = a.replay.done.Load(), a.replay.total.Load()
	return err
}
