package publish

import (
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/worker/workertest"
	"github.com/taplake/taplake/sinks/objects"
	"github.com/taplake/taplake/sinks/objects/objectstest"
)

func TestAFailedCallAnywhereLosesAndDoublesNothing(t *testing.T) {
	r, m := newRig(t, modelTaps...), newModel()
	r.check(r.work())
	for failAt, failed := 1, true; failed; failAt += 3 {
		m.change(r, 10, 5)
		r.store.FailCall(failAt, objectstest.After)
		_ = r.work() // whether it notices the fault or not, the next worker must end right
		r.stop()
		failed = r.store.Calls() >= failAt
		r.store.SetRule(nil)
		r.check(r.work())
		m.compare(r)
	}
}

func TestAWorkerThatWasTakenOverCommitsNothing(t *testing.T) {
	r, m := newRig(t, modelTaps...), newModel()
	r.check(r.work())
	paused := r.worker
	defer paused.close()
	r.worker = nil
	m.change(r, 20, 5)
	r.check(r.work())
	m.change(r, 20, 5)
	_, err := paused.cataloger.step(t.Context(), r.now)
	if !errors.Is(err, control.ErrFenced) {
		t.Errorf("the catalog's commit gave %v", err)
	}
	err = nil
	for _, x := range paused.indexers {
		_, failure := x.step(t.Context())
		err = errors.Join(err, failure)
	}
	if !errors.Is(err, control.ErrFenced) {
		t.Errorf("the index's commit gave %v", err)
	}
	r.check(r.work())
	m.compare(r)
}

// spoilIndexes does something to every file of a search index in the warehouse.
func (r *rig) spoilIndexes(spoil func(location string) error) {
	r.check(r.lake.Objects.List(r.Context(), r.lake.Objects.Root()+"/state", func(o objects.Object) error {
		if strings.HasSuffix(o.Location, ".search") {
			return spoil(o.Location)
		}
		return nil
	}))
}

func TestSearchComesBackWhenItsIndexIsGone(t *testing.T) {
	r, m := newRig(t, modelTaps...), newModel()
	m.change(r, 40, 5)
	r.check(r.work())

	t.Log("the worker finds its folder deleted")
	r.check(os.RemoveAll(r.worker.dir))
	m.change(r, 10, 5)
	_ = r.work() // it fails once, and is run again
	r.check(r.work())
	m.compare(r)

	t.Log("a new worker finds the stored files damaged")
	r.stop()
	r.spoilIndexes(func(location string) error { return r.lake.Objects.Put(t.Context(), location, []byte("damaged")) })
	m.change(r, 10, 5)
	r.check(r.work())
	m.compare(r)

	t.Log("a search finds them deleted, and waits for a worker that runs")
	r.stop()
	r.spoilIndexes(func(location string) error { return r.lake.Objects.Delete(t.Context(), location) })
	r.newFinder()
	workertest.Go(t, r.runStage)
	r.check(r.lake.Env.WaitJoined(t.Context(), Name))
	m.compare(r)
}

func TestAnIdleWorkerTouchesNoFile(t *testing.T) {
	r, m := newRig(t, modelTaps...), newModel()
	m.change(r, 20, 5)
	r.check(r.work())
	r.store.FailCall(1, objectstest.After)
	if err := r.work(); err != nil || r.store.Calls() > 0 {
		t.Errorf("it made %d calls: %v", r.store.Calls(), err)
	}
}

func TestBehindCoversTheCatalogAndTheIndex(t *testing.T) {
	r := newRig(t, "t: body: "+text)
	behind := func(when string, want int64) {
		t.Helper()
		got, err := Behind(t.Context(), r.lake.Env, r.lake.Tap("p.t"))
		if r.check(err); got != want {
			t.Errorf("%s: %d behind, want %d", when, got, want)
		}
	}
	behind("at first", 1)
	r.check(r.work())
	behind("with the plan shown", 0)
	for range 70 { // more than one round takes
		r.lake.Write("p.t", `{"id": "a", "body": "x"}`)
	}
	for again := true; again; {
		var err error
		again, err = r.worker.cataloger.step(t.Context(), r.now)
		r.check(err)
	}
	behind("with only the catalog current", 70)
	r.check(r.work())
	behind("at last", 0)
}
