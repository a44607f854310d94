package rebuild

import (
	"context"
	"time"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/stages/rebuild/internal/replay"
)

// lastRound holds merge, and replays all that raw has. The first one of an attempt freezes the watermark, so whatever
// merge commits afterwards is later than that.
func (a *attempt) lastRound(ctx context.Context) (*replay.View, error) {
	if err := a.hold(ctx); err != nil {
		return nil, err
	}
	if a.frozen.FrozenBy == "" {
		err := a.update(ctx, func(tx control.Store, r *control.Rebuild, _ control.Rebuilds) (err error) {
			a.frozen, err = tx.Clocks.Freeze(ctx, r)
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return a.replay.Round(ctx, true)
}

// compareEarly counts the losses of a large tap and gives its rows their times while records flow, and says how many rows
// that covers. It holds merge only to get both generations to the same message, which leaves little for the last hold to do.
func (a *attempt) compareEarly(ctx context.Context) (rows int64, err error) {
	v, err := a.lastRound(ctx)
	if err != nil {
		return 0, err
	}
	err = a.update(ctx, func(tx control.Store, r *control.Rebuild, _ control.Rebuilds) error {
		if err := tx.Taps.Pause(ctx, r.TapID, time.UnixMilli(0)); err != nil {
			return err
		}
		return tx.Rebuilds.Move(ctx, r, control.Building, r.Message)
	})
	if err != nil {
		return 0, err
	}
	a.Announce(ctx, a.target.ID)
	return v.Rows, a.replay.Restamp(ctx, v, a.frozen, func(kept bool) error { return a.countLosses(ctx, v, kept) })
}
