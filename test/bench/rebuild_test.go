//go:build bench

package bench

import (
	"strings"
	"testing"

	"github.com/taplake/taplake/test/harness"
)

// BenchmarkRebuild compares rebuilds, each from its approval to its swap, with the first load of the same records. The
// first changes no row. The second changes a column's type, and so writes every row again with a new time.
func BenchmarkRebuild(b *testing.B) {
	s := services(b)
	source, c := fill(b, s, newIssues(usualMix), size(2_000_000)), s.Cluster(b)
	server := up(c)
	load, loadCPU := source.drain(c, 1), cpuSeconds(b, server)
	measure := func(what string) {
		id, before := strings.Fields(c.Run("rebuild", "request", "bench.issues"))[1], cpuSeconds(b, server)
		rebuild := timed(func() { harness.Must(c.Try(b.Context(), "rebuild", "approve", id, "--wait")).Get(b) })
		report(b, "first load %.0f records/s, %s %.0f records/s: %.2f times as fast, with %.2f of the CPU, %d MiB peak", source.rate(load), what,
			source.rate(rebuild), load.Seconds()/rebuild.Seconds(), (cpuSeconds(b, server)-before)/loadCPU, peakMiB(b, server.PID()))
	}
	measure("rebuild")
	source.workload = retyped{source.workload}
	source.drain(c, 1)
	measure("rebuild of every row")
	source.checkRows(c)
}

// retyped is the issues with a priority that is a number, where it was an integer.
type retyped struct{ workload }

func (r retyped) declarations() string {
	return strings.Replace(r.workload.declarations(), `"priority": {"type": "integer"`, `"priority": {"type": "number"`, 1)
}
