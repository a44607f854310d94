package control

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// PurgePart is one kind of place from which an erasure's bytes go. Each goes at its own pace, so a stage that is
// down holds up only its own.
type PurgePart string

// The parts.
const (
	PurgeTables   PurgePart = "tables"   // the files of the tap's tables and key logs, in all its generations
	PurgeDerived  PurgePart = "derived"  // its search index and quality counts, and the identity and access tables
	PurgeTopics   PurgePart = "topics"   // its own, checked and quarantine topics
	PurgeDatabase PurgePart = "database" // the control store
)

// Purge is the removal of the bytes of a tap's erased rows from one part. Its times are Unix milliseconds, or 0.
type Purge struct {
	ErasureID, TapID string
	Part             PurgePart
	Workspace        string
	// At StartedAt the rows were deleted. From DeadAt on nothing needs their bytes, and at GoneAt those were deleted.
	StartedAt, DeadAt, GoneAt int64
	// Waiting says what keeps it from its next step.
	Waiting string
	State   PurgeState
}

// PurgeState is what a purge remembers between its steps.
type PurgeState struct {
	// Asked says that the stages have been asked to scrub what they derived.
	Asked bool `json:"asked,omitempty"`
	// Arrived has the ends of the tap's own topic when the purge began, and ReadAt is when the tap had read that far.
	Arrived []int64 `json:"arrived,omitempty"`
	ReadAt  int64   `json:"readAt,omitempty"`
	// Cuts has, by topic, where it is to be trimmed.
	Cuts map[string]Source `json:"cuts,omitempty"`
	// Beyond names what turned out to be beyond reach.
	Beyond []string `json:"beyond,omitempty"`
}

// Key tells the purge from all others.
func (p Purge) Key() string { return fmt.Sprint(p.ErasureID, "/", p.TapID, "/", p.Part) }

func (p *Purge) targets() []any {
	return []any{&p.ErasureID, &p.TapID, &p.Part, &p.Workspace, &p.StartedAt, &p.DeadAt, &p.GoneAt, &p.Waiting, asJSON{&p.State}}
}

const (
	selectPurges = `SELECT erasure_id, tap_id, part, workspace, started_at, dead_at, gone_at, waiting, state FROM purges `
	wherePurge   = ` WHERE erasure_id = $1 AND tap_id = $2 AND part = $3 `
)

// PurgeStore keeps purges, and their requests to other stages.
type PurgeStore struct{ conn }

// Start begins all the parts of a purge. Call it in the transaction that deletes the last of the rows.
func (s PurgeStore) Start(ctx context.Context, erasureID string, t Tap) (err error) {
	for _, part := range []PurgePart{PurgeTables, PurgeDerived, PurgeTopics, PurgeDatabase} {
		if err == nil {
			err = s.exec(ctx, `INSERT INTO purges (erasure_id, tap_id, part, workspace, started_at) VALUES ($1, $2, $3, $4, $5)
				ON CONFLICT DO NOTHING`, erasureID, t.ID, part, t.Workspace, time.Now().UnixMilli())
		}
	}
	return err
}

// StartForLater begins a purge of the topics of each tap that has dropped more records for erased keys, unless the last
// such one began after a time. Its ErasureID has the count of those records, so processes that race begin only one.
func (s PurgeStore) StartForLater(ctx context.Context, now, unlessAfter time.Time) error {
	const later = `erasure_id LIKE 'later-%'`
	err := s.exec(ctx, `INSERT INTO purges (erasure_id, tap_id, part, workspace, started_at)
		SELECT 'later-' || CAST(sum(dropped) AS TEXT), tap_id, CAST($1 AS TEXT), workspace, CAST($2 AS BIGINT) FROM erasures
		WHERE dropped > 0 AND tap_id NOT IN (SELECT tap_id FROM purges WHERE `+later+` AND started_at > $3)
		GROUP BY tap_id, workspace ON CONFLICT DO NOTHING`, PurgeTopics, now.UnixMilli(), unlessAfter.UnixMilli())
	if err != nil {
		return err
	}
	return s.exec(ctx, `DELETE FROM purges WHERE `+later+` AND gone_at > 0
		AND started_at < (SELECT max(started_at) FROM purges p WHERE p.tap_id = purges.tap_id AND p.`+later+`)`)
}

