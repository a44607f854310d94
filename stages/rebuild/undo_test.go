package rebuild_test

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/data/record"
	"github.com/taplake/taplake/pipeline/kafka/bus"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
	"github.com/taplake/taplake/stages/check"
	"github.com/taplake/taplake/stages/merge"
	"github.com/taplake/taplake/stages/rebuild"
	"github.com/taplake/taplake/test/changetest"
	"github.com/taplake/taplake/test/rig"
)

func ofLoads(ids ...int64) control.Selector { return control.Selector{Loads: ids} }

func ofOffsets(from, to int64) control.Selector {
	return control.Selector{Offsets: []control.OffsetRange{{From: from, To: to}}}
}

// askUndo stores an undo of the tap c.t.
func (r *fixture) askUndo(selector control.Selector, keys ...string) (control.Undo, error) {
	r.Helper()
	tap := r.Tap("c.t")
	ends, err := check.Ends(r.Context(), r.Env, tap)
	r.Must(err)
	u, err := rebuild.PlanUndo(r.Context(), r.Env, r.Lake, tap, selector, keys, ends)
	if err != nil {
		return control.Undo{}, err
	}
	defer r.Env.Announce(r.Context(), tap.ID)
	err = r.DB.Update(r.Context(), func(tx control.Store) error {
		_, err := u.Store(r.Context(), tx)
		return err
	})
	return u.Undo, err
}

func (r *fixture) beginUndo(selector control.Selector, keys ...string) control.Undo {
	r.Helper()
	u, err := r.askUndo(selector, keys...)
	r.Must(err)
	return u
}

func (r *fixture) undo(selector control.Selector, keys ...string) control.Undo {
	r.Helper()
	return r.settled(r.beginUndo(selector, keys...))
}

func (r *fixture) beginRevert(u control.Undo) control.Undo {
	r.Helper()
	r.Must(r.DB.Update(r.Context(), func(tx control.Store) (err error) {
		u, _, err = rebuild.RevertUndo(r.Context(), tx, u.TapID, u.ID)
		return err
	}))
	r.Env.Announce(r.Context(), u.TapID)
	return u
}

func (r *fixture) revert(u control.Undo) { r.settled(r.beginRevert(u)) }

// settled waits until nothing more is to be done for an undo. Its rebuild must not halt or fail.
func (r *fixture) settled(u control.Undo) control.Undo {
	r.Helper()
	rig.Eventually(r, "the undo is settled", func() bool {
		now, err := r.DB.Undos.Get(r.Context(), u.ID)
		if r.Must(err); now.RebuildState == control.Halted || now.RebuildState == control.Failed {
			r.Fatalf("its rebuild has stopped: %+v", r.rebuilds("c.t").Find(func(b *control.Rebuild) bool { return b.ID == now.RebuildID }))
		}
		u = now
		return !u.Waiting && !u.Rebuilding()
	})
	return u
}

func (r *fixture) wantLoads(want ...string) {
	r.Helper()
	var found []string
	for _, l := range r.loads("c.t", control.LoadFilter{}) {
		found = append(found, fmt.Sprint(l.ID, " ", l.State))
	}
	slices.Sort(found)
	rig.SameLines(r, "loads", found, want...)
}

// full is a full load of some keys, whose end has no count.
func full(load int, keys ...string) (texts []string) {
	for _, key := range keys {
		texts = append(texts, fmt.Sprintf(`{"id": %q, "n": %d} | load=%[2]d`, key, load))
	}
	return append(texts, fmt.Sprintf(`{"full": true} | load=%d op=load_end`, load))
}

func (r *fixture) send(texts ...[]string) {
	r.Helper()
	r.Send("c.t", lines(slices.Concat(texts...)...)...)
}

