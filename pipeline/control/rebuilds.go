package control

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"
)

// RebuildCause is why a rebuild exists.
type RebuildCause string

// The causes.
const (
	CauseChange  RebuildCause = "change"  // a new plan that the stored tables cannot take
	CauseRequest RebuildCause = "request" // an operator asked
	// CauseAutomatic needs no approval: a field was hidden or shown again, columns are filled in, or quarantine is replayed.
	CauseAutomatic RebuildCause = "automatic"
)

// Rebuild is a replay of a tap's raw table into new tables.
type Rebuild struct {
	ID, TapID                  string
	Workspace, Connection, Tap string
	Cause                      RebuildCause
	Reasons, Tables            []string
	Hash                       string
	CreatedAt                  int64 // unique among a tap's rebuilds

	// Replay marks the automatic rebuild that lets refused records in.
	Replay bool

	State RebuildState // changed only by RebuildStore.Move
	// Backfill marks an automatic rebuild that also reads the columns which were added since a record came.
	Backfill bool
	// PlanVersion is the plan to build. With 0, it is the one that serves.
	PlanVersion  int64
	Reconsidered bool // it was declined, but its change may be queued again
	AcceptLoss   bool
	// Generation is the one that it builds, under BuiltPlan. It is 0 before that begins, and once it is thrown away.
	Generation, BuiltPlan int64
	FirstPlan             int64 // the BuiltPlan that it began with, if it has taken up followed columns since
	Attempt               int64 // raised by each worker that takes it up, which fences off the one before
	NotBefore             int64
	SupersededBy          string
	Message               string // why it halted, was declined, failed or was aborted
	Failures              int64
	Replayed, Total       int64 // messages
	Outcome               Outcome
	UpdatedAt             int64
}

// Outcome is what a rebuild does to the tables. It is known once the rebuild has caught up.
type Outcome struct {
	Losses []Loss `json:"losses,omitempty"`
	// Landed counts the refused records and elements that a replay let in, and Refused those left in quarantine.
	Landed  int64 `json:"landed"`
	Refused int64 `json:"refused"`
}

// Loss counts the rows of a serving table that a rebuild's tables lack, or the values of a column that they have as null.
type Loss struct {
	Table  string `json:"table"`
	Column string `json:"column,omitempty" doc:"Empty where rows are counted"`
	Lost   int64  `json:"lost" doc:"Rows that are gone, or values that turn to null in rows that stay"`
	Of     int64  `json:"of" doc:"The table's rows, or the column's values that are not null, before the rebuild"`
}

func (l Loss) String() string {
	if l.Column == "" {
		return fmt.Sprintf("%s: %d of %d rows", l.Table, l.Lost, l.Of)
	}
	return fmt.Sprintf("%s.%s: %d of %d values", l.Table, l.Column, l.Lost, l.Of)
}

// Bars reports whether the rebuild keeps a change from being queued, because it was declined.
func (r *Rebuild) Bars(hash string) bool {
	return r.State == Declined && !r.Reconsidered && r.Hash == hash
}

const (
	rebuildChanging = `state, plan_version, reconsidered, accept_loss, generation, built_plan, attempt, not_before, superseded_by,
		message, failures, replayed, total, outcome, updated_at, backfill, first_plan`
	rebuildColumns = `id, tap_id, workspace, connection, tap, cause, reasons, table_ids, hash, created_at, replay, ` + rebuildChanging
)

func (r *Rebuild) changing() []any {
	return []any{&r.State, &r.PlanVersion, &r.Reconsidered, &r.AcceptLoss, &r.Generation, &r.BuiltPlan, &r.Attempt, &r.NotBefore,
		&r.SupersededBy, &r.Message, &r.Failures, &r.Replayed, &r.Total, asJSON{&r.Outcome}, &r.UpdatedAt, &r.Backfill, &r.FirstPlan}
}

func (r *Rebuild) targets() []any {
	return append([]any{&r.ID, &r.TapID, &r.Workspace, &r.Connection, &r.Tap, &r.Cause, asJSON{&r.Reasons}, asJSON{&r.Tables},
		&r.Hash, &r.CreatedAt, &r.Replay}, r.changing()...)
}

// RebuildStore keeps rebuilds.
type RebuildStore struct{ conn }

