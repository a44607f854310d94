package rebuild_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/diff"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/data/record"
	"github.com/taplake/taplake/pipeline/kafka/bus"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
	"github.com/taplake/taplake/sinks/iceberg"
	"github.com/taplake/taplake/sinks/retention"
	"github.com/taplake/taplake/stages/merge"
	"github.com/taplake/taplake/stages/rebuild"
	"github.com/taplake/taplake/stages/rebuild/internal/needless"
	"github.com/taplake/taplake/test/changetest"
	"github.com/taplake/taplake/test/rig"
)

const (
	keepRaw = `"raw": {"keep": "1h"}`
	anHour  = time.Hour
)

// declaring is a plugin with more declarations on its tap.
func declaring(plugin, declarations string) string {
	return strings.Replace(plugin, `"name": "t",`, `"name": "t", `+declarations+",", 1)
}

// retaining is running for a tap c.t with some more declarations.
func retaining(t *testing.T, s shape, declarations string, texts ...string) *fixture {
	t.Parallel()
	r := newFixture(t)
	r.Start(rebuild.Name)
	r.Apply("c", declaring(s.plugin(), declarations))
	r.Send("c.t", lines(texts...)...)
	return r
}

// retain drops what had been superseded by a time, from a tap that keeps that for an hour.
func (r *fixture) retain(name string, by time.Time) {
	r.Helper()
	r.Must(rebuild.Retain(r.Context(), r.Env, r.Lake, r.RebuildOptions, r.Tap(name).ID, by.Add(anHour)))
}

func soon() time.Time { return time.Now().Add(time.Minute) }

func (r *fixture) wantRaw(offsets ...int64) {
	r.Helper()
	var got []int64
	for _, values := range r.Rows(r.Tap("c.t").Raw(), "offset") {
		got = append(got, values[0].(int64))
	}
	slices.Sort(got)
	rig.Same(r, "the offsets in raw", got, offsets)
}

func (r *fixture) dropped(name string) (sum control.Dropped) {
	shards, err := r.DB.Progress.Get(r.Context(), r.Tap(name))
	r.Must(err)
	for _, p := range shards {
		sum.Add(p.Dropped)
	}
	return sum
}

// tablesOf has the rows of all a tap's tables but raw, exactly or only in the stable columns.
func (r *fixture) tablesOf(name string, exactly bool) []byte {
	tap := r.Tap(name)
	plan, err := r.DB.Plans.Get(r.Context(), tap.ID, tap.PlanVersion)
	r.Must(err)
	names := []control.TableName{tap.Quarantine()}
	for _, table := range plan.AllTables() {
		names = append(names, tap.Table(table.Name))
	}
	all := []string{strings.Join(r.withheld(name), "\n")}
	for _, table := range names {
		fields, err := r.Table(table).Fields()
		r.Must(err)
		var columns []string
		for _, f := range fields {
			if exactly || !slices.Contains([]string{tableplan.LoadedAtColumn, tableplan.ArrivedAtColumn, "source_topic"}, f.Name) {
				columns = append(columns, f.Name)
			}
		}
		all = append(all, strings.Join(r.Lines(table, columns...), "\n"))
	}
	return []byte(strings.Join(all, "\n\n") + "\n")
}

// rebuildsAlike fails unless a rebuild that needs no approval leaves the very same rows.
func (r *fixture) rebuildsAlike(name string) {
	r.Helper()
	before := r.tablesOf(name, true)
	r.loses(r.replay(name))
	if difference := diff.Diff("before", before, "rebuilt", r.tablesOf(name, true)); difference != nil {
		r.Fatalf("%s", difference)
	}
}

// resent is a random load of which some records are those of an earlier one, and some name no load.
func resent(rng *rand.Rand, id int, earlier []record.Message) []record.Message {
	messages := randomLoad(rng, id, true)
	for i := range messages[:len(messages)-2] {
		if dice := rng.IntN(10); dice < 4 && len(earlier) > 2 {
			messages[i].Value = earlier[rng.IntN(len(earlier)-2)].Value
		} else if dice == 4 {
			messages[i].Headers = append(messages[i].Headers, record.Header{Key: "seq", Value: fmt.Append(nil, rng.IntN(5))})
		}
	}
	return messages
}

