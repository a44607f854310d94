package schemas_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/taplake/taplake/api"
	"github.com/taplake/taplake/api/client"
	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/plugin"
	"github.com/taplake/taplake/pipeline/row"
	"github.com/taplake/taplake/pipeline/tableplan"
	"github.com/taplake/taplake/pipeline/worker/workertest"
	"github.com/taplake/taplake/sinks/iceberg"
	"github.com/taplake/taplake/sinks/iceberg/scan"
	"github.com/taplake/taplake/sinks/objects/objectstest"
	"github.com/taplake/taplake/stages/check"
	"github.com/taplake/taplake/stages/derive"
	"github.com/taplake/taplake/stages/derive/access"
	"github.com/taplake/taplake/stages/merge"
	"github.com/taplake/taplake/stages/plan"
	"github.com/taplake/taplake/stages/plan/planner"
	"github.com/taplake/taplake/stages/publish"
	"github.com/taplake/taplake/stages/publish/finder"
	"github.com/taplake/taplake/stages/sync"
	"github.com/taplake/taplake/stages/sync/allow"
)

// stack is the API and the stages, in this process. It syncs only on request.
type stack struct {
	*testing.T
	lake   *iceberg.Lake
	access *access.Checker
	client *client.Client
}

func newStack(t *testing.T) *stack {
	env, dir := workertest.Env(t), t.TempDir()
	lake := &iceberg.Lake{DB: env.DB, Objects: objectstest.Folder(t)}
	for _, stage := range []func(context.Context) error{
		func(ctx context.Context) error { return plan.Run(ctx, env, lake) },
		func(ctx context.Context) error {
			return sync.Run(ctx, env, sync.Options{Policy: allow.Policy{Personal: true}, Slots: 16, OnRequestOnly: true})
		},
		func(ctx context.Context) error { return check.Run(ctx, env) },
		func(ctx context.Context) error {
			return merge.Run(ctx, env, lake, merge.Options{CommitEvery: time.Hour, Dir: dir})
		},
		func(ctx context.Context) error { return derive.Run(ctx, env, lake) },
		func(ctx context.Context) error { return publish.Run(ctx, env, lake, dir) },
	} {
		workertest.Go(t, stage)
	}
	server := &api.Server{Env: env, Lake: lake, Access: access.NewChecker(env, lake.Objects), AdminToken: api.NewSecret()}
	server.Finder = &finder.Finder{Env: env, Objects: lake.Objects, Dir: publish.IndexDir(dir)}
	listener := httptest.NewServer(server.Handler())
	t.Cleanup(listener.Close)
	return &stack{t, lake, server.Access, &client.Client{URL: listener.URL, Token: server.AdminToken}}
}

func call[In, Out any](s *stack, route api.Route[In, Out], in In) Out {
	s.Helper()
	out, err := client.Call(s.Context(), s.client, route, in)
	must(s.T, err)
	return out
}

// load gives a bundled plugin, and the plans of its taps.
func load(t *testing.T, name string) (*plugin.Plugin, *planner.Result) {
	t.Helper()
	p, err := planner.Load(name)
	must(t, err)
	planned, err := planner.Plan(p, planner.Options{})
	must(t, err)
	return p, planned
}

// apply makes a connection with every tap enabled and nothing to wait for. It first makes sure that
// the config replaces each of the provider's addresses.
func (s *stack) apply(p *plugin.Plugin, config object) {
	var defaults object
	must(s.T, json.Unmarshal(p.ConfigDefaults, &defaults))
	for name := range defaults {
		if strings.HasSuffix(name, "Url") && !strings.HasPrefix(fmt.Sprint(config[name]), "http://127.0.0.1:") {
			s.Fatalf("the config leaves %s at the real provider", name)
		}
	}
	for i := range p.Taps {
		tap := &p.Taps[i]
		tap.EnabledByDefault, tap.Partitions, tap.Sync.RateLimit = nil, 1, nil
		tap.Sync.Retry.Backoff = plugin.Duration(time.Millisecond)
	}
	call(s, api.Apply, api.ApplyRequest{Plugin: encode(s.T, p), Config: encode(s.T, config)})
}

// sync returns when every stage is done with what it read.
func (s *stack) sync(request api.SyncRequest) {
	s.Helper()
	for _, run := range call(s, api.RequestSyncs, request).Items {
		workertest.Eventually(s, run.Tap+" is synced", func() bool {
			run = call(s, api.GetSync, run.Path())
			return !control.Sync{State: run.State}.Open()
		})
		if run.State != control.SyncDone {
			s.Fatalf("%s: %s", run.Tap, run.Failure)
		}
	}
	var reply api.Waited
	workertest.Eventually(s, "the stages are done", func() bool {
		reply = call(s, api.AwaitTaps, api.TapsWait{Marks: reply.Marks})
		return reply.Done
	})
}

// rows gives some columns of a table.
func (s *stack) rows(connection, name string, columns ...string) (rows [][]any) {
	s.Helper()
	pointer, err := s.lake.DB.Pointer(s.Context(), control.TableName{Catalog: api.DefaultWorkspace, Namespace: connection, Name: name})
	must(s.T, err)
	table, err := scan.Load(s.Context(), s.lake.Objects, pointer.Metadata)
	must(s.T, err)
	fields, err := table.Fields(columns...)
	must(s.T, err)
	cursor := table.Rows(s.Context(), fields)
	defer cursor.Close()
	for cursor.Next() {
		rows = append(rows, row.Decode(cursor.Row(), fields))
	}
	must(s.T, cursor.Err())
	return rows
}

// landedWhole wants a number of rows, none quarantined, and no value nulled in any table of the tap.
func (s *stack) landedWhole(connection string, tap *tableplan.Tap, rows int) {
	s.Helper()
	status := call(s, api.Status, api.TapsRequest{TapFilter: api.TapFilter{Connection: connection, Tap: tap.Name}}).Items[0]
	if status.Rows != int64(rows) || status.Counts.Quarantined > 0 {
		s.Errorf("%s has %d rows and refused %v; want %d rows", tap.Name, status.Rows, status.Quarantine, rows)
	}
	for _, table := range tap.Tables {
		for _, values := range s.rows(connection, table.Name, tableplan.ValidationColumn) {
			if values[0] != nil {
				s.Errorf("a row of %s failed the check: %v", table.Name, values[0])
			}
		}
	}
}

func encode(t *testing.T, value any) json.RawMessage {
	t.Helper()
	text, err := json.Marshal(value)
	must(t, err)
	return text
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
