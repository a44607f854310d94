//go:build browser

package browser_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/taplake/taplake/test/harness"
)

// call makes a request that no command does, as admin of the other workspace.
func (s *server) call(method, path, body string) string {
	s.t.Helper()
	address, token := s.admin()
	request := harness.Must(http.NewRequestWithContext(s.t.Context(), method, address+path, strings.NewReader(body))).Get(s.t)
	request.Header.Set("Authorization", "Bearer "+token)
	request.Header.Set("X-Tenant", otherWorkspace)
	response, err := http.DefaultClient.Do(request)
	harness.Check(s.t, err)
	defer response.Body.Close()
	reply := string(harness.Must(io.ReadAll(response.Body)).Get(s.t))
	if response.StatusCode != http.StatusOK {
		s.t.Fatalf("%s: %s", path, reply)
	}
	return reply
}

var problemMetric = regexp.MustCompile(`taplake_tap_problem\{cause="(\w+)",tap="` + otherWorkspace)

// needs holds the console, status and the metrics to one verdict on the other workspace. The causes are given in sorted order.
func needs(t *testing.T, s *server, b *tab, causes ...string) {
	t.Helper()
	b.visit("#/pipeline?workspace=" + otherWorkspace)
	b.until(fmt.Sprintf(`String([...document.querySelectorAll("main .notice strong")]
		.map(e => e.textContent.match(/: ([\w ]*\w)/)[1].toLowerCase().replaceAll(" ", "_")).sort()) === %q`, strings.Join(causes, ",")))
	var status struct {
		Taps []struct{ Problems []struct{ Cause string } }
	}
	harness.Check(t, json.Unmarshal([]byte(s.run("status", "--problems", "--json", "--workspace", otherWorkspace)), &status))
	var listed, scraped []string
	for _, tap := range status.Taps {
		for _, problem := range tap.Problems {
			listed = append(listed, problem.Cause)
		}
	}
	for _, match := range problemMetric.FindAllStringSubmatch(s.call(http.MethodGet, "/metrics", ""), -1) {
		scraped = append(scraped, match[1])
	}
	if slices.Sort(listed); !slices.Equal(listed, causes) || !slices.Equal(scraped, causes) {
		t.Errorf("status has %q and the metrics %q, want %q", listed, scraped, causes)
	}
}

func causesComeAndGo(t *testing.T, s *server, b *tab) {
	send := func(tap, records string) {
		s.feed(records, "send", otherWorkspace+"."+tap, "-", "--workspace", otherWorkspace)
	}
	s.call(http.MethodPost, "/api/connections/"+otherWorkspace+"/taps/tickets/loads/1/end", `{"count": 5}`)
	send("agents", `{}`)
	needs(t, s, b, "all_refused", "load_short")
	send("tickets", `{"id": "t1"}`)
	send("agents", `{"id": 1}`) // the plugin is the one of the pending rebuild
	needs(t, s, b)
	b.sees("No tap needs attention")
}

// interceptReplies has a function of the page see, and change or delay, each reply to an address that matches, until the test ends.
func (b *tab) interceptReplies(pattern, function string) {
	b.text(fmt.Sprintf(`(window.realFetch = fetch, window.fetch = (url, options) =>
		realFetch(url, options).then(reply => %s.test(url) ? (%s)(reply) : reply))`, pattern, function))
	b.t.Cleanup(func() { b.text("window.fetch = realFetch") })
}

// Package health's tests show when these causes arise. Here the server's reply is given them, to see where each leads.
func slowCauses(t *testing.T, _ *server, b *tab) {
	b.interceptReplies(`/api\/status/`, `async reply => {
		const page = await reply.json();
		page.items[0].problems = [{cause: "quiet"}, {cause: "access_nearly_stale"}, {cause: "rebuild_failed", rebuild: "r1"}]
			.map(problem => ({...problem, message: "Some advice"}));
		return Response.json(page);
	}`)
	b.open("#/pipeline?workspace="+otherWorkspace, "1 of 2 taps needs attention", "agents: Quiet", "agents: Access nearly stale", "agents: Rebuild failed")
	loads := "#/taps/" + otherWorkspace + "/agents/loads"
	if got := b.list(`[...document.querySelectorAll(".notice p a")].map(e => e.hash.split("?")[0])`); !slices.Equal(got, []string{loads, loads, "#/rebuilds/r1"}) {
		t.Errorf("the problems lead to %q", got)
	}
}
