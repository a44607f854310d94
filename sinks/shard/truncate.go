package shard

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"maps"
	"slices"

	"github.com/taplake/taplake/pipeline/data/keystate"
	logposition "github.com/taplake/taplake/pipeline/data/position"
	"github.com/taplake/taplake/pipeline/data/record"
	"github.com/taplake/taplake/pipeline/data/row"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
	"github.com/taplake/taplake/sinks/iceberg"
	"github.com/taplake/taplake/sinks/keyindex"
)

// A truncate comes through one partition, and every shard gets it. The other partitions may be ahead of that one or
// behind it, so arrival says nothing: it deletes the rows that are from before it in the source's log, and the shard
// remembers it, to keep out those that are still to come. Where a topic has several tables, it is about the rows of one.

// truncates reports whether a truncate covers a version.
func (ks *storedKeys) truncates(order []byte) bool {
	return len(ks.Truncated) > 0 && len(order) > 0 && ks.truncateOver(order) != nil
}

// truncateOver gives a truncate that covers a version, or nil. One of no known table may be any table's.
func (ks *storedKeys) truncateOver(order []byte) []byte {
	tables := []uint64{logposition.Table(order), 0}
	if tables[0] == 0 {
		tables = slices.Sorted(maps.Keys(ks.Truncated))
	}
	for _, table := range tables {
		if truncate := ks.Truncated[table]; truncate != nil && logposition.Covers(truncate, order) {
			return truncate
		}
	}
	return nil
}

// isNewTruncate is false for a truncate that adds nothing to the latest of its table.
func (ks *storedKeys) isNewTruncate(order []byte) bool {
	latest := ks.Truncated[logposition.Table(order)]
	return latest == nil || !logposition.Covers(latest, order)
}

func (ks *storedKeys) noteTruncate(order []byte) {
	all := map[uint64][]byte{}
	maps.Copy(all, ks.Truncated)
	all[logposition.Table(order)] = bytes.Clone(order)
	ks.Truncated = all
}

// truncate deletes all that a truncate covers, and counts each row as deleted.
func (m *merger) truncate(ctx context.Context, it *item, l *load) error {
	if !m.keys.isNewTruncate(it.Order) {
		return nil
	}
	if err := m.settle(ctx); err != nil {
		return err
	}
	if m.keys.noteTruncate(it.Order); m.plan.DataKind == tableplan.Event {
		return m.truncateEvents(ctx, it, l)
	}
	// The index has only digests, and whatever follows deletions wants keys, so those are read from the table.
	return m.eachStored(ctx, m.plan.Main(), func(_ iceberg.Serial, key []byte, _ int64) error { return m.truncateKey(ctx, it, key, l) })
}

// truncateKey deletes the row of a key, if a truncate covers it.
func (m *merger) truncateKey(ctx context.Context, it *item, key []byte, l *load) error {
	deletion := truncateOf(it, key, it.Order)
	if err := m.keys.recall(&m.key, deletion.keyDigest()); err != nil || !logposition.Covers(it.Order, m.key.Order) {
		return err
	}
	deletion.GivenLoad = max(deletion.GivenLoad, m.key.Load)
	result, err := m.mergeVersion(ctx, deletion, l)
	m.count(l, result)
	return err
}

// truncateOf is a truncate as the deletion of one key, at the place of a message.
func truncateOf(at *item, key, order []byte) *item {
	deletion := &item{Record: new(*at.Record), truncate: true}
	deletion.Place = at.Place
	deletion.Verdict = record.Verdict{Kind: record.Delete, Seq: record.NoSeq, Key: key, Order: order}
	return deletion
}

// keepOut merges a record that a truncate has overtaken. It loses, and its key is left as if it had come in time.
func (m *merger) keepOut(ctx context.Context, it *item, l *load) (err error) {
	if m.plan.DataKind == tableplan.Event {
		return nil
	}
	if err := m.keys.recall(&m.key, it.keyDigest()); err != nil {
		return err
	}
	if it.Survivor = false; !m.key.Known() || !m.key.Live && logposition.Follows(it.Order, m.key.Order) {
		if _, err := m.mergeVersion(ctx, truncateOf(it, it.Key, m.keys.truncateOver(it.Order)), l); err != nil {
			return err
		}
	}
	_, err = m.mergeVersion(ctx, it, l)
	return err
}

