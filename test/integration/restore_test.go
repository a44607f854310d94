//go:build integration

package integration

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/taplake/taplake/test/harness"
)

// This follows the steps of docs/operations.md.
func TestARestoredDatabaseCatchesUpFromKafka(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	processes, topic, backup := startShop(t, c), c.Topic("shop", "orders"), filepath.Join(c.Dir, "backup.dump")
	postgres := func(program string, args ...string) {
		path := filepath.Join(c.Env["SERVICES_CACHE"], "programs", "bin", program)
		harness.Must(harness.Output(exec.CommandContext(t.Context(), path, append(args, "--dbname", c.Database)...))).Get(t)
	}
	c.Produce(topic, order("a", 1, `"total": 1`), order("b", 1, `"total": 2`))
	c.Wait()
	postgres("pg_dump", "--format", "custom", "--file", backup)
	c.Produce(topic, order("a", 2, `"total": 3`), order("c", 1, `"total": 4`))
	c.Wait()

	for _, p := range processes {
		p.Stop()
		harness.Check(t, os.RemoveAll(p.Data))
	}
	postgres("pg_restore", "--clean", backup)
	c.StartAPI()
	c.Run("verify")
	const orders = "SELECT id, total FROM providers.shop.orders"
	harness.SameRows(t, "as of the backup", canonical(t, c.Query(orders)), []string{`{"id":"a","total":1}`, `{"id":"b","total":2}`})

	c.StartWorker("workers", harness.Stages(t)...)
	c.Produce(topic, order("b", 2, `"total": 5`))
	c.Wait()
	harness.SameRows(t, "caught up", canonical(t, c.Query(orders)),
		[]string{`{"id":"a","total":3}`, `{"id":"b","total":5}`, `{"id":"c","total":4}`})
	c.Run("verify", "shop")

	// A drop that came after the backup has to be repeated.
	c.Run("tap", "drop", "shop.orders", "--yes")
	c.Run("connection", "drop", "shop", "--yes")
	c.Run("workspace", "create", "sales")
	c.Run("workspace", "drop", "sales", "--yes")
	c.Apply(shop)
	c.Produce(topic, order("d", 1, `"total": 6`))
	c.Wait()
	harness.SameRows(t, "after a drop", canonical(t, c.Query(orders)), []string{`{"id":"d","total":6}`})
	c.Run("verify")
}
