package shard

import (
	"context"
	"encoding/json"
	"strconv"
	"time"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/sinks/iceberg"
	"github.com/taplake/taplake/sinks/iceberg/feed"
)

// Dirty reports whether anything waits for a commit.
func (s *Shard) Dirty() bool { return s.dirty }

// Urgent reports that the shard should commit now: a load has ended, check waits, or memory is short.
func (s *Shard) Urgent() bool { return s.urgent || s.dirty && s.Crowded() }

// Crowded reports that what waits for a commit takes too much memory.
func (s *Shard) Crowded() bool {
	return s.index.Crowded() || s.session.Crowded() || len(s.loads) >= changedLoads || len(s.events) >= waitingDeletes
}

// now is the _parable_loaded_at of the rows of the next commit. It is later than that of any commit
// before, so a key and this time name one version of a row.
func (s *Shard) now() int64 {
	if s.loadedAt == 0 {
		s.loadedAt = max(time.Now().UnixMicro(), s.state.LoadedAt+1)
		s.state.LoadedAt = s.loadedAt
	}
	return s.loadedAt
}

// Commit publishes the shard's rows in all its tables, with its offsets, keys and loads, or nothing.
func (s *Shard) Commit(ctx context.Context) (err error) {
	if err := s.settleEvents(ctx); err != nil {
		return err
	}
	if s.state.Keys, err = s.index.Save(ctx, s.session, s.state.Keys, s.present); err != nil {
		return err
	}
	s.state.Stamp, s.state.Progress.Position = control.NewID(), s.position()
	if s.dirty {
		s.state.Progress.CommittedAt = time.Now().UnixMilli()
	}
	offsets, err := json.Marshal(s.state.Progress.Offsets)
	if err != nil {
		return err
	}
	err = s.session.Commit(ctx, iceberg.Commit{
		State: &s.state, StateFiles: s.state.Keys.Locations(),
		Summary: map[string]string{"taplake.topic": s.Tap.Topic, "taplake.offsets": string(offsets), "taplake.shard": strconv.Itoa(s.Number)},
		Also:    func(tx control.Store, changes []iceberg.Change) error { return s.record(ctx, tx, changes) },
	})
	if err != nil {
		return err
	}
	s.dirty, s.urgent, s.loadedAt, s.loads = false, false, 0, loads{}
	return nil
}

// record is the shard's part of a commit's transaction.
func (s *Shard) record(ctx context.Context, tx control.Store, changes []iceberg.Change) (err error) {
	var seq int64
	if !s.Building && len(changes)+len(s.loads) > 0 {
		if seq, err = feed.Log(ctx, tx, s.Tap, changes); err != nil {
			return err
		}
	}
	for _, l := range s.loads {
		l.CommitSeq = seq
		if err := tx.SetShardLoad(ctx, s.Tap.ID, s.Tap.Generation, s.Number, *l); err != nil {
			return err
		}
	}
	return tx.SetProgress(ctx, s.Tap.ID, s.Tap.Generation, s.Number, s.state.Progress)
}

// Tidy frees memory if the process is short of it, and starts a compaction if one is due. Nothing may
// be uncommitted. A shard that is busy catching up puts off what can wait.
func (s *Shard) Tidy(busy bool) error {
	s.session.Compact(busy)
	return s.index.Shrink()
}

// Hurry says that batches come late, so that compaction gives way to them.
func (s *Shard) Hurry() { s.session.Hurry() }

// Compacted is closed when a compaction waits for a commit. It is nil while none is under way.
func (s *Shard) Compacted() <-chan struct{} { return s.session.Compacted() }
