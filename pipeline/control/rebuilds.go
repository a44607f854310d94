package control

import (
	"context"
	"database/sql/driver"
	"encoding/json"
	"fmt"
	"slices"
	"time"
)

// RebuildState is how far a rebuild has come.
type RebuildState string

// The states of a rebuild.
const (
	PendingApproval RebuildState = "PENDING_APPROVAL"
	Superseded      RebuildState = "SUPERSEDED"
	Declined        RebuildState = "DECLINED"
	Approved        RebuildState = "APPROVED"
	Building        RebuildState = "BUILDING"
	Ready           RebuildState = "READY"
	Swapped         RebuildState = "SWAPPED"
	Cleaned         RebuildState = "CLEANED"
	Failed          RebuildState = "FAILED"
	Aborted         RebuildState = "ABORTED"
)

// RebuildStates lists every state.
var RebuildStates = []RebuildState{PendingApproval, Superseded, Declined, Approved, Building, Ready, Swapped, Cleaned, Failed, Aborted}

// Runs reports whether a rebuild is approved, and has neither swapped nor stopped.
func (s RebuildState) Runs() bool { return s == Approved || s == Building || s == Ready }

// Serves reports whether a rebuild has swapped.
func (s RebuildState) Serves() bool { return s == Swapped || s == Cleaned }

// RebuildCause is why a rebuild exists.
type RebuildCause string

// The causes.
const (
	CauseChange  RebuildCause = "change"  // a new plan that the stored tables cannot take
	CauseRequest RebuildCause = "request" // an operator asked
	// CauseAutomatic needs no approval: a field was excluded or shown again, or quarantine is replayed.
	CauseAutomatic RebuildCause = "automatic"
)

// Rebuild is a replay of a tap's raw table into new tables.
type Rebuild struct {
	ID, TapID                  string
	Workspace, Connection, Tap string
	Cause                      RebuildCause
	Reasons, Tables            Texts
	Hash                       string
	CreatedAt                  int64 // unique among a tap's rebuilds

	State RebuildState
	// PlanVersion is the plan to build. With 0, it is the one that serves.
	PlanVersion  int64
	Reconsidered bool  // it was declined, but its change may be queued again
	Generation   int64 // that its latest attempt builds; 0 before the first, and once that is thrown away
	NotBefore    int64
	SupersededBy string
	Message      string // why it was declined, failed or was aborted
	Failures     int64
	Replayed     int64 // messages, out of Total
	Total        int64
	UpdatedAt    int64
}

// Bars reports whether the rebuild keeps a change from being queued, because it was declined.
func (r *Rebuild) Bars(hash string) bool {
	return r.State == Declined && !r.Reconsidered && r.Hash == hash
}

// Texts is a list that is stored as JSON.
type Texts []string

// Value implements driver.Valuer.
func (t Texts) Value() (driver.Value, error) {
	text, err := json.Marshal(append([]string{}, t...))
	return string(text), err
}

// Scan implements sql.Scanner.
func (t *Texts) Scan(stored any) error { return json.Unmarshal(fmt.Appendf(nil, "%s", stored), t) }

const (
	rebuildChanging = `state, plan_version, reconsidered, generation, not_before, superseded_by, message, failures, replayed, total, updated_at`
	rebuildColumns  = `id, tap_id, workspace, connection, tap, cause, reasons, table_ids, hash, created_at, ` + rebuildChanging
)

func (r *Rebuild) changing() []any {
	return []any{&r.State, &r.PlanVersion, &r.Reconsidered, &r.Generation, &r.NotBefore, &r.SupersededBy, &r.Message,
		&r.Failures, &r.Replayed, &r.Total, &r.UpdatedAt}
}

func (r *Rebuild) targets() []any {
	return append([]any{&r.ID, &r.TapID, &r.Workspace, &r.Connection, &r.Tap, &r.Cause, &r.Reasons, &r.Tables, &r.Hash, &r.CreatedAt}, r.changing()...)
}

// Rebuild finds a rebuild by its ID.
func (s Store) Rebuild(ctx context.Context, id string) (Rebuild, error) {
	return one(ctx, s, "rebuild "+id, (*Rebuild).targets, `SELECT `+rebuildColumns+` FROM rebuilds WHERE id = $1`, id)
}

// WorkspaceRebuilds lists a workspace's rebuilds.
func (s Store) WorkspaceRebuilds(ctx context.Context, workspace string) ([]Rebuild, error) {
	return list(ctx, s, (*Rebuild).targets, `SELECT `+rebuildColumns+` FROM rebuilds WHERE workspace = $1`, workspace)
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

// Automatic is the rebuild that runs without approval, or nil.
func (all Rebuilds) Automatic() *Rebuild {
	return all.Find(func(r *Rebuild) bool { return r.State.Runs() && r.Cause == CauseAutomatic })
}

// Rebuilds lists a tap's rebuilds.
func (s Store) Rebuilds(ctx context.Context, tapID string) (Rebuilds, error) {
	return list(ctx, s, (*Rebuild).targets, `SELECT `+rebuildColumns+` FROM rebuilds WHERE tap_id = $1 ORDER BY created_at`, tapID)
}

// LockRebuilds lists a tap's rebuilds, and keeps them and the tap from changing until the transaction
// ends. Whoever adds or saves a rebuild calls it first.
func (s Store) LockRebuilds(ctx context.Context, tapID string) (Rebuilds, error) {
	if err := s.exec(ctx, `UPDATE taps SET held_until = held_until WHERE id = $1`, tapID); err != nil {
		return nil, err
	}
	return s.Rebuilds(ctx, tapID)
}

// AddRebuild stores a rebuild of a tap, which has the others so far. It waits for approval unless it is
// automatic, or the workspace approves rebuilds by itself and no other runs.
func (s Store) AddRebuild(ctx context.Context, tap Tap, others Rebuilds, r Rebuild) (Rebuild, error) {
	workspace, err := s.Workspace(ctx, tap.Workspace)
	if err != nil {
		return r, err
	}
	r.ID, r.TapID, r.Workspace, r.Connection, r.Tap = NewID(), tap.ID, tap.Workspace, tap.Connection, tap.Name
	r.State, r.UpdatedAt = PendingApproval, time.Now().UnixMilli()
	if r.Cause == CauseAutomatic || workspace.RebuildApproval == ApproveAutomatically && others.Running() == nil {
		r.State = Approved
	}
	if r.CreatedAt = r.UpdatedAt; len(others) > 0 {
		r.CreatedAt = max(r.CreatedAt, others[len(others)-1].CreatedAt+1)
	}
	return r, s.exec(ctx, `INSERT INTO rebuilds (`+rebuildColumns+`) VALUES
		($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18, $19, $20, $21)`, r.targets()...)
}

// SaveRebuild stores a rebuild's State and the fields after it.
func (s Store) SaveRebuild(ctx context.Context, r *Rebuild) error {
	r.UpdatedAt = time.Now().UnixMilli()
	return s.exec(ctx, `UPDATE rebuilds SET (`+rebuildChanging+`) = ($2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12) WHERE id = $1`,
		slices.Concat([]any{r.ID}, r.changing())...)
}

// StopRebuild ends a rebuild without a swap, and lets merge go on if it was held for one. Save it afterwards.
func (s Store) StopRebuild(ctx context.Context, r *Rebuild, state RebuildState, why string) error {
	held := r.State == Ready
	if r.State, r.Message = state, why; !held {
		return nil
	}
	return s.HoldTap(ctx, r.TapID, time.UnixMilli(0))
}