// Of lists the purges of an erasure. A tap has none until its rows are deleted.
func (s PurgeStore) Of(ctx context.Context, erasureID string) ([]Purge, error) {
	return list(ctx, s.conn, (*Purge).targets, selectPurges+`WHERE erasure_id = $1 ORDER BY tap_id, part`, erasureID)
}

// Due lists the purges that have not ended, and that no worker has at a time.
func (s PurgeStore) Due(ctx context.Context, now time.Time) ([]Purge, error) {
	return list(ctx, s.conn, (*Purge).targets, selectPurges+`WHERE gone_at = 0 AND due_at <= $1 ORDER BY started_at, part DESC`, now.UnixMilli())
}

// Dead lists the purges that wait only for the sweep.
func (s PurgeStore) Dead(ctx context.Context) ([]Purge, error) {
	return list(ctx, s.conn, (*Purge).targets, selectPurges+`WHERE gone_at = 0 AND dead_at > 0 AND part IN ($1, $2)`, PurgeTables, PurgeDerived)
}

// DerivedAt has, by tap ID, the latest DeadAt of what was derived from each tap that has had a purge.
func (s PurgeStore) DerivedAt(ctx context.Context) (map[string]int64, error) {
	rows, err := list(ctx, s.conn, func(p *Purge) []any { return []any{&p.TapID, &p.DeadAt} },
		`SELECT tap_id, max(dead_at) FROM purges WHERE part = $1 AND dead_at > 0 GROUP BY tap_id`, PurgeDerived)
	all := make(map[string]int64, len(rows))
	for _, p := range rows {
		all[p.TapID] = p.DeadAt
	}
	return all, err
}

// Take gives a purge to one worker until a time, and reads it again. It returns ErrNotFound while another has it.
func (s PurgeStore) Take(ctx context.Context, p Purge, now, until time.Time) (Purge, error) {
	return one(ctx, s.conn, "purge", (*Purge).targets, `UPDATE purges SET due_at = $5`+wherePurge+`AND gone_at = 0 AND due_at <= $4
		RETURNING erasure_id, tap_id, part, workspace, started_at, dead_at, gone_at, waiting, state`,
		p.ErasureID, p.TapID, p.Part, now.UnixMilli(), until.UnixMilli())
}

// Save stores a purge that has not ended before, and says when to look at it again.
func (s PurgeStore) Save(ctx context.Context, p Purge, due time.Time) error {
	return s.exec(ctx, `UPDATE purges SET dead_at = $4, gone_at = $5, waiting = $6, state = $7, due_at = $8`+wherePurge+`AND gone_at = 0`,
		p.ErasureID, p.TapID, p.Part, p.DeadAt, p.GoneAt, p.Waiting, asJSON{p.State}, due.UnixMilli())
}

// Scrub asks a writer to rid what it has derived from a tap of every row that the tap no longer has.
type Scrub struct{ ID, WriterID, TapID string }

// SearchWriter is the ID of the Writer of a tap's search index.
func SearchWriter(tapID string) string { return "search." + tapID }

// Ask stores a Scrub, unless the writer has never been taken, and so holds nothing.
func (s PurgeStore) Ask(ctx context.Context, writerID string, t Tap) error {
	return s.exec(ctx, `INSERT INTO scrubs SELECT CAST($1 AS TEXT), id, CAST($3 AS TEXT), CAST($4 AS TEXT) FROM writers WHERE id = $2`,
		NewID(), writerID, t.ID, t.Workspace)
}

// Asked lists the scrubs that a workspace's writers have yet to do, by writer. A writer reads its own before it reads
// the taps, and answers them in the commit that brings it up to that moment.
func (s PurgeStore) Asked(ctx context.Context, workspace string) (map[string][]Scrub, error) {
	rows, err := list(ctx, s.conn, func(r *Scrub) []any { return []any{&r.ID, &r.WriterID, &r.TapID} },
		`SELECT id, writer_id, tap_id FROM scrubs WHERE workspace = $1 AND writer_id IN (SELECT id FROM writers)`, workspace)
	all := map[string][]Scrub{}
	for _, r := range rows {
		all[r.WriterID] = append(all[r.WriterID], r)
	}
	return all, err
}

