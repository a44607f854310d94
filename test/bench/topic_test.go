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

const partitions = 4

// topic is a workload on its way into Kafka: four partitions, by key, with lz4.
type topic struct {
	name     string
	workload workload
	records  int
	bytes    int64

	b      *testing.B
	client *kgo.Client
}

// fill makes a topic, in a namespace apart from any contender's, with so many records.
func fill(b *testing.B, s *harness.Services, w workload, records int) *topic {
	c := s.Cluster(b)
	t := newTopic(b, c, c.CreateTopic("issues", partitions), w)
	t.send(records)
	return t
}

func newTopic(b *testing.B, c *harness.Cluster, name string, w workload) *topic {
	client := c.Client(kgo.DefaultProduceTopic(name), kgo.ProducerBatchCompression(kgo.Lz4Compression()))
	return &topic{name: name, workload: w, b: b, client: client}
}

// send adds records, with headers written as name=value, and returns the last stretch of them once Kafka has all.
func (t *topic) send(records int, headers ...string) (last []*kgo.Record) {
	shared := harness.Record("", "", headers...).Headers
	for ; records > 0; records -= len(last) {
		last = make([]*kgo.Record, min(records, 2000))
		for i := range last {
			key, value := t.workload.next()
			last[i] = &kgo.Record{Key: key, Value: value, Headers: shared}
			t.bytes += int64(len(value))
		}
		t.produce(last...)
	}
	return last
}

func (t *topic) produce(records ...*kgo.Record) {
	harness.Check(t.b, t.client.ProduceSync(t.b.Context(), records...).FirstErr())
	t.records += len(records)
}

func plugin(taps ...string) string {
	return `{"slug": "bench", "taps": [` + strings.Join(taps, ",") + "]}"
}

// drain attaches the topic as the tap bench.issues, and times it until every stage is done.
func (t *topic) drain(c *harness.Cluster, shards int) time.Duration {
	const tap = `{"name": "issues", "shards": %d, "source": {"topic": %q, "startAt": "earliest"}, %s}`
	return timed(func() {
		c.Apply(plugin(fmt.Sprintf(tap, shards, t.name, t.workload.declarations())))
		harness.Must(c.Try(t.b.Context(), "status", "--wait")).Get(t.b)
	})
}

func (t *topic) rate(over time.Duration) float64 { return float64(t.records) / over.Seconds() }

// checkRows fails the benchmark unless the main table has as many rows as it should. The query runs
// in the API's process, so read that process's memory first.
func (t *topic) checkRows(c *harness.Cluster) {
	harness.SameRows(t.b, "the main table's count", c.Query("SELECT count(*) AS n FROM providers.bench.issues"),
		[]string{fmt.Sprintf(`{"n":%d}`, t.workload.rows())})
}

// up runs taplake in one process as the comparisons have it: every default but the commit interval.
func up(c *harness.Cluster) *harness.Process { return c.Up("--commit-every", "10s") }
