package publish

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"
)

const instant = "type: string, format: date-time"

func at(id string, t time.Time) string {
	return fmt.Sprintf(`{"id": %q, "at": %q}`, id, t.Format(time.RFC3339Nano))
}

func TestAMissingTimeRisesAndFalls(t *testing.T) {
	r := newFixture(t, "t: at: {"+instant+", x-semantic-role: event_time}")
	r.send("t", `{"id": "a"}`, `{"id": "b", "at": "soon"}`, at("c", r.now))
	r.fails("t.at missing_time 2", "t.at nulled:format 1")
	r.send("t", at("b", r.now), "a")
	r.fails()
}

func TestAFutureTimeFallsAsTimePasses(t *testing.T) {
	r := newFixture(t, "t: at: {"+instant+", x-semantic-role: event_time}")
	const day = 24 * time.Hour
	start := r.now
	r.send("t", at("a", start.Add(2*time.Second)), at("b", start.Add(time.Hour)), at("c", start.Add(400*day)), at("d", start.Add(400*day)), at("e", start))
	r.fails("t.at future_time 4")
	after := func(passed time.Duration, want ...string) {
		t.Helper()
		r.now = start.Add(passed)
		r.Must(r.work())
		r.fails(want...)
	}
	after(time.Second, "t.at future_time 4")
	after(3*time.Second, "t.at future_time 3")
	r.send("t", "a", "d") // only the second still counts
	r.fails("t.at future_time 2")
	r.stop()
	after(399*day, "t.at future_time 1")
	after(401 * day)
	r.send("t", "b", "c")
	r.fails()
}

func TestATimeOutOfRangeRisesAndFalls(t *testing.T) {
	r := newFixture(t, "t: at: {"+instant+", x-semantic-role: metadata_timestamp}")
	r.send("t", at("zero", time.Unix(0, 0)), at("first", time.Time{}), at("skewed", r.now.Add(time.Hour)), at("late", r.now.Add(48*time.Hour)), `{"id": "none"}`)
	r.fails("t.at time_out_of_range 3")
	r.now = r.now.Add(25 * time.Hour)
	r.send("t", at("zero", r.now), "first")
	r.fails()
}

func TestARepeatedBusinessKeyCountsEveryRowThatSharesIt(t *testing.T) {
	r := newFixture(t, "t: code: {type: integer, x-semantic-role: business_key}")
	r.send("t", `{"id": "a", "code": 1}`, `{"id": "b", "code": 1}`, `{"id": "c", "code": 1}`, `{"id": "d", "code": 2}`, `{"id": "e"}`, `{"id": "f"}`)
	r.fails("t.code repeated_business_key 3")
	r.send("t", `{"id": "a", "code": 2}`)
	r.fails("t.code repeated_business_key 4")
	r.send("t", "b", "d")
	r.fails()
}

func TestEachEndIsHeldAgainstItsOwnStart(t *testing.T) {
	const from, to = "x-semantic-role: effective_from}", "x-semantic-role: effective_to}"
	r := newFixture(t, "t: paid_from: {"+instant+", "+from+", paid_to: {type: string, format: date, "+to+
		", trial_from: {type: integer, "+from+", trial_to: {type: number, "+to)
	r.send("t", `{"id": "a", "paid_from": "2026-03-02T10:00:00Z", "paid_to": "2026-03-01", "trial_from": 9, "trial_to": 10}`,
		`{"id": "b", "paid_from": "2026-03-02T10:00:00Z", "paid_to": "2026-03-02", "trial_from": 10, "trial_to": 9.5}`, `{"id": "c", "trial_to": -1}`)
	r.fails("t.paid_to ends_before_start 1", "t.trial_to ends_before_start 1")
	r.send("t", `{"id": "a"}`, "b")
	r.fails()
}

func TestAForeignKeyDanglesWhileItsTargetIsAway(t *testing.T) {
	r := newFixture(t, "users: email: {type: string}", `t: by: {type: integer, x-transformForeignKey: {tap: users}},
		mail: {type: string, x-transformForeignKey: {tap: users, idField: email}}, above: {type: string, x-transformForeignKey: {tap: t}}`)
	r.send("t", `{"id": "a", "by": 7, "mail": "x@example.com", "above": "b"}`, `{"id": "b", "by": 7, "above": "b"}`)
	r.fails("t.by dangling_foreign_key 2", "t.mail dangling_foreign_key 1")
	r.send("users", `{"id": "7", "email": "x@example.com"}`)
	r.fails()
	r.send("users", `{"id": "7", "email": "y@example.com"}`)
	r.fails("t.mail dangling_foreign_key 1")
	r.send("users", "7")
	r.send("t", "b")
	r.fails("t.by dangling_foreign_key 1", "t.mail dangling_foreign_key 1", "t.above dangling_foreign_key 1")
}

