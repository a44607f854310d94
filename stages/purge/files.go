package purge

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/runtime/worker"
	"github.com/taplake/taplake/sinks/erasure"
	"github.com/taplake/taplake/sinks/iceberg"
	"github.com/taplake/taplake/sinks/retention"
	"github.com/taplake/taplake/sinks/tables"
)

// tables waits for the shards to copy their files without the rows, and then takes the old ones from whoever else has them.
func (s *step) tables(ctx context.Context) (waiting string, err error) {
	if waiting, err := s.awaitShards(ctx); waiting != "" || err != nil {
		return waiting, err
	}
	err = s.DB.Update(ctx, func(tx control.Store) error {
		if _, err := tx.Rebuilds.Lock(ctx, s.TapID); err != nil {
			return err
		}
		if err := s.findTap(ctx, tx); err != nil {
			return err
		}
		if s.dropped {
			return s.overrideMirrorsOfDropped(ctx, tx)
		}
		plan, err := tx.Plans.Get(ctx, s.TapID, s.tap.PlanVersion)
		if err != nil {
			return err
		}
		var names []string
		for _, table := range plan.AllTables() {
			names = append(names, table.Name)
		}
		if err := erasure.DropUnplanned(ctx, tx, s.tap, s.retired); err != nil { // one may have left before its files were copied
			return err
		}
		return tx.Purges.OverrideMirrors(ctx, s.tap, names)
	})
	if err == nil {
		s.die()
	}
	return "", err
}

// overrideMirrorsOfDropped goes by the erasure, which is all that still names the tap's connection.
func (s *step) overrideMirrorsOfDropped(ctx context.Context, tx control.Store) error {
	parts, err := tx.Erasures.Get(ctx, s.Workspace, s.ErasureID)
	if at := slices.IndexFunc(parts, func(e control.Erasure) bool { return e.TapID == s.TapID }); at >= 0 {
		return tx.Purges.OverrideMirrors(ctx, control.Tap{Workspace: s.Workspace, Connection: parts[at].Connection}, nil)
	}
	return err
}

func (s *step) awaitShards(ctx context.Context) (waiting string, err error) {
	const copying = "merge has yet to write the tables' files again without the rows"
	if s.dropped {
		return "", nil
	}
	if left, err := erasure.Copying(ctx, &iceberg.Lake{DB: s.DB, Objects: s.Sweeper.Objects}, s.tap); left || err != nil {
		return copying, err
	}
	writers, err := s.DB.Writers.List(ctx)
	if err != nil {
		return "", err
	}
	if slices.ContainsFunc(writers, func(w control.Writer) bool {
		return strings.HasPrefix(w.ID, s.TapID+".") && erasure.Replaced(w.ID, s.tap)
	}) {
		return "rebuild has yet to drop the tables that it has replaced", nil
	}
	if now, err := s.DB.Taps.Get(ctx, s.TapID); err == nil && now.Generation != s.tap.Generation {
		return copying, nil
	}
	return s.awaitRetention(ctx)
}

// awaitRetention waits for an order that lists entries of the key index, since it may be from before the erasure.
func (s *step) awaitRetention(ctx context.Context) (waiting string, err error) {
	state, err := retention.Read(ctx, s.DB.Store, s.TapID)
	switch {
	case err != nil || len(state.Forget) == 0:
		return "", err
	case s.tap.Running() && !s.retired:
		return "rebuild and merge have yet to drop some old days, whose keys retention has listed", nil
	}
	s.beyond("hashes of the keys of the old days that %s.%s was dropping, until it runs again", s.tap.Connection, s.tap.Name)
	return "", nil
}

// derived asks each writer that follows the tap to scrub what it holds, and waits until all have.
func (s *step) derived(ctx context.Context) (waiting string, err error) {
	writers := []string{
		tables.WriterID("derive", s.Workspace), tables.WriterID("publish", s.Workspace), control.SearchWriter(s.TapID), control.VectorWriter(s.TapID),
	}
	waits := []string{
		"derive has yet to take the rows out of the identity and access tables",
		"publish has yet to count the tap's quality again", "publish has yet to take the rows out of the search index",
		"publish has yet to take out the rows' vectors",
	}
	if !s.State.Asked {
		return "derive and publish have yet to take the rows out of what they hold", s.ask(ctx, writers)
	}
	asked, err := s.DB.Purges.Asked(ctx, s.Workspace)
	if err != nil {
		return "", err
	}
	for i, id := range writers {
		if slices.ContainsFunc(asked[id], func(scrub control.Scrub) bool { return scrub.TapID == s.TapID }) {
			return waits[i], nil
		}
		w, err := s.DB.Writers.Get(ctx, id)
		if err != nil && !errors.Is(err, control.ErrNotFound) {
			return "", err
		}
		if purging, err := iceberg.Purging(w); purging || err != nil {
			return waits[i], err
		}
	}
	s.die()
	return "", nil
}

func (s *step) ask(ctx context.Context, writers []string) error {
	err := s.DB.Update(ctx, func(tx control.Store) (err error) {
		for i := 0; i < len(writers) && err == nil; i++ {
			err = tx.Purges.Ask(ctx, writers[i], s.tap)
		}
		return err
	})
	if err == nil {
		s.State.Asked = true
		s.Announce(ctx, "")
		s.Notices.Send(ctx, worker.Notice{Kind: worker.Published, Workspace: s.Workspace}) // which wakes the indexers
	}
	return err
}

// database wipes the control store, once the writers have replaced the state that they keep in it. If one of them
// is late, it does so at the end of the grace period too.
func (s *step) database(ctx context.Context) (waiting string, err error) {
	all, err := s.DB.Purges.Of(ctx, s.ErasureID)
	if err != nil {
		return "", err
	}
	late := slices.ContainsFunc(all, func(p control.Purge) bool { return p.TapID == s.TapID && isFiles(p) && p.DeadAt == 0 })
	if late && (s.DeadAt > 0 || s.now.Sub(time.UnixMilli(s.StartedAt)) < s.Sweeper.Grace) {
		return "", nil // the part that is late says why
	}
	if err := s.DB.Update(ctx, func(tx control.Store) error { return tx.Purges.ClearMessages(ctx, s.tap, s.StartedAt) }); err != nil {
		return "", err
	}
	if err := s.DB.Wipe(ctx); err != nil {
		return "", err
	}
	if s.DeadAt = s.now.UnixMilli(); !late {
		s.GoneAt = time.Now().UnixMilli()
	}
	return "", nil
}
