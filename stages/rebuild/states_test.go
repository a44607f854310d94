package rebuild_test

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/data/batch"
	"github.com/taplake/taplake/pipeline/data/record"
	"github.com/taplake/taplake/pipeline/limits"
	"github.com/taplake/taplake/stages/rebuild"
	"github.com/taplake/taplake/test/rig"
)

var asText = plain.with(func(s *shape) { s.nType = "string" })

// changedFixture has one row whose n is null until the rebuild that waits has swapped.
func changedFixture(t *testing.T, from shape) *fixture {
	r := newFixture(t)
	r.apply("c.t", from)
	r.Send("c.t", rig.Message(`{"id": "a", "n": "kept"}`))
	r.apply("c.t", asText)
	return r
}

func (r *fixture) states(want ...control.RebuildState) {
	r.Helper()
	var got []control.RebuildState
	for _, each := range r.rebuilds("c.t") {
		got = append(got, each.State)
	}
	if fmt.Sprint(got) != fmt.Sprint(want) {
		r.Fatalf("the rebuilds are %s, want %s", got, want)
	}
}

func (r *fixture) refused(which control.Rebuild, hash, code string) (other string) {
	r.Helper()
	_, err := rebuild.Approve(r.Context(), r.Env, which.ID, rebuild.Approval{Hash: hash})
	conflict, ok := errors.AsType[*rebuild.Conflict](err)
	if !ok || conflict.Code != code {
		r.Fatalf("got %v, want %s", err, code)
	}
	return conflict.Other
}

func TestPendingSupersededAndDeclined(t *testing.T) {
	r := changedFixture(t, plain)
	r.apply("c.t", asText)
	r.states(control.PendingApproval)

	asFlag := plain.with(func(s *shape) { s.nType = "boolean" })
	r.apply("c.t", asFlag)
	r.states(control.Superseded, control.PendingApproval)
	first, second := r.rebuilds("c.t")[0], r.rebuilds("c.t")[1]
	if other := r.refused(first, first.Hash, rebuild.CodeSuperseded); other != second.ID {
		t.Errorf("the conflict names %s, not %s", other, second.ID)
	}
	r.refused(second, first.Hash, rebuild.CodeStaleHash)

	_, err := rebuild.Decline(t.Context(), r.Env, second.ID, "not now")
	r.Must(err)
	r.refused(second, second.Hash, rebuild.CodeWrongState)
	r.apply("c.t", asFlag)
	r.states(control.Superseded, control.Declined)

	r.Must(rebuild.Reconsider(t.Context(), r.DB, r.Tap("c.t").ID))
	r.apply("c.t", asFlag)
	r.apply("c.t", plain)
	r.states(control.Superseded, control.Declined, control.Superseded)
	r.want("c.t", "id n", "a <nil>")
}

func TestApprovedWaitsForItsTimeAndKeepsOthersWaiting(t *testing.T) {
	r := changedFixture(t, plain)
	r.Start(rebuild.Name)
	first, start := r.rebuilds("c.t")[0], time.Now().Add(time.Hour)
	_, err := rebuild.Approve(t.Context(), r.Env, first.ID, rebuild.Approval{Hash: first.Hash, NotBefore: start})
	r.Must(err)
	if next, wait := rebuild.Due(r.rebuilds("c.t"), start.Add(-time.Second)); next != nil || wait > time.Second {
		t.Errorf("a second early, %v is due, and the wait is %s", next, wait)
	}
	if next, _ := rebuild.Due(r.rebuilds("c.t"), start); next == nil {
		t.Error("it is not due at its time")
	}

	r.apply("c.t", asText.with(func(s *shape) { s.ordering = "w" }))
	r.states(control.Approved, control.PendingApproval)
	r.refused(r.rebuilds("c.t")[1], r.rebuilds("c.t")[1].Hash, rebuild.CodeBusy)
	_, err = rebuild.Abort(t.Context(), r.Env, first.ID)
	r.Must(err)
	r.reach(r.approve("c.t"), control.Cleaned)
	r.states(control.Aborted, control.Cleaned)
	r.want("c.t", "id n", "a kept")
}

func TestAWorkspaceMayApproveByItself(t *testing.T) {
	r := newFixture(t)
	r.Start(rebuild.Name)
	r.Must(r.DB.Workspaces.Set(t.Context(), control.Workspace{Name: "default", RebuildApproval: control.ApproveAutomatically}))
	r.apply("c.t", plain)
	r.Send("c.t", rig.Message(`{"id": "a", "n": "kept"}`))
	r.apply("c.t", asText)
	r.reach(r.rebuilds("c.t")[0].ID, control.Cleaned)
	r.want("c.t", "id n", "a kept")
}

// pauseIn holds the rebuild's next storage call in a state, until the returned function is called.
func (r *fixture) pauseIn(state control.RebuildState) (resume func()) {
	paused, resumed := make(chan struct{}), make(chan struct{})
	pause := sync.OnceFunc(func() { close(paused) })
	r.Files.SetRule(func(call rig.Call) rig.Fault {
		if running := r.rebuilds("c.t").Running(); running != nil && running.State == state && strings.Contains(call.Location, "/raw/") && call.Op == rig.Get {
			pause()
			<-resumed
		}
		return rig.None
	})
	r.approve("c.t")
	<-paused
	return func() { r.Files.SetRule(nil); close(resumed) }
}

