package sweep

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/sinks/iceberg"
	"github.com/taplake/taplake/sinks/objects"
	"github.com/taplake/taplake/sinks/tables"
)

// A checkpoint lists the purges whose files were dead in it. The sweep by that checkpoint waits for no follower of their
// taps, and ends each purge unless it had to leave a dead file of its writers. So an erasure is said to be complete only by
// whoever has listed its folders and deleted what was there.

// ripePurge is a purge that a sweep may end.
type ripePurge struct {
	control.Purge
	left bool // some file that may have its bytes
}

// owns reports whether the files of a writer are the purge's.
func (p *ripePurge) owns(name iceberg.FileName) bool {
	if p.Part == control.PurgeTables {
		return tapOf(name) == p.TapID
	}
	return name.Writer == control.SearchWriter(p.TapID) || name.Writer == control.VectorWriter(p.TapID) ||
		control.WriterOf(name.Writer, tables.WriterMark(p.Workspace))
}

func (c *checkpoint) readPurges(ctx context.Context, db control.Store) error {
	dead, err := db.Purges.Dead(ctx)
	for _, p := range dead {
		c.Purges = append(c.Purges, p.Key())
	}
	return err
}

// beginPurges must come before the commit logs are read.
func (s *sweep) beginPurges(ctx context.Context) (err error) {
	if s.overridden, err = s.DB.Purges.Overridden(ctx); err != nil || len(s.then.Purges) == 0 {
		return err
	}
	return s.DB.Update(ctx, func(tx control.Store) error {
		dead, err := tx.Purges.Dead(ctx)
		for _, p := range dead {
			if err != nil || !slices.Contains(s.then.Purges, p.Key()) {
				continue
			}
			if s.purges = append(s.purges, &ripePurge{Purge: p}); p.Part == control.PurgeTables {
				err = tx.Purges.OverrideFollowers(ctx, p.TapID, s.then.Commits[p.TapID])
			}
		}
		return err
	})
}

func (s *sweep) purged(name iceberg.FileName) bool {
	return slices.ContainsFunc(s.purges, func(p *ripePurge) bool { return p.owns(name) })
}

// earlyForPurge is early for a purged file. The file floor of a writer that the checkpoint knows says all, whatever
// the store's clock does, and a writer that is gone has no transaction to wait for.
func (s *sweep) earlyForPurge(file objects.Object, name iceberg.FileName) bool {
	_, known := s.then.Writers[name.Writer]
	_, takenSince := s.now.Writers[name.Writer]
	return !known && (takenSince || !file.Modified.Before(s.takenAt))
}

// watched is keep, and notes the purges that a kept file holds up.
func (s *sweep) watched(keep func(objects.Object, iceberg.FileName) bool) func(objects.Object, iceberg.FileName) bool {
	return func(file objects.Object, name iceberg.FileName) bool {
		if !keep(file, name) {
			return false
		}
		for _, p := range s.purges {
			p.left = p.left || p.owns(name) && file.Modified.Before(time.UnixMilli(p.DeadAt))
		}
		return true
	}
}

// endPurges stores what the sweep did for each. failed has the folders that it could not go through.
func (s *sweep) endPurges(ctx context.Context, failed []string) (failures error) {
	for _, p := range s.purges {
		switch {
		case ctx.Err() != nil:
			return nil
		case slices.ContainsFunc(failed, func(folder string) bool {
			return folder == s.stateFolder() || strings.Contains(folder, "/"+p.Workspace+"/")
		}):
			p.Waiting = "the sweep failed in a folder of this workspace, and will try again; the log of a merge worker says why"
		case p.left:
			p.Waiting = "some files were still being written when the grace period began, and go with the next sweep"
		default:
			p.Waiting, p.GoneAt = "", max(s.at.UnixMilli(), time.Now().UnixMilli())
		}
		failures = errors.Join(failures, s.DB.Update(ctx, func(tx control.Store) error { return tx.Purges.Save(ctx, p.Purge, s.at) }))
	}
	return failures
}

func (s *sweep) stateFolder() string { return s.Objects.Root() + "/state" }
