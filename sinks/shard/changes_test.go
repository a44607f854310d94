package shard_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/taplake/taplake/pipeline/data/record"
	"github.com/taplake/taplake/test/changetest"
	"github.com/taplake/taplake/test/rig"
	"github.com/taplake/taplake/test/rig/lakerig"
)

const changeStream = `"deletionSemantics": "tombstone", "source": {"topic": "db.t", "envelope": "debezium"}`

var wholeTable = changetest.Shape{Key: "id", Notes: "integer"}

func newStreamFixture(t *testing.T, declarations string, shape changetest.Shape, tuned tuning) *fixture {
	r := &fixture{Rig: lakerig.WithoutKafka(t)}
	r.IndexBytes = tuned.indexBytes
	r.replan(fmt.Sprintf(`%s, %s, "shards": %d`, changeStream, declarations, tuned.shards), shape.Schema())
	r.tap = r.Fed("c.t")
	return r
}

var streamTunings = []tuning{
	{batch: 1000, partitions: 1, shards: 1, indexBytes: math.MaxInt32},
	{batch: 30, partitions: 3, shards: 1, indexBytes: 1 << 10, restarts: true},
	{batch: 80, partitions: 4, shards: 3, indexBytes: math.MaxInt32, restarts: true},
}

// follow merges all that a source has sent, and returns how many messages that is.
func (r *fixture) follow(rng *rand.Rand, tuned tuning, source *changetest.Source) int {
	var log []lakerig.Placed
	for partition, messages := source.Take(2 * tuned.batch); messages != nil; partition, messages = source.Take(2 * tuned.batch) {
		log = append(log, r.tap.Place(partition, messages...)...)
	}
	r.deliver(rng, tuned, log)
	return len(log)
}

func TestAChangeStreamGivesItsSourcesRows(t *testing.T) {
	for i, tuned := range streamTunings {
		for j, mode := range []string{"in order", "shuffled", "events"} {
			t.Run(fmt.Sprint(mode, i), func(t *testing.T) {
				t.Parallel()
				rng := rand.New(rand.NewPCG(*seed, uint64(10*i+j)))
				source, kind := changetest.New(rng, tuned.partitions), `"dataKind": "changelog"`
				compare := source.Compare
				if source.Plain = mode != "in order"; mode == "events" {
					compare, kind = source.CompareEvents, `"dataKind": "event"`
				} else if tuned.shards > 1 {
					kind += `, "partitionBy": {"field": "bio", "buckets": 2}`
				}
				r, sent := newStreamFixture(t, kind, wholeTable, tuned), 0
				for range 3 {
					if source.Change(150); mode == "shuffled" {
						for _, all := range source.Partitions {
							rng.Shuffle(len(all), func(a, b int) { all[a], all[b] = all[b], all[a] })
						}
					}
					sent += r.follow(rng, tuned, source)
					compare(r.Rig, "c.t", wholeTable)
				}
				raw := r.Lines(r.tap.Raw(), "partition", "offset")
				rig.Same(t, "rows of raw, and different ones", []int{len(raw), len(slices.Compact(raw))}, []int{sent, sent})
				var rows, counted int64
				for _, s := range r.tap.Open {
					rows, counted = rows+s.Progress().Rows, counted+s.Progress().Counts.New-s.Progress().Counts.Deleted
				}
				if stored := int64(len(r.Rows(r.tap.Table("t"), "id"))); rows != stored || counted != stored && mode != "events" {
					t.Errorf("the table has %d rows; the shards say %d, and their counts %d", stored, rows, counted)
				}
			})
		}
	}
}

const unavailable = `"__debezium_unavailable_value"`

// change is an event of a key at a place in the log, with some more members of its row.
func change(op string, lsn, id int, members ...string) record.Message {
	row := fmt.Sprintf(`{%s}`, strings.Join(append(members, fmt.Sprint(`"id": `, id)), ", "))
	m := rig.Message(fmt.Sprintf(`{"op": %q, "after": %s, "source": {"lsn": %d, "ts_ms": %d}}`, op, row, lsn, 1_800_000_000_000+lsn))
	m.Key = fmt.Appendf(nil, `{"id": %d}`, id)
	return m
}

