//go:build integration

package integration

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/taplake/taplake/test/harness"
)

// textTap is a tap of the connection "p" whose records have an id and a text.
type textTap struct {
	*testing.T
	c            *harness.Cluster
	table, topic string
}

func textTapJSON(name, declarations string) string {
	return fmt.Sprintf(`{"name": %q, %s "schema": {"type": "object", "required": ["id"], "properties":
		{"id": {"type": "string", "x-transformDedupKey": true}, "text": {"type": "string"}}}}`, name, declarations)
}

func applyTextTaps(c *harness.Cluster, slug string, taps ...string) {
	c.Apply(fmt.Sprintf(`{"slug": %q, "taps": [%s]}`, slug, strings.Join(taps, ",")))
}

func textRecord(id, text string, headers ...string) *kgo.Record {
	return harness.Record(id, fmt.Sprintf(`{"id": %q, "text": %q}`, id, text), headers...)
}

func (tap textTap) send(client *kgo.Client, records ...*kgo.Record) {
	tap.Helper()
	for _, r := range records {
		r.Topic = tap.topic
	}
	harness.Check(tap, client.ProduceSync(tap.Context(), records...).FirstErr())
}

// has waits for the tap, and compares its rows, written as id=text.
func (tap textTap) has(want ...string) {
	tap.Helper()
	tap.c.Wait()
	for i := range want {
		want[i] = `{"r":"` + want[i] + `"}`
	}
	query := "SELECT id || '=' || substr(text, 1, 20) AS r FROM providers.p." + tap.table + " ORDER BY id"
	harness.SameRows(tap, tap.table, canonical(tap.T, tap.c.Query(query)), want)
}

func TestProducersAsTheyReallyAre(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	c.Up()
	compacted := c.CreateTopic("compacted", 1, "cleanup.policy=compact", "segment.ms=100", "min.cleanable.dirty.ratio=0")
	taps := []string{textTapJSON("codecs", ""), textTapJSON("transactions", `"shards": 2,`), textTapJSON("growing", `"partitions": 1, "deletionSemantics": "by_absence",`), textTapJSON("large", "")}
	applyTextTaps(c, "p", taps...)
	for name, test := range map[string]func(textTap){"codecs": everyCodec, "transactions": transactions, "growing": addedPartitions, "large": largeRecords} {
		t.Run(name, func(t *testing.T) { test(textTap{t, c, name, c.Topic("p", name)}) })
	}
	t.Run("compacted", func(t *testing.T) {
		tap := textTap{t, c, "compacted", compacted}
		compact(tap)
		applyTextTaps(c, "p", append(taps, textTapJSON("compacted", fmt.Sprintf(`"source": {"topic": %q, "startAt": "earliest"},`, compacted)))...)
		tap.has("a=2", "c=2", "roll=")
	})
	t.Run("names", func(t *testing.T) { awkwardNames(t, c) })
}

func everyCodec(tap textTap) {
	for name, codec := range map[string]kgo.CompressionCodec{
		"gzip": kgo.GzipCompression(), "lz4": kgo.Lz4Compression(), "none": kgo.NoCompression(), "snappy": kgo.SnappyCompression(), "zstd": kgo.ZstdCompression(),
	} {
		tap.send(tap.c.Client(kgo.ProducerBatchCompression(codec)), textRecord(name, strings.Repeat("ab", 500)))
	}
	framed := textRecord("registry", strings.Repeat("ab", 10))
	framed.Value = append([]byte{0, 0, 0, 0, 42}, framed.Value...)
	tap.send(tap.c.Client(), framed)
	text := "=" + strings.Repeat("ab", 10)
	tap.has("gzip"+text, "lz4"+text, "none"+text, "registry"+text, "snappy"+text, "zstd"+text)
}

