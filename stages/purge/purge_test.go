package purge_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/sinks/erasure"
	"github.com/taplake/taplake/sinks/iceberg/sweep"
	"github.com/taplake/taplake/sinks/tables"
	"github.com/taplake/taplake/stages/check"
	"github.com/taplake/taplake/stages/merge"
	"github.com/taplake/taplake/stages/plan"
	"github.com/taplake/taplake/stages/purge"
	"github.com/taplake/taplake/test/rig"
	"github.com/taplake/taplake/test/rig/lakerig"
)

type fixture struct{ *lakerig.Rig }

// newFixture has a tap with the keys a, b and c, and two purgers that race.
func newFixture(t *testing.T) fixture {
	t.Parallel()
	f := fixture{lakerig.New(t)}
	f.Stages["purge"] = func(ctx context.Context) error {
		purge.Purger{Env: f.Env, Sweeper: sweep.Sweeper{DB: f.DB, Objects: f.Files, Log: zap.NewNop(), Grace: 300 * time.Millisecond}}.Run(ctx)
		return nil
	}
	f.Stages["rival"] = f.Stages["purge"]
	f.Start(plan.Name, check.Name, merge.Name)
	f.Apply("p", `{"slug": "p", "taps": [{"name": "t", "partitions": 1, "schema": {"type": "object", "required": ["id"],
		"properties": {"id": {"type": "string", "x-transformDedupKey": true}}}}]}`)
	f.Send("p.t", rig.Message(`{"id": "a"}`), rig.Message(`{"id": "b"}`), rig.Message(`{"id": "c"}`))
	return f
}

func (f fixture) erase(key string) string {
	found, err := erasure.Find(f.Context(), f.Lake, erasure.Request{TapID: f.Tap("p.t").ID, Keys: []string{key}})
	f.Must(err)
	id, err := erasure.Store(f.Context(), f.Lake, []*erasure.Findings{found}, func(control.Store, string) error { return nil })
	f.Must(err)
	f.Start(merge.Name, "purge", "rival") // a shard that opens looks for erasures
	return id
}

// await returns once an erasure waits for just one thing, or with no text once it is gone.
func (f fixture) await(id, text string) {
	f.Helper()
	var r purge.Report
	defer func() { f.Logf("the status is %+v", r) }()
	rig.Eventually(f, "the erasure waits only for "+text, func() bool {
		parts, err := f.DB.Erasures.Get(f.Context(), rig.Workspace, id)
		f.Must(err)
		r, err = purge.Status(f.Context(), f.Env, f.Lake, parts)
		f.Must(err)
		waiting := slices.DeleteFunc(r.Waiting, func(line string) bool { return strings.HasSuffix(line, "the database") })
		return text == "" && r.GoneAt > 0 || text != "" && r.GoneAt == 0 && len(waiting) == 1 && strings.Contains(waiting[0], text)
	})
}

func (f fixture) enable(enabled bool) {
	_, err := f.DB.ExecContext(f.Context(), `UPDATE taps SET enabled = $1`, enabled)
	f.Must(err)
	f.Env.Announce(f.Context(), "")
}

func TestAPurgeOfADisabledTapLosesNoRecordThatItHasYetToRead(t *testing.T) {
	f := newFixture(t)
	f.Stop(check.Name)
	f.enable(false)
	f.await(f.erase("a"), "")
	f.await(f.erase("b"), "") // nothing reads the first one's filler

	f.Produce("p.t", 0, rig.Message(`{"id": "d"}`))
	id := f.erase("c")
	f.await(id, "has records that the tap has not read")
	f.enable(true)
	f.Start(check.Name)
	f.await(id, "")
	tap := f.Tap("p.t")
	rig.SameLines(t, "the table", f.Lines(tap.Table("t"), "id"), "d")
	rig.SameLines(t, "quarantine", f.Lines(tap.Quarantine(), "reason"))
	spans, err := f.Bus.Offsets(t.Context(), tap.Topic)
	if err != nil || spans[0].Start != spans[0].End-1 || tap.Stopped != "" {
		t.Errorf("the topic has %v (%v), and the tap is stopped by %q", spans, err, tap.Stopped)
	}
}

func TestAStageThatIsDownHoldsUpOnlyItsOwnPart(t *testing.T) {
	f := newFixture(t)
	writer := tables.WriterID("derive", rig.Workspace)
	_, err := f.DB.Writers.Take(t.Context(), writer)
	f.Must(err)
	f.Must(f.DB.Taps.NoteError(t.Context(), f.Tap("p.t").ID, "the source refused /users/a"))
	id := f.erase("a")
	f.await(id, "derive has yet")
	rig.Eventually(t, "the error is cleared", func() bool { return f.Tap("p.t").LastError == "" })

	asked, err := f.DB.Purges.Asked(t.Context(), rig.Workspace)
	f.Must(err)
	f.Must(f.DB.Purges.Answer(t.Context(), asked[writer]))
	f.await(id, "")
}
