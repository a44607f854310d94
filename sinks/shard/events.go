package shard

import (
	"context"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/taplake/taplake/pipeline/data/row"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
	"github.com/taplake/taplake/sinks/iceberg"
	"github.com/taplake/taplake/sinks/keyindex"
)

// An event key may have many rows, which sorting and compaction move, so the index does not say where
// they are. Deleting events is rare: their keys are gathered, and one scan before the commit finds them
// all. Events of those keys that come meanwhile wait until that is done.

// repeats tells apart the events of one key in one commit, and its rows in history. Their child rows and their access go by the key and
// _parable_loaded_at, so each is loaded a microsecond after the one before. Keys share counters, which costs
// only some microseconds more, and spares a lookup for each event.
type repeats struct{ counts *[1 << 16]uint32 }

// next gives a number that no earlier event of the key has had since the last reset.
func (r *repeats) next(key []byte) int64 {
	if r.counts == nil {
		r.counts = new([1 << 16]uint32)
	}
	count := &r.counts[uint16(xxh3.Hash(key)>>48)]
	*count++
	return int64(*count - 1)
}

func (r *repeats) reset() {
	if r.counts != nil {
		clear(r.counts[:])
	}
}

// doomed is the copies of one event key that are yet to be deleted, and the events that wait for that.
type doomed struct {
	copies  []stamp
	waiting []waitingEvent
	// committed says that some of the copies may be in an earlier commit, and so known to the later stages.
	committed bool
}

type waitingEvent struct {
	stamp
	rows []byte
}

// sentBefore stands for the copies of all the loads before one.
func sentBefore(load int64) stamp { return stamp{load: load} }

// everyCopy stands for all the rows of a key.
var everyCopy = stamp{load: -1}

func (s stamp) covers(stored stamp) bool {
	return s == everyCopy || s == stored || s.loadedAt == 0 && stored.load < s.load
}

func (d *doomed) has(stored stamp) bool {
	return slices.ContainsFunc(d.copies, func(s stamp) bool { return s.covers(stored) })
}

// doom deletes some copies of an event.
func (w *writer) doom(key keyindex.Digest, which stamp) {
	d := w.doomed[key]
	if d == nil {
		d = new(doomed)
		w.doomed[key] = d
	}
	if !slices.Contains(d.copies, which) {
		d.copies = append(d.copies, which)
	}
	d.waiting = slices.DeleteFunc(d.waiting, func(e waitingEvent) bool { return which.covers(e.stamp) })
	d.committed = d.committed || which.loadedAt <= w.committedAt
}

// noteCommit is told of each commit, with a time that no row in it was loaded after.
func (w *writer) noteCommit(loadedAt int64) {
	w.committedAt, w.firstNew = loadedAt, make([]iceberg.Serial, len(w.slots))
	for slot, t := range w.slots {
		if t != nil {
			w.firstNew[slot] = t.Next()
		}
	}
}

func (w *writer) appendEvent(it *item) {
	if w.expired(&it.Verdict, it.LoadedAt) {
		return
	}
	if it.appended = true; len(w.doomed) > 0 {
		if d := w.doomed[it.keyDigest()]; d != nil {
			d.waiting = append(d.waiting, waitingEvent{it.stamp(), slices.Clone(it.Rows)})
			return
		}
	}
	w.appendRows(it.stamp(), it.Rows)
}

func (w *writer) appendRows(s stamp, rows []byte) {
	*w.rows++
	w.scratch[0] = s.append(w.scratch[0][:0])
	for slot, data := range w.eachRow(rows) {
		w.slots[slot].Append(data, w.scratch[0])
	}
}

// settleEvents deletes the doomed rows, and then appends the events that waited for that.
func (w *writer) settleEvents(ctx context.Context) error {
	if len(w.doomed) == 0 {
		return nil
	}
	for i := range w.plan.Tables {
		if err := w.deleteDoomed(ctx, &w.plan.Tables[i]); err != nil {
			return err
		}
	}
	for _, d := range w.doomed {
		for _, event := range d.waiting {
			w.appendRows(event.stamp, event.rows)
		}
	}
	clear(w.doomed)
	return nil
}

func (w *writer) deleteDoomed(ctx context.Context, planned *tableplan.Table) error {
	slot := slices.Index(w.names, planned.Slot())
	t, from := w.slots[slot], w.firstNew[slot]
	for _, d := range w.doomed {
		if d.committed {
			from = 0
		}
	}
	var fields []row.Field
	for _, name := range []string{planned.MergeKey[0], tableplan.LoadIDColumn, tableplan.LoadedAtColumn} {
		fields = append(fields, planned.Column(name).Field())
	}
	var key []byte
	return t.ScanFrom(ctx, from, fields, func(serial iceberg.Serial, data []byte) error {
		key = row.AppendKey(key[:0], fields[0].Kind, row.At(data, fields, 0))
		d := w.doomed[keyindex.DigestOf(key)]
		if d == nil {
			return nil
		}
		arrivedAt, err := w.keys.arrivalOf(key, row.LongOf(row.At(data, fields, 2)))
		if err != nil {
			return err
		}
		goes := d.has(stamp{row.LongOf(row.At(data, fields, 1)), arrivedAt})
		switch {
		case goes && slot == 0 && d.committed:
			t.Remove(serial)
		case goes:
			t.Replace(serial, 1)
		case d.committed: // the later stages forget a key as a whole, so they are told again of the rows that stay
			t.Relist(serial)
		}
		if goes && slot == 0 {
			*w.rows--
		}
		return nil
	})
}