func TestNulledValuesAreCountedByColumnAndKeyword(t *testing.T) {
	r := newFixture(t, `t: n: {type: integer, minimum: 0}, tags: {type: array, items: {type: string}},
		who: {type: object, properties: {name: {type: string}, age: {type: integer}}},
		lines: {type: array, items: {type: object, properties: {n: {type: integer}}}}`)
	r.send("t", `{"id": "a", "n": -1, "tags": [1, 2], "who": {"age": "old"}, "lines": [{"n": "x"}, {"n": 1}, {"n": "y"}, 3]}`, `{"id": "b", "n": "x", "who": 1}`)
	r.fails("t.n nulled:minimum 1", "t.n nulled:type 1", "t.tags nulled:type 1", "t.who__age nulled:type 1", "t. nulled:type 1",
		"t__lines.n nulled:type 2", "t__lines. nulled:type 1")
	r.send("t", `{"id": "a", "lines": [{"n": "x"}]}`, "b")
	r.fails("t__lines.n nulled:type 1")
	r.send("t", `{"id": "a"}`)
	r.fails()
}

func TestARoleInsideAStructIsRead(t *testing.T) {
	field := "code: {type: string, x-semantic-role: business_key}"
	for _, name := range []string{"d", "c", "b", "a"} {
		field = name + ": {type: object, properties: {other: {type: string}, " + field + "}}"
	}
	r := newFixture(t, "t: "+field)
	const record = `{"id": "%s", "a": {"b": {"c": {"d": {"code": "x"}}}}}`
	r.send("t", fmt.Sprintf(record, "a"), fmt.Sprintf(record, "b"), `{"id": "c"}`)
	r.fails("t.a__b__c__d.code repeated_business_key 2")
}

func TestEventsOfOneKeyAllCountUntilItIsDeleted(t *testing.T) {
	r := newFixture(t, "t: at: {"+instant+", x-semantic-role: event_time} | dataKind: event, deletionSemantics: tombstone")
	r.send("t", `{"id": "a"}`, `{"id": "a"}`)
	r.send("t", `{"id": "a"}`, `{"id": "b"}`)
	r.fails("t.at missing_time 4")
	r.send("t", "a")
	r.fails("t.at missing_time 1")
}

func TestANewRoleCountsTheRowsThatWereThere(t *testing.T) {
	r := newFixture(t, "t: code: {type: string}")
	r.send("t", `{"id": "a", "code": "x"}`, `{"id": "b", "code": "x"}`)
	r.apply("t: code: {type: string, x-semantic-role: business_key}")
	r.Must(r.work())
	r.fails("t.code repeated_business_key 2")
	r.apply("t: code: {type: string}")
	r.Must(r.work())
	r.fails()
}

// model is random rows with a code each, and what publish must say of them.
type model struct {
	*rand.Rand
	codes map[string]int
	users map[int]bool
}

var modelTaps = []string{"users:", `t: code: {type: integer, x-semantic-role: business_key, x-transformForeignKey: {tap: users}},
	body: {type: string, x-transformEmbed: true} | partitionBy: {field: code, buckets: 2}`}

func (m *model) change(r *fixture, count, among int) {
	for range count {
		key, code := fmt.Sprint("k", m.IntN(among)), m.IntN(among)
		switch m.IntN(8) {
		case 0:
			r.Put("p.t", key, nil)
			delete(m.codes, key)
		case 1:
			r.Put("p.users", fmt.Sprint(code), nil)
			delete(m.users, code)
		case 2, 3:
			r.Put("p.users", "", fmt.Appendf(nil, `{"id": "%d"}`, code))
			m.users[code] = true
		default:
			r.Put("p.t", "", fmt.Appendf(nil, `{"id": %q, "code": %d, "body": "w%d"}`, key, code, code%100))
			m.codes[key] = code
		}
	}
	r.Commit()
}

func (m *model) compare(r *fixture) {
	r.Helper()
	rows, repeated, dangling := map[int]int{}, 0, 0
	var hits, failing []string
	for key, code := range m.codes {
		if rows[code]++; code%100 == 3 {
			hits = append(hits, "t/"+key)
		}
	}
	for code, n := range rows {
		if n > 1 {
			repeated += n
		}
		if !m.users[code] {
			dangling += n
		}
	}
	for _, line := range []string{fmt.Sprint("t.code repeated_business_key ", repeated), fmt.Sprint("t.code dangling_foreign_key ", dangling)} {
		if !strings.HasSuffix(line, " 0") {
			failing = append(failing, line)
		}
	}
	r.fails(failing...)
	r.finds("w3", hits...)
	r.finds(ask+"where is w3?", hits...)
}

func newModel() *model { return &model{rand.New(rand.NewPCG(1, 2)), map[string]int{}, map[int]bool{}} }

func TestRestartsAndLittleMemoryChangeNoCountOrHit(t *testing.T) {
	r, m := newFixture(t, modelTaps...), newModel()
	r.memory = 64 << 10
	m.change(r, 12_000, 20_000)
	for round := range 6 {
		m.change(r, 300, 20_000)
		m.change(r, 300, 200)
		if round%2 == 1 {
			r.stop()
		}
		r.Must(r.work())
		m.compare(r)
	}
}
