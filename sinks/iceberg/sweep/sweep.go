package sweep

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/sinks/iceberg"
	"github.com/taplake/taplake/sinks/objects"
)

const (
	// unownedAge is how long a file that no writer accounts for may wait for its transaction.
	// It also covers the difference between clocks.
	unownedAge  = time.Hour
	deleteBatch = 256
)

// sweep goes through the warehouse once, by a checkpoint.
type sweep struct {
	Sweeper
	takenAt, at  time.Time // of the checkpoint, and of the sweep
	then, now    checkpoint
	oldestLogged map[string]int64
	deleted      Result
	purges       []*ripePurge
	overridden   []string // the metadata of mirrors' pins that keep nothing else
}

// run goes on after a folder that fails, so that one damaged table holds up no other.
func (s *sweep) run(ctx context.Context, body []byte) (err error) {
	if s.then, err = parseCheckpoint(body); err != nil {
		return err
	}
	if s.now, err = s.observe(ctx); err != nil {
		return err
	}
	if err := s.beginPurges(ctx); err != nil {
		return err
	}
	if s.oldestLogged, err = s.DB.CommitLog.Oldest(ctx); err != nil {
		return err
	}
	locations, err := s.DB.Sweeps.Locations(ctx)
	if err != nil {
		return err
	}
	var failures []error
	var failed []string
	for _, location := range locations {
		if _, known := s.then.Tables[location.Path]; !known || !s.holdsTables(location.Path) || ctx.Err() != nil {
			continue
		}
		if err := s.sweepTable(ctx, location); err != nil {
			failures, failed = append(failures, fmt.Errorf("sweep %s: %w", location.Path, err)), append(failed, location.Path)
		}
	}
	if err := s.sweepState(ctx); err != nil {
		failures, failed = append(failures, err), append(failed, s.stateFolder())
	}
	// An erasure may wait for the key logs of a tap that has been dropped since.
	if err := s.sweepDrops(ctx); err != nil {
		failures, failed = append(failures, err), append(failed, s.stateFolder())
	}
	return errors.Join(append(failures, s.endPurges(ctx, failed))...)
}

// holdsTables reports whether a folder is where taplake puts tables, below a workspace's own.
func (s *sweep) holdsTables(location string) bool {
	path, inside := strings.CutPrefix(location, s.Objects.Root()+"/")
	parts := strings.Split(path, "/")
	return inside && len(parts) >= 3 && (parts[0] == "providers" || parts[0] == "raw") && !slices.Contains(parts, "")
}

func (s *sweep) sweepTable(ctx context.Context, location control.Location) error {
	current, err := s.DB.Sweeps.InUse(ctx, location.Path+"/")
	if err != nil {
		return err
	}
	versions := slices.Concat(current, s.then.Tables[location.Path])
	dropped, state := len(versions) == 0, fmt.Sprint(current, s.now.epochs())
	if !dropped && s.stillClean(location, state) {
		return nil
	}
	var expiry time.Time
	for _, metadata := range current {
		if expiry, err = s.expire(ctx, metadata); err != nil {
			return err
		}
	}
	used, reached := newReachable(s.Objects), min(latestVersion(current), latestVersion(s.then.Tables[location.Path]))
	for _, metadata := range slices.Compact(versions) {
		if err := used.addTable(ctx, metadata); err != nil {
			return err
		}
	}
	lastWriter, _ := iceberg.ParseFileName(used.lastList)
	left, err := s.sweepFolder(ctx, location.Path, used, s.watched(func(file objects.Object, name iceberg.FileName) bool {
		if dropped && location.CleanAt == control.Unborn { // its transaction may outlast a short grace period
			return !file.Modified.Before(s.takenAt.Add(-unownedAge))
		}
		if version, numbered := iceberg.MetadataVersion(file.Location); numbered {
			return version > reached || !file.Modified.Before(s.takenAt) || s.awaited(lastWriter) || slices.Contains(s.overridden, file.Location)
		}
		if dropped { // no writer can commit to a table that is not in the catalog
			return !file.Modified.Before(s.takenAt) || s.awaited(name)
		}
		return s.mayCommit(name) || s.early(file, name)
	}))
	switch {
	case err != nil || left > 0:
		return err
	case dropped:
		return s.DB.Sweeps.ForgetLocation(ctx, location.Path)
	case slices.Equal(current, s.then.Tables[location.Path]):
		return s.DB.Sweeps.SetLocationClean(ctx, control.Location{Path: location.Path, CleanAt: cleanAt(state, expiry)})
	default:
		return nil // what only the checkpoint reaches is still there
	}
}

