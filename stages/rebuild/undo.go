package rebuild

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/data/checker"
	"github.com/taplake/taplake/pipeline/data/row"
	"github.com/taplake/taplake/pipeline/runtime/worker"
	"github.com/taplake/taplake/sinks/iceberg"
	"github.com/taplake/taplake/sinks/retention"
	"github.com/taplake/taplake/stages/rebuild/internal/replay"
)

// An undo is asked for in the terms of a selector, and a search of raw turns that into a set of messages. Its bound
// is where the topic ended at that time, so it also covers messages that the tap has yet to take, as after it was
// disabled. Such an undo takes back at once what raw has, and waits: once the tap has passed the bound, the stage
// searches again, and rebuilds a second time if it finds more.

// Undoing is an undo that has been looked into, and is not stored.
type Undoing struct {
	control.Undo
	// Already counts those of its messages that the serving tables leave out as it is.
	Already int64

	relied *retention.Relied
}

// ErrPastRetention says that an undo would need versions that retention has dropped.
var ErrPastRetention = errors.New("raw.keep has since dropped versions that they replaced or deleted, and an undo cannot bring those back")

// PlanUndo finds the messages that an undo would take back. The topic's partitions end at ends.
func PlanUndo(ctx context.Context, env *worker.Env, lake *iceberg.Lake, tap control.Tap, selector control.Selector, keys []string, ends map[int]int64) (*Undoing, error) {
	u := &Undoing{Undo: control.Undo{ID: control.NewID(), TapID: tap.ID, CreatedAt: time.Now().UnixMilli(), Selector: selector}}
	var err error
	if u.Bound, err = boundOf(ctx, env.DB, tap, selector, ends); err != nil {
		return nil, err
	}
	if err := u.pickKeys(ctx, env.DB, tap, keys); err != nil {
		return nil, err
	}
	if u.relied, err = retention.ReadRelied(ctx, lake, tap.ID); err != nil {
		return nil, err
	}
	cover, whole, err := replay.Find(ctx, lake, env.Registry, &u.Undo)
	if err != nil {
		return nil, fmt.Errorf("search the raw table: %w", err)
	}
	others, err := env.DB.Undos.OfTap(ctx, tap.ID)
	if err != nil {
		return nil, err
	}
	if barred := u.relied.Bars(&cover, others); barred > 0 && len(keys) == 0 { // a key's messages all go, so none need come back
		return nil, fmt.Errorf("%d of the %d messages cannot be undone: %w", min(barred, cover.Messages.Len()), cover.Messages.Len(), ErrPastRetention)
	}
	u.Next, u.Waiting, u.Already = &cover, !whole, cover.Messages.Shared(others.LeftOut())
	return u, nil
}

// boundOf takes in all that any shard has merged, and leaves out the offsets that the selector cannot pick.
func boundOf(ctx context.Context, db *control.DB, tap control.Tap, selector control.Selector, ends map[int]int64) (control.Bound, error) {
	b := control.Bound{Incarnation: tap.Incarnation, Ends: map[int]int64{}}
	maps.Copy(b.Ends, ends)
	shards, err := db.Progress.Get(ctx, tap)
	for _, progress := range shards {
		for partition, offset := range progress.Offsets {
			if progress.Incarnation == tap.Incarnation {
				b.Ends[partition] = max(b.Ends[partition], offset)
			}
		}
	}
	if len(selector.Offsets) == 0 {
		return b, err
	}
	picked := map[int]int64{}
	for _, r := range selector.Offsets {
		if end := b.Ends[r.Partition]; r.Incarnation == b.Incarnation && r.From < end {
			picked[r.Partition] = max(picked[r.Partition], min(r.To, end-1)+1)
		}
	}
	b.Ends = picked
	return b, err
}

// pickKeys puts keys in the selector, each as its column spells it.
func (u *Undoing) pickKeys(ctx context.Context, db *control.DB, tap control.Tap, keys []string) error {
	plan, err := db.Plans.Get(ctx, tap.ID, tap.PlanVersion)
	if err != nil {
		return err
	}
	kind := plan.Main().Column(plan.Main().MergeKey[0]).Kind
	for _, text := range slices.Compact(slices.Sorted(slices.Values(keys))) {
		key := []byte(text)
		if value := checker.AppendKeyValue(nil, kind, key); !row.IsNull(value) {
			key = row.AppendKey(nil, kind, value)
		}
		digest := replay.KeyDigest(u.ID, key)
		u.Selector.Keys, u.Selector.Digests = u.Selector.Keys+1, append(u.Selector.Digests, digest[:])
	}
	return nil
}

// Store stores the undo and queues its rebuild; announce the tap afterwards. If another undo of just the same
// messages stands, as when a request is repeated, u becomes that one and nothing is stored.
// After retention.ErrMoved, plan it again.
func (u *Undoing) Store(ctx context.Context, tx control.Store) (stored bool, err error) {
	all, err := tx.Rebuilds.Lock(ctx, u.TapID)
	if err != nil {
		return false, err
	}
	if err := u.relied.Confirm(ctx, tx); err != nil {
		return false, err
	}
	others, err := tx.Undos.OfTap(ctx, u.TapID)
	if err != nil {
		return false, err
	}
	if same := others.Find(u.repeats); same != nil {
		u.Undo = *same
		return false, nil
	}
	return true, queueUndo(ctx, tx, all, &u.Undo)
}

