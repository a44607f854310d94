package shard

import (
	"context"
	"encoding/binary"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/data/batch"
	"github.com/taplake/taplake/pipeline/data/keystate"
	logposition "github.com/taplake/taplake/pipeline/data/position"
	"github.com/taplake/taplake/pipeline/data/record"
	"github.com/taplake/taplake/pipeline/data/row"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
	"github.com/taplake/taplake/sinks/keyindex"
)

// Rehearsal finds what a rebuild would make of some of one key's messages, and writes nothing.
//
// Retention asks it whether a key can do without a message. No list of the cases in which it can would stay right as
// merge's rules grow, so a rehearsal runs the merger itself, with indexes in memory and a writer that has no tables.
// Only what a shard does to all its keys at once is done here for the one.
type Rehearsal struct {
	merger merger
	stored storedKeys
	load   load // counts what nobody reads

	script  *Script
	scene   int
	key     []byte
	cues    []Cue
	digest  keyindex.Digest
	events  doomed // whose waiting ones stand for the rows
	row     values // of a key with one row, if it is live
	inHand  values // of the message that is being merged, or nil
	trace   []byte // what history and quarantine have been given
	needs   []int
	record  batch.Record
	item    item
	scratch []byte
}

// Cue is a message as a rebuild gives it to its shard, but for its rows.
type Cue struct {
	Verdict  record.Verdict
	Replayed batch.Replayed
	// Scene is that of the Script in which it came, and ID is above those of its key's earlier cues.
	Scene, ID int
}

// Performance is what a rehearsal has come to.
type Performance struct {
	// Outcome is equal for two performances that leave the same rows, and the same state for later messages to meet.
	Outcome xxh3.Uint128
	// Needs has the IDs of the cues whose values are in those rows or in history, and Events those of the events' rows.
	Needs, Events []int
}

// NewRehearsal makes a rehearsal under a plan.
func NewRehearsal(plan *tableplan.Tap) *Rehearsal {
	r := new(Rehearsal)
	m := &r.merger
	m.plan, m.progress, m.keys = plan, new(control.Progress), keys{storedKeys: &r.stored, index: keyindex.NewScratch()}
	m.writer = &writer{plan: plan, latest: plan, layout: []int{-1}, rows: new(int64), keys: &m.keys, doomed: map[keyindex.Digest]*doomed{}}
	if plan.History != "" {
		m.writer.history = &history{plan: plan, index: keyindex.NewScratch(), log: new(keyindex.Log), latest: new(int64), rehearsed: r.noteHistory}
	}
	return r
}

// Play merges cues of a key, in their order, and goes on to the end of a scene.
func (r *Rehearsal) Play(ctx context.Context, script *Script, key []byte, cues []Cue, scene int) (Performance, error) {
	w := r.merger.writer
	if r.merger.keys.index.Clear(); w.history != nil {
		w.history.index.Clear()
	}
	r.script, r.scene, r.stored, r.key, r.digest = script, 0, storedKeys{}, key, keyindex.DigestOf(key)
	r.cues, r.events, r.row, r.trace, r.needs = cues, doomed{}, nil, r.trace[:0], nil
	clear(w.doomed)
	w.doomed[r.digest] = &r.events
	for i := range cues {
		if err := r.advance(ctx, cues[i].Scene); err != nil {
			return Performance{}, err
		}
		if err := r.take(ctx, &cues[i]); err != nil {
			return Performance{}, err
		}
	}
	if err := r.advance(ctx, scene); err != nil {
		return Performance{}, err
	}
	return r.performance()
}

// Entries lists the entries that the last Play has left in the key index.
func (r *Rehearsal) Entries() (digests []keyindex.Digest) {
	_ = r.merger.keys.index.Each(func(digest keyindex.Digest, _ []byte) error { // memory does not fail
		digests = append(digests, digest)
		return nil
	})
	return digests
}

// state recalls the key. A scratch index does not fail.
func (r *Rehearsal) state() *keystate.State {
	_ = r.merger.keys.recall(&r.merger.key, r.digest)
	return &r.merger.key.State
}

// advance goes on to a scene. Those on the way can do nothing to a key without rows but make it lapse.
func (r *Rehearsal) advance(ctx context.Context, scene int) (err error) {
	for r.inHand = nil; r.scene < scene && err == nil && (r.state().Live || len(r.events.waiting) > 0); {
		r.scene++
		switch now := &r.script.scenes[r.scene]; {
		case now.deleting != nil:
			err = r.deleteIfAbsent(ctx, now.deleting)
		case now.truncate != nil:
			r.stored.Truncated = now.keys.Truncated
			err = r.truncate(ctx, now.truncate)
		}
		r.stored = r.script.scenes[r.scene].keys
	}
	r.scene, r.stored = scene, r.script.scenes[scene].keys
	return err
}

func (r *Rehearsal) deleteIfAbsent(ctx context.Context, l *load) error {
	err := r.merger.revise(ctx, r.digest, l)
	if k := r.state(); k.Live && k.Outlived() < l.ID {
		r.merger.deleteRows(&r.merger.key, l, l.ID)
	}
	return err
}

