package iceberg

import (
	"context"
	"fmt"
	"math"
	"runtime"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"
	"golang.org/x/sync/errgroup"

	"github.com/taplake/taplake/pipeline/limits"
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
		c.rewrites = append(c.rewrites, t.purges(c.rewrites)...)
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
	byPartition := map[partitionValue][]*dataFile{}
	for _, f := range t.files {
		if f.manifest != nil {
			byPartition[f.partition] = append(byPartition[f.partition], f)
		}
	}
	for _, files := range byPartition {
		runs = append(runs, chooseRuns(files, busy)...)
	}
	return runs
}

func (t *Table) newRewrite(run []*dataFile) *rewrite {
	// t.fields may be those of an older plan, and lack columns that the files have.
	r := &rewrite{table: t, inputs: run, fields: t.head.fields, spec: t.head.spec, sortBy: -1, pace: throttle{until: &t.session.hurriedUntil}}
	out := &dataFile{file: file{partition: run[0].partition}, origin: run[0].origin, first: run[0].first}
	for _, f := range run {
		r.dead = append(r.dead, f.dead.Clone())
		out.rows += f.live()
	}
	if t.events == nil {
		last := run[len(run)-1]
		out.span = int64(last.first-out.first) + last.span
	} else {
		r.sortBy = t.events.placeIn(r.fields)
		out.first, out.span = t.next, out.rows
		t.next += Serial(out.rows)
	}
	t.nameData(out)
	r.output = out
	return r
}

func (c *compaction) run(ctx context.Context, lake *Lake) {
	defer close(c.done)
	group, ctx := errgroup.WithContext(ctx)
	inTurn := func(turns chan struct{}, rewrites ...*rewrite) {
		group.Go(func() (err error) {
			select {
			case turns <- struct{}{}:
				defer func() { <-turns }()
			case <-ctx.Done():
				return ctx.Err()
			}
			for i := 0; i < len(rewrites) && err == nil; i++ {
				err = lake.retry(ctx, func() error { return rewrites[i].run(ctx, lake) })
			}
			return err
		})
	}
	var others []*rewrite
	for _, r := range c.rewrites {
		if r.purges {
			inTurn(purging, r)
		} else {
			others = append(others, r)
		}
	}
	if len(others) > 0 {
		inTurn(compacting, others...)
	}
	c.err = group.Wait()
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
	r.passDoomOn()
	t.dropped = append(t.dropped, r.inputs...)
	if out.rows == 0 {
		return
	}
	t.compacted = append(t.compacted, out)
	if !late.IsEmpty() {
		out.dead.Or(late)
		out.scrubbed = slices.ContainsFunc(r.inputs, func(f *dataFile) bool { return f.scrubbed })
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

// What makes files worth rewriting.
const (
	// runFiles small files in a row are merged, if the largest is no larger than the rest together.
	// A row is then rewritten about once for each doubling of the file that holds it.
	runFiles    = 8
	longestRun  = 32
	alwaysSmall = 256 << 10 // bytes below which files count as equal

	// A file is rewritten when this share of its rows is deleted; a writer that is behind waits for more.
	deadShare     = 0.4
	deadShareBusy = 0.75
)

// weight is about the size that the file would have without its deleted rows.
func (f *dataFile) weight() int64 {
	return int64(float64(f.size) * float64(f.live()) / float64(f.rows))
}

// chooseRuns picks runs of neighbours among the files of one partition, each to become one file.
// Only neighbours are merged, so that files stay in the order of their serials.
func chooseRuns(files []*dataFile, busy bool) (runs [][]*dataFile) {
	share := deadShare
	if busy {
		share = deadShareBusy
	}
	for taken, i := 0, 0; i < len(files); i++ {
		from, to := i, i+smallRun(files[i:])
		if f := files[i]; from == to && (f.scrubbed || float64(f.rows-f.live()) >= share*float64(f.rows)) {
			from, to = widen(files, taken, i)
		}
		if from < to {
			runs, taken, i = append(runs, files[from:to:to]), to, to-1
		}
	}
	return runs
}

// smallRun is the length of the longest run at the start of files that is worth merging, or 0.
func smallRun(files []*dataFile) (length int) {
	var total, largest int64
	for i, f := range files[:min(len(files), longestRun)] {
		weight := f.weight()
		if total += weight; total > limits.FileBytes || !spannable(files[0], f) {
			break
		}
		largest = max(largest, weight)
		if i+1 >= runFiles && (largest <= total-largest || largest <= alwaysSmall) {
			length = i + 1
		}
	}
	return length
}

// widen grows the file at i into a run, with neighbours from floor on that are not much larger.
func widen(files []*dataFile, floor, i int) (from, to int) {
	from, to = i, i+1
	total := files[i].weight()
	takes := func(f, first, last *dataFile) bool {
		weight := f.weight()
		if to-from >= longestRun || weight > max(2*total, alwaysSmall) || total+weight > limits.FileBytes || !spannable(first, last) {
			return false
		}
		total += weight
		return true
	}
	for from > floor && takes(files[from-1], files[from-1], files[to-1]) {
		from--
	}
	for to < len(files) && takes(files[to], files[from], files[to]) {
		to++
	}
	return from, to
}

// spannable reports whether one file can hold the serials from first's to last's.
func spannable(first, last *dataFile) bool {
	return first.origin == last.origin && int64(last.first-first.first)+last.span <= math.MaxUint32
}