// rank is what a message competes with for a key that keeps one row. It is valid until the next call.
func (m *merger) rank(k *keystate.State, it *item) keystate.Version {
	v := it.version()
	if m.plan.Decoding.Envelope == "" {
		return v
	}
	m.ranked = k.Rank(m.ranked[:0], it.Kind, it.Order)
	switch {
	case it.truncate && bytes.Compare(m.ranked, k.Order) < 0:
		m.ranked = logposition.Forget(m.ranked[:0], k.Order)
	case it.Kind == record.Upsert && m.keys.truncates(it.Order):
		m.ranked = append(m.ranked[:0], 0)
	}
	v.Order = m.ranked
	return v
}

// eachStored visits the shard's rows of a table, each with its key and loaded_at. It may delete them.
func (m *merger) eachStored(ctx context.Context, planned *tableplan.Table, visit func(iceberg.Serial, []byte, int64) error) error {
	fields := []row.Field{planned.Column(planned.MergeKey[0]).Field(), planned.Column(tableplan.LoadedAtColumn).Field()}
	var key []byte
	visited := 0
	return m.writer.slots[slices.Index(m.writer.names, planned.Slot())].Scan(ctx, fields, func(serial iceberg.Serial, data []byte) error {
		keyValue, loadedAt := row.Cut(data, &fields[0])
		key = row.AppendKey(key[:0], fields[0].Kind, keyValue)
		if err := visit(serial, key, row.LongOf(loadedAt)); err != nil {
			return err
		}
		if visited++; visited%4096 != 0 {
			return nil
		}
		if err := m.writer.roll(); err != nil {
			return err
		}
		return m.makeRoom(ctx)
	})
}

// recallEvent reads into m.copy the entry of one stored event, which has its ordering value. A key has many events,
// and a truncate may fall between them.
func (m *merger) recallEvent(key []byte, loadedAt int64) error {
	return m.keys.recall(&m.copy, m.eventDigest(key, loadedAt))
}

func (m *merger) eventDigest(key []byte, loadedAt int64) keyindex.Digest {
	const notText = 0xfe // keeps these entries apart from all others
	m.scratch = append(binary.BigEndian.AppendUint64(append(m.scratch[:0], notText), uint64(loadedAt)), key...)
	return keyindex.DigestOf(m.scratch)
}

// noteEvent remembers where an event stands in the log, on a tap that a truncate can reach.
func (m *merger) noteEvent(it *item) error {
	if it.Kind != record.Upsert || m.plan.Decoding.Envelope == "" || m.plan.Deletion == tableplan.Undetectable {
		return nil
	}
	loadedAt := it.stamp().loadedAt
	if err := m.recallEvent(it.Key, loadedAt); err != nil {
		return err
	}
	m.copy.Copy(it.Seq, it.Fingerprint, loadedAt)
	m.copy.Order = append(m.copy.Order[:0], it.Order...)
	m.keys.remember(&m.copy)
	return nil
}

func (m *merger) truncateEvents(ctx context.Context, it *item, l *load) error {
	w := m.writer
	if err := w.settleEvents(ctx); err != nil {
		return err
	}
	for i := range m.plan.Tables {
		t := w.slots[slices.Index(w.names, m.plan.Tables[i].Slot())]
		err := m.eachStored(ctx, &m.plan.Tables[i], func(serial iceberg.Serial, key []byte, loadedAt int64) error {
			arrivedAt, err := m.keys.arrivalOf(key, loadedAt)
			switch err = cmp.Or(err, m.recallEvent(key, arrivedAt)); {
			case err != nil:
				return err
			case !logposition.Covers(it.Order, m.copy.Order):
				t.Relist(serial) // the later stages forget a key as a whole
			case i > 0:
				t.Replace(serial, 1)
			default:
				t.Remove(serial)
				*w.rows--
				if m.count(l, keystate.Deleted); w.history != nil {
					w.history.noteEventsGone(it, key)
				}
				return m.forgetEvents(ctx, it, key)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// forgetEvents lets a key begin anew, unless it has an event that the truncate has left.
func (m *merger) forgetEvents(ctx context.Context, truncate *item, key []byte) error {
	if err := m.keys.recall(&m.key, keyindex.DigestOf(key)); err != nil || !m.key.Live || !logposition.Covers(truncate.Order, m.key.Order) {
		return err
	}
	m.key.Erase()
	return m.remember(ctx)
}
