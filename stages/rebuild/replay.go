package rebuild

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/taplake/taplake/pipeline/batch"
	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/record"
	"github.com/taplake/taplake/pipeline/tableplan"
	"github.com/taplake/taplake/sinks/iceberg"
	"github.com/taplake/taplake/stages/merge/shard"
)

// chunks is how many chunks pass between checking and merging.
const chunks = 4

// replay fills the shards of a new generation from raw.
type replay struct {
	*stage
	plan    *tableplan.Tap
	shards  []*shard.Shard
	raw     rawReader
	checker *rechecker
	aliases *aliases // nil where the tap has always had this key
	loads   loadEvents
	seen    int64 // the serving generation's last commit, as of the last round
	// replayed has the offsets that the last round took ahead of the cut.
	replayed map[int][]int64

	done, total atomic.Int64
}

func openReplay(ctx context.Context, s *stage, tap control.Tap) (_ *replay, err error) {
	r := &replay{stage: s, raw: rawReader{s.lake.Objects, map[string]iceberg.Serial{}}, replayed: map[int][]int64{}}
	defer func() {
		if err != nil {
			err = errors.Join(err, r.close())
		}
	}()
	if r.plan, err = s.DB.Plan(ctx, tap.ID, tap.PlanVersion); err != nil {
		return nil, err
	}
	if r.checker, err = newRechecker(tap, r.plan); err != nil {
		return nil, err
	}
	if r.aliases, err = openAliases(ctx, s, tap, r.plan); err != nil {
		return nil, err
	}
	if err := s.lake.Ensure(ctx, shard.BuildTables(tap, r.plan)...); err != nil {
		return nil, err
	}
	for number := range tap.Shards {
		opened, err := shard.Open(ctx, shard.Config{Lake: s.lake, Indexes: s.indexes, Tap: tap, Number: number, Building: true})
		if err != nil {
			return nil, err
		}
		r.shards = append(r.shards, opened)
	}
	return r, nil
}

func (r *replay) close() error {
	return errors.Join(r.aliases.close(), r.each((*shard.Shard).Close))
}

func (r *replay) each(do func(*shard.Shard) error) (err error) {
	for _, s := range r.shards {
		err = errors.Join(err, do(s))
	}
	return err
}

func (r *replay) commit(ctx context.Context) error {
	return r.each(func(s *shard.Shard) error { return s.Commit(ctx) })
}

// round replays what raw has gained. After the last one, the shards are ready for batches.
func (r *replay) round(ctx context.Context, last bool) (*view, error) {
	v, err := readView(ctx, r.DB, r.shards[0].Tap.ID, r.seen)
	if err != nil {
		return nil, err
	}
	r.loads.follow(v.loads)
	r.seen = v.tap.CommitSeq
	empty, filled := make(chan *chunk, chunks), make(chan *chunk, chunks)
	for range chunks {
		empty <- new(chunk)
	}
	group, groupCtx := errgroup.WithContext(ctx)
	group.Go(func() error { return r.recheck(groupCtx, v, last, empty, filled) })
	group.Go(func() error {
		for c := range filled {
			if err := r.mergeChunk(groupCtx, c); err != nil {
				return err
			}
			c.items, c.bytes = c.items[:0], c.bytes[:0]
			empty <- c
		}
		return nil
	})
	if err := group.Wait(); err != nil || !last {
		return v, err
	}
	return v, r.handOver(ctx, v)
}

func (r *replay) mergeChunk(ctx context.Context, c *chunk) error {
	for i := range c.items {
		if err := r.merge(ctx, &c.items[i]); err != nil {
			return err
		}
	}
	r.done.Add(int64(len(c.items)))
	r.Metrics.Records.WithLabelValues(Name, r.shards[0].Tap.Label()).Add(float64(len(c.items)))
	return errors.Join(r.aliases.shrink(), r.each(func(s *shard.Shard) error {
		if !s.Crowded() {
			return s.Roll()
		}
		if err := s.Commit(ctx); err != nil {
			return err
		}
		return s.Tidy(true)
	}))
}

func (r *replay) merge(ctx context.Context, c *checked) error {
	c.Verdict = &c.verdict
	if err := r.loads.reach(ctx, r.shards, c.Arrival); err != nil {
		return err
	}
	if err := r.aliases.apply(c); err != nil {
		return err
	}
	if c.ahead { // its load hears of it when check sends it again
		r.replayed[c.Partition] = append(r.replayed[c.Partition], c.Offset)
	} else if err := r.loads.hear(ctx, r.shards, c); err != nil {
		return err
	}
	if c.Kind == record.End {
		return nil
	}
	return r.shards[batch.ShardOf(c.Key, len(r.shards))].Replay(ctx, &c.Item)
}

func (r *replay) handOver(ctx context.Context, v *view) error {
	if err := r.loads.reach(ctx, r.shards, v.position); err != nil {
		return err
	}
	endings, err := r.loads.unfinished(ctx, r.Bus, v)
	if err != nil {
		return err
	}
	for _, offsets := range r.replayed {
		slices.Sort(offsets)
	}
	for _, s := range r.shards {
		s.TakeOver(shard.Handover{Incarnation: v.tap.Incarnation, Offsets: v.cut, Replayed: r.replayed, Position: v.position, Endings: endings})
	}
	return nil
}
