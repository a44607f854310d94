package replay

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/data/batch"
	"github.com/taplake/taplake/sinks/iceberg/commitlog"
	"github.com/taplake/taplake/sinks/keyindex"
	"github.com/taplake/taplake/sinks/objects"
	"github.com/taplake/taplake/sinks/shard"
	"github.com/taplake/taplake/sinks/tables"
	"github.com/taplake/taplake/stages/rebuild/internal/stamps"
)

// Restamp gives the new tables' rows their times, and history the deletions of the rows that are lost. Call it after a
// last round, with the clock as it was frozen before that. A second call looks only at what has been committed since.
//
// vet may call Losses, and stop it before any row is written. It is told whether the new tables are known to have kept
// all the serving ones' rows but an undo's own, which saves reading both again.
func (r *Replay) Restamp(ctx context.Context, v *View, frozen control.Clock, vet func(kept bool) error) (err error) {
	again := r.stamps != nil
	if !again {
		r.stamps = &stamps.Comparison{
			Store: r.Lake.Objects, Dir: r.Dir, Rekeyed: r.lineage.rekeyed != nil, CompleteUntil: frozen.CompleteUntil, Now: frozen.Next(time.Now()),
			Open: func(name string) *keyindex.Index {
				index, _ := r.Indexes.Open(r.Target.ID+".stamps."+name, "")
				return index
			},
			// A rebuild is how damaged tables are mended. Any other failure may pass, so it is tried once more first.
			Damaged: func(err error) bool {
				return errors.Is(err, objects.ErrNotFound) || r.Rebuild.AcceptLoss && r.Rebuild.Failures > 0 && !errors.Is(err, context.Canceled)
			},
		}
		if r.Undoes() {
			r.stamps.Excused = r.excused
		}
	}
	c := r.stamps
	defer func() { err = errors.Join(err, c.Close()) }()
	c.Serving = stamps.Side{Plan: v.plan.As(r.plan), Metadata: func(name string) string { return v.metadata[v.Tap.Table(name)] }}
	if c.Built, err = r.built(ctx); err != nil {
		return err
	}
	rows, history, kept, err := r.moves(ctx, v, again)
	if err := cmp.Or(vet(kept), err); err != nil { // where a serving table cannot be read, vet says what to do about it
		return err
	}
	for _, s := range r.shards {
		if err := s.Restamp(ctx, c.Now, rows, history); err != nil {
			return err
		}
	}
	if rows != nil || history != nil {
		if err := r.commit(ctx); err != nil {
			return err
		}
	}
	return r.addRemovals(ctx)
}

// built is the new tables as they are committed.
func (r *Replay) built(ctx context.Context) (stamps.Side, error) {
	metadata, err := metadataOf(ctx, r.Lake.DB.Store, tables.Aside(r.Target, r.plan))
	return stamps.Side{Plan: r.plan, Metadata: func(name string) string { return metadata[r.Target.Aside(r.Target.Table(name))] }}, err
}

func (r *Replay) moves(ctx context.Context, v *View, again bool) (rows, history shard.Moves, kept bool, err error) {
	if again {
		commits, err := commitlog.Follower{Lake: r.Lake, Name: control.RebuildFollower}.UpTo(ctx, v.Tap)
		if err == nil {
			rows, err = r.stamps.Since(ctx, commits)
		}
		if !errors.Is(err, commitlog.ErrGap) {
			return rows, nil, false, err
		}
	}
	if rows, kept, err = r.stamps.Rows(ctx); err == nil {
		history, err = r.stamps.History(ctx)
	}
	return rows, history, kept, err
}

func (r *Replay) addRemovals(ctx context.Context) (err error) {
	if r.stamps.Built, err = r.built(ctx); err != nil {
		return err
	}
	added := false
	err = r.stamps.Removals(ctx, func(key, data []byte, loadedAt int64) error {
		added = true
		return r.shards[batch.ShardOf(key, len(r.shards))].AddToHistory(ctx, key, data, loadedAt)
	})
	if err != nil || !added {
		return err
	}
	return r.commit(ctx)
}

// LoadedAt is a time that no row of the new tables is later than.
func (r *Replay) LoadedAt() (latest int64) {
	for _, s := range r.shards {
		latest = max(latest, s.LoadedAt())
	}
	return latest
}
