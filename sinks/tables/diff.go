package tables

import (
	"context"
	"crypto/sha256"
	"fmt"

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
// they were cost no write, and a table with no other rows no commit. It stores nothing of its own: it
// learns all that by reading the tables when it opens.
type DiffWriter struct {
	session  *iceberg.Session
	tables   map[*Table]*diffTable
	changes  int
	unrolled int
}

type diffTable struct {
	stored  *iceberg.Table
	entries hashed.Map[entry] // by the hash of the owner
	rows    int64
	found   bool // the table had rows when it was opened
}

// entry is an owner's rows. They were appended together, so their serials follow each other.
type entry struct {
	first  iceberg.Serial
	digest uint64 // the sum of the rows' hashes, which their order does not change
	count  uint32
	// unclaimed says that the rows were found in the table, and nothing has set them since.
	unclaimed bool
}

// OpenDiffWriter joins some tables of a workspace to a session, and shows each of their rows to found.
func OpenDiffWriter(ctx context.Context, session *iceberg.Session, workspace string, all []*Table, found func(*Table, []byte)) (*DiffWriter, error) {
	w := &DiffWriter{session: session, tables: map[*Table]*diffTable{}}
	for _, t := range all {
		stored, err := session.Table(ctx, t.Definition(workspace))
		if err != nil {
			return nil, err
		}
		d := &diffTable{stored: stored}
		w.tables[t] = d
		err = stored.Scan(ctx, t.Fields, func(serial iceberg.Serial, data []byte) error {
			key := xxh3.Hash128(t.OwnerOf(data))
			e := d.entries.Get(key)
			if e.count == 0 {
				e = entry{first: serial, unclaimed: true}
			}
			e.count, e.digest = e.count+1, e.digest+xxh3.Hash(data)
			d.entries.Set(key, e)
			d.rows, d.found = d.rows+1, true
			found(t, data)
			return nil
		})
		if err != nil {
			return nil, fmt.Errorf("read table %s: %w", t.In(workspace), err)
		}
	}
	return w, nil
}

// Replace makes rows the only ones of an owner.
func (w *DiffWriter) Replace(t *Table, owner []byte, rows [][]byte) {
	d, key := w.tables[t], xxh3.Hash128(owner)
	old, now := d.entries.Get(key), entry{first: d.stored.Next(), count: uint32(len(rows))}
	for _, data := range rows {
		now.digest += xxh3.Hash(data)
	}
	if old.count == now.count && old.digest == now.digest {
		if old.unclaimed {
			old.unclaimed = false
			d.entries.Set(key, old)
		}
		return
	}
	w.set(d, key, old, now)
	for _, data := range rows {
		d.stored.Append(data)
		w.unrolled += len(data)
	}
}

// set deletes an owner's old rows, and notes where its new ones go.
func (w *DiffWriter) set(d *diffTable, key hashed.Key, old, now entry) {
	d.stored.Replace(old.first, int(old.count))
	d.rows += int64(now.count) - int64(old.count)
	w.changes++
	if now.count == 0 {
		d.entries.Delete(key)
	} else {
		d.entries.Set(key, now)
	}
}

// DropUnclaimed deletes the rows that were found in the tables and have not been set again.
func (w *DiffWriter) DropUnclaimed() {
	for _, d := range w.tables {
		if !d.found {
			continue
		}
		var unclaimed []hashed.Key
		for key, e := range d.entries.All() {
			if e.unclaimed {
				unclaimed = append(unclaimed, key)
			}
		}
		for _, key := range unclaimed {
			w.set(d, key, d.entries.Get(key), entry{})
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

// Rows counts the rows of a table, committed or not.
func (w *DiffWriter) Rows(t *Table) int64 { return w.tables[t].rows }

// Changes counts the times that an owner's rows have changed since the writer was opened.
func (w *DiffWriter) Changes() int { return w.changes }
