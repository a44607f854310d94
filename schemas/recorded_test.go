package schemas_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/taplake/taplake/api"
)

func readJSON(t *testing.T, file string, into any) {
	text, err := os.ReadFile(file)
	must(t, err)
	must(t, json.Unmarshal(text, into))
}

var linkOrigin = regexp.MustCompile(`<https?://[^/>]+`)

// replay serves recorded pages of issues, with their links pointed at itself, as those of an organization's one repository.
func replay(t *testing.T, file string) *httptest.Server {
	var pages []struct {
		Path     string
		Headers  struct{ Link string }
		Response json.RawMessage
	}
	readJSON(t, file, &pages)
	repository, _, _ := strings.Cut(strings.TrimPrefix(pages[0].Path, "/repos/"), "/issues?")
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for _, page := range pages {
			if at, _ := url.Parse(page.Path); at.Path == r.URL.Path && at.Query().Get("page") == r.URL.Query().Get("page") {
				w.Header().Set("Link", linkOrigin.ReplaceAllString(page.Headers.Link, "<http://"+r.Host))
				_, _ = w.Write(page.Response)
				return
			}
		}
		if r.URL.Path != "/orgs/acme/repos" {
			t.Errorf("nothing was recorded for %s", r.URL)
		}
		fmt.Fprintf(w, `[{"id": 1000, "full_name": %q}]`, repository)
	}))
	t.Cleanup(server.Close)
	return server
}

func TestGitHubReadsRecordedPages(t *testing.T) {
	recording := replay(t, filepath.Join(outside(t, "OCTOKIT_FIXTURES"), "paginate-issues.json"))
	s := newStack(t)
	p, planned := load(t, "github")
	s.apply(p, github{}.config(t, recording.URL))
	s.sync(api.SyncRequest{Connection: "github", Tap: "issues"})
	s.landedWhole("github", planned.ByName()["issues"], 13)
	rows := s.rows("github", "issues", "number")
	for number := int64(1); number <= 13; number++ {
		if !slices.ContainsFunc(rows, func(values []any) bool { return values[0] == number }) {
			t.Errorf("issue %d is missing", number)
		}
	}
}

// payloads gives one member of each example of some events. Examples share IDs, and only the last
// version of a key would be seen, so each gets its own.
func payloads(t *testing.T, folder, member string, events ...string) (records []json.RawMessage) {
	for _, event := range events {
		files, err := filepath.Glob(filepath.Join(folder, "examples", event, "*.json"))
		if must(t, err); len(files) == 0 {
			t.Fatalf("%s has no examples of %s", folder, event)
		}
		for _, file := range files {
			var payload, record map[string]json.RawMessage
			readJSON(t, file, &payload)
			must(t, json.Unmarshal(payload[member], &record))
			record["id"] = json.RawMessage(strconv.Itoa(len(records) + 1))
			records = append(records, encode(t, record))
		}
	}
	return records
}

func TestGitHubWebhookPayloadsLandWhole(t *testing.T) {
	folder := outside(t, "OCTOKIT_WEBHOOKS")
	routes := []*route{
		{At: "/repos/acme/site/issues", Tap: "issues", Records: payloads(t, folder, "issue", "issues", "issue_comment")},
		{At: "/repos/acme/site/pulls", Tap: "pull_requests", Records: payloads(t, folder, "pull_request", "pull_request", "pull_request_review")},
		{At: "/repos/acme/site/issues/comments", Tap: "comments", Records: payloads(t, folder, "comment", "issue_comment")},
	}
	repositories := &route{At: "/orgs/acme/repos", Records: []json.RawMessage{[]byte(`{"id": 1, "full_name": "acme/site"}`)}}
	provider := newStandIn(t, github{}, append(routes, repositories))
	s := newStack(t)
	p, planned := load(t, "github")
	s.apply(p, provider.config(t, provider.url))
	for _, r := range routes {
		s.sync(api.SyncRequest{Connection: "github", Tap: r.Tap})
		s.landedWhole("github", planned.ByName()[r.Tap], len(r.Records))
		t.Logf("%s: %d payloads", r.Tap, len(r.Records))
	}
}
