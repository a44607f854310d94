package replay

import (
	"context"
	"errors"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/sinks/keyindex"
	"github.com/taplake/taplake/sinks/objects"
	"github.com/taplake/taplake/stages/rebuild/internal/losses"
)

// Losses compares the new tables with the serving ones of the last round that has just ended. kept is what Restamp has
// found of them.
func (r *Replay) Losses(ctx context.Context, v *View, kept bool) ([]control.Loss, error) {
	built, err := r.built(ctx)
	if err != nil {
		return nil, err
	}
	before := losses.Side{Plan: v.plan.As(r.plan), Metadata: func(name string) string { return v.metadata[v.Tap.Table(name)] }, Group: r.groupUnlessExcused}
	erased, err := r.excuseErased(ctx, v, &before)
	if err != nil {
		return nil, err
	}
	found, err := losses.Count(ctx, losses.Comparison{
		Store: r.Lake.Objects, Dir: r.Dir, Kept: kept,
		Open: func() *keyindex.Index {
			index, _ := r.Indexes.Open(r.Target.ID+".losses", "")
			return index
		},
		Before: before, After: losses.Side{Plan: r.plan, Metadata: built.Metadata, Group: r.lineage.groupAfter},
		// Without approval no value is judged anew, and a record that is let in may well have fewer.
		RowsOnly: r.Rebuild.Cause == control.CauseAutomatic,
	})
	// A rebuild is how damaged tables are mended. Then only the shards' own counts are left to compare.
	if errors.Is(err, losses.ErrUnreadable) && (r.Rebuild.AcceptLoss || errors.Is(err, objects.ErrNotFound)) {
		loss := control.Loss{Table: v.plan.Main().Name, Lost: v.Rows - erased, Of: v.Rows}
		for _, s := range r.shards {
			loss.Lost -= s.Progress().Rows
		}
		if err = nil; loss.Lost > 0 {
			found = []control.Loss{loss}
		}
	}
	return found, err
}
