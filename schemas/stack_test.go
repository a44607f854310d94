package schemas_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/taplake/taplake/api"
	"github.com/taplake/taplake/api/apitest"
	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/plugin"
	"github.com/taplake/taplake/pipeline/tableplan"
	"github.com/taplake/taplake/pipeline/worker/workertest"
	"github.com/taplake/taplake/stages/plan/planner"
)

// stack is the API and the stages, for one test or subtest.
type stack struct {
	*testing.T
	parts *apitest.Stack
}

func newStack(t *testing.T) *stack { return &stack{t, apitest.New(t)} }

func call[In, Out any](s *stack, route api.Route[In, Out], in In) Out {
	s.Helper()
	return apitest.Call(s, s.parts.Client, route, in)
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
	apitest.AwaitTaps(s, s.parts.Client)
}

// rows gives some columns of a table.
func (s *stack) rows(connection, name string, columns ...string) [][]any {
	s.Helper()
	return s.parts.Rows(s, control.TableName{Catalog: api.DefaultWorkspace, Namespace: connection, Name: name}, columns...)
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
