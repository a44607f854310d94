//go:build bench

package bench

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/taplake/taplake/test/harness"
)

// BenchmarkUndo compares an undo of the last hundredth of the records with a rebuild of the same tap. Each is timed
// from its command until every stage shows it.
func BenchmarkUndo(b *testing.B) {
	s, records := services(b), size(2_000_000)
	source, c := fill(b, s, newIssues(usualMix), records-records/100), s.Cluster(b)
	rows, firsts, lasts := source.workload.rows(), map[int32]int64{}, map[int32]int64{}
	for source.records < records {
		for _, r := range source.send(min(records-source.records, 2000)) {
			noteOffset(r, firsts, lasts)
		}
	}
	server := up(c)
	source.drain(c, 1)
	measure := func(args ...string) (time.Duration, float64) {
		awaitRest(b, server)
		before := cpuSeconds(b, server)
		took := timed(func() { harness.Must(c.Try(b.Context(), args...)).Get(b) })
		return took, cpuSeconds(b, server) - before
	}
	id := strings.Fields(c.Run("rebuild", "request", "bench.issues"))[1]
	rebuild, rebuildCPU := measure("rebuild", "approve", id, "--wait")
	args := []string{"undo", "bench.issues", "--yes"}
	for partition, first := range firsts {
		args = append(args, "--offsets", fmt.Sprintf("%d:%d-%d", partition, first, lasts[partition]))
	}
	undo, undoCPU := measure(args...)
	report(b, "rebuild %.1f s (%.1f s of CPU), undo %.1f s (%.1f s of CPU): %.2f times as long",
		rebuild.Seconds(), rebuildCPU, undo.Seconds(), undoCPU, undo.Seconds()/rebuild.Seconds())
	harness.SameRows(b, "the main table's count", c.Query("SELECT count(*) AS n FROM providers.bench.issues"), []string{fmt.Sprintf(`{"n":%d}`, rows)})
}

// awaitRest returns once the server has compacted what came before, which it may begin only at a shard's next upkeep.
func awaitRest(b *testing.B, server *harness.Process) {
	for busy := true; busy; {
		before := cpuSeconds(b, server)
		time.Sleep(12 * time.Second)
		busy = cpuSeconds(b, server)-before > 1
	}
}

func noteOffset(r *kgo.Record, firsts, lasts map[int32]int64) {
	if _, known := firsts[r.Partition]; !known {
		firsts[r.Partition] = r.Offset
	}
	lasts[r.Partition] = r.Offset
}
