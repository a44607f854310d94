package sync

import (
	"context"
	"errors"
	"time"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/worker"
)

const beatEvery = time.Second

// keepAlive stores the sync's progress until stop. The context ends once the sync is no longer
// this worker's to run, or may not be because the store has been out of reach for a whole lease.
func (r *run) keepAlive(ctx context.Context) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		for expires := time.Now().Add(r.lease); worker.Sleep(ctx, min(beatEvery, r.lease/4)); {
			sent := time.Now()
			switch err := r.beat(ctx, expires); {
			case err == nil:
				expires = sent.Add(r.lease)
			case errors.Is(err, control.ErrFenced) || errors.Is(err, errDisabled) || time.Now().After(expires):
				cancel(err)
			}
		}
	}()
	return ctx, func() { cancel(nil); <-stopped }
}

var errDisabled = errors.New("the tap was disabled or removed while it was synced")

func (r *run) beat(ctx context.Context, expires time.Time) error {
	ctx, cancel := context.WithDeadline(ctx, expires)
	defer cancel()
	if tap, err := r.env.DB.Tap(ctx, r.tap.ID); errors.Is(err, control.ErrNotFound) || err == nil && !tap.Enabled {
		return errDisabled
	}
	return r.env.DB.UpdateSync(ctx, r.snapshot())
}
