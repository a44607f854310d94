package rebuild

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/record"
	"github.com/taplake/taplake/pipeline/row"
	"github.com/taplake/taplake/pipeline/tableplan"
	"github.com/taplake/taplake/pipeline/worker"
	"github.com/taplake/taplake/pipeline/worker/workertest"
	"github.com/taplake/taplake/sinks/iceberg"
	"github.com/taplake/taplake/sinks/objects/objectstest"
	"github.com/taplake/taplake/stages/check"
	"github.com/taplake/taplake/stages/merge"
	"github.com/taplake/taplake/stages/plan"
)

// rig runs plan, check and merge. Each of its connections has the one tap t.
type rig struct {
	*worker.Env
	t     *testing.T
	lake  *iceberg.Lake
	store *objectstest.Faulty
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newRig(t *testing.T) *rig {
	r := &rig{Env: workertest.Env(t), t: t, store: objectstest.Wrap(objectstest.Folder(t))}
	r.lake = &iceberg.Lake{DB: r.DB, Objects: r.store, Patience: 200 * time.Millisecond}
	options := merge.Options{CommitEvery: 300 * time.Millisecond, Dir: t.TempDir()}
	workertest.Go(t, func(ctx context.Context) error { return plan.Run(ctx, r.Env, r.lake) })
	workertest.Go(t, func(ctx context.Context) error { return check.Run(ctx, r.Env) })
	workertest.Go(t, func(ctx context.Context) error { return merge.Run(ctx, r.Env, r.lake, options) })
	return r
}

func (r *rig) startRebuilds() (stop func()) {
	options := Options{Dir: r.t.TempDir()}
	return workertest.Go(r.t, func(ctx context.Context) error { return Run(ctx, r.Env, r.lake, options) })
}

// shape is a tap whose records have the fields id, code, v, w, n and kids.
type shape struct {
	key, ordering, nType, dataKind, deletion string
	shards                                   int
}

var plain = shape{key: "id", ordering: "v", nType: "integer", dataKind: "changelog", deletion: "tombstone", shards: 1}

func (s shape) with(change func(*shape)) shape {
	change(&s)
	return s
}

func (s shape) plugin() json.RawMessage {
	field := func(name, kind string) string {
		return fmt.Sprintf(`%q: {"type": %q, "x-transformDedupKey": %t, "x-transformOrdering": %t}`, name, kind, name == s.key, name == s.ordering)
	}
	fields := []string{field("id", "string"), field("code", "string"), field("v", "integer"), field("w", "integer"), field("n", s.nType),
		`"kids": {"type": "array", "items": {"type": "object", "properties": {"k": {"type": "integer"}}}}`}
	return fmt.Appendf(nil, `{"slug": "p", "taps": [{"name": "t", "partitions": 2, "shards": %d, "dataKind": %q, "deletionSemantics": %q,
		"schema": {"type": "object", "required": [%q], "properties": {%s}}}]}`, s.shards, s.dataKind, s.deletion, s.key, strings.Join(fields, ","))
}

func (r *rig) apply(connection string, s shape) {
	r.t.Helper()
	_, err := plan.Submit(r.t.Context(), r.Env, plan.Request{Workspace: "default", Connection: connection, Patience: time.Minute, Edit: func(spec *control.Spec) error {
		spec.Plugin, spec.Taps = s.plugin(), map[string]control.TapSpec{"t": {ID: connection, Enabled: true}}
		return nil
	}})
	must(r.t, err)
}

func (r *rig) tap(connection string) control.Tap {
	tap, err := r.DB.Tap(r.t.Context(), connection)
	must(r.t, err)
	return tap
}

// text makes a message. Headers come as name=value.
func text(value string, headers ...string) record.Message {
	m := record.Message{Value: []byte(value)}
	for _, h := range headers {
		name, value, _ := strings.Cut(h, "=")
		m.Headers = append(m.Headers, record.Header{Key: name, Value: []byte(value)})
	}
	return m
}

func (r *rig) produce(connection string, partition int, messages ...record.Message) {
	must(r.t, r.Bus.Produce(r.t.Context(), r.tap(connection).Topic, partition, messages...))
}

// settle waits until merge has committed all that was produced.
func (r *rig) settle(connection string) {
	r.t.Helper()
	ends, err := check.Ends(r.t.Context(), r.Env, r.tap(connection))
	must(r.t, err)
	r.Notices.Send(r.t.Context(), worker.Notice{Kind: worker.Flush, TapID: connection, Offsets: ends})
	workertest.Eventually(r.t, "merge commits", func() bool {
		tap := r.tap(connection)
		shards, err := r.DB.Progress(r.t.Context(), tap)
		for partition, end := range ends {
			if err != nil || control.Committed(tap, shards, partition) < end {
				return false
			}
		}
		return true
	})
}

func (r *rig) send(connection string, messages ...record.Message) {
	r.t.Helper()
	r.produce(connection, 0, messages...)
	r.settle(connection)
}

func (r *rig) rebuilds(connection string) control.Rebuilds {
	all, err := r.DB.Rebuilds(r.t.Context(), connection)
	must(r.t, err)
	return all
}

func (r *rig) approve(connection string) string {
	r.t.Helper()
	pending := r.rebuilds(connection).Pending()
	if pending == nil {
		r.t.Fatalf("no rebuild waits: %+v", r.rebuilds(connection))
	}
	_, err := Approve(r.t.Context(), r.Env, pending.ID, pending.Hash, time.Time{})
	must(r.t, err)
	return pending.ID
}

func (r *rig) reach(id string, state control.RebuildState) (found control.Rebuild) {
	r.t.Helper()
	workertest.Eventually(r.t, "the rebuild is "+string(state), func() bool {
		found, _ = r.DB.Rebuild(r.t.Context(), id)
		return found.State == state
	})
	return found
}

// rows is a table as sorted lines: the given columns, or all that do not depend on when or where it was sent.
func (r *rig) rows(name control.TableName, columns ...string) string {
	r.t.Helper()
	table, err := (&iceberg.Lake{DB: r.DB, Objects: r.store.Store}).Current(r.t.Context(), name)
	must(r.t, err)
	fields, err := table.Fields(columns...)
	must(r.t, err)
	fields = slices.DeleteFunc(fields, func(f row.Field) bool { return f.Name == tableplan.LoadedAtColumn || f.Name == "source_topic" })
	cursor := table.Rows(r.t.Context(), fields)
	defer cursor.Close()
	var lines []string
	for cursor.Next() {
		lines = append(lines, fmt.Sprint(row.Decode(cursor.Row(), fields)))
	}
	must(r.t, cursor.Err())
	slices.Sort(lines)
	return strings.Join(lines, "\n")
}

func (r *rig) want(connection, columns string, lines ...string) {
	r.t.Helper()
	if got := r.rows(r.tap(connection).Table("t"), strings.Fields(columns)...); got != strings.Join(lines, "\n") {
		r.t.Fatalf("got\n%s\nwant %q", got, lines)
	}
}
