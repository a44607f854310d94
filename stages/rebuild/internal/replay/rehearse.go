package replay

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/data/batch"
	"github.com/taplake/taplake/pipeline/data/record"
	"github.com/taplake/taplake/pipeline/data/sources"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
	"github.com/taplake/taplake/sinks/iceberg"
	"github.com/taplake/taplake/sinks/shard"
	"github.com/taplake/taplake/stages/rebuild/internal/needless"
)

// rehearsing is the last step of a search: it makes raw's rows the messages of keys and the scenes of scripts.
type rehearsing struct {
	*Sifter
	chooser needless.Chooser
	// wanted has the rows to read, and expired those whose days have gone.
	wanted, expired iceberg.Rows
	thin            func([]*needless.Message) ([]*needless.Message, error)
	// due has the deletions by absence that are yet to be in the scripts, in their order.
	due []deletion
	// doubts has one for each undo that is in force or was until lately, and covers that undo's messages.
	doubts []needless.Doubt
	covers []sources.Set
	// rejudged is the latest generation that has lately judged the messages before it anew, or 0.
	rejudged int64
	// givable has the loads that an undo may have given to messages which named none. No end in raw tells of them, so
	// their first messages must.
	givable map[int64]bool
}

// The scripts are that of the serving tables and, if undos have a bearing on scenes, two more.
const (
	servingScript = iota
	fullestScript // with all the deletions that a revert may bring, and the places that raw has
	barestScript  // without any that it may take away
)

// inScripts says which of them have a scene.
type inScripts [barestScript + 1]bool

// The doubts that are no undo's.
const (
	letIn           needless.Doubt = math.MinInt32 + iota // by a rebuild, only lately
	judgedOtherwise                                       // by today's plan
)

// deletion is a full load that deletes what it lacks.
type deletion struct {
	control.Load
	in inScripts
}

func (d deletion) at() int64 { return max(d.EndedAt, d.ConfirmedAt) }

// newRehearsing takes for lately what is after a time.
func (s *Sifter) newRehearsing(ctx context.Context, lately time.Time) (*rehearsing, error) {
	r := &rehearsing{Sifter: s, chooser: needless.Chooser{Rehearsal: shard.NewRehearsal(s.view.plan)}, givable: map[int64]bool{}}
	scripts := 1
	for i, u := range s.replay.undone.undos {
		doubt := needless.Doubt(i + 1)
		if !u.InForce {
			if u.RevertedAt <= lately.UnixMilli() {
				continue
			}
			doubt, s.unsettled = -doubt, true
		}
		if r.doubts, r.covers = append(r.doubts, doubt), append(r.covers, u.Cover.Messages); u.Selector.Keys == 0 {
			scripts = len(inScripts{})
		}
	}
	for _, swapped := range s.replay.judge.swapped {
		if (swapped.Cause != control.CauseAutomatic || swapped.Replay) && swapped.UpdatedAt > lately.UnixMilli() {
			r.rejudged, s.unsettled = swapped.Generation, true
		}
	}
	for id := range s.replay.undone.cut {
		at, _ := slices.BinarySearchFunc(s.view.loads, id, func(l control.Load, id int64) int { return cmp.Compare(id, l.ID) })
		for _, l := range s.view.loads[at:min(at+2, len(s.view.loads))] {
			if r.givable[l.ID] = l.State == control.LoadOpen; l.ID < id {
				break
			}
		}
	}
	for range scripts {
		script, err := shard.NewScript(s.view.loads)
		if err != nil {
			return nil, err
		}
		r.chooser.Scripts = append(r.chooser.Scripts, script)
	}
	return r, r.listDeletions(ctx)
}

func (r *rehearsing) listDeletions(ctx context.Context) error {
	for _, l := range slices.Backward(r.view.loads) {
		if r.view.plan.Deletion == tableplan.ByAbsence && l.Full && (l.State == control.LoadDone || l.State == control.LoadHeld && l.ConfirmedAt > 0) {
			r.due = append(r.due, deletion{l, inScripts{true, true, !r.replay.undone.doubted[l.ID]}})
		}
	}
	if r.view.plan.Deletion == tableplan.ByAbsence && len(r.chooser.Scripts) > 1 {
		endings, err := r.Lake.DB.Undos.Endings(ctx, r.view.Tap.ID)
		if err != nil {
			return err
		}
		for _, e := range endings {
			if e.ConfirmedAt = 0; e.Ruling == control.RuledConfirmed {
				e.ConfirmedAt = e.RuledAt
			}
			if e.Full && e.State != control.LoadShort && e.Ruling != control.RuledDismissed {
				r.due = append(r.due, deletion{e.Load, inScripts{fullestScript: true}})
			}
		}
	}
	slices.SortStableFunc(r.due, func(a, b deletion) int { return cmp.Compare(a.at(), b.at()) })
	return nil
}

