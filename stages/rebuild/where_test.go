package rebuild_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/data/record"
	"github.com/taplake/taplake/pipeline/kafka/bus"
	"github.com/taplake/taplake/pipeline/spec/document"
	"github.com/taplake/taplake/stages/check"
	"github.com/taplake/taplake/stages/merge"
	"github.com/taplake/taplake/stages/plan"
	"github.com/taplake/taplake/stages/rebuild"
	"github.com/taplake/taplake/test/rig"
	"github.com/taplake/taplake/test/rig/lakerig"
)

// ticket is one message of a topic that several taps split. One without a state is a tombstone.
type ticket struct {
	id, state         string
	v                 int
	partition, offset int
	// wanted says that the tap called active took its state when it was sent.
	wanted bool
}

// desk is such a topic, and its taps. Active goes by a field and an ordering value. Closed goes by a header, and has
// its key and its ordering from the message. Log appends.
type desk struct {
	*fixture
	name   string
	rng    *rand.Rand
	sent   []ticket
	ends   [2]int
	repeat int // the first of sent that a producer may send again

	active []string
	shards int
	placed bool // active has a column for the offset
}

func (d *desk) plugin() string {
	var place string
	if d.placed {
		place = `, at: {type: object, properties: {offset: {type: integer, x-fromMessage: offset}}}`
	}
	return fmt.Sprintf(`
slug: p
taps:
  - name: active
    shards: %[2]d
    raw: {keep: 1h}
    source: {topic: %[1]s, where: {field: state, in: [%[3]s]}}
    schema: {required: [id], properties: {id: {type: string}, state: {type: string}, v: {type: integer, x-transformOrdering: true}%[4]s}}
  - name: closed
    shards: 2
    source: {topic: %[1]s, where: {header: state, equals: closed}}
    schema:
      required: [ticket]
      properties:
        ticket: {type: string, x-transformDedupKey: true, x-fromMessage: key}
        partition: {type: integer, x-fromMessage: partition}
        place: {type: integer, x-transformOrdering: true, x-fromMessage: offset}
        sent: {type: string, format: date-time, x-fromMessage: timestamp}
  - name: log
    dataKind: event
    source: {topic: %[1]s, where: {field: state, equals: new}}
    schema: {required: [id], properties: {id: {type: string, x-transformDedupKey: true}, v: {type: integer}}}
`, d.name, d.shards, strings.Join(d.active, ", "), place)
}

func (d *desk) send(count int) {
	var messages [2][]record.Message
	for range count {
		n := d.rng.IntN(30)
		t := ticket{id: fmt.Sprint("t", n), state: []string{"new", "open", "closed", "spam"}[d.rng.IntN(4)], v: len(d.sent), partition: n % 2}
		if dice := d.rng.IntN(10); dice == 0 {
			t.state = ""
		} else if dice < 3 && len(d.sent) > d.repeat {
			t = d.sent[d.repeat+d.rng.IntN(len(d.sent)-d.repeat)]
		}
		t.offset, t.wanted = d.ends[t.partition], slices.Contains(d.active, t.state)
		var m record.Message
		if t.state != "" { // The padding makes batches whose values go into raw as one page.
			m = rig.Message(fmt.Sprintf(`{"id": %q, "state": %q, "v": %d, "pad": "%3000d"}`, t.id, t.state, t.v, t.v), "state="+t.state)
		}
		m.Key = []byte(t.id)
		d.sent, messages[t.partition] = append(d.sent, t), append(messages[t.partition], m)
		d.ends[t.partition]++
	}
	for partition := range messages {
		d.Must(d.Bus.Produce(d.Context(), d.name, partition, messages[partition]...))
	}
}

// verify holds the tables to a model that remembers every key, which no tap does.
func (d *desk) verify(after string) {
	d.Helper()
	newest, last := map[string]ticket{}, map[string]ticket{}
	var active, closed, log []string
	for _, t := range d.sent {
		if last[t.id] = t; t.state == "new" {
			log = append(log, lakerig.Line(t.id, t.v))
		}
		if t.state == "" {
			t.v = newest[t.id].v
		}
		if t.v >= newest[t.id].v {
			newest[t.id] = t
		}
	}
	columns := []string{"id", "state", "v"}
	if d.placed {
		columns = append(columns, "at__offset")
	}
	for id, t := range newest {
		if t.wanted && slices.Contains(d.active, t.state) {
			active = append(active, lakerig.Line([]any{id, t.state, t.v, t.offset}[:len(columns)]...))
		}
		if t = last[id]; t.state == "closed" {
			closed = append(closed, lakerig.Line(id, t.partition, t.offset))
		}
	}
	for _, want := range []struct {
		tap            string
		columns, lines []string
		foreign        string
	}{
		{"active", columns, active, `"closed"`},
		{"closed", []string{"ticket", "partition", "place"}, closed, `"open"`},
		{"log", []string{"id", "v"}, log, `"open"`},
	} {
		d.Settle(d.name + "." + want.tap)
		tap := d.Tap(d.name + "." + want.tap)
		slices.Sort(want.lines)
		rig.SameLines(d, want.tap+" after "+after, d.Lines(tap.Table(want.tap), want.columns...), want.lines...)
		rig.SameLines(d, "the quarantine of "+want.tap, d.Lines(tap.Quarantine(), "reason"))
		for _, line := range d.Lines(tap.Raw(), "partition", "offset", "value") {
			var partition, offset int
			_, _ = fmt.Sscan(line, &partition, &offset)
			t := d.sent[slices.IndexFunc(d.sent, func(t ticket) bool { return t.partition == partition && t.offset == offset })]
			if strings.Contains(line, want.foreign) || strings.Contains(line, "{") && !strings.Contains(line, fmt.Sprintf(`"v": %d,`, t.v)) {
				d.Fatalf("after %s, the raw table of %s has %.80s for %+v", after, want.tap, line, t)
			}
		}
	}
}

