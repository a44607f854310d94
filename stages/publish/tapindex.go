package publish

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"go.uber.org/zap"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/sinks/iceberg"
	"github.com/taplake/taplake/sinks/iceberg/feed"
	"github.com/taplake/taplake/sinks/search"
	"github.com/taplake/taplake/stages/publish/embeds"
)

// searchFollower is the name under which indexes follow commit logs.
const searchFollower = "search"

// tapIndex is a worker's hold on one tap's search index. The index's files are the state of a session
// with no tables, so they commit with its cursor, are fenced, and are swept, as merge's state is.
type tapIndex struct {
	unit
	tapID   string
	shelf   search.Shelf
	session *iceberg.Session
	writer  *search.Writer // nil until it is needed
	usedAt  time.Time
}

// update commits the next changes, if there are any. Without a spec, it drops the index.
func (x *tapIndex) update(ctx context.Context, spec *embeds.Spec) (committed bool, err error) {
	began := time.Now()
	all, err := x.env.DB.SearchIndexes(ctx, x.workspace)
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
		x.writer, err = x.shelf.Write(ctx, nil)
	}
	if err != nil {
		return false, err
	}
	rows, err := spec.Apply(ctx, u, x.writer)
	if err == nil {
		err = x.commit(ctx, spec, u.Cursor)
	}
	if err == nil {
		x.count(u.Tap, rows, began)
	}
	return err == nil, err
}

// next reads what the index lacks. That is every row unless the stored index fits the spec and opens.
func (x *tapIndex) next(ctx context.Context, spec *embeds.Spec, stored control.SearchIndex) (u *feed.Update, err error) {
	whole := stored.Stamp != spec.Stamp
	if !whole && x.writer == nil {
		var files []search.File
		if err = json.Unmarshal([]byte(stored.Files), &files); err == nil {
			x.writer, err = x.shelf.Write(ctx, files)
		}
		if whole = errors.Is(err, search.ErrLost); whole {
			x.env.Log.Warn("building a search index again", zap.String("tap", x.tapID), zap.Error(err))
		} else if err != nil {
			return nil, err
		}
	}
	return feed.Follower{Lake: x.lake, Name: searchFollower}.Next(ctx, x.tapID, whole)
}

func (x *tapIndex) commit(ctx context.Context, spec *embeds.Spec, cursor control.Cursor) error {
	files, err := x.writer.Save(ctx, x.session)
	if err != nil {
		return err
	}
	var chunks []string
	for _, f := range files {
		chunks = append(chunks, f.Chunks...)
	}
	listed, _ := json.Marshal(files) // it has only text and numbers
	return x.session.Commit(ctx, iceberg.Commit{StateFiles: chunks, Also: func(tx control.Store, _ []iceberg.Change) error {
		if err := tx.SetCursor(ctx, cursor); err != nil {
			return err
		}
		return tx.SetSearchIndex(ctx, control.SearchIndex{TapID: x.tapID, Stamp: spec.Stamp, Seq: cursor.Seq, Files: string(listed)})
	}})
}

func (x *tapIndex) drop(ctx context.Context) error {
	x.closeWriter()
	x.shelf.Empty()
	return x.session.Commit(ctx, iceberg.Commit{Also: func(tx control.Store, _ []iceberg.Change) error {
		if err := tx.DropCursor(ctx, searchFollower, x.tapID); err != nil {
			return err
		}
		return tx.DropSearchIndex(ctx, x.tapID)
	}})
}

func (x *tapIndex) closeWriter() {
	if x.writer != nil {
		_ = x.writer.Close() // its folder is cleared when it next opens
		x.writer = nil
	}
}
