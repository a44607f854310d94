package erasure

import (
	"context"
	"strings"
	"time"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/sinks/keyindex"
)

// clockSkew allows for the clock of the process that noted an erasure.
const clockSkew = time.Minute

// DiscardIndexes removes the key indexes that a process has on disk from before a tap's last erasure. A shard that
// is open writes its own afresh, but one that has moved to another worker has left a copy here.
func DiscardIndexes(ctx context.Context, db *control.DB, pool *keyindex.Pool) error {
	for _, index := range pool.Leftovers() {
		tapID, _, _ := strings.Cut(index.Name, ".")
		at, err := db.Erasures.ChangedAt(ctx, tapID)
		if err == nil && index.Written.Before(time.UnixMilli(at).Add(clockSkew)) {
			err = index.Remove()
		}
		if err != nil {
			return err
		}
	}
	return nil
}
