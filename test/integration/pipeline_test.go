//go:build integration

// Package integration runs the binary's parts as separate processes on real Kafka, MinIO and PostgreSQL,
// and reads their tables with other people's readers.
package integration

import (
	_ "embed"
	"fmt"
	"maps"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/taplake/taplake/test/harness"
)

//go:embed testdata/shop.yaml
var shop string

// startShop runs the API and each stage in a process of its own, and applies the shop plugin.
func startShop(t *testing.T, c *harness.Cluster) []*harness.Process {
	processes := []*harness.Process{c.StartAPI()}
	for _, stage := range harness.Stages(t) {
		processes = append(processes, c.StartWorker(stage, stage))
	}
	c.Apply(shop)
	return processes
}

func order(id string, version int, rest string) *kgo.Record {
	return harness.Record(id, fmt.Sprintf(`{"id": %q, "version": %d, %s}`, id, version, rest))
}

func shipTo(place string) string { return `"ship": {"to": {"address": {"place": ` + place + `}}}` }

// The parts share one cluster, since Trino is slow to start.
func TestFromKafkaToEveryReader(t *testing.T) {
	c := harness.New(t)
	startShop(t, c)
	topic := c.Topic("shop", "orders")
	c.Produce(topic,
		order("a", 1, `"total": 10, "notes": ["old"], "lines": [{"sku": "x"}, {"sku": "y"}, {"sku": "z"}], `+shipTo(`{"city": "Oslo"}`)),
		order("b", 5, `"total": 9007199254740993, "notes": [], "lines": [{"sku": "é", "sizes": [1, 2]}], `+shipTo(`{"city": "東京", "floor": 3}`)),
		order("c", 1, `"total": 30, "lines": [{"sku": "gone"}]`),
	)
	c.Wait() // so that the updates must delete rows of committed files
	refused := harness.Record("no-id", `{"version": 1, "total": 7}`)
	c.Produce(topic,
		order("a", 2, `"total": 11, "notes": ["new", 5], "lines": [{"sku": "w", "sizes": []}], `+shipTo(`{"city": "Lima", "floor": "top"}`)),
		order("b", 4, `"total": 0, "lines": []`),
		&kgo.Record{Key: []byte("c")},
		order("d", 1, `"total": -1`),
		refused,
	)
	produceVisits(c)
	c.Wait()
	trino := c.Trino()

	t.Run("the main table", func(t *testing.T) {
		sameInEveryReader(t, c, trino, "orders", "id, version, total, notes, ship__to__address__place",
			`{"id": "a", "version": 2, "total": 11, "notes": ["new", null], "ship__to__address__place": {"city": "Lima", "floor": null}}`,
			`{"id": "b", "version": 5, "total": 9007199254740993, "notes": [], "ship__to__address__place": {"city": "東京", "floor": 3}}`,
			`{"id": "d", "version": 1, "total": null, "notes": null, "ship__to__address__place": null}`)
	})
	t.Run("the child table", func(t *testing.T) {
		sameInEveryReader(t, c, trino, "orders__lines", "parent_pk, ordinal, version, sku, sizes",
			`{"parent_pk": "a", "ordinal": 0, "version": 2, "sku": "w", "sizes": []}`,
			`{"parent_pk": "b", "ordinal": 0, "version": 5, "sku": "é", "sizes": [1, 2]}`)
	})
	t.Run("why values are null", func(t *testing.T) {
		harness.SameRows(t, "reasons",
			trino.Rows("SELECT id, path, keyword FROM providers.shop.orders, unnest(_parable_validation) ORDER BY 1, 2"),
			[]string{"a|/notes/1|type", "a|/ship/to/address/place/floor|type", "d|/total|minimum"})
	})
	t.Run("a refused record", func(t *testing.T) { isQuarantined(t, c, trino, refused) })
	t.Run("one day of events", func(t *testing.T) { readsOneDay(t, trino) })
}

func isQuarantined(t *testing.T, c *harness.Cluster, trino *harness.Trino, sent *kgo.Record) {
	got := c.Consume(sent.Topic+".quarantine", 1)[0]
	if string(got.Key) != string(sent.Key) || string(got.Value) != string(sent.Value) {
		t.Errorf("the quarantine topic has the key %q and the value %q", got.Key, got.Value)
	}
	headers := map[string]string{}
	for _, header := range got.Headers {
		headers[header.Key] = string(header.Value)
	}
	want := map[string]string{
		"reason": "missing_key", "topic": sent.Topic, "partition": fmt.Sprint(sent.Partition), "offset": fmt.Sprint(sent.Offset),
	}
	maps.DeleteFunc(headers, func(name, _ string) bool { return want[name] == "" })
	if !maps.Equal(headers, want) {
		t.Errorf("its headers are %v, want %v", headers, want)
	}
	harness.SameRows(t, "the quarantine table",
		trino.Rows("SELECT reason, source_partition, source_offset, record FROM providers.quarantine.shop__orders"),
		[]string{fmt.Sprintf("missing_key|%d|%d|%s", sent.Partition, sent.Offset, sent.Value)})
}
