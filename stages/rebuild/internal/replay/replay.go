// Package replay makes the raw table a source of batches, like the tap's topic. The checker, the batch
// builder and the shards that serve live records turn them into a new generation of the tap's tables.
//
// What was decided when a message arrived travels with it, and is not decided again: its place, what became of
// loads (decisions.go), the records that a tombstone hit (lineage.go) and, in a rebuild that nobody
// approved, the rules that it was judged by (judge.go).
package replay

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/data/batch"
	"github.com/taplake/taplake/pipeline/data/record"
	"github.com/taplake/taplake/pipeline/limits"
	"github.com/taplake/taplake/pipeline/runtime/writers"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
	"github.com/taplake/taplake/sinks/iceberg"
	"github.com/taplake/taplake/sinks/keyindex"
	"github.com/taplake/taplake/sinks/shard"
	"github.com/taplake/taplake/sinks/tables"
	"github.com/taplake/taplake/stages/rebuild/internal/stamps"
)

// Config says what to replay.
type Config struct {
	Lake    *iceberg.Lake
	Indexes *keyindex.Pool
	// Dir is a folder for what the comparisons cannot hold in memory.
	Dir string
	// Registry is asked only for schemas that the tap has never had. It may be nil.
	Registry *writers.Registry
	Rebuild  control.Rebuild
	// Target is the tap as it will be.
	Target control.Tap
	// Building is shard.Config.Building.
	Building func(context.Context, control.Store) error
	// Took is told of every batch.
	Took func(messages int)
}

// Replay fills the shards of one generation.
//
// It commits from time to time: each shard first, and its own checkpoint last. A crash in between leaves
// some shards further than others, and never behind the checkpoint. So the next Replay starts there, and
// gives each shard only what comes after the shard's own cursor.
type Replay struct {
	Config
	// Done and Total count messages. Any goroutine may read them.
	Done, Total atomic.Int64

	plan    *tableplan.Tap
	shards  []*shard.Shard
	session *iceberg.Session
	state   checkpoint
	judge   *judge
	lineage *lineage
	undone  undone
	// dropped has the rows of raw that the serving shards may be about to drop. No order comes while a rebuild runs.
	dropped iceberg.Rows
	stamps  *stamps.Comparison // nil until the rows are first given their times

	builder  *batch.Builder
	filling  *batch.Replay
	fed      []bool // for each shard, whether it takes the batches
	decoded  batch.Batch
	applying errgroup.Group // the batch before the one that is filling

	due              []batch.Decision // sorted by place
	seen             int64            // the serving commit up to which loads are in due
	began, committed time.Time
	// uncounted has the serving loads that recount has yet to see to.
	uncounted map[int64]control.Load
}

// checkpointFormat is the version of checkpoint. A rebuild that finds another cannot resume.
const checkpointFormat = 1

type checkpoint struct {
	Format  int          `json:"format"`
	Through batch.Cursor `json:"through"`
	Done    int64        `json:"done"`
	Landed  int64        `json:"landed"`
	// Ahead has the messages that were replayed before every serving shard had come to them.
	Ahead   []record.Source `json:"ahead,omitempty"`
	Lineage storedLineage   `json:"lineage"`
	Undone  storedUndone    `json:"undone,omitzero"`
}

// Open takes up a generation where its last checkpoint left it.
func Open(ctx context.Context, c Config) (*Replay, error) {
	r := &Replay{
		Config: c, state: checkpoint{Format: checkpointFormat, Through: batch.Cursor{}, Lineage: storedLineage{Traced: batch.Cursor{}}},
		began: time.Now(), committed: time.Now(), uncounted: map[int64]control.Load{},
		builder: batch.NewBuilder(c.Target.Shards), filling: new(batch.Replay),
	}
	if err := r.open(ctx); err != nil {
		return nil, errors.Join(err, r.Close())
	}
	return r, nil
}

