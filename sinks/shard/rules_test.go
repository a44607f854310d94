package shard_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/sinks/keyindex"
	"github.com/taplake/taplake/sinks/shard"
	"github.com/taplake/taplake/test/rig"
)

const byAbsence = `"dataKind": "snapshot", "deletionSemantics": "by_absence"`

func TestALoadCountsWhatBecameOfItsRecords(t *testing.T) {
	r := newFixture(t, changelog, 2, 1<<20)
	r.send(message(1, `{"id": "a", "v": 5}`), message(1, `{"id": "b", "v": 5}`), message(1, `{"id": "c", "v": 5}`), message(1, `{"id": "d"}`))
	r.send(message(2, `{"v": 5, "id": "a"}`), message(2, `{"id": "b", "v": 6, "extra": 1}`), message(2, `{"id": "c", "v": "bad"}`),
		message(2, `{"id": "d"}`, "op=delete"), message(2, `{"id": "e"}`), message(2, `[`), loadEnd(2, false, 6))
	want := control.Counts{New: 1, Changed: 1, Unchanged: 1, Stale: 1, Deleted: 1, Quarantined: 1}
	if l := r.load(2); l.Counts != want || l.State != control.LoadDone {
		t.Errorf("got %+v", l)
	}
	shards, err := r.DB.Progress.Get(t.Context(), r.tap.Tap)
	r.Must(err)
	a, b := shards[0], shards[1]
	if a.Rows+b.Rows != 4 || a.InvalidOrder+b.InvalidOrder != 1 || a.Undeclared["/extra"]+b.Undeclared["/extra"] != 1 {
		t.Errorf("got %+v", shards)
	}
}

func TestATombstoneWithoutOrderingBeatsEveryEarlierLoad(t *testing.T) {
	r := newFixture(t, changelog, 1, 1<<20)
	r.send(message(1, `{"id": "a", "v": 5}`), message(3, `{"id": "a"}`, "op=delete"))
	r.send(message(2, `{"id": "a", "v": 99}`), message(4, `{"id": "a", "v": 4}`))
	r.want("id v")
	r.send(message(4, `{"id": "a", "v": 5}`), message(2, `{"id": "a", "v": 99}`))
	r.want("id v", "a 5")
	rig.SameLines(t, "raw", r.Lines(r.tap.Raw(), "arrival", "target")[:2], "1 <nil>", "2 [0 0 0]")
}

func TestAbsenceWaitsForEveryPartition(t *testing.T) {
	r := newFixture(t, byAbsence, 2, 1<<20)
	r.send(message(1, `{"id": "a", "s": "old"}`), message(1, `{"id": "b"}`), message(1, `{"id": "c"}`))
	slow := r.tap.Place(1, message(2, `{"id": "a", "s": "new"}`))
	r.send(message(2, `{"id": "b"}`), loadEnd(2, true, 2))
	r.crash(0)
	r.want("id s", "a old", "b <nil>", "c <nil>")
	r.tap.Deliver(slow)
	if !r.tap.Open[0].Urgent() {
		t.Error("the end of a load does not ask for a commit")
	}
	r.Commit()
	r.want("id s", "a new", "b <nil>")
}

func TestADoubtfulFullLoadDeletesNothing(t *testing.T) {
	r := newFixture(t, byAbsence, 2, 1<<20)
	r.send(message(1, `{"id": "a"}`), message(1, `{"id": "b"}`))
	r.send(message(2, `{"id": "a"}`), message(0, `{"id": "a"}`), loadEnd(2, true, 2))
	r.send(loadEnd(3, true, 0))
	r.send(message(4, `{"id": "a"}`), message(4, `{"id": 7}`), loadEnd(4, true, 2))
	r.want("id", "a", "b")
	for id, want := range map[int64]control.LoadState{1: control.LoadOpen, 2: control.LoadShort, 3: control.LoadHeld, 4: control.LoadHeld} {
		if got := r.load(id).State; got != want {
			t.Errorf("load %d is %s, want %s", id, got, want)
		}
	}
	r.rule(4, control.RuledConfirmed)
	r.want("id", "a")
	if l := r.load(4); l.State != control.LoadDone || l.Deleted != 1 {
		t.Errorf("got %+v", l)
	}
}