func TestAnUndoBringsBackWhatItsMessagesBeatAndDeleted(t *testing.T) {
	r := keeping(t, plain.with(func(s *shape) { s.shards = 2 }),
		`{"id": "a", "v": 1} | load=1`, `{"id": "b", "v": 1, "kids": [{"k": 1}]} | load=1`, `{"id": "same"} | load=1`,
		`{"id": "a", "v": 2062} | load=2`, `{"id": "b", "v": 2} | load=2 op=delete`, `{"id": "junk"} | load=2`, `{} | load=2`,
		`{"id": "a", "v": 2} | load=3`)
	mark, before := r.clock().CompleteUntil, r.everything("c.t")
	u := r.undo(ofLoads(2))
	rig.Same(t, "its messages and keys", []int64{u.Cover.Messages.Len(), u.Cover.Keys}, []int64{4, 3})
	rig.SameLines(t, "rows with a new time", r.after(mark, "t", "id", "v"), "a 2", "b 1")
	rig.SameLines(t, "child rows", r.after(mark, "t__kids", "parent_pk"), "b")
	rig.SameLines(t, "history", r.after(0, "t__history", "id", "v", tableplan.DeletedColumn, tableplan.LateColumn),
		"a 1 false false", "a 2 false false", "b 1 false false", "same <nil> false false", "junk <nil> true false")
	rig.SameLines(t, "quarantine", r.Lines(r.Tap("c.t").Quarantine()))
	rig.Same(t, "the same request again", r.beginUndo(ofLoads(2)).ID, u.ID)

	r.rebuildAsItIs()
	r.want("c.t", "id v", "a 2", "b 1", "same <nil>")
	r.revert(u)
	rig.Same(t, "the tables after the revert", string(r.everything("c.t")), string(before))
}

func TestALoadThatIsSentAgainAfterItsUndoCounts(t *testing.T) {
	r := running(t, absence, slices.Concat(full(1, "a", "b", "c"), full(2))...)
	r.confirm("c.t", 2)
	r.send([]string{`{"id": "late"} | load=1`})
	r.want("c.t", "id")
	u := r.undo(ofLoads(2))
	r.want("c.t", "id", "a", "b", "c", "late")
	r.wantLoads("1 done")

	r.send([]string{`{} | load=2`}, full(2, "a", "b"))
	r.wantLoads("1 done", "2 held") // the old confirmation is not for this one
	r.confirm("c.t", 2)
	r.rebuildAsItIs()
	r.undo(control.Selector{}, "b")
	r.want("c.t", "id n", "a 2")
	r.revert(u)
	r.want("c.t", "id n", "a 2")
}

func TestALoadThatLosesRecordsDeletesNothing(t *testing.T) {
	r := running(t, absence.with(func(s *shape) { s.shards = 2 }), slices.Concat(full(1, "a", "b", "c"), full(2, "a", "b"))...)
	u := r.undo(ofOffsets(4, 4))
	r.want("c.t", "id n", "a 1", "b 2", "c 1")
	r.wantLoads("1 done", "2 short")
	r.revert(u)
	r.want("c.t", "id n", "a 2", "b 2")

	r.send(full(3, "a", "b")[:2])
	r.undo(ofOffsets(7, 7))
	r.send(full(3))
	r.want("c.t", "id n", "a 2", "b 3")
	r.wantLoads("1 done", "2 done", "3 held")
}

func TestAnUndoOfAKeyLeavesAllElse(t *testing.T) {
	r := running(t, absence, slices.Concat(full(1, "secret", "b", "c"), full(2, "secret", "b"), full(3, "secret", "d")[:2])...)
	u := r.undo(control.Selector{}, "secret")
	r.want("c.t", "id", "b", "d")
	r.send([]string{`{"full": true, "count": 2} | load=3 op=load_end`, `{"id": "secret", "n": 4} | load=4`})
	r.want("c.t", "id n", "d 3", "secret 4")
	stored, err := json.Marshal([]any{u, r.rebuilds("c.t")})
	if r.Must(err); strings.Contains(string(stored), "secret") || u.Selector.Digests != nil {
		t.Errorf("the key is stored: %s", stored)
	}
}

