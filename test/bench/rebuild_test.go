//go:build bench

package bench

import (
	"strings"
	"testing"

	"github.com/taplake/taplake/test/harness"
)

// BenchmarkRebuild compares a rebuild, from its approval to its swap, with the first load of the same records.
func BenchmarkRebuild(b *testing.B) {
	s := services(b)
	source, c := fill(b, s, newIssues(usualMix), size(2_000_000)), s.Cluster(b)
	server := up(c)
	load := source.drain(c, 1)
	id := strings.Fields(c.Run("rebuild", "request", "bench.issues"))[1]
	rebuild := timed(func() { harness.Must(c.Try(b.Context(), "rebuild", "approve", id, "--wait")).Get(b) })
	report(b, "first load %.0f records/s, rebuild %.0f records/s: %.2f times as fast, %d MiB peak",
		source.rate(load), source.rate(rebuild), load.Seconds()/rebuild.Seconds(), peakMiB(b, server.PID()))
	source.checkRows(c)
}
