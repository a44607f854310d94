package shard

import (
	"context"
	"errors"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/zeebo/xxh3"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/data/batch"
	"github.com/taplake/taplake/pipeline/data/keystate"
	"github.com/taplake/taplake/pipeline/data/record"
	"github.com/taplake/taplake/pipeline/data/row"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
	"github.com/taplake/taplake/sinks/iceberg"
	"github.com/taplake/taplake/sinks/keyindex"
)

// An event tap with keep has a first day, which commits with the deletion of all the rows before it. An event belongs
// to the day of its event time or, with none, to the day on which it arrived. One that comes for an earlier day is only
// counted. One that a rebuild finds in raw still competes, since others may have lost to it, but becomes no row.

// Dater finds the time by which the events of a plan are kept.
type Dater struct {
	fields []row.Field // of the main table, up to its event time
}

// NewDater makes the dater of a plan.
func NewDater(plan *tableplan.Tap) Dater {
	fields := plan.Main().Fields()
	return Dater{fields[:row.Index(fields, plan.Main().EventTime)+1]}
}

// TimeOf is the time of a message that arrived at loadedAt, in Unix microseconds.
func (d Dater) TimeOf(v *record.Verdict, loadedAt int64) int64 {
	if v.Kind != record.Upsert || len(d.fields) == 0 {
		return loadedAt
	}
	_, data, _ := record.NextRow(v.Rows)
	if value := row.At(data, d.fields, len(d.fields)-1); !row.IsNull(value) {
		return row.LongOf(value)
	}
	return loadedAt
}

// expired reports whether a message is an event of a day that has been dropped.
func (w *writer) expired(v *record.Verdict, loadedAt int64) bool {
	return w.firstDay > 0 && v.Kind == record.Upsert && w.dater.TimeOf(v, loadedAt) < w.firstDay
}

// hasExpired reports whether a live batch has such a message.
func (w *writer) hasExpired(b *batch.Batch) bool {
	for i := 0; w.firstDay > 0 && i < len(b.Records); i++ {
		if w.expired(&b.Records[i].Verdict, w.firstDay) {
			return true
		}
	}
	return false
}

// turnAway counts a live event that has come after its day was dropped.
func (s *Shard) turnAway(ctx context.Context, it *item) error {
	l, err := s.loads.get(ctx, it.GivenLoad)
	if err == nil {
		s.merger.count(l, keystate.Stale)
		s.state.Progress.Dropped.Late++
		s.state.Progress.Dropped.Missing++
	}
	return err
}

// FirstDays is the earliest and the latest of the first days of some shards.
func FirstDays(shards []control.Progress) (earliest, latest int64) {
	earliest = shards[0].Dropped.Before
	for _, p := range shards {
		earliest, latest = min(earliest, p.Dropped.Before), max(latest, p.Dropped.Before)
	}
	return earliest, latest
}

// DropBefore moves the first day of an event tap's shard on, to one that starts at a time in Unix microseconds.
func (s *Shard) DropBefore(ctx context.Context, firstDay int64) (err error) {
	w := s.merger.writer
	if firstDay <= w.firstDay || w.plan.DataKind != tableplan.Event {
		return nil
	}
	if err := w.settleEvents(ctx); err != nil {
		return err
	}
	w.firstDay, s.state.Progress.Dropped.Before = firstDay, firstDay
	s.dirty, s.urgent, s.thinned = true, true, true
	// The later stages forget a key as a whole, so they are told again of its rows that stay.
	gone := &goneEvents{relists: s.Building == nil && !w.plan.DeduplicateAcrossLoads}
	gone.index, _ = s.Indexes.Open(control.ShardWriter(s.Tap.ID, s.Tap.Generation, s.Number)+".days", "")
	defer func() { err = errors.Join(err, gone.index.Close()) }()
	if err := s.dropEvents(ctx, gone); err != nil {
		return err
	}
	for i := 0; i < len(w.plan.Tables) && err == nil && !gone.hashes.IsEmpty(); i++ {
		if i > 0 || gone.relists {
			err = gone.settle(ctx, w.slots[slices.Index(w.names, w.plan.Tables[i].Slot())], &w.plan.Tables[i], i > 0)
		}
	}
	w.scrub()
	return err
}

// dropEvents deletes the rows of the main table that are before the first day.
func (s *Shard) dropEvents(ctx context.Context, gone *goneEvents) error {
	w, main := s.merger.writer, s.merger.writer.plan.Main()
	fields := []row.Field{main.Column(main.MergeKey[0]).Field(), main.Column(tableplan.LoadedAtColumn).Field()}
	if main.EventTime != "" {
		fields = append(fields, main.Column(main.EventTime).Field())
	}
	var key []byte
	return w.slots[0].ScanBefore(ctx, w.firstDay, fields, func(serial iceberg.Serial, data []byte) (err error) {
		key = row.AppendKey(key[:0], fields[0].Kind, row.At(data, fields, 0))
		loadedAt := row.LongOf(row.At(data, fields, 1))
		var at int64
		if len(fields) > 2 && !row.IsNull(row.At(data, fields, 2)) {
			at = row.LongOf(row.At(data, fields, 2))
		} else if at, err = w.keys.arrivalOf(key, loadedAt); err != nil {
			return err
		}
		if at >= w.firstDay {
			return nil
		}
		w.slots[0].Remove(serial)
		*w.rows--
		s.state.Progress.Dropped.Events++
		if w.keys.SomeRestamped {
			err = s.forgetEntry(ctx, arrivalDigest(key, loadedAt))
		}
		return errors.Join(err, gone.add(key, loadedAt, len(w.plan.Tables) > 1))
	})
}

// scrub has the files of the main, child and quarantine tables copied without their deleted rows.
func (w *writer) scrub() {
	for _, t := range append([]*iceberg.Table{w.quarantine}, w.slots...) {
		if t != nil {
			t.Scrub()
		}
	}
}

// goneEvents is the events that one DropBefore deletes, which may be more than memory holds.
type goneEvents struct {
	// index has an entry for each key, and for each event that may have child rows.
	index *keyindex.Index
	// hashes spares most other keys the lookup.
	hashes  roaring.Bitmap
	relists bool
}

func shortHash(key []byte) uint32 { return uint32(xxh3.Hash(key)) >> 4 }

func (g *goneEvents) add(key []byte, loadedAt int64, children bool) error {
	if g.hashes.Add(shortHash(key)); g.relists {
		g.index.Put(keyindex.DigestOf(key), []byte{1})
	}
	if children {
		g.index.Put(arrivalDigest(key, loadedAt), []byte{1})
	}
	return g.index.Shrink()
}

// settle deletes the events' rows from a child table, and relists the other rows of their keys in any table.
func (g *goneEvents) settle(ctx context.Context, t *iceberg.Table, planned *tableplan.Table, child bool) error {
	fields := []row.Field{planned.Column(planned.MergeKey[0]).Field(), planned.Column(tableplan.LoadedAtColumn).Field()}
	var key []byte
	return t.Scan(ctx, fields, func(serial iceberg.Serial, data []byte) error {
		keyValue, loadedAt := row.Cut(data, &fields[0])
		if key = row.AppendKey(key[:0], fields[0].Kind, keyValue); !g.hashes.Contains(shortHash(key)) {
			return nil
		}
		if child {
			if found, err := g.index.Get(arrivalDigest(key, row.LongOf(loadedAt))); err != nil {
				return err
			} else if found != nil {
				t.Replace(serial, 1)
				return nil
			}
		}
		found, err := g.index.Get(keyindex.DigestOf(key))
		if found != nil {
			t.Relist(serial)
		}
		return err
	})
}
