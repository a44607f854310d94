package scope

import (
	"context"
	"slices"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
)

// A row with no grants has its parent's access, even where grants would replace or narrow that. So a tap of such grants that
// is disabled, or whose first sync is slow or fails, must not be taken to say that there are none.

// findAwaited sets Tap.Awaited and Tap.Polled, and the stamps that follow from them.
func (c *Connection) findAwaited(ctx context.Context, db *control.DB) error {
	for _, t := range c.Taps {
		if slices.ContainsFunc(c.Taps, t.restricts) {
			if err := t.findReading(ctx, db); err != nil {
				return err
			}
		}
	}
	if slices.ContainsFunc(c.Taps, func(t *Tap) bool { return t.Awaited || t.Polled }) {
		c.stampTaps()
	}
	return nil
}

// PolledFor lists the polled taps whose grants would keep the rows of t from opening by their parents.
func (c *Connection) PolledFor(t *Tap) (polled []*Tap) {
	for _, other := range c.Taps {
		if other.Polled && other.restricts(t) {
			polled = append(polled, other)
		}
	}
	return polled
}

func (t *Tap) restricts(granted *Tap) bool {
	return t.Names(tableplan.AccessResource, granted) &&
		slices.ContainsFunc(granted.Fields, func(f tableplan.AccessField) bool { return f.Narrowed || f.UnlessOwnGrants })
}

// findReading awaits no tap that runs and is produced to, since nothing tells when its producer is done.
// One that could be synced, but has had records and no sync, is produced to.
func (t *Tap) findReading(ctx context.Context, db *control.DB) error {
	if t.CommitSeq == 0 {
		t.Awaited, t.Polled = t.Synced() || !t.Running(), t.Synced()
		return nil
	}
	if !t.Synced() {
		return nil
	}
	last, err := db.Syncs.Last(ctx, t.ID)
	if err != nil {
		return err
	}
	read, err := db.Syncs.LastRead(ctx, t.ID)
	t.Polled = last.Number > 0
	t.Awaited = t.Polled && read.EndedAt == 0 && !last.Ended
	return err
}
