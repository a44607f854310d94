package replay

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/zeebo/xxh3"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/data/batch"
	"github.com/taplake/taplake/pipeline/data/record"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
	"github.com/taplake/taplake/sinks/iceberg"
	"github.com/taplake/taplake/sinks/keyindex"
	"github.com/taplake/taplake/sinks/retention"
	"github.com/taplake/taplake/sinks/shard"
)

// Sifter searches raw for the messages that retention may drop. It reads them as an automatic rebuild would, so that
// they are what the serving tables have them as, and has package needless choose among those of each key.
//
// A search has three steps. superseded.go or expired.go reads what has come of age since the last one, and notes its
// keys. kin.go finds the other messages of those keys by raw's column of keys, and reads no value. rehearse.go then
// reads only the files that have any of them.
type Sifter struct {
	SifterConfig
	// Order has what was found, and Relied what that relies on.
	Order  retention.Order
	Relied retention.Relied

	replay *Replay // which has no shards
	view   *View
	dater  shard.Dater
	// touched has the hashes of the keys that the search is about, unless it is about everyKey.
	touched  roaring.Bitmap
	everyKey bool
	// unsettled says that time alone will give a later search more to do.
	unsettled bool
}

// SifterConfig says what to search.
type SifterConfig struct {
	// Config needs no Rebuild, and of its Target only the ID.
	Config
	Notes *Notes
	// Dir is where messages are sorted.
	Dir string
	// Forget is given the entries of the key index that go with the order.
	Forget func([]keyindex.Digest) error
}

// Notes is what one search leaves for the next, so that each reads little more than what is new.
type Notes struct {
	// Generation is the one that the rest is true of.
	Generation int64 `json:"generation"`
	// Keyless has rows that are known to concern no key.
	Keyless iceberg.Rows `json:"keyless"`
	Aged    aged         `json:"aged"`
	Dated   dated        `json:"dated"`
}

// OpenSifter takes a tap as it is now. Close the sifter.
func OpenSifter(ctx context.Context, c SifterConfig) (s *Sifter, err error) {
	c.Rebuild = control.Rebuild{Cause: control.CauseAutomatic}
	r := &Replay{Config: c.Config}
	s = &Sifter{SifterConfig: c, replay: r, Relied: retention.Relied{Loads: map[int64]bool{}}}
	if s.view, err = r.view(ctx, 0); err != nil {
		return nil, err
	}
	r.Target = s.view.Tap
	if r.judge, err = newJudge(ctx, r.Config, s.view); err != nil {
		return nil, err
	}
	if r.undone, err = openUndone(ctx, r.Config, &r.state.Undone); err != nil {
		return nil, err
	}
	if r.lineage, err = openLineage(ctx, r.judge, nil, &r.state.Lineage); err != nil {
		return nil, errors.Join(err, r.Close())
	}
	if c.Notes.Generation != r.Target.Generation {
		*c.Notes = Notes{Generation: r.Target.Generation, Keyless: iceberg.Rows{}, Aged: aged{Confirmed: c.Notes.Aged.Confirmed}}
	}
	s.dater, s.Order = shard.NewDater(s.view.plan), retention.Order{Raw: iceberg.Rows{}, Generation: r.Target.Generation}
	return s, nil
}

// Close frees what the search has used.
func (s *Sifter) Close() error { return s.replay.Close() }

// Tap is the tap as the sifter has it, and its retention.
func (s *Sifter) Tap() (control.Tap, tableplan.Retention) { return s.view.Tap, s.view.plan.Retention }

// Settled reports that a later search would find nothing, unless the tap has changed.
func (s *Sifter) Settled() bool { return !s.unsettled }

