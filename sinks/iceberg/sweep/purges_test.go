package sweep

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/sinks/iceberg"
	"github.com/taplake/taplake/test/rig"
	"github.com/taplake/taplake/test/rig/lakerig"
)

// purge has the tap's tables wait only for the sweep, and returns a way to read how they stand.
func (f *fixture) purge() func() control.Purge {
	f.Must(f.DB.Purges.Start(f.Context(), "e", tap))
	dead := control.Purge{ErasureID: "e", TapID: tap.ID, Part: control.PurgeTables, DeadAt: f.now.UnixMilli()}
	f.Must(f.DB.Purges.Save(f.Context(), dead, f.now))
	return func() control.Purge {
		all, err := f.DB.Purges.Of(f.Context(), "e")
		f.Must(err)
		return all[2]
	}
}

func (f *fixture) purgeRow(w *lakerig.Writer, serial iceberg.Serial) {
	w.Table.Replace(serial, 1)
	w.PurgeDead()
	f.Must(w.FinishPurge(f.Context(), func(ctx context.Context) error { return w.Commit(ctx, iceberg.Commit{}) }))
}

func TestAPurgeWaitsForQueriesButForNoFollowerOrMirror(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	w := f.Create(issues, shardID)
	first := w.Add(1, 2, 3)
	before := f.needed()
	pinned, err := f.DB.Mirrors.Pin(ctx, "lagging", issues, tap, f.now)
	f.Must(err)
	f.Must(f.DB.CommitLog.AddCursor(ctx, control.Cursor{Follower: "lagging", TapID: tap.ID, Generation: 1}))
	_, err = f.DB.CommitLog.Append(ctx, tap.ID, 1, []byte("{}"))
	f.Must(err)
	// This is the key log of a generation that was thrown away just now.
	keys := f.put(f.Files.Root() + "/state/main/" + tap.ID + ".g2.s0/" + tap.ID + ".g2.s0-e1-n1.keys")
	f.now = time.Now().Add(time.Minute)

	f.purgeRow(w, first)
	f.Must(f.DB.Purges.OverrideMirrors(ctx, tap, []string{issues.Name}))
	purge := f.purge()
	f.step(0)
	if f.step(DefaultGrace - time.Minute); purge().GoneAt != 0 {
		t.Fatal("it is said to be gone within the grace period")
	}
	f.expect(true, before...)

	f.step(time.Minute)
	for _, location := range append(before, keys) {
		if _, isMetadata := iceberg.MetadataVersion(location); !isMetadata {
			f.expect(false, location)
		}
	}
	f.expect(true, append(f.needed(), pinned)...) // the other catalog may have to read that before it can move on
	if got := purge(); got.GoneAt != f.now.UnixMilli() || got.Waiting != "" {
		t.Errorf("got %+v", got)
	}
}

func TestAPurgeEndsOnlyWithASweepThatDeletedItsFiles(t *testing.T) {
	f := newFixture(t)
	w := f.Create(issues, shardID)
	f.purgeRow(w, w.Add(1, 2))
	f.step(0) // this checkpoint is too early to speak for the purge
	purge := f.purge()
	if f.step(DefaultGrace); purge().GoneAt != 0 {
		t.Fatal("an earlier checkpoint ended it")
	}
	f.Files.SetRule(func(call rig.Call) (fault rig.Fault) {
		if call.Op == rig.List {
			fault = rig.Before
		}
		return fault
	})
	if _, err := f.try(DefaultGrace); err == nil || purge().GoneAt != 0 || !strings.Contains(purge().Waiting, "the sweep failed") {
		t.Fatalf("got %+v after %v", purge(), err)
	}
	f.Files.SetRule(nil)
	if f.settle(); purge().GoneAt == 0 {
		t.Errorf("got %+v", purge())
	}
}
