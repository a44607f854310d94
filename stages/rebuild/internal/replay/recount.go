package replay

import (
	"context"
	"maps"
	"slices"

	"github.com/taplake/taplake/pipeline/control"
)

// thinned reports whether the serving loads count messages that the replay does not get. Those of an undone key still
// count, so that its undo makes no load short.
func (r *Replay) thinned(v *View) bool {
	return v.handover.Dropped.Missing > 0 || len(r.dropped) > 0 ||
		r.undone.undos.Find(func(u *control.Undo) bool { return u.InForce && u.Selector.Keys > 0 }) != nil
}

// recount gives the new shards the serving generation's counts of loads, if raw lacks messages that those include.
// That has to wait until a load's messages have all been replayed, or the rest would be counted twice: for the end of
// raw and, if the load may still get more, for the last round.
func (r *Replay) recount(ctx context.Context, v *View, last bool) error {
	for _, l := range v.loads {
		r.uncounted[l.ID] = l
	}
	if !v.exhausted {
		return nil
	}
	due := slices.DeleteFunc(slices.Collect(maps.Values(r.uncounted)), func(l control.Load) bool {
		return !last && (l.State == control.LoadOpen || l.State == control.LoadShort)
	})
	for _, l := range due {
		delete(r.uncounted, l.ID)
	}
	for i := 0; i < len(r.shards) && r.thinned(v); i++ {
		if err := r.shards[i].Recount(ctx, due); err != nil {
			return err
		}
	}
	return nil
}
