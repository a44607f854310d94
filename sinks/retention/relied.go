package retention

import (
	"context"
	"errors"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/data/sources"
	"github.com/taplake/taplake/sinks/iceberg"
)

// Relied is the messages and loads on whose account others have been dropped.
type Relied struct {
	Messages sources.Set `json:"messages"`
	// Loads has those that deleted by absence, which they would not with fewer records, and those that were given to
	// messages which named none.
	Loads map[int64]bool `json:"loads,omitempty"`
	// Cutoff is the latest time by which those had been superseded, in Unix milliseconds. Each search has allowed for
	// the undos that were in force after it.
	Cutoff int64 `json:"cutoff,omitempty"`

	tapID  string
	orders int64
}

// ErrMoved says that more has been dropped since a Relied was read.
var ErrMoved = errors.New("retention has dropped more messages meanwhile")

// ReadRelied reads what a tap's undos must leave alone. Call it before raw is searched.
func ReadRelied(ctx context.Context, lake *iceberg.Lake, tapID string) (*Relied, error) {
	state, err := Read(ctx, lake.DB.Store, tapID)
	if err != nil {
		return nil, err
	}
	r := &Relied{Loads: map[int64]bool{}, tapID: tapID, orders: state.Orders}
	return r, Get(ctx, lake, state.Relied, r)
}

// Bars counts the messages of a cover that cannot be undone, given the tap's undos so far. Do not ask it of an undo of
// keys, which needs none of their versions back.
func (r *Relied) Bars(cover *control.Cover, earlier control.Undos) int64 {
	allowedFor := func(u *control.Undo) bool {
		return u.Selector.Keys == 0 && (u.InForce || u.RevertedAt > r.Cutoff) && SameMessages(&u.Cover, cover)
	}
	if earlier.Find(allowedFor) != nil {
		return 0
	}
	var ofLoads int64
	for id, cut := range cover.Loads {
		if r.Loads[id] {
			ofLoads += max(1, cut.Records)
		}
	}
	return max(ofLoads, r.Messages.Shared(cover.Messages))
}

// SameMessages reports whether two covers have just the same messages.
func SameMessages(a, b *control.Cover) bool {
	return a.Messages.Len() == b.Messages.Len() && a.Messages.Shared(b.Messages) == a.Messages.Len()
}

// Confirm returns ErrMoved unless r is still true. It stays so for the rest of a transaction that has called
// RebuildStore.Lock, and for as long as an undo is unsettled.
func (r *Relied) Confirm(ctx context.Context, tx control.Store) error {
	state, err := Read(ctx, tx, r.tapID)
	if err == nil && state.Orders != r.orders {
		return ErrMoved
	}
	return err
}
