package api_test

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/taplake/taplake/api"
	"github.com/taplake/taplake/api/client"
	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/row"
	"github.com/taplake/taplake/pipeline/worker"
	"github.com/taplake/taplake/pipeline/worker/workertest"
	"github.com/taplake/taplake/sinks/iceberg"
	"github.com/taplake/taplake/sinks/iceberg/scan"
	"github.com/taplake/taplake/sinks/objects/objectstest"
	"github.com/taplake/taplake/stages/check"
	"github.com/taplake/taplake/stages/derive"
	"github.com/taplake/taplake/stages/derive/access"
	"github.com/taplake/taplake/stages/merge"
	"github.com/taplake/taplake/stages/plan"
	"github.com/taplake/taplake/stages/publish"
	"github.com/taplake/taplake/stages/publish/finder"
	"github.com/taplake/taplake/stages/rebuild"
)

// fixture is the API with the stages behind it, called with a token that spans all workspaces.
type fixture struct {
	t      *testing.T
	env    *worker.Env
	lake   *iceberg.Lake
	client *client.Client
	dir    string
	stop   map[string]func() // by stage
}

// stages has every stage that a wait waits for.
var stages = map[string]func(context.Context, *fixture) error{
	rebuild.Name: func(ctx context.Context, f *fixture) error {
		return rebuild.Run(ctx, f.env, f.lake, rebuild.Options{Dir: f.dir})
	},
	plan.Name:    func(ctx context.Context, f *fixture) error { return plan.Run(ctx, f.env, f.lake) },
	check.Name:   func(ctx context.Context, f *fixture) error { return check.Run(ctx, f.env) },
	derive.Name:  func(ctx context.Context, f *fixture) error { return derive.Run(ctx, f.env, f.lake) },
	publish.Name: func(ctx context.Context, f *fixture) error { return publish.Run(ctx, f.env, f.lake, f.dir) },
	merge.Name: func(ctx context.Context, f *fixture) error {
		// No record is committed in time unless a wait or the end of a load asks for it.
		return merge.Run(ctx, f.env, f.lake, merge.Options{CommitEvery: time.Hour, Dir: f.dir})
	},
}

func newFixture(t *testing.T) *fixture {
	t.Parallel()
	env := workertest.Env(t)
	f := &fixture{t: t, env: env, lake: &iceberg.Lake{DB: env.DB, Objects: objectstest.Folder(t)}, dir: t.TempDir(), stop: map[string]func(){}}
	for name := range stages {
		f.start(name)
	}
	server := &api.Server{Env: env, Lake: f.lake, AdminToken: api.NewSecret(), Version: "test"}
	server.Access = access.NewChecker(env, f.lake.Objects)
	server.Finder = &finder.Finder{Env: env, Objects: f.lake.Objects, Dir: t.TempDir()}
	listener := httptest.NewServer(server.Handler())
	t.Cleanup(listener.Close)
	f.client = &client.Client{URL: listener.URL, Token: server.AdminToken}
	return f
}

func (f *fixture) start(stage string) {
	f.stop[stage] = workertest.Go(f.t, func(ctx context.Context) error { return stages[stage](ctx, f) })
}

// as is the same stack, called with another token or in another workspace.
func (f *fixture) as(token, workspace string) *fixture {
	other := *f
	other.client = &client.Client{URL: f.client.URL, Token: token, Workspace: workspace}
	return &other
}

func (f *fixture) newWorkspace(name string) *fixture {
	call(f, api.CreateWorkspace, control.Workspace{Name: name})
	return f.as(f.client.Token, name)
}

func (f *fixture) newToken(permissions ...api.Permission) string {
	return call(f, api.CreateToken, api.TokenRequest{Permissions: permissions}).Secret
}

func call[In, Out any](f *fixture, route api.Route[In, Out], in In) Out {
	f.t.Helper()
	out, err := client.Call(f.t.Context(), f.client, route, in)
	if err != nil {
		f.t.Fatalf("%s: %v", route.Name, err)
	}
	return out
}

// refused expects a call to fail with a status, and with a message that holds some words.
func refused[In, Out any](f *fixture, route api.Route[In, Out], in In, status int, words string) {
	f.t.Helper()
	_, err := client.Call(f.t.Context(), f.client, route, in)
	if reply, ok := errors.AsType[*api.Error](err); !ok || reply.Status != status || !strings.Contains(reply.Message, words) {
		f.t.Errorf("%s: got %#v, want %d with %q", route.Name, err, status, words)
	}
}

