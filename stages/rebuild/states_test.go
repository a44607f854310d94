package rebuild

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/taplake/taplake/pipeline/batch"
	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/limits"
	"github.com/taplake/taplake/pipeline/record"
	"github.com/taplake/taplake/pipeline/worker/workertest"
	"github.com/taplake/taplake/sinks/objects/objectstest"
	"github.com/taplake/taplake/stages/merge/keyindex"
)

var asText = plain.with(func(s *shape) { s.nType = "string" })

// changedRig has one row whose n is null until the rebuild that waits has swapped.
func changedRig(t *testing.T, from shape) *rig {
	r := newRig(t)
	r.apply("c", from)
	r.send("c", text(`{"id": "a", "n": "kept"}`))
	r.apply("c", asText)
	return r
}

func (r *rig) states(want ...control.RebuildState) {
	r.t.Helper()
	var got []control.RebuildState
	for _, rebuild := range r.rebuilds("c") {
		got = append(got, rebuild.State)
	}
	if fmt.Sprint(got) != fmt.Sprint(want) {
		r.t.Fatalf("the rebuilds are %s, want %s", got, want)
	}
}

func (r *rig) refused(rebuild control.Rebuild, hash, code string) (other string) {
	r.t.Helper()
	_, err := Approve(r.t.Context(), r.Env, rebuild.ID, hash, time.Time{})
	conflict, ok := errors.AsType[*Conflict](err)
	if !ok || conflict.Code != code {
		r.t.Fatalf("got %v, want %s", err, code)
	}
	return conflict.Other
}

func TestPendingSupersededAndDeclined(t *testing.T) {
	r := changedRig(t, plain)
	r.apply("c", asText)
	r.states(control.PendingApproval)

	asFlag := plain.with(func(s *shape) { s.nType = "boolean" })
	r.apply("c", asFlag)
	r.states(control.Superseded, control.PendingApproval)
	first, second := r.rebuilds("c")[0], r.rebuilds("c")[1]
	if other := r.refused(first, first.Hash, CodeSuperseded); other != second.ID {
		t.Errorf("the conflict names %s, not %s", other, second.ID)
	}
	r.refused(second, first.Hash, CodeStaleHash)

	_, err := Decline(t.Context(), r.Env, second.ID, "not now")
	must(t, err)
	r.refused(second, second.Hash, CodeWrongState)
	r.apply("c", asFlag)
	r.states(control.Superseded, control.Declined)

	must(t, Reconsider(t.Context(), r.DB, "c"))
	r.apply("c", asFlag)
	r.apply("c", plain)
	r.states(control.Superseded, control.Declined, control.Superseded)
	r.want("c", "id n", "[a <nil>]")
}

func TestApprovedWaitsForItsTimeAndKeepsOthersWaiting(t *testing.T) {
	r := changedRig(t, plain)
	r.startRebuilds()
	first, start := r.rebuilds("c")[0], time.Now().Add(time.Hour)
	_, err := Approve(t.Context(), r.Env, first.ID, first.Hash, start)
	must(t, err)
	if next, wait := due(r.rebuilds("c"), start.Add(-time.Second)); next != nil || wait > time.Second {
		t.Errorf("a second early, %v is due, and the wait is %s", next, wait)
	}
	if next, _ := due(r.rebuilds("c"), start); next == nil {
		t.Error("it is not due at its time")
	}

	r.apply("c", asText.with(func(s *shape) { s.ordering = "w" }))
	r.states(control.Approved, control.PendingApproval)
	r.refused(r.rebuilds("c")[1], r.rebuilds("c")[1].Hash, CodeBusy)
	_, err = Abort(t.Context(), r.Env, first.ID)
	must(t, err)
	r.reach(r.approve("c"), control.Cleaned)
	r.states(control.Aborted, control.Cleaned)
	r.want("c", "id n", "[a kept]")
}

func TestAWorkspaceMayApproveByItself(t *testing.T) {
	r := newRig(t)
	r.startRebuilds()
	must(t, r.DB.SetWorkspace(t.Context(), control.Workspace{Name: "default", RebuildApproval: control.ApproveAutomatically}))
	r.apply("c", plain)
	r.send("c", text(`{"id": "a", "n": "kept"}`))
	r.apply("c", asText)
	r.reach(r.rebuilds("c")[0].ID, control.Cleaned)
	r.want("c", "id n", "[a kept]")
}

// pauseIn holds the rebuild's next storage call in a state, until the returned function is called.
func (r *rig) pauseIn(state control.RebuildState) (resume func()) {
	paused, resumed := make(chan struct{}), make(chan struct{})
	pause := sync.OnceFunc(func() { close(paused) })
	r.store.SetRule(func(call objectstest.Call) objectstest.Fault {
		if running := r.rebuilds("c").Running(); running != nil && running.State == state && strings.Contains(call.Location, "/raw/") && call.Op == objectstest.Get {
			pause()
			<-resumed
		}
		return objectstest.None
	})
	r.approve("c")
	<-paused
	return func() { r.store.SetRule(nil); close(resumed) }
}

