package shard

import (
	"context"
	"encoding/binary"
	"slices"

	"github.com/taplake/taplake/pipeline/data/row"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
	"github.com/taplake/taplake/sinks/iceberg"
	"github.com/taplake/taplake/sinks/keyindex"
)

// Times are the _parable_loaded_at and, in history, the _parable_arrived_at that a row is to have. Zero leaves one as it is.
type Times struct{ LoadedAt, ArrivedAt int64 }

// Moves gives the new Times of the rows that have a key and a _parable_loaded_at. If it is nil, no row gets any.
type Moves func(key []byte, loadedAt int64) (Times, error)

// Restamp writes rows of a shard that is being built again, with other times: those of the main and child tables, and
// those of history. What the shard times by itself from here on is later than now. Commit it before and afterwards.
func (s *Shard) Restamp(ctx context.Context, now int64, rows, history Moves) error {
	w := s.merger.writer
	s.state.LoadedAt, s.dirty = max(s.state.LoadedAt, now), true
	for i := 0; rows != nil && i < len(w.plan.Tables); i++ {
		planned := &w.plan.Tables[i]
		slot := slices.Index(w.names, planned.Slot())
		moved := func(m movedRow) error { return s.merger.followRow(slot, m) }
		if err := s.restamp(ctx, w.slots[slot], planned, rows, moved); err != nil {
			return err
		}
	}
	if history == nil {
		return nil
	}
	return s.restamp(ctx, w.history.table, w.plan.HistoryTable(), history, func(movedRow) error { return nil })
}

// movedRow is a row that was written again.
type movedRow struct {
	key      []byte
	was, is  iceberg.Serial
	from, to stamp
	// undated says that it has no event time.
	undated bool
}

func (s *Shard) restamp(ctx context.Context, t *iceberg.Table, planned *tableplan.Table, moves Moves, moved func(movedRow) error) error {
	fields := planned.Fields()
	keyAt, loadAt := row.Index(fields, planned.MergeKey[0]), row.Index(fields, tableplan.LoadIDColumn)
	timeAt := row.Index(fields, planned.EventTime)
	var m movedRow
	timesOf := func(key, loadedAt []byte) (Times, error) {
		if m.key = m.key[:0]; !row.IsNull(key) {
			m.key = row.AppendKey(m.key, fields[keyAt].Kind, key)
		}
		return moves(m.key, row.LongOf(loadedAt))
	}
	picks := func(data []byte) (bool, error) {
		times, err := timesOf(row.Cut(data, &fields[keyAt]))
		return times != Times{}, err
	}
	var tail []byte
	written := 0
	return t.Revise(ctx, []row.Field{fields[keyAt], fields[loadAt+1]}, picks, func(serial iceberg.Serial, data []byte) error {
		rest := data
		for i := range loadAt {
			_, rest = row.Cut(rest, &fields[i])
		}
		load, rest := row.Cut(rest, &fields[loadAt])
		head := data[:len(data)-len(rest)]
		loadedAt, rest := row.Cut(rest, &fields[loadAt+1])
		times, err := timesOf(row.At(data, fields, keyAt), loadedAt)
		if err != nil {
			return err
		}
		if tail = row.AppendLong(tail[:0], times.LoadedAt); planned.EventTime == "" { // else the table adds the day itself
			tail = append(tail, rest...)
		}
		if times.ArrivedAt != 0 { // the last column
			binary.LittleEndian.PutUint64(tail[len(tail)-8:], uint64(times.ArrivedAt))
		}
		t.Replace(serial, 1)
		m.undated = timeAt < 0 || row.IsNull(row.At(data, fields, timeAt))
		m.was, m.is = serial, t.Append(head, tail)
		m.from, m.to = stamp{row.LongOf(load), row.LongOf(loadedAt)}, stamp{row.LongOf(load), times.LoadedAt}
		s.state.LoadedAt = max(s.state.LoadedAt, times.LoadedAt)
		if err := moved(m); err != nil {
			return err
		}
		if written++; written%1024 != 0 {
			return nil
		}
		if err := s.session.Roll(); err != nil {
			return err
		}
		return s.merger.keys.makeRoom(ctx)
	})
}

// followRow tells the index where a row has gone. A key's rows in one table are written again in their order, so they stay together.
func (m *merger) followRow(slot int, moved movedRow) error {
	if m.plan.DataKind == tableplan.Event {
		return m.followEvent(slot, moved)
	}
	if err := m.keys.recall(&m.key, keyindex.DigestOf(moved.key)); err != nil {
		return err
	}
	for i := range m.key.Spans {
		if span := &m.key.Spans[i]; span.Slot == slot && span.First == int64(moved.was) {
			span.First, m.key.Dirty = int64(moved.is), true
		}
	}
	m.keys.remember(&m.key)
	return nil
}

// The index and a rebuild's lineage name an event by the time that raw has for it. So an event that gets another has an
// entry that leads back to that one, unless nothing can ever name it. An event with no time of its own is kept by that one.

func (m *merger) followEvent(slot int, moved movedRow) error {
	if slot != 0 || m.plan.Deletion == tableplan.Undetectable && !m.plan.DeduplicateAcrossLoads && moved.from.load == 0 && !moved.undated {
		return nil
	}
	arrivedAt, err := m.keys.arrivalOf(moved.key, moved.from.loadedAt)
	if err != nil {
		return err
	}
	m.copy.Decode(nil)
	m.copy.digest, m.copy.stored = arrivalDigest(moved.key, moved.to.loadedAt), false
	m.copy.Copy(0, 0, arrivedAt)
	m.keys.SomeRestamped = true
	m.keys.remember(&m.copy)
	return nil
}

func arrivalDigest(key []byte, loadedAt int64) keyindex.Digest {
	const notText = 0xfd // keeps these entries apart from all others
	return keyindex.DigestOf(append(binary.BigEndian.AppendUint64([]byte{notText}, uint64(loadedAt)), key...))
}

// arrivalOf is the time that raw has for a stored event.
func (ks *keys) arrivalOf(key []byte, loadedAt int64) (int64, error) {
	if !ks.SomeRestamped {
		return loadedAt, nil
	}
	var e entry
	if err := ks.recall(&e, arrivalDigest(key, loadedAt)); err != nil || !e.stored {
		return loadedAt, err
	}
	return e.LoadedAt, nil
}

// AddToHistory adds a whole row to the history of a shard that is being built. It is for deletions that raw does not lead to.
func (s *Shard) AddToHistory(ctx context.Context, key, data []byte, loadedAt int64) error {
	s.state.LoadedAt, s.dirty = max(s.state.LoadedAt, loadedAt), true
	if s.history.table.Append(data); len(key) > 0 {
		s.history.keepAfter(key, loadedAt)
	}
	if s.history.given++; s.history.given%4096 != 0 {
		return nil
	}
	return s.history.makeRoom(ctx, s.session)
}
