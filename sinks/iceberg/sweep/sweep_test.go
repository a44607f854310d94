package sweep

import (
	"context"
	"errors"
	"os"
	"slices"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/data/row"
	"github.com/taplake/taplake/sinks/iceberg"
	"github.com/taplake/taplake/sinks/objects"
	"github.com/taplake/taplake/test/rig"
	"github.com/taplake/taplake/test/rig/lakerig"
)

func TestDeadFilesGoAfterTheGracePeriod(t *testing.T) { deadFilesGo(newFixture(t)) }

func deadFilesGo(f *fixture) {
	w := f.Create(issues, shardID)
	f.churn(w)
	backup := f.needed()
	if n := f.step(0) + f.step(DefaultGrace-time.Minute); n > 0 {
		f.Errorf("%d files went within the grace period", n)
	}
	f.churn(w)
	if f.step(time.Minute) == 0 {
		f.Error("no file went after the grace period")
	}
	f.expect(true, slices.Concat(backup, f.needed())...)
	f.settle()
	f.expectOnlyNeeded()
	if ids, err := lakerig.IDs(f.Table(issues).Rows(f.Context(), lakerig.Fields)); err != nil || !slices.Equal(ids, []int64{-1, -1}) {
		f.Errorf("the table reads as %v, %v", ids, err)
	}
}

func TestAnIdleTableIsNotReadAgain(t *testing.T) {
	f := newFixture(t)
	f.Create(issues, shardID).Add(1)
	f.settle()
	f.Files.SetRule(nil)
	if f.step(time.Minute); f.Files.Calls() > 0 {
		t.Errorf("a step with no checkpoint due made %d calls", f.Files.Calls())
	}
	if f.step(DefaultGrace); f.Files.Calls() != 1 {
		t.Errorf("a sweep made %d calls, want only the listing of state", f.Files.Calls())
	}
}

func TestFilesStayWhileTheirWriterMayCommitThem(t *testing.T) {
	f := newFixture(t)
	f.Create(issues, shardID).Add(1)
	data := f.Table(issues).Metadata.Location() + "/data/" + shardID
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
	pending, err := f.Lake.Prepare(t.Context(), iceberg.Definition{Name: issues, Fields: lakerig.Fields, Comment: "new"})
	rig.Must(t, err)
	f.step(0)
	f.Create(issues, "late")
	late := f.put(f.Table(issues).Metadata.Location() + "/data/late-e0-n1.parquet")
	f.step(DefaultGrace)
	f.expect(true, late)
	rig.Must(t, pending.Apply(t.Context(), f.DB.Store))
	f.expect(true, f.needed()...)
}

func TestFilesWaitForFollowers(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	f.churn(f.Create(issues, shardID))
	cursor := control.Cursor{Follower: "derive", TapID: tap.ID, Generation: 1}
	rig.Must(t, f.DB.CommitLog.SetCursor(ctx, cursor))
	var err error
	cursor.Seq, err = f.DB.CommitLog.Append(ctx, tap.ID, 1, []byte("{}"))
	rig.Must(t, err)
	data := f.files(f.Table(issues).Metadata.Location() + "/data")
	f.settle()
	f.expect(true, data...)

	rig.Must(t, f.DB.CommitLog.SetCursor(ctx, cursor))
	_, err = f.DB.CommitLog.Append(ctx, tap.ID, 1, []byte("{}")) // after the checkpoint, so it holds nothing back
	rig.Must(t, err)
	f.step(DefaultGrace)
	f.expectOnlyNeeded()
}

func TestADroppedTableGoesAndAHiddenOneStays(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	f.Create(issues, shardID).Add(1)
	hidden := control.TableName{Catalog: "main.hidden", Namespace: "tracker", Name: "labels"}
	f.Create(hidden, "other").Add(1)
	dropped, kept := f.Table(issues).Metadata.Location(), f.files(f.Table(hidden).Metadata.Location())
	f.put(dropped + "/data/" + shardID + "-e1-n900.parquet")
	neighbour := f.put(dropped + "0/data/file.parquet")
	f.step(0)
	rig.Must(t, f.DB.Catalog.Drop(ctx, issues))
	if n := f.step(DefaultGrace); n > 0 {
		t.Errorf("%d files went as soon as the table was dropped", n)
	}
	f.step(DefaultGrace)
	if locations, err := f.DB.Sweeps.Locations(ctx); err != nil || len(locations) != 1 || len(f.files(dropped)) > 0 {
		t.Errorf("the dropped table left %v; the database lists %v, %v", f.files(dropped), locations, err)
	}
	f.expect(true, append(kept, neighbour)...)
}

