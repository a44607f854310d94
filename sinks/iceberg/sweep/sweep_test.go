package sweep

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/sinks/iceberg"
	"github.com/taplake/taplake/sinks/iceberg/internal/laketest"
	"github.com/taplake/taplake/sinks/objects"
	"github.com/taplake/taplake/sinks/objects/objectstest"
)

func TestDeadFilesGoAfterTheGracePeriod(t *testing.T) { deadFilesGo(newFixture(t)) }

func deadFilesGo(f *fixture) {
	w := f.Create(issues, shardID)
	f.churn(w)
	backup := f.needed()
	if n := f.step(0) + f.step(DefaultGrace-time.Minute); n > 0 {
		f.t.Errorf("%d files went within the grace period", n)
	}
	f.churn(w)
	if f.step(time.Minute) == 0 {
		f.t.Error("no file went after the grace period")
	}
	f.expect(true, slices.Concat(backup, f.needed())...)
	f.settle()
	f.expectOnlyNeeded()
	if ids, err := laketest.IDs(f.Current(issues).Rows(f.t.Context(), laketest.Fields)); err != nil || !slices.Equal(ids, []int64{-1, -1}) {
		f.t.Errorf("the table reads as %v, %v", ids, err)
	}
}

func TestAnIdleTableIsNotReadAgain(t *testing.T) {
	f := newFixture(t)
	f.Create(issues, shardID).Add(1)
	f.settle()
	f.Faults.SetRule(nil)
	if f.step(time.Minute); f.Faults.Calls() > 0 {
		t.Errorf("a step with no checkpoint due made %d calls", f.Faults.Calls())
	}
	if f.step(DefaultGrace); f.Faults.Calls() != 1 {
		t.Errorf("a sweep made %d calls, want only the listing of state", f.Faults.Calls())
	}
}

func TestFilesStayWhileTheirWriterMayCommitThem(t *testing.T) {
	f := newFixture(t)
	f.Create(issues, shardID).Add(1)
	data := f.Current(issues).Metadata.Location() + "/data/" + shardID
	pending, later := f.put(data+"-e1-n900.parquet"), f.put(data+"-e3-n1.parquet")
	abandoned := f.put(data + "-e1-n0.parquet")
	f.settle()
	f.expect(true, pending, later)
	f.expect(false, abandoned)

	f.Create(issues, shardID)
	f.step(DefaultGrace)
	f.expect(true, pending) // its grace period starts with the takeover
	f.step(DefaultGrace)
	f.expect(false, pending)
	f.expect(true, later)
}

func TestFilesThatACheckpointCannotSpeakForStay(t *testing.T) {
	f := newFixture(t)
	f.Create(issues, shardID)
	f.now = time.Now().Add(unownedAge / 2)
	pending, err := f.Prepare(t.Context(), iceberg.Definition{Name: issues, Fields: laketest.Fields, Comment: "new"})
	laketest.Check(t, err)
	f.step(0)
	f.Create(issues, "late")
	late := f.put(f.Current(issues).Metadata.Location() + "/data/late-e0-n1.parquet")
	f.step(DefaultGrace)
	f.expect(true, late)
	laketest.Check(t, pending.Apply(t.Context(), f.DB.Store))
	f.expect(true, f.needed()...)
}

func TestFilesWaitForFollowers(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	f.churn(f.Create(issues, shardID))
	cursor := control.Cursor{Follower: "derive", TapID: tap.ID, Generation: 1}
	laketest.Check(t, f.DB.SetCursor(ctx, cursor))
	var err error
	cursor.Seq, err = f.DB.AppendLog(ctx, tap.ID, 1, []byte("{}"))
	laketest.Check(t, err)
	data := f.files(f.Current(issues).Metadata.Location() + "/data")
	f.settle()
	f.expect(true, data...)

	laketest.Check(t, f.DB.SetCursor(ctx, cursor))
	_, err = f.DB.AppendLog(ctx, tap.ID, 1, []byte("{}")) // after the checkpoint, so it holds nothing back
	laketest.Check(t, err)
	f.step(DefaultGrace)
	f.expectOnlyNeeded()
}

func TestADroppedTableGoesAndAHiddenOneStays(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	f.Create(issues, shardID).Add(1)
	hidden := control.TableName{Catalog: "main.hidden", Namespace: "tracker", Name: "labels"}
	f.Create(hidden, "other").Add(1)
	dropped, kept := f.Current(issues).Metadata.Location(), f.files(f.Current(hidden).Metadata.Location())
	f.put(dropped + "/data/" + shardID + "-e1-n900.parquet")
	neighbour := f.put(dropped + "0/data/file.parquet")
	f.step(0)
	laketest.Check(t, f.DB.DropPointer(ctx, issues))
	if n := f.step(DefaultGrace); n > 0 {
		t.Errorf("%d files went as soon as the table was dropped", n)
	}
	f.step(DefaultGrace)
	if locations, err := f.DB.Locations(ctx); err != nil || len(locations) != 1 || len(f.files(dropped)) > 0 {
		t.Errorf("the dropped table left %v; the database lists %v, %v", f.files(dropped), locations, err)
	}
	f.expect(true, append(kept, neighbour)...)
}

