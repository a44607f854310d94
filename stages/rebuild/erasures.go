package rebuild

import (
	"context"
	"slices"
	"time"

	"github.com/taplake/taplake/pipeline/control"
)

// An erasure throws away what a rebuild has built. The rebuild begins again once the serving shards have done their parts,
// when neither raw nor the tables that it is compared with have the keys.

// erasurePause is how often a rebuild looks whether that is so.
const erasurePause = 200 * time.Millisecond

// awaitsErasure reports whether a tap's rebuilds must wait for that. They do not wait for shards that have failed at it,
// since a rebuild is what mends those. The new shards then leave the keys out, and purge raw once they serve.
func awaitsErasure(ctx context.Context, tx control.Store, tapID string) (bool, error) {
	pending, err := tx.Erasures.Pending(ctx, tapID)
	return len(pending) > 0 && !slices.ContainsFunc(pending, func(e control.Erasure) bool { return e.Failure != "" }), err
}