func TestAnAbortInAnyStateLeavesTheTapAsItWas(t *testing.T) {
	for _, state := range []control.RebuildState{control.Building, control.Ready} {
		r := changedFixture(t, plain)
		r.Start(rebuild.Name)
		resume := r.pauseIn(state)
		r.want("c.t", "id n", "a <nil>")
		_, err := rebuild.Abort(t.Context(), r.Env, r.rebuilds("c.t")[0].ID)
		r.Must(err)
		resume()
		r.Send("c.t", rig.Message(`{"id": "b", "n": 2}`))
		r.want("c.t", "id n", "a <nil>", "b 2")
		rig.Eventually(t, "its tables are dropped", func() bool {
			built := r.Tap("c.t")
			built.Generation = 2
			_, err := r.DB.Catalog.Get(t.Context(), built.Aside(built.Table("t")))
			return errors.Is(err, control.ErrNotFound)
		})
		r.states(control.Aborted)
	}
}

func TestAnotherWorkerFinishesARebuildThatWasCutShort(t *testing.T) {
	for _, state := range []control.RebuildState{control.Building, control.Ready} {
		r := changedFixture(t, plain)
		r.Start(rebuild.Name)
		time.AfterFunc(50*time.Millisecond, r.pauseIn(state))
		r.Stop(rebuild.Name)
		r.Send("c.t", rig.Message(`{"id": "b", "n": "later"}`))
		r.Start(rebuild.Name)
		r.reach(r.rebuilds("c.t")[0].ID, control.Cleaned)
		r.want("c.t", "id n", "a kept", "b later")
	}
}

func TestFailedAfterTooManyFailures(t *testing.T) {
	r := changedFixture(t, plain)
	r.Files.SetRule(func(call rig.Call) rig.Fault {
		if call.Op == rig.Open {
			return rig.Before
		}
		return rig.None
	})
	id := r.approve("c.t")
	step := rebuild.Stepper(t, r.Env, r.Lake)
	for range limits.RebuildFailures {
		if _, err := step(r.Tap("c.t").ID); !errors.Is(err, rig.ErrInjected) {
			t.Fatalf("got %v", err)
		}
	}
	if failed := r.reach(id, control.Failed); !strings.Contains(failed.Message, rig.ErrInjected.Error()) {
		t.Errorf("its message is %q", failed.Message)
	}
	r.want("c.t", "id n", "a <nil>")
	r.Files.SetRule(nil)
	r.apply("c.t", plain)
	r.states(control.Aborted)
}

func TestSwappedServesBeforeItIsCleaned(t *testing.T) {
	r := changedFixture(t, plain)
	old, id := r.Tap("c.t"), r.approve("c.t")
	step := rebuild.Stepper(t, r.Env, r.Lake)
	for _, want := range []control.RebuildState{control.Swapped, control.Cleaned} {
		_, err := step(r.Tap("c.t").ID)
		r.Must(err)
		r.reach(id, want)
		r.want("c.t", "id n", "a kept")
		if _, err := r.DB.Catalog.Get(t.Context(), old.Aside(old.Table("t"))); errors.Is(err, control.ErrNotFound) != (want == control.Cleaned) {
			t.Errorf("%s: looking for the replaced table gave %v", want, err)
		}
	}
}

// One shard has committed a range that the other has not, so check sends again what was replayed.
func TestShardsThatAreUnevenAtTheSwapDoubleNothing(t *testing.T) {
	events := func(s *shape) { s.dataKind, s.deletion = "event", "undetectable" }
	r := newFixture(t)
	r.apply("c.t", plain.with(events).with(func(s *shape) { s.shards = 2 }))
	r.Send("c.t", rig.Message(`{"id": "first"}`))
	second := control.ShardWriter(r.Tap("c.t").ID, 1, 1)
	r.Files.SetRule(func(call rig.Call) rig.Fault {
		if call.Op == rig.Put && strings.Contains(call.Location, second) {
			return rig.Before
		}
		return rig.None
	})
	want, ahead := []string{"first"}, 0
	var messages []record.Message
	for i := range 10 {
		id := fmt.Sprint("k", i)
		messages, want = append(messages, rig.Message(fmt.Sprintf(`{"id": %q}`, id))), append(want, id)
		ahead += 1 - batch.ShardOf([]byte(id), 2)
	}
	r.Produce("c.t", 1, messages...)
	rig.Eventually(t, "one shard commits", func() bool { return len(r.Rows(r.Tap("c.t").Table("t"), "id")) == 1+ahead })

	r.apply("c.t", plain.with(events).with(func(s *shape) { s.shards = 3 }))
	r.Start(rebuild.Name)
	r.reach(r.approve("c.t"), control.Cleaned)
	r.Settle("c.t")
	r.want("c.t", "id", want...)
	if raw := r.Lines(r.Tap("c.t").Raw(), "partition", "offset"); len(raw) != len(want) || ahead == 0 {
		t.Errorf("%d were ahead, and raw has %s", ahead, raw)
	}
}
