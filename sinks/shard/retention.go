package shard

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/data/keystate"
	"github.com/taplake/taplake/pipeline/data/row"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
	"github.com/taplake/taplake/sinks/iceberg"
	"github.com/taplake/taplake/sinks/keyindex"
	"github.com/taplake/taplake/sinks/objects"
	"github.com/taplake/taplake/sinks/retention"
	"github.com/taplake/taplake/sinks/tables"
)

// A shard drops old days from its main and child tables by itself (days.go). What goes from raw, quarantine and the
// key index is decided for it, and comes as a retention.Order.

// storedRetention is what a shard's state has of retention.
type storedRetention struct {
	// Order is the number of the last one that it has carried out.
	Order int64 `json:"order,omitempty"`
	// Unpurged says that raw's files still have dropped messages, and PurgedAt when they last lost some, in Unix milliseconds.
	Unpurged bool  `json:"unpurged,omitempty"`
	PurgedAt int64 `json:"purgedAt,omitempty"`
	// Forgotten counts the entries of the key log that say nothing any more.
	Forgotten int64 `json:"forgotten,omitempty"`
}

// retained is the tap's retention as Retain last read it.
type retained struct {
	tableplan.Retention
	plan int64
}

// RetentionDue reports whether Retain may have work, given the version of the tap's plan as the caller knows it.
func (s *Shard) RetentionDue(plan int64) bool {
	return s.RetentionOutdated(plan) || s.retained.Retention != tableplan.Retention{} || s.state.Retention.Unpurged
}

// RetentionOutdated reports whether Retain has yet to see a version of the plan.
func (s *Shard) RetentionOutdated(plan int64) bool { return plan > s.retained.plan }

// Retain drops from a serving shard's tables what is no longer to be kept. Commit it afterwards, if it is dirty.
func (s *Shard) Retain(ctx context.Context) error {
	tap, err := s.Lake.DB.Taps.Get(ctx, s.Tap.ID)
	if errors.Is(err, control.ErrNotFound) || err == nil && tap.Generation != s.Tap.Generation {
		return nil // the shard is about to be closed
	} else if err != nil {
		return err
	}
	if s.retained.plan == 0 && s.state.Progress.Dropped.Before > 0 { // its last holder may not have finished
		s.merger.writer.scrub()
	}
	if tap.PlanVersion != s.retained.plan {
		plan, err := s.Lake.DB.Plans.Get(ctx, tap.ID, tap.PlanVersion)
		if err != nil {
			return err
		}
		s.retained = retained{plan.Retention, tap.PlanVersion}
	}
	if err := s.DropBefore(ctx, s.retained.FirstDay(s.now())); err != nil {
		return err
	}
	state, err := retention.Read(ctx, s.Lake.DB.Store, tap.ID)
	if err == nil && state.Orders > s.state.Retention.Order {
		err = s.carryOut(ctx, state)
	}
	if err == nil {
		s.purgeIfDue()
	}
	return err
}

// CarriedOut reports whether all the serving shards of a tap have committed an order.
func CarriedOut(ctx context.Context, tx control.Store, tap control.Tap, order int64) (bool, error) {
	for number := range tap.Shards {
		var committed struct {
			Retention storedRetention `json:"retention"`
		}
		writer, err := tx.Writers.Get(ctx, control.ShardWriter(tap.ID, tap.Generation, number))
		if err == nil {
			err = iceberg.OwnerState(writer, &committed)
		}
		if err != nil && !errors.Is(err, control.ErrNotFound) {
			return false, err
		}
		if committed.Retention.Order < order {
			return false, nil
		}
	}
	return true, nil
}

// carryOut does the shard's part of the latest order. In a generation that came after it, that is only to purge.
func (s *Shard) carryOut(ctx context.Context, state retention.State) error {
	order, err := retention.ReadOrder(ctx, s.Lake, state)
	if err != nil {
		return err
	}
	stored, dropped := &s.state.Retention, &s.state.Progress.Dropped
	messages := s.merger.writer.raw.DeleteRows(order.Raw)
	dropped.Messages, dropped.Missing = dropped.Messages+messages, dropped.Missing+messages
	stored.Order, stored.Unpurged = state.Orders, stored.Unpurged || messages > 0 || stored.Order == 0 && s.Number == 0
	s.dirty, s.urgent, s.thinned = true, true, s.thinned || messages > 0
	if err := s.dropRefusals(ctx, order.Refusals); err != nil || order.Generation != s.Tap.Generation || len(state.Forget) == 0 {
		return err
	}
	return s.forgetEntries(ctx, state.Forget, iceberg.Serial(order.Through[control.ShardWriter(s.Tap.ID, s.Tap.Generation, s.Number)]))
}

