package control

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/taplake/taplake/pipeline/tableplan"
)

// AddPlan stores a plan, which never changes afterwards, and returns its version. It does not make
// it the serving one.
func (s Store) AddPlan(ctx context.Context, tapID string, plan *tableplan.Tap) (version int64, err error) {
	body, err := json.Marshal(plan)
	if err != nil {
		return 0, err
	}
	return one(ctx, s, "plan", itself[int64], `INSERT INTO plans (tap_id, version, body)
		VALUES ($1, (SELECT coalesce(max(version), 0) + 1 FROM plans WHERE tap_id = $1), $2) RETURNING version`, tapID, string(body))
}

// LatestPlanVersion is the greatest version of a tap's plans, whether or not it serves.
func (s Store) LatestPlanVersion(ctx context.Context, tapID string) (int64, error) {
	return one(ctx, s, "plan", itself[int64], `SELECT coalesce(max(version), 0) FROM plans WHERE tap_id = $1`, tapID)
}

// Plan reads one version of a tap's plan.
func (s Store) Plan(ctx context.Context, tapID string, version int64) (*tableplan.Tap, error) {
	what := fmt.Sprintf("plan %d of tap %s", version, tapID)
	body, err := one(ctx, s, what, itself[[]byte], `SELECT body FROM plans WHERE tap_id = $1 AND version = $2`, tapID, version)
	if err != nil {
		return nil, err
	}
	plan := new(tableplan.Tap)
	if err := json.Unmarshal(body, plan); err != nil {
		return nil, fmt.Errorf("%s: %w", what, err)
	}
	if plan.Format > tableplan.Format {
		return nil, fmt.Errorf("%s has format %d, which is newer than this taplake: upgrade it", what, plan.Format)
	}
	return plan, nil
}
