package shard

import (
	"cmp"
	"context"
	"encoding/binary"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/data/batch"
	"github.com/taplake/taplake/pipeline/data/keystate"
	logposition "github.com/taplake/taplake/pipeline/data/position"
	"github.com/taplake/taplake/pipeline/data/record"
	"github.com/taplake/taplake/pipeline/limits"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
	"github.com/taplake/taplake/sinks/keyindex"
)

// item is a checked message with its place.
type item struct {
	*batch.Record
	batch.Replayed
	// target is set by the merger: the record that a tombstone was about, if any.
	target *record.Source
	// digest is that of the key, or zero until it is needed.
	digest keyindex.Digest
	// truncate marks the deletion that a truncate is for one key.
	truncate bool
	// appended says that an event has become a row.
	appended bool
	// trace is set for a message that is not for the tap.
	trace *trace
}

func (it *item) version() keystate.Version {
	return keystate.Version{Order: it.Order, Load: it.GivenLoad, Seq: it.Seq}
}

func (it *item) keyDigest() keyindex.Digest {
	if it.digest == (keyindex.Digest{}) {
		it.digest = keyindex.DigestOf(it.Key)
	}
	return it.digest
}

// merger lets each message compete for its key, has the writer act on the outcome, and counts it.
type merger struct {
	plan     *tableplan.Tap // the serving one when the shard was opened; all of a generation merge alike
	keys     keys
	writer   *writer
	withheld *withheld
	progress *control.Progress
	waiting  waiting
	inBatch  map[uint64]struct{} // hashes of the keys of the batch that is sifted

	key, copy entry // of the message in hand: its key, and for an event its key within its load
	before    entry // key, as it was
	scratch   []byte
	ranked    []byte
}

// otherPaths counts the undeclared fields beyond limits.UndeclaredPaths.
const otherPaths = "(others)"

func (m *merger) take(ctx context.Context, it *item, l *load) (err error) {
	result := keystate.Stale
	switch {
	case it.Kind == record.Beaten:
		err = m.noteBeaten(it)
	case it.Kind == record.Skipped:
		return m.setAside(ctx, it, l)
	case it.Kind == record.Refused:
		result, err = keystate.Quarantined, m.mergeRefused(ctx, it, l)
	case it.Kind == record.Upsert && m.keys.truncates(it.Order):
		err = m.keepOut(ctx, it, l)
	case m.plan.DataKind == tableplan.Event:
		if err = m.noteEvent(it); err == nil {
			result, err = m.mergeEvent(ctx, it, l)
		}
		if h := m.writer.history; h != nil {
			h.noteEvent(it, result, &m.key.State)
		}
	default:
		result, err = m.mergeVersion(ctx, it, l)
	}
	if it.Hit != nil || it.Kind == record.Beaten {
		result = it.Then
	}
	if result != keystate.Quarantined && (it.Hit == nil || !it.Hit.Further) {
		m.count(l, result)
	}
	if result == keystate.Stale && it.InvalidOrder {
		m.progress.InvalidOrder++
	}
	for _, refusal := range it.Refusals {
		m.count(l, keystate.Quarantined)
		increment(&m.progress.Reasons, string(refusal.Reason))
	}
	for _, path := range it.Undeclared {
		if len(m.progress.Undeclared) >= limits.UndeclaredPaths && m.progress.Undeclared[path] == 0 {
			path = otherPaths
		}
		increment(&m.progress.Undeclared, path)
	}
	return err
}

// see recalls a message's key into m.key, and notes that its load had it. It reports false if a later
// full load did not.
func (m *merger) see(it *item, l *load) (present bool, err error) {
	if err := m.keys.recall(&m.key, it.keyDigest()); err != nil {
		return false, err
	}
	absentBefore := m.keys.AbsentBefore
	if it.AbsentBefore > absentBefore && m.plan.Deletion == tableplan.ByAbsence {
		// Each shard ends a load at a place of its own, and a rebuild ends it at the last of them. This
		// message came after the end in the shard that it had then.
		if absentBefore = it.AbsentBefore; m.key.Seen < absentBefore && it.GivenLoad >= absentBefore {
			if m.key.Live {
				if h := m.writer.history; h != nil {
					h.absentAt = it.LoadedAt - 1
				}
				m.deleteRows(&m.key, l, absentBefore)
			}
			m.key.Erase()
		}
	} else if m.key.Spared > m.key.Seen {
		it.AbsentBefore = 0 // so that no rebuild takes the key for one that had been deleted
	}
	if m.key.See(it.GivenLoad, it.Seq, it.Parent, it.Version); it.Survivor {
		m.key.Revive()
	}
	return m.key.Outlived() >= absentBefore, nil
}

