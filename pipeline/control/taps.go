package control

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"
)

// Tap is what the stages need to know of a tap in a workspace.
type Tap struct {
	ID           string
	Workspace    string
	ConnectionID string
	Connection   string
	Name         string
	Enabled      bool

	Topic           string // where its records arrive
	Attached        bool   // Topic is someone else's: never written to, and its headers are ignored
	StartAtLatest   bool
	QuarantineTopic string
	CheckedTopic    string // a partition for each shard
	QuarantineTable string

	Shards      int
	Generation  int64 // raised by each rebuild's swap, from 1
	PlanVersion int64 // the serving plan
	Incarnation int64 // raised when Topic starts over, which makes earlier offsets meaningless
	Rewinds     int64 // raised to make check start again from merge's last commit
	PausedUntil int64 // Unix milliseconds before which check sends nothing, for a rebuild's swap

	// FilledPlan is the latest plan whose every column was read from every stored record, or NoRecords.
	FilledPlan int64
	// AwaitsAccess says that the serving plan has an access or identity annotation on a column which stored
	// rows lack. They must open nothing and grant nothing until a rebuild has filled it.
	AwaitsAccess bool
	// ErasuresAt rises whenever keys are erased or let in again, in Unix milliseconds. It is 0 before the first erasure.
	ErasuresAt int64

	Stopped     string // why the tap waits for an operator, and what to do; empty while it runs
	LastError   string
	LastErrorAt int64 // Unix milliseconds
	CommitSeq   int64 // the last entry of its commit log
}

// Label names the tap in logs and metrics.
func (t Tap) Label() string { return t.Workspace + "." + t.Connection + "." + t.Name }

// OwnTopic is the topic that the tap reads while no other is attached.
func (t Tap) OwnTopic() string { return strings.TrimSuffix(t.QuarantineTopic, ".quarantine") }

// Running reports whether the stages should consume the tap.
func (t Tap) Running() bool { return t.Enabled && t.Stopped == "" }

const tapColumns = `id, workspace, connection_id, connection, name, enabled, topic, attached, start_at_latest,
	quarantine_topic, checked_topic, quarantine_table, shards, generation, plan_version, incarnation, rewinds,
	stopped, last_error, last_error_at, commit_seq, paused_until, filled_plan, awaits_access, erasures_at`

func (t *Tap) targets() []any {
	return []any{&t.ID, &t.Workspace, &t.ConnectionID, &t.Connection, &t.Name, &t.Enabled, &t.Topic, &t.Attached,
		&t.StartAtLatest, &t.QuarantineTopic, &t.CheckedTopic, &t.QuarantineTable, &t.Shards, &t.Generation,
		&t.PlanVersion, &t.Incarnation, &t.Rewinds, &t.Stopped, &t.LastError, &t.LastErrorAt, &t.CommitSeq, &t.PausedUntil,
		&t.FilledPlan, &t.AwaitsAccess, &t.ErasuresAt}
}

// TapStore keeps what the stages need to know of each tap.
type TapStore struct{ conn }

// Create stores a new tap.
func (s TapStore) Create(ctx context.Context, t Tap) error {
	return s.exec(ctx, `INSERT INTO taps (`+tapColumns+`) VALUES
		($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18, $19, $20, $21, $22, $23, $24, $25)`, t.targets()...)
}

// All lists the taps of every workspace.
func (s TapStore) All(ctx context.Context) ([]Tap, error) {
	return list(ctx, s.conn, (*Tap).targets, `SELECT `+tapColumns+` FROM taps ORDER BY workspace, connection, name`)
}

// List lists the taps of one workspace.
func (s TapStore) List(ctx context.Context, workspace string) ([]Tap, error) {
	return list(ctx, s.conn, (*Tap).targets, `SELECT `+tapColumns+` FROM taps WHERE workspace = $1 ORDER BY connection, name`, workspace)
}

// Get finds a tap by its ID.
func (s TapStore) Get(ctx context.Context, id string) (Tap, error) {
	return one(ctx, s.conn, "tap "+id, (*Tap).targets, `SELECT `+tapColumns+` FROM taps WHERE id = $1`, id)
}