func (r *Replay) open(ctx context.Context) (err error) {
	name := control.ReplayWriter(r.Target.ID, r.Target.Generation)
	if r.session, err = r.Lake.Open(ctx, r.Target.Workspace, name); err != nil {
		return err
	}
	if err := r.session.State(&r.state); err != nil {
		return err
	}
	if r.state.Format > checkpointFormat {
		return fmt.Errorf("the rebuild's checkpoint has format %d, which is newer than this taplake: upgrade it", r.state.Format)
	}
	r.Done.Store(r.state.Done)
	if r.dropped, err = r.readDropped(ctx); err != nil {
		return err
	}
	v, err := r.view(ctx, math.MaxInt64)
	if err != nil {
		return err
	}
	if r.judge, err = newJudge(ctx, r.Config, v); err != nil {
		return err
	}
	if r.undone, err = openUndone(ctx, r.Config, &r.state.Undone); err != nil {
		return err
	}
	r.plan = r.judge.target
	if r.lineage, err = openLineage(ctx, r.judge, r.session, &r.state.Lineage); err != nil {
		return err
	}
	if err := r.Lake.Ensure(ctx, tables.Aside(r.Target, r.plan)...); err != nil {
		return err
	}
	for number := range r.Target.Shards {
		opened, err := shard.Open(ctx, shard.Config{Lake: r.Lake, Indexes: r.Indexes, Tap: r.Target, Number: number, Building: r.Building})
		if err != nil {
			return err
		}
		r.shards = append(r.shards, opened)
	}
	return nil
}

// Close drops whatever is not committed.
func (r *Replay) Close() (err error) {
	_ = r.applying.Wait() // Round has failed already if this has
	for _, s := range r.shards {
		err = errors.Join(err, s.Close())
	}
	if r.judge != nil {
		err = errors.Join(err, r.judge.evidence.close())
	}
	if r.lineage != nil {
		err = errors.Join(err, r.lineage.index.Close())
	}
	if r.session != nil {
		r.session.Close()
	}
	return err
}

// View is the serving generation at one moment.
type View struct {
	Tap control.Tap
	// Rows is how many its main table has, and Taken how many messages the round that had this view replayed.
	Rows, Taken int64
	// HistoryRows is about how many its history table has.
	HistoryRows int64

	plan     *tableplan.Tap
	metadata map[control.TableName]string
	handover shard.Handover
	// firstDay is that of the serving shard which has dropped the fewest days.
	firstDay int64
	// loads has those that changed, and decisions what was decided of them.
	loads     []control.Load
	decisions []batch.Decision
	// exhausted says that the round left no message.
	exhausted bool
}

// view has the loads that changed after a commit.
func (r *Replay) view(ctx context.Context, after int64) (*View, error) {
	v := new(View)
	return v, r.Lake.DB.View(ctx, func(tx control.Store) (err error) {
		if v.Tap, err = tx.Taps.Get(ctx, r.Target.ID); err != nil {
			return err
		}
		if v.plan, err = tx.Plans.Get(ctx, v.Tap.ID, v.Tap.PlanVersion); err != nil {
			return err
		}
		if v.metadata, err = metadataOf(ctx, tx, tables.OfTap(v.Tap, v.plan)); err != nil {
			return err
		}
		if v.handover, err = shard.ReadHandover(ctx, tx, v.Tap); err != nil {
			return err
		}
		shards, err := tx.Progress.Get(ctx, v.Tap)
		if err != nil {
			return err
		}
		v.firstDay, _ = shard.FirstDays(shards)
		for _, progress := range shards {
			if v.Rows += progress.Rows; v.plan.History != "" {
				v.HistoryRows += progress.Counts.New + progress.Counts.Changed + progress.Counts.Stale + progress.Counts.Deleted
			}
		}
		loads, err := r.undone.loads(ctx, tx, v, after)
		if err == nil {
			v.loads = loads
			v.decisions, err = decisionsOf(loads, v.plan, r.thinned(v))
		}
		return err
	})
}

func metadataOf(ctx context.Context, tx control.Store, defs []iceberg.Definition) (map[control.TableName]string, error) {
	metadata := map[control.TableName]string{}
	for _, def := range defs {
		pointer, err := tx.Catalog.Get(ctx, def.Name)
		if err != nil {
			return nil, err
		}
		metadata[def.Name] = pointer.Metadata
	}
	return metadata, nil
}