// Get finds a rebuild by its ID.
func (s RebuildStore) Get(ctx context.Context, id string) (Rebuild, error) {
	return one(ctx, s.conn, "rebuild "+id, (*Rebuild).targets, `SELECT `+rebuildColumns+` FROM rebuilds WHERE id = $1`, id)
}

// OfWorkspace lists a workspace's rebuilds.
func (s RebuildStore) OfWorkspace(ctx context.Context, workspace string) ([]Rebuild, error) {
	return list(ctx, s.conn, (*Rebuild).targets, `SELECT `+rebuildColumns+` FROM rebuilds WHERE workspace = $1`, workspace)
}

// Rebuilds is the rebuilds of one tap, oldest first.
type Rebuilds []Rebuild

// Find is the oldest rebuild that matches, or nil.
func (all Rebuilds) Find(matches func(*Rebuild) bool) *Rebuild {
	for i := range all {
		if matches(&all[i]) {
			return &all[i]
		}
	}
	return nil
}

// Pending is the rebuild that waits for approval, or nil.
func (all Rebuilds) Pending() *Rebuild {
	return all.Find(func(r *Rebuild) bool { return r.State == PendingApproval })
}

// Running is the approved rebuild that keeps others from being approved, or nil.
func (all Rebuilds) Running() *Rebuild {
	return all.Find(func(r *Rebuild) bool { return r.State.Runs() && r.Cause != CauseAutomatic })
}

// Automatic is the oldest rebuild that runs without approval, or nil.
func (all Rebuilds) Automatic() *Rebuild {
	return all.Find(func(r *Rebuild) bool { return r.State.Runs() && r.Cause == CauseAutomatic })
}

// OfTap lists a tap's rebuilds.
func (s RebuildStore) OfTap(ctx context.Context, tapID string) (Rebuilds, error) {
	return list(ctx, s.conn, (*Rebuild).targets, `SELECT `+rebuildColumns+` FROM rebuilds WHERE tap_id = $1 ORDER BY created_at`, tapID)
}

// Lock lists a tap's rebuilds, and keeps them and the tap from changing until the transaction
// ends. Whoever adds or saves a rebuild calls it first.
func (s RebuildStore) Lock(ctx context.Context, tapID string) (Rebuilds, error) {
	if err := s.exec(ctx, `UPDATE taps SET held_until = held_until WHERE id = $1`, tapID); err != nil {
		return nil, err
	}
	return s.OfTap(ctx, tapID)
}

// Add stores a rebuild of a tap, which has the others so far. It waits for approval unless it is
// automatic, or the workspace approves rebuilds by itself and no other runs.
func (s RebuildStore) Add(ctx context.Context, tap Tap, others Rebuilds, r Rebuild) (Rebuild, error) {
	workspace, err := WorkspaceStore(s).Get(ctx, tap.Workspace)
	if err != nil {
		return r, err
	}
	r.ID, r.TapID, r.Workspace, r.Connection, r.Tap = NewID(), tap.ID, tap.Workspace, tap.Connection, tap.Name
	r.Hash, r.State, r.UpdatedAt = cmp.Or(r.Hash, r.ID), PendingApproval, time.Now().UnixMilli()
	if r.Cause == CauseAutomatic || workspace.RebuildApproval == ApproveAutomatically && others.Running() == nil {
		r.State = Approved
	}
	if r.State == Approved && r.Cause != CauseAutomatic {
		if err := AuditStore(s).Add(As(ctx, Actor{}), r.Act("rebuild approve", "")); err != nil {
			return r, err
		}
	}
	if r.CreatedAt = r.UpdatedAt; len(others) > 0 {
		r.CreatedAt = max(r.CreatedAt, others[len(others)-1].CreatedAt+1)
	}
	return r, s.exec(ctx, `INSERT INTO rebuilds (`+rebuildColumns+`) VALUES
		($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18, $19, $20, $21, $22, $23, $24, $25, $26, $27, $28)`, r.targets()...)
}

// Save stores the fields after a rebuild's State.
func (s RebuildStore) Save(ctx context.Context, r *Rebuild) error {
	r.UpdatedAt = time.Now().UnixMilli()
	return s.exec(ctx, `UPDATE rebuilds SET (`+rebuildChanging+`) = ($2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18) WHERE id = $1`,
		slices.Concat([]any{r.ID}, r.changing())...)
}
