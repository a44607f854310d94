package replay

import (
	"cmp"
	"context"
	"iter"
	"reflect"
	"slices"

	"github.com/taplake/taplake/pipeline/data/batch"
	"github.com/taplake/taplake/pipeline/data/checker"
	"github.com/taplake/taplake/pipeline/data/keystate"
	"github.com/taplake/taplake/pipeline/data/record"
	"github.com/taplake/taplake/pipeline/data/row"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
	"github.com/taplake/taplake/sinks/keyindex"
)

// lineage carries deletions across a change of key or of ordering. A tombstone was about the records that
// had its key and that it beat, under the key and the ordering of its day.
//
// So before a round replays raw, trace lets each message compete under every former identity of the tap,
// by merge's own rules, and notes which records were deleted. follow then keeps those out, whichever keys
// they have now, so that they displace no record that lives. Only one that an earlier round has merged is
// deleted from the new tables.
type lineage struct {
	*judge
	*storedLineage
	index   *keyindex.Index
	formers []*former
	// last is the latest generation that had a former identity, or 0.
	last int64
	// rekeyed is the former whose key the serving tables have, or nil if they have the target's.
	rekeyed *former

	key keystate.State
	err error // the first of the index
}

// storedLineage is what a checkpoint keeps of a lineage.
type storedLineage struct {
	Log keyindex.Log `json:"log"`
	// Traced is how far trace has come in raw.
	Traced batch.Cursor `json:"traced"`
}

// identity is all that decides which records are versions of one another, and which of them wins.
type identity struct {
	key, ordering field
	synthetic     *tableplan.SyntheticKey
}

type field struct {
	path []string
	kind row.Kind
	unit string
	// from has the x-fromMessage of each field that it is made of.
	from []string
}

func identityOf(plan *tableplan.Tap) identity {
	of := func(name string) field {
		c := cmp.Or(plan.Main().Column(name), new(tableplan.Column))
		f, paths := field{path: c.Path, kind: c.Kind, unit: c.TemporalFormat}, [][]string{c.Path}
		if name == plan.Main().MergeKey[0] {
			paths = plan.KeyPaths()
		}
		for _, path := range paths {
			f.from = append(f.from, plan.MessageSource(path))
		}
		return f
	}
	return identity{of(plan.Main().MergeKey[0]), of(plan.Main().Ordering), plan.SyntheticKey}
}

func (id identity) sameKey(other identity) bool {
	return reflect.DeepEqual(id.key, other.key) && reflect.DeepEqual(id.synthetic, other.synthetic)
}

// former is an identity that the tap has had, and that the target has not.
type former struct {
	identity
	number             byte
	event, onceOverall bool
	stream             bool // of a database's changes
	// own has the generations that had this identity, and keyed those that had its key.
	own, keyed         map[int64]bool
	sameKey, sameOrder bool                // as the target
	checkers           [2]*checker.Checker // for the tap's own topic, and for an attached one
}

func openLineage(ctx context.Context, j *judge, files keyindex.Files, stored *storedLineage) (*lineage, error) {
	l := &lineage{judge: j, storedLineage: stored}
	target, serving := identityOf(j.target), j.serving.Tap.Generation
	for generation := serving; generation > 0; generation-- {
		plan := j.identityPlan(generation)
		id := identityOf(plan)
		needed := j.target.Deletion == tableplan.Tombstone || plan.Where != nil || generation == serving && !id.sameKey(target)
		if needed && !reflect.DeepEqual(id, target) && l.ownerOf(generation) == nil {
			l.last = max(l.last, generation)
			f, err := l.newFormer(plan)
			if err != nil {
				return nil, err
			}
			if l.formers = append(l.formers, f); generation == serving && !f.sameKey {
				l.rekeyed = f
			}
		}
	}
	l.index, _ = j.Indexes.Open(j.Target.ID+".lineage", "")
	return l, l.index.Restore(ctx, files, stored.Log)
}

// ownerOf is the former identity that a generation had, or nil.
func (l *lineage) ownerOf(generation int64) *former {
	for _, f := range l.formers {
		if f.own[generation] {
			return f
		}
	}
	return nil
}