// Round replays what raw has gained, and commits. Unless it is the last, it stops at the first message
// that some serving shard has yet to come to. After the last, the shards are ready for live batches.
func (r *Replay) Round(ctx context.Context, last bool) (*View, error) {
	v, err := r.view(ctx, r.seen)
	if err != nil {
		return nil, err
	}
	if v.Tap.PlanVersion > int64(len(r.judge.plans)) { // raw may name that plan by now
		if r.judge.plans, err = r.Lake.DB.Plans.List(ctx, r.Target.ID); err != nil {
			return nil, err
		}
	}
	r.judge.schemas.Refresh()
	if err := r.dropBefore(ctx, v.firstDay); err != nil {
		return nil, err
	}
	for limit := r.nextCursor(); limit != nil; limit = r.nextCursor() {
		r.due = slices.Clone(v.decisions)
		if err := r.read(ctx, v, limit, true); err != nil {
			return nil, err
		}
		r.state.Through, r.due = maps.Clone(limit), nil // the shards that waited may lack those decisions, so all come again
	}
	if err := r.trace(ctx, v); err != nil {
		return nil, err
	}
	r.due, r.seen = inOrder(append(r.due, v.decisions...)), v.Tap.CommitSeq
	if err := r.read(ctx, v, nil, last); err != nil {
		return nil, err
	}
	if err := r.recount(ctx, v, last); err != nil {
		return nil, err
	}
	if last {
		r.handOver(v)
	}
	return v, r.commit(ctx)
}

// trace has the lineage look ahead over what raw has gained. That is committed before any of it is
// replayed, so that after a crash all shards are told the same of each record.
func (r *Replay) trace(ctx context.Context, v *View) error {
	if r.lineage.last == 0 {
		return nil
	}
	raw, err := openRaw(ctx, r.Lake.Objects, v.metadata[v.Tap.Raw()], rawPart{from: r.lineage.Traced, without: r.dropped})
	if err != nil {
		return err
	}
	defer raw.close()
	for s := raw.first(); s != nil && s.head.generation <= r.lineage.last; s = raw.first() {
		if err := r.traceUnlessUndone(ctx, &s.head); err != nil {
			return err
		}
		if r.lineage.Traced[s.writer] = s.serial + 1; s.serial%1024 == 0 && r.commitIsDue() {
			if err := r.commit(ctx); err != nil {
				return err
			}
		}
		if err := raw.advance(s, 0); err != nil {
			return err
		}
	}
	return r.commit(ctx)
}

// nextCursor picks the shards that take batches from here on. It returns the nearest cursor of the others, if any.
func (r *Replay) nextCursor() (nearest batch.Cursor) {
	r.fed = r.fed[:0]
	for _, s := range r.shards {
		further := s.Through().Beyond(r.state.Through)
		if r.fed = append(r.fed, !further); further && (nearest == nil || nearest.Beyond(s.Through())) {
			nearest = s.Through()
		}
	}
	return nearest
}

// read sends the messages from the checkpoint's cursor on through check and into the shards.
func (r *Replay) read(ctx context.Context, v *View, limit batch.Cursor, takeAhead bool) error {
	raw, err := openRaw(ctx, r.Lake.Objects, v.metadata[v.Tap.Raw()], rawPart{from: r.state.Through, limit: limit, without: r.dropped})
	if err != nil {
		return err
	}
	defer raw.close()
	r.Total.Store(max(raw.rows, r.state.Done))
	for s := raw.first(); s != nil; s = raw.first() {
		m := &s.head
		if v.handover.Ahead(m.place.Source) && !takeAhead {
			break
		}
		if r.takeDue(m.place.Arrival) || r.builder.Size() >= limits.BatchBytes {
			if err := r.send(ctx); err != nil {
				return err
			}
		}
		if err := r.addUnlessUndone(ctx, m); err != nil {
			return err
		}
		if v.handover.Ahead(m.place.Source) {
			r.state.Ahead = append(r.state.Ahead, m.place.Source)
		}
		r.state.Through[s.writer], r.state.Done, v.Taken = s.serial+1, r.state.Done+1, v.Taken+1
		if err := raw.advance(s, 0); err != nil {
			return err
		}
	}
	if v.exhausted = limit == nil && raw.first() == nil; v.exhausted {
		r.Total.Store(r.state.Done) // raw may have lost rows on the way, before the replay came to them or after
		r.takeDue(math.MaxInt64)
	}
	return errors.Join(r.send(ctx), r.applying.Wait())
}

// takeDue ends the batch with the decisions that came before a place, and reports whether there are any.
func (r *Replay) takeDue(arrival int64) bool {
	for ; len(r.due) > 0 && r.due[0].At <= arrival; r.due = r.due[1:] {
		r.filling.Decisions = append(r.filling.Decisions, r.due[0])
	}
	return len(r.filling.Decisions) > 0
}

