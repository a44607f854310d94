package replay

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
	"github.com/taplake/taplake/sinks/shard"
)

// The rebuild of an undo or a revert starts from each load's ending as it was first decided, and changes it in three ways.
//
//   - A load whose end is undone has not ended, unless it has another (spares.go).
//   - One that has lost records is short, so that it deletes nothing: it no longer shows all that its source had.
//   - One that was measured against such a load is measured again, unless an operator has ruled on it.
//
// A load that ended while an undo was in force was decided without that undo's messages already.

// loads lists the serving generation's loads that changed after a commit, latest first, as the new one is to have them.
func (u *undone) loads(ctx context.Context, tx control.Store, v *View, after int64) ([]control.Load, error) {
	if u.own == nil {
		return tx.Loads.List(ctx, v.Tap, control.LoadFilter{ChangedAfter: after})
	}
	serving, err := tx.Loads.List(ctx, v.Tap, control.LoadFilter{})
	if err != nil {
		return nil, err
	}
	endings, err := firstEndings(ctx, tx, v.Tap, serving)
	if err != nil {
		return nil, err
	}
	d := &redecision{undone: u, plan: v.plan, voided: map[int64]int64{}, sizes: map[ending]*shard.Size{}}
	for _, l := range slices.Backward(serving) {
		if l.State == control.LoadOpen && !u.cut[l.ID] { // a cut one is made known by the messages that it has left
			d.loads = append(d.loads, l)
		}
	}
	if endings, err = u.withSpares(endings, v.plan); err != nil {
		return nil, err
	}
	u.endings = nil
	for _, e := range endings {
		if err := d.decide(e); err != nil {
			return nil, err
		}
		if u.doubted[e.ID] {
			u.endings = append(u.endings, e)
		}
	}
	u.excusedFrom = d.excuses(serving)
	slices.Reverse(d.loads)
	return slices.DeleteFunc(d.loads, func(l control.Load) bool { return after > 0 && l.CommitSeq <= after }), nil
}

// ending names one end of a load. The same number may be sent again, and end again.
type ending struct{ load, at int64 }

// firstEndings has every ending as it was first decided, in their order, with what operators have ruled since.
func firstEndings(ctx context.Context, tx control.Store, tap control.Tap, serving []control.Load) ([]control.Ending, error) {
	rulings, err := tx.Loads.Rulings(ctx, tap.ID)
	if err != nil {
		return nil, err
	}
	kept, err := tx.Undos.Endings(ctx, tap.ID)
	all := map[ending]control.Ending{}
	for _, e := range kept {
		all[ending{e.ID, e.EndedAt}] = e
	}
	var rows int64
	for _, l := range slices.Backward(serving) {
		if rows += l.New - l.Deleted; l.State == control.LoadOpen {
			continue
		}
		e, known := all[ending{l.ID, l.EndedAt}]
		if !known {
			e = control.Ending{Load: l, Held: l.State != control.LoadShort && wasHeld(l), Left: rows - l.WouldDelete}
		}
		if e.CommitSeq = l.CommitSeq; l.ConfirmedAt > 0 {
			e.Ruling, e.RuledAt = control.RuledConfirmed, l.ConfirmedAt
		} else if l.DismissedAt > 0 && rulings[l.ID] == control.RuledDismissed {
			e.Ruling, e.RuledAt = control.RuledDismissed, l.DismissedAt
		}
		all[ending{l.ID, l.EndedAt}] = e
	}
	return slices.SortedFunc(maps.Values(all), byPlace), err
}

func byPlace(a, b control.Ending) int {
	return cmp.Or(cmp.Compare(a.EndedAt, b.EndedAt), cmp.Compare(a.ID, b.ID))
}

func wasHeld(l control.Load) bool {
	return l.State == control.LoadHeld || l.ConfirmedAt > 0 || l.DismissedAt > 0
}

// redecision goes through the endings in their order.
type redecision struct {
	*undone
	plan  *tableplan.Tap
	loads []control.Load // as they are decided now
	// voided has, by load, the place of the last of its endings that is undone.
	voided map[int64]int64
	// sizes has what each of the loads is to a later one that is measured against it.
	sizes map[ending]*shard.Size
	// until is the place up to which full loads were measured against one that no longer deletes.
	until int64
	// activation says that the activation of a version is gone, so that a later one may delete in its place.
	activation bool
}

func endedUnder(u *control.Undo, e *control.Ending) bool {
	return u.From > 0 && e.EndedAt > u.From && (u.InForce || e.EndedAt <= u.To)
}