// newFormer reads no more of a message than its key and its version. What a tombstone is, the target says.
func (l *lineage) newFormer(plan *tableplan.Tap) (*former, error) {
	id, target := identityOf(plan), identityOf(l.target)
	f := &former{
		identity: id, number: byte(len(l.formers)), event: plan.DataKind == tableplan.Event, onceOverall: plan.DeduplicateAcrossLoads,
		own: map[int64]bool{}, keyed: map[int64]bool{}, stream: plan.Decoding.Envelope != "",
		sameKey: id.sameKey(target), sameOrder: reflect.DeepEqual(id.ordering, target.ordering),
	}
	for generation := l.serving.Tap.Generation; generation > 0; generation-- {
		had := identityOf(l.identityPlan(generation))
		f.own[generation], f.keyed[generation] = reflect.DeepEqual(had, id), had.sameKey(id)
	}
	main := *plan.Main()
	main.Columns = slices.DeleteFunc(slices.Clone(main.Columns), func(c tableplan.Column) bool {
		return !slices.Contains([]string{main.MergeKey[0], main.Ordering, main.PartitionDate}, c.Name)
	})
	for _, c := range l.target.Main().Columns { // a mark that its column cannot hold is none
		if rule := l.target.TombstoneRule; rule != nil && c.Origin == tableplan.FromRecord && slices.Equal(c.Path, rule.Path) {
			main.Columns = append(main.Columns, c)
		}
	}
	bare := &tableplan.Tap{
		Schema: []byte(`{}`), Tables: []tableplan.Table{main}, SyntheticKey: plan.SyntheticKey, Fingerprint: plan.Fingerprint, Renames: plan.Renames,
		Deletion: l.target.Deletion, TombstoneRule: l.target.TombstoneRule,
		DataKind: plan.DataKind, Decoding: plan.Decoding, SourceColumns: plan.SourceColumns,
	}
	bare.FromMessage = slices.Clone(plan.FromMessage)
	for _, filled := range l.target.FromMessage {
		if rule := l.target.TombstoneRule; rule != nil && tableplan.HasPrefix(rule.Path, filled.Path) {
			bare.FromMessage = append(bare.FromMessage, filled)
		}
	}
	options := checker.Options{RoundKeys: true}
	for i := range l.plans {
		if then := &l.plans[i]; then.Lenient && reflect.DeepEqual(identityOf(then), id) {
			options.LenientSchema = then.Schema
		}
	}
	for i := range f.checkers {
		options.IgnoreHeaders = i == 1
		program, err := checker.Compile(bare, options)
		if err != nil {
			return nil, err
		}
		f.checkers[i] = l.newChecker(program)
	}
	return f, nil
}

// The kinds of entry in a lineage's index. A message is named by its record.Source, in short.
const (
	keyEntry     = iota // of a former key: its latest record, then its state
	earlierEntry        // of a record: the one before it with that former key, since the last deletion, and its load
	copyEntry           // of an event key in a load: the seq of the copy that was stored
	deletedEntry        // of a record that a tombstone deleted, or beat
	outcomeEntry        // of a message: what became of it in its day
	hitsEntry           // of a tombstone: whether it won, the latest record that it deleted, and its ordering value
	recordEntry         // of a record that was replayed: its stamp if it was merged, its ordering value and its key
	rowEntry            // of a serving row, by its key and loaded_at: its record
	winnerEntry         // of a serving key: the last record that won, for a row that a rebuild has given another time
	excusedEntry        // of a key whose rows an undo or a revert may take away
	buriedEntry         // of a former key that has had a tombstone, in a search for retention
)

// entryFields is the form of every entry: three binaries, of which each kind uses those that it needs.
var entryFields = []row.Field{{Kind: row.Binary}, {Kind: row.Binary}, {Kind: row.Binary}}

func digestOf(kind byte, f *former, name []byte) keyindex.Digest {
	var number byte
	if f != nil {
		number = f.number
	}
	return keyindex.DigestOf(append([]byte{kind, number}, name...))
}

func (l *lineage) get(kind byte, f *former, name []byte) (parts [3][]byte, found bool) {
	stored, err := l.index.Get(digestOf(kind, f, name))
	if l.err = cmp.Or(l.err, err); stored == nil {
		return parts, false
	}
	stored = slices.Clone(stored)
	for i := range parts {
		parts[i] = row.BytesOf(row.At(stored, entryFields, i))
	}
	return parts, true
}

func (l *lineage) put(kind byte, f *former, name []byte, parts [3][]byte) {
	l.Log.Keys++ // at most; it only says when the log is worth writing afresh
	l.index.Put(digestOf(kind, f, name), row.AppendBytes(row.AppendBytes(row.AppendBytes(nil, parts[0]), parts[1]), parts[2]))
}

