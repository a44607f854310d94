package rebuild

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
	"github.com/taplake/taplake/sinks/iceberg"
	"github.com/taplake/taplake/sinks/keyindex"
	"github.com/taplake/taplake/sinks/retention"
	"github.com/taplake/taplake/stages/rebuild/internal/replay"
)

// A search takes no lock while it reads. Its order is stored under the lock of the tap's rebuilds, and only if the tap
// still has the generation, settings and erasures that it read, no rebuild runs, and no undo is unsettled. What an undo leaves
// out changes only with the generation. And an undo is stored under the same lock, only if no order has come since it
// read what orders rely on. So of an order and an undo, the later always knows of the earlier.

// forgetBytes is the size of one list of index entries.
const forgetBytes = 8 << 20

// findings is what a search has come to.
type findings struct {
	// deferred says that there could be none, and more that another is due as soon as this one's order is carried out.
	deferred, more   bool
	ordered, settled bool
}

// change commits a change of the tap's retention.State. edit may return a test that its transaction must pass.
func (k *keeper) change(ctx context.Context, edit func(*retention.State) (func(control.Store) error, error)) (err error) {
	if k.session == nil {
		tap, err := k.DB.Taps.Get(ctx, k.tapID)
		if err != nil {
			return err
		}
		if k.session, err = k.lake.Open(ctx, tap.Workspace, retention.Writer(k.tapID)); err != nil {
			return err
		}
	}
	var state retention.State
	if err := k.session.State(&state); err != nil {
		return err
	}
	test, err := edit(&state)
	if err != nil {
		return err
	}
	state.Format = retention.Format
	return k.session.Commit(ctx, iceberg.Commit{State: &state, StateFiles: state.Files(), Also: func(tx control.Store, _ []iceberg.Change) error {
		if test == nil {
			return nil
		}
		return test(tx)
	}})
}

// obstacles says why nothing may be dropped from raw now, and why no superseded message may. Either may be empty.
func obstacles(ctx context.Context, tx control.Store, tap control.Tap, all control.Rebuilds, cutoff time.Time) (every, superseded string, err error) {
	if running := all.Find(func(r *control.Rebuild) bool { return r.State.Runs() }); running != nil {
		return fmt.Sprintf("rebuild %s is to run first", running.ID), "", nil
	}
	undos, err := tx.Undos.OfTap(ctx, tap.ID)
	if err != nil || undos.Unsettled() {
		return "an undo or a revert is to end first", "", err
	}
	superseded, err = replay.Hold(ctx, tx, tap, all, cutoff)
	return "", superseded, err
}

// Waiting says why a tap with some retention drops no message from raw for now, or is empty.
func Waiting(ctx context.Context, tx control.Store, tap control.Tap, settings tableplan.Retention) (string, error) {
	if !tap.Running() {
		return "the tap does not run", nil
	}
	all, err := tx.Rebuilds.OfTap(ctx, tap.ID)
	if err != nil {
		return "", err
	}
	every, superseded, err := obstacles(ctx, tx, tap, all, time.Now().Add(-settings.Raw))
	if every != "" || settings.Raw == 0 {
		return every, err
	}
	return superseded, err
}

// search looks for what raw can do without at some time, and stores that as an order.
func (k *keeper) search(ctx context.Context, now time.Time) (found findings, err error) {
	tap, err := k.DB.Taps.Get(ctx, k.tapID)
	if err != nil {
		return found, err
	}
	all, err := k.DB.Rebuilds.OfTap(ctx, k.tapID)
	if err != nil {
		return found, err
	}
	every, held, err := obstacles(ctx, k.DB.Store, tap, all, now.Add(-k.settings.Raw))
	if found.deferred = every != "" || held != "" && k.settings.Events == 0; found.deferred || err != nil {
		return found, err
	}
	err = k.change(ctx, func(state *retention.State) (test func(control.Store) error, err error) {
		if state.Order != "" {
			return nil, control.ErrFenced // another worker's
		}
		s := &search{keeper: k, state: state, now: now, held: held != "", findings: &found}
		return s.run(ctx)
	})
	if found.ordered && err == nil {
		k.Announce(ctx, k.tapID)
	}
	return found, err
}

// search is one of a keeper's.
type search struct {
	*keeper
	*findings
	state *retention.State
	now   time.Time
	// held says that superseded messages must stay.
	held   bool
	forget retention.Forget
}

