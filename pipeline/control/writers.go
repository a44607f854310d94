package control

import (
	"context"
	"errors"
)

// ErrFenced says that another worker has taken over a writer.
var ErrFenced = errors.New("another worker has taken over")

// Writer is the right to commit to some tables: a merge shard's, derive's or publish's.
type Writer struct {
	ID      string // letters, digits and dots; the names of its files start with it
	Epoch   int64  // raised by each worker that takes it
	Commits int64
	// FileFloor says that files of this epoch with a lower number are committed or abandoned.
	FileFloor int64
	State     []byte // whatever its owner commits with the tables
}

func (w *Writer) targets() []any { return []any{&w.ID, &w.Epoch, &w.Commits, &w.FileFloor, &w.State} }

const writerColumns = `id, epoch, commits, file_floor, state`

// TakeWriter raises a writer's epoch, after which no earlier holder can commit.
func (s Store) TakeWriter(ctx context.Context, id string) (Writer, error) {
	return one(ctx, s, "writer "+id, (*Writer).targets, `INSERT INTO writers (id, epoch) VALUES ($1, 1)
		ON CONFLICT (id) DO UPDATE SET epoch = writers.epoch + 1, file_floor = 0 RETURNING `+writerColumns, id)
}

// Writer reads a writer without taking it.
func (s Store) Writer(ctx context.Context, id string) (Writer, error) {
	return one(ctx, s, "writer "+id, (*Writer).targets, `SELECT `+writerColumns+` FROM writers WHERE id = $1`, id)
}

// Writers lists every writer.
func (s Store) Writers(ctx context.Context) ([]Writer, error) {
	return list(ctx, s, (*Writer).targets, `SELECT `+writerColumns+` FROM writers`)
}

// AdvanceWriter records commit number w.Commits. It returns ErrFenced unless w's epoch is current
// and that commit is the next one.
func (s Store) AdvanceWriter(ctx context.Context, w Writer) error {
	return s.execOr(ctx, ErrFenced, `UPDATE writers SET commits = $3, file_floor = $4, state = $5
		WHERE id = $1 AND epoch = $2 AND commits = $6`, w.ID, w.Epoch, w.Commits, w.FileFloor, w.State, w.Commits-1)
}
