package control

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/taplake/taplake/pipeline/data/record"
	"github.com/taplake/taplake/pipeline/data/sources"
)

// Undo is a set of messages that a tap's tables leave out, though raw keeps them.
//
// What the serving tables leave out changes only at the swap of an undo's own rebuild. Every other rebuild leaves out
// the same, so one that is aborted, declined or fails leaves nothing to put right.
type Undo struct {
	ID, TapID string `json:"-"`
	CreatedAt int64  `json:"-"`
	// RebuildID is its latest rebuild, if it has had one, and RebuildState that one's state.
	RebuildID    string       `json:"-"`
	RebuildState RebuildState `json:"-"`
	// Waiting says that raw lacked some messages within the Bound when it was last searched.
	Waiting bool `json:"-"`

	Format   int      `json:"format"`
	Selector Selector `json:"selector"`
	Bound    Bound    `json:"bound"`
	// Cover is what the serving tables leave out while it is InForce, and what they left out after that.
	Cover   Cover `json:"cover"`
	InForce bool  `json:"inForce"`
	// Next is what its latest rebuild is to leave out. It is nil for a revert, and after the swap.
	Next *Cover `json:"next,omitempty"`
	// From and To are the places in the order of arrival between which the Cover was in force, or 0.
	From int64 `json:"from,omitempty"`
	To   int64 `json:"to,omitempty"`
	// UndoneAt and RevertedAt are the times of those swaps.
	UndoneAt   int64 `json:"undoneAt,omitempty"`
	RevertedAt int64 `json:"revertedAt,omitempty"`
}

const undoFormat = 1

// Selector picks messages in one of four ways.
type Selector struct {
	Loads []int64 `json:"loads,omitempty"`
	// Between has two times in Unix microseconds, both included.
	Between *[2]int64     `json:"between,omitempty"`
	Offsets []OffsetRange `json:"offsets,omitempty"`
	// Keys counts keys. Digests has a salted hash of each, and only while the undo is Waiting.
	Keys    int      `json:"keys,omitempty"`
	Digests [][]byte `json:"digests,omitempty"`
}

// OffsetRange is offsets of one partition, both ends included.
type OffsetRange struct {
	Incarnation int64 `json:"incarnation"`
	Partition   int   `json:"partition"`
	From        int64 `json:"from"`
	To          int64 `json:"to"`
}

// Bound is where a tap's topic ended when an undo was asked for.
type Bound struct {
	Incarnation int64         `json:"incarnation"`
	Ends        map[int]int64 `json:"ends"`
}

// Cover is what a search of raw has found.
type Cover struct {
	Messages sources.Set `json:"messages"`
	// Keys counts their different keys.
	Keys int64 `json:"keys"`
	// Earliest is the least loaded_at among them.
	Earliest int64 `json:"earliest"`
	// Loads has those that lose messages. An undo of keys has none, since it leaves all else as it is.
	Loads map[int64]*Cut `json:"loads,omitempty"`
	// Position is the place in the order of arrival up to which raw was searched.
	Position int64 `json:"position"`
	// Unnamed counts the messages that an undo of loads leaves, since they were only given one of those.
	Unnamed int64 `json:"-"`
}

// Cut is what a load loses.
type Cut struct {
	// Records counts its lost messages other than ends. First and Last are the places of the outermost.
	Records int64 `json:"records"`
	First   int64 `json:"first"`
	Last    int64 `json:"last"`
	// Ends says of each of its end messages, by place, whether it is lost.
	Ends map[int64]bool `json:"ends,omitempty"`
	// Ending says that a lost end had yet to take effect.
	Ending bool `json:"ending,omitempty"`
	// Spare is the last of the ends that stay, if another is lost. It could take effect at the place SpareAt.
	Spare   *record.LoadEnd `json:"spare,omitempty"`
	SpareAt int64           `json:"spareAt,omitempty"`
}

// EndBefore is the place of the last of the Ends before a place, or 0.
func (c *Cut) EndBefore(place int64) (last int64) {
	for end := range c.Ends {
		if end < place {
			last = max(last, end)
		}
	}
	return last
}

// LosesEnd reports whether one of the load's ends is lost.
func (c *Cut) LosesEnd() bool {
	for _, lost := range c.Ends {
		if lost {
			return true
		}
	}
	return false
}

// Rebuilding reports whether the undo's rebuild may yet swap.
func (u *Undo) Rebuilding() bool { return u.RebuildState.Runs() || u.RebuildState.Waits() }

// Swap notes that its rebuild has swapped, at a place in the order of arrival.
func (u *Undo) Swap(place int64, now time.Time) {
	if u.InForce = u.Next != nil; u.InForce {
		u.Cover, u.Next, u.From, u.UndoneAt = *u.Next, nil, place, now.UnixMilli()
	} else {
		u.To, u.RevertedAt = place, now.UnixMilli()
	}
}

// Undos is the undos of one tap, oldest first.
type Undos []Undo

// Find is the oldest undo that matches, or nil.
func (all Undos) Find(matches func(*Undo) bool) *Undo {
	for i := range all {
		if matches(&all[i]) {
			return &all[i]
		}
	}
	return nil
}