// run puts what it finds into the state, and returns the test of an order.
func (s *search) run(ctx context.Context) (test func(control.Store) error, err error) {
	var notes replay.Notes
	if err := retention.Get(ctx, s.lake, s.state.Notes, &notes); err != nil {
		notes = replay.Notes{} // they only save work
	}
	sifter, err := replay.OpenSifter(ctx, replay.SifterConfig{
		Config: replay.Config{Lake: s.lake, Indexes: s.indexes, Registry: s.Registry, Target: control.Tap{ID: s.tapID}},
		Notes:  &notes, Dir: s.dir,
		Forget: func(digests []keyindex.Digest) error {
			for _, digest := range digests {
				s.forget.Digests = append(s.forget.Digests, digest[:]...)
			}
			return s.storeForget(ctx, forgetBytes)
		},
	})
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, sifter.Close()) }()
	tap, settings := sifter.Tap()
	if settings.Events > 0 {
		err = sifter.Expired(ctx, s.now)
	}
	// The next search sees raw without the days that this one drops.
	superseded := settings.Raw > 0 && !s.held
	if s.more = superseded && len(sifter.Order.Raw) > 0; superseded && !s.more && err == nil {
		err = sifter.Superseded(ctx, s.now, s.now.Add(-settings.Raw))
	}
	if err == nil {
		s.state.Notes, err = retention.Put(ctx, s.session, &notes)
	}
	s.findings.settled, s.findings.ordered = sifter.Settled() && !s.held && !s.more, len(sifter.Order.Raw) > 0
	if err != nil || !s.findings.ordered {
		return nil, err
	}
	return func(tx control.Store) error { return s.confirm(ctx, tx, tap, settings, superseded && !s.more) }, s.storeOrder(ctx, sifter)
}

// storeForget stores the entries so far, if they have some size.
func (s *search) storeForget(ctx context.Context, size int) error {
	if len(s.forget.Digests) < size {
		return nil
	}
	location, err := retention.Put(ctx, s.session, s.forget)
	s.state.Forget, s.forget.Digests = append(s.state.Forget, location), s.forget.Digests[:0]
	return err
}

func (s *search) storeOrder(ctx context.Context, sifter *replay.Sifter) (err error) {
	if err := s.storeForget(ctx, 1); err != nil {
		return err
	}
	s.state.Orders++
	if s.state.Order, err = retention.Put(ctx, s.session, &sifter.Order); err != nil {
		return err
	}
	more := &sifter.Relied
	if more.Messages.Len() == 0 && len(more.Loads) == 0 {
		return nil
	}
	relied := retention.Relied{Loads: map[int64]bool{}}
	if err := retention.Get(ctx, s.lake, s.state.Relied, &relied); err != nil {
		return err
	}
	relied.Messages.AddAll(more.Messages)
	maps.Copy(relied.Loads, more.Loads)
	relied.Cutoff = max(relied.Cutoff, more.Cutoff)
	s.state.Relied, err = retention.Put(ctx, s.session, &relied)
	return err
}

// confirm fails an order's transaction unless the tap is still as it was searched.
func (s *search) confirm(ctx context.Context, tx control.Store, searched control.Tap, settings tableplan.Retention, superseded bool) error {
	all, err := tx.Rebuilds.Lock(ctx, s.tapID)
	if err != nil {
		return err
	}
	tap, err := tx.Taps.Get(ctx, s.tapID)
	if err != nil {
		return err
	}
	plan, err := tx.Plans.Get(ctx, tap.ID, tap.PlanVersion)
	if err != nil {
		return err
	}
	every, held, err := obstacles(ctx, tx, tap, all, s.now.Add(-settings.Raw))
	switch {
	case err != nil:
		return err
	case every != "" || held != "" && superseded || tap.Generation != searched.Generation || plan.Retention != settings:
		return control.ErrFenced
	case tap.ErasuresAt != searched.ErasuresAt: // the order may list the index entries of erased keys
		return control.ErrFenced
	case all.Find(func(r *control.Rebuild) bool { return r.State == control.Halted && r.Generation > 0 }) != nil:
		return tx.Rebuilds.StartOver(ctx, tap, all) // or it would go on with only some of the dropped messages
	}
	return nil
}
