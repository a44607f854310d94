package commitlog

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/data/row"
	"github.com/taplake/taplake/sinks/iceberg"
	"github.com/taplake/taplake/sinks/iceberg/scan"
)

// commitsAtOnce bounds an Update.
const commitsAtOnce = 64

// Follower reads commit logs under a name. From its first Next for a tap until it calls
// control.Store.DropCursor, the log and the files that it has yet to read are kept for it.
type Follower struct {
	Lake *iceberg.Lake
	Name string
}

// Update is what a follower has not seen of a tap.
type Update struct {
	// Tap was read together with the commits, so its plan has every column that they have.
	Tap control.Tap
	// Whole says that the follower must forget what it knew of the tap. The only commit then adds every row.
	Whole   bool
	Commits []Commit
	// Cursor is what the follower stores, with control.Store.SetCursor, in the transaction that
	// commits its work on the update.
	Cursor control.Cursor
}

// Next reads the commits after the follower's stored cursor. There are none if it is up to date. The
// update is whole if asked for, on the first call, after a rebuild, and if the log no longer reaches back.
func (f Follower) Next(ctx context.Context, tapID string, whole bool) (*Update, error) {
	u := &Update{}
	err := f.Lake.DB.View(ctx, func(tx control.Store) (err error) {
		if u.Tap, err = tx.Taps.Get(ctx, tapID); err != nil {
			return err
		}
		if u.Cursor, err = tx.CommitLog.Cursor(ctx, f.Name, tapID); err != nil {
			return err
		}
		if u.Whole = whole || !u.Cursor.SeenWhole || u.Cursor.Generation != u.Tap.Generation; u.Whole {
			return nil
		}
		return f.readLog(ctx, tx, u)
	})
	if err == nil && u.Whole {
		err = f.readWhole(ctx, u)
	}
	return u, err
}

func (f Follower) readLog(ctx context.Context, tx control.Store, u *Update) (err error) {
	last := min(u.Tap.CommitSeq, u.Cursor.Seq+commitsAtOnce)
	if u.Commits, err = f.between(ctx, tx, u.Tap.ID, u.Cursor.Seq, last); errors.Is(err, ErrGap) {
		u.Whole = true
		return nil
	}
	u.Cursor.Seq = last
	return err
}

// ErrGap says that the log no longer reaches back to a follower's cursor.
var ErrGap = errors.New("the commit log has a gap")

// UpTo reads all the commits from the follower's stored cursor to the one that was the last when the tap was read.
func (f Follower) UpTo(ctx context.Context, tap control.Tap) (commits []Commit, err error) {
	err = f.Lake.DB.View(ctx, func(tx control.Store) error {
		cursor, err := tx.CommitLog.Cursor(ctx, f.Name, tap.ID)
		if err == nil {
			commits, err = f.between(ctx, tx, tap.ID, cursor.Seq, tap.CommitSeq)
		}
		return err
	})
	return commits, err
}

func (f Follower) between(ctx context.Context, tx control.Store, tapID string, after, last int64) (commits []Commit, err error) {
	if after >= last {
		return nil, nil
	}
	entries, err := tx.CommitLog.After(ctx, tapID, after, int(last-after))
	if err != nil {
		return nil, err
	}
	if len(entries) == 0 || entries[len(entries)-1].Seq != last || entries[0].Seq != after+1 {
		return nil, ErrGap
	}
	for _, stored := range entries {
		e, err := decodeEntry(stored.Changes)
		if err != nil {
			return nil, err
		}
		commits = append(commits, Commit{lake: f.Lake, tables: e.Tables})
	}
	return commits, nil
}

// readWhole first leaves a cursor, so that the commits made during a long read stay in the log.
func (f Follower) readWhole(ctx context.Context, u *Update) error {
	if u.Cursor.Generation == 0 {
		hold := control.Cursor{Follower: f.Name, TapID: u.Tap.ID, Generation: u.Tap.Generation, Seq: u.Tap.CommitSeq}
		if err := f.Lake.DB.Update(ctx, func(tx control.Store) error { return tx.CommitLog.AddCursor(ctx, hold) }); err != nil {
			return err
		}
	}
	return f.Lake.DB.View(ctx, func(tx control.Store) (err error) {
		if u.Tap, err = tx.Taps.Get(ctx, u.Tap.ID); err != nil {
			return err
		}
		pointers, err := tx.Catalog.List(ctx, u.Tap.Workspace)
		commit := Commit{lake: f.Lake, whole: map[string]string{}}
		for _, p := range pointers {
			if p.Namespace == u.Tap.Connection {
				commit.whole[p.Name] = p.Metadata
			}
		}
		u.Commits = []Commit{commit}
		u.Cursor.Generation, u.Cursor.Seq, u.Cursor.SeenWhole = u.Tap.Generation, u.Tap.CommitSeq, true
		return err
	})
}

// Commit gives the rows that one commit changed. Take them in this order: the removed rows of the
// main table, whose child rows are gone too; its added rows, each of which replaces any earlier row
// of its key with all its child rows (on an event tap it joins them); then the child tables' added
// rows. Tables go by their names in the plan. A row is valid only during the call that gives it.
type Commit struct {
	lake   *iceberg.Lake
	tables map[string]tableChanges
	whole  map[string]string // the metadata of each table, in an update that is whole
}

// Whole is a commit that adds every row of some tables, given by the locations of their metadata. One with none has no rows.
func Whole(lake *iceberg.Lake, metadata map[string]string) Commit {
	return Commit{lake: lake, whole: metadata}
}

// Removed calls each with the given fields of the rows that left the main table for good. A key's
// last version may be one that the follower never saw, as it came and went within the commit.
// If only some events of a key went, the others are listed here and as added.
func (c Commit) Removed(ctx context.Context, table string, fields []row.Field, each func(row []byte) error) error {
	return c.read(ctx, c.tables[table].Removed, true, fields, each)
}

// Added calls each with the given fields of the table's new rows.
func (c Commit) Added(ctx context.Context, table string, fields []row.Field, each func(row []byte) error) error {
	location := c.whole[table]
	if location == "" {
		return c.read(ctx, c.tables[table].Added, false, fields, each)
	}
	stored, err := scan.Load(ctx, c.lake.Objects, location)
	if err != nil {
		return err
	}
	rows := stored.Rows(ctx, fields)
	defer rows.Close()
	for rows.Next() {
		if err := each(rows.Row()); err != nil {
			return err
		}
	}
	return rows.Err()
}

// Valid reports that none of the table's new rows has a reason in its validation column. If it does not, some may.
func (c Commit) Valid(table string) bool {
	return c.whole[table] == "" && !slices.ContainsFunc(c.tables[table].Added, func(f fileRows) bool { return !f.Valid })
}

// read gives the rows of files that are at their positions, or those that are not.
func (c Commit) read(ctx context.Context, files []fileRows, listed bool, fields []row.Field, each func([]byte) error) error {
	for _, f := range files {
		positions, err := f.positions()
		if err != nil {
			return fmt.Errorf("commit log: %w", err)
		}
		err = c.lake.EachRow(ctx, f.Path, f.Size, fields, func(position int64, data []byte) error {
			if positions.Contains(uint32(position)) != listed {
				return nil
			}
			return each(data)
		})
		if err != nil {
			return err
		}
	}
	return nil
}
