package shard

import (
	"context"
	"errors"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/record"
	"github.com/taplake/taplake/pipeline/tableplan"
	"github.com/taplake/taplake/stages/merge/keyindex"
)

// loads has the loads that changed since the last commit.
type loads map[int64]*control.Load

// changedLoads is how many loads may change before the shard asks for a commit.
const changedLoads = 1000

// load is the shard's view of a load, which the next commit stores.
func (s *Shard) load(ctx context.Context, id int64) (*control.Load, error) {
	if l := s.loads[id]; l != nil {
		return l, nil
	}
	l, err := s.Lake.DB.ShardLoad(ctx, s.Tap.ID, s.Tap.Generation, s.Number, id)
	if errors.Is(err, control.ErrNotFound) {
		l = control.Load{ID: id, State: control.LoadOpen}
	} else if err != nil {
		return nil, err
	}
	s.loads[id] = &l
	return &l, nil
}

// Hear counts messages that named a load, whichever shards they went to.
func (s *Shard) Hear(ctx context.Context, id, messages int64, keyless bool) error {
	l, err := s.load(ctx, id)
	if err != nil {
		return err
	}
	s.state.LatestLoad = max(s.state.LatestLoad, id)
	if l.Received += messages; keyless {
		l.Keyless += messages
	}
	return nil
}

// EndLoad settles a load whose records have all been taken, at a place in the order of arrival.
func (s *Shard) EndLoad(ctx context.Context, id int64, end record.LoadEnd, at int64) error {
	l, err := s.load(ctx, id)
	if err != nil {
		return err
	}
	s.dirty, s.urgent = true, true
	if l.Full && l.State == control.LoadDone {
		return nil // its first end is the one that deleted, and the one that a rebuild must repeat
	}
	byAbsence := s.plan.Deletion == tableplan.ByAbsence
	l.Full, l.EndedAt = end.Full, at
	l.State = endState(l, end.Count, byAbsence)
	if l.State == control.LoadDone && l.Full && byAbsence {
		return s.deleteAbsent(l)
	}
	return nil
}

// ReleaseConfirmed lets the held loads that an operator has confirmed delete.
func (s *Shard) ReleaseConfirmed(ctx context.Context) error {
	if s.plan.Deletion != tableplan.ByAbsence {
		return nil
	}
	ids, err := s.Lake.DB.ConfirmedLoads(ctx, s.Tap.ID, s.Tap.Generation, s.Number)
	for _, id := range ids {
		if err := s.Release(ctx, id, s.position()); err != nil {
			return err
		}
	}
	return err
}

// Release lets a held load delete, at a place in the order of arrival.
func (s *Shard) Release(ctx context.Context, id, at int64) error {
	l, err := s.load(ctx, id)
	if err != nil || l.State != control.LoadHeld {
		return err
	}
	l.State, l.ConfirmedAt = control.LoadDone, at
	s.dirty, s.urgent = true, true
	return s.deleteAbsent(l)
}

// deleteAbsent deletes the keys that neither a full load nor a later one has had. Their entries stay
// as they are: raising AbsentBefore is what makes them count as gone.
func (s *Shard) deleteAbsent(l *control.Load) error {
	if l.ID <= s.state.AbsentBefore {
		return nil
	}
	err := s.index.Each(func(key keyindex.Digest, value []byte) error {
		if !s.present(value) || seenIn(value) >= l.ID {
			return nil
		}
		if s.key.decode(value); !s.key.live {
			return nil
		}
		if s.plan.DataKind == tableplan.Event {
			s.deleteEvents(key)
		} else {
			s.removeRows()
		}
		s.count(l, deleted)
		return nil
	})
	s.state.AbsentBefore = l.ID
	return err
}
