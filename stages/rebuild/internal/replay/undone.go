package replay

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/data/batch"
	"github.com/taplake/taplake/pipeline/data/record"
	"github.com/taplake/taplake/pipeline/data/sources"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
	"github.com/taplake/taplake/sinks/shard"
)

// undone keeps the messages of a tap's undos out of a replay, together with the traces that they left on other messages.
//
// Only an undo's own rebuild changes which those are. It also decides again what became of loads (endings.go), so
// that every later rebuild can repeat the serving generation's decisions as usual.
type undone struct {
	*storedUndone
	// undos are as they will be after the swap, and own is the one that this rebuild makes or reverts, if any.
	undos control.Undos
	own   *control.Undo
	out   sources.Set
	// cut has the loads that any undo has ever taken messages from. doubted also has those that were held or let through for that.
	cut, doubted map[int64]bool

	// endings are those of the latest view that a revert would need.
	endings []control.Ending
	// standIns has the loads that this rebuild is the first to end by a spare end.
	standIns map[int64]bool
	// excusedFrom is the loaded_at from which the rebuild may lose any row, as loads now delete others than they did.
	excusedFrom int64
}

// storedUndone is what a checkpoint keeps of undone.
type storedUndone struct {
	// LatestLoad is the greatest load among the messages that were not left out.
	LatestLoad int64 `json:"latestLoad,omitempty"`
	// Truncates says that a revert has brought a truncate back.
	Truncates bool `json:"truncates,omitempty"`
}

func openUndone(ctx context.Context, c Config, stored *storedUndone) (u undone, err error) {
	u = undone{storedUndone: stored, cut: map[int64]bool{}, doubted: map[int64]bool{}, standIns: map[int64]bool{}}
	if u.undos, err = c.Lake.DB.Undos.OfTap(ctx, c.Target.ID); err != nil {
		return u, err
	}
	if u.own = u.undos.Of(c.Rebuild.ID); u.own != nil {
		u.own.Swap(math.MaxInt64, time.Now())
	}
	u.out = u.undos.LeftOut()
	for i := range u.undos {
		for id := range u.undos[i].Cover.Loads {
			u.cut[id], u.doubted[id] = true, true
		}
	}
	endings, err := c.Lake.DB.Undos.Endings(ctx, c.Target.ID)
	for _, e := range endings {
		u.doubted[e.ID] = true
	}
	return u, err
}

// mend corrects the place of a message that stays. One that named no load was given the latest, which may be another
// now. And the load that had deleted before it may delete no longer; if it does, the shard knows without being told.
func (u *undone) mend(m *message, tap control.Tap) {
	if len(u.cut) == 0 {
		return
	}
	p := &m.place
	if u.doubted[p.AbsentBefore] {
		p.AbsentBefore = 0
	}
	if p.GivenLoad != u.LatestLoad && (u.cut[p.GivenLoad] || u.cut[u.LatestLoad] && u.LatestLoad > p.GivenLoad) {
		if named, _ := m.namesLoad(tap); !named {
			p.GivenLoad = u.LatestLoad
		}
	}
	u.LatestLoad = max(u.LatestLoad, p.GivenLoad)
}

// withoutEnds drops the ends that serving shards still wait to decide, and that are undone.
func (u *undone) withoutEnds(h shard.Handover) []batch.End {
	return slices.DeleteFunc(slices.Clone(h.Endings), func(end batch.End) bool {
		return u.out.Has(record.Source{Incarnation: h.Incarnation, Partition: end.Partition, Offset: end.Offset})
	})
}

// addUnlessUndone is add for a message that may be left out.
func (r *Replay) addUnlessUndone(ctx context.Context, m *message) error {
	u, given := &r.undone, m.place.GivenLoad
	out := u.out.Has(m.place.Source)
	if !out {
		u.mend(m, r.Target)
	}
	if u.own != nil && (u.own.Cover.Messages.Has(m.place.Source) || given != m.place.GivenLoad) {
		if err := r.excuse(ctx, m); err != nil {
			return err
		}
	}
	if !out {
		return r.add(ctx, m)
	}
	if err := r.followKey(ctx, m); err != nil {
		return err
	}
	if r.state.Done%4096 == 0 && r.commitIsDue() { // no batch fills meanwhile
		return r.send(ctx)
	}
	return nil
}