// remember stores m.key, and gives it the rows in the withheld table that it should have.
func (m *merger) remember(ctx context.Context) error {
	if m.withheld == nil { // in a rehearsal
		m.keys.remember(&m.key)
		return nil
	}
	if m.key.Dirty && len(m.withheld.loads.held) > 0 {
		if err := m.keys.recall(&m.before, m.key.digest); err != nil {
			return err
		}
		m.withheld.tally(&m.before.State, -1)
		m.withheld.tally(&m.key.State, 1)
	}
	err := m.withheld.correct(ctx, &m.key)
	m.keys.remember(&m.key)
	return err
}

// mergeRefused withholds a key's row if the refused message is newer, and keeps the key from being deleted
// by absence. An event is no version of another, so there only a tombstone withholds.
func (m *merger) mergeRefused(ctx context.Context, it *item, l *load) (err error) {
	withholds := m.plan.DataKind != tableplan.Event || it.Tombstone
	if len(it.Key) == 0 || !withholds && m.plan.Deletion != tableplan.ByAbsence {
		return nil
	}
	var present bool
	if it.Damaged() {
		err = m.keys.recall(&m.key, it.keyDigest())
		present = err == nil && m.key.Outlived() >= m.keys.AbsentBefore
	} else {
		present, err = m.see(it, l)
	}
	if !present {
		return err
	}
	v := it.version()
	if it.Refusals[0].Reason == record.BadHeader && it.Load == 0 && it.GivenLoad == m.key.Load {
		v.Seq = max(v.Seq, m.key.Seq) // its seq may be of another load than the one that it was given
	}
	switch {
	case !withholds:
	case m.plan.Decoding.Envelope != "": // its changes come in order, so the next that wins is newer
		if len(it.Order) == 0 || !m.keys.truncates(it.Order) && !logposition.Old(it.Order, m.key.Order) {
			m.key.RefuseUnranked(it.version())
		}
	case len(it.Order) == 0 && m.plan.Main().Ordering != "":
		m.key.RefuseUnranked(it.version())
	default:
		m.key.Refuse(v)
	}
	return m.remember(ctx)
}

// mergeVersion merges a record or tombstone of a tap that keeps one row for each key.
func (m *merger) mergeVersion(ctx context.Context, it *item, l *load) (result keystate.Outcome, err error) {
	if h := m.writer.history; h != nil {
		defer func() { h.noteVersion(it, result, &m.key.State) }()
	}
	if present, err := m.see(it, l); !present {
		return keystate.Stale, err
	}
	switch v := m.rank(&m.key.State, it); {
	case it.Hit != nil:
		result = m.key.Hit(v, it.Hit.Source, it.Hit.Order)
	case it.Kind == record.Delete:
		it.target = m.key.Target()
		result = m.key.Tombstone(v)
	default:
		result = m.key.Partial(v, it.Fingerprint, it.Source, it.Unchanged)
	}
	if result == keystate.Deleted {
		m.key.Spans = m.writer.remove(m.key.Spans)
	} else if result != keystate.Stale && it.Kind == record.Upsert {
		m.key.Spans = m.writer.replace(m.key.Spans, it)
	}
	if result == keystate.Stale && it.Kind == record.Upsert && len(it.Order) == 0 && !it.InvalidOrder && m.key.Live && len(m.key.Order) > 0 {
		m.progress.MissingOrder++
	}
	return result, m.remember(ctx)
}