// Answer forgets scrubs that are done.
func (s PurgeStore) Answer(ctx context.Context, done []Scrub) (err error) {
	for i := 0; i < len(done) && err == nil; i++ {
		err = s.exec(ctx, `DELETE FROM scrubs WHERE id = $1`, done[i].ID)
	}
	return err
}

// OverrideMirrors ends the hold of mirrors on the earlier versions of some tables of a tap, and on those tables of its
// connection that are no longer served.
func (s PurgeStore) OverrideMirrors(ctx context.Context, t Tap, tables []string) error {
	const override = `UPDATE mirror_pins SET overridden = TRUE WHERE catalog_name = $1 AND table_namespace = $2
		AND metadata_location NOT IN (SELECT metadata_location FROM iceberg_tables WHERE catalog_name = $1) AND `
	err := s.exec(ctx, override+`table_name NOT IN (SELECT table_name FROM iceberg_tables WHERE catalog_name = $1 AND table_namespace = $2)`,
		t.Workspace, t.Connection)
	for i := 0; i < len(tables) && err == nil; i++ {
		err = s.exec(ctx, override+`table_name = $3`, t.Workspace, t.Connection, tables[i])
	}
	return err
}

// Overridden lists the metadata files of the pins that OverrideMirrors has overridden.
func (s PurgeStore) Overridden(ctx context.Context) ([]string, error) {
	return list(ctx, s.conn, itself[string], `SELECT metadata_location FROM mirror_pins WHERE overridden`)
}

// OverrideFollowers drops a tap's commit log up to an entry. A follower that has not come so far reads the tap whole.
func (s PurgeStore) OverrideFollowers(ctx context.Context, tapID string, through int64) error {
	return s.exec(ctx, `DELETE FROM commit_log WHERE tap_id = $1 AND seq <= $2`, tapID, through)
}

// ClearMessages takes out the errors and warnings that a tap's connection had by a time, since they may quote a record or
// its source's answer. A sync of one tap asks for the keys of another.
func (s PurgeStore) ClearMessages(ctx context.Context, t Tap, by int64) error {
	const (
		cleared      = "(the text was removed by an erasure)"
		ofConnection = `(SELECT id FROM taps WHERE connection_id = $1 UNION SELECT CAST($2 AS TEXT))`
	)
	for _, statement := range []string{
		`UPDATE syncs SET warning = $4 WHERE tap_id IN ` + ofConnection + ` AND warning <> '' AND started_at <= $3`,
		`UPDATE syncs SET failure = $4 WHERE tap_id IN ` + ofConnection + ` AND failure <> '' AND started_at <= $3`,
		`UPDATE rebuilds SET message = $4 WHERE tap_id IN ` + ofConnection + ` AND message <> '' AND failures > 0 AND updated_at <= $3`,
	} {
		if err := s.exec(ctx, statement, t.ConnectionID, t.ID, by, cleared); err != nil {
			return err
		}
	}
	return s.exec(ctx, `UPDATE taps SET last_error = '', last_error_at = 0 WHERE id IN `+ofConnection+` AND last_error <> '' AND last_error_at <= $3`,
		t.ConnectionID, t.ID, by)
}

// Postgres reports whether the database is PostgreSQL's, whose files are beyond reach.
func (db *DB) Postgres() bool { return db.postgres }

// Wipe leaves nothing in an SQLite file, or in its log, of the rows that were deleted or changed. PostgreSQL has no such call.
func (db *DB) Wipe(ctx context.Context) error {
	if db.postgres {
		return nil
	}
	select {
	case db.writing <- struct{}{}:
		defer func() { <-db.writing }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if _, err := db.ExecContext(ctx, `VACUUM`); err != nil {
		return fmt.Errorf("vacuum the database: %w", err)
	}
	busy, err := one(ctx, db.conn, "checkpoint", func(busy *bool) []any { return []any{busy, new(int), new(int)} }, `PRAGMA wal_checkpoint(TRUNCATE)`)
	if err == nil && busy {
		return errors.New("another program keeps the database's log in use")
	}
	return err
}
