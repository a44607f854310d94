//go:build bench

package bench

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/taplake/taplake/test/harness"
)

// contender drains the topic into tables of the cluster's warehouse.
type contender struct {
	name  string
	drain func(*testing.B, *harness.Cluster, *topic) result
	// tables is what Trino then checks. A contender that does the whole job must get them right.
	tables   func(*issues) []expectation
	wholeJob bool
}

type result struct {
	took, scan time.Duration
	peakMiB    uint64
}

var contenders = []contender{
	{"taplake", drainWithTaplake, (*issues).taplakeTables, true},
	{"spark", drainWithSpark, (*issues).peerTables, true},
	{"flink", flink("flink.sql", ""), (*issues).peerTables, true},
	{"flink_plain", flink("flink-plain.sql", "labels ARRAY<ROW<id STRING, name STRING, color STRING>>,"), (*issues).mainTable, false},
	{"connect", drainWithConnect, nil, false},
}

// BenchmarkPeers lets each contender drain the same topic. A peer's start-up is left out of its time;
// taplake's apply is counted.
func BenchmarkPeers(b *testing.B) {
	s, workload := services(b), newIssues(usualMix)
	source := fill(b, s, workload, size(2_000_000))
	report(b, "%d records of %d bytes; %d rows expected", source.records, source.bytes/int64(source.records), workload.rows())
	results := map[string]result{}
	for _, who := range contenders {
		b.Run(who.name, func(b *testing.B) { results[who.name] = who.measure(b, s.Cluster(b), *source, workload) })
	}
	ours, ran := results["taplake"]
	for _, who := range contenders[1:] {
		if theirs, both := results[who.name]; ran && both {
			line := fmt.Sprintf("taplake has %.2f times the rate of %s, in %.2f times the memory",
				theirs.took.Seconds()/ours.took.Seconds(), who.name, float64(ours.peakMiB)/float64(theirs.peakMiB))
			if theirs.scan > 0 {
				line += fmt.Sprintf("; its scan takes %.2f times as long", ours.scan.Seconds()/theirs.scan.Seconds())
			}
			report(b, "%s", line)
		}
	}
}

func (who contender) measure(b *testing.B, c *harness.Cluster, source topic, workload *issues) result {
	source.b = b
	r := who.drain(b, c, &source)
	var stored int64
	for _, object := range harness.Must(c.Objects(b.Context())).Get(b) {
		stored += *object.Size
	}
	line := fmt.Sprintf("%7.0f records/s %5d MiB peak %5d MiB stored", source.rate(r.took), r.peakMiB, stored>>20)
	if who.tables != nil {
		trino, verdict := trinoOn(b, c), "right"
		r.scan = warmScanTime(trino)
		if wrong := wrongTables(trino, who.tables(workload)); len(wrong) > 0 {
			verdict = "wrong: " + strings.Join(wrong, ", ")
			if who.wholeJob {
				b.Error(verdict)
			}
		}
		line += fmt.Sprintf(" %5.1f s Trino scan; tables %s", r.scan.Seconds(), verdict)
	}
	report(b, "%s", line)
	return r
}

func drainWithTaplake(b *testing.B, c *harness.Cluster, source *topic) result {
	server := up(c)
	took := source.drain(c, 1)
	return result{took: took, peakMiB: peakMiB(b, server.PID())}
}