// mergeEvent appends an event unless it is a repeat, or applies a tombstone to all the events of its key.
func (m *merger) mergeEvent(ctx context.Context, it *item, l *load) (keystate.Outcome, error) {
	if it.Kind == record.Delete || it.Load == 0 || m.plan.DeduplicateAcrossLoads {
		return m.mergeEventKey(ctx, it, l)
	}
	if err := m.keys.recall(&m.copy, m.copyDigest(it.Key, it.Load)); err != nil {
		return keystate.Stale, err
	}
	defer m.keys.remember(&m.copy)
	repeated, asRepeat := m.copy.Known(), m.copy.Repeat(it.Fingerprint)
	if repeated && it.Seq >= m.copy.Seq {
		return asRepeat, nil
	}
	if repeated { // a later copy came first, through another partition
		m.writer.doom(it.keyDigest(), stamp{it.Load, m.copy.LoadedAt})
	}
	m.copy.Copy(it.Seq, it.Fingerprint, it.LoadedAt)
	result, err := m.mergeEventKey(ctx, it, l)
	if repeated && result == keystate.Added {
		result = asRepeat
	}
	return result, err
}

// copyDigest names the entry of an event's key within a load.
func (m *merger) copyDigest(key []byte, load int64) keyindex.Digest {
	const notText = 0xff // keeps these entries apart from those of keys, which are UTF-8
	m.scratch = append(binary.BigEndian.AppendUint64(append(m.scratch[:0], notText), uint64(load)), key...)
	return keyindex.DigestOf(m.scratch)
}

// mergeEventKey lets an event or a tombstone compete for the key itself.
func (m *merger) mergeEventKey(ctx context.Context, it *item, l *load) (result keystate.Outcome, err error) {
	if !m.plan.DeduplicateAcrossLoads && m.plan.Deletion == tableplan.Undetectable && len(it.Parent) == 0 {
		m.writer.appendEvent(it)
		return keystate.Added, nil
	}
	if present, err := m.see(it, l); !present {
		return keystate.Stale, err
	}
	defer func() { err = cmp.Or(err, m.remember(ctx)) }()
	repeated, asRepeat := m.key.Live && m.plan.DeduplicateAcrossLoads, m.key.Repeat(it.Fingerprint)
	switch {
	case it.Hit != nil:
		if it.Hit.LoadedAt != 0 {
			m.writer.doom(m.key.digest, stamp{it.Hit.Load, it.Hit.LoadedAt})
		}
		return m.key.Hit(it.version(), it.Hit.Source, it.Hit.Order), nil
	case it.Kind == record.Delete:
		it.target = m.key.Target()
		if result = m.key.EventTombstone(it.version()); result == keystate.Stale && m.key.Live && len(it.Order) == 0 {
			m.writer.doom(m.key.digest, sentBefore(it.GivenLoad)) // only an event that overtook it has beaten it
		}
	case repeated && (it.GivenLoad != m.key.Load || it.Seq >= m.key.Seq):
		return asRepeat, nil
	case repeated:
		which := everyCopy
		if m.key.LoadedAt != 0 {
			which = stamp{m.key.Load, m.key.LoadedAt}
		}
		m.writer.doom(m.key.digest, which)
		m.key.Forget()
		fallthrough
	default:
		result = m.key.Event(it.version(), it.Fingerprint, it.Source)
	}
	// After a Hit, a key whose winner is gone may still have other events.
	if result == keystate.Deleted || result == keystate.Unchanged && it.target != nil {
		m.writer.doom(m.key.digest, everyCopy)
	}
	if result != keystate.Added {
		return result, nil
	}
	if m.plan.DeduplicateAcrossLoads {
		m.key.LoadedAt = it.LoadedAt
	}
	if m.writer.appendEvent(it); repeated {
		return asRepeat, nil
	}
	return result, nil
}

func (m *merger) count(l *load, result keystate.Outcome) {
	for _, c := range [...]*control.Counts{&l.Counts, &m.progress.Counts} {
		*[...]*int64{
			keystate.Stale: &c.Stale, keystate.Added: &c.New, keystate.Changed: &c.Changed,
			keystate.Unchanged: &c.Unchanged, keystate.Deleted: &c.Deleted, keystate.Quarantined: &c.Quarantined,
		}[result]++
	}
}

func increment(counts *map[string]int64, name string) {
	if *counts == nil {
		*counts = map[string]int64{}
	}
	(*counts)[name]++
}
