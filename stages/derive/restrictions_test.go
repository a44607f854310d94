package derive

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/data/record"
	"github.com/taplake/taplake/test/rig"
)

// beginSync starts a sync of c.shares after all that has been written, and gives the function that ends it.
func (r *fixture) beginSync() (end func(adjust func(*control.Sync), records ...string)) {
	time.Sleep(2 * time.Millisecond) // a sync's times are whole milliseconds
	run, err := r.DB.Syncs.Request(r.Context(), r.Tap("c.shares").ID, false, r.now().UnixMilli())
	r.Must(err)
	run, err = r.DB.Syncs.Claim(r.Context(), run, r.now().UnixMilli())
	r.Must(err)
	return func(adjust func(*control.Sync), records ...string) {
		r.Helper()
		if run.LoadID, run.State, run.Ended = run.Number, control.SyncDone, true; adjust != nil {
			adjust(&run)
		}
		r.Must(r.DB.Syncs.Update(r.Context(), run))
		r.Must(r.DB.Syncs.SetLastRead(r.Context(), run.TapID, control.SyncRead{LoadID: run.LoadID, EndedAt: r.now().UnixMilli()}))
		r.derive() // merge has yet to take the load
		f := r.Fed("c.shares")
		for _, text := range records {
			f.Deliver(f.Place(0, rig.Message(text, fmt.Sprint("load=", run.LoadID))))
		}
		f.Deliver(f.Place(0, endOf(run.LoadID, record.LoadEnd{})))
		r.Commit()
		r.derive()
	}
}

func share(note string) string { return fmt.Sprintf(`{"id": %q, "note": %[1]q, "who": %q}`, note, two) }

func inFolder(note string) string { return fmt.Sprintf(`{"id": %q, "folder": "f"}`, note) }

// withSyncedShares has one own the folder f, with the notes a and b in it. A sync has read that a is shared with two alone.
func withSyncedShares(t *testing.T, inherit string) *fixture {
	plugin := strings.NewReplacer("{name: notes,", "{name: notes, "+synced, "unless_own_grants", inherit).Replace(fmt.Sprintf(shared, synced))
	r := withUsers(t, plugin)
	r.send("c.notes", inFolder("a"), inFolder("b"), `{"id": "f", "owner": "`+one+`"}`)
	r.beginSync()(nil, share("a"))
	r.opens(one, "c.notes", "a b f", "b f")
	return r
}

func TestANewRowWaitsForAWholeSyncOfItsGrantsThatBeganAfterIt(t *testing.T) {
	r := withSyncedShares(t, "narrowed_by_own_grants")
	expect := func(open string, waiting bool) {
		t.Helper()
		r.opens(one, "c.notes", "a b c d below", open)
		rig.Same(t, "rows wait", r.progress().Connection("c").Tap("shares").Standing.RowsWait(), waiting)
	}
	expect("b", false)
	end := r.beginSync()
	r.send("c.notes", inFolder("b"), inFolder("c"), inFolder("d"), `{"id": "below", "folder": "c"}`)
	expect("b", true) // a new version is no new row
	r.explains(one, "c.notes", "c", "the row is new")
	end(nil)
	r.beginSync()(func(s *control.Sync) { s.Skipped = 1 })
	r.beginSync()(func(s *control.Sync) { s.State = control.SyncFailed })
	r.beginSync()(nil, `{"note": "d"}`) // which has no key
	expect("b", true)
	r.agreesWithAFreshStart("c.notes")
	r.restart()
	r.beginSync()(nil, share("d"))
	expect("b c below", false)

	r.send("c.notes", inFolder("b"))
	r.worker.distrust(trustNothing)
	r.send("c.notes", "below")
	expect("c", true)
}

func TestARowThatLosesItsGrantsStaysClosedUntilItIsReadAgain(t *testing.T) {
	r := withSyncedShares(t, "unless_own_grants")
	readAt := func(note string, at time.Time) {
		f := r.Fed("c.notes")
		f.Deliver(f.Place(0, rig.Message(inFolder(note), fmt.Sprint("load=", at.UnixMilli()))))
		r.Commit()
		r.derive()
	}
	before := r.now()
	r.send("c.shares", "a")
	r.explains(one, "c.notes", "a", "a grant has gone")
	readAt("a", before)
	r.agreesWithAFreshStart("c.notes")
	r.opens(one, "c.notes", "a b", "b")
	readAt("a", r.now().Add(time.Second))
	r.opens(one, "c.notes", "a b", "a b")

	// A grant may also go while derive reads no commits, as in an erasure or an undo.
	r.send("c.shares", share("b"))
	r.Write("c.shares", "b")
	r.scrub("c.shares")
	r.opens(one, "c.notes", "a b", "a")
}