// purgeIfDue has raw's files copied without the dropped messages. Those may be spread over all of them, so it is done
// only a few times in the time that messages are kept.
func (s *Shard) purgeIfDue() {
	const purgesPerKeep = 8
	keep, stored := s.retained.Raw, &s.state.Retention
	if s.retained.Events > 0 {
		keep = min(keep, s.retained.Events)
	}
	if now := s.now(); stored.Unpurged && now.Sub(time.UnixMilli(stored.PurgedAt)).Abs() >= keep/purgesPerKeep {
		s.merger.writer.raw.PurgeDead()
		stored.Unpurged, stored.PurgedAt, s.dirty, s.urgent = false, now.UnixMilli(), true, true
	}
}

func fieldsNamed(all []row.Field, names ...string) (fields []row.Field) {
	for _, name := range names {
		fields = append(fields, all[row.Index(all, name)])
	}
	return fields
}

// dropRefusals deletes the rows that some messages have in quarantine.
func (s *Shard) dropRefusals(ctx context.Context, refusals []uint64) error {
	if len(refusals) == 0 {
		return nil
	}
	quarantine := s.merger.writer.quarantine
	defer quarantine.Scrub()
	fields := fieldsNamed(tables.QuarantineFields, "source_partition", "source_offset", tableplan.LoadedAtColumn, "reason")
	return quarantine.Scan(ctx, fields, func(serial iceberg.Serial, data []byte) error {
		long := func(i int) int64 { return row.LongOf(row.At(data, fields, i)) }
		if _, goes := slices.BinarySearch(refusals, retention.RefusalOf(long(0), long(1), long(2))); goes {
			quarantine.Remove(serial)
			s.uncountRefusal(row.At(data, fields, 3))
			s.state.Progress.Dropped.Refusals++
		}
		return nil
	})
}

// forgetEntries takes out of the index what stood for dropped events. The order knew of the shard's messages before a serial.
func (s *Shard) forgetEntries(ctx context.Context, lists []string, known iceberg.Serial) error {
	since := map[keyindex.Digest]bool{}
	err := s.merger.writer.raw.ScanFrom(ctx, known, fieldsNamed(tables.RawFields, "merge_key"), func(serial iceberg.Serial, key []byte) error {
		if serial >= known && !row.IsNull(key) {
			since[keyindex.DigestOf(row.BytesOf(key))] = true
		}
		return nil
	})
	const size = len(keyindex.Digest{})
	for i := 0; i < len(lists) && err == nil; i++ {
		var list retention.Forget
		if err = retention.Get(ctx, s.Lake, lists[i], &list); errors.Is(err, objects.ErrNotFound) {
			err = nil // its entries stay until the next rebuild
		}
		for at := 0; at < len(list.Digests) && err == nil; at += size {
			if digest := keyindex.Digest(list.Digests[at:]); !since[digest] {
				err = s.forgetEntry(ctx, digest)
			}
		}
	}
	if err != nil {
		return err
	}
	// Writing the log afresh takes as long as the index is large, so it waits until that frees a fair share.
	const share = 8
	if keys := &s.merger.keys; s.state.Retention.Forgotten > keys.Keys.Keys/share {
		blank := new(keystate.State)
		blank.Decode(nil)
		encoded := blank.Encode(nil)
		s.state.Retention.Forgotten = 0
		keys.Keys, err = keys.index.Afresh(ctx, s.session, func(_ keyindex.Digest, value []byte) bool {
			return keys.present(value) && !bytes.Equal(value, encoded)
		})
	}
	return err
}

// forgetEntry leaves an entry of the index as if it had never been made, if the shard has it.
func (s *Shard) forgetEntry(ctx context.Context, digest keyindex.Digest) error {
	m := &s.merger
	if err := m.keys.recall(&m.key, digest); err != nil || !m.key.stored {
		return err
	}
	m.key.Erase()
	if err := m.remember(ctx); err != nil {
		return err
	}
	if s.state.Retention.Forgotten++; s.state.Retention.Forgotten%4096 != 0 {
		return nil
	}
	return m.makeRoom(ctx)
}
