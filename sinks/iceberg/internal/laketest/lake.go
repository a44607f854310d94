// Package laketest makes small real tables for the tests of the packages that read or sweep them.
package laketest

import (
	"path/filepath"
	"testing"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/row"
	"github.com/taplake/taplake/sinks/iceberg"
	"github.com/taplake/taplake/sinks/iceberg/scan"
	"github.com/taplake/taplake/sinks/objects"
	"github.com/taplake/taplake/sinks/objects/objectstest"
)

// Fields are the columns of every table that Create makes.
var Fields = row.Numbered(row.Field{Name: "id", Kind: row.Long}, row.ListOf("tags", row.Field{Kind: row.String}))

// Lake is a lake that fails its test on any error.
type Lake struct {
	*iceberg.Lake
	Faults *objectstest.Faulty
	t      testing.TB
}

// New makes a lake of an SQLite file and a folder.
func New(t testing.TB) *Lake {
	return On(t, filepath.Join(t.TempDir(), "control.db"), objectstest.Folder(t))
}

// On makes a lake of a database and a store.
func On(t testing.TB, database string, store objects.Store) *Lake {
	db, err := control.Open(t.Context(), database)
	Check(t, err)
	t.Cleanup(func() { Check(t, db.Close()) })
	faults := objectstest.Wrap(store)
	return &Lake{&iceberg.Lake{DB: db, Objects: faults}, faults, t}
}

// Check ends the test if there was an error.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Writer is a session with one table.
type Writer struct {
	*iceberg.Session
	Table *iceberg.Table
	t     testing.TB
}

// Create makes a table unless it exists, and takes a writer for it.
func (l *Lake) Create(name control.TableName, writerID string) *Writer {
	def := iceberg.Definition{Name: name, Fields: Fields}
	Check(l.t, l.Ensure(l.t.Context(), def))
	session, err := l.Open(l.t.Context(), "main", writerID)
	Check(l.t, err)
	l.t.Cleanup(session.Close)
	table, err := session.Table(l.t.Context(), def)
	Check(l.t, err)
	return &Writer{session, table, l.t}
}

// Add adds a row for each ID, and commits. It returns the serial of the first.
func (w *Writer) Add(ids ...int64) iceberg.Serial {
	first := w.Table.Next()
	for _, id := range ids {
		w.Table.Append(row.Append(nil, Fields, id, []any{"a", "b"}))
	}
	Check(w.t, w.Commit(w.t.Context(), iceberg.Commit{}))
	return first
}

// Current is the table's current version.
func (l *Lake) Current(name control.TableName) *scan.Table {
	table, err := l.Lake.Current(l.t.Context(), name)
	Check(l.t, err)
	return table
}

// IDs reads a cursor whose first field is the ID to its end.
func IDs(rows *scan.Cursor) (ids []int64, err error) {
	defer rows.Close()
	for rows.Next() {
		ids = append(ids, row.LongOf(rows.Row()))
	}
	return ids, rows.Err()
}
