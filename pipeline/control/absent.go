package control

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/taplake/taplake/pipeline/spec/tableplan"
)

// Absent is a tap that was dropped while its plugin declares it, with what it meant to the access of other taps.
// Its rows may have kept theirs closed, so it counts until a tap of that name is back and has had a load.
type Absent struct {
	Connection, Name string
	Bearing
}

// Bearing is what a tap's rows can say of other rows and of readers.
type Bearing struct {
	// Grants names the taps on whose rows it holds grants.
	Grants []string `json:"grants,omitempty"`
	// Principals has the kinds that it lists.
	Principals []string `json:"principals,omitempty"`
	// Directory says that it lists accounts.
	Directory bool `json:"directory,omitempty"`
}

func bearingOf(plan *tableplan.Tap) Bearing {
	b := Bearing{Directory: plan.Identity != nil}
	for _, array := range append([]tableplan.AccessArray{{Fields: plan.Access.Fields}}, plan.Access.Arrays...) {
		for _, f := range array.Fields.All(tableplan.AccessResource) {
			b.Grants = append(b.Grants, f.Tap)
		}
		for _, f := range array.Fields.All(tableplan.AccessPrincipal) {
			b.Principals = append(b.Principals, f.PrincipalKind)
		}
	}
	return b
}

// NoteAbsent remembers a tap that is about to be dropped by itself, unless it has left its plugin.
func (s DropStore) NoteAbsent(ctx context.Context, t Tap) error {
	if _, err := TapStore(s).Get(ctx, t.ID); errors.Is(err, ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	plan, err := PlanStore(s).Get(ctx, t.ID, t.PlanVersion)
	if err != nil {
		return err
	}
	return s.exec(ctx, `INSERT INTO absent_taps VALUES ($1, $2, $3, $4, $5, $6)
		ON CONFLICT (workspace, connection, name) DO UPDATE SET bearing = excluded.bearing, plan = excluded.plan`,
		t.Workspace, t.Connection, t.Name, t.ConnectionID, asJSON{bearingOf(plan)}, asJSON{plan})
}

// isBack is a condition on absent_taps: every shard of the new tap has ended a load, or it has had records that name none.
const isBack = ` EXISTS (SELECT 1 FROM taps t WHERE t.connection_id = absent_taps.connection_id AND t.name = absent_taps.name
	AND (t.shards = (SELECT count(DISTINCT shard) FROM shard_loads l WHERE l.tap_id = t.id AND l.generation = t.generation AND l.state <> 'open')
	OR EXISTS (SELECT 1 FROM shard_loads l WHERE l.tap_id = t.id AND l.load_id = 0))) `

// Absent lists the absent taps of a workspace that still count.
func (s DropStore) Absent(ctx context.Context, workspace string) ([]Absent, error) {
	return list(ctx, s.conn, func(a *Absent) []any { return []any{&a.Connection, &a.Name, asJSON{&a.Bearing}} },
		`SELECT connection, name, bearing FROM absent_taps WHERE workspace = $1 AND NOT`+isBack+`ORDER BY 1, 2`, workspace)
}

// AbsentPlan is the last plan of a connection's absent tap, or nil.
func (s DropStore) AbsentPlan(ctx context.Context, connectionID, name string) (*tableplan.Tap, error) {
	plan, err := one(ctx, s.conn, "plan", planTargets, `SELECT plan FROM absent_taps WHERE connection_id = $1 AND name = $2`, connectionID, name)
	if errors.Is(err, ErrNotFound) {
		return nil, nil
	}
	return &plan, errors.Join(err, refuseNewer(plan))
}

// ForgetAbsent forgets a connection's absent taps that are back, or that are not among those which its plugin declares.
func (s DropStore) ForgetAbsent(ctx context.Context, connectionID string, declared []string) error {
	named, args := among("name", declared)
	return s.exec(ctx, `DELETE FROM absent_taps WHERE connection_id = `+place(len(args)+1)+` AND ((`+named+`) IS NOT TRUE OR`+isBack+`)`, append(args, connectionID)...)
}

// Amend edits a connection's serving Spec, and the one that waits if there is one, with no part for the plan stage.
// A change that was planned against the Specs as they were then starts again. Call it after DropStore.Lock.
func (s ConnectionStore) Amend(ctx context.Context, id string, edit func(*Spec)) error {
	for _, column := range []string{"serving", "wanted"} {
		spec, err := s.spec(ctx, id, `SELECT `+column+` FROM connections WHERE id = $1`)
		if err != nil {
			return err
		}
		if spec.Plugin == nil {
			continue
		}
		edit(&spec)
		body, err := json.Marshal(spec)
		if err == nil {
			err = s.exec(ctx, `UPDATE connections SET `+column+` = $2 WHERE id = $1`, id, string(body))
		}
		if err != nil {
			return err
		}
	}
	return s.exec(ctx, `UPDATE connections SET revision = revision + 1, planned = CASE WHEN planned = revision THEN planned + 1 ELSE planned END WHERE id = $1`, id)
}