// Stop stops a tap until an operator acts. The message says why, and what to do.
func (s TapStore) Stop(ctx context.Context, id, message string) error {
	return s.exec(ctx, `UPDATE taps SET stopped = $2 WHERE id = $1 AND stopped = ''`, id, message)
}

// NoteError keeps the latest failure of a tap for its status.
func (s TapStore) NoteError(ctx context.Context, id, message string) error {
	return s.exec(ctx, `UPDATE taps SET last_error = $2, last_error_at = $3 WHERE id = $1`, id, message, time.Now().UnixMilli())
}

// Rewind makes check start again from what merge has committed.
func (s TapStore) Rewind(ctx context.Context, id string) error {
	return s.exec(ctx, `UPDATE taps SET rewinds = rewinds + 1 WHERE id = $1`, id)
}

// Restart lets a stopped tap run again in the given incarnation, from what merge has committed. It
// fails if the tap was restarted or rewound since it was read.
func (s TapStore) Restart(ctx context.Context, t Tap, incarnation int64) error {
	return s.execOr(ctx, errors.New("the tap changed meanwhile; try again"),
		`UPDATE taps SET stopped = '', last_error = '', last_error_at = 0, incarnation = $2, rewinds = rewinds + 1
		WHERE id = $1 AND incarnation = $3 AND rewinds = $4`, t.ID, incarnation, t.Incarnation, t.Rewinds)
}

// ClearError forgets a tap's last error if it is the given one.
func (s TapStore) ClearError(ctx context.Context, id, message string) error {
	return s.exec(ctx, `UPDATE taps SET last_error = '', last_error_at = 0 WHERE id = $1 AND last_error = $2`, id, message)
}

// HiddenTable is where a table of the tap is kept once no plan has it: in a catalog that nothing serves.
func (t Tap) HiddenTable(name string) TableName {
	return TableName{t.Workspace + ".hidden", t.ID, name}
}

// Replan stores t's switch, source and plan version. A new topic starts a new incarnation, and
// restarts a stopped tap. It returns ErrConflict if the tap has left old's generation, plan or incarnation.
func (s TapStore) Replan(ctx context.Context, old, t Tap) error {
	err := s.execOr(ctx, ErrConflict, `UPDATE taps SET enabled = $4, attached = $5, start_at_latest = $6, plan_version = $7,
		incarnation = incarnation + CASE WHEN topic = $8 THEN 0 ELSE 1 END, stopped = CASE WHEN topic = $8 THEN stopped ELSE '' END, topic = $8
		WHERE id = $1 AND generation = $2 AND plan_version = $3 AND incarnation = $9`,
		old.ID, old.Generation, old.PlanVersion, t.Enabled, t.Attached, t.StartAtLatest, t.PlanVersion, t.Topic, old.Incarnation)
	if err != nil {
		return err
	}
	return s.settleAccess(ctx, old.ID)
}

const retiredFormat = 1

type retiredTap struct {
	Format int
	Tap
}

// Retire takes a tap that has left its plugin away from the stages. Its plans and progress stay.
func (s TapStore) Retire(ctx context.Context, id string) error {
	t, err := one(ctx, s.conn, "tap "+id, (*Tap).targets, `DELETE FROM taps WHERE id = $1 RETURNING `+tapColumns, id)
	if err != nil {
		return err
	}
	body, err := json.Marshal(retiredTap{retiredFormat, t})
	if err != nil {
		return err
	}
	return s.exec(ctx, `INSERT INTO retired_taps VALUES ($1, $2)`, id, string(body))
}

// Restore undoes RetireTap.
func (s TapStore) Restore(ctx context.Context, t Tap) error {
	if err := s.execOr(ctx, ErrConflict, `DELETE FROM retired_taps WHERE id = $1`, t.ID); err != nil {
		return err
	}
	if err := s.Create(ctx, t); err != nil {
		return err
	}
	return ErasureStore(s).showOnTap(ctx, t.ID)
}

// Retired lists the retired taps of every workspace.
func (s TapStore) Retired(ctx context.Context) ([]Tap, error) {
	bodies, err := list(ctx, s.conn, itself[[]byte], `SELECT body FROM retired_taps ORDER BY id`)
	if err != nil {
		return nil, err
	}
	taps := make([]Tap, len(bodies))
	for i, body := range bodies {
		var stored retiredTap
		if err := json.Unmarshal(body, &stored); err != nil {
			return nil, err
		}
		if stored.Format > retiredFormat {
			return nil, fmt.Errorf("the retired tap %s has format %d, which is newer than this taplake: upgrade it", stored.Label(), stored.Format)
		}
		taps[i] = stored.Tap
	}
	return taps, nil
}