func (u *Undoing) repeats(other *control.Undo) bool {
	cover, stands := &other.Cover, other.InForce
	if other.Rebuilding() {
		cover, stands = other.Next, other.Next != nil
	}
	return stands && !u.Waiting && retention.SameMessages(cover, u.Next)
}

// queueUndo stores an undo with the rebuild that takes the tables to its Next, unless they need none.
func queueUndo(ctx context.Context, tx control.Store, all control.Rebuilds, u *control.Undo) error {
	reason, before, after := "undo "+u.ID+" is reverted", u.Cover.Messages.Len(), int64(0)
	if u.Next != nil {
		reason, after = "undo "+u.ID+" takes messages back", u.Next.Messages.Len()
	}
	switch {
	case before == 0 && after == 0:
		u.Swap(0, time.Now())
	case u.Next != nil && u.Next.Messages.Shared(u.Cover.Messages) == after:
		u.Next = nil
	default:
		tap, err := tx.Taps.Get(ctx, u.TapID)
		if err != nil {
			return err
		}
		r, err := addUnderServingPlan(ctx, tx, tap, all, control.Rebuild{Cause: control.CauseAutomatic, Reasons: []string{reason}})
		if err != nil {
			return err
		}
		u.RebuildID, u.RebuildState = r.ID, r.State
	}
	return tx.Undos.Save(ctx, u)
}

// RevertUndo has the messages of an undo count again; announce the tap afterwards. It reports whether that changed anything.
func RevertUndo(ctx context.Context, tx control.Store, tapID, id string) (u control.Undo, changed bool, err error) {
	all, err := tx.Rebuilds.Lock(ctx, tapID)
	if err != nil {
		return u, false, err
	}
	if u, err = tx.Undos.Get(ctx, id); err != nil || !revertible(&u) {
		return u, false, err
	}
	if u.Next, u.Waiting = nil, false; !u.Rebuilding() {
		return u, true, queueUndo(ctx, tx, all, &u)
	}
	// Its rebuild starts again as the revert's. It is not aborted, since the plan stage may have given it a field to hide too.
	r := all.Find(func(r *control.Rebuild) bool { return r.ID == u.RebuildID })
	if r.BuiltPlan, r.FirstPlan, r.AcceptLoss, r.Attempt = 0, 0, false, r.Attempt+1; r.State == control.Halted {
		err = tx.Rebuilds.Move(ctx, r, control.Approved, "")
	} else {
		err = tx.Rebuilds.Save(ctx, r)
	}
	if u.RebuildState = r.State; err != nil {
		return u, false, err
	}
	return u, true, tx.Undos.Save(ctx, &u)
}

func revertible(u *control.Undo) bool {
	if u.Rebuilding() {
		return u.Next != nil
	}
	return u.InForce
}

// finishUndos looks after the undos that wait for a tap's backlog. It reports whether it has changed one, and else whether to look again soon.
func (s *stage) finishUndos(ctx context.Context, tapID string) (changed, soon bool, err error) {
	waiting, err := s.DB.Undos.Waiting(ctx, tapID)
	if err != nil || len(waiting) == 0 {
		return false, false, err
	}
	tap, err := s.DB.Taps.Get(ctx, tapID)
	if err != nil {
		return false, false, err
	}
	shards, err := s.DB.Progress.Get(ctx, tap)
	if err != nil {
		return false, false, err
	}
	committed := func(partition int) int64 { return control.Committed(tap, shards, partition) }
	u := waiting.Find(func(u *control.Undo) bool {
		return !u.Rebuilding() && (!u.InForce || replay.Passed(tap, committed, u.Bound))
	})
	if u == nil {
		return false, tap.Running(), nil
	}
	return true, false, s.finishUndo(ctx, *u)
}

// finishUndo ends the wait of an undo whose bound is passed, or whose first rebuild has come to nothing.
func (s *stage) finishUndo(ctx context.Context, u control.Undo) (err error) {
	var cover control.Cover
	if u.InForce {
		if cover, _, err = replay.Find(ctx, s.lake, s.Registry, &u); err != nil {
			return fmt.Errorf("search the raw table for undo %s: %w", u.ID, err)
		}
	}
	defer s.Announce(ctx, u.TapID)
	return s.DB.Update(ctx, func(tx control.Store) error {
		all, err := tx.Rebuilds.Lock(ctx, u.TapID)
		if err != nil {
			return err
		}
		now, err := tx.Undos.Get(ctx, u.ID)
		if err != nil || !now.Waiting {
			return err
		}
		if now.Waiting = false; !now.InForce {
			return tx.Undos.Save(ctx, &now)
		}
		cover.Messages.AddAll(now.Cover.Messages) // a search by key would miss them after a change of key
		now.Next = &cover
		return queueUndo(ctx, tx, all, &now)
	})
}
