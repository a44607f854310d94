package tables

import (
	"context"
	"crypto/sha256"
	"fmt"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/zeebo/xxh3"

	"github.com/taplake/taplake/pipeline/data/hashed"
	"github.com/taplake/taplake/sinks/iceberg"
)

// rollBytes is how much is appended between two calls of iceberg.Session.Roll.
const rollBytes = 1 << 20

// WriterID names the control.Writer with which a stage writes a workspace's tables, in the few characters
// that such an ID may have. The stored files are named after it, so it must never change.
func WriterID(stage, workspace string) string { return stage + "." + WriterMark(workspace) }

// WriterMark is the part of a WriterID that stands for the workspace.
func WriterMark(workspace string) string {
	sum := sha256.Sum224([]byte(workspace))
	return fmt.Sprintf("%x", sum[:12])
}

// DiffWriter writes only the rows that differ from those that the tables have, in a session that its
// caller commits. It knows where each owner's rows are and a digest of them, so rows that are set to what
// they were cost no write, and a table with no other rows no commit.
type DiffWriter struct {
	session  *iceberg.Session
	tables   map[*Table]*diffTable
	places   Places
	changes  int
	unrolled int

	// The owner that was last asked for. Its places are stored when the next is.
	owner     hashed.Key
	current   ownerPlaces
	unsettled bool
	value     []byte
}

type diffTable struct {
	stored *iceberg.Table
	number int // in ownerPlaces
	rows   int64
	// Between Unclaim and DropUnclaimed, claimed has the first serial of each owner before end whose rows were set again.
	claimed *roaring64.Bitmap
	end     iceberg.Serial
}

// OpenDiffWriter joins some small tables of a workspace to a session, and shows each of their rows to found.
func OpenDiffWriter(ctx context.Context, session *iceberg.Session, workspace string, all []*Table, found func(*Table, []byte)) (*DiffWriter, error) {
	w, err := JoinDiffWriter(ctx, session, workspace, all, heldPlaces{})
	for _, t := range all {
		if err == nil {
			err = w.Learn(ctx, t, func(data []byte) error {
				found(t, data)
				return nil
			})
		}
	}
	return w, err
}

// JoinDiffWriter joins tables to a session, and reads none. Either places is as a writer of the same tables, in the
// same order, left it at their last commit, or it is empty and the caller has the writer Learn each table.
func JoinDiffWriter(ctx context.Context, session *iceberg.Session, workspace string, all []*Table, places Places) (*DiffWriter, error) {
	w := &DiffWriter{session: session, tables: map[*Table]*diffTable{}, places: places, current: make(ownerPlaces, len(all))}
	defs := make([]iceberg.Definition, len(all))
	for i, t := range all {
		defs[i] = t.Definition(workspace)
	}
	stored, err := session.Tables(ctx, defs...)
	if err != nil {
		return nil, err
	}
	for i, t := range all {
		w.tables[t] = &diffTable{stored: stored[i], number: i}
	}
	return w, nil
}

// Learn notes where the rows of a table are, and shows each to found.
func (w *DiffWriter) Learn(ctx context.Context, t *Table, found func([]byte) error) error {
	d := w.tables[t]
	return w.Scan(ctx, t, func(serial iceberg.Serial, data []byte) error {
		p := &w.placesOf(xxh3.Hash128(t.OwnerOf(data)))[d.number]
		if p.count == 0 {
			p.first = serial
		}
		p.count, p.digest, d.rows, w.unsettled = p.count+1, p.digest+xxh3.Hash(data), d.rows+1, true
		return found(data)
	})
}

// Scan shows each row of a table.
func (w *DiffWriter) Scan(ctx context.Context, t *Table, each func(iceberg.Serial, []byte) error) error {
	if err := w.tables[t].stored.Scan(ctx, t.Fields, each); err != nil {
		return fmt.Errorf("read table %s.%s: %w", t.Schema, t.Name, err)
	}
	return nil
}

func (w *DiffWriter) placesOf(owner hashed.Key) ownerPlaces {
	if owner != w.owner {
		w.Settle()
		w.owner = owner
		w.current.read(w.places.Get(owner))
	}
	return w.current
}

// Settle brings the writer's Places up to date. Call it before storing them.
func (w *DiffWriter) Settle() {
	if w.unsettled {
		w.value, w.unsettled = w.current.append(w.value[:0]), false
		w.places.Set(w.owner, w.value)
	}
}

// Replace makes rows the only ones of an owner.
func (w *DiffWriter) Replace(t *Table, owner []byte, rows [][]byte) {
	d := w.tables[t]
	old, now := &w.placesOf(xxh3.Hash128(owner))[d.number], place{first: d.stored.Next(), count: len(rows)}
	for _, data := range rows {
		now.digest += xxh3.Hash(data)
	}
	if old.count == now.count && old.digest == now.digest {
		if d.claimed != nil && old.count > 0 {
			d.claimed.Add(uint64(old.first))
		}
		return
	}
	w.set(d, old, now)
	for _, data := range rows {
		d.stored.Append(data)
		w.unrolled += len(data)
	}
}

// set deletes the current owner's old rows in a table, and notes where its new ones go.
func (w *DiffWriter) set(d *diffTable, old *place, now place) {
	d.stored.Replace(old.first, old.count)
	d.rows += int64(now.count - old.count)
	*old, w.unsettled = now, true
	w.changes++
}

// Unclaim marks all the rows that the tables have, for DropUnclaimed.
func (w *DiffWriter) Unclaim() {
	for _, d := range w.tables {
		if d.end = d.stored.Next(); d.end > 0 {
			d.claimed = roaring64.New()
		}
	}
}

// DropUnclaimed deletes the rows that Unclaim marked and that have not been set again.
func (w *DiffWriter) DropUnclaimed() {
	var marked []*diffTable
	for _, d := range w.tables {
		if d.claimed != nil {
			marked = append(marked, d)
		}
	}
	if len(marked) == 0 {
		return
	}
	w.Settle()
	unclaimed, places := map[*diffTable][]hashed.Key{}, make(ownerPlaces, len(w.tables))
	w.places.Each(func(owner hashed.Key, value []byte) {
		places.read(value)
		for _, d := range marked {
			if p := places[d.number]; p.count > 0 && p.first < d.end && !d.claimed.Contains(uint64(p.first)) {
				unclaimed[d] = append(unclaimed[d], owner)
			}
		}
	})
	for _, d := range marked {
		d.claimed = nil
		for _, owner := range unclaimed[d] {
			w.set(d, &w.placesOf(owner)[d.number], place{})
		}
	}
}

// Roll is iceberg.Session.Roll, but cheap enough to call after every Replace.
func (w *DiffWriter) Roll() error {
	if w.unrolled < rollBytes {
		return nil
	}
	w.unrolled = 0
	return w.session.Roll()
}

// Rows counts the rows of a table that the writer has learned, committed or not.
func (w *DiffWriter) Rows(t *Table) int64 { return w.tables[t].rows }

// Changes counts the times that an owner's rows have changed since the writer was opened.
func (w *DiffWriter) Changes() int { return w.changes }
