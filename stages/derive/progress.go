package derive

import (
	"context"
	"maps"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/stages/derive/scope"
)

// Progress is how far derive has come in a workspace.
type Progress struct {
	*scope.Workspace
	stamps  map[string]string         // that it was last derived under, by connection
	cursors map[string]control.Cursor // by tap ID
}

// ReadProgress reads a workspace's taps and derive's place in them, as of one moment.
func ReadProgress(ctx context.Context, db *control.DB, taps *scope.Reader, workspace string) (*Progress, error) {
	p := &Progress{}
	return p, db.View(ctx, func(tx control.Store) (err error) {
		if p.Workspace, err = taps.Read(ctx, tx, workspace); err != nil {
			return err
		}
		if p.stamps, err = tx.DerivedStamps(ctx, workspace); err != nil {
			return err
		}
		p.cursors, err = tx.WorkspaceCursors(ctx, Stage, workspace)
		return err
	})
}

// Reached reports whether derive is done with the commits that a tap had when it was read, under the
// annotations of now. For a connection with no identity or access annotations it always is.
func (p *Progress) Reached(t control.Tap) bool {
	c := p.Connection(t.Connection)
	if c == nil {
		return p.stamps[t.Connection] == ""
	}
	now := c.Tap(t.Name)
	return c.Stamp == p.stamps[c.Name] && (now == nil || !now.Followed() || p.cursors[t.ID].Reached(t))
}

// Behind is how many of a tap's commits derive has yet to take. A tap that must be read whole is one behind at least.
func (p *Progress) Behind(t control.Tap) int64 {
	if p.Reached(t) {
		return 0
	}
	return max(1, t.CommitSeq-p.cursors[t.ID].Seq)
}

// work lists the followed taps that derive has not reached, and reports whether there is anything to do.
func (p *Progress) work() (behind []*scope.Tap, due bool) {
	for _, t := range p.Followed() {
		if !p.Reached(t.Tap) {
			behind = append(behind, t)
		}
	}
	return behind, len(behind) > 0 || !maps.Equal(p.stamps, p.Stamps())
}
