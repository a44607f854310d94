package rebuild

import (
	"context"

	"github.com/taplake/taplake/pipeline/control"
)

// view is the serving generation at one moment.
type view struct {
	tap control.Tap
	raw string // the location of raw's metadata
	// cut has, for each source partition, the offset below which every shard has committed.
	cut map[int]int64
	// position is past the arrival of every message in raw.
	position int64
	// loads has those that changed since the view before.
	loads []control.Load
}

// readView follows a view that had the commits up to seen. The first follows 0.
func readView(ctx context.Context, db *control.DB, tapID string, seen int64) (*view, error) {
	v := &view{cut: map[int]int64{}}
	return v, db.View(ctx, func(tx control.Store) (err error) {
		if v.tap, err = tx.Tap(ctx, tapID); err != nil {
			return err
		}
		raw, err := tx.Pointer(ctx, v.tap.Raw())
		if err != nil {
			return err
		}
		v.raw = raw.Metadata
		shards, err := tx.Progress(ctx, v.tap)
		if err != nil {
			return err
		}
		for _, progress := range shards {
			v.position = max(v.position, progress.Position)
			for partition := range progress.Offsets {
				v.cut[partition] = control.Committed(v.tap, shards, partition)
			}
		}
		v.loads, err = tx.Loads(ctx, v.tap, control.LoadFilter{ChangedAfter: seen})
		return err
	})
}

// ahead reports whether a message is one that check would send again if it resumed at the cut.
func (v *view) ahead(m *message) bool {
	return m.incarnation == v.tap.Incarnation && m.Offset >= v.cut[m.partition]
}
