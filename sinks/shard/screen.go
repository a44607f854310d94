package shard

import (
	"context"
	"maps"
	"slices"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/data/batch"
	"github.com/taplake/taplake/sinks/erasure"
)

// Check drops the records of erased keys, and leaves in the batch only that there was one. Those that it sent before it
// knew of an erasure are turned into the same here.

// erasures is what a shard has of its tap's erasures.
type erasures struct {
	list *erasure.List // nil for a tap that has had none
	// The next commit stores how many messages each has dropped, and that the shard has done its part of some.
	dropped map[int64]int64
	done    []int64
}

func (s *Shard) openErasures(ctx context.Context) (err error) {
	if s.Tap.ErasuresAt > 0 {
		s.erasures.list, err = erasure.ReadList(ctx, s.Lake, s.Tap)
	}
	return err
}

func (s *Shard) refreshErasures(ctx context.Context) error {
	outdated, err := s.erasures.list.Outdated(ctx, s.Lake.DB, s.Tap.ID)
	if outdated && err == nil {
		s.erasures.list, err = erasure.ReadList(ctx, s.Lake, s.Tap)
	}
	return err
}

// screen gives the batch without the messages of erased keys. If it has none, that is b itself.
func (s *Shard) screen(ctx context.Context, b *batch.Batch) (*batch.Batch, error) {
	screened := b
	for i := 0; i < len(b.Records) && !s.erasures.list.Empty(); i++ {
		number, err := s.erasures.list.OfRecord(ctx, b, &b.Records[i])
		if err != nil {
			return nil, err
		}
		if number == 0 {
			continue
		}
		if screened == b { // the key may have been let in again since the list was read
			if err := s.refreshErasures(ctx); err != nil {
				return nil, err
			}
			screened = new(*b)
			screened.Records = slices.Clone(b.Records)
			i--
			continue
		}
		screened.Records[i] = b.Records[i].Erased(number)
	}
	return screened, nil
}

// drop counts a message that an erasure has kept out.
func (s *Shard) drop(ctx context.Context, it *item) error {
	l, err := s.loads.get(ctx, it.GivenLoad)
	if err != nil {
		return err
	}
	l.Erased++
	if s.state.Progress.Counts.Erased++; s.Building != nil {
		return nil
	}
	if s.state.Progress.Dropped.Missing++; s.erasures.dropped == nil {
		s.erasures.dropped = map[int64]int64{}
	}
	s.erasures.dropped[it.Erasure()]++
	return nil
}

// Dropped is how many messages erasures have kept out since the last commit.
func (s *Shard) Dropped() (messages int64) {
	for _, n := range s.erasures.dropped {
		messages += n
	}
	return messages
}

// recordErasures is their part of a commit's transaction.
func (s *Shard) recordErasures(ctx context.Context, tx control.Store) error {
	for _, number := range slices.Sorted(maps.Keys(s.erasures.dropped)) {
		if err := tx.Erasures.CountDropped(ctx, s.Tap.ID, number, s.erasures.dropped[number]); err != nil {
			return err
		}
	}
	if len(s.erasures.done) > 0 {
		if err := erasure.RestartMending(ctx, tx, s.Tap); err != nil {
			return err
		}
	}
	for _, number := range s.erasures.done {
		if err := tx.Erasures.NoteShard(ctx, s.Tap, number); err != nil {
			return err
		}
	}
	return nil
}