// add checks a message, and adds it to the batch.
func (r *Replay) add(ctx context.Context, m *message) error {
	verdict, landed, err := r.judge.check(ctx, m)
	if err != nil {
		return err
	}
	r.state.Landed += landed
	return r.lineage.follow(m, *verdict, func(v record.Verdict, replayed batch.Replayed) { r.emit(m, v, replayed) })
}

// emit adds to the batch one thing that a message does.
func (r *Replay) emit(m *message, v record.Verdict, replayed batch.Replayed) {
	// Raw has the message already, so only a refusal needs its value.
	bare := record.Message{Offset: int64(len(r.filling.Messages))}
	if v.Excerpts = nil; len(v.Refusals) > 0 {
		bare.Value = m.Value
	}
	r.builder.AddFrom(m.place.Offset, &bare, &v)
	r.filling.Messages = append(r.filling.Messages, replayed)
}

// send has the shards merge the batch while the next one is checked, and commits if that is due.
func (r *Replay) send(ctx context.Context) error {
	if err := errors.Join(r.applying.Wait(), ctx.Err()); err != nil {
		return err
	}
	commit := r.commitIsDue()
	replayed := r.filling
	replayed.Through, r.filling = maps.Clone(r.state.Through), &batch.Replay{Messages: make([]batch.Replayed, 0, len(replayed.Messages))}
	encoded := r.builder.Finish(batch.Header{Generation: r.Target.Generation, PlanVersion: r.Target.PlanVersion, To: int64(len(replayed.Messages))})
	r.Took(int(r.state.Done - r.Done.Swap(r.state.Done)))
	r.applying.Go(func() error {
		for i, s := range r.shards {
			err := r.decoded.Decode(encoded[i])
			if r.decoded.Replay = replayed; err == nil && r.fed[i] {
				err = s.Apply(ctx, &r.decoded)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
	if commit {
		return r.commit(ctx)
	}
	return nil
}

// longestStint is the most time between two commits of a replay.
const longestStint = 30 * time.Second

// commitIsDue lets a crash lose at most a fifth of the work, while a long rebuild still writes large files.
func (r *Replay) commitIsDue() bool {
	return time.Since(r.committed) >= min(max(r.committed.Sub(r.began)/4, time.Second), longestStint) ||
		r.lineage.index.Crowded() || slices.ContainsFunc(r.shards, (*shard.Shard).Crowded)
}

func (r *Replay) commit(ctx context.Context) (err error) {
	if err := r.applying.Wait(); err != nil {
		return err
	}
	for _, s := range r.shards {
		if err := s.Commit(ctx); err != nil {
			return err
		}
		// Someone waits for the swap, which throws away a compaction that is under way.
		s.Hurry(2 * longestStint)
		if err := s.Tidy(true); err != nil {
			return err
		}
	}
	stored := &r.state.Lineage
	if stored.Log, err = r.lineage.index.Save(ctx, r.session, stored.Log, func([]byte) bool { return true }); err != nil {
		return err
	}
	err = r.session.Commit(ctx, iceberg.Commit{
		State: &r.state, StateFiles: stored.Log.Locations(),
		Also: func(tx control.Store, _ []iceberg.Change) error { return r.Building(ctx, tx) },
	})
	if r.committed = time.Now(); err != nil {
		return err
	}
	return r.lineage.index.Shrink()
}

func (r *Replay) handOver(v *View) {
	h := v.handover
	h.Endings = r.undone.withoutEnds(h)
	r.state.Ahead = slices.DeleteFunc(r.state.Ahead, func(source record.Source) bool { return !h.Ahead(source) })
	for _, source := range r.state.Ahead {
		h.Replayed[source.Partition] = append(h.Replayed[source.Partition], source.Offset)
	}
	for _, offsets := range h.Replayed {
		slices.Sort(offsets)
	}
	for _, s := range r.shards {
		s.TakeOver(h)
	}
}

// Tally has what a replay let in and what it left in quarantine, so far.
func (r *Replay) Tally() (landed, refused int64) {
	for _, s := range r.shards {
		refused += s.Progress().Counts.Quarantined
	}
	return r.state.Landed, refused
}