// run reads the wanted rows, which are before a cursor, and gives choose the messages of each touched key.
func (r *rehearsing) run(ctx context.Context, limit batch.Cursor, choose func(messages []*needless.Message, scene int) error) (err error) {
	if err := r.trace(ctx); err != nil {
		return err
	}
	groups, err := needless.NewGroups(r.Dir, r.wanted.Len())
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, groups.Close()) }()
	groups.Thin = r.thin
	part, undone := rawPart{limit: limit, only: r.wanted}, &r.replay.undone
	if undone.LatestLoad = 0; len(undone.cut) > 0 { // to mend one place takes all those before it
		part.only = nil
	}
	var truncates []record.Source
	loads := slices.Clone(r.due)
	err = r.each(ctx, part, func(st *stream) error {
		m, latest := &st.head, undone.LatestLoad
		base := needless.Message{Origin: st.writer, Serial: iceberg.Serial(st.serial), GivenLoad: m.place.GivenLoad, AbsentBefore: m.place.AbsentBefore}
		if !undone.out.Has(m.place.Source) {
			undone.mend(m, r.view.Tap)
		}
		if err := r.deleteUpTo(m.place.Arrival); err != nil || !r.wanted.Has(base.Origin, base.Serial) {
			return err
		}
		base.Pinned = st.foreign() || undone.LatestLoad > latest && r.givable[undone.LatestLoad] && r.expired == nil
		v, err := r.verdict(ctx, st)
		if err != nil {
			return err
		}
		if v.Kind == record.Truncate {
			truncates = append(truncates, m.place.Source)
			r.truncate(m, v)
			return nil
		}
		return r.add(ctx, groups, m, v, base)
	})
	if err = cmp.Or(err, r.deleteUpTo(math.MaxInt64)); err != nil {
		return err
	}
	err = groups.Each(func(messages []*needless.Message) error {
		return cmp.Or(ctx.Err(), choose(messages, r.chooser.Scripts[0].Scene()))
	})
	if r.Relied.Messages.Len() > 0 || r.expired == nil && len(r.Order.Raw) > 0 {
		for _, source := range truncates {
			r.Relied.Messages.Add(source)
		}
		for _, l := range loads {
			if l.in[servingScript] {
				r.Relied.Loads[l.ID] = true
			}
		}
	}
	return err
}

// trace has the lineage look over the messages from before a change of key or ordering.
func (r *rehearsing) trace(ctx context.Context) error {
	l := r.replay.lineage
	if l.last == 0 {
		return nil
	}
	return r.each(ctx, rawPart{}, func(st *stream) error {
		m := &st.head
		if m.generation > l.last {
			return errEnough
		}
		if err := cmp.Or(r.replay.traceUnlessUndone(ctx, m), l.readAsLast(ctx, m)); err != nil {
			return err
		}
		for f, v := range l.formerVerdicts(m) {
			if v.Kind == record.Delete {
				l.put(buriedEntry, f, v.Key, [3][]byte{})
			}
		}
		return l.index.Shrink()
	})
}

// entangled reports whether a message had a key that has had a tombstone, before the tap's key or ordering changed.
// The lineage then needs it for what becomes of other keys.
func (r *rehearsing) entangled(ctx context.Context, m *message) (bool, error) {
	l := r.replay.lineage
	if m.generation > l.last {
		return false, nil
	}
	if err := l.readAsLast(ctx, m); err != nil {
		return false, err
	}
	for f, v := range l.formerVerdicts(m) {
		if _, buried := l.get(buriedEntry, f, v.Key); buried {
			return true, l.err
		}
	}
	return false, l.err
}

func isTombstone(v *record.Verdict) bool { return v.Kind == record.Delete || v.Tombstone }