// The tap that keeps everything is the model. Rebuilds give the other's shards the state of what raw has left, so the
// loads after them show whether that is the same.
func TestATapThatDropsSupersededMessagesEqualsOneThatKeepsThem(t *testing.T) {
	for seed := range seedCount() / 2 {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			rng, r := rand.New(rand.NewPCG(seed, 20)), newFixture(t)
			s := randomShape(rng)
			s.dataKind, s.deletion = []string{"changelog", "snapshot", "event"}[seed%3], []string{"tombstone", "by_absence"}[seed%2]
			more := fmt.Sprintf(`"history": %t, "deduplicateAcrossLoads": %t`, seed%4 == 3 || seed%7 == 0, s.dataKind == "event" && rng.IntN(3) > 0)
			declare := func() {
				r.Apply("thin", declaring(s.plugin(), more+", "+keepRaw))
				r.Apply("whole", declaring(s.plugin(), more))
			}
			r.Start(rebuild.Name)
			declare()
			var last []record.Message
			ids := []int{2, 1, 3, 5, 4, 6, 8, 9, 7, 10, 12, 11}
			send := func(loads int) {
				for ; loads > 0; loads, ids = loads-1, ids[1:] {
					last = resent(rng, ids[0], last)
					r.Produce("thin.t", 0, last...)
					r.Produce("whole.t", 0, last...)
				}
				r.Settle("thin.t")
			}
			send(4)
			by := time.Now()
			send(2)
			if r.retain("thin.t", by); seed%5 == 4 {
				// What a new key would have kept apart is gone, so the two can only be compared under the old one.
				s.ordering, s.key = "w", map[string]string{"id": "code", "code": "id"}[s.key]
				r.Apply("thin", declaring(s.plugin(), more+", "+keepRaw))
				r.reach(r.approve("thin.t"), control.Cleaned)
				send(3)
				r.retain("thin.t", soon())
				r.rebuildsAlike("thin.t")
				return
			}
			r.rebuildsAlike("thin.t")
			send(3)
			r.retain("thin.t", soon())
			r.rebuildsAlike("thin.t")
			send(3)
			r.Settle("whole.t")
			if difference := diff.Diff("thin", r.tablesOf("thin.t", false), "whole", r.tablesOf("whole.t", false)); difference != nil {
				t.Fatalf("%+v, %s:\n%s", s, more, difference)
			}
			rig.Same(t, "the messages dropped", r.dropped("thin.t").Messages, int64(len(r.Rows(r.Tap("whole.t").Raw()))-len(r.Rows(r.Tap("thin.t").Raw()))))
			if s.dataKind != "event" && r.dropped("thin.t").Messages == 0 {
				t.Error("nothing was dropped")
			}
		})
	}
}

func TestAChangeStreamThatDropsMessagesStillGivesItsSourcesRows(t *testing.T) {
	for seed := range max(seedCount()/6, 1) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			s := &streamed{fixture: newFixture(t), source: changetest.New(rand.New(rand.NewPCG(seed, 21)), 3), kind: "changelog", table: changetest.Shape{Key: "id", Notes: "integer"}}
			if seed%3 == 2 {
				s.kind, s.source.Plain = "event", true
			}
			s.Must(s.Bus.EnsureTopics(t.Context(), bus.TopicSpec{Name: "db.t", Partitions: 3}))
			s.Start(rebuild.Name)
			s.Apply("c", fmt.Sprintf(`{"slug": "p", "taps": [{"name": "t", "history": %t, "shards": 2, "dataKind": %q, "deletionSemantics": "tombstone", %s,
				"source": {"topic": "db.t", "envelope": "debezium"}, "schema": %s}]}`, seed%3 == 1, s.kind, keepRaw, s.table.Schema()))
			s.change(50)
			s.source.Truncate()
			for range 2 {
				s.change(250)
				s.Settle("c.t")
				s.retain("c.t", soon())
				s.rebuildsAlike("c.t")
			}
			s.change(100)
			if s.compare(); seed%3 != 1 && s.dropped("c.t").Messages < 50 {
				t.Errorf("only %d messages were dropped", s.dropped("c.t").Messages)
			}
		})
	}
}

