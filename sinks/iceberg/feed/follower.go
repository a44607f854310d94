package feed

import (
	"context"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/sinks/iceberg"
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
		if u.Tap, err = tx.Tap(ctx, tapID); err != nil {
			return err
		}
		if u.Cursor, err = tx.Cursor(ctx, f.Name, tapID); err != nil {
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

func (f Follower) readLog(ctx context.Context, tx control.Store, u *Update) error {
	if u.Cursor.Seq == u.Tap.CommitSeq {
		return nil
	}
	entries, err := tx.LogAfter(ctx, u.Tap.ID, u.Cursor.Seq, commitsAtOnce)
	if u.Whole = len(entries) == 0 || entries[0].Seq != u.Cursor.Seq+1; err != nil || u.Whole {
		return err
	}
	for _, stored := range entries {
		e, err := decodeEntry(stored.Changes)
		if err != nil {
			return err
		}
		u.Commits, u.Cursor.Seq = append(u.Commits, Commit{lake: f.Lake, tables: e.Tables}), stored.Seq
	}
	return nil
}

// readWhole first leaves a cursor, so that the commits made during a long read stay in the log.
func (f Follower) readWhole(ctx context.Context, u *Update) error {
	if u.Cursor.Generation == 0 {
		hold := control.Cursor{Follower: f.Name, TapID: u.Tap.ID, Generation: u.Tap.Generation, Seq: u.Tap.CommitSeq}
		if err := f.Lake.DB.Update(ctx, func(tx control.Store) error { return tx.AddCursor(ctx, hold) }); err != nil {
			return err
		}
	}
	return f.Lake.DB.View(ctx, func(tx control.Store) (err error) {
		if u.Tap, err = tx.Tap(ctx, u.Tap.ID); err != nil {
			return err
		}
		pointers, err := tx.Pointers(ctx, u.Tap.Workspace)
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