// Aside is where a table of the tap's generation is while that generation does not serve: before its
// swap, and after the next one. No reader's catalog shows it.
func (t Tap) Aside(name TableName) TableName {
	name.Catalog = fmt.Sprintf("%s%d", t.asideCatalogs(), t.Generation)
	return name
}

func (t Tap) asideCatalogs() string { return t.Workspace + ".aside." + t.ID + "." }

// NewGeneration gives a tap a generation number that it has never had.
func (s TapStore) NewGeneration(ctx context.Context, tapID string) (int64, error) {
	return one(ctx, s.conn, "generation", itself[int64], `INSERT INTO generations VALUES ($1, 2)
		ON CONFLICT (tap_id) DO UPDATE SET last = generations.last + 1 RETURNING last`, tapID)
}

// Pause keeps check from sending the tap's records until a time.
func (s TapStore) Pause(ctx context.Context, id string, until time.Time) error {
	return s.exec(ctx, `UPDATE taps SET paused_until = $2 WHERE id = $1`, id, until.UnixMilli())
}

// Hold keeps merge from committing the tap's records until a time, so that a rebuild can catch up
// with all of them. The hold ends by itself if its rebuild dies.
func (s TapStore) Hold(ctx context.Context, id string, until time.Time) error {
	return s.exec(ctx, `UPDATE taps SET held_until = $2 WHERE id = $1`, id, until.UnixMilli())
}

// Swap makes next the serving generation, and restarts the tap if it was stopped. It returns
// ErrConflict unless the tap has stayed as old has it.
func (s TapStore) Swap(ctx context.Context, old, next Tap) error {
	err := s.execOr(ctx, ErrConflict, `UPDATE taps SET generation = $5, plan_version = $6, shards = $7, paused_until = 0, held_until = 0, stopped = ''
		WHERE id = $1 AND generation = $2 AND commit_seq = $3 AND incarnation = $4`,
		old.ID, old.Generation, old.CommitSeq, old.Incarnation, next.Generation, next.PlanVersion, next.Shards)
	if err != nil {
		return err
	}
	if err := s.noteFilled(ctx, old.ID); err != nil {
		return err
	}
	return s.settleAccess(ctx, old.ID)
}

// ReplayWriter is the ID of the Writer that keeps how far a rebuild has replayed into a generation.
func ReplayWriter(tapID string, generation int64) string {
	return fmt.Sprintf("%s.g%d.replay", tapID, generation)
}

// DropOtherGenerations deletes the tables and the state of every generation of a tap but the serving
// one. The sweeper removes their files after its grace period. Read t after RebuildStore.Lock.
func (s TapStore) DropOtherGenerations(ctx context.Context, t Tap) error {
	aside := t.asideCatalogs() + "%"
	for _, statement := range []struct {
		text string
		args []any
	}{
		// Writers go first, as a commit locks them first.
		{`DELETE FROM writers WHERE id LIKE $1 AND id NOT LIKE $2`, []any{t.ID + ".g%.%", fmt.Sprintf("%s.g%d.s%%", t.ID, t.Generation)}},
		{`DELETE FROM shards WHERE tap_id = $1 AND generation <> $2`, []any{t.ID, t.Generation}},
		{`DELETE FROM shard_loads WHERE tap_id = $1 AND generation <> $2`, []any{t.ID, t.Generation}},
		{`UPDATE rebuilds SET generation = 0 WHERE tap_id = $1 AND state NOT IN ($2, $3)`, []any{t.ID, Swapped, Cleaned}},
		{`DELETE FROM iceberg_tables WHERE catalog_name LIKE $1`, []any{aside}},
		{`DELETE FROM iceberg_namespace_properties WHERE catalog_name LIKE $1`, []any{aside}},
	} {
		if err := s.exec(ctx, statement.text, statement.args...); err != nil {
			return err
		}
	}
	return nil
}
