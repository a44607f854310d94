package derive

import (
	"context"
	"maps"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/worker"
	"github.com/taplake/taplake/stages/derive/scope"
)

// Behind is how many of the commits that a tap had, when it was read, derive has yet to take. It is at
// least one while the annotations of the tap's connection are not those that it was derived under. A tap
// that has nothing to do with identity or access is never behind.
func Behind(ctx context.Context, env *worker.Env, tap control.Tap) (int64, error) {
	plan, err := env.Taps.Plan(ctx, tap.ID, tap.PlanVersion)
	if err != nil {
		return 0, err
	}
	cursor, err := env.DB.Cursor(ctx, Name, tap.ID)
	if err != nil || cursor.Generation == 0 && !scope.Annotated(plan) {
		return 0, err
	}
	p, err := readProgress(ctx, env, tap.Workspace, tap.Connection)
	if err != nil || p.reached(tap) {
		return 0, err
	}
	return max(1, tap.CommitSeq-cursor.Seq), nil
}

// progress is how far derive has come in a workspace.
type progress struct {
	*scope.Workspace
	stamps  map[string]string         // that it was last derived under, by connection
	cursors map[string]control.Cursor // by tap ID
}

func readProgress(ctx context.Context, env *worker.Env, workspace string, only ...string) (p *progress, err error) {
	p = &progress{}
	if p.Workspace, err = scope.Read(ctx, env, workspace, only...); err != nil {
		return nil, err
	}
	return p, env.DB.View(ctx, func(tx control.Store) (err error) {
		if p.stamps, err = tx.DerivedStamps(ctx, workspace); err == nil {
			p.cursors, err = tx.WorkspaceCursors(ctx, Name, workspace)
		}
		return err
	})
}

func (p *progress) reached(t control.Tap) bool {
	c := p.Connection(t.Connection)
	if c == nil {
		return true
	}
	now := c.Tap(t.Name)
	return c.Stamp == p.stamps[c.Name] && (now == nil || !now.Followed() || p.cursors[t.ID].Reached(t))
}

// work lists the followed taps that derive has not reached, and reports whether there is anything to do.
func (p *progress) work() (behind []*scope.Tap, due bool) {
	for _, t := range p.Followed() {
		if !p.reached(t.Tap) {
			behind = append(behind, t)
		}
	}
	return behind, len(behind) > 0 || !maps.Equal(p.stamps, p.Stamps())
}
