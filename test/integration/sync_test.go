//go:build integration

package integration

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/taplake/taplake/test/harness"
)

const syncedPlugin = `
slug: crm
auth: {type: bearer, token: "{{config.token}}"}
taps:
  - name: people
    schema: {properties: {id: {type: string, x-transformDedupKey: true}, at: {type: string, format: date-time}}, required: [id]}
    dataKind: snapshot
    deletionSemantics: by_absence
    responseExtraction: {responsePath: items}
    sync: {mode: incremental, cursorField: at, incrementalParams: {filterType: simple, sinceParam: since}}
    transportOptions:
      - apiType: rest
        restConfig: {baseUrl: "{{config.url}}", query: {key: "{{config.token}}"}}
        pagination: {type: cursor, cursorPath: next, cursorParam: after}
`

const sourceToken = "source-token-4f9c1e"

// startSynced runs a cluster with a sync worker of its own, and applies syncedPlugin.
func startSynced(t *testing.T, source http.HandlerFunc) (c *harness.Cluster, processes []*harness.Process) {
	server := httptest.NewServer(source)
	t.Cleanup(server.Close)
	c = harness.New(t)
	c.Settings["SOURCE_TOKEN"], c.Settings["TAPLAKE_ALLOW_ENV"], c.Settings["TAPLAKE_LOG_LEVEL"] = sourceToken, "SOURCE_*", "debug"
	processes = []*harness.Process{
		c.StartWorker("sync", "sync"), c.StartAPI(), c.StartWorker("others", harness.Stages(t, "sync")...),
	}
	c.Apply(syncedPlugin, "--config", c.File("config.yaml", fmt.Sprintf("{url: %q, token: {env: SOURCE_TOKEN}}", server.URL)))
	return c, processes
}

func TestASyncKilledMidwayLosesAndDeletesNothing(t *testing.T) {
	t.Parallel()
	var pages, since atomic.Value
	stalled := make(chan struct{}, 1)
	c, processes := startSynced(t, func(w http.ResponseWriter, r *http.Request) {
		since.Store(r.URL.Query().Get("since"))
		page := pages.Load().([2]string)[len(r.URL.Query().Get("after"))]
		if page == "" {
			stalled <- struct{}{}
			<-r.Context().Done()
		}
		fmt.Fprint(w, page)
	})
	ids := func(want ...string) {
		t.Helper()
		c.Wait()
		harness.SameRows(t, "people", c.Query("SELECT string_agg(id, '' ORDER BY id) AS ids FROM providers.crm.people"),
			[]string{fmt.Sprintf(`{"ids":%q}`, strings.Join(want, ""))})
	}
	pages.Store([2]string{`{"items":[{"id":"a","at":"2020-01-01"}],"next":"2"}`, `{"items":[{"id":"b","at":"2020-01-02"}]}`})
	c.Run("sync", "crm")

	// The first page is large enough for some of it to have reached Kafka.
	var newer []string
	for day := range 9 {
		newer = append(newer, fmt.Sprintf(`{"id":"c","at":"2020-06-0%d","filler":%q}`, day+1, strings.Repeat("x", 600<<10)))
	}
	pages.Store([2]string{`{"items":[` + strings.Join(newer, ",") + `],"next":"2"}`, ""})
	c.Run("sync", "crm", "--full", "--no-wait")
	select {
	case <-stalled:
	case <-time.After(3 * time.Minute):
		t.Fatal("the sync did not ask for its second page")
	}
	processes[0].Kill()
	ids("a", "b", "c")

	c.StartWorker("next", "sync", "--session-timeout", "3s") // it waits out three of these, and must itself never be silent that long
	pages.Store([2]string{`{"items":[{"id":"d","at":"2020-03-01"}],"next":null}`, ""})
	c.Run("sync", "crm")
	if got := since.Load(); got != "2020-01-01T23:50:00Z" {
		t.Errorf("the next sync asked for changes since %q", got)
	}
	ids("a", "b", "c", "d")
	if list := c.Run("sync", "crm", "--list"); !strings.Contains(list, "its worker stopped") || !strings.Contains(list, "2020-03-01T00:00:00Z") {
		t.Errorf("the list lacks the failure or the watermark:\n%s", list)
	}
	c.Run("sync", "crm", "--full")
	ids("d")
}

func TestNoSecretReachesALogAReplyOrTheDatabase(t *testing.T) {
	t.Parallel()
	var requests atomic.Int64
	c, processes := startSynced(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer "+sourceToken {
			t.Error("the source was not sent its token")
		}
		w.WriteHeader([]int{http.StatusUnauthorized, http.StatusServiceUnavailable}[requests.Add(1)%2])
		fmt.Fprintln(w, "you sent", r.URL, r.Header)
	})
	fails := func(cause string, args ...string) string {
		t.Helper()
		out, err := c.Try(t.Context(), args...)
		if err == nil || !strings.Contains(err.Error(), cause) {
			t.Fatalf("%s: got %v, want %q", args[0], err, cause)
		}
		return out + err.Error()
	}
	apply := func(config string) []string {
		return []string{"apply", c.File("plugin.yaml", syncedPlugin), "--config", c.File("config.yaml", config)}
	}
	seen := map[string]string{
		"sync":       fails("Bearer ***", "sync", "crm"),
		"apply":      fails("config.token: is a secret", apply("{token: "+sourceToken+"}")...),
		"list":       c.Run("sync", "crm", "--list", "--json"),
		"status":     c.Run("status", "--json"),
		"connection": harness.Must(harness.Get(c.URL+"/api/vendors/tenant-connector-instances", c.Token)).Get(t),
		"database":   dumpDatabase(t, c),
	}
	for _, p := range processes {
		seen[p.Log] = p.Output()
	}
	for place, text := range seen {
		if strings.Contains(text, sourceToken) {
			t.Errorf("the secret is in %s", place)
		}
	}
	for _, place := range []string{"list", "status", "database", processes[0].Log} {
		if !strings.Contains(seen[place], "Bearer ***") {
			t.Errorf("the failure is not in %s", place)
		}
	}
	c.Run(apply("{url: " + c.URL + ", token: {env: TAPLAKE_ADMIN_TOKEN}}")...)
	fails("--allow-env", "sync", "crm")
}

func dumpDatabase(t *testing.T, c *harness.Cluster) (dump string) {
	harness.Check(t, c.OpenDatabase().QueryRowContext(t.Context(), `SELECT database_to_xml(true, false, '')::text`).Scan(&dump))
	return dump
}
