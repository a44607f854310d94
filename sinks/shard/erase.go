package shard

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/data/row"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
	"github.com/taplake/taplake/sinks/erasure"
	"github.com/taplake/taplake/sinks/iceberg"
	"github.com/taplake/taplake/sinks/keyindex"
	"github.com/taplake/taplake/sinks/tables"
)

// A shard does its part of an erasure in one commit, which also tells the control store so. It purges the keys' rows
// from all its tables, deleted or not, and writes its key logs afresh without them. From the moment that it has read
// the list, screen.go lets no record for those keys in, so nothing of them can come after that commit.

// ErasureDue reports whether Erase may have work, given the tap's ErasuresAt as the caller knows it.
func (s *Shard) ErasureDue(at int64) bool {
	list := s.erasures.list
	if list == nil {
		return at > 0
	}
	return at > list.At || len(s.undone()) > 0
}

// undone lists the erasures that the shard has yet to do its part of.
func (s *Shard) undone() []int64 {
	if s.erasures.list == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(s.erasures.list.Pending), func(number int64) bool { return number <= s.state.Erased })
}

// Erase does a serving shard's part of the tap's pending erasures, if it has any left. Commit it afterwards.
func (s *Shard) Erase(ctx context.Context) error {
	if err := s.refreshErasures(ctx); err != nil {
		return err
	}
	undone := s.undone()
	if len(undone) == 0 {
		return nil
	}
	if err := s.merger.settle(ctx); err != nil {
		return err
	}
	if err := s.merger.writer.settleEvents(ctx); err != nil {
		return err
	}
	e := &eraser{Shard: s, list: s.erasures.list, places: map[erasure.Place]bool{}, entries: map[keyindex.Digest]bool{}}
	for _, step := range []func(context.Context) error{e.raw, e.quarantine, e.tables, e.formerDeletions, e.withheld, e.keyLog, e.historyLog} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	maps.DeleteFunc(s.state.Progress.Undeclared, func(path string, _ int64) bool { // an object's members may be named by keys
		return e.list.OfKey([]byte(path[strings.LastIndexByte(path, '/')+1:])) != 0
	})
	s.state.Erased, s.erasures.done = slices.Max(undone), append(s.erasures.done, undone...)
	return nil
}

// eraser is one run of Erase.
type eraser struct {
	*Shard
	list *erasure.List
	// places has the messages that came after raw was searched, and entries what the index has of single events.
	places  map[erasure.Place]bool
	entries map[keyindex.Digest]bool
}

var rawPicking = slices.Concat(erasure.RawHead, erasure.RawFields("load", "arrival", "generation"))

func (e *eraser) raw(ctx context.Context) error {
	raw := e.merger.writer.raw
	whole := raw.Finder(erasure.SentFields)
	defer whole.Close()
	return raw.PurgeWhere(ctx, rawPicking, func(serial iceberg.Serial, live bool, data []byte) (bool, error) {
		place, key, rest := erasure.ReadHead(data)
		tail := rawPicking[len(erasure.RawHead):]
		number := e.list.OfPlace(place)
		switch {
		case number != 0 || row.LongOf(row.At(rest, tail, 1)) < e.list.UnseenFrom:
		case key != nil:
			number = e.list.OfKey(key)
		case row.LongOf(row.At(rest, tail, 2)) == e.Tap.Generation: // and so the serial is the shard's own
			sent, err := whole.Row(ctx, serial)
			if err == nil {
				number, err = e.list.OfRaw(ctx, sent)
			}
			if err != nil {
				return false, err
			}
			e.places[place] = number != 0
		}
		if number != 0 && live {
			e.state.Progress.Dropped.Missing++
		}
		if number != 0 && key != nil && e.list.OfKey(key) != 0 {
			e.noteEvent(key, stamp{row.LongOf(rest), place.LoadedAt})
		}
		return number != 0, nil
	})
}

func (e *eraser) quarantine(ctx context.Context) error {
	_, err := e.RemoveQuarantined(ctx, erasure.QuarantineHead, func(data []byte) (bool, error) {
		place, key, _ := erasure.ReadHead(data)
		return e.list.OfPlace(place) != 0 || e.places[place] || key != nil && e.list.OfKey(key) != 0, nil
	})
	return err
}