// each yields a record and those before it with the same former key, each with its load.
func (l *lineage) each(f *former, latest []byte) iter.Seq2[[]byte, int64] {
	return func(yield func([]byte, int64) bool) {
		for source := latest; len(source) > 0; {
			earlier, found := l.get(earlierEntry, f, source)
			if !found || !yield(source, row.LongOf(earlier[1])) {
				return
			}
			source = earlier[0]
		}
	}
}

// trace lets a message compete under each former identity.
func (l *lineage) trace(m *message) error {
	for f, v := range l.formerVerdicts(m) {
		l.compete(f, m, v)
	}
	return l.err
}

// formerVerdicts yields the former identities under which a message competes, each with its verdict.
func (l *lineage) formerVerdicts(m *message) iter.Seq2[*former, *record.Verdict] {
	return func(yield func(*former, *record.Verdict) bool) {
		for _, f := range l.formers {
			var v *record.Verdict
			switch {
			case m.unmatched.key != nil:
				v = l.unmatchedVerdict(m, f.identity)
			case m.place.Topic != l.Target.OwnTopic():
				v = f.checkers[1].Check(&m.Message)
			default:
				v = f.checkers[0].Check(&m.Message)
			}
			if (v.Kind == record.Upsert || v.Kind == record.Delete && f.keyed[m.generation]) && !yield(f, v) {
				return
			}
		}
	}
}

func (l *lineage) compete(f *former, m *message, v *record.Verdict) {
	stored, _ := l.get(keyEntry, f, v.Key)
	latest, source := stored[0], m.place.Append(nil)
	l.key.Decode(stored[1])
	version := keystate.Version{Order: v.Order, Load: m.place.GivenLoad, Seq: v.Seq}
	if f.stream && !f.event {
		version.Order = l.key.Rank(nil, v.Kind, v.Order)
	}
	overtaken := l.key.Overtaken(version)
	var result keystate.Outcome
	switch {
	case v.Kind == record.Delete && f.event:
		result = l.key.EventTombstone(version)
	case v.Kind == record.Delete:
		result = l.key.Tombstone(version)
	case f.event && l.repeats(f, v, version):
		result = keystate.Unchanged
	case f.event:
		result = l.key.Event(version, v.Fingerprint, m.place.Source)
	default:
		result = l.key.Record(version, v.Fingerprint, m.place.Source)
	}
	if f.own[m.generation] {
		l.put(outcomeEntry, nil, source, [3][]byte{{byte(result)}})
		won := v.Kind == record.Delete && result != keystate.Stale
		if v.Kind == record.Delete {
			l.put(hitsEntry, nil, source, [3][]byte{row.AppendBoolean(nil, won), latest, v.Order})
		} else if overtaken || !l.key.Live || f.event && result == keystate.Stale {
			l.put(deletedEntry, nil, source, [3][]byte{})
		}
		// Of the events of a key, a tombstone without an ordering value deletes those of earlier loads even if it loses.
		all, earlier := won || result == keystate.Deleted, f.event && v.Kind == record.Delete && len(v.Order) == 0
		if all || earlier {
			for deleted, load := range l.each(f, latest) {
				if all || load < version.Load {
					l.put(deletedEntry, nil, deleted, [3][]byte{})
				}
			}
		}
		if all {
			latest = nil
		}
	}
	if v.Kind == record.Upsert {
		l.put(earlierEntry, f, source, [3][]byte{latest, row.AppendLong(nil, version.Load)})
		latest = source
	}
	l.put(keyEntry, f, v.Key, [3][]byte{latest, l.key.Encode(nil)})
	if name := row.AppendLong(slices.Clone(v.Key), m.place.LoadedAt); f == l.rekeyed && v.Kind == record.Upsert {
		if _, taken := l.get(rowEntry, nil, name); !taken || result != keystate.Stale {
			l.put(rowEntry, nil, name, [3][]byte{source})
		}
		if result != keystate.Stale {
			l.put(winnerEntry, nil, v.Key, [3][]byte{source})
		}
	}
}

