package iceberg

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/RoaringBitmap/roaring/v2"
	ice "github.com/apache/iceberg-go"

	"github.com/taplake/taplake/pipeline/data/row"
	"github.com/taplake/taplake/sinks/iceberg/scan"
	"github.com/taplake/taplake/sinks/parquet"
)

// rewrite copies the live rows of some files into one. While it runs, it reads only what no longer
// changes in its inputs, and the session does not touch its output.
type rewrite struct {
	table  *Table
	inputs []*dataFile
	dead   []*roaring.Bitmap // of each input, when the rewrite began
	fields []row.Field
	spec   ice.PartitionSpec
	sortBy int // the event time's place in fields, or -1 to keep the rows' order and serials
	output *dataFile
	pace   throttle
	// purges says that there is one input, of which only the doomed rows count as dead.
	purges bool
}

func (r *rewrite) run(ctx context.Context, lake *Lake) error {
	out := r.output
	if out.rows == 0 {
		return nil
	}
	write := r.copyRows
	if r.purges {
		write = r.copyPages
	}
	written, err := write(ctx, lake)
	if err != nil {
		return err
	}
	defer written.Release()
	if written.Rows != out.rows {
		return permanent{fmt.Errorf("the files that %s replaces gave %d rows, not %d", out.path, written.Rows, out.rows)}
	}
	if err := out.describe(r.spec, ice.EntryContentData, written); err != nil {
		return err
	}
	return lake.Objects.Put(ctx, out.path, written.Parts...)
}

func (r *rewrite) copyRows(ctx context.Context, lake *Lake) (*parquet.File, error) {
	writer, fill := parquet.NewWriter(r.fields, parquet.Options{}), r.concatenate
	if r.sortBy >= 0 {
		fill = r.interleave
	}
	if err := fill(ctx, lake, writer); err != nil {
		return nil, err
	}
	footer, err := r.output.footer()
	if err != nil {
		return nil, err
	}
	return writer.Close(footer)
}

func (r *rewrite) concatenate(ctx context.Context, lake *Lake, writer *parquet.Writer) error {
	kept := roaring.New()
	for i, f := range r.inputs {
		if int64(r.dead[i].GetCardinality()) == f.rows {
			continue
		}
		serialAt := f.serials()
		err := lake.EachRow(ctx, f.path, f.size, r.fields, func(position int64, data []byte) error {
			if r.pace.row(); !r.dead[i].Contains(uint32(position)) {
				writer.Append(data)
				kept.Add(uint32(serialAt(position) - r.output.first))
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	if r.output.rows != r.output.span {
		r.output.kept = kept // not as runs, which Rank would have to count for every update
	}
	return nil
}

// source is a sorted input of interleave, at its next live row.
type source struct {
	cursor *parquet.Cursor
	dead   *roaring.Bitmap
	time   int64
	ended  bool
}

// interleave merges inputs that are each sorted by event time.
func (r *rewrite) interleave(ctx context.Context, lake *Lake, writer *parquet.Writer) error {
	sources := make([]source, len(r.inputs))
	for i, f := range r.inputs {
		reader, stored, err := scan.Open(ctx, lake.Objects, scan.File{Location: f.path, Size: f.size})
		if err != nil {
			return err
		}
		defer stored.Close()
		sources[i] = source{cursor: reader.Rows(ctx, r.fields), dead: r.dead[i]}
		if err := r.advance(&sources[i]); err != nil {
			return err
		}
	}
	for {
		var first *source
		for i := range sources {
			if s := &sources[i]; !s.ended && (first == nil || s.time < first.time) {
				first = s
			}
		}
		if first == nil {
			return nil
		}
		writer.Append(first.cursor.Row())
		if err := r.advance(first); err != nil {
			return err
		}
	}
}

func (r *rewrite) advance(s *source) error {
	for s.cursor.Next() {
		if r.pace.row(); !s.dead.Contains(uint32(s.cursor.Position())) {
			s.time = eventTime(s.cursor.Row(), r.fields, r.sortBy)
			return nil
		}
	}
	s.ended = true
	return s.cursor.Err()
}

const (
	// A hurried compaction works for a moment and then rests, so it still gets an eighth of the time.
	workFor = 10 * time.Millisecond
	restFor = 7 * workFor
	// lookRows is how many rows a compaction copies between two looks at the clock.
	lookRows = 128
)

// Hurry says that the rows which are being added are late. For some time, compaction then leaves them
// most of its processor.
func (s *Session) Hurry(length time.Duration) { s.hurriedUntil.Store(new(time.Now().Add(length))) }

// throttle slows a compaction down while its session is hurried.
type throttle struct {
	until  *atomic.Pointer[time.Time]
	rows   int
	rested time.Time
}

// row is called for each row that is read.
func (t *throttle) row() {
	if t.rows++; t.rows%lookRows != 0 {
		return
	}
	if until := t.until.Load(); until != nil && time.Since(t.rested) >= workFor && time.Now().Before(*until) {
		time.Sleep(restFor)
		t.rested = time.Now()
	}
}