func (s *sweep) sweepState(ctx context.Context) error {
	used := newReachable(s.Objects)
	for _, c := range []checkpoint{s.then, s.now} {
		for _, w := range c.Writers {
			for _, location := range w.State {
				used.add(location)
			}
		}
	}
	_, err := s.sweepFolder(ctx, s.stateFolder(), used, s.watched(func(file objects.Object, name iceberg.FileName) bool {
		then, ourWriter := s.then.Writers[name.Writer]
		_, ourTap := s.then.Commits[tapOf(name)]
		return !ourWriter && !ourTap && !s.purged(name) || then.Opaque || s.now.Writers[name.Writer].Opaque || s.mayCommit(name) || s.early(file, name)
	}))
	return err
}

func (s *sweep) mayCommit(name iceberg.FileName) bool {
	return s.then.mayCommit(name) || s.now.mayCommit(name)
}

// sweepFolder deletes the files that are neither used nor kept, and counts the unused ones that it leaves.
func (s *sweep) sweepFolder(ctx context.Context, folder string, used *reachable, keep func(objects.Object, iceberg.FileName) bool) (left int, err error) {
	var batch []objects.Object
	err = s.Objects.List(ctx, folder, func(file objects.Object) error {
		if used.has(iceberg.Original(file.Location)) {
			return nil
		}
		name, _ := iceberg.ParseFileName(file.Location) // zero for a file that no writer wrote
		if keep(file, name) {
			left++
			return nil
		}
		if batch = append(batch, file); len(batch) < deleteBatch {
			return nil
		}
		defer func() { batch = batch[:0] }()
		return s.delete(ctx, batch)
	})
	if err != nil {
		return left, err
	}
	return left, s.delete(ctx, batch)
}

// early reports whether it is too soon to delete a file that is dead.
func (s *sweep) early(file objects.Object, name iceberg.FileName) bool {
	if s.purged(name) {
		return s.earlyForPurge(file, name)
	}
	return s.young(file, name) || s.awaited(name)
}

// young reports whether the checkpoint is too early to speak for a file.
func (s *sweep) young(file objects.Object, name iceberg.FileName) bool {
	limit := s.takenAt
	if _, known := s.then.Writers[name.Writer]; !known {
		if _, takenSince := s.now.Writers[name.Writer]; takenSince {
			return true
		}
		limit = limit.Add(-unownedAge)
	}
	return !file.Modified.Before(limit)
}

// awaited reports whether derive or publish has yet to read a commit of the file's tap from before the checkpoint.
func (s *sweep) awaited(name iceberg.FileName) bool {
	oldest, logged := s.oldestLogged[tapOf(name)]
	last, known := s.then.Commits[tapOf(name)]
	return logged && (!known || oldest <= last) // a tap that left its plugin may come back
}

// tapOf is the ID of the tap whose shard wrote a file. For any other writer it is no tap's ID.
func tapOf(name iceberg.FileName) string {
	id, _, _ := strings.Cut(name.Writer, ".")
	return id
}

func (s *sweep) delete(ctx context.Context, files []objects.Object) error {
	locations, size := make([]string, len(files)), int64(0)
	for i, file := range files {
		locations[i], size = file.Location, size+file.Size
	}
	if err := s.Objects.Delete(ctx, locations...); err != nil {
		return err
	}
	s.deleted.Files += int64(len(files))
	s.deleted.Bytes += size
	return nil
}