func TestAnAbortInAnyStateLeavesTheTapAsItWas(t *testing.T) {
	for _, state := range []control.RebuildState{control.Building, control.Ready} {
		r := changedRig(t, plain)
		r.startRebuilds()
		resume := r.pauseIn(state)
		r.want("c", "id n", "[a <nil>]")
		_, err := Abort(t.Context(), r.Env, r.rebuilds("c")[0].ID)
		must(t, err)
		resume()
		r.send("c", text(`{"id": "b", "n": 2}`))
		r.want("c", "id n", "[a <nil>]", "[b 2]")
		workertest.Eventually(t, "its tables are dropped", func() bool {
			built := r.tap("c")
			built.Generation = 2
			_, err := r.DB.Pointer(t.Context(), built.Aside(built.Table("t")))
			return errors.Is(err, control.ErrNotFound)
		})
		r.states(control.Aborted)
	}
}

func TestAnotherWorkerFinishesARebuildThatWasCutShort(t *testing.T) {
	for _, state := range []control.RebuildState{control.Building, control.Ready} {
		r := changedRig(t, plain)
		stop := r.startRebuilds()
		time.AfterFunc(50*time.Millisecond, r.pauseIn(state))
		stop()
		r.send("c", text(`{"id": "b", "n": "later"}`))
		r.startRebuilds()
		r.reach(r.rebuilds("c")[0].ID, control.Cleaned)
		r.want("c", "id n", "[a kept]", "[b later]")
	}
}

func TestFailedAfterTooManyFailures(t *testing.T) {
	r := changedRig(t, plain)
	r.store.SetRule(func(call objectstest.Call) objectstest.Fault {
		if call.Op == objectstest.Open {
			return objectstest.Before
		}
		return objectstest.None
	})
	id := r.approve("c")
	s := &stage{r.Env, r.lake, keyindex.NewPool(t.TempDir(), 1<<20), make(chan struct{}, 1)}
	defer s.indexes.Close()
	for range limits.RebuildFailures {
		if _, err := s.step(t.Context(), "c"); !errors.Is(err, objectstest.ErrInjected) {
			t.Fatalf("got %v", err)
		}
	}
	if failed := r.reach(id, control.Failed); !strings.Contains(failed.Message, objectstest.ErrInjected.Error()) {
		t.Errorf("its message is %q", failed.Message)
	}
	r.want("c", "id n", "[a <nil>]")
}

func TestSwappedServesBeforeItIsCleaned(t *testing.T) {
	r := changedRig(t, plain)
	old, id := r.tap("c"), r.approve("c")
	s := &stage{r.Env, r.lake, keyindex.NewPool(t.TempDir(), 1<<20), make(chan struct{}, 1)}
	defer s.indexes.Close()
	for _, want := range []control.RebuildState{control.Swapped, control.Cleaned} {
		_, err := s.step(t.Context(), "c")
		must(t, err)
		r.reach(id, want)
		r.want("c", "id n", "[a kept]")
		if _, err := r.DB.Pointer(t.Context(), old.Aside(old.Table("t"))); errors.Is(err, control.ErrNotFound) != (want == control.Cleaned) {
			t.Errorf("%s: looking for the replaced table gave %v", want, err)
		}
	}
}

// One shard has committed a range that the other has not, so check sends again what was replayed.
func TestShardsThatAreUnevenAtTheSwapDoubleNothing(t *testing.T) {
	events := func(s *shape) { s.dataKind, s.deletion = "event", "undetectable" }
	r := newRig(t)
	r.apply("c", plain.with(events).with(func(s *shape) { s.shards = 2 }))
	r.send("c", text(`{"id": "first"}`))
	r.store.SetRule(func(call objectstest.Call) objectstest.Fault {
		if call.Op == objectstest.Put && strings.Contains(call.Location, control.ShardWriter("c", 1, 1)) {
			return objectstest.Before
		}
		return objectstest.None
	})
	want, ahead := []string{"[first]"}, 0
	var messages []record.Message
	for i := range 10 {
		id := fmt.Sprint("k", i)
		messages, want = append(messages, text(fmt.Sprintf(`{"id": %q}`, id))), append(want, "["+id+"]")
		ahead += 1 - batch.ShardOf([]byte(id), 2)
	}
	r.produce("c", 1, messages...)
	workertest.Eventually(t, "one shard commits", func() bool { return strings.Count(r.rows(r.tap("c").Table("t"), "id"), "k") == ahead })

	r.apply("c", plain.with(events).with(func(s *shape) { s.shards = 3 }))
	r.startRebuilds()
	r.reach(r.approve("c"), control.Cleaned)
	r.settle("c")
	r.want("c", "id", want...)
	if raw := r.rows(r.tap("c").Raw(), "partition", "offset"); strings.Count(raw, "[") != len(want) || ahead == 0 {
		t.Errorf("%d were ahead, and raw has %s", ahead, raw)
	}
}
