//go:build integration

package integration

import (
	"fmt"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/test/harness"
)

// startPgBouncer puts PgBouncer before a cluster's database, and returns the address to use instead.
func startPgBouncer(t *testing.T, c *harness.Cluster, mode string, poolSize int) string {
	address, server := harness.FreeAddress(t), c.Env["POSTGRES_ADDRESS"]
	_, port, _ := net.SplitHostPort(address)
	_, serverPort, _ := net.SplitHostPort(server)
	config := fmt.Sprintf("[databases]\n* = host=127.0.0.1 port=%s user=%s\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = %s\n"+
		"unix_socket_dir =\nauth_type = any\npool_mode = %s\ndefault_pool_size = %d\nmax_client_conn = 200\n"+
		"server_round_robin = 1\n", // so that each transaction meets another session than the last
		serverPort, c.Env["POSTGRES_USER"], port, mode, poolSize)
	if os.Geteuid() == 0 {
		config += "user = nobody\n"
	}
	c.Launch("pgbouncer", nil, "pgbouncer", c.File("pgbouncer.ini", config)).Await(time.Minute, func() error {
		socket, err := net.Dial("tcp", address)
		if err == nil {
			err = socket.Close()
		}
		return err
	})
	return strings.Replace(c.Database, server, address, 1)
}

func TestTheStackRunsThroughPgBouncer(t *testing.T) {
	t.Parallel()
	for mode, poolSize := range map[string]int{"session": 100, "transaction": 3} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			c := harness.New(t)
			pooled := startPgBouncer(t, c, mode, poolSize)
			var opening errgroup.Group
			dbs := make([]*control.DB, 4)
			for i := range dbs { // they start together, and one of them migrates
				opening.Go(func() (err error) {
					if dbs[i], err = control.Open(t.Context(), pooled); err == nil {
						t.Cleanup(func() { harness.Check(t, dbs[i].Close()) })
					}
					return err
				})
			}
			harness.Check(t, opening.Wait())

			// One worker pauses while it holds a lock, and another takes over by and by.
			locked, resume, paused := make(chan struct{}), make(chan struct{}), make(chan error, 1)
			harness.Must(dbs[0].Writers.Take(t.Context(), "paused")).Get(t)
			go func() {
				paused <- dbs[0].Update(t.Context(), func(tx control.Store) error {
					_, err := tx.Writers.Take(t.Context(), "paused")
					close(locked)
					<-resume
					return err
				})
			}()
			<-locked
			defer func() {
				if close(resume); <-paused == nil {
					t.Error("the paused transaction committed")
				}
			}()

			c.Settings["TAPLAKE_DATABASE"] = pooled
			c.Up()
			c.StartWorker("second", "check", "merge")
			c.Apply(shop)
			c.Produce(c.Topic("shop", "orders"), order("a", 2, `"total": 2`), order("a", 1, `"total": 1`), order("b", 1, `"total": 3`))
			c.Wait()
			harness.SameRows(t, "orders", canonical(t, c.Query("SELECT id, total FROM providers.shop.orders")), []string{`{"id":"a","total":2}`, `{"id":"b","total":3}`})
			harness.Must(dbs[1].Writers.Take(t.Context(), "paused")).Get(t)
		})
	}
}