func (r *Rehearsal) truncate(ctx context.Context, it *item) error {
	m := &r.merger
	if m.plan.DataKind != tableplan.Event {
		return m.truncateKey(ctx, it, r.key, &r.load)
	}
	had := len(r.events.waiting)
	r.events.waiting = slices.DeleteFunc(r.events.waiting, func(e waitingEvent) bool {
		at, _ := slices.BinarySearchFunc(r.cues, cueOf(e), func(c Cue, id int) int { return c.ID - id })
		return logposition.Covers(it.Order, r.cues[at].Verdict.Order)
	})
	if len(r.events.waiting) == had {
		return nil
	}
	if h := m.writer.history; h != nil {
		h.noteEventsGone(it, r.key)
	}
	return m.forgetEvents(ctx, it, r.key)
}

// cueOf is the ID of an event's cue, which is all that its row has.
func cueOf(e waitingEvent) int {
	_, data, _ := record.NextRow(e.rows)
	return int(binary.BigEndian.Uint64(data))
}

// take is Shard.take for a cue, and merger.complete for the origins of its values.
func (r *Rehearsal) take(ctx context.Context, c *Cue) error {
	m, it := &r.merger, &r.item
	r.record.Verdict = c.Verdict
	*it = item{Record: &r.record, Replayed: c.Replayed, digest: r.digest}
	var id [8]byte
	binary.BigEndian.PutUint64(id[:], uint64(c.ID))
	r.scratch = record.AppendRow(r.scratch[:0], 0, id[:])
	it.Key, it.Rows, r.inHand = r.key, r.scratch, values{{cue: c.ID}}
	if it.Kind == record.Skipped || m.plan.Where.LeftOutOf(it.Unchanged) {
		if admitted, err := m.admit(it, true); !admitted {
			return err
		}
	}
	if len(it.Refusals) > 0 {
		r.trace, r.needs = append(r.trace, id[:]...), append(r.needs, c.ID)
	}
	if m.plan.DataKind == tableplan.Event {
		return m.take(ctx, it, &r.load)
	}
	var lacking [][]string
	if k := r.state(); it.Kind == record.Upsert && k.Live && !m.keys.truncates(it.Order) {
		lacking, r.inHand = k.Lacks(it.Order, it.Unchanged), r.inHand.with(r.row, k.Supplies(it.Order, it.Unchanged))
	}
	if err := m.take(ctx, it, &r.load); err != nil {
		return err
	}
	switch k := r.state(); {
	case !k.Live:
	case it.Kind == record.Upsert && *k.Target() == it.Source:
		r.row = r.inHand
	case len(lacking) > 0:
		r.row = r.row.with(r.inHand, lacking)
		r.inHand, it.GivenLoad = r.row, k.Load
		if k.Amend(it.Order, lacking); m.writer.history != nil {
			m.writer.history.noteAmended(it)
		}
		r.row = r.row.stampedBy(c.ID)
		return m.remember(ctx)
	}
	return nil
}

// noteHistory is told of each row of history.
func (r *Rehearsal) noteHistory(c change) {
	r.trace = appendLongs(r.inHand.append(r.trace), int64(r.scene), c.load)
	r.trace = row.AppendBoolean(row.AppendBoolean(r.trace, c.deleted), c.late)
	r.needs = r.inHand.cues(r.needs)
}

func (r *Rehearsal) performance() (p Performance, err error) {
	b := r.trace
	for _, e := range r.events.waiting {
		p.Events, b = append(p.Events, cueOf(e)), append(b, e.rows...)
	}
	if r.merger.plan.DataKind == tableplan.Event {
		b, err = r.appendCopies(b)
	}
	k := r.state()
	if p.Needs = append(r.needs, p.Events...); k.Live {
		p.Needs, b = r.row.cues(p.Needs), r.row.append(b)
	}
	r.blur(k)
	r.trace = k.Encode(b)
	p.Outcome = xxh3.Hash128(r.trace)
	return p, err
}

// appendCopies appends a sum of the entries by which a load's repeats of an event are known.
func (r *Rehearsal) appendCopies(b []byte) ([]byte, error) {
	var sum uint64
	copied := &r.merger.copy
	err := r.merger.keys.index.Each(func(digest keyindex.Digest, value []byte) error {
		if copied.Decode(value); digest != r.digest && len(copied.Order) == 0 { // the others matter only while they have rows
			sum += xxh3.HashSeed(value, binary.BigEndian.Uint64(digest[:]))
		}
		return nil
	})
	return binary.BigEndian.AppendUint64(b, sum), err
}

// blur takes out of the key's state what decides nothing under the plan.
func (r *Rehearsal) blur(k *keystate.State) {
	plan := r.merger.plan
	if watched := r.script.Watched; plan.Deletion != tableplan.ByAbsence && (watched == 0 || k.Seen < watched) {
		k.BlurLoads()
	}
	if plan.DataKind == tableplan.Event {
		return
	}
	if plan.Where == nil { // which asks whether the tap has ever had the key
		if k.BlurRecord(); !k.Live && r.merger.keys.truncates(k.Order) {
			k.BlurWinner()
		}
	}
	if plan.Decoding.Envelope != "" {
		k.BlurRounds()
	}
}