func TestAQuarantinedRecordWithAKeyIsSeen(t *testing.T) {
	r := newFixture(t, byAbsence, 1, 1<<20)
	r.send(message(1, `{"id": "a"}`), message(1, `{"id": "b"}`))
	r.send(message(2, `{"id": "a"}`, "op=delete"), loadEnd(2, true, 1))
	r.want("id", "a")
}

func TestEventsAreStoredOnceOverallIfAsked(t *testing.T) {
	r := newFixture(t, `"dataKind": "event", "deduplicateAcrossLoads": true`, 1, 1<<20)
	r.send(message(1, `{"id": "a", "s": "first", "at": "2026-09-30T21:00:00-05:00"}`), message(0, `{"id": "b"}`))
	r.send(message(2, `{"id": "a", "s": "second", "v": 9}`), message(0, `{"id": "b"}`))
	r.want("id s _parable_event_date", "a first 2026-10-01 00:00:00 +0000 UTC", "b <nil> <nil>")
}

func TestBatchesOfTwoPlansMayAlternate(t *testing.T) {
	r := newFixture(t, changelog, 1, 1<<20)
	old := r.tap.Check(r.tap.Place(1, message(1, `{"id": "a", "more": "x"}`)))
	r.replan(changelog, strings.Replace(tapSchema, `"s":`, `"more": {"type": "string"}, "s":`, 1))
	r.tap.Deliver(r.tap.Place(0, message(1, `{"id": "b", "more": "y"}`)))
	r.Must(r.tap.Open[0].Apply(t.Context(), old[0]))
	r.Commit()
	r.want("id more", "a <nil>", "b y")
}

func TestARecreatedTopicStartsOver(t *testing.T) {
	r := newFixture(t, changelog, 1, 1<<20)
	r.send(message(0, `{"id": "a", "s": "before"}`), message(0, `{"id": "b"}`))
	late := r.tap.Check(r.tap.Place(0, message(0, `{"id": "c"}`)))
	r.tap.Incarnation, r.tap.Ends = 1, map[int]int64{}
	r.send(message(0, `{"id": "a", "s": "after"}`))
	r.Must(r.tap.Open[0].Apply(t.Context(), late[0]))
	r.Commit()
	r.want("id s", "a after", "b <nil>")
	rig.SameLines(t, "raw", r.Lines(r.tap.Raw(), "arrival", "offset"), "1 0", "2 1", "3 0")
}

func TestATapThatHasMovedTakesNoMoreOfItsOldTopic(t *testing.T) {
	r := newFixture(t, changelog, 1, 1<<20)
	r.tap.Topic = "first"
	r.crash(0)
	r.send(message(0, `{"id": "a"}`))
	late := r.tap.Check(r.tap.Place(0, message(0, `{"id": "b"}`)))
	r.tap.Topic, r.tap.Incarnation = "another", 1
	r.crash(0)
	r.Must(r.tap.Open[0].Apply(t.Context(), late[0]))
	r.Commit()
	r.want("id", "a")
}

func TestLostKeyStateIsNamed(t *testing.T) {
	r := newFixture(t, changelog, 1, 1<<20)
	for len(r.tap.Open[0].KeyLog()) == 0 {
		r.send(message(1, fmt.Sprintf(`{"id": "k%d"}`, r.tap.Open[0].Position())))
	}
	r.Must(r.Lake.Objects.Delete(t.Context(), r.tap.Open[0].KeyLog()...))
	if _, err := shard.Open(t.Context(), r.tap.Open[0].Config); !errors.Is(err, keyindex.ErrLogLost) {
		t.Errorf("got %v", err)
	}
}
