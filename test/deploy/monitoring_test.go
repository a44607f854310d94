//go:build integration

package deploy

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/taplake/taplake/test/embedtest"
	"github.com/taplake/taplake/test/harness"
)

func read(t *testing.T, name string) string {
	return string(harness.Must(os.ReadFile(filepath.Join(harness.Root(), "deploy", name))).Get(t))
}

func TestAlerts(t *testing.T) {
	tool(t, "promtool", "check", "config", "deploy/prometheus/prometheus.yml")
	tool(t, "promtool", "check", "rules", "deploy/prometheus/alerts.yml")
	tool(t, "promtool", "test", "rules", "deploy/prometheus/alerts_test.yml")
}

// promtool reads only rule files, so the queries of the dashboard and of autoscaling are given to it as rules.
func TestQueriesParse(t *testing.T) {
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	harness.Check(t, json.Unmarshal([]byte(read(t, "grafana/taplake.json")), &dashboard))
	var queries []string
	for _, panel := range dashboard.Panels {
		queries = append(queries, strings.NewReplacer("$__rate_interval", "1m", "$__range", "1h").Replace(panel.Targets[0].Expr))
	}
	for _, match := range regexp.MustCompile(`query: (.*)`).FindAllStringSubmatch(read(t, "kubernetes/autoscaling.yaml"), -1) {
		queries = append(queries, match[1])
	}
	rules := "groups:\n- name: queries\n  rules:\n"
	for i, query := range queries {
		rules += fmt.Sprintf("  - {record: query%d, expr: %q}\n", i, query)
	}
	file := filepath.Join(t.TempDir(), "rules.yml")
	harness.Check(t, os.WriteFile(file, []byte(rules), 0o600))
	if out := tool(t, "promtool", "check", "rules", file); !strings.Contains(out, fmt.Sprintf(" %d rules found", len(queries))) {
		t.Errorf("promtool did not see the %d queries: %s", len(queries), out)
	}
}

const notes = `{"slug": "notes", "taps": [{"name": "all", "schema": {"type": "object", "required": ["id"], "properties": 
	{"id": {"type": "integer", "x-accessPrincipal": "user"}}}}]}`

func TestEveryMetricThatIsNamedIsServed(t *testing.T) {
	c := harness.New(t)
	server := c.Up("--embeddings-url", embedtest.Start(t, embedtest.Anagrams).URL, "--embeddings-model", "one", "--embeddings-key", embedtest.Key)
	c.Apply(strings.Replace(notes, `{"id": {`, `{"text": {"type": "string", "x-transformEmbed": true}, "id": {`, 1))
	c.Run("erase", "notes.all", "2", "--yes")
	c.Run("send", "notes.all", c.File("notes.jsonl", "{\"id\": 1, \"text\": \"a note\"}\n{\"id\": 2}\n{}\n"))
	c.Run("rebuild", "request", "notes.all")                    // it waits for approval, which is a problem
	c.Run("mirror", "add", "empty", "--rest", c.URL+"/iceberg") // notes has access rules, so it calls nothing
	for _, file := range []string{"prometheus/alerts.yml", "grafana/taplake.json", "kubernetes/autoscaling.yaml", "../docs/monitoring.md"} {
		names := regexp.MustCompile(`\b(taplake|process|go)_[a-z_]+`).FindAllString(read(t, file), -1)
		if len(names) == 0 {
			t.Errorf("%s names no metric", file)
		}
		harness.Eventually(t, 30*time.Second, func() error {
			served := server.Metrics()
			for _, name := range names {
				if !regexp.MustCompile(`(?m)^` + name + `(_count)?[{ ]`).MatchString(served) {
					return fmt.Errorf("%s names %s, which /metrics lacks", file, name)
				}
			}
			return nil
		})
	}
}

// Autoscaling starts from this.
func TestLagShowsWhileAStageHasNoWorker(t *testing.T) {
	c := harness.New(t)
	api := c.StartAPI()
	c.StartWorker("plan", "plan", "publish")
	check := c.StartWorker("check", "check")
	c.Apply(strings.Replace(notes, `, "x-accessPrincipal": "user"`, "", 1)) // with it, apply waits for derive
	lagIs := func(stage string, want float64) {
		harness.Eventually(t, time.Minute, func() error {
			if got := api.Metric("taplake_lag_records", fmt.Sprintf("stage=%q", stage)); got != want {
				return fmt.Errorf("the lag of %s is %v, want %v", stage, got, want)
			}
			return nil
		})
	}
	c.Produce(c.Topic("notes", "all"), harness.Record("1", `{"id": 1}`), harness.Record("2", `{"id": 2}`))
	lagIs("merge", 2)
	check.Stop()
	c.Produce(c.Topic("notes", "all"), harness.Record("3", `{"id": 3}`))
	lagIs("check", 1)
}
