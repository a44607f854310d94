package control

import (
	"context"
	"strings"
)

const metadataFolder = "/metadata/"

// TableLocation is the folder of the table that has a metadata file, or empty if the file is not laid
// out as <table>/metadata/<name>.
func TableLocation(metadata string) string {
	location, ok := strings.CutSuffix(metadata[:strings.LastIndexByte(metadata, '/')+1], metadataFolder)
	if !ok {
		return ""
	}
	return location
}

// Location is a folder that a table of this database has or had. The sweeper enters no other.
type Location struct {
	Path string
	// CleanAt names the state of the table in which the folder was last found to hold nothing else.
	// It is Unborn while the table has never been in the catalog.
	CleanAt string
}

// Unborn marks the folder of a table that may yet be created, or whose creation has failed.
const Unborn = "unborn"

// SweepStore keeps the sweeper's folders and checkpoints.
type SweepStore struct{ conn }

// NoteLocation remembers the folder of the table that has a metadata file.
func (s SweepStore) NoteLocation(ctx context.Context, metadata string) error {
	location := TableLocation(metadata)
	if location == "" {
		return nil
	}
	return s.exec(ctx, `INSERT INTO table_locations (location) VALUES ($1)
		ON CONFLICT (location) DO UPDATE SET clean_at = '' WHERE table_locations.clean_at = $2`, location, Unborn)
}

// NoteUnborn remembers a new table's folder before its first file, so that it is swept if the table is never created.
func (s SweepStore) NoteUnborn(ctx context.Context, location string) error {
	return s.exec(ctx, `INSERT INTO table_locations (location, clean_at) VALUES ($1, $2) ON CONFLICT DO NOTHING`, location, Unborn)
}

// Locations lists the folders that were noted and not forgotten.
func (s SweepStore) Locations(ctx context.Context) ([]Location, error) {
	return list(ctx, s.conn, func(l *Location) []any { return []any{&l.Path, &l.CleanAt} },
		`SELECT location, clean_at FROM table_locations ORDER BY location`)
}

// InUse lists the metadata files that start with prefix, and that are current or that a mirror may point to.
// This is the only way in which a mirror keeps files.
func (s SweepStore) InUse(ctx context.Context, prefix string) ([]string, error) {
	const under = ` WHERE substr(metadata_location, 1, length(CAST($1 AS TEXT))) = $1 `
	return list(ctx, s.conn, itself[string], `SELECT metadata_location FROM iceberg_tables`+under+
		`UNION SELECT metadata_location FROM mirror_pins`+under+`AND NOT overridden ORDER BY 1`, prefix)
}

// SetLocationClean stores l.CleanAt.
func (s SweepStore) SetLocationClean(ctx context.Context, l Location) error {
	return s.exec(ctx, `UPDATE table_locations SET clean_at = $2 WHERE location = $1`, l.Path, l.CleanAt)
}

// ForgetLocation forgets the folder of a dropped table, once it is empty.
func (s SweepStore) ForgetLocation(ctx context.Context, location string) error {
	return s.exec(ctx, `DELETE FROM table_locations WHERE location = $1`, location)
}

// CheckpointTimes lists when the sweeper's checkpoints were taken, oldest first.
func (s SweepStore) CheckpointTimes(ctx context.Context) ([]int64, error) {
	return list(ctx, s.conn, itself[int64], `SELECT taken_at FROM sweep_checkpoints ORDER BY 1`)
}

// AddCheckpoint stores a checkpoint.
func (s SweepStore) AddCheckpoint(ctx context.Context, takenAt int64, body []byte) error {
	return s.exec(ctx, `INSERT INTO sweep_checkpoints (taken_at, body) VALUES ($1, $2) ON CONFLICT DO NOTHING`, takenAt, body)
}

// LeaseCheckpoint gives a checkpoint to one sweeper until a time. It returns ErrNotFound if the
// checkpoint is gone, or another sweeper has it now.
func (s SweepStore) LeaseCheckpoint(ctx context.Context, takenAt, now, until int64) ([]byte, error) {
	return one(ctx, s.conn, "checkpoint", itself[[]byte], `UPDATE sweep_checkpoints SET leased_until = $3
		WHERE taken_at = $1 AND leased_until <= $2 RETURNING body`, takenAt, now, until)
}

// ReleaseCheckpoint ends a lease early.
func (s SweepStore) ReleaseCheckpoint(ctx context.Context, takenAt int64) error {
	return s.exec(ctx, `UPDATE sweep_checkpoints SET leased_until = 0 WHERE taken_at = $1`, takenAt)
}

// DropCheckpoints removes the checkpoints that were taken at or before a time.
func (s SweepStore) DropCheckpoints(ctx context.Context, through int64) error {
	return s.exec(ctx, `DELETE FROM sweep_checkpoints WHERE taken_at <= $1`, through)
}
