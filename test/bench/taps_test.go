//go:build bench

package bench

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/taplake/taplake/stages/merge"
	"github.com/taplake/taplake/test/harness"
	"github.com/taplake/taplake/test/harness/progress"
)

var profileTo = flag.String("profile-to", "", "for Taps: a file for taplake's CPU profile, of the middle third of the updates")

// BenchmarkTaps holds 200 taps of 5,000 rows in one process, updates each ten times a second, and lets them idle.
// They keep up if no tap's tables were ever more than three commit intervals behind.
func BenchmarkTaps(b *testing.B) {
	const rows, perSecond = 5000, 10
	c, count, length := services(b).Cluster(b), size(200), cmp.Or(*durationFlag, time.Minute)
	server := c.Up()
	var declared []string
	var taps []*topic
	words := newTracker(*seed)
	for i := range count {
		workload := &issues{tracker: words, mix: onlyFresh}
		declared = append(declared, fmt.Sprintf(`{"name": "tap%d", %s}`, i, workload.declarations()))
		taps = append(taps, &topic{name: c.Topic("bench", fmt.Sprint("tap", i)), workload: workload})
	}
	client := c.Client(kgo.ProducerBatchCompression(kgo.Lz4Compression()))
	send := func(records []*kgo.Record) { harness.Check(b, client.ProduceSync(b.Context(), records...).FirstErr()) }
	forEach := func(to []*topic, each int) (records []*kgo.Record) {
		for _, tap := range to {
			for range each {
				key, value := tap.workload.next()
				records = append(records, &kgo.Record{Topic: tap.name, Key: key, Value: value})
			}
		}
		return records
	}
	committed := func() float64 { return server.Metric("taplake_commit_seconds_count", `stage="merge"`) }
	phase := func(name string, do func()) (commits float64) {
		pids := []int{server.PID(), c.PID(b, "kafka"), c.PID(b, "minio"), c.PID(b, "postgres")}
		before, commitsBefore := familyCPU(b, pids), committed()
		took := timed(do).Seconds()
		share, each := familyCPU(b, pids), make([]float64, len(pids))
		commits = committed() - commitsBefore
		for i := range share {
			used := share[i] - before[i]
			share[i], each[i] = 100*used/took, 1000*used/commits
		}
		report(b, "%-26s %5.1f s; of a core: %5.1f%%, Kafka %5.1f%%, MinIO %5.1f%%, PostgreSQL %5.1f%%; %d MiB peak so far",
			name, took, share[0], share[1], share[2], share[3], peakMiB(b, server.PID()))
		if commits > 0 {
			report(b, "%26.0f commits; ms of CPU for each: %5.1f, Kafka %5.1f, MinIO %5.1f, PostgreSQL %5.1f", commits, each[0], each[1], each[2], each[3])
		}
		return commits
	}
	wait := func() { harness.Must(c.Try(b.Context(), "status", "--wait")).Get(b) }

	phase(fmt.Sprintf("apply %d taps", count), func() { c.Apply(plugin(declared...)) })
	phase(fmt.Sprintf("load %d rows each", rows), func() {
		for i, tap := range taps {
			send(forEach(taps[i:i+1], rows))
			tap.workload.(*issues).mix = onlyUpdates
		}
		wait()
	})
	const step = time.Second / perSecond
	// The updates are made up beforehand, since that would take processor time from what is measured.
	updates := make([][]*kgo.Record, length/step)
	for n := range updates {
		updates[n] = forEach(taps, 1)
	}
	var behind []time.Duration // the tap that is furthest behind, once a second
	watch := progress.Open(b, c)
	commits := phase(fmt.Sprintf("%d updates a second each", perSecond), func() {
		began, profiling := time.Now(), errgroup.Group{}
		profiling.Go(func() error { return saveProfile(c, length/3) })
		for n := range updates {
			time.Sleep(time.Until(began.Add(time.Duration(n) * step)))
			if send(updates[n]); n%perSecond != perSecond-1 {
				continue
			}
			// A record's age counts from when it was due, so a producer that is held up cannot hide a delay.
			least := slices.Min(slices.Collect(maps.Values(harness.Must(watch.ByTopic(b.Context())).Get(b))))
			behind = append(behind, time.Since(began)-time.Duration(least-rows)*step)
		}
		harness.Check(b, profiling.Wait())
	})
	worst, verdict := slices.Max(behind), "keep up"
	if worst > 3*merge.DefaultCommitEvery {
		verdict = "DO NOT keep up"
	}
	report(b, "the taps %s: each committed every %.1f s, at an interval of %s; the slowest was %.1f s behind at the median and %.1f s at worst, of %s allowed",
		verdict, float64(count)*length.Seconds()/commits, merge.DefaultCommitEvery, quantile(behind, 0.5).Seconds(), worst.Seconds(), 3*merge.DefaultCommitEvery)
	phase("catch up", wait)
	if !testing.Short() {
		time.Sleep(length / 4)
		phase("idle", func() { time.Sleep(length / 2) })
	}
	harness.SameRows(b, "the last tap's count", c.Query(fmt.Sprintf("SELECT count(*) AS n FROM providers.bench.tap%d", count-1)),
		[]string{fmt.Sprintf(`{"n":%d}`, rows)})
}

// saveProfile waits for a time, and then profiles the server for as long.
func saveProfile(c *harness.Cluster, length time.Duration) error {
	if *profileTo == "" {
		return nil
	}
	time.Sleep(length)
	profile, err := harness.Get(fmt.Sprintf("%s/debug/pprof/profile?seconds=%.0f", c.URL, length.Seconds()), c.Token)
	if err != nil {
		return err
	}
	return os.WriteFile(*profileTo, []byte(profile), 0o600)
}

// familyCPU has, for each process, the seconds of CPU that it and its children have used, ended ones too.
func familyCPU(b *testing.B, pids []int) []float64 {
	const ticksPerSecond = 100
	seconds := make([]float64, len(pids))
	for _, process := range harness.Must(procfs.AllProcs()).Get(b) {
		stat, err := process.Stat()
		if i := max(slices.Index(pids, stat.PID), slices.Index(pids, stat.PPID)); err == nil && i >= 0 {
			seconds[i] += stat.CPUTime() + float64(stat.CUTime+stat.CSTime)/ticksPerSecond
		}
	}
	return seconds
}