func TestAMessageIsKeptFromWhenItWasSuperseded(t *testing.T) {
	r := retaining(t, plain, keepRaw,
		`{"id": "a", "v": 1} | load=1`, // 0 is superseded only later
		`{"id": "b", "v": 5} | load=1`, // 1 is sent again
		`{"id": "b", "v": 5} | load=2`,
		`{"id": "b", "v": 4} | load=3`, // 3 loses at once
		`{"id": "c", "v": 7} | load=3`, // 4 gives its ordering value to a tombstone
		"c",
		`{"id": "d", "v": 1} | load=3`, // 6 is deleted by one that has its own
		`{"id": "d", "v": 2} | load=3 op=delete`,
		`{"v": 1} | load=3`) // 8 is refused
	by := time.Now()
	r.Send("c.t", lines(`{"id": "a", "v": 2} | load=4`)...)
	r.retain("c.t", by.Add(-time.Minute))
	r.wantRaw(0, 1, 2, 3, 4, 5, 6, 7, 8, 9)
	r.retain("c.t", by)
	r.wantRaw(0, 2, 4, 5, 7, 8, 9)
	rig.Eventually(t, "the bytes go", func() bool {
		raw := r.Tap("c.t").Raw()
		return r.storedRows(raw) == 7 && len(r.Table(raw).Metadata.Snapshots()) == 1
	})
	r.retain("c.t", soon())
	r.wantRaw(2, 4, 5, 7, 8, 9)
	r.rebuildsAlike("c.t")
	r.Send("c.t", lines(`{"id": "c", "v": 6} | load=5`, `{"id": "d", "v": 1} | load=5`)...)
	r.want("c.t", "id v _parable_load_id", "a 2 4", "b 5 2")
}

func TestARowThatAHeldLoadLacksIsKeptFromItsConfirmation(t *testing.T) {
	r := retaining(t, absence, keepRaw, `{"id": "a"} | load=1`, `{"id": "b"} | load=1`, `{"full": true} | load=1 op=load_end`,
		`{"id": "a"} | load=2`, `{} | load=2`, `{"full": true} | load=2 op=load_end`)
	r.Stop(rebuild.Name)
	by := soon()
	r.retain("c.t", by)
	r.wantRaw(1, 2, 3, 4, 5)
	r.confirm("c.t", 2)
	r.retain("c.t", by)
	r.wantRaw(1, 2, 3, 4, 5)
	r.retain("c.t", by.Add(anHour))
	r.wantRaw(2, 3, 4, 5)
	r.Start(rebuild.Name)
	r.rebuildsAlike("c.t")
}

func TestANewKeyFindsTheMessagesThatTheOldOneSuperseded(t *testing.T) {
	r := retaining(t, plain, keepRaw, `{"id": "a", "code": "x"}`, `{"id": "a", "code": "y"}`, `{"id": "b", "code": "y"}`)
	r.Apply("c", declaring(byCode.plugin(), keepRaw))
	r.retain("c.t", soon())
	r.wantRaw(0, 1, 2)
	by := time.Now()
	r.reach(r.approve("c.t"), control.Cleaned)
	r.retain("c.t", by)
	r.wantRaw(0, 1, 2)
	r.retain("c.t", soon())
	r.wantRaw(0, 2)
	r.want("c.t", "id code", "a x", "b y")
}

func TestARecordThatIsLetInSupersedesOnlyFromThen(t *testing.T) {
	strict := plain.with(func(s *shape) { s.keyRule = `"minLength": 1` })
	r := retaining(t, strict, keepRaw, `{"id": "a", "v": 1}`)
	strict.keyRule = `"minLength": 2`
	r.Apply("c", declaring(strict.plugin(), keepRaw))
	r.Send("c.t", lines(`{"id": "a", "v": 2}`)...)
	r.retain("c.t", soon())
	r.wantRaw(0, 1)
	r.Apply("c", declaring(plain.plugin(), keepRaw))
	by := time.Now()
	r.replay("c.t")
	r.retain("c.t", by)
	r.wantRaw(0, 1)
	r.retain("c.t", soon())
	r.wantRaw(1)
	r.want("c.t", "id v", "a 2")
}

func TestAnUndoAndRetentionEachKeepToTheOther(t *testing.T) {
	r := retaining(t, plain, keepRaw, `{"id": "a", "v": 1} | load=1`, `{"id": "b", "v": 1} | load=1`,
		`{"id": "a", "v": 2} | load=2`, `{"id": "b", "v": 9} | load=3`, `{"id": "junk"} | load=4`)
	undone := r.undo(ofLoads(3))
	tap := r.Tap("c.t")
	planned, err := rebuild.PlanUndo(t.Context(), r.Env, r.Lake, tap, ofLoads(2), nil, nil)
	r.Must(err)
	r.retain("c.t", soon())
	r.wantRaw(1, 2, 3, 4)
	err = r.DB.Update(t.Context(), func(tx control.Store) error {
		_, err := planned.Store(t.Context(), tx)
		return err
	})
	_, again := r.askUndo(ofLoads(2))
	rig.Same(t, "the undo is refused", []bool{errors.Is(err, retention.ErrMoved), errors.Is(again, rebuild.ErrPastRetention)}, []bool{true, true})
	r.undo(ofLoads(4))

	by := time.Now()
	r.revert(undone)
	r.want("c.t", "id v", "a 2", "b 9")
	r.retain("c.t", by)
	r.wantRaw(1, 2, 3, 4)
	r.retain("c.t", soon())
	r.wantRaw(2, 3, 4)
}

