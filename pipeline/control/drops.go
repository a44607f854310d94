package control

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

const dropFormat = 1

// Drop is what is left to do after taps were dropped.
//
// One transaction takes the taps, their tables and their rows, so a drop is whole or not at all, and the names are
// free at once: whatever takes them has new IDs and new folders. What cannot be part of a transaction follows from
// this record. The plan stage deletes the topics, and the sweeper the files. A worker that has yet to hear of the drop
// can commit nothing, but may still leave a row, an empty table or a topic, so the plan stage tidies again from time
// to time. The record goes last.
type Drop struct {
	ID string
	// DroppedAt and TidiedAt are Unix milliseconds. TidiedAt is 0 at first.
	DroppedAt, TidiedAt int64
	// Swept says that its files are gone.
	Swept bool
	// Topics has those that are yet to be deleted.
	Topics []OwnTopic
	Taken
}

// Taken is what a drop took.
type Taken struct {
	Format      int      `json:"format"`
	Workspace   string   `json:"workspace"`
	Connections []string `json:"connections,omitempty"` // their IDs
	Taps        []Tap    `json:"taps,omitempty"`
	Folders     []string `json:"folders,omitempty"` // of the tables
	// Secrets has the files that the taps' lists of erased keys were keyed with.
	Secrets []string `json:"secrets,omitempty"`
	// Tokens has the hashes of a workspace's tokens, which must stay revoked after a restore.
	Tokens []string `json:"tokens,omitempty"`
	// WriterMark is set if the workspace itself went. It is the part that the IDs of that one's own writers share.
	WriterMark string `json:"writerMark,omitempty"`
}

// TapIDs lists the IDs of the taps.
func (t Taken) TapIDs() (ids []string) {
	for _, tap := range t.Taps {
		ids = append(ids, tap.ID)
	}
	return ids
}

func (d *Drop) targets() []any {
	return []any{&d.ID, &d.DroppedAt, &d.TidiedAt, &d.Swept, asJSON{&d.Topics}, asJSON{&d.Taken}}
}

const selectDrops = `SELECT id, dropped_at, tidied_at, swept, topics, body FROM drops `

// DropStore drops taps, connections and workspaces, and keeps what is left to do about them.
type DropStore struct{ conn }

// Take drops what Lock has found in the same transaction. The writerMark counts only for a workspace.
func (s DropStore) Take(ctx context.Context, h Holdings, writerMark string) (d Drop, err error) {
	d = Drop{ID: NewID(), DroppedAt: time.Now().UnixMilli(), Topics: h.Topics}
	d.Taken = Taken{Format: dropFormat, Workspace: h.Workspace, Connections: h.connectionIDs()}
	for _, t := range h.Taps {
		t.Stopped, t.LastError = "", "" // either may quote a record
		d.Taps = append(d.Taps, t)
	}
	for _, t := range h.Tokens {
		d.Tokens = append(d.Tokens, t.Hash)
	}
	whole := h.Connection == ""
	if whole {
		d.WriterMark = writerMark
	}
	if err := s.fence(ctx, &d, whole); err != nil {
		return d, err
	}
	if err := ErasureStore(s).finishPending(ctx, d.Taps); err != nil {
		return d, err
	}
	if d.Secrets, err = s.selectAmong(ctx, `SELECT secret FROM erasure_lists WHERE`, "tap_id", d.TapIDs()); err != nil {
		return d, err
	}
	if err := s.deleteTables(ctx, &d, h.Tables); err != nil {
		return d, err
	}
	if err := s.finishErasures(ctx, d); err != nil {
		return d, err
	}
	if err := s.deleteRows(ctx, &d, whole); err != nil {
		return d, err
	}
	return d, s.exec(ctx, `INSERT INTO drops VALUES ($1, $2, $3, $4, $5, $6)`, d.targets()...)
}

