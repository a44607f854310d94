package iceberg

import (
	"context"
	"fmt"
	"runtime"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/taplake/taplake/pipeline/limits"
	"github.com/taplake/taplake/pipeline/row"
)

// compactionRuns and limits.FileBytes bound one round of compaction, so that its results do not wait long.
const compactionRuns = 256

// compacting lets half the processors, at most, compact at once.
var compacting = make(chan struct{}, max(1, runtime.GOMAXPROCS(0)/2))

// compaction is a round of rewrites that runs beside its session.
type compaction struct {
	rewrites  []*rewrite
	firstFile int64
	done      chan struct{}
	err       error
}

// Compact starts to rewrite files in the background, if any are worth it and no such work is under
// way. Call it right after a commit. A later commit publishes the result. A busy session puts off
// what can wait.
func (s *Session) Compact(busy bool) {
	if s.compaction != nil {
		return
	}
	c := &compaction{firstFile: s.nextFile, done: make(chan struct{})}
	for _, t := range s.tables {
		var bytes int64
		for i, run := range t.runs(busy) {
			if i >= compactionRuns || bytes >= limits.FileBytes {
				break
			}
			for _, f := range run {
				bytes += f.weight()
			}
			c.rewrites = append(c.rewrites, t.newRewrite(run))
		}
	}
	if len(c.rewrites) > 0 {
		s.compaction = c
		go c.run(s.background, s.lake)
	}
}

// Compacted is closed when a compaction waits for the next commit. It is nil while there is none.
func (s *Session) Compacted() <-chan struct{} {
	if s.compaction == nil {
		return nil
	}
	return s.compaction.done
}

func (t *Table) runs(busy bool) (runs [][]*dataFile) {
	byDay := map[day][]*dataFile{}
	for _, f := range t.files {
		if f.manifest != nil {
			byDay[f.day] = append(byDay[f.day], f)
		}
	}
	for _, files := range byDay {
		runs = append(runs, chooseRuns(files, busy)...)
	}
	return runs
}

func (t *Table) newRewrite(run []*dataFile) *rewrite {
	// t.fields may be those of an older plan, and lack columns that the files have.
	r := &rewrite{table: t, inputs: run, fields: t.head.fields, spec: t.head.spec, sortBy: -1, pace: giveWay{until: &t.session.hurriedUntil}}
	out := &dataFile{file: file{day: run[0].day}, first: run[0].first}
	for _, f := range run {
		r.dead = append(r.dead, f.dead.Clone())
		out.rows += f.live()
	}
	if t.events == nil {
		last := run[len(run)-1]
		out.span = int64(last.first-out.first) + last.span
	} else {
		r.sortBy = row.Index(r.fields, t.events.column)
		out.first, out.span = t.next, out.rows
		t.next += Serial(out.rows)
	}
	out.path = t.dataPath(fmt.Sprintf(serialsSuffix, out.first, out.span))
	r.output = out
	return r
}

func (c *compaction) run(ctx context.Context, lake *Lake) {
	defer close(c.done)
	select {
	case compacting <- struct{}{}:
		defer func() { <-compacting }()
	case <-ctx.Done():
		c.err = ctx.Err()
		return
	}
	for _, r := range c.rewrites {
		if c.err = lake.persist(ctx, func() error { return r.run(ctx, lake) }); c.err != nil {
			return
		}
	}
}

// adoptCompaction puts the files of a finished compaction in place of those that they were made from.
func (s *Session) adoptCompaction() error {
	select {
	case <-s.Compacted():
	default:
		return nil
	}
	c := s.compaction
	s.compaction = nil
	if c.err != nil {
		return fmt.Errorf("compact: %w", c.err)
	}
	for _, r := range c.rewrites {
		r.adopt()
	}
	for _, t := range s.tables {
		if len(t.dropped) > 0 {
			t.dropFiles()
		}
	}
	return nil
}

// adopt carries over to the output the deletions that were made while it was written.
func (r *rewrite) adopt() {
	t, out := r.table, r.output
	late := roaring.New()
	for i, f := range r.inputs {
		since := roaring.AndNot(&f.dead, r.dead[i])
		if r.sortBy >= 0 && !since.IsEmpty() {
			return // sorting gave its rows new serials, so the work is done again later
		}
		serialAt := f.serials()
		since.Iterate(func(position uint32) bool {
			late.Add(out.position(serialAt(int64(position))))
			return true
		})
	}
	t.dropped = append(t.dropped, r.inputs...)
	if out.rows == 0 {
		return
	}
	t.compacted = append(t.compacted, out)
	if !late.IsEmpty() {
		out.dead.Or(late)
		t.fresh[out] = late
	}
}

func (t *Table) dropFiles() {
	gone := make(map[*dataFile]bool, len(t.dropped))
	for _, f := range t.dropped {
		gone[f] = true
	}
	t.files = append(slices.DeleteFunc(t.files, func(f *dataFile) bool { return gone[f] }), t.compacted...)
	t.sortFiles()
}