func TestATruncateEmptiesOnlyItsOwnTableOfThoseRoutedToATopic(t *testing.T) {
	of := func(table, op string, lsn, id int) record.Message {
		m := change(op, lsn, id)
		m.Value = []byte(strings.Replace(string(m.Value), `"source": {`, `"source": {"name": "shop", "db": "d", `+table+`, `, 1))
		return m
	}
	const a, b, c = `"schema": "eu", "table": "t"`, `"schema": "us", "table": "t"`, `"schema": "us", "table": "u"`
	for _, kind := range []string{"changelog", "event"} {
		r := newStreamFixture(t, fmt.Sprintf(`"dataKind": %q`, kind), wholeTable, tuning{shards: 2, indexBytes: math.MaxInt32})
		r.send(of(a, "r", 1, 1), of(b, "r", 1, 2), of(a, "c", 2, 3), of(b, "c", 3, 4), of(c, "c", 4, 5), of(a, "t", 20, 0))
		r.want("id", "2", "4", "5")
		r.send(of(b, "t", 10, 0)) // another table's later truncate does not make it a repeat
		r.want("id", "5")
		for number := range r.tap.Open {
			r.crash(number)
		}
		r.send(of(a, "c", 15, 6), of(b, "c", 15, 7), of(b, "c", 5, 8), of(c, "c", 5, 9)) // these come late
		r.want("id", "5", "7", "9")
	}
}

func TestUnchangedValuesAreReadInOnePassAndOnlyIfNeeded(t *testing.T) {
	r := newStreamFixture(t, `"dataKind": "changelog"`, wholeTable, streamTunings[0])
	var opened atomic.Int64
	send := func(op string, lsn int, bio string) int64 {
		var messages []record.Message
		for _, id := range rand.Perm(500) {
			messages = append(messages, change(op, lsn, id, `"bio": `+bio, fmt.Sprint(`"n": `, lsn)))
		}
		r.Files.SetRule(func(c rig.Call) rig.Fault {
			if c.Op == rig.Open {
				opened.Add(1)
			}
			return rig.None
		})
		for part := range slices.Chunk(messages, 50) {
			r.tap.Deliver(r.tap.Place(0, part...))
		}
		r.Commit()
		return opened.Swap(0)
	}
	opens := []int64{send("c", 1, `"good"`), send("u", 2, `"goodbye"`), send("u", 3, unavailable), send("u", 4, unavailable)}
	rig.Same(t, "files opened by each commit", opens, []int64{0, 0, 1, 1})
	rig.SameLines(t, "the values", slices.Compact(r.Lines(r.tap.Table("t"), "n", "bio")), "4 goodbye")
}

func TestAnUnchangedValueIsKeptAcrossPlans(t *testing.T) {
	r := newStreamFixture(t, `"dataKind": "changelog"`, changetest.Shape{Key: "id"}, streamTunings[0])
	r.send(change("c", 1, 1, `"bio": "good"`, `"notes": 5`))
	r.tap.Deliver(r.tap.Place(0, change("u", 2, 1, `"bio": `+unavailable, `"notes": `+unavailable), change("u", 2, 2, `"bio": `+unavailable)))
	r.replan(changeStream+`, "dataKind": "changelog", "shards": 1`, wholeTable.Schema())
	r.send(change("u", 3, 1, `"bio": `+unavailable, `"notes": 6`), change("u", 4, 1, `"bio": `+unavailable, `"notes": `+unavailable, `"n": 4`))
	r.want("id n bio notes", "1 4 good 6", "2 <nil> <nil> <nil>")
}

func TestARowStaysWithheldWhileItKeepsAValueThatARefusedChangeMayHaveHad(t *testing.T) {
	r := newStreamFixture(t, `"dataKind": "changelog"`, wholeTable, streamTunings[0])
	damaged := change("u", 2, 1, `"bio": "good too"`)
	damaged.Value = damaged.Value[:30]
	var withheld []int64
	for _, m := range []record.Message{change("c", 1, 1, `"bio": "good"`), damaged, change("u", 3, 1, `"bio": `+unavailable), change("u", 4, 1, `"bio": "good again"`)} {
		r.send(m)
		withheld = append(withheld, r.tap.Open[0].Progress().Withheld)
	}
	rig.Same(t, "withheld keys after each change", withheld, []int64{0, 1, 1, 0})
	r.send(damaged, change("t", 5, 0))
	r.want("id")
	rig.Same(t, "withheld keys after a truncate", r.tap.Open[0].Progress().Withheld, 0)
}