func TestARevertedUndoCanBeMadeAgainUntilRetentionHasPassedItsRevert(t *testing.T) {
	r := retaining(t, plain, keepRaw, `{"id": "a", "v": 1} | load=1`, `{} | load=1 op=load_end`, `{"id": "a", "v": 99} | load=2`)
	u := r.undo(ofLoads(2))
	r.send([]string{`{"id": "a", "v": 2} | load=3`})
	r.retain("c.t", time.Now())
	r.wantRaw(1, 2, 3)
	r.revert(u)
	u = r.undo(ofLoads(2))
	r.want("c.t", "id v", "a 2")
	r.revert(u)
	r.retain("c.t", soon())
	_, err := r.askUndo(ofLoads(2))
	rig.Same(t, "the undo is refused", errors.Is(err, rebuild.ErrPastRetention), true)
}

// No shard carries the order out before the rebuild has replayed raw, and the new ones hold none of its rows but as heirs.
func TestAnOrderOutlivesARebuild(t *testing.T) {
	r := retaining(t, plain.with(func(s *shape) { s.shards = 3 }), keepRaw, `{"id": "a"} | load=1`, `{"id": "b"} | load=1`, `{"id": "a"} | load=1`, `{"id": "b"} | load=1`)
	r.Stop(merge.Name)
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() {
		ended <- rebuild.Retain(ctx, r.Env, r.Lake, r.RebuildOptions, r.Tap("c.t").ID, soon().Add(anHour))
	}()
	rig.Eventually(t, "there is an order", func() bool {
		state, _ := retention.Read(ctx, r.DB.Store, r.Tap("c.t").ID)
		return state.Order != ""
	})
	cancel()
	<-ended
	rig.Same(t, "the messages replayed", r.replay("c.t").Replayed, 2)
	r.Start(merge.Name)
	rig.Eventually(t, "the bytes go", func() bool { return r.storedRows(r.Tap("c.t").Raw()) == 2 })
	r.wantRaw(2, 3)
	rig.Same(t, "the load's records", r.loads("c.t", control.LoadFilter{ID: 1})[0].Received, 4)
}

func TestAnIdleTapDropsMessagesByItself(t *testing.T) {
	r := running(t, plain, `{"id": "a", "v": 1}`, `{"id": "a", "v": 2}`)
	r.Apply("c", declaring(plain.plugin(), `"raw": {"keep": "1s"}`))
	rig.Eventually(t, "the bytes go", func() bool { return r.storedRows(r.Tap("c.t").Raw()) == 1 })
	r.wantRaw(1)
	rig.Same(t, "the rebuilds", len(r.rebuilds("c.t")), 0)
}

// The messages of many keys are sorted on disk, and those of one key with many are thinned as they are read.
func TestManyMessagesAreSearchedInBoundedMemory(t *testing.T) {
	t.Parallel()
	groups, err := needless.NewGroups(t.TempDir(), 1_000_000)
	if err != nil {
		t.Fatal(err)
	}
	defer groups.Close()
	groups.Thin = func(messages []*needless.Message) ([]*needless.Message, error) {
		return messages[len(messages)-1:], nil
	}
	for i := range 5000 {
		m := &needless.Message{Serial: iceberg.Serial(i)}
		if m.Cue.Verdict.Key = []byte("hot"); i < 40 {
			m.Cue.Verdict.Key = fmt.Append(nil, i%20)
		}
		if err := groups.Add(m); err != nil {
			t.Fatal(err)
		}
	}
	got := map[string][2]iceberg.Serial{}
	err = groups.Each(func(messages []*needless.Message) error {
		got[string(messages[0].Cue.Verdict.Key)] = [2]iceberg.Serial{messages[0].Serial, messages[len(messages)-1].Serial}
		return nil
	})
	rig.Same(t, "the groups", []any{err, len(got), got["7"], got["hot"]}, []any{nil, 21, [2]iceberg.Serial{7, 27}, [2]iceberg.Serial{4135, 4999}})
}

// days is an event tap whose records have the fields id, at and kids, which have times of their own.
func days(declarations string) string {
	return `{"slug": "p", "taps": [{"name": "t", "dataKind": "event", "shards": 2, ` + declarations + `, "schema": {"type": "object", "required": ["id"], "properties": {
		"id": {"type": "string", "x-transformDedupKey": true}, "at": {"type": "string", "format": "date-time", "x-semantic-role": "event_time"},
		"kids": {"type": "array", "items": {"type": "object", "properties": {
			"on": {"type": "string", "format": "date-time", "x-semantic-role": "event_time", "x-transformPartitionDate": true}}}}}}}]}`
}

