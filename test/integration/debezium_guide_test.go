//go:build integration

package integration

import (
	"errors"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	"github.com/taplake/taplake/test/guidetest"
	"github.com/taplake/taplake/test/harness"
)

// takesAMoment matches the steps of which the guide says that they may have to be run again.
var takesAMoment = regexp.MustCompile(`^taplake (infer|query) |pg_drop_replication_slot`)

// followDebeziumGuide runs the guide on a database of its own, and on the Kafka Connect that listens at an address.
func followDebeziumGuide(t *testing.T, connect string) {
	c := harness.New(t)
	host, port, err := net.SplitHostPort(c.Env["POSTGRES_ADDRESS"])
	harness.Check(t, err)
	guide := guidetest.Open(t, harness.Root(), "debezium", c.Dir,
		"localhost:9092", c.Kafka(), "localhost:8083", connect, "localhost", host, "5432", port, "shopdb", c.Name)

	bin := t.TempDir()
	harness.Check(t, errors.Join(
		os.Symlink(harness.Binary(t), filepath.Join(bin, "taplake")),
		os.Symlink(filepath.Join(c.Env["SERVICES_CACHE"], "programs", "bin", "psql"), filepath.Join(bin, "psql"))))
	env := map[string]string{
		"PATH": bin + string(os.PathListSeparator) + os.Getenv("PATH"), "PGHOST": host, "PGPORT": port, "PGUSER": c.Env["POSTGRES_USER"],
		"TAPLAKE_TOPIC_PREFIX": c.Name + "lake", "TAPLAKE_LISTEN": "127.0.0.1:0",
	}
	guide.Env = c.Environ(env)

	db := c.OpenDatabase()
	t.Cleanup(func() { // the guide leaves its role, and a failure leaves its connector and slot too
		harness.Must(harness.Output(exec.Command("curl", "-sS", "-X", "DELETE", "http://"+connect+"/connectors/"+c.Name))).Get(t)
		dropSlot(t, db, c.Name)
		harness.Must(db.Exec("DROP TABLE IF EXISTS orders, customers; DROP ROLE IF EXISTS " + c.Name + "_debezium")).Get(t)
	})

	for _, block := range guide.Blocks {
		switch block.Language {
		case "sh":
			c.Launch("up", env, "sh", "-c", "exec "+block.Text).Await(2*time.Minute, func() error {
				_, err := os.Stat(filepath.Join(c.Dir, "taplake-data", "server.json"))
				return err
			})
		case "console":
			for _, step := range block.Steps() {
				if takesAMoment.MatchString(step.Line) {
					harness.Eventually(t, time.Minute, func() error { return guide.Run(step) })
				} else {
					harness.Check(t, guide.Run(step))
				}
			}
		default:
			t.Fatalf("nothing runs this block of %s:\n%s", block.Language, block.Text)
		}
	}
}
