//go:build integration

package integration

import (
	"testing"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/test/harness"
)

// A database that was made under the C locale gives its clients the encoding SQL_ASCII.
func TestPreparedStatementsOutlastAMigrationUnderAnyEncoding(t *testing.T) {
	c := harness.New(t)
	db := harness.Must(control.Open(t.Context(), c.Database+"&client_encoding=SQL_ASCII")).Get(t)
	defer db.Close()
	before := harness.Must(db.Writers.Take(t.Context(), "w")).Get(t)
	var prepared int
	harness.Check(t, db.QueryRowContext(t.Context(), `SELECT count(*) FROM pg_prepared_statements WHERE statement LIKE 'INSERT INTO writers%'`).Scan(&prepared))

	harness.Must(c.OpenDatabase().ExecContext(t.Context(), `ALTER TABLE writers ADD COLUMN later TEXT NOT NULL DEFAULT ''`)).Get(t)
	if after := harness.Must(db.Writers.Take(t.Context(), "w")).Get(t); prepared != 1 || after.Epoch != before.Epoch+1 {
		t.Errorf("%d statements were prepared, and the epoch went from %d to %d", prepared, before.Epoch, after.Epoch)
	}
}
