package sweep

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/sinks/iceberg"
	"github.com/taplake/taplake/sinks/objects"
)

// sweepDrops finishes with the drops that the checkpoint has seen. The folders of their tables go as those of any dropped
// table do, but their writers are no longer in the database, so only the drop says that their state files are ours.
func (s *sweep) sweepDrops(ctx context.Context) error {
	all, failures := s.DB.Drops.List(ctx)
	for _, d := range all {
		stillThere := slices.ContainsFunc(d.Taps, func(t control.Tap) bool {
			_, listed := s.then.Commits[t.ID]
			return listed
		})
		if d.Swept || stillThere || d.DroppedAt >= s.takenAt.UnixMilli() {
			continue
		}
		if err := s.sweepDrop(ctx, d); err != nil {
			failures = errors.Join(failures, fmt.Errorf("sweep after a drop in %s: %w", d.Workspace, err))
		}
	}
	return failures
}

func (s *sweep) sweepDrop(ctx context.Context, d control.Drop) error {
	_, err := s.sweepFolder(ctx, s.Objects.Root()+"/state/"+d.Workspace, newReachable(s.Objects), func(_ objects.Object, name iceberg.FileName) bool {
		return !slices.ContainsFunc(d.Taps, func(t control.Tap) bool { return control.WriterOf(name.Writer, t.ID) })
	})
	// Of two shards that create a withheld table at once, one leaves a folder. Under the tap's ID, it need not wait for unownedAge.
	for i := 0; i < len(d.Taps) && err == nil; i++ {
		folder := s.Objects.Root() + "/providers/" + d.Workspace + "/" + d.Taps[i].ID
		_, err = s.sweepFolder(ctx, folder, newReachable(s.Objects), func(objects.Object, iceberg.FileName) bool { return false })
	}
	if err == nil {
		err = s.Objects.Delete(ctx, d.Secrets...)
	}
	if err != nil {
		return err
	}
	// Nobody is left to abandon a mirror of a dropped workspace whose catalog never answers.
	if err := s.DB.Update(ctx, func(tx control.Store) error { return tx.Drops.AbandonMirrors(ctx, d) }); err != nil {
		return err
	}
	left, err := s.DB.Sweeps.Locations(ctx)
	if err != nil || slices.ContainsFunc(left, func(l control.Location) bool { return s.holdsTables(l.Path) && slices.Contains(d.Folders, l.Path) }) {
		return err
	}
	return s.DB.Drops.NoteSwept(ctx, d.ID)
}
