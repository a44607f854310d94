package shard

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sort"

	"github.com/taplake/taplake/pipeline/batch"
	"github.com/taplake/taplake/stages/merge/keyindex"
)

// ErrGap says that a batch does not follow on from those before it. Check must send the missing ones
// again. The shard has dropped the batch, and can go on.
var ErrGap = errors.New("checked batches are missing")

// Consumed notes that the shard's partition of the checked topic has been read up to next.
func (s *Shard) Consumed(next int64) {
	if s.state.Progress.CheckedOffset != next {
		s.state.Progress.CheckedOffset, s.dirty = next, true
	}
}

// Apply merges the part of a batch that the shard has not had yet.
func (s *Shard) Apply(ctx context.Context, b *batch.Batch) error {
	if b.Generation != s.Tap.Generation || b.Incarnation < s.state.Progress.Incarnation {
		return nil
	}
	if b.Incarnation > s.state.Progress.Incarnation {
		s.startOver(b.Incarnation)
	}
	from := max(s.state.Progress.Offsets[b.Partition], b.Origin)
	if b.From > from {
		return fmt.Errorf("%w: partition %d goes on at offset %d, not %d", ErrGap, b.Partition, b.From, from)
	}
	s.dirty, s.urgent = true, s.urgent || b.Flush
	if err := s.advance(ctx, b.Partition, from); err != nil || from >= b.To {
		return err
	}
	if err := s.usePlan(ctx, b.PlanVersion); err != nil {
		return err
	}
	keep := s.keepRaw(b, from)
	for from < b.To {
		to := s.nextStop(b, from)
		if err := s.applyRange(ctx, b, keep, from, to); err != nil {
			return err
		}
		from = to
	}
	return s.session.Roll()
}

// startOver forgets the offsets of a topic that was recreated. Loads that were ending in it never end.
func (s *Shard) startOver(incarnation int64) {
	s.state.ArrivalBase = s.position() - 1
	s.state.Progress.Incarnation, s.state.Progress.Offsets, s.state.Endings = incarnation, map[int]int64{}, nil
	s.state.Replayed = nil
}

// position is the place of the next message in the order of arrival: one more than the sum of the
// offsets reached. Every shard sees every range, so shards that get batches in the same order number
// the messages alike, without a clock and without talking.
func (s *Shard) position() int64 {
	sum := s.state.ArrivalBase + 1
	for _, offset := range s.state.Progress.Offsets {
		sum += offset
	}
	return sum
}

// nextStop is the first offset after from at which a load may end. Stopping there makes a load's end
// fall between the same two records however they were batched.
func (s *Shard) nextStop(b *batch.Batch, from int64) int64 {
	stop := b.To
	for _, end := range b.Ends {
		if end.Offset >= from {
			stop = min(stop, end.Offset+1)
		}
	}
	for _, end := range s.state.Endings {
		if barrier := end.Barrier[b.Partition]; barrier > from {
			stop = min(stop, barrier)
		}
	}
	return stop
}

func (s *Shard) applyRange(ctx context.Context, b *batch.Batch, keep rawKeeper, from, to int64) error {
	runs := b.Runs[sort.Search(len(b.Runs), func(i int) bool { return b.Runs[i].To > from }):]
	hearUpTo := func(offset int64) error {
		for ; len(runs) > 0 && runs[0].From < offset; runs = runs[1:] {
			if err := s.Hear(ctx, runs[0].Load, min(runs[0].To, to)-max(runs[0].From, from), runs[0].Keyless); err != nil {
				return err
			}
		}
		return nil
	}
	base := s.position() - from
	first := sort.Search(len(b.Records), func(i int) bool { return b.Records[i].Offset >= from })
	records := b.Records[first:]
	var digests [lookAhead]keyindex.Digest
	it := new(Item)
	for i := 0; i < len(records) && records[i].Offset < to; i++ {
		if i%lookAhead == 0 {
			s.warm(&digests, records[i:])
		}
		r := &records[i]
		if err := hearUpTo(r.Offset + 1); err != nil {
			return err
		}
		*it = Item{
			Verdict: &r.Verdict, Topic: s.Tap.Topic, Source: Source{b.Incarnation, b.Partition, r.Offset},
			GivenLoad: cmp.Or(r.Load, s.state.LatestLoad), Arrival: base + r.Offset, LoadedAt: s.now(), digest: digests[i%lookAhead],
		}
		if err := s.applyRecord(ctx, b, r, it, keep); err != nil {
			return err
		}
	}
	if err := hearUpTo(to); err != nil {
		return err
	}
	for _, end := range b.Ends {
		if end.Offset == to-1 {
			end.Barrier[b.Partition] = to // in its own partition, the load's records all came before it
			s.state.Endings = append(s.state.Endings, end)
			if err := s.Hear(ctx, end.Load, 0, false); err != nil {
				return err
			}
		}
	}
	return s.advance(ctx, b.Partition, to)
}

func (s *Shard) applyRecord(ctx context.Context, b *batch.Batch, r *batch.Record, it *Item, keep rawKeeper) error {
	if _, replayed := slices.BinarySearch(s.state.Replayed[b.Partition], r.Offset); replayed {
		return nil
	}
	for i := range r.Refusals {
		if refusal := &r.Refusals[i]; !refusal.Replaced {
			var err error
			if refusal.Payload, err = b.Value(r); err != nil {
				return err
			}
		}
	}
	if err := s.take(ctx, it); err != nil {
		return err
	}
	return keep(r, it)
}

// advance moves a partition's offset, and ends the loads whose barrier that passes.
func (s *Shard) advance(ctx context.Context, partition int, offset int64) error {
	s.state.Progress.Offsets[partition] = offset
	if replayed := s.state.Replayed[partition]; len(replayed) > 0 && replayed[len(replayed)-1] < offset {
		delete(s.state.Replayed, partition)
	}
	waiting := s.state.Endings[:0:0]
	for _, end := range s.state.Endings {
		if !s.Passed(end.Barrier) {
			waiting = append(waiting, end)
		} else if err := s.EndLoad(ctx, end.Load, end.LoadEnd, s.position()); err != nil {
			return err
		}
	}
	s.state.Endings = waiting
	return nil
}

// Passed reports whether the shard has taken every source partition up to the given offset.
func (s *Shard) Passed(offsets map[int]int64) bool {
	for partition, offset := range offsets {
		if s.state.Progress.Offsets[partition] < offset {
			return false
		}
	}
	return true
}