func TestStateFilesGoWhenNoCommitNamesThem(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	w := f.Create(issues, shardID)
	put := func() string {
		location, err := w.PutState(ctx, "keys", []byte("x"))
		laketest.Check(t, err)
		return location
	}
	old, current := put(), put()
	laketest.Check(t, w.Commit(ctx, iceberg.Commit{StateFiles: []string{current}}))
	pending, state := put(), f.Objects.Root()+"/state/main/"
	retired := f.put(state + control.ShardWriter(tap.ID, 0, 0) + "-e1-n1.keys")
	strangers := []string{f.put(state + "00000000000000bb.g1.s0-e1-n1.keys"), f.put(state + "notes.txt")}
	f.settle()
	f.expect(false, old, retired)
	f.expect(true, append(strangers, current, pending)...)

	laketest.Check(t, f.DB.AdvanceWriter(ctx, control.Writer{ID: shardID, Epoch: 1, Commits: 2, FileFloor: 99, State: []byte(`{"format":99}`)}))
	f.settle()
	f.expect(true, current, pending)
}

func TestAnotherDatabaseDeletesNothing(t *testing.T) {
	first := newFixture(t)
	first.churn(first.Create(issues, shardID))
	all := first.files(first.Objects.Root())

	second := &fixture{laketest.On(t, filepath.Join(t.TempDir(), "new.db"), first.Objects), t, first.now}
	second.settle()
	second.churn(second.Create(issues, "00000000000000bb.g1.s0"))
	if second.settle() == 0 {
		t.Error("the second database's own dead files stayed")
	}
	first.expect(true, all...)
}

func TestAMovedWarehouseLosesNothing(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	w := f.Create(issues, shardID)
	state, err := w.PutState(ctx, "keys", []byte("x"))
	laketest.Check(t, errors.Join(err, w.Commit(ctx, iceberg.Commit{StateFiles: []string{state}})))
	moved := objectstest.Folder(t)
	from, _ := objects.LocalPath(f.Objects.Root())
	to, _ := objects.LocalPath(moved.Root())
	laketest.Check(t, os.CopyFS(to, os.DirFS(from)))
	f.Objects = moved
	if n := f.settle(); n > 0 {
		t.Errorf("%d files went", n)
	}
}

func TestOnlyTableFoldersAreEntered(t *testing.T) {
	f := newFixture(t)
	for _, folder := range []string{"", "/providers", "/providers/main", "/providers/main/", "/backups/main/issues"} {
		laketest.Check(t, f.DB.NoteLocation(t.Context(), f.Objects.Root()+folder+"/metadata/1.json"))
	}
	files := []string{f.put(f.Objects.Root() + "/providers/main/notes.txt"), f.put(f.Objects.Root() + "/backups/main/issues/dump")}
	f.settle()
	f.expect(true, files...)
}

func TestATableThatCannotBeReadIsLeftAndHoldsUpNoOther(t *testing.T) {
	f := newFixture(t)
	broken := tap.Table("broken")
	f.churn(f.Create(broken, "other"))
	f.churn(f.Create(issues, shardID))
	metadata := f.Current(broken).Metadata
	laketest.Check(t, f.Objects.Delete(t.Context(), metadata.Snapshots()[0].ManifestList))
	kept := f.files(metadata.Location())
	f.step(0)
	if result, err := f.try(DefaultGrace); err == nil || result.Files == 0 {
		t.Errorf("got %+v, %v", result, err)
	}
	f.expect(true, kept...)
}

func TestEachFailedCallLosesNothing(t *testing.T) {
	f := newFixture(t)
	w := f.Create(issues, shardID)
	w.Add(1)
	w.Add(2)
	needed, orphan := f.needed(), f.Current(issues).Metadata.Location()+"/data/"+shardID+"-e0-n1.parquet"
	f.step(0)
	for _, fault := range []objectstest.Fault{objectstest.Before, objectstest.After} {
		for call, reached := 0, true; reached; call++ {
			f.Create(issues, shardID)
			f.put(orphan)
			f.Faults.FailCall(call, fault)
			_, err := f.try(DefaultGrace)
			if reached = f.Faults.Calls() > call; reached != errors.Is(err, objectstest.ErrInjected) {
				t.Fatalf("with call %d failing, got %v", call, err)
			}
			f.Faults.SetRule(nil)
			f.expect(true, needed...)
		}
	}
	f.expectOnlyNeeded()
}

func TestSweepersShareACheckpointByLease(t *testing.T) {
	f := newFixture(t)
	f.churn(f.Create(issues, shardID))
	f.step(0)
	f.now = f.now.Add(DefaultGrace)
	ctx, stop := context.WithCancel(t.Context())
	f.Faults.SetRule(func(c objectstest.Call) objectstest.Fault {
		if c.Number == 0 {
			if n := f.step(0); n > 0 {
				t.Errorf("a second sweeper deleted %d files under the first one's lease", n)
			}
			stop()
		}
		return objectstest.None
	})
	if _, err := (Sweeper{DB: f.DB, Objects: f.Objects}).Step(ctx, f.now); !errors.Is(err, context.Canceled) {
		t.Errorf("the stopped sweeper gave %v", err)
	}
	f.step(0)
	f.expectOnlyNeeded()
}
