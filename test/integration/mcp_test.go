//go:build integration

package integration

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/taplake/taplake/test/harness"
	"github.com/taplake/taplake/test/idptest"
)

const deskPlugin = `slug: desk
taps:
  - name: users
    schema: {type: object, properties: {id: {type: string, x-transformDedupKey: true, x-accessPrincipal: user}}}
  - name: tickets
    schema:
      type: object
      properties:
        id: {type: string, x-transformDedupKey: true}
        owner: {type: string, x-accessOwner: true}
        body: {type: string, x-transformEmbed: true, description: What the customer wrote}
`

// assistantOutcome is what testdata/assistant.py says of a session.
type assistantOutcome struct {
	Tools, Replies []string
	Failure        string
}

// startAssistant gives a function that has the official Python client open a session and call every tool.
func startAssistant(t *testing.T, c *harness.Cluster) func(session map[string]any) assistantOutcome {
	python := exec.CommandContext(t.Context(), "python3", "testdata/assistant.py")
	python.Env, python.Stderr = c.Environ(map[string]string{"TAPLAKE_URL": c.URL}), os.Stderr
	asks, replies := json.NewEncoder(harness.Must(python.StdinPipe()).Get(t)), json.NewDecoder(harness.Must(python.StdoutPipe()).Get(t))
	harness.Check(t, python.Start())
	t.Cleanup(func() { _ = python.Wait() }) // the end of the test has killed it
	return func(session map[string]any) (outcome assistantOutcome) {
		session["calls"] = json.RawMessage(`[
			["search", {"text": "what became of the refunds?"}],
			["query", {"sql": "SELECT body FROM desk.tickets"}],
			["get_row", {"table": "desk.tickets", "key": "ana"}],
			["get_row", {"table": "desk.tickets", "key": "bo"}],
			["get_row", {"table": "desk.tickets", "key": "nobody"}],
			["list_tables", {}],
			["describe_table", {"table": "desk.tickets"}]]`)
		harness.Check(t, asks.Encode(session))
		harness.Check(t, replies.Decode(&outcome))
		return outcome
	}
}

func TestAssistantsSignInAndSeeOnlyTheirReadersRows(t *testing.T) {
	t.Parallel()
	c, idp := harness.New(t), idptest.New(t)
	// The proxy sends each request to the next of two API processes, and notes the last refusal.
	var replicas atomic.Pointer[[]*url.URL]
	var turn, refusal atomic.Int64
	proxy := httptest.NewServer(&httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL((*replicas.Load())[turn.Add(1)%2])
			r.SetXForwarded()
		},
		ModifyResponse: func(r *http.Response) error {
			if r.StatusCode >= http.StatusBadRequest {
				refusal.Store(int64(r.StatusCode))
			}
			return nil
		},
	})
	defer proxy.Close()
	endpoint := proxy.URL + "/mcp"
	flags := []string{"--oidc-issuer", idp.URL, "--oidc-audience", endpoint, "--oidc-workspace", "default"}
	idp.Down.Store(true)
	c.Up(flags...)
	first := harness.Must(url.Parse(c.URL)).Get(t)
	c.StartAPI(flags...)
	replicas.Store(&[]*url.URL{first, harness.Must(url.Parse(c.URL)).Get(t)})
	idp.Down.Store(false)

	run := startAssistant(t, c)
	c.Apply(deskPlugin)
	c.Produce(c.Topic("desk", "users"), harness.Record("", `{"id": "ana@example.com"}`), harness.Record("", `{"id": "bo@example.com"}`))
	bodies := map[string]string{"ana": "Refunds are issued twice", "bo": "A refund was refused"}
	for name, body := range bodies {
		c.Produce(c.Topic("desk", "tickets"), harness.Record(name, fmt.Sprintf(`{"id": %q, "owner": "%[1]s@example.com", "body": %q}`, name, body)))
	}
	c.Wait()

	seesOnly := func(name string, session map[string]any) {
		t.Helper()
		got := run(session)
		if strings.Join(got.Tools, " ") != "describe_table get_row list_tables query search" {
			t.Fatalf("%v: %+v", session, got)
		}
		for i, owner := range []string{name, name, "ana", "bo", "nobody"} {
			for other, body := range bodies {
				if strings.Contains(got.Replies[i], body) != (other == name && owner == name) {
					t.Errorf("%v, call %d: %s", session, i, got.Replies[i])
				}
			}
			if owner != name && got.Replies[i] != got.Replies[4] {
				t.Errorf("a hidden row gives %s, and a missing one %s", got.Replies[i], got.Replies[4])
			}
		}
		if !strings.Contains(got.Replies[5], "desk.tickets") || !strings.Contains(got.Replies[6], "What the customer wrote") {
			t.Errorf("the catalog is %q", got.Replies[5:])
		}
	}
	seesOnly("ana", map[string]any{"server": endpoint, "person": "ana@example.com"})
	idp.Rotate()
	seesOnly("bo", map[string]any{"server": endpoint, "person": "bo@example.com", "mode": "legacy"})
	good := idp.Token("ana@example.com", idptest.Claims{"aud": endpoint})
	seesOnly("ana", map[string]any{"server": harness.Binary(t), "token": good})

	for what, token := range map[string]string{
		"expired":            idp.Token("ana@example.com", idptest.Claims{"aud": endpoint, "exp": time.Now().Unix() - 1}),
		"unsigned":           idptest.Unsigned(good),
		"another audience's": idp.Token("ana@example.com", idptest.Claims{"aud": "https://other.example.com"}),
	} {
		refusal.Store(0)
		if got := run(map[string]any{"server": endpoint, "token": token}); got.Failure == "" || refusal.Load() != http.StatusUnauthorized {
			t.Errorf("an %s token got %d: %+v", what, refusal.Load(), got)
		}
	}
}
