//go:build bench

package bench

import (
	"cmp"
	"fmt"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/taplake/taplake/test/harness"
)

// BenchmarkTaps holds 200 taps of 5,000 rows in one process, updates each ten times a second, and lets them idle.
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
	sendToEach := func(to []*topic, each int) {
		var records []*kgo.Record
		for _, tap := range to {
			for range each {
				key, value := tap.workload.next()
				records = append(records, &kgo.Record{Topic: tap.name, Key: key, Value: value})
			}
		}
		harness.Check(b, client.ProduceSync(b.Context(), records...).FirstErr())
	}
	phase := func(name string, do func()) {
		before := cpuSeconds(b, server)
		took := timed(do).Seconds()
		report(b, "%-32s %5.1f s, %5.1f%% of a core, %d MiB peak so far", name, took, 100*(cpuSeconds(b, server)-before)/took, peakMiB(b, server.PID()))
	}
	wait := func() { harness.Must(c.Try(b.Context(), "status", "--wait")).Get(b) }

	phase(fmt.Sprintf("apply %d taps", count), func() { c.Apply(plugin(declared...)) })
	phase(fmt.Sprintf("load %d rows each", rows), func() {
		for i, tap := range taps {
			sendToEach(taps[i:i+1], rows)
			tap.workload.(*issues).mix = onlyUpdates
		}
		wait()
	})
	phase(fmt.Sprintf("%d updates a second each", perSecond), func() {
		began := time.Now()
		for tick := time.Duration(0); tick < length; tick += time.Second / perSecond {
			time.Sleep(time.Until(began.Add(tick)))
			sendToEach(taps, 1)
		}
	})
	phase("catch up", wait)
	time.Sleep(length / 4)
	phase("idle", func() { time.Sleep(length / 2) })
	harness.SameRows(b, "the last tap's count", c.Query(fmt.Sprintf("SELECT count(*) AS n FROM providers.bench.tap%d", count-1)),
		[]string{fmt.Sprintf(`{"n":%d}`, rows)})
}
