//go:build bench

package bench

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/sinks/iceberg"
	"github.com/taplake/taplake/test/harness"
)

// BenchmarkErase compares an erasure of 100 keys with the load of the records. The keys are spread over the whole
// load, so nearly every file has one. It counts the preview, the erasure, and the copying of those files.
func BenchmarkErase(b *testing.B) {
	const erased = 100
	s, w := services(b), newIssues(usualMix)
	source, c := fill(b, s, w, size(2_000_000)), s.Cluster(b)
	server := up(c)
	load, loadCPU := source.drain(c, 1), cpuSeconds(b, server)
	var keys []string
	for i := range erased {
		keys = append(keys, w.ids[i*len(w.ids)/erased])
	}
	args := []string{"erase", "bench.issues", "--keys-from", c.File("keys.txt", strings.Join(keys, "\n"))}
	preview := timed(func() { harness.Must(c.Try(b.Context(), args...)).Get(b) })
	erase := timed(func() { harness.Must(c.Try(b.Context(), append(args, "--yes")...)).Get(b) })
	copying := timed(func() { awaitCopies(b, c) })
	all := preview + erase + copying
	report(b, "load %.1f s; preview %.1f s, erasure %.1f s, copying files %.1f s: %.2f of the load's time, %.2f of its CPU, %d MiB peak",
		load.Seconds(), preview.Seconds(), erase.Seconds(), copying.Seconds(), all.Seconds()/load.Seconds(),
		(cpuSeconds(b, server)-loadCPU)/loadCPU, peakMiB(b, server.PID()))
	harness.SameRows(b, "the main table's count", c.Query("SELECT count(*) AS n FROM providers.bench.issues"),
		[]string{fmt.Sprintf(`{"n":%d}`, w.rows()-erased)})
}

// awaitCopies returns once no shard has a file with the bytes of an erased row.
func awaitCopies(b *testing.B, c *harness.Cluster) {
	db := c.OpenDatabase()
	for ; ; time.Sleep(50 * time.Millisecond) {
		var shard control.Writer
		harness.Check(b, db.QueryRowContext(b.Context(), `SELECT state FROM writers WHERE id LIKE '%.g1.s0'`).Scan(&shard.State))
		if !harness.Must(iceberg.Purging(shard)).Get(b) {
			return
		}
	}
}