// followKey has a tap with source.where go on keeping traces for the key of an undone record, as a revert needs them.
func (r *Replay) followKey(ctx context.Context, m *message) error {
	if r.plan.Where == nil || r.plan.DataKind == tableplan.Event {
		return nil
	}
	v, _, err := r.judge.check(ctx, m)
	if err == nil && len(v.Key) > 0 && !isTombstone(v) { // a tombstone may be for another tap's key
		r.emit(m, record.Verdict{Kind: record.Beaten, Key: v.Key}, batch.Replayed{Place: m.place, Undone: true})
	}
	return err
}

// traceUnlessUndone has the lineage look at a message that is not left out.
func (r *Replay) traceUnlessUndone(ctx context.Context, m *message) error {
	if r.undone.out.Has(m.place.Source) {
		return nil
	}
	if err := r.judge.readAsLast(ctx, m); err != nil {
		return err
	}
	return r.lineage.trace(m)
}

// excuse notes that the rebuild is meant to change the rows of a message's key.
func (r *Replay) excuse(ctx context.Context, m *message) error {
	v, _, err := r.judge.check(ctx, m)
	if err != nil {
		return err
	}
	r.undone.Truncates = r.undone.Truncates || v.Kind == record.Truncate && !r.undone.own.InForce
	r.lineage.put(excusedEntry, nil, v.Key, [3][]byte{})
	return nil
}

// excused reports whether the undo or the revert that the rebuild makes may take away a serving row.
func (r *Replay) excused(key []byte, loadedAt int64) bool {
	_, named := r.lineage.get(excusedEntry, nil, key)
	// A truncate deletes any key, and so may a tombstone from before a change of key.
	return named || loadedAt >= r.undone.excusedFrom || r.undone.Truncates || r.lineage.last > 0
}

// groupUnlessExcused is the lineage's groupBefore, but gives no group to a row that is excused.
func (r *Replay) groupUnlessExcused(key []byte, loadedAt int64) ([]byte, error) {
	if r.Undoes() && r.excused(key, loadedAt) {
		return nil, r.lineage.err
	}
	return r.lineage.groupBefore(key, loadedAt)
}

// Undoes reports whether the rebuild makes or reverts an undo.
func (r *Replay) Undoes() bool { return r.undone.own != nil }

// IsUndo reports whether another rebuild of the tap makes or reverts an undo, which this one does not do in its place.
func (r *Replay) IsUndo(rebuildID string) bool { return r.undone.undos.Of(rebuildID) != nil }

// SwapUndo is the undo's part of the swap's transaction, in which v is the last round's view.
func (r *Replay) SwapUndo(ctx context.Context, tx control.Store, v *View) error {
	if !r.Undoes() {
		return nil
	}
	u, err := tx.Undos.Get(ctx, r.undone.own.ID)
	if err != nil {
		return err
	}
	u.Swap(v.handover.Position, time.Now())
	if err := tx.Undos.Save(ctx, &u); err != nil {
		return err
	}
	for _, e := range r.undone.endings {
		if err := tx.Undos.KeepEnding(ctx, u.TapID, e); err != nil {
			return err
		}
	}
	// A load that was numbered far ahead would keep the numbers of all later ones there.
	for id := range u.Cover.Loads {
		if u.InForce && id > time.Now().Add(24*time.Hour).UnixMilli() {
			if err := tx.Loads.Unnote(ctx, r.Target, id); err != nil {
				return err
			}
		}
	}
	return r.dropRulings(ctx, tx)
}

// dropRulings lets an operator rule on a load that is held again, and keeps an old ruling from releasing one that is sent again.
func (r *Replay) dropRulings(ctx context.Context, tx control.Store) error {
	rulings, err := tx.Loads.Rulings(ctx, r.Target.ID)
	if err != nil {
		return err
	}
	held, err := tx.Loads.List(ctx, r.Target, control.LoadFilter{Held: true})
	for id, ruling := range rulings {
		isHeld := slices.ContainsFunc(held, func(l control.Load) bool { return l.ID == id })
		if err == nil && (isHeld && (ruling == control.RuledSuperseded || r.undone.standIns[id]) || !isHeld && r.undone.doubted[id]) {
			err = tx.Loads.Unrule(ctx, r.Target.ID, id)
		}
	}
	return err
}
