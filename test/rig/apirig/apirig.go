// Package apirig is the rig with every stage running, and the API with a client on top.
package apirig

import (
	"context"
	"maps"
	"net/http/httptest"
	"slices"
	"testing"
	"time"

	"github.com/taplake/taplake/api"
	"github.com/taplake/taplake/api/access"
	"github.com/taplake/taplake/api/client"
	"github.com/taplake/taplake/api/finder"
	"github.com/taplake/taplake/api/revoked"
	"github.com/taplake/taplake/sinks/iceberg"
	"github.com/taplake/taplake/stages/derive"
	"github.com/taplake/taplake/stages/publish"
	"github.com/taplake/taplake/stages/sync"
	"github.com/taplake/taplake/stages/sync/allow"
	"github.com/taplake/taplake/test/rig"
	"github.com/taplake/taplake/test/rig/lakerig"
)

// Rig syncs only on request, and commits a record only when a wait or the end of a load asks for that.
// It has no SQL engine.
type Rig struct {
	*lakerig.Rig
	Server *api.Server
	// Client has a token that spans all workspaces.
	Client *client.Client
	// APIFiles is the API's way to the tables. Its rule sees none of the stages' calls.
	APIFiles *rig.Faulty
}

// New starts every stage and the API.
func New(t testing.TB) *Rig {
	r := &Rig{Rig: lakerig.New(t)}
	r.MergeOptions.CommitEvery = time.Hour
	deriveDir, publishDir := t.TempDir(), t.TempDir()
	allowed := allow.Policy{Personal: true}
	r.Stages[sync.Name] = func(ctx context.Context) error {
		return sync.Run(ctx, r.Env, sync.Options{Policy: allowed, Lake: r.Lake, Slots: 16, OnRequestOnly: true})
	}
	r.Stages[derive.Name] = func(ctx context.Context) error { return derive.Run(ctx, r.Env, r.Lake, deriveDir) }
	r.Stages[publish.Name] = func(ctx context.Context) error {
		return publish.Run(ctx, r.Env, r.Lake, publishDir, r.Server.Finder.Embeddings)
	}
	r.APIFiles = rig.Wrap(r.Files)
	r.Server = &api.Server{
		Env: r.Env, Lake: &iceberg.Lake{DB: r.DB, Objects: r.APIFiles}, AdminToken: api.NewSecret(), Version: "test",
		Allowed: allowed, Revocations: revoked.In(r.Files),
		Access: access.NewChecker(r.Env, r.Files), Finder: &finder.Finder{Env: r.Env, Objects: r.Files, Dir: t.TempDir()},
	}
	r.Server.Access.ReadyBy = time.Time{}
	r.Start(slices.Collect(maps.Keys(r.Stages))...)
	listener := httptest.NewServer(r.Server.Handler())
	t.Cleanup(listener.Close)
	r.Client = &client.Client{URL: listener.URL, Token: r.Server.AdminToken}
	return r
}

// As is the same rig, called with another token or in another workspace.
func (r *Rig) As(token, workspace string) *Rig {
	other := *r
	other.Client = &client.Client{URL: r.Client.URL, Token: token, Workspace: workspace}
	return &other
}

// Call calls a route that must succeed.
func Call[In, Out any](r *Rig, route api.Route[In, Out], in In) Out {
	r.Helper()
	out, err := client.Call(r.Context(), r.Client, route, in)
	if err != nil {
		r.Fatalf("%s: %v", route.Name, err)
	}
	return out
}

// AwaitTaps returns once every stage is done with what Kafka holds for the client's workspace.
func (r *Rig) AwaitTaps() {
	r.Helper()
	var reply api.Waited
	rig.Eventually(r, "the taps are done", func() bool {
		reply = Call(r, api.AwaitTaps, api.TapsWait{Marks: reply.Marks})
		return reply.Done
	})
}