// swap waits for the tap's latest rebuild.
func (d *desk) swap(tap string, from control.Tap) {
	rig.Eventually(d, "the rebuild swaps", func() bool { return d.Tap(tap).Generation > from.Generation })
}

func TestTapsThatSplitATopicEqualAModel(t *testing.T) {
	r := newFixture(t)
	r.Start(rebuild.Name)
	for seed := range max(seedCount()/6, 1) {
		d := &desk{fixture: r, name: fmt.Sprint("desk", seed), rng: rand.New(rand.NewPCG(seed, 3)), active: []string{"new", "open"}, shards: 1}
		r.Must(r.Bus.EnsureTopics(t.Context(), bus.TopicSpec{Name: d.name, Partitions: 2}))
		d.send(200)
		r.applyYAML(d.name, d.plugin())
		d.verify("the first messages")
		active, closed := d.name+".active", d.name+".closed"
		change := func(edit func()) {
			before := r.Tap(active)
			edit()
			r.applyYAML(d.name, d.plugin())
			r.approve(active)
			d.swap(active, before)
		}
		steps := []struct {
			name string
			do   func()
		}{
			{"restarts", func() { r.Start(check.Name); d.send(40); r.Start(merge.Name) }},
			{"a rewind", func() { r.Must(r.Env.AskForRewind(t.Context(), r.Tap(closed))) }},
			{"a rebuild", func() {
				before, times := r.Tap(closed), r.Lines(r.Tap(closed).Table("closed"), "place", "partition", "sent")
				_, err := rebuild.Request(t.Context(), r.Env, before.ID)
				r.Must(err)
				r.approve(closed)
				d.swap(closed, before)
				rig.SameLines(t, "the times", r.Lines(r.Tap(closed).Table("closed"), "place", "partition", "sent"), times...)
			}},
			{"retention", func() {
				if r.retain(active, soon()); r.dropped(active).Messages == 0 {
					t.Error("nothing was dropped")
				}
				r.rebuildsAlike(active)
			}},
			{"more shards", func() { change(func() { d.shards = 3; d.send(40) }) }},
			{"a backfill", func() {
				before := r.Tap(active)
				d.placed = true
				r.applyYAML(d.name, d.plugin())
				r.Must(plan.Backfill(t.Context(), r.Env, before.ID))
				d.send(40)
				d.swap(active, before)
			}},
			{"a narrower and then a wider filter", func() {
				change(func() { d.active = []string{"open"} })
				d.verify("a narrower filter")
				d.send(25)
				d.verify("messages under it")
				change(func() { d.active, d.repeat = []string{"new", "open"}, len(d.sent) })
			}},
		}
		for _, i := range d.rng.Perm(len(steps)) {
			steps[i].do()
			d.verify(steps[i].name)
			d.send(60)
			d.verify("messages since " + steps[i].name)
		}
	}
}

func (r *fixture) applyYAML(connection, plugin string) {
	r.Helper()
	parsed, err := document.Parse([]byte(plugin), document.Place{})
	r.Must(err)
	r.Apply(connection, string(parsed.JSON()))
}

// split applies one tap that reads the topic of its connection's name.
func (r *fixture) split(name, where, declarations string) {
	r.Must(r.Bus.EnsureTopics(r.Context(), bus.TopicSpec{Name: name, Partitions: 1}))
	r.applyYAML(name, fmt.Sprintf("{slug: p, taps: [{name: t, source: {topic: %s, %s}, %s}]}", name, where, declarations))
}

func keyed(key, value string) record.Message {
	m := record.Message{Key: []byte(key)}
	if value != "" {
		m.Value = []byte(value)
	}
	return m
}

