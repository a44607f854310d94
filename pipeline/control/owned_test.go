package control

import (
	"path/filepath"
	"slices"
	"testing"
)

func TestADropKnowsEveryTable(t *testing.T) {
	db, err := Open(t.Context(), filepath.Join(t.TempDir(), "control.db"))
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	names := func(query string, args ...any) []string {
		found, err := list(t.Context(), db.conn, itself[string], query, args...)
		if err != nil {
			t.Fatal(err)
		}
		return found
	}
	stored := names(`SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'`)
	known := slices.Concat(rowsOfTaps, rowsOfConnections, rowsOfWorkspaces, rowsWithOwnRules, rowsThatOutlive)
	for _, table := range stored {
		if !slices.Contains(known, table) {
			t.Errorf("no drop would empty the table %s; add it to a list in owned.go", table)
		}
	}
	for column, tables := range map[string][]string{"tap_id": rowsOfTaps, "connection_id": rowsOfConnections, "workspace": rowsOfWorkspaces} {
		for _, table := range tables {
			if !slices.Contains(names(`SELECT name FROM pragma_table_info($1)`, table), column) {
				t.Errorf("the table %s has no column %s", table, column)
			}
		}
	}
}
