package shard

import (
	"context"
	"encoding/binary"
	"math"
	"slices"

	"github.com/taplake/taplake/pipeline/record"
	"github.com/taplake/taplake/pipeline/row"
	"github.com/taplake/taplake/pipeline/tableplan"
	"github.com/taplake/taplake/sinks/iceberg"
	"github.com/taplake/taplake/stages/merge/keyindex"
)

// eventDeletes has the keys of an event tap whose rows are yet to be deleted.
//
// An event key may have many rows, which sorting and compaction move, so the index does not say where
// they are. Deleting events is rare: the keys are gathered, and one scan of the key column before the
// commit finds them all. Events that come after their key's tombstone wait here until that is done.
type eventDeletes map[keyindex.Digest][]waitingEvent

type waitingEvent struct{ rows, load []byte }

// waitingDeletes is how many keys an eventDeletes gathers before it asks for a commit.
const waitingDeletes = 1 << 18

// mergeEvent appends an event unless it is a repeat, or applies a tombstone to all the events of its key.
func (s *Shard) mergeEvent(it *Item) (outcome, error) {
	if s.plan.DeduplicateAcrossLoads || s.plan.Deletion != tableplan.Undetectable {
		if result, done, err := s.mergeEventKey(it); done || err != nil {
			return result, err
		}
	} else if result, repeated, err := s.repeatedInLoad(it); repeated || err != nil {
		return result, err
	}
	load := it.appendLoad(s.scratch[0][:0])
	s.scratch[0] = load
	if len(s.events) > 0 {
		digest := it.keyDigest()
		if waiting, ok := s.events[digest]; ok {
			s.events[digest] = append(waiting, waitingEvent{slices.Clone(it.Rows), slices.Clone(load)})
			return added, nil
		}
	}
	s.appendEvent(it.Rows, load)
	return added, nil
}

// mergeEventKey updates the state of the key itself, and reports done unless the event is to be appended.
func (s *Shard) mergeEventKey(it *Item) (result outcome, done bool, err error) {
	if it.Kind == record.Upsert && !s.plan.DeduplicateAcrossLoads {
		if result, repeated, err := s.repeatedInLoad(it); repeated || err != nil {
			return result, true, err
		}
	}
	key, err := s.recall(it.keyDigest())
	if err != nil || !s.see(it.GivenLoad) {
		return stale, true, err
	}
	defer s.remember(key)
	switch {
	case it.Kind == record.Delete:
		it.target = s.key.target()
		if result = s.key.bury(it.version()); result == deleted {
			s.deleteEvents(key.digest)
		}
		return result, true, nil
	case s.key.live && s.plan.DeduplicateAcrossLoads:
		return s.key.repeat(it.Fingerprint), true, nil
	}
	// Events of a live key do not compete with one another, only with its tombstones.
	appends := s.key.live && it.GivenLoad >= s.key.floor
	return stale, s.key.upsert(it.version(), it.Fingerprint, it.Source) == stale && !appends, nil
}

// repeatedInLoad reports whether the load that an event names has had its key before.
func (s *Shard) repeatedInLoad(it *Item) (result outcome, repeated bool, err error) {
	if it.Load == 0 {
		return stale, false, nil
	}
	const notText = 0xff // keeps these entries apart from those of keys, which are UTF-8
	s.scratch[1] = append(binary.BigEndian.AppendUint64(append(s.scratch[1][:0], notText), uint64(it.Load)), it.Key...)
	key, err := s.recall(keyindex.DigestOf(s.scratch[1]))
	if err != nil || s.key.known {
		return s.key.repeat(it.Fingerprint), true, err
	}
	const always = math.MaxInt64 // no full load makes this entry absent
	s.key.known, s.key.fingerprint, s.key.load, s.key.seen = true, it.Fingerprint, always, always
	s.remember(key)
	return stale, false, nil
}

func (s *Shard) appendEvent(rows, load []byte) {
	s.state.Progress.Rows++
	for len(rows) > 0 {
		index, data, rest := record.NextRow(rows)
		if rows = rest; s.layout[index] != nil {
			s.layout[index].Append(data, load)
		}
	}
}

func (s *Shard) deleteEvents(key keyindex.Digest) {
	if s.events == nil {
		s.events = eventDeletes{}
	}
	s.events[key] = nil
}

// settleEvents deletes the rows of the gathered keys, and then appends the events that waited for that.
func (s *Shard) settleEvents(ctx context.Context) error {
	if len(s.events) == 0 {
		return nil
	}
	for i := range s.plan.Tables {
		planned := &s.plan.Tables[i]
		fields := planned.Fields()
		column := row.Index(fields, planned.MergeKey[0])
		if err := s.deleteByKey(ctx, s.tables[slices.Index(s.state.Tables, planned.Name)], fields[column]); err != nil {
			return err
		}
	}
	for _, waiting := range s.events {
		for _, event := range waiting {
			s.appendEvent(event.rows, event.load)
		}
	}
	s.events = nil
	return nil
}

func (s *Shard) deleteByKey(ctx context.Context, t *target, column row.Field) error {
	var key []byte
	return t.Scan(ctx, []row.Field{column}, func(serial iceberg.Serial, value []byte) error {
		key = row.AppendKey(key[:0], column.Kind, value)
		if _, doomed := s.events[keyindex.DigestOf(key)]; !doomed {
			return nil
		}
		if t.slot == 0 {
			t.Remove(serial)
			s.state.Progress.Rows--
		} else {
			t.Replace(serial, 1)
		}
		return nil
	})
}
