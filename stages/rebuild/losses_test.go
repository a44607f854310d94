package rebuild_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/stages/rebuild"
	"github.com/taplake/taplake/test/rig"
)

func (r *fixture) halts(want ...string) control.Rebuild {
	r.Helper()
	halted := r.reach(r.approveAs("c.t", false), control.Halted)
	r.loses(halted, want...)
	return halted
}

func (r *fixture) loses(rebuilt control.Rebuild, want ...string) {
	r.Helper()
	var got []string
	for _, loss := range rebuilt.Outcome.Losses {
		got = append(got, loss.String())
	}
	rig.SameLines(r, "the losses", got, want...)
}

// withFields is a plugin whose tap has the key id and these fields.
func withFields(idType, fields string) string {
	return fmt.Sprintf(`{"slug": "p", "taps": [{"name": "t", "schema": {"type": "object", "required": ["id"],
		"properties": {"id": {"type": %q, "x-transformDedupKey": true}, %s}}}]}`, idType, fields)
}

func TestLossesAreCountedByTableAndColumn(t *testing.T) {
	const kids = `"kids": {"type": "array", "items": {"type": "object", "properties": {"k": {"type": "%s"}}}}`
	intKids := fmt.Sprintf(kids, "integer")
	for name, c := range map[string]struct {
		before, after string
		records, want []string
	}{
		"rows that are let in hide none that are lost": {
			withFields("integer", intKids), withFields("string", intKids),
			[]string{`{"id": 1, "kids": [{"k": 1}, {"k": 2}]}`, `{"id": 2}`, `{"id": "a", "kids": [{}, {}]}`, `{"id": "b"}`},
			[]string{"t: 2 of 2 rows", "t__kids: 2 of 2 rows"},
		},
		"values that are let in hide none that are lost": {
			withFields("string", `"n": {"type": "integer"}`), withFields("string", `"n": {"type": "string"}`),
			[]string{`{"id": "a", "n": 1}`, `{"id": "b", "n": "one"}`, `{"id": "c"}`}, []string{"t.n: 1 of 1 values"},
		},
		"a child's column": {
			withFields("string", intKids), withFields("string", fmt.Sprintf(kids, "boolean")),
			[]string{`{"id": "a", "kids": [{"k": 1}, {"k": true}, {"k": 2}]}`}, []string{"t__kids.k: 2 of 2 values"},
		},
		"the elements of a list": {
			withFields("string", `"l": {"type": "array", "items": {"type": "number"}}`), withFields("string", `"l": {"type": "array", "items": {"type": "integer"}}`),
			[]string{`{"id": "a", "l": [1, 2.5, 3]}`}, []string{"t.l[]: 1 of 3 values"},
		},
		"a scalar that becomes an object": {
			withFields("string", `"o": {"type": "string"}`), withFields("string", `"o": {"type": "object", "properties": {"x": {"type": "string"}}}`),
			[]string{`{"id": "a", "o": "text"}`}, []string{"t.o: 1 of 1 values"},
		},
		"a list that becomes a table": {
			withFields("string", `"kids": {"type": "array", "items": {"type": "string"}}`), withFields("string", intKids),
			[]string{`{"id": "a", "kids": ["x", "y"]}`}, []string{"t.kids[]: 2 of 2 values"},
		},
		"a table that becomes a list, while no column that keeps its name changes": {
			withFields("string", intKids), withFields("string", `"kids": {"type": "array", "items": {"type": "string"}}`),
			[]string{`{"id": "a", "kids": [{"k": 1}, {"k": 2}]}`}, []string{"t__kids: 2 of 2 rows"},
		},
		"JSON that becomes a table": {
			withFields("string", `"kids": {"type": "array", "x-json": true}`), withFields("string", intKids),
			[]string{`{"id": "a", "kids": [{"k": 1}]}`, `{"id": "b", "kids": []}`}, nil,
		},
		"a table that becomes JSON, and a field that is removed": {
			withFields("string", intKids+`, "gone": {"type": "string"}`), withFields("string", `"kids": {"type": "array", "x-json": true}`),
			[]string{`{"id": "a", "gone": "x", "kids": [{"k": 1}, {"k": 2}]}`}, nil,
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newFixture(t)
			r.Start(rebuild.Name)
			r.Apply("c", c.before)
			r.Send("c.t", lines(c.records...)...)
			r.Apply("c", c.after)
			if c.want != nil {
				r.halts(c.want...)
			}
			r.loses(r.reach(r.approveAs("c.t", c.want != nil), control.Cleaned), c.want...)
		})
	}
}

