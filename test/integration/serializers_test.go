//go:build integration

package integration

import (
	"encoding/base64"
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/taplake/taplake/test/harness"
)

func TestConfluentsSerializersLandAndAreRebuiltWithoutTheRegistry(t *testing.T) {
	t.Parallel()
	registry := srfake.New(srfake.WithAuth("Basic " + base64.StdEncoding.EncodeToString([]byte("shop:secret"))))
	defer registry.Close()
	c := harness.New(t)
	avro, protobuf := c.CreateTopic("avro", 2), c.CreateTopic("protobuf", 2)
	brokers := harness.Shared(t).Kafka()
	harness.Must(harness.Output(exec.CommandContext(t.Context(), "python3", "testdata/serialize.py", brokers, registry.URL(), avro, protobuf))).Get(t)

	plugin := func(shards int) string {
		const tap = `{"name": %q, "shards": %d, "source": {"topic": %q, "format": %[1]q}, "schema": {"type": "object", "required": ["id"], "properties": {
			"id": {"type": "string", "x-transformDedupKey": true}, "total": {"type": "number", "format": "decimal"},
			"placed": {"type": "string", "format": "date-time"}, "due": {"type": ["string", "null"], "format": "date"}, "state": {"type": "string"},
			"counts": {"type": "object", "additionalProperties": {"type": "integer"}}, "locker": {"type": ["integer", "null"]},
			"address": {"type": ["object", "null"], "properties": {"city": {"type": "string"}}}}}}`
		return `{"slug": "shop", "taps": [` + fmt.Sprintf(tap, "avro", shards, avro) + "," + fmt.Sprintf(tap, "protobuf", shards, protobuf) + "]}"
	}
	expect := func() {
		t.Helper()
		const query = `SELECT concat_ws(' ', id, total::decimal(12, 2), epoch_us(placed), state, counts, address__city, due, locker) FROM providers.shop.`
		const shared = `-12.50 1767323045000006 `
		harness.SameRows(t, "Avro", c.Column(query+"avro ORDER BY id"),
			[]string{`a ` + shared + `OPEN {"pens":2}`, `b ` + shared + `PAID {"pens":2} Köln 2026-02-01`})
		harness.SameRows(t, "Protobuf", c.Column(query+"protobuf ORDER BY id"),
			[]string{`a ` + shared + `OPEN {"pens":2} 0`, `b ` + shared + `PAID {"pens":2} Köln`})
	}
	server := c.Up("--schema-registry", strings.Replace(registry.URL(), "//", "//shop:secret@", 1))
	c.Apply(plugin(1))
	c.Wait()
	expect()
	if server.Kill(); strings.Contains(server.Output(), "secret") {
		t.Errorf("the log has the password: %s", server.Output())
	}

	c.Up()
	c.Apply(plugin(2))
	for _, waiting := range harness.Must(c.Rebuilds()).Get(t) {
		c.Run("rebuild", "approve", waiting.ID)
	}
	harness.Eventually(t, 2*time.Minute, func() error {
		rebuilds, err := c.Rebuilds()
		if err == nil && (len(rebuilds) != 2 || !rebuilds[0].Swapped() || !rebuilds[1].Swapped()) {
			return fmt.Errorf("the rebuilds are %+v", rebuilds)
		}
		return err
	})
	expect()
}
