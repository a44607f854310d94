//go:build bench

package bench

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/taplake/taplake/test/harness"
	"github.com/taplake/taplake/test/harness/progress"
)

// BenchmarkScale loads ten million records. Its part Tenth compares their rate with that of a tenth as
// many; Restart times a merge worker that starts on them.
func BenchmarkScale(b *testing.B) {
	s, records := services(b), size(10_000_000)
	var tenthRate float64
	b.Run("Tenth", func(b *testing.B) {
		source, c := fill(b, s, newIssues(usualMix), records/10), s.Cluster(b)
		up(c)
		tenthRate = source.rate(source.drain(c, 1))
		report(b, "%d records at %.0f records/s", source.records, tenthRate)
	})

	source, c := fill(b, s, newIssues(usualMix), records), s.Cluster(b)
	server := up(c)
	peakTopics := watchTopics(b, c)
	took := source.drain(c, 1)
	report(b, "%d records in %.0f s: %.0f records/s, %d MiB peak, at most %d MiB in internal topics",
		source.records, took.Seconds(), source.rate(took), peakMiB(b, server.PID()), peakTopics()>>20)
	if tenthRate > 0 {
		report(b, "%.2f times the rate of a tenth as many", source.rate(took)/tenthRate)
	}
	source.checkRows(c)
	server.Stop()

	b.Run("Restart", func(b *testing.B) {
		c.StartWorker("check", "check")
		for _, state := range []string{"kept", "gone"} {
			if state == "gone" {
				harness.Check(b, os.RemoveAll(server.Data))
			}
			back := restartMerge(b, c, source)
			report(b, "local state %s: %.2f s to the first commit, %.1f%% of the load's time", state, back.Seconds(), 100*back.Seconds()/took.Seconds())
		}
	})
}

// restartMerge times a merge worker, on the local state of `up`, from its start until it has committed
// new records and updates that waited for it.
func restartMerge(b *testing.B, c *harness.Cluster, source *topic) time.Duration {
	watch := progress.Open(b, c)
	source.send(1000)
	var merge *harness.Process
	took := timed(func() {
		merge = c.Start("up", "worker", "merge", "--commit-every", "100ms")
		awaitCommitted(b, watch, source.records)
	})
	merge.Stop()
	return took
}

func awaitCommitted(b *testing.B, watch *progress.Watch, messages int) {
	deadline := time.Now().Add(10 * time.Minute)
	for harness.Must(watch.Committed(b.Context())).Get(b) < int64(messages) {
		if time.Now().After(deadline) {
			b.Fatalf("%d messages were not committed in ten minutes", messages)
		}
		time.Sleep(20 * time.Millisecond)
	}
}

// watchTopics asks the broker, twice a second, for the bytes on its disk in the cluster's own topics.
// The function that it returns ends that, and gives the most.
func watchTopics(b *testing.B, c *harness.Cluster) (peak func() int64) {
	client, done, result := c.Client(), make(chan struct{}), make(chan int64, 1)
	go func() {
		var most int64
		defer func() { result <- most }()
		for {
			reply, err := kmsg.NewPtrDescribeLogDirsRequest().RequestWith(b.Context(), client)
			if err != nil {
				return // peak reports it; without a call of peak, the benchmark is over
			}
			most = max(most, bytesIn(reply, c.Name))
			select {
			case <-done:
				return
			case <-time.After(500 * time.Millisecond):
			}
		}
	}()
	return func() int64 {
		if len(result) > 0 {
			b.Error("the broker stopped telling the topics' sizes")
		}
		close(done)
		return <-result
	}
}

func bytesIn(reply *kmsg.DescribeLogDirsResponse, prefix string) (total int64) {
	for _, dir := range reply.Dirs {
		for _, topic := range dir.Topics {
			for _, partition := range topic.Partitions {
				if strings.HasPrefix(topic.Topic, prefix) {
					total += partition.Size
				}
			}
		}
	}
	return total
}

// BenchmarkShards compares the CPU time for a record of one process, with one shard, and of four check
// and four merge workers on four shards. One more process has the API there, and another the other stages.
func BenchmarkShards(b *testing.B) {
	s := services(b)
	source := fill(b, s, newIssues(usualMix), size(2_000_000))
	cost := func(what string, c *harness.Cluster, shards int, processes ...*harness.Process) float64 {
		before := cpuSeconds(b, processes...)
		took := source.drain(c, shards)
		micros := (cpuSeconds(b, processes...) - before) * 1e6 / float64(source.records)
		report(b, "%s: %.1f µs of CPU a record, %.0f records/s", what, micros, source.rate(took))
		source.checkRows(c)
		for _, p := range processes {
			p.Stop()
		}
		return micros
	}
	c := s.Cluster(b)
	one := cost("one process", c, 1, up(c))

	c = s.Cluster(b)
	c.Settings["TAPLAKE_COMMIT_EVERY"] = "10s"
	processes := []*harness.Process{c.StartAPI(), c.StartWorker("others", harness.Stages(b, "check", "merge")...)}
	for i := range 4 {
		for _, stage := range []string{"check", "merge"} {
			processes = append(processes, c.StartWorker(fmt.Sprint(stage, i), stage))
		}
	}
	report(b, "four shards take %.2f times the CPU of one process", cost("four shards", c, 4, processes...)/one)
}