func TestAnUndoOfAKeyFindsItsRecordsUnderAnEarlierKey(t *testing.T) {
	r := running(t, plain, `{"id": "a", "code": "x"}`, `{"id": "x", "code": "y"}`, `{"id": "b", "code": "z"}`, "b")
	r.change(byCode)
	r.undo(control.Selector{}, "x")
	r.want("c.t", "id code", "x y")
	u := r.undo(ofOffsets(3, 3))
	r.want("c.t", "id code", "b z", "x y")
	r.revert(u)
	r.want("c.t", "id code", "x y")
}

func TestHoldsAreDecidedAgainWithoutAnUndoneLoad(t *testing.T) {
	r := running(t, absence, slices.Concat(full(1, numbered(1000, "k%d")...), full(2, "a"))...)
	rows := func(want int) { t.Helper(); rig.Same(t, "rows", len(r.Rows(r.Tap("c.t").Table("t"), "id")), want) }
	r.confirm("c.t", 2)
	r.send(full(3, "b"))
	u := r.undo(ofLoads(2))
	rows(1001)
	r.wantLoads("1 done", "3 held")
	r.revert(u)
	r.want("c.t", "id", "b")

	r.send(full(4, numbered(1000, "junk%d")...), full(5, "c"))
	r.wantLoads("1 done", "2 done", "3 done", "4 done", "5 held")
	u = r.undo(ofLoads(4))
	r.want("c.t", "id", "c")
	r.revert(u)
	rows(1001)

	r.send(full(6, numbered(1000, "junk%d")...))
	r.undo(ofLoads(6))
	r.wantLoads("1 done", "2 done", "3 done", "4 done", "5 held")
	r.confirm("c.t", 5)
	r.want("c.t", "id", "c")
}

func TestALoadThatRepeatsItsKeysIsJudgedAgainByThose(t *testing.T) {
	good := numbered(1000, "k%d")
	r := running(t, absence.with(func(s *shape) { s.shards = 2 }), slices.Concat(full(1, good...), full(2, "a"))...)
	r.confirm("c.t", 2)
	r.send(full(3, slices.Repeat([]string{"b"}, 1000)...))
	u := r.undo(ofLoads(2))
	r.wantLoads("1 done", "3 held")
	r.revert(u)
	r.want("c.t", "id", "b")

	r.send(full(4, numbered(1200, "junk%d")...), full(5, slices.Repeat([]string{"c"}, 1000)...))
	r.wantLoads("1 done", "2 done", "3 done", "4 done", "5 held")
	r.undo(ofLoads(4))
	r.want("c.t", "id", "c")
}

func TestALoadThatEndedTwiceKeepsTheEndThatStays(t *testing.T) {
	r := running(t, absence, slices.Concat(full(1, "a", "b"), full(2))...)
	r.confirm("c.t", 2)
	r.send(full(2, "a"))
	u := r.undo(ofOffsets(3, 3))
	r.rebuildAsItIs()
	r.wantLoads("1 done", "2 held") // the confirmation was for the other end
	r.want("c.t", "id n", "a 2", "b 1")
	r.confirm("c.t", 2)
	r.want("c.t", "id n", "a 2")
	r.revert(u)
	r.wantLoads("1 done", "2 done")

	r.send(full(3), full(3, "c"))
	r.want("c.t", "id", "c")
	u = r.undo(ofOffsets(7, 8))
	r.want("c.t", "id", "a")
	r.wantLoads("1 done", "2 done", "3 held")
	r.revert(u)
	r.want("c.t", "id", "c")
	r.wantLoads("1 done", "2 done", "3 done")
}

func TestAnUndoOfALoadCountsTheMessagesThatWereOnlyGivenIt(t *testing.T) {
	r := running(t, plain, `{"id": "a"} | load=1`, `{"id": "junk"} | load=2`, `{"id": "loose"}`)
	u := r.beginUndo(ofLoads(2))
	rig.Same(t, "the messages that stay", u.Next.Unnamed, 1)
	r.settled(u)
	r.want("c.t", "id _parable_load_id", "a 1", "loose 1")
}