// finishErasures does the shards' part of the erasures that wait for them, since their rows go with the tables.
// Their bytes go as those of any erasure do, so a mirror that lags does not keep them.
func (s DropStore) finishErasures(ctx context.Context, d Drop) error {
	erased, err := s.selectAmong(ctx, `SELECT DISTINCT tap_id FROM erasures WHERE`, "tap_id", d.TapIDs())
	if err != nil {
		return err
	}
	for _, t := range d.Taps {
		if !slices.Contains(erased, t.ID) {
			continue
		}
		pending, err := ErasureStore(s).Pending(ctx, t.ID)
		for i := 0; i < len(pending) && err == nil; i++ {
			err = PurgeStore(s).Start(ctx, pending[i].ID, t)
		}
		if err == nil {
			err = PurgeStore(s).OverrideMirrors(ctx, t, nil)
		}
		if err == nil {
			err = s.exec(ctx, `UPDATE erasures SET listed = 0, failure = '', removed_at = CASE WHEN removed_at = 0 THEN $2 ELSE removed_at END
				WHERE tap_id = $1`, t.ID, d.DroppedAt)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// List lists the drops that are not over, the oldest first.
func (s DropStore) List(ctx context.Context) ([]Drop, error) {
	all, err := list(ctx, s.conn, (*Drop).targets, selectDrops+`ORDER BY dropped_at, id`)
	if i := slices.IndexFunc(all, func(d Drop) bool { return d.Format > dropFormat }); i >= 0 {
		return nil, fmt.Errorf("the drop %s has format %d, which is newer than this taplake: upgrade it", all[i].ID, all[i].Format)
	}
	return all, err
}

// Get finds a drop that is not over.
func (s DropStore) Get(ctx context.Context, id string) (Drop, error) {
	return one(ctx, s.conn, "drop "+id, (*Drop).targets, selectDrops+`WHERE id = $1`, id)
}

// Tidy deletes what workers have left since a drop, and stores its Topics. It forgets a drop that is over.
// Call it in a transaction.
func (s DropStore) Tidy(ctx context.Context, d Drop, now time.Time) error {
	whole := false
	if d.WriterMark != "" { // unless the name is in use again
		_, err := WorkspaceStore(s).Get(ctx, d.Workspace)
		if whole = errors.Is(err, ErrNotFound); err != nil && !whole {
			return err
		}
	}
	if err := s.fence(ctx, &d, false); err != nil {
		return err
	}
	if err := s.deleteRows(ctx, &d, false); err != nil {
		return err
	}
	if err := s.deleteStrays(ctx, &d, whole); err != nil {
		return err
	}
	derived, published, err := s.Shown(ctx, d)
	if err != nil {
		return err
	}
	purging, err := s.selectAmong(ctx, `SELECT tap_id FROM purges WHERE gone_at = 0 AND`, "tap_id", d.TapIDs())
	if err != nil {
		return err
	}
	if !d.Swept || len(d.Topics)+len(purging) > 0 || derived || published {
		return s.exec(ctx, `UPDATE drops SET tidied_at = $2, topics = $3, body = $4 WHERE id = $1`, d.ID, now.UnixMilli(), asJSON{d.Topics}, asJSON{d.Taken})
	}
	if err := s.exec(ctx, `DELETE FROM drops WHERE id = $1`, d.ID); err != nil {
		return err
	}
	if whole {
		if err := s.forgetWriters(ctx, d); err != nil {
			return err
		}
	}
	// These were kept for an erasure to finish, and nobody is left to ask about them or to answer them.
	err = s.exec(ctx, `DELETE FROM purges WHERE workspace = $1 AND gone_at > 0 AND tap_id NOT IN (SELECT tap_id FROM erasures)`, d.Workspace)
	if err != nil {
		return err
	}
	return s.exec(ctx, `DELETE FROM scrubs WHERE workspace = $1 AND writer_id NOT IN (SELECT id FROM writers)`, d.Workspace)
}

// deleteStrays deletes the tables that a worker has made again, and all that one has left in a workspace that is gone.
func (s DropStore) deleteStrays(ctx context.Context, d *Drop, whole bool) error {
	tables, err := CatalogStore(s).OfWorkspace(ctx, d.Workspace)
	if err != nil {
		return err
	}
	if whole {
		if err := s.deleteAmong(ctx, "workspace", []string{d.Workspace}, "standings", "derived_stamps", "publications"); err != nil {
			return err
		}
		return s.deleteTables(ctx, d, tables)
	}
	present, err := TapStore(s).LiveAndRetired(ctx)
	if err != nil {
		return err
	}
	return s.deleteTables(ctx, d, slices.DeleteFunc(tables, func(p Pointer) bool {
		return !slices.ContainsFunc(d.Taps, func(t Tap) bool { return t.keepsApart(p.TableName) || t.Raw() == p.TableName }) ||
			slices.ContainsFunc(present, func(t Tap) bool { return t.Raw() == p.TableName })
	}))
}

// forgetWriters deletes the writers of a dropped workspace, unless a later one of that name has files to be swept.
func (s DropStore) forgetWriters(ctx context.Context, d Drop) error {
	others, err := s.List(ctx)
	if err != nil || slices.ContainsFunc(others, func(other Drop) bool { return other.WriterMark == d.WriterMark }) {
		return err
	}
	writers, err := WriterStore(s).IDsOf(ctx, d.WriterMark)
	if err != nil {
		return err
	}
	return s.deleteAmong(ctx, "id", writers, "writers")
}

// Shown reports whether the tables of derive, and those of publish, still show one of a drop's taps.
func (s DropStore) Shown(ctx context.Context, d Drop) (derived, published bool, err error) {
	standing, err := s.selectAmong(ctx, `SELECT tap_id FROM standings WHERE`, "tap_id", d.TapIDs())
	if err != nil {
		return false, false, err
	}
	shown, err := s.selectAmong(ctx, `SELECT tap_id FROM publications WHERE`, "tap_id", d.TapIDs())
	return len(standing) > 0, len(shown) > 0, err
}

// NoteSwept says that a drop's files are gone, and has it tidied once more.
func (s DropStore) NoteSwept(ctx context.Context, id string) error {
	return s.exec(ctx, `UPDATE drops SET swept = TRUE, tidied_at = dropped_at WHERE id = $1`, id)
}

// AbandonMirrors forgets the mirrors of a dropped workspace that have yet to drop their tables. Call it in a transaction.
func (s DropStore) AbandonMirrors(ctx context.Context, d Drop) error {
	ids, err := list(ctx, s.conn, itself[string], `SELECT id FROM mirrors WHERE name LIKE $1`, "%/"+d.ID)
	for _, id := range ids {
		if err == nil {
			err = MirrorStore(s).Forget(ctx, id)
		}
	}
	return err
}

// WithTables lists the workspaces that have tables, though they may have no tap any more.
func (s WorkspaceStore) WithTables(ctx context.Context) ([]string, error) {
	return list(ctx, s.conn, itself[string], `SELECT name FROM workspaces
		WHERE EXISTS (SELECT 1 FROM iceberg_tables WHERE catalog_name = name) ORDER BY name`)
}

// Deadlocked reports whether PostgreSQL ended a transaction to let another go on, so that it can be run again.
func Deadlocked(err error) bool {
	var failure interface{ SQLState() string }
	return errors.As(err, &failure) && failure.SQLState() == "40P01"
}
