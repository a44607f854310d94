//go:build bench

package bench

import (
	"cmp"
	"context"
	"flag"
	"sort"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/taplake/taplake/test/harness"
	"github.com/taplake/taplake/test/harness/progress"
)

var topRate = flag.Float64("top-rate", 0, "for Freshness: the top rate in records a second, in place of measuring it")

// sighting is a time at which a partition was known to be sent, or committed, up to an offset.
type sighting struct {
	at     time.Time
	offset int64
}

// BenchmarkFreshness finds the top rate, and then feeds a quarter of it with a commit every second.
// A record's delay runs from just before it is made until a reader of the database sees its commit.
func BenchmarkFreshness(b *testing.B) {
	s, top, length := services(b), *topRate, cmp.Or(*durationFlag, 10*time.Minute)
	if top == 0 {
		source, c := fill(b, s, newIssues(usualMix), size(1_000_000)), s.Cluster(b)
		server := up(c)
		top = source.rate(source.drain(c, 1))
		server.Stop()
	}
	source, c := fill(b, s, newIssues(usualMix), 1000), s.Cluster(b)
	server := c.Up("--commit-every", "1s")
	source.drain(c, 1)

	var committed [partitions][]sighting
	watch, watching := progress.Open(b, c), errgroup.Group{}
	ctx, stop := context.WithCancel(b.Context())
	defer stop()
	watching.Go(func() error { return watchCommits(ctx, watch, &committed) })
	began, before := time.Now(), source.records
	sent := feedSteadily(source, top/4, length)
	fed := float64(source.records-before) / time.Since(began).Seconds()
	awaitCommitted(b, watch, source.records)
	stop()
	harness.Check(b, watching.Wait())

	report(b, "top rate %.0f records/s; fed %.0f for %s; %d MiB peak", top, fed, length, peakMiB(b, server.PID()))
	window := min(time.Minute, length/2)
	for _, part := range []struct {
		name     string
		from, to time.Duration
	}{{"first " + window.String(), 0, window}, {"last " + window.String(), length - window, length}, {"all", 0, length}} {
		d := delays(&sent, &committed, began.Add(part.from), began.Add(part.to))
		report(b, "%-10s median %.2f s, 99%% within %.2f s, worst %.2f s", part.name, quantile(d, 0.5), quantile(d, 0.99), quantile(d, 1))
	}
	source.checkRows(c)
}

// feedSteadily returns a sighting of each record.
func feedSteadily(source *topic, rate float64, length time.Duration) (sent [partitions][]sighting) {
	began, before := time.Now(), source.records
	for now := began; now.Sub(began) < length; now = time.Now() {
		due := int(rate*now.Sub(began).Seconds()) - (source.records - before)
		for _, r := range source.send(min(due, 2000)) {
			sent[r.Partition] = append(sent[r.Partition], sighting{now, r.Offset})
		}
		if due <= 2000 {
			time.Sleep(time.Until(now.Add(50 * time.Millisecond)))
		}
	}
	return sent
}

// watchCommits looks once more after ctx has ended.
func watchCommits(ctx context.Context, watch *progress.Watch, committed *[partitions][]sighting) error {
	for last := false; !last; time.Sleep(25 * time.Millisecond) {
		last = ctx.Err() != nil
		err := watch.Offsets(context.WithoutCancel(ctx), func(partition int, offset int64) {
			committed[partition] = append(committed[partition], sighting{time.Now(), offset})
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// delays has the seconds that each record sent between two times waited for its commit.
func delays(sent, committed *[partitions][]sighting, from, to time.Time) (seconds []float64) {
	for partition, commits := range committed {
		for _, record := range sent[partition] {
			if !record.at.Before(from) && record.at.Before(to) {
				first := sort.Search(len(commits), func(i int) bool { return commits[i].offset > record.offset })
				seconds = append(seconds, commits[first].at.Sub(record.at).Seconds())
			}
		}
	}
	return seconds
}
