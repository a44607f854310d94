//go:build bench

package bench

import (
	"flag"
	"fmt"
	"strconv"
	"testing"

	"github.com/taplake/taplake/test/harness"
	"github.com/taplake/taplake/test/harness/progress"
)

var tableRows = flag.Int("rows", 500_000, "for Commits: rows in the table")

// liveFiles counts data and delete files.
const liveFiles = `SELECT cast(summary['total-data-files'] AS bigint) + cast(summary['total-delete-files'] AS bigint)
	FROM providers.bench."issues$snapshots" ORDER BY committed_at DESC LIMIT 1`

// health is what a table costs after each commit of a stretch.
type health struct{ commitSeconds, files, scanSeconds []float64 }

// BenchmarkCommits makes 2,000 commits of 1,000 random updates, and compares the last twentieth of them
// with the second. Each is a load, whose end commits at once.
func BenchmarkCommits(b *testing.B) {
	const updates = 1000
	c, commits := services(b).Cluster(b), size(2000)
	server, workload := c.Up("--commit-every", "1h"), newIssues(onlyFresh)
	c.Apply(plugin(`{"name": "issues", ` + workload.declarations() + "}"))
	source, watch := newTopic(b, c, c.Topic("bench", "issues"), workload), progress.Open(b, c)
	source.send(*tableRows)
	c.Wait()
	workload.mix = onlyUpdates
	trino := c.Trino(fullSpeedTrino)
	for range 5 {
		warmScanTime(trino)
	}

	commit := func(load int) {
		header := fmt.Sprint("load=", load)
		source.send(updates, header)
		source.produce(harness.Record("", fmt.Sprintf(`{"full": false, "count": %d}`, updates), header, "op=load_end"))
		awaitCommitted(b, watch, source.records)
	}
	var early, late health
	stretch := max(1, commits/20)
	for n := range commits {
		h := &late
		if n >= stretch && n < 2*stretch {
			h = &early
		} else if n < commits-stretch {
			commit(n + 1)
			continue
		}
		before := server.Metric("taplake_commit_seconds_sum", `stage="merge"`)
		commit(n + 1)
		h.scanSeconds = append(h.scanSeconds, scanTime(trino).Seconds())
		h.files = append(h.files, harness.Must(strconv.ParseFloat(trino.Rows(liveFiles)[0], 64)).Get(b))
		h.commitSeconds = append(h.commitSeconds, server.Metric("taplake_commit_seconds_sum", `stage="merge"`)-before)
	}

	compare := func(what string, early, late []float64) {
		first, last := quantile(early, 0.5), quantile(late, 0.5)
		report(b, "%-16s median %.3f over commits %d to %d, %.3f over the last %d: %.2f times", what, first, stretch, 2*stretch, last, stretch, last/first)
	}
	compare("commit seconds", early.commitSeconds, late.commitSeconds)
	compare("live files", early.files, late.files)
	compare("scan seconds", early.scanSeconds, late.scanSeconds)
	if wrong := wrongTables(trino, workload.mainTable()); len(wrong) > 0 {
		b.Errorf("wrong tables: %s", wrong)
	}
}