func TestALoadFromTheFarFutureLeavesNoMarkOnOthers(t *testing.T) {
	const far = 9_000_000_000_000_000
	r := running(t, absence, slices.Concat(full(1, "a"), full(far, "junk"), []string{`{"id": "loose"}`}, full(2, "b"))...)
	r.undo(ofLoads(far))
	r.send([]string{`{"id": "c"}`})
	r.want("c.t", "id _parable_load_id", "b 2", "c 2")
	next, err := r.DB.Loads.Next(t.Context(), r.Tap("c.t").ID, time.UnixMilli(5))
	r.Must(err)
	rig.Same(t, "the next load", next, 5)
}

func TestAnUndoWaitsForTheMessagesThatKafkaHeld(t *testing.T) {
	r := running(t, plain, `{"id": "good"} | load=1`, `{"id": "bad"} | load=2`)
	r.Stop(check.Name, merge.Name)
	r.Produce("c.t", 1, lines(`{"id": "waiting"} | load=2`, `{"id": "other"} | load=3`)...)
	u := r.beginUndo(ofLoads(2))
	r.reach(u.RebuildID, control.Cleaned)
	r.want("c.t", "id", "good")
	r.Produce("c.t", 1, lines(`{"id": "later"} | load=2`)...)
	r.Start(check.Name, merge.Name)
	rig.Same(t, "its messages", r.settled(u).Cover.Messages.Len(), 2)
	r.Settle("c.t")
	r.want("c.t", "id", "good", "later", "other")
}

func TestOnlyItsOwnRebuildMakesOrRevertsAnUndo(t *testing.T) {
	r := running(t, plain, `{"id": "a"}`, `{"id": "b"}`, `{"id": "c"}`, `{"id": "d"}`)
	abort := func(u control.Undo) {
		_, err := rebuild.Abort(t.Context(), r.Env, u.RebuildID)
		r.Must(err)
	}
	r.Stop(rebuild.Name)
	r.apply("c.t", plain.with(func(s *shape) { s.shards = 2 }))
	abort(r.beginUndo(ofOffsets(3, 3)))
	r.beginRevert(r.beginUndo(ofOffsets(2, 3)))
	first, second := r.beginUndo(ofOffsets(0, 1)), r.beginUndo(ofOffsets(1, 2))
	r.Start(rebuild.Name)
	r.settled(second)
	r.want("c.t", "id", "d")

	r.Stop(rebuild.Name)
	abort(r.beginRevert(second))
	r.approveAs("c.t", false)
	r.Start(rebuild.Name)
	r.revert(first)
	r.want("c.t", "id", "a", "d")
	rig.Same(t, "shards", r.Tap("c.t").Shards, 2)
}

func TestAnUndoHaltsForOtherRowsThanItsOwn(t *testing.T) {
	r := running(t, plain, `{"id": "a"}`, `{"id": "junk"}`)
	raw, err := r.DB.Catalog.Get(t.Context(), r.Tap("c.t").Raw())
	r.Must(err)
	r.send([]string{`{"id": "forgotten"}`})
	r.Stop(merge.Name)
	_, err = r.DB.ExecContext(t.Context(), `UPDATE iceberg_tables SET metadata_location = $1 WHERE catalog_name = $2`, raw.Metadata, r.Tap("c.t").Raw().Catalog)
	r.Must(err)
	halted := r.reach(r.beginUndo(ofOffsets(1, 1)).RebuildID, control.Halted)
	rig.Same(t, "its losses", halted.Outcome.Losses, []control.Loss{{Table: "t", Lost: 1, Of: 2}})
	r.want("c.t", "id", "a", "forgotten", "junk")
}

func TestAnUndoThatLosesOnlyItsOwnRowsReadsTheServingOnesOnce(t *testing.T) {
	r := running(t, plain, `{"id": "a", "n": 1}`, `{"id": "b"}`, `{"id": "a", "n": 2}`, `{"id": "junk"}`)
	files, err := r.Table(r.Tap("c.t").Table("t")).Plan(t.Context())
	r.Must(err)
	var opened atomic.Int64
	r.Files.SetRule(func(call rig.Call) rig.Fault {
		if call.Op == rig.Open && call.Location == files[len(files)-1].Location {
			opened.Add(1)
		}
		return rig.None
	})
	r.undo(ofOffsets(2, 3))
	rig.Same(t, "readings of a serving file", opened.Load(), 1)
	r.want("c.t", "id n", "a 1", "b <nil>")
}