// deleteUpTo adds the scenes of the loads that deleted before a place in the order of arrival.
func (r *rehearsing) deleteUpTo(arrival int64) error {
	for ; len(r.due) > 0 && r.due[0].at() <= arrival; r.due = r.due[1:] {
		for i, script := range r.chooser.Scripts {
			if !r.due[0].in[i] {
				script.Pause()
			} else if err := script.Delete(r.due[0].Load); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *rehearsing) truncate(m *message, v *record.Verdict) {
	doubts := r.doubtsOf(m)
	in := inScripts{!slices.ContainsFunc(doubts, func(d needless.Doubt) bool { return d > 0 }), true, len(doubts) == 0}
	for i, script := range r.chooser.Scripts {
		if in[i] {
			script.Truncate(bytes.Clone(v.Order), m.place)
		} else {
			script.Pause()
		}
	}
}

func (r *rehearsing) doubtsOf(m *message) (doubts []needless.Doubt) {
	for i, cover := range r.covers {
		if cover.Has(m.place.Source) {
			doubts = append(doubts, r.doubts[i])
		}
	}
	return doubts
}

// add gives the touched keys what a message is to them.
func (r *rehearsing) add(ctx context.Context, groups *needless.Groups, m *message, v *record.Verdict, base needless.Message) error {
	if m.generation > r.replay.lineage.last && (len(v.Key) == 0 || !r.touches(v.Key)) || r.alone(v) {
		return nil
	}
	verdict := bare(v)
	base.Doubts, base.Expired, base.Quarantined = r.doubtsOf(m), r.expired.Has(base.Origin, base.Serial), len(v.Refusals) > 0
	if r.expired == nil {
		if err := r.doubt(ctx, m, &verdict, &base); err != nil {
			return err
		}
	}
	entangled, err := r.entangled(ctx, m)
	if err != nil {
		return err
	}
	base.Pinned = base.Pinned || entangled && (r.expired == nil || isTombstone(&verdict))
	followed := r.replay.lineage.follow(m, verdict, func(v record.Verdict, replayed batch.Replayed) {
		if err == nil && len(v.Key) > 0 && !bytes.Equal(v.Key, noKey) && r.touches(v.Key) {
			message := base
			message.Cue = shard.Cue{Verdict: v, Replayed: replayed, Scene: r.chooser.Scripts[0].Scene()}
			err = groups.Add(&message)
		}
	})
	if m.generation <= r.replay.lineage.last && err == nil {
		err = r.replay.lineage.index.Shrink()
	}
	return cmp.Or(err, followed)
}

// doubt notes that a message with a verdict may count for nothing in a rebuild under today's rules, or did until lately.
// Those that an undo covers stay for its revert, and one that has just been let in has not been superseded for long.
func (r *rehearsing) doubt(ctx context.Context, m *message, v *record.Verdict, base *needless.Message) error {
	j, came := r.replay.judge, cmp.Or(m.plan, 1)
	if base.Pinned = base.Pinned || len(base.Doubts) > 0; m.unmatched.key != nil || v.Kind == record.Refused {
		return nil
	}
	if then := j.plan(came); then.Lenient != j.target.Lenient || !bytes.Equal(then.Schema, j.target.Schema) {
		today, err := j.checkBy(m, j.Target.PlanVersion, false)
		if err != nil {
			return err
		}
		if today.Kind != v.Kind || !bytes.Equal(today.Key, v.Key) || !bytes.Equal(today.Order, v.Order) {
			base.Doubts = append(base.Doubts, judgedOtherwise)
		}
	}
	if m.generation >= r.rejudged {
		return nil
	}
	if err := j.readAs(ctx, m, m.generation, came); err != nil {
		return err
	}
	first, err := j.checkBy(m, came, false)
	if err == nil && first.Kind == record.Refused {
		base.Doubts, base.Pinned = append(base.Doubts, letIn), true
	}
	return err
}

// settle drops some of a key's messages, and returns the others. With relied, no undo may take any of those.
func (r *rehearsing) settle(messages []*needless.Message, dropped []bool, relied bool) (kept []*needless.Message) {
	for i, m := range messages {
		place := &m.Cue.Replayed.Place
		if relied && m.Cue.Verdict.Load == 0 && place.GivenLoad > 0 {
			r.Relied.Loads[place.GivenLoad] = true
		}
		if dropped[i] {
			r.drop(m.Origin, m.Serial, place, m.Quarantined)
		} else if kept = append(kept, m); relied {
			r.Relied.Messages.Add(place.Source)
		}
	}
	return kept
}
