package publish

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/taplake/taplake/api/finder"
	"github.com/taplake/taplake/sinks/iceberg"
	"github.com/taplake/taplake/sinks/keyindex"
	"github.com/taplake/taplake/sinks/search"
	"github.com/taplake/taplake/stages/publish/catalog"
	"github.com/taplake/taplake/test/rig"
	"github.com/taplake/taplake/test/rig/lakerig"
)

const workspace = rig.Workspace

// fixture steps a worker by hand, at a time of the test's choosing. Its finder has a folder of its own, as on another machine.
type fixture struct {
	*lakerig.Rig
	store  *rig.Faulty // the worker's way to the files
	memory int64       // for quality checks
	now    time.Time
	worker *steppedWorker
	finder *finder.Finder
}

type steppedWorker struct {
	cataloger *cataloger
	indexers  []*indexer
	dir       string
}

// newFixture makes the connection p. Each tap is its name, a colon, its fields besides id, and after a bar any declarations.
func newFixture(t *testing.T, taps ...string) *fixture {
	t.Parallel()
	r := &fixture{Rig: lakerig.New(t), memory: 16 << 20, now: time.Now()}
	r.store = rig.Wrap(r.Files)
	r.newFinder()
	r.apply(taps...)
	t.Cleanup(r.stop)
	return r
}

func (r *fixture) apply(taps ...string) {
	text := "slug: p\ntaps:\n"
	for _, tap := range taps {
		name, rest, _ := strings.Cut(tap, ":")
		fields, declarations, _ := strings.Cut(rest, "|")
		text += fmt.Sprintf("- {name: %s, schema: {type: object, required: [id], properties: {id: {type: string, x-transformDedupKey: true}, %s}}, %s}\n",
			name, strings.Join(strings.Fields(fields), " "), declarations)
	}
	r.Define(text)
}

func (r *fixture) newFinder() {
	r.finder = &finder.Finder{Env: r.Env, Objects: r.Files, Dir: r.TempDir()}
}

func (r *fixture) start() error {
	u := unit{r.Env, &iceberg.Lake{DB: r.DB, Objects: r.store, Patience: 1}, workspace}
	r.worker = &steppedWorker{cataloger: &cataloger{unit: u, pool: keyindex.NewPool(r.TempDir(), r.memory)}, dir: r.TempDir()}
	for lane := range lanes {
		r.worker.indexers = append(r.worker.indexers, newIndexer(u, r.worker.dir, lane))
	}
	if err := r.worker.cataloger.keeper().Mend(r.Context()); err != nil {
		return err
	}
	return r.worker.cataloger.open(r.Context())
}

// stop ends the worker. The next one has none of its local files.
func (r *fixture) stop() {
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
func (r *fixture) work() (err error) {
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
func (r *fixture) send(tap string, records ...string) {
	r.Helper()
	r.Write("p."+tap, records...)
	r.Must(r.work())
}

func read[T catalog.Row](r *fixture, sheet catalog.TypedTable[T], schema string) []T {
	rows, err := sheet.Read(r.Context(), r.Lake, workspace, catalog.Name{SchemaName: schema})
	r.Must(err)
	return rows
}

// fails checks every count that is not zero, each given as "table.column check rows".
func (r *fixture) fails(want ...string) {
	r.Helper()
	var got []string
	for _, q := range read(r, catalog.Qualities, "p") {
		if q.FailingRows != 0 {
			got = append(got, fmt.Sprintf("%s.%s %s %d", q.TableName, *cmp.Or(q.ColumnName, new("")), q.CheckName, q.FailingRows))
		}
	}
	rig.SameLines(r, "failing", got, want...)
}

// ask starts the text of a search that is a question.
const ask = "ask: "

// search asks again while an index is pending, since a slow machine may take longer to build one than a search waits.
func (r *fixture) search(text string) (hits []finder.Hit) {
	r.Helper()
	request := finder.Request{Workspace: workspace, Limit: 1000}
	var err error
	if question, asked := strings.CutPrefix(text, ask); asked {
		request.Question, err = search.ParseQuestion(question)
	} else {
		request.Query, err = search.ParseQuery(text)
	}
	r.Must(err)
	rig.Eventually(r, "no index is pending", func() bool {
		found, err := r.finder.Search(r.Context(), request)
		r.Must(err)
		hits = found.Hits
		return len(found.Pending) == 0
	})
	return hits
}

// finds checks the hits of a search, each given as "table/key", in any order.
func (r *fixture) finds(text string, want ...string) {
	r.Helper()
	var got []string
	for _, hit := range r.search(text) {
		got = append(got, strings.TrimPrefix(hit.Table, "p.")+"/"+hit.Key)
	}
	rig.SameLines(r, text, got, want...)
}

func (r *fixture) runStage(ctx context.Context) error {
	return Run(ctx, r.Env, r.Lake, r.TempDir(), nil)
}