// raw makes a request that the client could not.
func (f *fixture) raw(method, path, body string) (status int, reply string) {
	f.t.Helper()
	request, err := http.NewRequestWithContext(f.t.Context(), method, f.client.URL+path, strings.NewReader(body))
	must(f.t, err)
	if f.client.Token != "" {
		request.Header.Set("Authorization", "Bearer "+f.client.Token)
	}
	request.Header.Set(api.TenantHeader, f.client.Workspace)
	response, err := http.DefaultClient.Do(request)
	must(f.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	must(f.t, err)
	return response.StatusCode, string(text)
}

// schemaOf is a record with the key id, and with more properties if fields has any.
func schemaOf(fields string) string {
	return `{"type": "object", "required": ["id"], "properties": {` +
		strings.TrimSuffix(`"id": {"type": "string", "x-transformDedupKey": true}, `+fields, ", ") + `}}`
}

func tapOf(name, fields string, declarations ...string) string {
	return fmt.Sprintf(`{"name": %q, %s}`, name, strings.Join(append(declarations, `"schema": `+schemaOf(fields)), ", "))
}

func shop(taps ...string) api.ApplyRequest {
	return api.ApplyRequest{Plugin: json.RawMessage(`{"slug": "shop", "taps": [` + strings.Join(taps, ", ") + `]}`)}
}

var orders = api.TapPath{Connection: "shop", Tap: "orders"}

func (f *fixture) applyOrders(fields string, declarations ...string) api.AppliedTap {
	f.t.Helper()
	return call(f, api.Apply, shop(tapOf("orders", fields, declarations...))).Taps[0]
}

func loadPath(load int64) api.LoadPath { return api.LoadPath{TapPath: orders, Load: load} }

func (f *fixture) produce(load int64, records ...string) int64 {
	f.t.Helper()
	return call(f, api.SendRecords, api.Records{LoadPath: loadPath(load), Body: strings.NewReader(strings.Join(records, "\n"))}).Records
}

// send sends a whole load to shop.orders, and waits for it.
func (f *fixture) send(load int64, full bool, records ...string) api.Load {
	f.t.Helper()
	call(f, api.EndLoad, api.LoadEnd{LoadPath: loadPath(load), Full: full, Count: f.produce(load, records...)})
	return f.awaitLoad(load)
}

func (f *fixture) awaitLoad(load int64) api.Load {
	f.t.Helper()
	var reply api.LoadWaited
	workertest.Eventually(f.t, "the load is done", func() bool {
		reply = call(f, api.AwaitLoad, api.LoadWait{LoadPath: loadPath(load), Marks: reply.Marks})
		return reply.Done
	})
	return reply.Load
}

func (f *fixture) awaitTaps() {
	f.t.Helper()
	var reply api.Waited
	workertest.Eventually(f.t, "the taps are done", func() bool {
		reply = call(f, api.AwaitTaps, api.TapsWait{Marks: reply.Marks})
		return reply.Done
	})
}

func (f *fixture) status() api.TapStatus {
	f.t.Helper()
	return call(f, api.Status, api.TapsRequest{TapFilter: api.TapFilter(orders)}).Items[0]
}

func (f *fixture) awaitState(state string) {
	f.t.Helper()
	workertest.Eventually(f.t, "the tap is "+state, func() bool { return f.status().State == state })
}

func (f *fixture) table(name string) *scan.Table {
	f.t.Helper()
	workspace := cmp.Or(f.client.Workspace, api.DefaultWorkspace)
	pointer, err := f.env.DB.Pointer(f.t.Context(), control.TableName{Catalog: workspace, Namespace: "shop", Name: name})
	must(f.t, err)
	table, err := scan.Load(f.t.Context(), f.lake.Objects, pointer.Metadata)
	must(f.t, err)
	return table
}

// rows spells some columns of shop.orders, a row to a string, in order.
func (f *fixture) rows(columns ...string) (rows []string) {
	f.t.Helper()
	table := f.table("orders")
	fields, err := table.Fields(columns...)
	must(f.t, err)
	cursor := table.Rows(f.t.Context(), fields)
	defer cursor.Close()
	for cursor.Next() {
		rows = append(rows, strings.TrimSpace(fmt.Sprintln(row.Decode(cursor.Row(), fields)...)))
	}
	must(f.t, cursor.Err())
	slices.Sort(rows)
	return rows
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func same[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

func holds(t *testing.T, what, text, words string, want bool) {
	t.Helper()
	if strings.Contains(text, words) != want {
		t.Errorf("%s: holding %q should be %t of %s", what, words, want, text)
	}
}
