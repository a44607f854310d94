package feed

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/row"
	"github.com/taplake/taplake/sinks/iceberg"
	"github.com/taplake/taplake/sinks/objects/objectstest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestAFollowerGetsTheTableAndThenItsChanges(t *testing.T) {
	ctx := t.Context()
	db, err := control.Open(ctx, filepath.Join(t.TempDir(), "control.db"))
	must(t, err)
	defer db.Close()
	lake := &iceberg.Lake{DB: db, Objects: objectstest.Folder(t)}
	tap := control.Tap{ID: "t", Workspace: "w", Connection: "c", Name: "t", Generation: 1}
	def := iceberg.Definition{Name: tap.Table("t"), Fields: row.Numbered(row.Field{Name: "n", Kind: row.Long})}
	must(t, db.CreateTap(ctx, tap))
	must(t, lake.Ensure(ctx, def))
	session, err := lake.Open(ctx, "w", "merge")
	must(t, err)
	defer session.Close()
	table, err := session.Table(ctx, def)
	must(t, err)

	add := func(n int64) iceberg.Serial { return table.Append(row.AppendLong(nil, n)) }
	commit := func() {
		must(t, session.Commit(ctx, iceberg.Commit{Also: func(tx control.Store, changes []iceberg.Change) error {
			_, err := Log(ctx, tx, tap, changes)
			return err
		}}))
	}
	expect := func(want string) {
		t.Helper()
		update, err := Follower{lake, "test"}.Next(ctx, tap.ID, false)
		must(t, err)
		got := fmt.Sprint("whole=", update.Whole)
		note := func(sign string) func([]byte) error {
			return func(data []byte) error { got += fmt.Sprint(" ", sign, row.LongOf(data)); return nil }
		}
		for _, c := range update.Commits {
			must(t, c.Removed(ctx, "t", def.Fields, note("-")))
			must(t, c.Added(ctx, "t", def.Fields, note("+")))
		}
		must(t, db.SetCursor(ctx, update.Cursor))
		if left, err := db.LogAfter(ctx, tap.ID, 0, 10); got != want || len(left) > 0 || err != nil {
			t.Errorf("got %q, want %q; %d entries are left, %v", got, want, len(left), err)
		}
	}

	one, two := add(1), add(2)
	commit()
	expect("whole=true +1 +2")
	expect("whole=false")

	table.Replace(one, 1)
	table.Replace(add(3), 1)
	add(4)
	commit()
	table.Remove(two)
	commit()
	expect("whole=false +4 -2")

	must(t, db.DropCursor(ctx, "test", tap.ID))
	expect("whole=true +4")
}
