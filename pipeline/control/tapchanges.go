package control

import (
	"context"
	"encoding/json"
	"fmt"
)

// HiddenTable is where a table of the tap is kept once no plan has it: in a catalog that nothing serves.
func (t Tap) HiddenTable(name string) TableName {
	return TableName{t.Workspace + ".hidden", t.ID, name}
}

// ReplanTap stores t's switch, source and plan version. A new topic starts a new incarnation, and
// restarts a stopped tap. It returns ErrConflict if the tap has left old's generation or plan.
func (s Store) ReplanTap(ctx context.Context, old, t Tap) error {
	return s.execOr(ctx, ErrConflict, `UPDATE taps SET enabled = $4, attached = $5, start_at_latest = $6, plan_version = $7,
		incarnation = incarnation + CASE WHEN topic = $8 THEN 0 ELSE 1 END, stopped = CASE WHEN topic = $8 THEN stopped ELSE '' END, topic = $8
		WHERE id = $1 AND generation = $2 AND plan_version = $3`,
		old.ID, old.Generation, old.PlanVersion, t.Enabled, t.Attached, t.StartAtLatest, t.PlanVersion, t.Topic)
}

const retiredFormat = 1

type retiredTap struct {
	Format int
	Tap
}

// RetireTap takes a tap that has left its plugin away from the stages. Its plans and progress stay.
func (s Store) RetireTap(ctx context.Context, id string) error {
	t, err := one(ctx, s, "tap "+id, (*Tap).targets, `DELETE FROM taps WHERE id = $1 RETURNING `+tapColumns, id)
	if err != nil {
		return err
	}
	body, err := json.Marshal(retiredTap{retiredFormat, t})
	if err != nil {
		return err
	}
	return s.exec(ctx, `INSERT INTO retired_taps VALUES ($1, $2)`, id, string(body))
}

// RestoreTap undoes RetireTap.
func (s Store) RestoreTap(ctx context.Context, t Tap) error {
	if err := s.execOr(ctx, ErrConflict, `DELETE FROM retired_taps WHERE id = $1`, t.ID); err != nil {
		return err
	}
	return s.CreateTap(ctx, t)
}

// RetiredTaps lists the retired taps of every workspace.
func (s Store) RetiredTaps(ctx context.Context) ([]Tap, error) {
	bodies, err := list(ctx, s, itself[[]byte], `SELECT body FROM retired_taps ORDER BY id`)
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
