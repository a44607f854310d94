package replay

import (
	"context"
	"slices"

	"github.com/taplake/taplake/sinks/iceberg"
	"github.com/taplake/taplake/sinks/retention"
	"github.com/taplake/taplake/sinks/shard"
)

// readDropped reads the rows of retention's last order. The shards delete those one after another, and only all of
// them together are known to make no difference.
func (r *Replay) readDropped(ctx context.Context) (iceberg.Rows, error) {
	state, err := retention.Read(ctx, r.Lake.DB.Store, r.Target.ID)
	if err != nil {
		return nil, err
	}
	order, err := retention.ReadOrder(ctx, r.Lake, state)
	return order.Raw, err
}

// dropBefore has the new tables lose the days of events before one. Each round does that for the days that all the serving
// shards have dropped, so that none of their rows counts as lost.
func (r *Replay) dropBefore(ctx context.Context, firstDay int64) error {
	for _, s := range r.shards {
		if err := s.DropBefore(ctx, firstDay); err != nil {
			return err
		}
	}
	return nil
}

// DropLastDays also drops the days that only some serving shards have, so that the swap brings none back. Call it once
// the tables have been compared.
func (r *Replay) DropLastDays(ctx context.Context, v *View) error {
	if err := r.dropBefore(ctx, v.handover.Dropped.Before); err != nil || !slices.ContainsFunc(r.shards, (*shard.Shard).Dirty) {
		return err
	}
	return r.commit(ctx)
}