func TestARowThatStoppedMatchingStaysGoneUnderAnotherKey(t *testing.T) {
	r := newFixture(t)
	r.Start(rebuild.Name)
	const where = "where: {field: type, equals: x}"
	schema := func(key string) string {
		return `deletionSemantics: undetectable, schema: {properties: {id: {type: string}, ` + key + `, v: {type: integer, x-transformOrdering: true}}}`
	}
	r.split("rekeyed", where, schema("code: {type: string}"))
	r.Send("rekeyed.t",
		keyed("A", `{"id": "a", "type": "x", "v": 1}`), keyed("B", `{"id": "b", "type": "x", "v": 5}`), keyed("C", `{"id": "c", "type": "x", "v": 1}`),
		keyed("A", `{"id": "a", "type": "y", "v": 2}`), keyed("A", `{"id": "a", "type": "y", "v": 4}`), keyed("A", `{"id": "a", "type": "x", "v": 3}`),
		keyed("B", `{"id": "b", "type": "y", "v": 4}`), keyed("B", `{"id": "b", "type": "y"}`), keyed("D", `{"id": "d", "type": "y", "v": 1}`),
		keyed("c", ""), keyed("d", ""), keyed("E", `{"id": `))
	check := func() {
		t.Helper()
		r.want("rekeyed.t", "id v", "b 5", "c 1")
		tap := r.Tap("rekeyed.t")
		rig.SameLines(t, "quarantine", r.Lines(tap.Quarantine(), "reason", "source_offset"), "malformed 11", "unexpected_tombstone 9")
		rig.SameLines(t, "raw", r.Lines(tap.Raw(), "offset", "key"), "0 A", "1 B", "11 E", "2 C", "3 <nil>", "4 <nil>", "5 A", "6 <nil>", "9 <nil>")
	}
	check()
	_, err := rebuild.Replay(t.Context(), r.Env, r.Tap("rekeyed.t").ID)
	r.Must(err)
	rig.Eventually(t, "the replay swaps", func() bool { return r.Tap("rekeyed.t").Generation == 2 })
	check()
	r.split("rekeyed", where, schema("code: {type: string, x-fromMessage: key, x-transformDedupKey: true}"))
	r.approve("rekeyed.t")
	rig.Eventually(t, "the new key serves", func() bool { return r.Tap("rekeyed.t").Generation == 3 })
	r.want("rekeyed.t", "code id v", "B b 5", "C c 1")
}

func TestAChangeStreamIsSplitToo(t *testing.T) {
	r := newFixture(t)
	r.Start(rebuild.Name)
	r.split("cdc", "envelope: debezium, where: {field: doc.type, equals: x}", `shards: 2, schema: {required: [id], properties: {id: {type: integer}, n: {type: integer}, doc: {}}}`)
	const x, y, unchanged = `{"type": "x"}`, `{"type": "y"}`, `"__debezium_unavailable_value"`
	change := func(op string, lsn, id int, doc string) record.Message {
		image := map[bool]string{false: "after", true: "before"}[op == "d"]
		return keyed(fmt.Sprintf(`{"id": %d}`, id), fmt.Sprintf(`{"op": %q, "source": {"lsn": %d}, %q: {"id": %d, "n": %[2]d, "doc": %[5]s}}`, op, lsn, image, id, doc))
	}
	r.Send("cdc.t", change("c", 1, 1, x), change("c", 2, 2, x), change("c", 3, 3, x), change("c", 4, 4, y),
		change("u", 5, 1, unchanged), change("u", 6, 4, unchanged), change("u", 7, 2, unchanged), change("u", 8, 2, y), change("u", 9, 2, unchanged),
		change("d", 10, 3, `""`), change("c", 2, 2, x))
	r.want("cdc.t", "id n doc", `1 5 {"type": "x"}`)
	rig.SameLines(t, "raw", r.Lines(r.Tap("cdc.t").Raw(), "offset"), "0", "1", "10", "2", "4", "6", "7", "9")
	_, err := rebuild.Request(t.Context(), r.Env, r.Tap("cdc.t").ID)
	r.Must(err)
	r.approve("cdc.t")
	rig.Eventually(t, "the rebuild swaps", func() bool { return r.Tap("cdc.t").Generation == 2 })
	r.want("cdc.t", "id n doc", `1 5 {"type": "x"}`)
}

func TestATapTakesUpASharedTopicOnlyWithItsFilter(t *testing.T) {
	r := newFixture(t)
	r.Start(rebuild.Name)
	const schema = "schema: {properties: {id: {type: string}}}"
	r.applyYAML("moved", "{slug: p, taps: [{name: t, "+schema+"}]}")
	r.Send("moved.t", rig.Message(`{"id": "own"}`))
	r.split("moved", "where: {field: type, equals: x}", schema)
	r.Must(r.Bus.Produce(t.Context(), "moved", 0, rig.Message(`{"id": "a", "type": "x"}`), rig.Message(`{"id": "b", "type": "y"}`)))
	if r.Tap("moved.t").Attached {
		t.Fatal("the tap has moved before its filter serves")
	}
	r.approve("moved.t")
	rig.Eventually(t, "the tap moves", func() bool { return r.Tap("moved.t").Attached })
	r.Settle("moved.t")
	r.want("moved.t", "id", "a", "own")
}
