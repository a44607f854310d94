package shard

import (
	"context"
	"time"

	"github.com/taplake/taplake/pipeline/control"
)

// A shard that serves takes the time of each commit from its tap's control.Clock, which keeps the watermark by that.
// One that is being built takes its times from raw, and restamp.go puts them right before it serves.

// openTime gives the next commit its time, unless it has one. That is later than the time of any commit before,
// so a key and a time name one version of a row.
func (s *Shard) openTime(ctx context.Context) error {
	if s.loadedAt != 0 || s.Building != nil {
		return nil
	}
	var loadedAt int64
	err := s.session.Update(ctx, func(tx control.Store) (err error) {
		loadedAt, err = tx.Clocks.Open(ctx, s.Tap, s.Number, s.now())
		return err
	})
	if err == nil {
		s.loadedAt, s.state.LoadedAt = loadedAt, loadedAt
	}
	return err
}

func (s *Shard) now() time.Time {
	if s.Now != nil {
		return s.Now()
	}
	return time.Now()
}

// closeTime is the clock's part of a commit's transaction.
func (s *Shard) closeTime(ctx context.Context, tx control.Store) error {
	if s.loadedAt == 0 {
		return nil
	}
	return tx.Clocks.Close(ctx, s.Tap, s.Number, s.state.LoadedAt)
}

// joinClock closes the time that the shard's last holder left open, and tells the clock of rows from before there was one.
func (s *Shard) joinClock(ctx context.Context) error {
	if s.Building != nil {
		return nil
	}
	clock, err := s.Lake.DB.Clocks.Get(ctx, s.Tap.ID)
	if _, open := clock.Open[s.Number]; err != nil || !open && clock.Landed >= s.state.LoadedAt {
		return err
	}
	return s.session.Update(ctx, func(tx control.Store) error { return tx.Clocks.Close(ctx, s.Tap, s.Number, s.state.LoadedAt) })
}

// LoadedAt is a time that none of the shard's rows is later than.
func (s *Shard) LoadedAt() int64 { return s.state.LoadedAt }
