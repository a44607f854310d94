package rebuild

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/rogpeppe/go-internal/diff"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/record"
	"github.com/taplake/taplake/pipeline/worker"
	"github.com/taplake/taplake/pipeline/worker/workertest"
)

var seeds = flag.Uint64("seeds", 6, "how many seeds the property test tries")

func randomShape(rng *rand.Rand) shape {
	pick := func(choices ...string) string { return choices[rng.IntN(len(choices))] }
	return shape{
		key: pick("id", "code"), ordering: pick("v", "w", ""), nType: pick("integer", "string"), shards: 1 + rng.IntN(3),
		dataKind: pick("changelog", "snapshot", "event"), deletion: pick("tombstone", "tombstone", "by_absence", "undetectable"),
	}
}

// randomLoad is records and tombstones that carry both keys, a few that have none, and an end.
func randomLoad(rng *rand.Rand, id int) (messages []record.Message) {
	load, count := fmt.Sprint("load=", id), 5+rng.IntN(40)
	for range count {
		value := fmt.Sprintf(`{"id": "i%d", "code": "c%d", "v": %d, "w": %d, "n": %s, "kids": [%s]}`, rng.IntN(25), rng.IntN(25),
			rng.IntN(4), rng.IntN(4), []string{`7`, `"seven"`}[rng.IntN(2)], []string{``, `{"k": 1}`, `{"k": 2}, {"k": "x"}`}[rng.IntN(3)])
		switch dice := rng.IntN(60); {
		case dice == 0:
			messages = append(messages, text(`{"v": 1}`, load))
		case dice < 8:
			messages = append(messages, text(value, load, "op=delete"))
		default:
			messages = append(messages, text(value, load))
		}
	}
	messages = append(messages, text(`{"id": "loose", "code": "loose"}`))
	return append(messages, text(fmt.Sprintf(`{"full": %t, "count": %d}`, rng.IntN(2) == 0, count), load, "op=load_end"))
}

// everything is a tap's tables and loads.
func (r *rig) everything(connection string) []byte {
	tap := r.tap(connection)
	loads, err := r.DB.Loads(r.t.Context(), tap, control.LoadFilter{})
	must(r.t, err)
	all := fmt.Appendln(nil, r.rows(tap.Table("t")), "\n", r.rows(tap.Table("t__kids")), "\n", r.rows(tap.Quarantine()), "\n", r.rows(tap.Raw(), "offset", "load"))
	for _, l := range loads {
		all = fmt.Appendln(all, l.ID, l.State, l.Received, l.Counts)
	}
	return all
}

// Records keep coming while the rebuild runs, so its swap falls at a different place in each run.
func TestARebuiltTapEqualsOneThatAlwaysHadTheSchema(t *testing.T) {
	r := newRig(t)
	r.startRebuilds()
	for seed := range *seeds {
		rng := rand.New(rand.NewPCG(seed, 7))
		before, after := randomShape(rng), randomShape(rng)
		changed, fresh := fmt.Sprint("changed", seed), fmt.Sprint("fresh", seed)
		r.apply(changed, before)
		r.apply(fresh, after)
		ids := rng.Perm(10)
		send := func(loads int) {
			for ; loads > 0; loads, ids = loads-1, ids[1:] {
				messages := randomLoad(rng, 1+ids[0])
				r.produce(changed, 0, messages...)
				r.produce(fresh, 0, messages...)
			}
		}
		send(4)
		r.settle(changed)
		r.apply(changed, after)
		send(1)
		if r.rebuilds(changed).Pending() == nil {
			_, err := Request(t.Context(), r.Env, changed)
			must(t, err)
		}
		id := r.approve(changed)
		send(3)
		r.reach(id, control.Cleaned)
		send(2)
		r.settle(changed)
		r.settle(fresh)
		if difference := diff.Diff("rebuilt", r.everything(changed), "fresh", r.everything(fresh)); difference != nil {
			t.Fatalf("seed %d, from %+v to %+v:\n%s", seed, before, after, difference)
		}
	}
}

func TestAKeyOnlyTombstoneFollowsItsRecordToEachNewKey(t *testing.T) {
	r := newRig(t)
	r.startRebuilds()
	r.apply("c", plain)
	r.send("c", text(`{"id": "a", "code": "x"}`), text(`{"id": "b", "code": "y"}`), text(`{"id": "c", "code": "a"}`), text(`{"id": "d", "code": "z"}`),
		record.Message{Key: []byte("a")}, text(`{"id": "b"}`, "op=delete"))
	r.apply("c", plain.with(func(s *shape) { s.key, s.shards = "code", 2 }))
	r.reach(r.approve("c"), control.Cleaned)
	r.want("c", "id code", "[c a]", "[d z]")

	r.send("c", record.Message{Key: []byte("z")})
	r.apply("c", plain)
	r.reach(r.approve("c"), control.Cleaned)
	r.want("c", "id code", "[c a]")
	if refused := r.rows(r.tap("c").Quarantine()); refused != "" {
		t.Errorf("quarantine has %s", refused)
	}
}

func TestAConfirmedLoadStaysConfirmed(t *testing.T) {
	r := newRig(t)
	r.startRebuilds()
	absence := plain.with(func(s *shape) { s.deletion = "by_absence" })
	r.apply("c", absence)
	r.send("c", text(`{"id": "a", "v": 9}`, "load=1"), text(`{"id": "b"}`, "load=1"), text(`{"full": true}`, "load=2", "op=load_end"))
	must(t, r.DB.ConfirmLoad(t.Context(), "c", 2))
	r.Notices.Send(t.Context(), worker.Notice{Kind: worker.Confirmed, TapID: "c"})
	workertest.Eventually(t, "the load deletes", func() bool { return r.rows(r.tap("c").Table("t")) == "" })
	r.send("c", text(`{"id": "a", "v": 1}`, "load=3"))

	r.apply("c", absence.with(func(s *shape) { s.nType = "string" }))
	r.reach(r.approve("c"), control.Cleaned)
	r.want("c", "id v", "[a 1]")
}