func (d *redecision) decide(e control.Ending) error {
	end, err := shard.EndOf(e.Load)
	if err != nil {
		return err
	}
	l, measured := e.Load, e.Full && e.State != control.LoadShort && d.plan.Deletion == tableplan.ByAbsence
	l.ConfirmedAt, l.DismissedAt = 0, 0 // the shards find by themselves which load takes a held one's place
	void, short, by := d.losses(&e, &l)
	if measured && (void || short) {
		d.activation = d.activation || end.Activates != nil
		if !e.Held || e.Ruling == control.RuledConfirmed || shard.HeldForSize(e.Load) {
			d.until = max(d.until, by)
		}
	}
	held := e.Held
	switch {
	case void:
		d.voided[e.ID] = e.EndedAt
		return nil
	case short || e.State == control.LoadShort:
		l.State, l.HeldBecause = control.LoadShort, ""
		d.loads = append(d.loads, l)
		return nil
	case measured && end.Activates == nil && (!e.Held || e.Ruling == "" && shard.HeldForSize(e.Load)):
		held = d.measureAgain(&e, &l)
	}
	if l.State = control.LoadDone; held {
		switch l.State = control.LoadHeld; e.Ruling {
		case control.RuledConfirmed:
			l.ConfirmedAt = e.RuledAt
		case control.RuledDismissed:
			l.DismissedAt = e.RuledAt
		}
	}
	if measured && !held && !e.Held {
		d.until = 0
	}
	size := &shard.Size{Records: l.Received, Left: e.Left}
	if d.sizes[ending{l.ID, l.EndedAt}] = size; len(end.Unread) > 0 { // their rows count as its own
		size.Records = max(size.Records, size.Left)
	}
	d.loads = append(d.loads, l)
	return nil
}

// losses says whether undos have taken an ending's message, or records from before it, which l then lacks. by is the
// place at which the last of those undos came into force.
func (d *redecision) losses(e *control.Ending, l *control.Load) (void, short bool, by int64) {
	for i := range d.undos {
		u := &d.undos[i]
		cut := u.Cover.Loads[e.ID]
		if !u.InForce || cut == nil || endedUnder(u, e) {
			continue
		}
		// Records that were lost with an earlier end are not missed by a load that was sent again.
		since := d.voided[e.ID]
		for place, lost := range cut.Ends {
			if lost && place < e.EndedAt {
				since = max(since, place)
			}
		}
		losesEnd := cut.Ends[cut.EndBefore(e.EndedAt)] && (e.EndedAt <= u.Cover.Position || cut.Ending)
		losesRecords := cut.Records > 0 && cut.First < e.EndedAt && cut.Last > since
		if l.Received = max(0, l.Received-cut.Records); losesEnd || losesRecords {
			void, short, by = void || losesEnd, short || losesRecords, max(by, u.From)
		}
	}
	return void, short, by
}

// measureAgain reports whether a full load is held, which only its size can have a bearing on.
func (d *redecision) measureAgain(e *control.Ending, l *control.Load) (held bool) {
	reverted := d.undos.Find(func(u *control.Undo) bool { return !u.InForce && len(u.Cover.Loads) > 0 && endedUnder(u, e) })
	if e.EndedAt > d.until && reverted == nil {
		return e.Held
	}
	var whole control.Load
	var rows int64
	for _, before := range d.loads {
		if before.ID < e.ID {
			rows += before.New - before.Deleted
		}
		if d.deletes(before) && before.ConfirmedAt <= e.EndedAt && before.ID > whole.ID {
			whole = before
		}
	}
	if e.EndedAt > d.until && !d.doubted[whole.ID] {
		return e.Held
	}
	l.HeldBecause = shard.ReasonInSize(d.plan, shard.Size{Records: l.Received, Left: e.Left}, d.sizes[ending{whole.ID, whole.EndedAt}], rows)
	if held = l.HeldBecause != ""; held != e.Held {
		d.doubted[e.ID] = true
	}
	return held
}

func (d *redecision) deletes(l control.Load) bool {
	return l.Full && d.plan.Deletion == tableplan.ByAbsence && (l.State == control.LoadDone || l.ConfirmedAt > 0)
}

// excuses is the loaded_at from which rows may be lost because other loads delete than in the serving tables. A load
// that deletes anew may take any row. One that no longer does may leave a tombstone standing that beats a later row.
func (d *redecision) excuses(serving []control.Load) int64 {
	deleted := map[ending]bool{}
	for _, l := range serving {
		if d.deletes(l) {
			deleted[ending{l.ID, l.EndedAt}] = true
		}
	}
	for _, l := range d.loads {
		if !d.deletes(l) {
			continue
		}
		if d.activation || !deleted[ending{l.ID, l.EndedAt}] {
			return 0
		}
		delete(deleted, ending{l.ID, l.EndedAt})
	}
	if len(deleted) > 0 {
		return d.own.Cover.Earliest
	}
	return math.MaxInt64
}
