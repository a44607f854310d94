//go:build integration

package integration

import (
	"bufio"
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/taplake/taplake/test/harness"
)

// ordersMatching is a tap of four shards that takes the keys of a pattern.
func ordersMatching(pattern string) string {
	return fmt.Sprintf(`{"slug": "shop", "taps": [{"name": "orders", "shards": 4, "history": true, "schema": {"type": "object", "required": ["id"], "properties": {
		"id": {"type": "string", "pattern": %q, "x-transformDedupKey": true}, "v": {"type": "integer", "x-transformOrdering": true}}}}]}`, pattern)
}

// dbtProject sets up the manual's profile and incremental model, and gives a function that runs a verb of testdata/dbt_project.py there.
func dbtProject(t *testing.T, c *harness.Cluster) func(verb string) []string {
	folder := t.TempDir()
	harness.Check(t, os.Mkdir(filepath.Join(folder, "models"), 0o700))
	for name, text := range map[string]string{
		"dbt_project.yml":   "{name: shop, profile: taplake, flags: {send_anonymous_usage_stats: false}}",
		"profiles.yml":      harness.Recipe(t, "engines.md", "dbt", "yaml"),
		"models/orders.sql": harness.Recipe(t, "history.md", "An incremental dbt model", "sql"),
	} {
		harness.Check(t, os.WriteFile(filepath.Join(folder, name), []byte(text), 0o600))
	}
	cmd := exec.CommandContext(t.Context(), "python3", harness.Must(filepath.Abs("testdata/dbt_project.py")).Get(t))
	var log strings.Builder
	cmd.Dir, cmd.Stderr = folder, &log
	cmd.Env = c.Environ(map[string]string{"TAPLAKE_URL": c.URL, "TAPLAKE_TOKEN": c.Token, "HOME": folder, "DO_NOT_TRACK": "1"})
	verbs, answers := harness.Must(cmd.StdinPipe()).Get(t), bufio.NewScanner(harness.Must(cmd.StdoutPipe()).Get(t))
	harness.Check(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // the end of the test has killed it
	return func(verb string) (lines []string) {
		began := time.Now()
		harness.Must(fmt.Fprintln(verbs, verb)).Get(t)
		for answers.Scan() {
			if answers.Text() == "" {
				t.Logf("%s took %s", verb, time.Since(began))
				return lines
			}
			lines = append(lines, answers.Text())
		}
		err := cmd.Wait()
		t.Fatalf("%s: %v\n%s", verb, err, &log)
		return nil
	}
}

// churn updates and deletes the keys a0 to a199, some with late versions, until ctx ends.
func churn(ctx context.Context, client *kgo.Client) {
	for v := 10; ctx.Err() == nil; v++ {
		id := fmt.Sprint("a", rand.IntN(200))
		value := fmt.Sprintf(`{"id": %q, "v": %d}`, id, v-rand.IntN(2)*rand.IntN(500))
		next := harness.Record(id, value)
		if rand.IntN(4) == 0 {
			next = harness.Record(id, value, "op=delete")
		}
		client.ProduceSync(context.WithoutCancel(ctx), next) // the table is the model, so one that is lost does no harm
		time.Sleep(20 * time.Millisecond)
	}
}

// The keys b… come by a replay, and c… leave by a rebuild. Neither is sent again, so only their new times can tell the model.
func TestTheManualsIncrementalModelEndsEqualToItsTable(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	c.Up("--commit-every", "1s")
	dbt := dbtProject(t, c)
	c.Apply(ordersMatching("^[acd]"))
	topic := c.Topic("shop", "orders")
	var first []*kgo.Record
	for n := range 80 {
		id := fmt.Sprint(string("abcd"[n%4]), n)
		first = append(first, harness.Record(id, fmt.Sprintf(`{"id": %q, "v": 1}`, id)))
	}
	c.Produce(topic, first...)
	c.Wait()
	dbt("install")

	ctx, stop := context.WithCancel(t.Context())
	var background sync.WaitGroup
	defer background.Wait()
	defer stop()
	client := c.Client(kgo.DefaultProduceTopic(topic))
	background.Go(func() { churn(ctx, client) })
	dbt("run")
	c.Apply(ordersMatching("^[abcd]"))
	c.Run("quarantine", "replay", "shop.orders")
	dbt("run")
	c.Apply(ordersMatching("^[abd]"))
	c.Run("rebuild", "approve", strings.Fields(c.Run("rebuild", "request", "shop.orders"))[1], "--accept-loss", "--wait")
	dbt("run")
	stop()
	background.Wait()
	c.Wait()
	dbt("run")

	harness.SameRows(t, "the kinds of key", c.Query("SELECT DISTINCT id[1] AS kind FROM providers.shop.orders ORDER BY 1"),
		[]string{`{"kind":"a"}`, `{"kind":"b"}`, `{"kind":"d"}`})
	want := c.Query("SELECT id, v, epoch_us(_parable_loaded_at) AS loaded FROM providers.shop.orders")
	harness.SameRows(t, "the model", canonical(t, dbt("rows")), canonical(t, want))
	harness.SameRows(t, "rows that nothing changed and that were copied again", dbt("recopied"), []string{"0"})
	for _, query := range []string{"shop.orders__history", "catalog.tables WHERE table_name = 'orders__history'"} {
		harness.SameRows(t, "a reader's "+query, c.Query("SELECT count(*) AS n FROM providers."+query, "--as", "a@example.com"), []string{`{"n":0}`})
	}
}