// tables purges the main, child and history tables. It goes by their rows and not by the index, which knows neither
// events nor the versions that were replaced.
func (e *eraser) tables(ctx context.Context) error {
	w := e.merger.writer
	for i, planned := range w.plan.AllTables() {
		var t *iceberg.Table
		if i < len(w.plan.Tables) {
			t = w.slots[slices.Index(w.names, planned.Slot())]
		} else {
			t = e.history.table
		}
		fields := []row.Field{planned.Column(planned.MergeKey[0]).Field()}
		isEvents := i == 0 && w.plan.DataKind == tableplan.Event
		if isEvents {
			fields = append(fields, planned.Column(tableplan.LoadIDColumn).Field(), planned.Column(tableplan.LoadedAtColumn).Field())
		}
		erased := erasure.KeyTest(fields[0].Kind, func(key []byte) bool { return e.list.OfKey(key) != 0 })
		err := t.PurgeWhere(ctx, fields, func(serial iceberg.Serial, live bool, data []byte) (bool, error) {
			if !erased(data) {
				return false, nil
			}
			if i == 0 && live {
				t.Remove(serial)
				*w.rows--
			}
			if isEvents {
				e.noteEvent(row.AppendKey(nil, fields[0].Kind, data), stamp{row.LongOf(row.At(data, fields, 1)), row.LongOf(row.At(data, fields, 2))})
			}
			return true, nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// formerDeletions purges the rows of history by which a change of key has deleted the records' earlier keys.
func (e *eraser) formerDeletions(ctx context.Context) error {
	planned := e.merger.writer.plan.HistoryTable()
	if planned == nil {
		return nil
	}
	for _, column := range planned.Fields() {
		hashes := e.list.Former[column.ID]
		if hashes == nil {
			continue
		}
		fields := erasure.FormerFields(planned, column)
		err := e.history.table.PurgeWhere(ctx, fields, func(_ iceberg.Serial, _ bool, data []byte) (bool, error) {
			hash, deletes := erasure.ReadFormer(data, fields)
			return deletes && hashes[hash], nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// noteEvent marks the entries that the index may have for one event, apart from that of its key.
func (e *eraser) noteEvent(key []byte, s stamp) {
	if e.merger.plan.DataKind != tableplan.Event {
		return
	}
	e.entries[e.merger.copyDigest(key, s.load)] = true
	e.entries[e.merger.eventDigest(key, s.loadedAt)] = true
	e.entries[arrivalDigest(key, s.loadedAt)] = true
}

func (e *eraser) withheld(ctx context.Context) error {
	m := &e.merger
	for hash := range e.list.Hashes() {
		if err := m.keys.recall(&m.key, hash); err != nil {
			return err
		}
		m.withheld.remove(m.key.Marks)
		m.withheld.tally(&m.key.State, -1)
	}
	if err := e.openWithheldIfAny(ctx); err != nil || m.withheld.table == nil {
		return err
	}
	return m.withheld.table.PurgeWhere(ctx, tables.WithheldFields[:1], func(_ iceberg.Serial, _ bool, data []byte) (bool, error) {
		return e.list.Hashes()[keyindex.Digest(row.BytesOf(data))] != 0, nil
	})
}

// openWithheldIfAny opens a withheld table in which the shard has no live row, as its files may have deleted ones.
func (s *Shard) openWithheldIfAny(ctx context.Context) (err error) {
	w := s.merger.withheld
	if w.table != nil {
		return nil
	}
	if _, err = s.Lake.DB.Catalog.Get(ctx, s.Tap.Withheld()); err == nil {
		w.table, err = w.open(ctx)
	}
	if errors.Is(err, control.ErrNotFound) {
		return nil
	}
	return err
}

func (e *eraser) keyLog(ctx context.Context) error {
	ks := &e.merger.keys
	return e.forget(ctx, ks.index, &ks.Keys, func(digest keyindex.Digest) bool { return e.list.Hashes()[digest] != 0 || e.entries[digest] })
}

func (e *eraser) historyLog(ctx context.Context) error {
	if e.history == nil {
		return nil
	}
	owners := map[versionOwner]bool{}
	for hash := range e.list.Hashes() {
		owners[ownerOf(hash)] = true
	}
	planned := e.merger.writer.plan.HistoryTable()
	for hash := range e.list.Former[planned.Column(planned.MergeKey[0]).Field().ID] {
		owners[ownerOf(hash)] = true
	}
	return e.forget(ctx, e.history.index, e.history.log, func(digest keyindex.Digest) bool { return owners[ownerOf(digest)] })
}

// forget writes an index and its log afresh without some entries, if it has any of them.
func (e *eraser) forget(ctx context.Context, index *keyindex.Index, log *keyindex.Log, goes func(keyindex.Digest) bool) error {
	errHasSome := errors.New("the index has such an entry")
	err := index.Each(func(digest keyindex.Digest, _ []byte) error {
		if goes(digest) {
			return errHasSome
		}
		return nil
	})
	if errors.Is(err, errHasSome) {
		*log, err = index.Afresh(ctx, e.session, func(digest keyindex.Digest, _ []byte) bool { return !goes(digest) })
	}
	return err
}

// Purging reports whether any file of the shard still has the bytes of a purged row.
func (s *Shard) Purging() bool { return s.session.Purging() }

// FinishPurge commits until no file of the shard has the bytes of a purged row. It is for a shard that gets no batches.
func (s *Shard) FinishPurge(ctx context.Context) error { return s.session.FinishPurge(ctx, s.Commit) }
