package erasure

import (
	"context"
	"math"
	"slices"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/data/batch"
	"github.com/taplake/taplake/pipeline/data/checker"
	"github.com/taplake/taplake/pipeline/data/decode"
	"github.com/taplake/taplake/pipeline/data/record"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
	"github.com/taplake/taplake/sinks/iceberg"
	"github.com/taplake/taplake/sinks/keyindex"
)

// List is a tap's erased keys as of one moment, for one goroutine. Its methods name an erasure by its number, or 0 for none.
type List struct {
	// At is the tap's ErasuresAt of that moment.
	At int64
	// Pending has the erasures whose rows some shard had yet to delete, in order.
	Pending []int64
	// UnseenFrom is the place in the order of arrival from which raw may have messages of theirs that were not found.
	UnseenFrom int64
	// Former has their earlier keys that history has deletions of.
	Former FormerKeys

	// eras has the keys by the key that the tap had when they were erased. The first is for the one that it has now.
	eras   []listed
	found  map[Place]int64
	opener *opener
	opened batch.Header // of the last batch that it has opened a record of
}

type listed struct {
	plan     *tableplan.Tap
	reader   *checker.KeyReader
	erasures map[keyindex.Digest]int64
}

// ReadList reads the list of a tap, for the key of its PlanVersion. If it has had no erasure, it is nil.
func ReadList(ctx context.Context, lake *iceberg.Lake, tap control.Tap) (*List, error) {
	l := &List{UnseenFrom: math.MaxInt64, Former: FormerKeys{}, found: map[Place]int64{}}
	var stored []control.ErasedKeys
	err := lake.DB.View(ctx, func(tx control.Store) (err error) {
		if l.At, err = tx.Erasures.ChangedAt(ctx, tap.ID); err == nil && l.At > 0 {
			stored, err = tx.Erasures.Keys(ctx, tap.ID)
		}
		return err
	})
	if err != nil || l.At == 0 {
		return nil, err
	}
	if len(stored) == 0 {
		return l, nil
	}
	key, err := secretOf(ctx, lake, tap.ID)
	if err != nil {
		return nil, err
	}
	byVersion := map[int64]int{}
	for _, keys := range slices.Concat([]control.ErasedKeys{{PlanVersion: tap.PlanVersion}}, stored) {
		era, known := byVersion[keys.PlanVersion]
		if !known {
			if era, err = l.eraOf(ctx, lake.DB, tap, keys.PlanVersion); err != nil {
				return nil, err
			}
			byVersion[keys.PlanVersion] = era
		}
		for _, hash := range key.open(keys.Digests) {
			l.eras[era].erasures[hash] = keys.Number
		}
		if len(keys.Places) > 0 {
			l.addPending(keys.Number, keys.Places, key)
		}
	}
	l.opener = newOpener(lake.DB, tap, l.eras[0].plan)
	return l, nil
}

// eraOf finds or adds the era of a version of the plan.
func (l *List) eraOf(ctx context.Context, db *control.DB, tap control.Tap, version int64) (int, error) {
	plan, err := db.Plans.Get(ctx, tap.ID, version)
	if err != nil {
		return 0, err
	}
	if len(l.eras) > 0 {
		plan = asToday(plan, l.eras[0].plan)
	}
	if era := slices.IndexFunc(l.eras, func(e listed) bool { return sameKey(e.plan, plan) }); era >= 0 {
		return era, nil
	}
	reader, err := checker.NewKeyReader(plan)
	l.eras = append(l.eras, listed{plan, reader, map[keyindex.Digest]int64{}})
	return len(l.eras) - 1, err
}

// Empty reports whether the list keeps nothing out, as a nil one does.
func (l *List) Empty() bool { return l == nil || len(l.eras) == 0 }

// Hashes has the hash of each erased value of the present key. Do not change it.
func (l *List) Hashes() map[keyindex.Digest]int64 { return l.eras[0].erasures }

// OfKey is the erasure of a value of the present key.
func (l *List) OfKey(key []byte) int64 { return l.eras[0].erasures[keyindex.DigestOf(key)] }

// OfPlace is the pending erasure that has found a message.
func (l *List) OfPlace(p Place) int64 { return l.found[p] }

// OfChecked is the erasure that keeps out a message, given its verdict.
func (l *List) OfChecked(m *record.Message, v *record.Verdict, schemas decode.Schemas, attached bool) int64 {
	keyless := v.Kind == record.Refused && (len(v.Key) == 0 || v.Damaged())
	if len(v.Key) > 0 {
		if erasure := l.OfKey(v.Key); erasure != 0 {
			return erasure
		}
	}
	if !keyless && (len(l.eras) == 1 || len(v.Key) == 0 || v.Kind == record.Skipped) {
		return 0
	}
	return l.ofSent(checker.Sent{Message: m, Writers: schemas.WritersOf(m), Attached: attached}, keyless)
}

// OfRecord is OfChecked for a record of a batch, which check may have sent before it knew of an erasure. A replayed
// one has come through that already, unless its erasure is pending.
func (l *List) OfRecord(ctx context.Context, b *batch.Batch, r *batch.Record) (int64, error) {
	if len(r.Key) > 0 {
		if erasure := l.OfKey(r.Key); erasure != 0 {
			return erasure, nil
		}
	}
	if b.Replay != nil {
		at := &b.Replay.Messages[r.Offset]
		return l.found[Place{int64(at.Partition), at.Offset, at.LoadedAt}], nil
	}
	if r.Kind != record.Refused || len(r.Key) > 0 && !r.Damaged() {
		return 0, nil
	}
	if l.opened != b.Header { // its messages may name schemas that are new
		l.opened = b.Header
		l.opener.schemas.Refresh()
	}
	m, err := l.opener.openRecord(ctx, b, r)
	if err != nil {
		return 0, err
	}
	return l.ofSent(m, true), nil
}

// OfRaw is the erasure that a row of SentFields falls under.
func (l *List) OfRaw(ctx context.Context, data []byte) (int64, error) {
	m, err := l.opener.openRow(ctx, data)
	if err != nil {
		return 0, err
	}
	return l.ofSent(m, true), nil
}

// ofSent reads a message under each earlier key that has erasures, and if asked under the present one.
func (l *List) ofSent(m checker.Sent, present bool) int64 {
	for i, era := range l.eras {
		if m.OtherKey = i > 0; len(era.erasures) == 0 || i == 0 && !present {
			continue
		}
		for _, key := range era.reader.Keys(m) {
			if erasure := era.erasures[keyindex.DigestOf(key)]; erasure != 0 {
				return erasure
			}
		}
	}
	return 0
}

// Outdated reports whether the tap's list has changed since this one was read. Ask before a record is dropped for
// good, since its key may have been let in again.
func (l *List) Outdated(ctx context.Context, db *control.DB, tapID string) (bool, error) {
	at, err := db.Erasures.ChangedAt(ctx, tapID)
	return l == nil && at > 0 || l != nil && at != l.At, err
}
