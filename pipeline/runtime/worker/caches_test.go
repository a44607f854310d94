package worker_test

import (
	"context"
	"os"
	"path/filepath"
	"testing"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
	"github.com/taplake/taplake/test/rig"
)

func TestTheCachesOfATapGoWithIt(t *testing.T) {
	r, dir := rig.New(t), t.TempDir()
	stays, goes := rig.AddTap(t, r.DB, r.Env, &tableplan.Tap{Name: "a"}, 1), rig.AddTap(t, r.DB, r.Env, &tableplan.Tap{Name: "b"}, 1)
	kept, open := []string{stays.ID + ".g1.s0@stamp", "other"}, goes.ID+".g1.s1+open"
	for _, name := range append(kept, goes.ID, goes.ID+".g1.s0@stamp", open, control.NewID()+".g1.s0+crashed") {
		r.Must(os.MkdirAll(filepath.Join(dir, name, "inside"), 0o700))
	}
	left := func() (names []string) {
		entries, err := os.ReadDir(dir)
		r.Must(err)
		for _, entry := range entries {
			names = append(names, entry.Name())
		}
		return names
	}
	stop := rig.Go(t, func(ctx context.Context) error { r.Env.ClearCaches(ctx, dir); return nil })
	rig.Eventually(t, "what an earlier process left goes", func() bool { return len(left()) == 5 })
	r.Must(r.DB.Taps.Retire(t.Context(), goes.ID))
	rig.Eventually(t, "the tap's caches go", func() bool { return len(left()) == 3 })
	stop()
	rig.SameLines(t, "while an index is open", left(), append(kept, open)...)
	r.Env.ClearCachesNow(t.Context(), dir)
	rig.SameLines(t, "once the stages have ended", left(), kept...)
}

func TestTheMetricsOfATapGoWithIt(t *testing.T) {
	r := rig.New(t)
	stays, goes := rig.AddTap(t, r.DB, r.Env, &tableplan.Tap{Name: "a"}, 1), rig.AddTap(t, r.DB, r.Env, &tableplan.Tap{Name: "b"}, 1)
	r.Must(r.Env.Taps.Refresh(t.Context()))
	records := r.Env.Metrics.Records
	records.WithLabelValues("merge", stays.Label()).Inc()
	records.WithLabelValues("merge", goes.Label()).Inc()
	r.Must(r.DB.Taps.Retire(t.Context(), goes.ID))
	r.Must(r.Env.Taps.Refresh(t.Context()))
	if records.DeleteLabelValues("merge", goes.Label()) || !records.DeleteLabelValues("merge", stays.Label()) {
		t.Error("only the tap that is left should have a series")
	}
}
