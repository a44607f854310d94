package control

import (
	"context"
	"errors"
	"fmt"
	"strings"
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

// WriterStore keeps who may commit to which tables.
type WriterStore struct{ conn }

// Take raises a writer's epoch, after which no earlier holder can commit.
func (s WriterStore) Take(ctx context.Context, id string) (Writer, error) {
	return one(ctx, s.conn, "writer "+id, (*Writer).targets, `INSERT INTO writers (id, epoch) VALUES ($1, 1)
		ON CONFLICT (id) DO UPDATE SET epoch = writers.epoch + 1, file_floor = 0 RETURNING `+writerColumns, id)
}

// Get reads a writer without taking it.
func (s WriterStore) Get(ctx context.Context, id string) (Writer, error) {
	return one(ctx, s.conn, "writer "+id, (*Writer).targets, `SELECT `+writerColumns+` FROM writers WHERE id = $1`, id)
}

// List lists every writer.
func (s WriterStore) List(ctx context.Context) ([]Writer, error) {
	return list(ctx, s.conn, (*Writer).targets, `SELECT `+writerColumns+` FROM writers`)
}

// Confirm returns ErrFenced unless w's epoch is current, and keeps it so until the transaction ends.
func (s WriterStore) Confirm(ctx context.Context, w Writer) error {
	return s.execOr(ctx, ErrFenced, `UPDATE writers SET epoch = epoch WHERE id = $1 AND epoch = $2`, w.ID, w.Epoch)
}

// Advance records commit number w.Commits. It returns ErrFenced unless w's epoch is current
// and that commit is the next one.
func (s WriterStore) Advance(ctx context.Context, w Writer) error {
	return s.execOr(ctx, ErrFenced, `UPDATE writers SET commits = $3, file_floor = $4, state = $5
		WHERE id = $1 AND epoch = $2 AND commits = $6`, w.ID, w.Epoch, w.Commits, w.FileFloor, w.State, w.Commits-1)
}

// Progress is how far one shard of merge has committed.
type Progress struct {
	Incarnation int64 `json:"incarnation"`
	// Offsets has the next offset of each source partition that the shard has heard of.
	Offsets map[int]int64 `json:"offsets"`
	// CheckedOffset is the next offset of the shard's partition of the checked topic.
	CheckedOffset int64 `json:"checkedOffset"`
	CommittedAt   int64 `json:"committedAt"`        // Unix milliseconds
	Position      int64 `json:"position"`           // of the next message, in the order of arrival
	Rows          int64 `json:"rows"`               // now in the main table
	Withheld      int64 `json:"withheld,omitempty"` // rows now in the withheld table
	// Counts and the fields after it add up all that the shard has ever taken.
	Counts Counts `json:"counts"`
	// InvalidOrder and MissingOrder count updates that lost because their ordering value was invalid, or missing.
	MissingOrder int64            `json:"missingOrder,omitempty"`
	InvalidOrder int64            `json:"invalidOrder"`
	Reasons      map[string]int64 `json:"reasons,omitempty"`    // quarantine rows by reason
	Undeclared   map[string]int64 `json:"undeclared,omitempty"` // records by undeclared path
	Dropped      Dropped          `json:"dropped,omitzero"`
	Pulse        Pulse            `json:"pulse,omitzero"`
}

// ShardWriter is the ID of the Writer of a shard.
func ShardWriter(tapID string, generation int64, shard int) string {
	return fmt.Sprintf("%s.g%d.s%d", tapID, generation, shard)
}

// GenerationOf is the generation of a ShardWriter, or 1 for any other name.
func GenerationOf(writer string) int64 {
	generation := int64(1)
	_, rest, _ := strings.Cut(writer, ".")
	_, _ = fmt.Sscanf(rest, "g%d.s", &generation) // it stays 1 if that fails
	return generation
}

// ProgressStore keeps how far each shard has committed.
type ProgressStore struct{ conn }

// Get has an entry for each shard of the tap's generation. It is zero until a shard commits.
func (s ProgressStore) Get(ctx context.Context, t Tap) ([]Progress, error) {
	type stored struct {
		shard int
		Progress
	}
	rows, err := list(ctx, s.conn, func(r *stored) []any { return []any{&r.shard, asJSON{&r.Progress}} },
		`SELECT shard, progress FROM shards WHERE tap_id = $1 AND generation = $2 AND shard < $3`, t.ID, t.Generation, t.Shards)
	if err != nil {
		return nil, fmt.Errorf("progress of %s: %w", t.Label(), err)
	}
	all := make([]Progress, t.Shards)
	for _, r := range rows {
		all[r.shard] = r.Progress
	}
	return all, nil
}

// Set stores a shard's progress.
func (s ProgressStore) Set(ctx context.Context, tapID string, generation int64, shard int, p Progress) error {
	return s.exec(ctx, `INSERT INTO shards VALUES ($1, $2, $3, $4)
		ON CONFLICT (tap_id, generation, shard) DO UPDATE SET progress = excluded.progress`, tapID, generation, shard, asJSON{p})
}

// Committed is the offset of a source partition below which every shard has committed, or 0.
func Committed(t Tap, shards []Progress, partition int) int64 {
	var least int64
	for i, p := range shards {
		if p.Incarnation != t.Incarnation {
			return 0
		}
		if i == 0 || p.Offsets[partition] < least {
			least = p.Offsets[partition]
		}
	}
	return least
}
