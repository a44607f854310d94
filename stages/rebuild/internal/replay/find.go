package replay

import (
	"cmp"
	"context"
	"crypto/sha256"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/data/record"
	"github.com/taplake/taplake/pipeline/data/row"
	"github.com/taplake/taplake/pipeline/runtime/writers"
	"github.com/taplake/taplake/sinks/iceberg"
	"github.com/taplake/taplake/sinks/iceberg/scan"
	"github.com/taplake/taplake/sinks/tables"
)

// KeyDigest stands for a key in an undo's selector.
func KeyDigest(undoID string, key []byte) [sha256.Size]byte {
	var room [128]byte
	return sha256.Sum256(append(append(room[:0], undoID...), key...))
}

// Passed reports whether a tap has merged every message within a bound that it ever will.
func Passed(tap control.Tap, committed func(partition int) int64, b control.Bound) bool {
	for partition, end := range b.Ends {
		if tap.Incarnation == b.Incarnation && committed(partition) < end {
			return false
		}
	}
	return true
}

// Find searches raw for the messages of an undo. It also reports whether raw has all that are within its bound.
func Find(ctx context.Context, lake *iceberg.Lake, registry *writers.Registry, u *control.Undo) (_ control.Cover, whole bool, err error) {
	r := &Replay{Config: Config{Lake: lake, Registry: registry, Rebuild: control.Rebuild{Cause: control.CauseAutomatic}, Target: control.Tap{ID: u.TapID}}}
	v, err := r.view(ctx, math.MaxInt64)
	if err != nil {
		return control.Cover{}, false, err
	}
	r.Target = v.Tap
	s := &search{Undo: u, cover: control.Cover{Earliest: math.MaxInt64, Position: v.handover.Position, Loads: map[int64]*control.Cut{}}}
	if s.judge, err = newJudge(ctx, r.Config, v); err != nil {
		return control.Cover{}, false, err
	}
	err = s.run(ctx)
	return s.cover, Passed(v.Tap, func(partition int) int64 { return v.handover.Offsets[partition] }, u.Bound), err
}

// search is one reading of raw for an undo.
type search struct {
	*control.Undo
	// judge checks as the serving tables have it, under the serving plan.
	judge *judge
	cover control.Cover

	digests map[[sha256.Size]byte]bool
	sameKey map[int64]bool // by generation, whether its key is today's
	keys    []uint64       // a hash for each message that was found
}

// spanned is the columns by whose bounds a search passes over files.
var spanned = [...]string{"partition", "offset", "timestamp", "loaded_at", "load"}

func spanOf(f scan.File, column string) scan.Span { return f.Spans[slices.Index(spanned[:], column)] }

func (s *search) run(ctx context.Context) error {
	s.digests, s.sameKey = map[[sha256.Size]byte]bool{}, map[int64]bool{}
	for _, digest := range s.Selector.Digests {
		s.digests[[sha256.Size]byte(digest)] = true
	}
	v := s.judge.serving
	table, err := scan.Load(ctx, s.judge.Lake.Objects, v.metadata[v.Tap.Raw()])
	if err != nil {
		return err
	}
	var columns []row.Field
	for _, name := range spanned {
		columns = append(columns, tables.RawFields[row.Index(tables.RawFields, name)])
	}
	files, err := table.Plan(ctx, columns...)
	if err != nil {
		return err
	}
	if err := s.each(ctx, files, s.mayHave, s.Selector.Keys > 0, s.consider); err != nil {
		return err
	}
	slices.Sort(s.keys)
	s.cover.Keys = int64(len(slices.Compact(s.keys)))
	return s.findKeptEnds(ctx, files)
}

// each visits the messages of some files, in no set order. They have keys and values only if whole.
func (s *search) each(ctx context.Context, files []scan.File, wanted func(scan.File) bool, whole bool, visit func(context.Context, *message, []byte) error) error {
	fields := append([]row.Field{tables.RawFields[row.Index(tables.RawFields, "merge_key")]}, rawFields...)
	if !whole {
		fields[row.Index(fields, "key")], fields[row.Index(fields, "value")] = row.Field{}, row.Field{} // no file has such a column
	}
	files = slices.DeleteFunc(slices.Clone(files), func(f scan.File) bool { return !wanted(f) })
	rows := scan.Read(ctx, s.judge.Lake.Objects, files, fields)
	defer rows.Close()
	for m := new(message); rows.Next(); {
		mergeKey, data := row.Cut(rows.Row(), &fields[0])
		if m.decode(data); m.generation == 0 {
			name, _ := iceberg.ParseFileName(rows.File().Location)
			m.generation = control.GenerationOf(name.Writer)
		}
		if err := visit(ctx, m, row.BytesOf(mergeKey)); err != nil {
			return err
		}
	}
	return rows.Err()
}

