package shard

import (
	"bytes"
	"cmp"
	"context"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/taplake/taplake/pipeline/data/batch"
	"github.com/taplake/taplake/pipeline/data/keystate"
	"github.com/taplake/taplake/pipeline/data/record"
	"github.com/taplake/taplake/pipeline/data/row"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
	"github.com/taplake/taplake/sinks/keyindex"
)

// Of a message that fails the tap's source.where, a batch has only the key and the ordering value. Nearly all of those
// keys are unknown here, and sift drops them at the cost of a lookup. The others take their places among the records,
// where admit decides. One that may change anything goes on as a tombstone, and raw gets a trace of it for rebuilds:
// its place, its key and its ordering value, and nothing else of a message that belongs to another tap.

// sift gives the batch with those skips among its records that may concern a key. It reports false if every
// record is sure to be kept, and then returns b itself.
func (m *merger) sift(b *batch.Batch, from int64) (_ *batch.Batch, unsure bool, err error) {
	if m.plan.Where == nil || b.Replay != nil {
		return b, false, nil
	}
	if m.inBatch == nil {
		m.inBatch = map[uint64]struct{}{}
	}
	clear(m.inBatch)
	for i := range b.Records {
		m.inBatch[xxh3.Hash(b.Records[i].Key)] = struct{}{}
		unsure = unsure || len(b.Records[i].Unchanged) > 0
	}
	var (
		found   []batch.Record
		room    [lookAhead]batch.Skip
		digests [lookAhead]keyindex.Digest
	)
	skips := b.Skips()
	for some := skips.Next(room[:]); len(some) > 0; some = skips.Next(room[:]) {
		for i := range some {
			digests[i] = keyindex.DigestOf(some[i].Key)
		}
		m.keys.index.Warm(digests[:len(some)])
		for i := range some {
			if concerns, err := m.mayConcern(&some[i], digests[i]); err != nil {
				return nil, false, err
			} else if concerns && some[i].Offset >= from {
				found = append(found, some[i].Record())
			}
		}
	}
	if len(found) == 0 {
		return b, unsure, nil
	}
	sifted := *b
	sifted.Records = append(found, b.Records...)
	slices.SortFunc(sifted.Records, func(a, b batch.Record) int { return cmp.Compare(a.Offset, b.Offset) })
	return &sifted, true, nil
}

func (m *merger) mayConcern(s *batch.Skip, digest keyindex.Digest) (bool, error) {
	if _, soon := m.inBatch[xxh3.Hash(s.Key)]; soon || s.Tombstone && m.plan.Deletion == tableplan.Tombstone {
		return true, nil
	}
	stored, err := m.keys.index.Get(digest)
	if stored == nil {
		return false, err
	}
	m.key.Decode(stored)
	return m.key.Followed(), nil
}

// admit decides on a message that is not known to be for the tap, and reports whether it is to be merged and kept.
// It gives a Skipped one the kind that it then has.
func (m *merger) admit(it *item, replayed bool) (bool, error) {
	if it.Kind != record.Skipped && m.plan.DataKind == tableplan.Event {
		return true, nil
	} else if len(it.Key) == 0 {
		return false, nil
	}
	k, err := m.stateOf(it)
	if err != nil || it.Kind != record.Skipped { // what it left out as unchanged matches if the row did
		return err == nil && k.Live, err
	}
	it.Record, it.trace = new(*it.Record), &trace{tombstone: it.Tombstone} // a batch may be applied again
	switch {
	case it.Tombstone && m.plan.Deletion == tableplan.Tombstone:
		it.Kind = record.Delete
	case it.Tombstone && k.Live:
		it.Kind, it.Refusals = record.Refused, []record.Refusal{{
			Reason: record.UnexpectedTombstone, Replaced: true,
			Message: "the message is a tombstone for a key that the tap has, but its deletionSemantics is " + string(m.plan.Deletion),
		}}
	case it.Tombstone:
		return false, nil
	case replayed:
	// After a swap, a range may come again of which the rebuild has merged the later records.
	case k.Follows(it.Incarnation, it.Partition, it.Source.Offset):
		return false, nil
	case k.OutdatedBy(it.version(), m.plan.Decoding.Envelope != ""):
		it.Kind = record.Delete
	// It loses to a greater ordering value, and would delete the row if that were undone.
	case m.plan.Decoding.Envelope == "" && k.Followed() && len(it.Order) > 0 && bytes.Compare(it.Order, k.Order) < 0:
		it.Kind = record.Delete
	default:
		return false, nil
	}
	return true, nil
}

// stateOf is what is known of a message's key, with the messages that wait.
func (m *merger) stateOf(it *item) (*keystate.State, error) {
	if q := m.waiting.keys[it.keyDigest()]; q != nil {
		return &q.ahead, nil
	}
	return &m.key.State, m.keys.recall(&m.key, it.keyDigest())
}

// setAside merges a record of raw that the tap no longer takes. No load counts it.
func (m *merger) setAside(ctx context.Context, it *item, l *load) error {
	if present, err := m.see(it, l); !present {
		return err
	}
	it.Kind = record.Delete
	if m.key.SetAside(m.rank(&m.key.State, it)) == keystate.Deleted {
		if m.key.Spans = m.writer.remove(m.key.Spans); m.writer.history != nil {
			m.writer.history.noteVersion(it, keystate.Deleted, &m.key.State)
		}
	}
	return m.remember(ctx)
}

// follow makes the key of an undone record one that concerns the tap.
func (m *merger) follow(ctx context.Context, it *item) error {
	if err := m.keys.recall(&m.key, it.keyDigest()); err != nil {
		return err
	}
	m.key.Follow(it.Source)
	return m.remember(ctx)
}

// trace marks an item of which raw gets no message.
type trace struct{ tombstone bool }

// appendTrace appends the raw column unmatched.
func appendTrace(b []byte, it *item) []byte {
	if it.trace == nil {
		return row.AppendNull(b)
	}
	return row.AppendBoolean(row.AppendBytes(row.AppendBytes(row.AppendStruct(b), it.Key), it.Order), it.trace.tombstone)
}
