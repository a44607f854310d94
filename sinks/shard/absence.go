package shard

import (
	"cmp"
	"context"
	"math"

	"github.com/taplake/taplake/pipeline/data/keystate"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
	"github.com/taplake/taplake/sinks/keyindex"
)

// deleteAbsent deletes the keys that a whole load lacks. Their entries stay as they are: raising
// AbsentBefore is what makes them count as gone. It is the few keys that this rule would get wrong,
// such as those of unread parents, that are written again.
func (m *merger) deleteAbsent(ctx context.Context, l *load) error {
	late, partial := l.ID <= m.keys.AbsentBefore, l.partial()
	if late && !m.keys.SomeSpared {
		return nil
	}
	if m.withheld.outdated = m.withheld.outdated || late || partial; !late {
		m.keys.SomeSpared = partial
	}
	if err := m.review(ctx, l); err != nil || late {
		return err
	}
	var spilling error
	deleted := 0
	err := m.keys.each(l.ID-1, func(e *entry) {
		if e.Live && spilling == nil {
			m.deleteRows(e, l, l.ID)
			m.withheld.remove(e.Marks)
			m.withheld.tally(&e.State, -1)
			if deleted++; deleted%4096 == 0 {
				spilling = m.writer.history.makeRoom(ctx, m.keys.files)
			}
		}
	})
	m.keys.AbsentBefore = l.ID
	return cmp.Or(err, spilling)
}

// partial reports whether a full load may spare keys that it did not have.
func (l *load) partial() bool { return len(l.end.Unread) > 0 || l.end.Activates != nil }

// deleteRows deletes the rows of a key for its absence from a load, and counts that in l.
func (m *merger) deleteRows(e *entry, l *load, absentFrom int64) {
	if h := m.writer.history; h != nil {
		h.noteAbsent(e.digest, stamp{absentFrom, h.absentAt})
	}
	if m.plan.DataKind == tableplan.Event {
		m.writer.doom(e.digest, everyCopy)
	} else {
		m.writer.remove(e.Spans)
	}
	m.count(l, keystate.Deleted)
}

// fate is what a whole load does to a key.
type fate uint8

const (
	untouched fate = iota
	spared         // it stays, though the load did not have it
	lapses         // it goes when AbsentBefore is raised
	erased         // it goes, though it has outlived that
)

func (m *merger) fateOf(k *keystate.State, deleting *load) fate {
	if deleting == nil || !k.Live {
		return untouched
	}
	switch lacked, behind := deleting.lacks(k), k.Outlived() < deleting.ID; {
	case lacked && behind:
		return lapses
	case lacked:
		return erased
	case behind:
		return spared
	}
	return untouched
}

// reviewAtLeast is how many keys a review may gather at a time.
var reviewAtLeast = 1 << 20

// review puts the withheld rows of all keys right, if loads have changed what those should be, and readies
// the keys for a load that is deleting, if any. The index cannot change while it is read, so the keys are
// gathered first, an eighth of them at most at a time, and the index spills as it grows.
func (m *merger) review(ctx context.Context, deleting *load) error {
	if !m.withheld.outdated {
		return nil
	}
	m.withheld.outdated, m.withheld.Excused = false, false
	var due []keyindex.Digest
	for most, more := max(reviewAtLeast, int(m.keys.Keys.Keys/8)), true; more; {
		due, more = due[:0], false
		err := m.keys.each(math.MaxInt64, func(e *entry) {
			if fate := m.fateOf(&e.State, deleting); fate == lapses || fate == untouched && m.withheld.agrees(&e.State) {
				return
			}
			if more = len(due) == most; !more {
				due = append(due, e.digest)
			}
		})
		for i := 0; i < len(due) && err == nil; i++ {
			if err = m.revise(ctx, due[i], deleting); err == nil && i%4096 == 0 {
				err = m.makeRoom(ctx)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (m *merger) revise(ctx context.Context, digest keyindex.Digest, deleting *load) error {
	if err := m.keys.recall(&m.key, digest); err != nil {
		return err
	}
	switch m.fateOf(&m.key.State, deleting) {
	case spared:
		m.key.Spare(deleting.ID)
	case erased:
		m.deleteRows(&m.key, deleting, deleting.ID)
		m.key.Erase()
	}
	return m.remember(ctx)
}