func transactions(tap textTap) {
	client := tap.c.Client(kgo.TransactionalID(tap.topic), kgo.TransactionTimeout(10*time.Minute)) // one stays open during a wait
	for _, text := range []string{"aborted", "kept", "aborted"} {
		harness.Check(tap, client.BeginTransaction())
		tap.send(client, textRecord("a", text), textRecord("b", text), textRecord("only-"+text, text))
		harness.Check(tap, client.EndTransaction(tap.Context(), text == "kept"))
	}
	harness.Check(tap, client.BeginTransaction())
	tap.send(client, textRecord("a", "open"))
	tap.has("a=kept", "b=kept", "only-kept=kept")
	harness.Check(tap, client.EndTransaction(tap.Context(), kgo.TryAbort))
}

// addedPartitions ends a full load at once, before any worker reads the partition that has its record.
func addedPartitions(tap textTap) {
	tap.send(tap.c.Client(), textRecord("stays", "1", "load=1"), textRecord("goes", "1", "load=1"))
	tap.has("goes=1", "stays=1")
	request := kmsg.NewPtrCreatePartitionsRequest()
	request.Topics = []kmsg.CreatePartitionsRequestTopic{{Topic: tap.topic, Count: 3}}
	reply := harness.Must(request.RequestWith(tap.Context(), tap.c.Client())).Get(tap)
	harness.Check(tap, kerr.ErrorForCode(reply.Topics[0].ErrorCode))
	harness.Eventually(tap, time.Minute, func() error {
		stays := textRecord("stays", "2", "load=2")
		stays.Topic, stays.Partition = tap.topic, 2
		return tap.c.Client(kgo.RecordPartitioner(kgo.ManualPartitioner())).ProduceSync(tap.Context(), stays).FirstErr()
	})
	tap.send(tap.c.Client(kgo.RecordPartitioner(kgo.ManualPartitioner())), harness.Record("", `{"full": true}`, "load=2", "op=load_end"))
	tap.has("stays=2")
}

func largeRecords(tap textTap) {
	fits := textRecord("fits", strings.Repeat("x", 8<<20-len(textRecord("fits", "").Value)))
	tap.send(tap.c.Client(kgo.ProducerBatchMaxBytes(32<<20)), fits, textRecord("over", strings.Repeat("x", 8<<20)), textRecord("small", "s"))
	tap.has("fits="+strings.Repeat("x", 20), "small=s")
	harness.SameRows(tap, "quarantine", canonical(tap.T, tap.c.Query("SELECT reason FROM providers.quarantine.p__large")), []string{`{"reason":"too_large"}`})
	if refused := tap.c.Consume(tap.topic+".quarantine", 1)[0]; string(refused.Key) != "over" || len(refused.Value) <= 8<<20 {
		tap.Errorf("the quarantine topic has %d bytes under the key %q", len(refused.Value), refused.Key)
	}
}

// compact fills a topic with versions and a tombstone, and waits until Kafka has removed the old ones.
func compact(tap textTap) {
	for _, version := range []string{"1", "2"} {
		tap.send(tap.c.Client(), textRecord("a", version), textRecord("b", version), textRecord("c", version))
	}
	client := tap.c.Client()
	tap.send(client, &kgo.Record{Key: []byte("b")})
	harness.Eventually(tap, time.Minute, func() error {
		tap.send(client, textRecord("roll", ""))
		if first := tap.c.Consume(tap.topic, 1)[0]; first.Offset < 3 {
			return fmt.Errorf("the topic still has offset %d", first.Offset)
		}
		return nil
	})
}

func awkwardNames(t *testing.T, c *harness.Cluster) {
	long := strings.Repeat("n", 60)
	applyTextTaps(c, "a_b", textTapJSON("c", ""))
	applyTextTaps(c, "a", textTapJSON("b_c", ""), textTapJSON("größe", ""), textTapJSON("grüße", ""), textTapJSON(long, ""), textTapJSON(long+"_quarantine", ""))
	tables := []string{"a_b.c", "a.b_c", "a.größe", "a.grüße", "a." + long, "a." + long + "_quarantine"}
	for _, table := range tables {
		c.Run("send", table, c.File("record.jsonl", fmt.Sprintf(`{"id": %q}`, table)))
	}
	for _, table := range tables {
		rows := c.Query(`SELECT id FROM providers."` + strings.Replace(table, ".", `"."`, 1) + `"`)
		harness.SameRows(t, table, canonical(t, rows), []string{`{"id":"` + table + `"}`})
	}
}
