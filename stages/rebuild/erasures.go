package rebuild

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/runtime/worker"
	"github.com/taplake/taplake/sinks/erasure"
)

// An erasure throws away what a rebuild has built. The rebuild begins again once the serving shards have done their parts,
// when neither raw nor the tables that it is compared with have the keys.

// erasurePause is how often a rebuild looks whether that is so.
const erasurePause = 200 * time.Millisecond

// awaitsErasure reports whether a tap's rebuilds must wait for that. They do not wait for shards that have failed at it,
// since a rebuild is what mends those. The new shards then leave the keys out, and purge raw once they serve.
func awaitsErasure(ctx context.Context, tx control.Store, tapID string) (bool, error) {
	pending, err := tx.Erasures.Pending(ctx, tapID)
	return len(pending) > 0 && !erasure.Failed(pending), err
}

// discardErasedIndexes keeps removing what a rebuild that died on this machine has left of erased keys, until stop.
func (s *stage) discardErasedIndexes(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	done := make(chan struct{})
	go func() {
		defer close(done)
		for worker.Sleep(ctx, s.Poll) {
			if err := erasure.DiscardIndexes(ctx, s.DB, s.indexes); err != nil && ctx.Err() == nil {
				s.Log.Warn("could not remove an old key index", zap.Error(err))
			}
		}
	}()
	return func() {
		cancel()
		<-done
	}
}
