package control

import (
	"context"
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
	stopped, last_error, last_error_at, commit_seq, paused_until`

func (t *Tap) targets() []any {
	return []any{&t.ID, &t.Workspace, &t.ConnectionID, &t.Connection, &t.Name, &t.Enabled, &t.Topic, &t.Attached,
		&t.StartAtLatest, &t.QuarantineTopic, &t.CheckedTopic, &t.QuarantineTable, &t.Shards, &t.Generation,
		&t.PlanVersion, &t.Incarnation, &t.Rewinds, &t.Stopped, &t.LastError, &t.LastErrorAt, &t.CommitSeq, &t.PausedUntil}
}

// CreateTap stores a new tap.
func (s Store) CreateTap(ctx context.Context, t Tap) error {
	return s.exec(ctx, `INSERT INTO taps (`+tapColumns+`) VALUES
		($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18, $19, $20, $21, $22)`, t.targets()...)
}

// Taps lists the taps of every workspace.
func (s Store) Taps(ctx context.Context) ([]Tap, error) {
	return list(ctx, s, (*Tap).targets, `SELECT `+tapColumns+` FROM taps ORDER BY workspace, connection, name`)
}

// WorkspaceTaps lists the taps of one workspace.
func (s Store) WorkspaceTaps(ctx context.Context, workspace string) ([]Tap, error) {
	return list(ctx, s, (*Tap).targets, `SELECT `+tapColumns+` FROM taps WHERE workspace = $1 ORDER BY connection, name`, workspace)
}

// Tap finds a tap by its ID.
func (s Store) Tap(ctx context.Context, id string) (Tap, error) {
	return one(ctx, s, "tap "+id, (*Tap).targets, `SELECT `+tapColumns+` FROM taps WHERE id = $1`, id)
}

// StopTap stops a tap until an operator acts. The message says why, and what to do.
func (s Store) StopTap(ctx context.Context, id, message string) error {
	return s.exec(ctx, `UPDATE taps SET stopped = $2 WHERE id = $1 AND stopped = ''`, id, message)
}

// NoteTapError keeps the latest failure of a tap for its status.
func (s Store) NoteTapError(ctx context.Context, id, message string) error {
	return s.exec(ctx, `UPDATE taps SET last_error = $2, last_error_at = $3 WHERE id = $1`, id, message, time.Now().UnixMilli())
}

// RewindTap makes check start again from what merge has committed.
func (s Store) RewindTap(ctx context.Context, id string) error {
	return s.exec(ctx, `UPDATE taps SET rewinds = rewinds + 1 WHERE id = $1`, id)
}