// repeats reports whether merge had a copy of an event already, and kept that one. The key's state is in l.key.
func (l *lineage) repeats(f *former, v *record.Verdict, version keystate.Version) bool {
	if f.onceOverall {
		if l.key.Live && (version.Load != l.key.Load || v.Seq >= l.key.Seq) {
			return true
		} else if l.key.Live {
			l.key.Forget()
		}
		return false
	}
	name := row.AppendLong(slices.Clone(v.Key), v.Load)
	if stored, found := l.get(copyEntry, f, name); v.Load == 0 || found && v.Seq >= row.LongOf(stored[0]) {
		return v.Load != 0
	}
	l.put(copyEntry, f, name, [3][]byte{row.AppendLong(nil, v.Seq)})
	return false
}

// follow emits what a message does in the new generation, given its verdict there.
func (l *lineage) follow(m *message, v record.Verdict, emit func(record.Verdict, batch.Replayed)) error {
	replayed := batch.Replayed{Place: m.place}
	if m.generation > l.last {
		emit(v, replayed)
		return nil
	}
	source, f := m.place.Append(nil), l.ownerOf(m.generation)
	if outcome, found := l.get(outcomeEntry, nil, source); found {
		replayed.Then = keystate.Outcome(outcome[0][0])
	}
	if hits, found := l.get(hitsEntry, nil, source); found {
		l.followTombstone(f, m, v, hits, func(v record.Verdict, hit *batch.Hit) {
			replayed.Hit = hit
			emit(v, replayed)
		})
		return l.err
	}
	if _, deleted := l.get(deletedEntry, nil, source); deleted && v.Kind == record.Skipped {
		v.Key = nil // or it would displace a record that lives
	}
	if v.Kind == record.Upsert {
		stamp := row.AppendLong(row.AppendLong(nil, m.place.GivenLoad), m.place.LoadedAt)
		if _, deleted := l.get(deletedEntry, nil, source); deleted {
			if v.Kind, stamp = record.Beaten, nil; l.target.History == "" {
				v.Rows = nil
			}
		}
		l.put(recordEntry, nil, source, [3][]byte{stamp, v.Order, v.Key})
		replayed.Survivor = f != nil && l.target.Deletion == tableplan.Tombstone
	}
	emit(v, replayed)
	return l.err
}

// followTombstone emits a tombstone for each record that it deleted, so that the record's key remembers it.
func (l *lineage) followTombstone(f *former, m *message, v record.Verdict, hits [3][]byte, emit func(record.Verdict, *batch.Hit)) {
	won, order := row.DecodeValue(hits[0], &row.Field{Kind: row.Boolean}).(bool), v.Order
	if f.sameOrder {
		order = hits[2]
	}
	out, emitted := record.Verdict{Kind: record.Delete, Load: v.Load, Seq: v.Seq}, false
	if !won {
		hits[1] = nil
	}
	for source := range l.each(f, hits[1]) {
		if replayed, found := l.get(recordEntry, nil, source); found {
			hit := &batch.Hit{Source: record.SourceOf(source), Order: replayed[1], Further: emitted}
			if stamp := replayed[0]; len(stamp) > 0 {
				hit.Load, hit.LoadedAt = row.LongOf(stamp), row.LongOf(stamp[len(stamp)/2:])
			}
			out.Key, out.Order = replayed[2], order
			emit(out, hit)
			out.Load, emitted = 0, true // its load counts the message once
		}
	}
	switch {
	case emitted:
	case won && v.Kind == record.Delete && (f.sameKey || len(m.Value) > 0): // its own key means something now too
		emit(v, &batch.Hit{Source: m.place.Source})
	default:
		out.Kind, out.Key = record.Beaten, noKey
		emit(out, nil)
	}
}

// No record has one of these as its key, since keys are UTF-8.
var noKey, everyEvent = []byte{0xff}, []byte{0xfe}

// groupBefore names the group in which a serving row is compared with the new tables: that of its
// record's new key. Events with one key may get many new ones, so then all that still land are one group.
func (l *lineage) groupBefore(key []byte, loadedAt int64) ([]byte, error) {
	if l.rekeyed == nil {
		return key, nil
	}
	stored, found := l.get(rowEntry, nil, row.AppendLong(slices.Clone(key), loadedAt))
	if !found {
		stored, _ = l.get(winnerEntry, nil, key)
	}
	replayed, found := l.get(recordEntry, nil, stored[0])
	if !found {
		return noKey, l.err
	}
	return l.groupAfter(replayed[2], loadedAt)
}

func (l *lineage) groupAfter(key []byte, _ int64) ([]byte, error) {
	if l.rekeyed != nil && l.rekeyed.event {
		return everyEvent, nil
	}
	return key, nil
}
