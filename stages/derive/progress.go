package derive

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/runtime/scope"
	"github.com/taplake/taplake/pipeline/runtime/worker"
)

// Behind is how many of the commits that a tap had, when it was read, derive has yet to take. It is at least one
// while the tap was derived under other annotations, generations or ignored emails, or is stale though it has been synced since.
// A tap that opens no row and has nothing to do with identity or access is never behind.
func Behind(ctx context.Context, env *worker.Env, tap control.Tap) (int64, error) {
	return behindIn(ctx, env, tap, func() (*progress, error) { return readProgress(ctx, env, tap.Workspace, tap.Connection) })
}

// Meter measures many taps at one moment, with one reading of each workspace. It is safe for concurrent use.
type Meter struct{ workspaces sync.Map }

// Behind is the function of that name, for a tap that was read before the Meter was first used.
func (m *Meter) Behind(ctx context.Context, env *worker.Env, tap control.Tap) (int64, error) {
	read, _ := m.workspaces.LoadOrStore(tap.Workspace, sync.OnceValues(func() (*progress, error) { return readProgress(ctx, env, tap.Workspace) }))
	return behindIn(ctx, env, tap, read.(func() (*progress, error)))
}

func behindIn(ctx context.Context, env *worker.Env, tap control.Tap, read func() (*progress, error)) (int64, error) {
	plan, err := env.Taps.Plan(ctx, tap.ID, tap.PlanVersion)
	if err != nil {
		return 0, err
	}
	cursor, err := env.DB.CommitLog.Cursor(ctx, Name, tap.ID)
	if err != nil || cursor.Generation == 0 && !scope.Annotated(plan) && !plan.Access.OneAudience() {
		return 0, err
	}
	p, err := read()
	if err != nil {
		return 0, err
	}
	c := p.Connection(tap.Connection)
	if c == nil || c.Tap(tap.Name) == nil {
		return 0, nil
	}
	t := c.Tap(tap.Name)
	switch standing := t.Standing; {
	case c.Stamp != p.stamps[c.Name] || t.Tracked() && standing.Stamp != t.Stamp || t.FeedsDirectory() && !p.IgnoredUnder(p.stamps):
		return 1, nil
	case !t.Tracked() || standing.Closed == control.Unreadable:
		return 0, nil
	case t.Followed() && !p.cursors[t.ID].Reached(tap):
		return max(1, tap.CommitSeq-cursor.Seq), nil
	case standing.WithheldAt != t.WithheldAt && standing.WithheldSeq < tap.CommitSeq:
		return 1, nil
	case p.readFrom[t] > standing.ReadFrom:
		return 1, nil
	case standing.Closed == control.Stale && t.Synced():
		return awaitsReopening(ctx, env, t)
	}
	return 0, nil
}

func awaitsReopening(ctx context.Context, env *worker.Env, t *scope.Tap) (int64, error) {
	read, err := env.DB.Syncs.LastRead(ctx, t.ID)
	if err != nil || read.EndedAt <= t.Standing.FreshAt {
		return 0, err
	}
	if merged, err := loadMerged(ctx, env.DB, t.Tap, read.LoadID); !merged {
		return 0, err
	}
	return 1, nil
}

// progress is how far derive has come in a workspace.
type progress struct {
	*scope.Workspace
	stamps  map[string]string         // that it was last derived under, by connection
	cursors map[string]control.Cursor // by tap ID
	// readFrom has what the function of that name gives for each polled tap.
	readFrom map[*scope.Tap]int64
}

func readProgress(ctx context.Context, env *worker.Env, workspace string, only ...string) (p *progress, err error) {
	p = &progress{readFrom: map[*scope.Tap]int64{}}
	if p.Workspace, err = scope.Read(ctx, env.DB, env.Taps, workspace, only...); err != nil {
		return nil, err
	}
	for _, t := range p.Taps() {
		if t.Polled {
			if p.readFrom[t], err = readFrom(ctx, env.DB, t); err != nil {
				return nil, err
			}
		}
	}
	return p, env.DB.View(ctx, func(tx control.Store) (err error) {
		if p.stamps, err = tx.Derived.Stamps(ctx, workspace); err == nil {
			p.cursors, err = tx.CommitLog.WorkspaceCursors(ctx, Name, workspace)
		}
		return err
	})
}

// hold leaves a cursor in the log of each followed tap that has none, so that the commits which are made during
// a long first read stay there. It reports whether there was any such tap.
func (p *progress) hold(ctx context.Context, db *control.DB) (added bool, err error) {
	for _, t := range p.Followed() {
		if _, held := p.cursors[t.ID]; !held && err == nil {
			added, err = true, db.Update(ctx, func(tx control.Store) error {
				return tx.CommitLog.AddCursor(ctx, control.Cursor{Follower: Name, TapID: t.ID, Generation: t.Generation, Seq: t.CommitSeq})
			})
		}
	}
	return added, err
}

// work lists the followed taps whose rows must be read, and reports whether any table that follows from rows may change.
func (p *progress) work(s *standings) (behind []*scope.Tap, rows bool) {
	for t, at := range p.readFrom {
		s.next[t].ReadFrom = max(s.next[t].ReadFrom, at)
	}
	changed := func(t *scope.Tap) bool { return !p.cursors[t.ID].Reached(t.Tap) || s.withheldChanged(t) }
	grantsChanged := func(g *scope.Tap) bool {
		return s.next[g].Closed != control.Unreadable && (changed(g) || s.next[g].ReadFrom != g.Standing.ReadFrom)
	}
	for _, t := range p.Followed() {
		next := s.next[t]
		rows = rows || next.Closed != t.Standing.Closed || next.Stamp != t.Standing.Stamp
		if next.Closed != control.Unreadable && (changed(t) || slices.ContainsFunc(p.Connection(t.Connection).PolledFor(t), grantsChanged)) {
			behind = append(behind, t)
		}
	}
	return behind, rows || len(behind) > 0 || !maps.Equal(p.stamps, p.Stamps())
}
