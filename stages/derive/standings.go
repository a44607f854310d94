package derive

import (
	"context"
	"slices"
	"time"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/limits"
	"github.com/taplake/taplake/pipeline/runtime/scope"
	"github.com/taplake/taplake/sinks/tables"
)

// Access that has gone stale closes in two ways. Derive withholds the rows of the tap, which takes away exactly
// what they gave. And what it derives for any tap is valid only until the first tap that this rests on expires,
// which readers test as they ask: that closes more, but needs no worker. Derive acts a little early, so that
// while it runs the second way has nothing left to close.

// lead is how much earlier than its expiry derive closes what a tap says.
func lead(t *scope.Tap) time.Duration { return min(t.Plan.Access.Staleness()/10, limits.AccessLead) }

// due reports whether it is time to act on one of a tap's expiries, of which 0 is none.
func due(t *scope.Tap, expiry int64, now time.Time) bool {
	return expiry != 0 && !now.Add(lead(t)).Before(time.UnixMilli(expiry))
}

// standings is where each tracked tap of a workspace is to stand after a round.
type standings struct {
	*scope.Workspace
	now  time.Time
	taps []*scope.Tap
	next map[*scope.Tap]*control.Standing
}

func newStandings(w *scope.Workspace, now time.Time, fresh *freshness, unreadable func(*scope.Tap) bool) *standings {
	s := &standings{Workspace: w, now: now, next: map[*scope.Tap]*control.Standing{}}
	for _, t := range w.Taps() {
		if !t.Tracked() {
			continue
		}
		next := t.Standing
		next.Stamp, next.ExpiresAt, next.Closed = t.Stamp, 0, ""
		if expires(t) && fresh.of(t) != 0 {
			next.FreshAt = fresh.of(t)
			next.ExpiresAt = next.FreshAt + t.Plan.Access.Staleness().Milliseconds()
		}
		switch {
		case unreadable(t):
			next.Closed = control.Unreadable
		case t.AwaitsAccess && t.Followed():
			next.Closed = control.Unfilled
		case due(t, next.ExpiresAt, now):
			next.Closed = control.Stale
		}
		s.taps, s.next[t] = append(s.taps, t), &next
	}
	s.settle()
	return s
}

// withheldChanged reports whether other rows of a tap may be withheld than when it was last derived.
func (s *standings) withheldChanged(t *scope.Tap) bool {
	was := t.Standing
	return s.next[t].Closed != control.Unreadable &&
		(was.WithheldAt != t.WithheldAt || was.Stamp != t.Stamp || was.Closed == control.Unreadable || due(t, was.UnreadExpiry, s.now))
}

// settle works out how long each tap's access is valid.
func (s *standings) settle() {
	for _, c := range s.Connections {
		var directories []*scope.Tap // of other connections, whose typed links make readers here
		for _, other := range s.Connections {
			if c.Stamp != "" && scope.Linked(c, other) {
				directories = append(directories, slices.DeleteFunc(slices.Clone(other.Taps), func(t *scope.Tap) bool { return !t.FeedsDirectory() })...)
			}
		}
		for _, t := range c.Taps {
			if t.Tracked() {
				s.next[t].ValidUntil = s.validUntil(t, directories)
			}
		}
	}
}

func (s *standings) validUntil(t *scope.Tap, directories []*scope.Tap) (until int64) {
	if slices.ContainsFunc(append(slices.Clip(t.Needs), t), func(need *scope.Tap) bool { return s.next[need].Closed == control.Unreadable }) {
		return scope.LongAgo // without all its rows, nobody can tell what one of them forbids
	}
	if len(t.Needs) == 0 {
		return 0
	}
	if s.Connection(t.Connection).PrincipalsInDoubt() {
		return scope.LongAgo
	}
	for _, need := range slices.Concat(t.Needs, directories) {
		if next := s.next[need]; next.Closed == "" {
			until = earliest(until, earliest(next.ExpiresAt, next.UnreadExpiry))
		}
	}
	return until
}

// departed lists the IDs of the taps that have a standing and are no longer tracked.
func (s *standings) departed() (ids []string) {
	for id := range s.Standings {
		if !slices.ContainsFunc(s.taps, func(t *scope.Tap) bool { return t.ID == id }) {
			ids = append(ids, id)
		}
	}
	return ids
}

// changed reports whether there is anything to write.
func (s *standings) changed() bool {
	return len(s.taps) != len(s.Standings) ||
		slices.ContainsFunc(s.taps, func(t *scope.Tap) bool { return *s.next[t] != t.Standing || s.withheldChanged(t) })
}

// write gives access.taps, which is how Trino knows of the standings, a row for each.
func (s *standings) write(out *tables.Writer) {
	for _, t := range s.taps {
		next := s.next[t]
		out.Begin(tables.Taps, t.Connection, t.Name).Row().Text(next.Stamp).
			LongIf(next.ValidUntil != 0, 1000*next.ValidUntil).LongIf(next.FreshAt != 0, 1000*next.FreshAt).Text(string(next.Closed)).End()
	}
}

// store is the standings' part of a round's transaction.
func (s *standings) store(ctx context.Context, tx control.Store) error {
	for _, t := range s.taps {
		if *s.next[t] == t.Standing {
			continue
		}
		if err := tx.Derived.SetStanding(ctx, s.Name, t.ID, *s.next[t]); err != nil {
			return err
		}
	}
	for _, id := range s.departed() {
		if err := tx.Derived.DropStanding(ctx, s.Name, id); err != nil {
			return err
		}
	}
	return nil
}
