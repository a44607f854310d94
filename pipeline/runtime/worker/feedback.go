package worker

import (
	"context"

	"github.com/taplake/taplake/pipeline/control"
)

// Records flow one way, from check to merge. These requests go the other way, or from the side.

// AskForCommit has a tap's shards commit as soon as they have passed some source offsets. Merge would do
// so by itself within its interval, which is too long for a user who waits, for a rebuild that needs the
// shards level, and for a check that has run as far ahead as it may. A request that is lost costs only that time.
func (e *Env) AskForCommit(ctx context.Context, tapID string, offsets map[int]int64) {
	e.Notices.Send(ctx, Notice{Kind: Flush, TapID: tapID, Offsets: offsets})
}

// AskForCatalog has publish bring a workspace's catalog up to date now. While commits come steadily it rests for some
// seconds between its rounds, which is too long for a user who waits. A request that is lost costs only that time.
func (e *Env) AskForCatalog(ctx context.Context, workspace string) {
	e.Notices.Send(ctx, Notice{Kind: Awaited, Workspace: workspace})
}

// AskForRewind has check start again from merge's last commit. Only merge can see that a batch is missing
// while later ones keep coming. It cannot go on until check acts, so the request is a counter in the
// database and not a notice, which may be lost.
func (e *Env) AskForRewind(ctx context.Context, tap control.Tap) error {
	err := e.DB.Taps.Rewind(ctx, tap.ID)
	if err == nil {
		e.Announce(ctx, tap.ID)
	}
	return err
}