func (s *search) mayHave(f scan.File) bool {
	meets := func(column string, from, to int64) bool {
		return spanOf(f, column).Least <= to && from <= spanOf(f, column).Greatest
	}
	if between := s.Selector.Between; between != nil {
		return meets("timestamp", between[0], between[1]) || meets("loaded_at", between[0], between[1])
	}
	return s.Selector.Keys > 0 || slices.ContainsFunc(s.Selector.Loads, spanOf(f, "load").Has) ||
		slices.ContainsFunc(s.Selector.Offsets, func(r control.OffsetRange) bool {
			return spanOf(f, "partition").Has(int64(r.Partition)) && meets("offset", r.From, r.To)
		})
}

// consider adds a message to the cover if the undo picks it.
func (s *search) consider(ctx context.Context, m *message, key []byte) (err error) {
	p := &m.place
	if p.Incarnation > s.Bound.Incarnation || p.Incarnation == s.Bound.Incarnation && p.Offset >= s.Bound.Ends[p.Partition] {
		return nil
	}
	if s.Selector.Keys > 0 {
		if key, err = s.keyOf(ctx, m, key); err != nil || !s.digests[KeyDigest(s.ID, key)] {
			return err
		}
	} else if !s.picks(m) {
		if slices.Contains(s.Selector.Loads, p.GivenLoad) {
			s.cover.Unnamed++
		}
		return nil
	}
	s.cover.Messages.Add(p.Source)
	if s.cover.Earliest = min(s.cover.Earliest, p.LoadedAt); len(key) > 0 {
		s.keys = append(s.keys, xxh3.Hash(key))
	}
	named, ends := m.namesLoad(s.judge.Target)
	if !named || s.Selector.Keys > 0 {
		return nil
	}
	cut := s.cover.Loads[p.GivenLoad]
	if cut == nil {
		cut = &control.Cut{Ends: map[int64]bool{}}
		s.cover.Loads[p.GivenLoad] = cut
	}
	if ends {
		cut.Ends[p.Arrival], cut.Ending = true, cut.Ending || s.awaited(p.Source)
	} else {
		cut.Records, cut.First, cut.Last = cut.Records+1, min(cmp.Or(cut.First, p.Arrival), p.Arrival), max(cut.Last, p.Arrival)
	}
	return nil
}

func (s *search) picks(m *message) bool {
	p := &m.place
	if between := s.Selector.Between; between != nil {
		return between[0] <= m.sentAt() && m.sentAt() <= between[1]
	}
	if slices.Contains(s.Selector.Loads, p.GivenLoad) {
		named, _ := m.namesLoad(s.judge.Target) // one that was only given the load may be another producer's
		return named
	}
	return slices.ContainsFunc(s.Selector.Offsets, func(r control.OffsetRange) bool {
		return r.Incarnation == p.Incarnation && r.Partition == p.Partition && r.From <= p.Offset && p.Offset <= r.To
	})
}

// keyOf is a message's key under today's plan, given the one of its day. A tombstone from before a change of key has
// none, since it may have deleted the records of other keys too.
func (s *search) keyOf(ctx context.Context, m *message, ofItsDay []byte) ([]byte, error) {
	j := s.judge
	same, known := s.sameKey[m.generation]
	if !known {
		same = identityOf(j.identityPlan(m.generation)).sameKey(identityOf(j.target))
		s.sameKey[m.generation] = same
	}
	if same && len(ofItsDay) > 0 {
		return ofItsDay, nil
	}
	v, err := s.check(ctx, m)
	if err != nil || v.Damaged() || !same && (v.Kind == record.Delete || v.Tombstone) {
		return nil, err
	}
	return v.Key, nil
}

func (s *search) check(ctx context.Context, m *message) (*record.Verdict, error) {
	m.plan = cmp.Or(m.plan, s.judge.Target.PlanVersion) // which spares the search the evidence
	v, _, err := s.judge.check(ctx, m)
	return v, err
}

// namesLoad reports whether a message named its load itself, and whether it is that load's end.
func (m *message) namesLoad(tap control.Tap) (named, ends bool) {
	if m.place.Topic != tap.OwnTopic() {
		return false, false
	}
	for _, h := range m.Headers {
		switch h.Key {
		case record.HeaderLoad:
			load, err := strconv.ParseUint(string(h.Value), 10, 63)
			named = err == nil && load > 0
		case record.HeaderOp:
			ends = string(h.Value) == record.OpLoadEnd
		}
	}
	return named, named && ends
}

// sentAt is a message's Kafka timestamp in microseconds. If it has none, or one from a clock that must be wrong, it is when merge took it.
func (m *message) sentAt() int64 {
	if at := m.Timestamp * 1000; at > 0 && at <= m.place.LoadedAt+time.Hour.Microseconds() {
		return at
	}
	return m.place.LoadedAt
}
