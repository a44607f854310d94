package publish

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/taplake/taplake/pipeline/worker/workertest"
	"github.com/taplake/taplake/sinks/iceberg"
	"github.com/taplake/taplake/sinks/objects/objectstest"
	"github.com/taplake/taplake/sinks/search"
	"github.com/taplake/taplake/stages/merge/keyindex"
	"github.com/taplake/taplake/stages/merge/mergetest"
	"github.com/taplake/taplake/stages/publish/catalog"
	"github.com/taplake/taplake/stages/publish/finder"
)

const workspace = "default"

// rig steps a worker by hand, at a time of the test's choosing. Its finder has a folder of its own, as on another machine.
type rig struct {
	*testing.T
	lake   *mergetest.Lake
	store  *objectstest.Faulty // the worker's way to the files
	memory int64               // for quality checks
	now    time.Time
	worker *steppedWorker
	finder *finder.Finder
}

type steppedWorker struct {
	cataloger *cataloger
	indexers  []*indexer
	dir       string
}

// newRig makes the connection p. Each tap is its name, a colon, its fields besides id, and after a bar any declarations.
func newRig(t *testing.T, taps ...string) *rig {
	t.Parallel()
	r := &rig{T: t, lake: mergetest.New(t), memory: 16 << 20, now: time.Now()}
	r.store = objectstest.Wrap(r.lake.Objects)
	r.newFinder()
	r.apply(taps...)
	t.Cleanup(r.stop)
	return r
}

func (r *rig) apply(taps ...string) {
	text := "slug: p\ntaps:\n"
	for _, tap := range taps {
		name, rest, _ := strings.Cut(tap, ":")
		fields, declarations, _ := strings.Cut(rest, "|")
		text += fmt.Sprintf("- {name: %s, schema: {type: object, required: [id], properties: {id: {type: string, x-transformDedupKey: true}, %s}}, %s}\n",
			name, strings.Join(strings.Fields(fields), " "), declarations)
	}
	r.lake.Apply(text)
}

func (r *rig) newFinder() {
	r.finder = &finder.Finder{Env: r.lake.Env, Objects: r.lake.Objects, Dir: r.TempDir()}
}

func (r *rig) check(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) start() error {
	u := unit{r.lake.Env, &iceberg.Lake{DB: r.lake.DB, Objects: r.store, Patience: 1}, workspace}
	r.worker = &steppedWorker{cataloger: &cataloger{unit: u, pool: keyindex.NewPool(r.TempDir(), r.memory)}, dir: r.TempDir()}
	for lane := range lanes {
		r.worker.indexers = append(r.worker.indexers, newIndexer(u, r.worker.dir, lane))
	}
	return r.worker.cataloger.open(r.Context())
}

// stop ends the worker. The next one has none of its local files.
func (r *rig) stop() {
	if r.worker != nil {
		r.worker.close()
		r.worker = nil
	}
}

func (w *steppedWorker) close() {
	w.cataloger.close()
	w.cataloger.pool.Close()
	for _, x := range w.indexers {
		x.closeOlder(time.Now())
	}
}

// work steps until nothing is left to do.
func (r *rig) work() (err error) {
	if r.worker == nil {
		err = r.start()
	}
	for again := true; again && err == nil; {
		again, err = r.worker.cataloger.step(r.Context(), r.now)
	}
	for _, x := range r.worker.indexers {
		for again := true; again && err == nil; {
			again, err = x.step(r.Context())
		}
	}
	return err
}

// send commits records to a tap, and publishes them. What is not a JSON object is the key of a row to delete.
func (r *rig) send(tap string, records ...string) {
	r.Helper()
	r.lake.Write("p."+tap, records...)
	r.check(r.work())
}

func read[T catalog.Row](r *rig, sheet catalog.Sheet[T], schema string) []T {
	rows, err := sheet.Read(r.Context(), r.lake.Lake, workspace, catalog.Name{SchemaName: schema})
	r.check(err)
	return rows
}

// fails checks every count that is not zero, each given as "table.column check rows".
func (r *rig) fails(want ...string) {
	r.Helper()
	var got []string
	for _, q := range read(r, catalog.Qualities, "p") {
		if q.FailingRows != 0 {
			got = append(got, fmt.Sprintf("%s.%s %s %d", q.TableName, *cmp.Or(q.ColumnName, new("")), q.CheckName, q.FailingRows))
		}
	}
	r.same("failing", slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want)))
}

// search asks again while an index is pending, since a slow machine may take longer to build one than a search waits.
func (r *rig) search(text string) (hits []finder.Hit) {
	r.Helper()
	query, err := search.ParseQuery(text)
	r.check(err)
	workertest.Eventually(r, "no index is pending", func() bool {
		var pending []string
		hits, pending, err = r.finder.Search(r.Context(), finder.Request{Workspace: workspace, Query: query, Limit: 1000})
		r.check(err)
		return len(pending) == 0
	})
	return hits
}

// finds checks the hits of a search, each given as "table/key", in any order.
func (r *rig) finds(text string, want ...string) {
	r.Helper()
	var got []string
	for _, hit := range r.search(text) {
		got = append(got, strings.TrimPrefix(hit.Table, "p.")+"/"+hit.Key)
	}
	r.same(text, slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want)))
}

func (r *rig) same(what string, got, want []string) {
	r.Helper()
	if !slices.Equal(got, want) {
		r.Errorf("%s: got %q, want %q", what, got, want)
	}
}

func (r *rig) runStage(ctx context.Context) error {
	return Run(ctx, r.lake.Env, r.lake.Lake, r.TempDir())
}