func TestAnUndoOfATruncateBringsItsRowsBack(t *testing.T) {
	t.Parallel()
	s := &streamed{fixture: newFixture(t), source: changetest.New(rand.New(rand.NewPCG(1, 20)), 3), kind: "changelog", table: changetest.Shape{Key: "id"}, shards: 2}
	s.Must(s.Bus.EnsureTopics(t.Context(), bus.TopicSpec{Name: "db.t", Partitions: 3}))
	s.Start(rebuild.Name)
	s.declare()
	s.change(100)
	s.compare()
	tap := s.Tap("c.t")
	before := s.stable(tap.Table("t"))
	ends, err := check.Ends(t.Context(), s.Env, tap)
	s.Must(err)
	var later control.Selector
	for partition := range 3 {
		later.Offsets = append(later.Offsets, control.OffsetRange{Partition: partition, From: ends[partition], To: math.MaxInt64})
	}
	s.source.Truncate()
	s.change(10)
	s.compare()
	u := s.undo(later)
	rig.SameLines(t, "the rows", s.stable(tap.Table("t")), before...)
	s.revert(u)
	s.compare()
}

func TestAnUndoByTimeSeesTheVersionsThatDidNotMatch(t *testing.T) {
	t.Parallel()
	r := newFixture(t)
	r.Must(r.Bus.EnsureTopics(t.Context(), bus.TopicSpec{Name: "tickets", Partitions: 1}))
	r.Start(rebuild.Name)
	r.Apply("c", `{"slug": "p", "taps": [{"name": "t", "source": {"topic": "tickets", "where": {"field": "code", "equals": "open"}}, "schema": `+plain.schema()+`}]}`)
	instant := func() int64 { // which no message's timestamp equals
		defer time.Sleep(2 * time.Millisecond)
		time.Sleep(2 * time.Millisecond)
		return time.Now().UnixMicro()
	}
	r.send([]string{`{"id": "moved", "code": "open", "v": 1}`, `{"id": "stays", "code": "open", "v": 1}`})
	from := instant()
	r.send([]string{`{"id": "moved", "code": "open", "v": 99}`, `{"id": "stays", "code": "closed", "v": 2}`})
	to := instant()
	r.send([]string{`{"id": "moved", "code": "closed", "v": 2}`})
	r.undo(control.Selector{Between: &[2]int64{from, to}})
	r.want("c.t", "id v", "stays 1")
}

func TestARowStaysGoneWhoseKeyHasMovedOnToAnotherTap(t *testing.T) {
	t.Parallel()
	r := newFixture(t)
	r.Start(rebuild.Name)
	r.split("c", "where: {field: team, equals: ours}", "shards: 2, schema: {properties: {id: {type: string}}}")
	of := func(id, team string) record.Message {
		return keyed(id, fmt.Sprintf(`{"id": %q, "team": %q, "note": "of %[2]s"}`, id, team))
	}
	r.Send("c.t", of("undone", "ours"), of("stays", "ours"), of("twice", "ours"), of("deleted", "ours"),
		of("twice", "theirs"), keyed("deleted", ""), keyed("foreign", ""), of("twice", "theirs"), of("deleted", "theirs"))
	r.undo(ofOffsets(4, 6))
	r.want("c.t", "id", "stays", "undone")

	u := r.undo(ofOffsets(0, 1))
	r.rebuildAsItIs()
	r.Send("c.t", of("undone", "theirs"), of("foreign", "theirs"))
	r.revert(u)
	r.want("c.t", "id", "stays")
	raw := r.Lines(r.Tap("c.t").Raw(), "offset", "key", "headers", "value")
	if rig.Same(t, "rows of raw", len(raw), 10); strings.Contains(strings.Join(raw, ""), "theirs") {
		t.Errorf("raw has another tap's message: %v", raw)
	}
}
