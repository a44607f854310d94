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
	// unownedAge is how long a file that no writer accounts for may wait for its transaction, as the
	// metadata of a new table or schema does. It also covers the difference between clocks.
	unownedAge  = time.Hour
	deleteBatch = 256
)

// pass is one sweep of the warehouse by a checkpoint.
type pass struct {
	Sweeper
	takenAt      time.Time
	then, now    checkpoint
	oldestLogged map[string]int64
	deleted      Result
}

// run goes on after a folder that fails, so that one damaged table holds up no other.
func (p *pass) run(ctx context.Context, body []byte) (err error) {
	if p.then, err = parseCheckpoint(body); err != nil {
		return err
	}
	if p.now, err = p.observe(ctx); err != nil {
		return err
	}
	if p.oldestLogged, err = p.DB.OldestLogged(ctx); err != nil {
		return err
	}
	locations, err := p.DB.Locations(ctx)
	if err != nil {
		return err
	}
	var failures []error
	for _, location := range locations {
		if _, known := p.then.Tables[location.Path]; !known || !p.holdsTables(location.Path) || ctx.Err() != nil {
			continue
		}
		if err := p.sweepTable(ctx, location); err != nil {
			failures = append(failures, fmt.Errorf("sweep %s: %w", location.Path, err))
		}
	}
	return errors.Join(append(failures, p.sweepState(ctx))...)
}

// holdsTables reports whether a folder is where taplake puts tables, below a workspace's own.
func (p *pass) holdsTables(location string) bool {
	path, inside := strings.CutPrefix(location, p.Objects.Root()+"/")
	parts := strings.Split(path, "/")
	return inside && len(parts) >= 3 && (parts[0] == "providers" || parts[0] == "raw") && !slices.Contains(parts, "")
}

func (p *pass) sweepTable(ctx context.Context, location control.Location) error {
	current, err := p.DB.MetadataUnder(ctx, location.Path+"/")
	if err != nil {
		return err
	}
	versions := slices.Concat(current, p.then.Tables[location.Path])
	dropped, state := len(versions) == 0, fmt.Sprint(current, p.now.epochs())
	if !dropped && location.CleanAt == state {
		return nil
	}
	used := newReach(p.Objects)
	for _, metadata := range slices.Compact(versions) {
		if err := used.addTable(ctx, metadata); err != nil {
			return err
		}
	}
	// No writer can commit to a table that is not in the catalog.
	left, err := p.sweepFolder(ctx, location.Path, used, func(name iceberg.FileName) bool { return !dropped && p.mayCommit(name) })
	switch {
	case err != nil || left > 0:
		return err
	case dropped:
		return p.DB.ForgetLocation(ctx, location.Path)
	case slices.Equal(current, p.then.Tables[location.Path]):
		return p.DB.SetLocationClean(ctx, control.Location{Path: location.Path, CleanAt: state})
	default:
		return nil // what only the checkpoint reaches is still there
	}
}

func (p *pass) sweepState(ctx context.Context) error {
	used := newReach(p.Objects)
	for _, c := range []checkpoint{p.then, p.now} {
		for _, w := range c.Writers {
			for _, location := range w.State {
				used.add(location)
			}
		}
	}
	_, err := p.sweepFolder(ctx, p.Objects.Root()+"/state", used, func(name iceberg.FileName) bool {
		then, ourWriter := p.then.Writers[name.Writer]
		_, ourTap := p.then.Commits[tapOf(name)]
		return !ourWriter && !ourTap || then.Opaque || p.now.Writers[name.Writer].Opaque || p.mayCommit(name)
	})
	return err
}

func (p *pass) mayCommit(name iceberg.FileName) bool {
	return p.then.mayCommit(name) || p.now.mayCommit(name)
}

// sweepFolder deletes the files that are not used, kept or too young, and counts the unused ones that it leaves.
func (p *pass) sweepFolder(ctx context.Context, folder string, used *reach, keep func(iceberg.FileName) bool) (left int, err error) {
	var batch []objects.Object
	err = p.Objects.List(ctx, folder, func(file objects.Object) error {
		if used.has(file.Location) {
			return nil
		}
		name, _ := iceberg.ParseFileName(file.Location) // zero for a file that no writer wrote
		if keep(name) || p.young(file, name) || p.awaited(name) {
			left++
			return nil
		}
		if batch = append(batch, file); len(batch) < deleteBatch {
			return nil
		}
		defer func() { batch = batch[:0] }()
		return p.delete(ctx, batch)
	})
	if err != nil {
		return left, err
	}
	return left, p.delete(ctx, batch)
}

// young reports whether the checkpoint is too early to speak for a file.
func (p *pass) young(file objects.Object, name iceberg.FileName) bool {
	limit := p.takenAt
	if _, known := p.then.Writers[name.Writer]; !known {
		if _, takenSince := p.now.Writers[name.Writer]; takenSince {
			return true
		}
		limit = limit.Add(-unownedAge)
	}
	return !file.Modified.Before(limit)
}

// awaited reports whether derive or publish has yet to read a commit of the file's tap from before the checkpoint.
func (p *pass) awaited(name iceberg.FileName) bool {
	oldest, logged := p.oldestLogged[tapOf(name)]
	last, known := p.then.Commits[tapOf(name)]
	return logged && (!known || oldest <= last) // a tap that left its plugin may come back
}

// tapOf is the ID of the tap whose shard wrote a file. For any other writer it is no tap's ID.
func tapOf(name iceberg.FileName) string {
	id, _, _ := strings.Cut(name.Writer, ".")
	return id
}

func (p *pass) delete(ctx context.Context, files []objects.Object) error {
	locations, size := make([]string, len(files)), int64(0)
	for i, file := range files {
		locations[i], size = file.Location, size+file.Size
	}
	if err := p.Objects.Delete(ctx, locations...); err != nil {
		return err
	}
	p.deleted.Files += int64(len(files))
	p.deleted.Bytes += size
	return nil
}