// each visits some of raw's messages in the order of arrival, until visit returns errEnough.
func (s *Sifter) each(ctx context.Context, part rawPart, visit func(*stream) error) error {
	raw, err := openRaw(ctx, s.Lake.Objects, s.view.metadata[s.view.Tap.Raw()], part)
	if err != nil {
		return err
	}
	defer raw.close()
	for st := raw.first(); st != nil && err == nil; st = raw.first() {
		if err = errors.Join(visit(st), ctx.Err()); err == nil {
			err = raw.advance(st, 0)
		}
	}
	if errors.Is(err, errEnough) {
		return ctx.Err()
	}
	return err
}

var errEnough = errors.New("enough of raw has been read")

// advance visits the messages from a cursor on, and moves it past them. It stops at the first that arrived after a
// time, or that some shard has yet to come to, and returns that one's place in the order of arrival.
func (s *Sifter) advance(ctx context.Context, through *batch.Cursor, until time.Time, visit func(*stream) error) (next int64, err error) {
	if *through == nil {
		*through = batch.Cursor{}
	}
	next = math.MaxInt64
	err = s.each(ctx, rawPart{from: maps.Clone(*through)}, func(st *stream) error {
		if p := &st.head.place; p.LoadedAt > until.UnixMicro() || s.view.handover.Ahead(p.Source) {
			next, s.unsettled = p.Arrival, true
			return errEnough
		}
		(*through)[st.writer] = st.serial + 1
		return visit(st)
	})
	return next, err
}

// verdict is that of a stream's message. It notes the row if it concerns no key.
func (s *Sifter) verdict(ctx context.Context, st *stream) (*record.Verdict, error) {
	v, _, err := s.replay.judge.check(ctx, &st.head)
	if err == nil && len(v.Key) == 0 && v.Kind != record.Truncate && st.head.generation > s.replay.lineage.last {
		s.Notes.Keyless.Add(st.writer, iceberg.Serial(st.serial))
	}
	return v, err
}

func keyHash(key []byte) uint32 { return uint32(xxh3.Hash(key)) }

func (s *Sifter) touches(key []byte) bool { return s.everyKey || s.touched.Contains(keyHash(key)) }

// alone reports whether a message is an event that merge looks up nowhere, so that no other has a bearing on it.
func (s *Sifter) alone(v *record.Verdict) bool {
	return s.eventsApart() && v.Load == 0 && len(v.Parent) == 0
}

// eventsApart reports whether only loads and parents relate the tap's messages to one another.
func (s *Sifter) eventsApart() bool {
	plan := s.view.plan
	return plan.DataKind == tableplan.Event && !plan.DeduplicateAcrossLoads && plan.Deletion == tableplan.Undetectable
}

// drop adds a message to the order.
func (s *Sifter) drop(origin string, serial iceberg.Serial, place *record.Place, quarantined bool) {
	if s.Order.Raw.Add(origin, serial); quarantined {
		s.Order.Refusals = append(s.Order.Refusals, retention.RefusalOf(int64(place.Partition), place.Offset, place.LoadedAt))
	}
}

// finish readies the order, which was found in raw up to a cursor.
func (s *Sifter) finish(through batch.Cursor) {
	s.Order.Through = maps.Clone(through)
	slices.Sort(s.Order.Refusals)
	s.Notes.Keyless.RemoveAll(s.Order.Raw)
	for day, rows := range s.Notes.Dated.Days {
		if rows.RemoveAll(s.Order.Raw); len(rows) == 0 {
			delete(s.Notes.Dated.Days, day)
		}
	}
}

// bare is what a rehearsal needs of a verdict, in memory of its own.
func bare(v *record.Verdict) record.Verdict {
	b := record.Verdict{
		Kind: v.Kind, Load: v.Load, Seq: v.Seq, Parent: bytes.Clone(v.Parent), Version: v.Version, Tombstone: v.Tombstone,
		Key: bytes.Clone(v.Key), Order: bytes.Clone(v.Order), Fingerprint: v.Fingerprint, WholeHash: v.WholeHash, Unchanged: slices.Clone(v.Unchanged),
	}
	if v.Kind == record.Refused {
		b.Refusals = []record.Refusal{{Reason: v.Refusals[0].Reason}}
	}
	return b
}