// Of is the undo that a rebuild makes or reverts, or nil.
func (all Undos) Of(rebuildID string) *Undo {
	return all.Find(func(u *Undo) bool { return u.RebuildID == rebuildID && rebuildID != "" })
}

// LeftOut is the messages that the serving tables leave out.
func (all Undos) LeftOut() (messages sources.Set) {
	for i := range all {
		if all[i].InForce {
			messages.AddAll(all[i].Cover.Messages)
		}
	}
	return messages
}

// Unsettled reports whether an undo or a revert has yet to take its whole effect.
func (all Undos) Unsettled() bool {
	return all.Find(func(u *Undo) bool { return u.Waiting || u.Rebuilding() }) != nil
}

// CutOpen reports whether an undo that is in force has taken records from a load, and no end of it.
func (all Undos) CutOpen(load int64) bool {
	return slices.ContainsFunc(all, func(u Undo) bool {
		cut := u.Cover.Loads[load]
		return u.InForce && cut != nil && cut.Records > 0 && !cut.LosesEnd()
	})
}

// UndoStore keeps undos, and how the loads ended that they bear on.
type UndoStore struct{ conn }

func (s UndoStore) list(ctx context.Context, condition string, args ...any) (Undos, error) {
	all, err := list(ctx, s.conn, func(u *Undo) []any {
		return []any{&u.ID, &u.TapID, &u.CreatedAt, &u.RebuildID, &u.RebuildState, &u.Waiting, asJSON{u}}
	}, `SELECT undos.id, undos.tap_id, undos.created_at, rebuild_id, coalesce(rebuilds.state, ''), waiting, body
		FROM undos LEFT JOIN rebuilds ON rebuilds.id = rebuild_id WHERE `+condition+` ORDER BY undos.created_at, undos.id`, args...)
	if newer := Undos(all).Find(func(u *Undo) bool { return u.Format > undoFormat }); newer != nil {
		return nil, fmt.Errorf("undo %s has format %d, which is newer than this taplake: upgrade it", newer.ID, newer.Format)
	}
	return all, err
}

// OfTap lists a tap's undos.
func (s UndoStore) OfTap(ctx context.Context, tapID string) (Undos, error) {
	return s.list(ctx, `undos.tap_id = $1`, tapID)
}

// Waiting lists those of a tap's undos that wait for messages.
func (s UndoStore) Waiting(ctx context.Context, tapID string) (Undos, error) {
	return s.list(ctx, `undos.tap_id = $1 AND waiting`, tapID)
}

// OfWorkspace lists the undos of a workspace's taps.
func (s UndoStore) OfWorkspace(ctx context.Context, workspace string) ([]Undo, error) {
	return s.list(ctx, `undos.tap_id IN (SELECT id FROM taps WHERE workspace = $1)`, workspace)
}

// Get finds an undo by its ID.
func (s UndoStore) Get(ctx context.Context, id string) (Undo, error) {
	found, err := s.list(ctx, `undos.id = $1`, id)
	if err != nil {
		return Undo{}, err
	}
	if len(found) == 0 {
		return Undo{}, fmt.Errorf("undo %s: %w", id, ErrNotFound)
	}
	return found[0], nil
}

// Save stores an undo. Call RebuildStore.Lock first.
func (s UndoStore) Save(ctx context.Context, u *Undo) error {
	if u.Format = undoFormat; !u.Waiting {
		u.Selector.Digests = nil
	}
	return s.exec(ctx, `INSERT INTO undos VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT (id) DO UPDATE SET rebuild_id = $4, waiting = $5, body = $6`,
		u.ID, u.TapID, u.CreatedAt, u.RebuildID, u.Waiting, asJSON{u})
}

// Ending is a load as one of its ends left it.
type Ending struct {
	Load
	// Held says that it was held then, whatever became of it afterwards.
	Held bool
	// Ruling is an operator's, if there was one. It took effect at the place RuledAt.
	Ruling  Ruling
	RuledAt int64
	// Left is about how many rows the tap had after the load, or would have had if it had deleted.
	Left int64
	// StandIn says that it is a Cut's Spare, and counts only while that one's undo is in force.
	StandIn bool
}

// Endings lists the ends of a tap's loads that an undo has had a bearing on, each as it was first decided.
func (s UndoStore) Endings(ctx context.Context, tapID string) ([]Ending, error) {
	return list(ctx, s.conn, func(e *Ending) []any { return []any{asJSON{e}} }, `SELECT body FROM undone_loads WHERE tap_id = $1`, tapID)
}

// KeepEnding stores one of the Endings.
func (s UndoStore) KeepEnding(ctx context.Context, tapID string, e Ending) error {
	e.Census = ""
	return s.exec(ctx, `INSERT INTO undone_loads VALUES ($1, $2, $3, $4) ON CONFLICT (tap_id, load_id, ended_at) DO UPDATE SET body = $4`,
		tapID, e.ID, e.EndedAt, asJSON{e})
}