// event has two elements, of which one is refused and the other is of today.
func event(id string, daysAgo int, headers string) string {
	at := func(daysAgo int) string { return time.Now().UTC().AddDate(0, 0, -daysAgo).Format(time.RFC3339) }
	return fmt.Sprintf(`{"id": %q, "at": %q, "kids": [{"on": %q}, {}]} | %s`, id, at(daysAgo), at(0), headers)
}

func (r *fixture) indexed() (entries int64) {
	r.Helper()
	tap := r.Tap("c.t")
	for number := range tap.Shards {
		var state struct{ Keys struct{ Keys int64 } }
		writer, err := r.DB.Writers.Get(r.Context(), control.ShardWriter(tap.ID, tap.Generation, number))
		r.Must(err)
		r.Must(iceberg.OwnerState(writer, &state))
		entries += state.Keys.Keys
	}
	return entries
}

func TestOldDaysGoFromEveryTableAndStayAway(t *testing.T) {
	for _, kind := range []struct {
		name, declarations string
		rows               []string
		raw                []int64
		entries            int64
	}{
		{"plain", `"deletionSemantics": "undetectable"`, []string{"both", "new", "undated"}, []int64{2, 3, 4}, 2},
		{"once", `"deduplicateAcrossLoads": true`, []string{"new", "undated"}, []int64{3, 4}, 2},
	} {
		t.Run(kind.name, func(t *testing.T) {
			t.Parallel()
			r := newFixture(t)
			r.Start(rebuild.Name)
			r.Apply("c", days(kind.declarations))
			r.Send("c.t", lines(event("old", 40, "load=1"), event("both", 35, "load=1"), event("both", 2, "load=2"), event("new", 20, "load=2"),
				`{"id": "undated", "kids": [{"on": "2020-01-01T00:00:00Z"}, {}]}`)...)
			r.Apply("c", days(kind.declarations+`, "keep": "30d"`))
			tap := r.Tap("c.t")
			check := func() {
				t.Helper()
				r.want("c.t", "id", kind.rows...)
				rig.SameLines(t, "the child table", r.Lines(tap.Table("t__kids"), "parent_pk"), kind.rows...)
				rig.SameLines(t, "quarantine", r.Lines(tap.Quarantine(), "merge_key"), kind.rows...)
				r.wantRaw(kind.raw...)
			}
			rig.Eventually(t, "the bytes go", func() bool {
				return !slices.ContainsFunc([]control.TableName{tap.Raw(), tap.Table("t"), tap.Table("t__kids"), tap.Quarantine()}, func(name control.TableName) bool {
					return r.storedRows(name) != int64(len(kind.rows))
				})
			})
			check()
			rig.Same(t, "the entries of the key index", r.indexed(), kind.entries)

			r.Apply("c", days(kind.declarations))
			r.Send("c.t", lines(event("late", 33, "load=3"), `{"count": 1} | load=3 op=load_end`)...)
			r.rebuildsAlike("c.t")
			kind.raw = append(kind.raw, 6)
			check()
			dropped := r.dropped("c.t")
			rig.Same(t, "what was dropped, and the late load", []any{dropped.Events, dropped.Late, r.loads("c.t", control.LoadFilter{ID: 3})[0].State},
				[]any{int64(2), int64(1), control.LoadDone})
		})
	}
}

// Raw still has the old day when the rebuild begins, and the new tables have it before the serving ones lose it.
func TestARebuildNeitherBringsADayBackNorMissesIt(t *testing.T) {
	t.Parallel()
	r := newFixture(t)
	r.Apply("c", days(`"deduplicateAcrossLoads": true`))
	r.Send("c.t", lines(event("old", 40, ""), event("old", 1, ""), event("new", 1, ""), event("older", 50, ""))...)
	r.Apply("c", days(`"deduplicateAcrossLoads": true, "keep": "30d"`))
	rig.Eventually(t, "the shards drop the days", func() bool { return r.dropped("c.t").Events == 2 })
	queued, err := rebuild.Replay(t.Context(), r.Env, r.Tap("c.t").ID)
	r.Must(err)
	r.Stop(merge.Name)
	r.Start(rebuild.Name)
	r.loses(r.reach(queued.ID, control.Cleaned))
	r.want("c.t", "id", "new")
	r.Start(merge.Name)
	r.retain("c.t", time.Now())
	r.wantRaw(2)
}
