package publish

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/runtime/worker"
	"github.com/taplake/taplake/sinks/iceberg"
	"github.com/taplake/taplake/sinks/iceberg/commitlog"
	"github.com/taplake/taplake/sinks/search"
	"github.com/taplake/taplake/stages/publish/embeds"
)

// keepOpen is how long an index stays open after its last change.
const keepOpen = time.Minute

// indexer keeps the search indexes of the taps in one lane of a workspace.
type indexer struct {
	lane
	open map[string]*tapIndex // by tap ID
}

func newIndexer(u unit, dir string, number int) *indexer {
	return &indexer{lane{u, dir, number}, map[string]*tapIndex{}}
}

// run follows the catalog, which says what index each tap needs, and the commits of the taps whose indexes are open.
func (x *indexer) run(ctx context.Context) error {
	notices, cancel := x.env.Notices.Subscribe("", worker.Published, worker.Committed)
	defer cancel()
	defer func() { x.closeOlder(time.Now()) }()
	for poll := time.Tick(x.env.Poll); ctx.Err() == nil; {
		worked, err := x.step(ctx)
		if err != nil {
			return err
		}
		if x.closeOlder(time.Now().Add(-keepOpen)); !worked {
			worker.Await(ctx, notices, x.wakes, poll, nil)
		}
	}
	return nil
}

func (x *indexer) wakes(notice worker.Notice) bool {
	return x.matters(notice) && (notice.Kind == worker.Published || x.open[notice.TapID] != nil)
}

// step makes one commit to each index that is behind. One that fails does not keep the others from theirs.
func (x *indexer) step(ctx context.Context) (worked bool, failures error) {
	ids, err := x.env.DB.SearchIndexes.Behind(ctx, x.workspace)
	for _, id := range ids {
		if !x.keeps(id) {
			continue
		}
		committed, err := x.update(ctx, id)
		if worked = worked || committed; err != nil {
			x.close(id)
			x.env.NoteError(ctx, Name, id, err)
			failures = errors.Join(failures, err)
		}
	}
	return worked, errors.Join(err, failures, x.scrub(ctx))
}

func (x *indexer) update(ctx context.Context, tapID string) (committed bool, err error) {
	tap, spec, err := x.specOf(ctx, tapID)
	if tap == nil || err != nil {
		return false, err
	}
	index, err := x.hold(ctx, tapID)
	if err != nil {
		return false, err
	}
	if committed, err = index.update(ctx, spec); err != nil {
		return false, fmt.Errorf("index %s: %w", tap.Label(), err)
	}
	if index.usedAt = time.Now(); committed {
		x.announce(ctx)
	}
	return committed, nil
}

func (x *indexer) hold(ctx context.Context, tapID string) (index *tapIndex, err error) {
	if x.open[tapID] == nil {
		index = &tapIndex{unit: x.unit, tapID: tapID, local: x.cache(tapID)}
		if index.session, err = x.lake.Open(ctx, x.workspace, control.SearchWriter(tapID)); err != nil {
			return nil, err
		}
		x.open[tapID] = index
	}
	return x.open[tapID], nil
}

func (x *indexer) closeOlder(than time.Time) {
	for id, index := range x.open {
		if !index.usedAt.After(than) {
			x.close(id)
		}
	}
}

func (x *indexer) close(tapID string) {
	if index := x.open[tapID]; index != nil {
		index.closeWriter()
		index.session.Close()
		delete(x.open, tapID)
	}
}

// searchFollower is the name under which indexes follow commit logs.
const searchFollower = "search"

// tapIndex is a worker's hold on one tap's search index. The index's files are the state of a session
// with no tables, so they commit with its cursor, are fenced, and are swept, as merge's state is.
type tapIndex struct {
	unit
	tapID   string
	local   search.LocalCache
	session *iceberg.Session
	writer  *search.Writer // nil until it is needed
	usedAt  time.Time
}

// update commits the next changes, if there are any. Without a spec, it drops the index.
func (x *tapIndex) update(ctx context.Context, spec *embeds.Spec) (committed bool, err error) {
	began := time.Now()
	all, err := x.env.DB.SearchIndexes.List(ctx, x.workspace)
	stored, exists := all[x.tapID]
	if err != nil || spec == nil && !exists {
		return false, err
	}
	if spec == nil {
		return true, x.drop(ctx)
	}
	u, err := x.next(ctx, spec, stored)
	if errors.Is(err, control.ErrNotFound) || err == nil && (len(u.Commits) == 0 || u.Tap.Generation != spec.Generation) {
		return false, nil // there is nothing new, or the catalog is about to call for something else
	}
	if err == nil && u.Whole {
		x.closeWriter()
		x.writer, err = x.local.Write(ctx, nil)
	}
	if err != nil {
		return false, err
	}
	rows, err := spec.Apply(ctx, u, x.writer)
	if err == nil {
		err = x.commit(ctx, spec, u.Cursor)
	}
	if err == nil {
		x.env.CountCommit(Name, u.Tap, rows, began)
	}
	return err == nil, err
}

// next reads what the index lacks. That is every row unless the stored index fits the spec and opens.
func (x *tapIndex) next(ctx context.Context, spec *embeds.Spec, stored control.SearchIndex) (u *commitlog.Update, err error) {
	whole := stored.Stamp != spec.Stamp
	if !whole && x.writer == nil {
		var files []search.File
		if err = json.Unmarshal([]byte(stored.Files), &files); err == nil {
			x.writer, err = x.local.Write(ctx, files)
		}
		if whole = errors.Is(err, search.ErrLost); whole {
			x.env.Log.Warn("building a search index again", zap.String("tap", x.tapID), zap.Error(err))
		} else if err != nil {
			return nil, err
		}
	}
	return commitlog.Follower{Lake: x.lake, Name: searchFollower}.Next(ctx, x.tapID, whole)
}

func (x *tapIndex) commit(ctx context.Context, spec *embeds.Spec, cursor control.Cursor) error {
	files, err := x.writer.Save(ctx, x.session)
	if err != nil {
		return err
	}
	listed, _ := json.Marshal(files) // it has only text and numbers
	return x.session.Commit(ctx, iceberg.Commit{StateFiles: search.Chunks(files), Also: func(tx control.Store, _ []iceberg.Change) error {
		if err := tx.CommitLog.SetCursor(ctx, cursor); err != nil {
			return err
		}
		return tx.SearchIndexes.Set(ctx, control.SearchIndex{TapID: x.tapID, Stamp: spec.Stamp, Seq: cursor.Seq, Files: string(listed)})
	}})
}

func (x *tapIndex) drop(ctx context.Context) error {
	x.closeWriter()
	x.local.Empty()
	return x.session.Commit(ctx, iceberg.Commit{Also: func(tx control.Store, _ []iceberg.Change) error {
		if err := tx.CommitLog.DropCursor(ctx, searchFollower, x.tapID); err != nil {
			return err
		}
		return tx.SearchIndexes.Drop(ctx, x.tapID)
	}})
}

func (x *tapIndex) closeWriter() {
	if x.writer != nil {
		_ = x.writer.Close() // its folder is cleared when it next opens
		x.writer = nil
	}
}
