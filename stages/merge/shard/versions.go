package shard

import (
	"github.com/taplake/taplake/pipeline/batch"
	"github.com/taplake/taplake/pipeline/record"
	"github.com/taplake/taplake/pipeline/tableplan"
	"github.com/taplake/taplake/stages/merge/keyindex"
)

// lookup is a key whose state is in Shard.key.
type lookup struct {
	digest keyindex.Digest
	stored bool // the index has an entry for it
}

// lookAhead is how many keys are hashed, and warmed in the index, at a time.
const lookAhead = 16

// warm fills digests for the first of some records, if every record of the tap needs the index.
func (s *Shard) warm(digests *[lookAhead]keyindex.Digest, records []batch.Record) {
	if s.plan.DataKind == tableplan.Event {
		return
	}
	n := min(len(records), lookAhead)
	for i := range n {
		digests[i] = keyindex.DigestOf(records[i].Key)
	}
	s.index.Warm(digests[:n])
}

// recall reads a key's state into s.key. A key that a full load has deleted is as good as never seen.
func (s *Shard) recall(digest keyindex.Digest) (lookup, error) {
	value, err := s.index.Get(digest)
	found := lookup{digest, value != nil}
	if found.stored && !s.present(value) {
		value = nil
	}
	s.key.decode(value)
	return found, err
}

func (s *Shard) present(encoded []byte) bool { return seenIn(encoded) >= s.state.AbsentBefore }

func (s *Shard) remember(key lookup) {
	if !key.stored {
		s.state.Keys.Keys++
	}
	s.scratch[0] = s.key.encode(s.scratch[0][:0])
	s.index.Put(key.digest, s.scratch[0])
}

// see notes that a load had the key in s.key, and reports false if a later full load did not.
func (s *Shard) see(load int64) bool {
	s.key.seen = max(s.key.seen, load)
	return s.key.seen >= s.state.AbsentBefore
}

// markSeen keeps a key from being deleted by absence because its record was quarantined.
func (s *Shard) markSeen(it *Item) error {
	if s.plan.Deletion != tableplan.ByAbsence || len(it.Key) == 0 {
		return nil
	}
	key, err := s.recall(it.keyDigest())
	if err == nil && s.see(it.GivenLoad) {
		s.remember(key)
	}
	return err
}

// mergeVersion merges a record or tombstone of a tap that keeps one row for each key.
func (s *Shard) mergeVersion(it *Item) (outcome, error) {
	key, err := s.recall(it.keyDigest())
	seen, floor := s.key.seen, s.key.floor
	if err != nil || !s.see(it.GivenLoad) {
		return stale, err
	}
	var result outcome
	if it.Kind == record.Delete {
		it.target = s.key.target()
		if result = s.key.bury(it.version()); result == deleted {
			s.removeRows()
		}
	} else if result = s.key.upsert(it.version(), it.Fingerprint, it.Source); result != stale {
		s.replaceRows(it)
	}
	if result != stale || s.key.seen != seen || s.key.floor != floor {
		s.remember(key)
	}
	return result, nil
}

// replaceRows gives the key in s.key the rows of a record, in place of any that it had.
func (s *Shard) replaceRows(it *Item) {
	if len(s.key.spans) == 0 {
		s.state.Progress.Rows++
	}
	s.deleteSpans(s.key.spans)
	spans, load := s.key.spans[:0], it.appendLoad(s.scratch[0][:0])
	for rows := it.Rows; len(rows) > 0; {
		index, data, rest := record.NextRow(rows)
		rows = rest
		t := s.layout[index]
		if t == nil {
			continue
		}
		serial := t.Append(data, load)
		if last := len(spans) - 1; last >= 0 && spans[last].slot == t.slot {
			spans[last].count++
		} else {
			spans = append(spans, span{t.slot, serial, 1})
		}
	}
	s.key.spans, s.scratch[0] = spans, load
}

// removeRows deletes the rows of the key in s.key. The first span is its row of the main table.
func (s *Shard) removeRows() {
	s.tables[0].Remove(s.key.spans[0].first)
	s.deleteSpans(s.key.spans[1:])
	s.key.spans = s.key.spans[:0]
	s.state.Progress.Rows--
}

func (s *Shard) deleteSpans(spans []span) {
	for _, rows := range spans {
		if t := s.tables[rows.slot]; t != nil {
			t.Replace(rows.first, rows.count)
		}
	}
}
