package scope

import (
	"context"
	"slices"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
)

// A row with no grants has its parent's access, even where grants would replace or narrow that. So a tap of such grants that
// is disabled, or whose first sync is slow or fails, must not be taken to say that there are none.

// findAwaited sets Tap.Awaited, and the stamps that follow from it.
func (c *Connection) findAwaited(ctx context.Context, db *control.DB) (err error) {
	for _, t := range c.Taps {
		if slices.ContainsFunc(c.Taps, func(granted *Tap) bool {
			return t.Names(tableplan.AccessResource, granted) && granted.restrictedByGrants()
		}) {
			if t.Awaited, err = t.neverRead(ctx, db); err != nil {
				return err
			}
		}
	}
	if slices.ContainsFunc(c.Taps, func(t *Tap) bool { return t.Awaited }) {
		c.stampTaps()
	}
	return nil
}

func (t *Tap) restrictedByGrants() bool {
	return slices.ContainsFunc(t.Fields, func(f tableplan.AccessField) bool { return f.Narrowed || f.UnlessOwnGrants })
}

// neverRead is false for a tap that runs and is produced to, since nothing tells when its producer is done.
func (t *Tap) neverRead(ctx context.Context, db *control.DB) (bool, error) {
	if t.CommitSeq == 0 {
		return t.Synced() || !t.Running(), nil
	}
	if !t.Synced() {
		return false, nil
	}
	if read, err := db.Syncs.LastRead(ctx, t.ID); err != nil || read.EndedAt != 0 {
		return false, err
	}
	last, err := db.Syncs.Last(ctx, t.ID)
	return last.Number > 0 && !last.Ended, err
}
