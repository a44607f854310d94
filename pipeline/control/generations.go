package control

import (
	"context"
	"fmt"
	"time"
)

// Aside is where a table of the tap's generation is while that generation does not serve: before its
// swap, and after the next one. No reader's catalog shows it.
func (t Tap) Aside(name TableName) TableName {
	name.Catalog = fmt.Sprintf("%s%d", t.asideCatalogs(), t.Generation)
	return name
}

func (t Tap) asideCatalogs() string { return t.Workspace + ".aside." + t.ID + "." }

// NewGeneration gives a tap a generation number that it has never had.
func (s Store) NewGeneration(ctx context.Context, tapID string) (int64, error) {
	return one(ctx, s, "generation", itself[int64], `INSERT INTO generations VALUES ($1, 2)
		ON CONFLICT (tap_id) DO UPDATE SET last = generations.last + 1 RETURNING last`, tapID)
}

// PauseTap keeps check from sending the tap's records until a time.
func (s Store) PauseTap(ctx context.Context, id string, until time.Time) error {
	return s.exec(ctx, `UPDATE taps SET paused_until = $2 WHERE id = $1`, id, until.UnixMilli())
}

// HoldTap keeps merge from committing the tap's records until a time, so that a rebuild can catch up
// with all of them. The hold ends by itself if its rebuild dies.
func (s Store) HoldTap(ctx context.Context, id string, until time.Time) error {
	return s.exec(ctx, `UPDATE taps SET held_until = $2 WHERE id = $1`, id, until.UnixMilli())
}

// SwapTap makes next the serving generation, and restarts the tap if it was stopped. It returns
// ErrConflict unless the tap has stayed as old has it.
func (s Store) SwapTap(ctx context.Context, old, next Tap) error {
	return s.execOr(ctx, ErrConflict, `UPDATE taps SET generation = $5, plan_version = $6, shards = $7, paused_until = 0, held_until = 0, stopped = ''
		WHERE id = $1 AND generation = $2 AND commit_seq = $3 AND incarnation = $4`,
		old.ID, old.Generation, old.CommitSeq, old.Incarnation, next.Generation, next.PlanVersion, next.Shards)
}

// Replan has the plan stage go over a connection's serving Spec again. It returns ErrRevised if a
// change to the connection waits for that stage already.
func (s Store) Replan(ctx context.Context, connectionID string) error {
	return s.execOr(ctx, ErrRevised, `UPDATE connections SET revision = revision + 1, wanted = serving
		WHERE id = $1 AND planned = revision`, connectionID)
}

// DropOtherGenerations deletes the tables and the state of every generation of a tap but the serving
// one. The sweeper removes their files after its grace period. Read t after LockRebuilds.
func (s Store) DropOtherGenerations(ctx context.Context, t Tap) error {
	aside := t.asideCatalogs() + "%"
	for _, statement := range []struct {
		text string
		args []any
	}{
		{`DELETE FROM shards WHERE tap_id = $1 AND generation <> $2`, []any{t.ID, t.Generation}},
		{`DELETE FROM shard_loads WHERE tap_id = $1 AND generation <> $2`, []any{t.ID, t.Generation}},
		{`DELETE FROM writers WHERE id LIKE $1 AND id NOT LIKE $2`, []any{t.ID + ".g%.s%", fmt.Sprintf("%s.g%d.s%%", t.ID, t.Generation)}},
		{`DELETE FROM iceberg_tables WHERE catalog_name LIKE $1`, []any{aside}},
		{`DELETE FROM iceberg_namespace_properties WHERE catalog_name LIKE $1`, []any{aside}},
	} {
		if err := s.exec(ctx, statement.text, statement.args...); err != nil {
			return err
		}
	}
	return nil
}