func TestStateFilesGoWhenNoCommitNamesThem(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	w := f.Create(issues, shardID)
	put := func() string {
		location, err := w.PutState(ctx, "keys", []byte("x"))
		rig.Must(t, err)
		return location
	}
	old, current := put(), put()
	rig.Must(t, w.Commit(ctx, iceberg.Commit{StateFiles: []string{current}}))
	pending, state := put(), f.Files.Root()+"/state/main/"
	retired := f.put(state + control.ShardWriter(tap.ID, 0, 0) + "-e1-n1.keys")
	strangers := []string{f.put(state + "00000000000000bb.g1.s0-e1-n1.keys"), f.put(state + "notes.txt")}
	f.settle()
	f.expect(false, old, retired)
	f.expect(true, append(strangers, current, pending)...)

	rig.Must(t, f.DB.Writers.Advance(ctx, control.Writer{ID: shardID, Epoch: 1, Commits: 2, FileFloor: 99, State: []byte(`{"format":99}`)}))
	f.settle()
	f.expect(true, current, pending)
}

func TestAnotherDatabaseDeletesNothing(t *testing.T) {
	first := newFixture(t)
	first.churn(first.Create(issues, shardID))
	all := first.files(first.Files.Root())

	second := &fixture{lakerig.On(rig.On(t, rig.DB(t), first.Files)), first.now}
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
	rig.Must(t, errors.Join(err, w.Commit(ctx, iceberg.Commit{StateFiles: []string{state}})))
	moved := rig.Folder(t)
	from, _ := objects.LocalPath(f.Files.Root())
	to, _ := objects.LocalPath(moved.Root())
	rig.Must(t, os.CopyFS(to, os.DirFS(from)))
	f.Files.Store = moved
	if n := f.settle(); n > 0 {
		t.Errorf("%d files went", n)
	}
}

func TestOnlyTableFoldersAreEntered(t *testing.T) {
	f := newFixture(t)
	for _, folder := range []string{"", "/providers", "/providers/main", "/providers/main/", "/backups/main/issues"} {
		rig.Must(t, f.DB.Sweeps.NoteLocation(t.Context(), f.Files.Root()+folder+"/metadata/1.json"))
	}
	files := []string{f.put(f.Files.Root() + "/providers/main/notes.txt"), f.put(f.Files.Root() + "/backups/main/issues/dump")}
	f.settle()
	f.expect(true, files...)
}

func TestATableThatCannotBeReadIsLeftAndHoldsUpNoOther(t *testing.T) {
	f := newFixture(t)
	broken := tap.Table("broken")
	f.churn(f.Create(broken, "other"))
	f.churn(f.Create(issues, shardID))
	metadata := f.Table(broken).Metadata
	rig.Must(t, f.Files.Delete(t.Context(), metadata.Snapshots()[0].ManifestList))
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
	needed, orphan := f.needed(), f.Table(issues).Metadata.Location()+"/data/"+shardID+"-e0-n1.parquet"
	f.step(0)
	for _, fault := range []rig.Fault{rig.Before, rig.After} {
		for call, reached := 0, true; reached; call++ {
			f.Create(issues, shardID)
			f.put(orphan)
			f.Files.FailCall(call, fault)
			_, err := f.try(DefaultGrace)
			if reached = f.Files.Calls() > call; reached != errors.Is(err, rig.ErrInjected) {
				t.Fatalf("with call %d failing, got %v", call, err)
			}
			f.Files.SetRule(nil)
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
	f.Files.SetRule(func(c rig.Call) rig.Fault {
		if c.Number == 0 {
			if n := f.step(0); n > 0 {
				t.Errorf("a second sweeper deleted %d files under the first one's lease", n)
			}
			stop()
		}
		return rig.None
	})
	if _, err := (Sweeper{DB: f.DB, Objects: f.Files}).Step(ctx, f.now); !errors.Is(err, context.Canceled) {
		t.Errorf("the stopped sweeper gave %v", err)
	}
	f.step(0)
	f.expectOnlyNeeded()
}

func TestATableThatIsNeverCreatedLeavesNoFile(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	lake := &iceberg.Lake{DB: f.DB, Objects: f.Files}
	def := iceberg.Definition{Name: issues, Fields: row.Numbered(row.Field{Name: "id", Kind: row.Long})}
	winner, err := lake.Prepare(ctx, def)
	f.Must(err)
	_, err = lake.Prepare(ctx, def)
	f.Must(err)
	for second := range time.Duration(3) {
		result, err := Sweeper{DB: f.DB, Objects: f.Files, Log: zap.NewNop(), Grace: time.Second}.Step(ctx, time.Now().Add((1+2*second)*time.Second))
		f.Must(err)
		rig.Same(t, "files that went while their transaction may come", result.Files, 0)
	}
	f.Must(winner.Apply(ctx, f.DB.Store))
	rig.Same(t, "files that went later", f.settle(), 1)
	_, _, err = lake.Load(ctx, issues)
	f.Must(err)
	left, err := f.DB.Sweeps.Locations(ctx)
	f.Must(err)
	rig.Same(t, "known folders", len(left), 1)
}
