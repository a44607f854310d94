//go:build bench

package bench

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/taplake/taplake/test/derivetest"
	"github.com/taplake/taplake/test/harness"
	"github.com/taplake/taplake/test/harness/progress"
)

func produceEach(b *testing.B, client *kgo.Client, topic string, count int, value func(int) string) int64 {
	var records []*kgo.Record
	for n := range count {
		records = append(records, &kgo.Record{Topic: topic, Key: fmt.Append(nil, n), Value: []byte(value(n))})
		if len(records) == 5000 || n == count-1 {
			harness.Check(b, client.ProduceSync(b.Context(), records...).FirstErr())
			records = nil
		}
	}
	return int64(count)
}

// forgotten is longer than Kafka takes to drop a killed worker from its group, which is no work of derive's.
const forgotten = 15 * time.Second

// BenchmarkDerive times check and merge, and then derive, on a million files, 100,000 people and 10,000
// groups. Then it changes single memberships, kills derive for a worker with an empty folder to take over, and counts the files in Trino with and without the rules.
func BenchmarkDerive(b *testing.B) {
	c, org := services(b).Cluster(b), derivetest.Company{Files: size(1_000_000), Random: rand.New(rand.NewPCG(*seed, 0))}
	c.StartAPI()
	c.StartWorker("plan", "plan")
	setup := c.StartWorker("setup", harness.Stages(b, "plan")...)
	c.Apply(derivetest.Drive)
	setup.Stop()
	client, watch := c.Client(kgo.ProducerBatchCompression(kgo.Lz4Compression())), progress.Open(b, c)
	records := produceEach(b, client, c.Topic("bench", "files"), org.Files, org.File) +
		produceEach(b, client, c.Topic("bench", "groups"), org.Groups(), org.Group) +
		produceEach(b, client, c.Topic("bench", "users"), org.People(), org.User)

	var merge, derive *harness.Process
	derived := func(rows int64) {
		derive.Await(10*time.Minute, func() error { return atLeast(int64(derive.Metric("taplake_records_total", `stage="derive"`)), rows) })
	}
	merging := timed(func() {
		merge = c.StartWorker("merge", "check", "merge", "--commit-every", "1s")
		merge.Await(10*time.Minute, func() error { return atLeast(harness.Must(watch.Committed(b.Context())).Get(b), records) })
	})
	report(b, "check and merge    %5.1f s, %5.1f s of CPU, %d MiB", merging.Seconds(), cpuSeconds(b, merge), peakMiB(b, merge.PID()))
	deriving := timed(func() {
		derive = c.StartWorker("derive", "derive")
		derived(records)
	})
	first := cpuSeconds(b, derive)
	report(b, "first derivation   %5.1f s, %5.1f s of CPU, %d MiB: %.2f times as long",
		deriving.Seconds(), first, peakMiB(b, derive.PID()), deriving.Seconds()/merging.Seconds())

	const changes = 20
	for n := range int64(changes) {
		produceEach(b, client, c.Topic("bench", "users"), 1, org.User)
		// Answering a scrape costs derive CPU too, so there is none until it is likely to be done.
		awaitCommitted(b, watch, int(records+n+1))
		time.Sleep(200 * time.Millisecond)
		derived(records + n + 1)
	}
	each := (cpuSeconds(b, derive) - first) / changes
	report(b, "one person's groups %4.0f ms of CPU: %.2f%% of the first derivation", 1000*each, 100*each/first)

	derive.Kill()
	produceEach(b, client, c.Topic("bench", "users"), 1, org.User)
	produceEach(b, client, c.Topic("bench", "files"), 1, func(int) string { return org.File(org.Files) })
	awaitCommitted(b, watch, int(records+changes+2))
	time.Sleep(forgotten)
	takingOver := timed(func() {
		derive = c.StartWorker("successor", "derive")
		derived(2)
	})
	report(b, "taking over        %5.1f s, %5.1f s of CPU, %d MiB: %.2f times as long as the first derivation",
		takingOver.Seconds(), cpuSeconds(b, derive), peakMiB(b, derive.PID()), takingOver.Seconds()/deriving.Seconds())
	countInTrino(b, c)
}

func atLeast(got, want int64) error {
	if got < want {
		return fmt.Errorf("%d of %d", got, want)
	}
	return nil
}

func countInTrino(b *testing.B, c *harness.Cluster) {
	const reader, count = "person7@example.com", "SELECT CAST(count(*) AS varchar) FROM providers.bench.files"
	trino := c.AnalystTrino(fullSpeedTrino)
	median := func(user string) (took time.Duration, rows []string) {
		var times []time.Duration
		for range 15 {
			times = append(times, timed(func() { rows = trino.As(user).Rows(count) }))
		}
		return quantile(times[8:], 0.5), rows
	}
	plain, all := median("taplake")
	filtered, open := median(reader)
	report(b, "a count in Trino   %5.2f s for %s rows, and %.2f s for a reader's %s: %.1f times as long",
		plain.Seconds(), all[0], filtered.Seconds(), open[0], filtered.Seconds()/plain.Seconds())
	took := timed(func() { harness.SameRows(b, "the reader's count in DuckDB", c.Column(count, "--as", reader), open) })
	report(b, "the same in DuckDB %5.2f s", took.Seconds())
}
