package rebuild

import (
	"context"
	"errors"
	"time"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/worker"
)

const levelPause = 50 * time.Millisecond

// errUneven says that some shard has committed records that come after ones which another has not.
var errUneven = errors.New("the shards are at different offsets")

// hold stops merge's commits, and makes the rebuild READY.
//
// It first pauses check for the shards to come level, so that raw has no holes and is replayed in
// exactly the order of arrival. If they do not, as when the tap is stopped, it goes on: the records
// in the holes then come after the swap, which can change only who wins an exact tie.
func (a *attempt) hold(ctx context.Context) error {
	deadline, paused := time.Now().Add(a.SessionTimeout), false
	for {
		var furthest map[int]int64
		err := a.beat(ctx, func(tx control.Store) (err error) {
			if furthest, err = unevenAt(ctx, tx, a.target.ID); err == nil && furthest != nil && time.Now().Before(deadline) {
				return errUneven
			}
			return err
		})
		if !errors.Is(err, errUneven) {
			return err
		}
		if !paused {
			if err := a.DB.PauseTap(ctx, a.target.ID, deadline); err != nil {
				return err
			}
			a.Announce(ctx, a.target.ID)
			paused = true
		}
		a.Notices.Send(ctx, worker.Notice{Kind: worker.Flush, TapID: a.target.ID, Offsets: furthest})
		if !worker.Sleep(ctx, levelPause) {
			return ctx.Err()
		}
	}
}

// unevenAt is the furthest offsets that a running tap's shards have committed, or nil if all have.
func unevenAt(ctx context.Context, tx control.Store, tapID string) (map[int]int64, error) {
	tap, err := tx.Tap(ctx, tapID)
	if err != nil || !tap.Running() {
		return nil, err
	}
	shards, err := tx.Progress(ctx, tap)
	furthest, uneven := map[int]int64{}, false
	for _, progress := range shards {
		for partition, offset := range progress.Offsets {
			if progress.Incarnation == tap.Incarnation {
				furthest[partition] = max(furthest[partition], offset)
				uneven = uneven || offset > control.Committed(tap, shards, partition)
			}
		}
	}
	if !uneven {
		return nil, err
	}
	return furthest, err
}
