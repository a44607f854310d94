package purge_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/data/record"
	"github.com/taplake/taplake/sinks/erasure"
	"github.com/taplake/taplake/sinks/iceberg/sweep"
	"github.com/taplake/taplake/sinks/keyindex"
	"github.com/taplake/taplake/sinks/shard"
	"github.com/taplake/taplake/sinks/tables"
	"github.com/taplake/taplake/stages/check"
	"github.com/taplake/taplake/stages/merge"
	"github.com/taplake/taplake/stages/plan"
	"github.com/taplake/taplake/stages/purge"
	"github.com/taplake/taplake/stages/rebuild"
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
	defer f.Start(merge.Name, "purge", "rival") // a shard that opens looks for erasures
	return f.store(key)
}

func (f fixture) store(key string) string {
	found, err := erasure.Find(f.Context(), f.Lake, erasure.Request{TapID: f.Tap("p.t").ID, Keys: []string{key}})
	f.Must(err)
	id, err := erasure.Store(f.Context(), f.Lake, []*erasure.Findings{found}, func(control.Store, string) error { return nil })
	f.Must(err)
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

// eraseInShard does the part of the tap's only shard, and copies no file. Merge must be stopped.
func (f fixture) eraseInShard() {
	indexes := keyindex.NewPool(f.TempDir(), 1<<20)
	defer indexes.Close()
	s, err := shard.Open(f.Context(), shard.Config{Lake: f.Lake, Indexes: indexes, Tap: f.Tap("p.t")})
	f.Must(err)
	f.Must(s.Erase(f.Context()))
	f.Must(s.Commit(f.Context()))
	f.Must(s.Close())
}

func (f fixture) startRebuild() {
	_, err := rebuild.Replay(f.Context(), f.Env, f.Tap("p.t").ID)
	f.Must(err)
	f.Start(rebuild.Name)
}

func (f fixture) awaitSwap() {
	rig.Eventually(f, "the rebuild has swapped", func() bool { return f.Tap("p.t").Generation > 1 })
}

func TestATapThatDoesNotRunCopiesTheFilesThatARebuildHasLeftIt(t *testing.T) {
	f := newFixture(t)
	f.Stop(check.Name, merge.Name)
	f.enable(false)
	id := f.store("a")
	f.eraseInShard()
	f.startRebuild()
	f.awaitSwap()
	f.Start(merge.Name, "purge")
	f.await(id, "")
	rig.SameLines(t, "raw", f.Lines(f.Tap("p.t").Raw(), "merge_key"), "b", "c")
}

func TestARebuildStartsOverIfAShardRecoversAndErases(t *testing.T) {
	f := newFixture(t)
	f.Send("p.t", rig.Message(`{"s": ?, "id": "a"}`))
	f.Stop(merge.Name)
	f.store("a")
	f.Must(f.DB.Erasures.NoteFailure(t.Context(), f.Tap("p.t").ID, "the store did not answer"))
	reading, goOn := make(chan struct{}), make(chan struct{})
	var once sync.Once
	f.Files.SetRule(func(c rig.Call) rig.Fault {
		if c.Op == rig.Put && strings.Contains(c.Location, ".g2.s0") {
			once.Do(func() { close(reading) })
			<-goOn
		}
		return rig.None
	})
	f.startRebuild()
	<-reading
	f.eraseInShard()
	close(goOn)
	f.Start(merge.Name)
	f.awaitSwap()
	tap := f.Tap("p.t")
	rig.Same(t, "the generation", tap.Generation, 3)
	rig.SameLines(t, "the table", f.Lines(tap.Table("t"), "id"), "b", "c")
	rig.SameLines(t, "quarantine", f.Lines(tap.Quarantine(), "reason"))
}

func TestTheStatusNamesAnUndoThatStillHasHashesOfKeys(t *testing.T) {
	f := newFixture(t)
	undo := control.Undo{ID: "u1", TapID: f.Tap("p.t").ID, Waiting: true, Selector: control.Selector{Keys: 1, Digests: [][]byte{{1}}}}
	parts, err := f.DB.Erasures.Get(t.Context(), rig.Workspace, f.store("a"))
	f.Must(err)
	for _, undo.Waiting = range []bool{true, false} {
		f.Must(f.DB.Undos.Save(t.Context(), &undo))
		r, err := purge.Status(t.Context(), f.Env, f.Lake, parts)
		f.Must(err)
		rig.Same(t, "whether it is named", strings.Contains(strings.Join(r.BeyondReach, " "), "undo u1"), undo.Waiting)
	}
}

func TestKeylessMessagesAreFoundWithOrWithoutQuarantine(t *testing.T) {
	f := newFixture(t)
	var messages []record.Message
	for i := range 600 { // so that the reading of raw has rows to pass over
		messages = append(messages, rig.Message(fmt.Sprintf(`{"id": "other %d"}`, i), "h=1"))
	}
	messages[10] = rig.Message(`{"id": "quokka", `)
	messages[300] = rig.Message("{\"s\": \xff, \"id\": \"qu\u00f6kka\"}")
	messages[301] = record.Message{Key: []byte("wombat"), Value: []byte(`{}`)}
	messages[599] = record.Message{Key: []byte("quokka"), Value: []byte(`{"id": "somebody else", `)}
	f.Send("p.t", messages...)
	tap := f.Tap("p.t")
	expectFound := func() {
		found, err := erasure.Find(f.Context(), f.Lake, erasure.Request{TapID: tap.ID, Keys: []string{"quokka", "qu\u00f6kka", "wombat", "nobody"}})
		f.Must(err)
		rig.Same(t, "the messages, and the keys that none has", []any{found.Messages, found.Unmatched}, []any{int64(3), []int{3}})
	}
	expectFound()
	files, err := f.Table(tap.Quarantine()).Plan(t.Context())
	f.Must(err)
	f.Must(f.Files.Delete(t.Context(), files[0].Location))
	expectFound()
}
