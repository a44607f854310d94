package shard

import (
	"context"
	"maps"

	"github.com/taplake/taplake/pipeline/batch"
)

// Replay merges a message of the raw table into a shard that is Building. Every shard must also be
// told of it with Hear, and of the ends and confirmations of loads with EndLoad and Release.
func (s *Shard) Replay(ctx context.Context, it *Item) error {
	if err := s.usePlan(ctx, s.Tap.PlanVersion); err != nil {
		return err
	}
	s.dirty, s.state.LoadedAt = true, max(s.state.LoadedAt, it.LoadedAt)
	return s.take(ctx, it)
}

// Roll starts to upload the files that are full. A replay calls it after every few megabytes.
func (s *Shard) Roll() error { return s.session.Roll() }

// Handover is where a generation that was built goes on from, once it serves.
type Handover struct {
	Incarnation int64
	// Offsets is where check resumes: every message before them was replayed.
	Offsets map[int]int64
	// Replayed has the later offsets that were replayed too, in order. The shards of the serving
	// generation commit on their own, so some are ahead of others.
	Replayed map[int][]int64
	// Position is past every place in the order of arrival that is in use.
	Position int64
	// Endings has the loads whose end was replayed, but whose last records may be yet to come.
	Endings []batch.End
}

// TakeOver readies a shard that is Building for batches. Commit it afterwards.
func (s *Shard) TakeOver(h Handover) {
	s.state.Progress.Incarnation, s.state.Progress.Offsets = h.Incarnation, maps.Clone(h.Offsets)
	s.state.Replayed, s.state.Endings = h.Replayed, h.Endings
	s.state.ArrivalBase += max(0, h.Position-s.position())
	s.dirty = true
}