func numbered(count int, format string) (texts []string) {
	for i := range count {
		texts = append(texts, fmt.Sprintf(format, i))
	}
	return texts
}

func TestATenthMayBeLostAndNoMore(t *testing.T) {
	r := running(t, plain, append(numbered(9, `{"id": "i%d", "code": "c%[1]d"}`), `{"id": "same", "code": "c0"}`)...)
	r.apply("c.t", byCode)
	r.loses(r.reach(r.approveAs("c.t", false), control.Cleaned), "t: 1 of 10 rows")

	r.Send("c.t", lines(`{"code": "x"}`, `{"code": "y"}`)...)
	r.apply("c.t", plain)
	r.halts("t: 2 of 11 rows")
}

func TestALargeTableThatHaltsLetsRecordsAndTheWatermarkGoOn(t *testing.T) {
	r := running(t, plain, `{"id": "first"}`)
	for part := range slices.Chunk(numbered(60_000, `{"id": "i%d", "n": 1}`), 10_000) {
		r.Send("c.t", lines(part...)...)
	}
	r.apply("c.t", asText)
	r.halts("t.n: 60000 of 60000 values")
	r.Send("c.t", lines(`{"id": "last"}`)...)
	rig.SameLines(t, "rows after the watermark", r.after(r.clock().CompleteUntil, "t", "id"))
}

func TestRowsThatAShardIsAheadWithAreComparedToo(t *testing.T) {
	sharded := func(s *shape) { s.shards = 2 }
	r := running(t, plain.with(sharded), `{"id": "first"}`)
	stuck := control.ShardWriter(r.Tap("c.t").ID, 1, 1)
	r.Files.SetRule(func(call rig.Call) rig.Fault {
		if call.Op == rig.Put && strings.Contains(call.Location, stuck) {
			return rig.Before
		}
		return rig.None
	})
	for part := range slices.Chunk(numbered(104_000, `{"id": "i%d", "n": 1}`), 8_000) {
		r.Produce("c.t", 0, lines(part...)...)
	}
	rig.Eventually(t, "one shard commits", func() bool {
		shards, err := r.DB.Progress.Get(t.Context(), r.Tap("c.t"))
		return err == nil && shards[0].Offsets[0] > 104_000
	})
	r.apply("c.t", asText.with(sharded))
	if lost := r.reach(r.approveAs("c.t", false), control.Halted).Outcome.Losses; len(lost) != 1 || lost[0].Lost < 50_000 {
		t.Errorf("it would lose %v", lost)
	}
}

func TestAHaltedRebuildWaitsWhileTheOldTablesServe(t *testing.T) {
	r := running(t, plain, `{"id": "a", "n": 1}`)
	r.Must(r.DB.Workspaces.Set(t.Context(), control.Workspace{Name: rig.Workspace, RebuildApproval: control.ApproveAutomatically}))
	r.apply("c.t", asText)
	halted := r.reach(r.rebuilds("c.t")[0].ID, control.Halted)
	r.Send("c.t", lines(`{"id": "b", "n": 2}`)...)
	r.apply("c.t", asText)
	r.states(control.Halted)
	r.halts("t.n: 2 of 2 values")
	r.want("c.t", "id n", "a 1", "b 2")

	r.replay("c.t") // which throws the halted one's tables away
	r.reach(r.approve("c.t"), control.Cleaned)
	r.want("c.t", "id n", "a <nil>", "b <nil>")
	rig.Same(t, "the first rebuild", r.rebuilds("c.t")[0].ID, halted.ID)
}

func TestAHaltedRebuildGivesWayToALaterChange(t *testing.T) {
	r := running(t, plain, `{"id": "a", "n": 1}`)
	r.apply("c.t", asText)
	r.halts("t.n: 1 of 1 values")
	r.apply("c.t", asText.with(func(s *shape) { s.codeRule = `"maxLength": 1` }))
	r.states(control.Superseded, control.PendingApproval)
	r.halts("t.n: 1 of 1 values")
	r.apply("c.t", plain)
	r.states(control.Superseded, control.Superseded)
}

func TestARebuildMendsATableThatHasLostAFile(t *testing.T) {
	r := running(t, plain, `{"id": "a"}`)
	files, err := r.Table(r.Tap("c.t").Table("t")).Plan(t.Context())
	r.Must(err)
	r.Must(r.Files.Delete(t.Context(), files[0].Location))
	_, err = rebuild.Request(t.Context(), r.Env, r.Tap("c.t").ID)
	r.Must(err)
	r.reach(r.approveAs("c.t", false), control.Cleaned)
	r.want("c.t", "id", "a")
}
