// Package apitest gives tests the API with every stage behind it, in the test's own process.
package apitest

import (
	"context"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/taplake/taplake/api"
	"github.com/taplake/taplake/api/client"
	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/row"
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
	"github.com/taplake/taplake/stages/sync"
	"github.com/taplake/taplake/stages/sync/allow"
)

// Stack runs until its test ends. It syncs only on request, and commits a record only when a wait or
// the end of a load asks for that. It has no SQL engine.
type Stack struct {
	*api.Server
	// Client has a token that spans all workspaces.
	Client *client.Client
	// Files holds the tables that the API reads. Its rule sees none of the stages' calls.
	Files *objectstest.Faulty

	t      testing.TB
	stages map[string]func(context.Context) error
	stops  map[string]func()
}

// New starts a stack.
func New(t testing.TB) *Stack {
	env, store := workertest.Env(t), objectstest.Folder(t)
	s := &Stack{Files: objectstest.Wrap(store), t: t, stops: map[string]func(){}}
	lake := &iceberg.Lake{DB: env.DB, Objects: store}
	mergeDir, publishDir, rebuildDir := t.TempDir(), t.TempDir(), t.TempDir()
	s.stages = map[string]func(context.Context) error{
		plan.Name: func(ctx context.Context) error { return plan.Run(ctx, env, lake) },
		sync.Name: func(ctx context.Context) error {
			return sync.Run(ctx, env, sync.Options{Policy: allow.Policy{Personal: true}, Slots: 16, OnRequestOnly: true})
		},
		check.Name: func(ctx context.Context) error { return check.Run(ctx, env) },
		merge.Name: func(ctx context.Context) error {
			return merge.Run(ctx, env, lake, merge.Options{CommitEvery: time.Hour, Dir: mergeDir})
		},
		derive.Name:  func(ctx context.Context) error { return derive.Run(ctx, env, lake) },
		publish.Name: func(ctx context.Context) error { return publish.Run(ctx, env, lake, publishDir) },
		rebuild.Name: func(ctx context.Context) error { return rebuild.Run(ctx, env, lake, rebuild.Options{Dir: rebuildDir}) },
	}
	s.Server = &api.Server{
		Env: env, Lake: &iceberg.Lake{DB: env.DB, Objects: s.Files}, AdminToken: api.NewSecret(), Version: "test",
		Access: access.NewChecker(env, store), Finder: &finder.Finder{Env: env, Objects: store, Dir: t.TempDir()},
	}
	for name := range s.stages {
		s.Start(name)
	}
	listener := httptest.NewServer(s.Handler())
	t.Cleanup(listener.Close)
	s.Client = &client.Client{URL: listener.URL, Token: s.AdminToken}
	return s
}

// Stop drains a stage.
func (s *Stack) Stop(stage string) { s.stops[stage]() }

// Start runs a stage again after Stop.
func (s *Stack) Start(stage string) { s.stops[stage] = workertest.Go(s.t, s.stages[stage]) }

// Table is a table as it is now.
func (s *Stack) Table(t testing.TB, name control.TableName) *scan.Table {
	t.Helper()
	table, err := (&iceberg.Lake{DB: s.DB, Objects: s.Files.Store}).Current(t.Context(), name)
	must(t, err)
	return table
}

// Rows has some columns of a table, in no set order.
func (s *Stack) Rows(t testing.TB, name control.TableName, columns ...string) (rows [][]any) {
	t.Helper()
	table := s.Table(t, name)
	fields, err := table.Fields(columns...)
	must(t, err)
	cursor := table.Rows(t.Context(), fields)
	defer cursor.Close()
	for cursor.Next() {
		rows = append(rows, row.Decode(cursor.Row(), fields))
	}
	must(t, cursor.Err())
	return rows
}

// Call calls a route that must succeed.
func Call[In, Out any](t testing.TB, c *client.Client, route api.Route[In, Out], in In) Out {
	t.Helper()
	out, err := client.Call(t.Context(), c, route, in)
	if err != nil {
		t.Fatalf("%s: %v", route.Name, err)
	}
	return out
}

// AwaitTaps returns once every stage is done with what Kafka holds for the client's workspace.
func AwaitTaps(t testing.TB, c *client.Client) {
	t.Helper()
	var reply api.Waited
	workertest.Eventually(t, "the taps are done", func() bool {
		reply = Call(t, c, api.AwaitTaps, api.TapsWait{Marks: reply.Marks})
		return reply.Done
	})
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
