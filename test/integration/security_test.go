//go:build integration

package integration

import (
	"maps"
	"path/filepath"
	"testing"

	"github.com/taplake/taplake/test/harness"
)

func TestRecordsFlowThroughSecuredKafka(t *testing.T) {
	t.Parallel()
	env := harness.Shared(t).Env
	if env["KAFKA_TLS_DIR"] == "" {
		t.Fatal("start the services with `deploy/services start --secure`")
	}
	file := func(name string) string { return filepath.Join(env["KAFKA_TLS_DIR"], name) }
	scram := func(mechanism string) map[string]string {
		return map[string]string{
			"TAPLAKE_KAFKA": env["KAFKA_SASL_ADDRESS"], "TAPLAKE_KAFKA_SASL": mechanism,
			"TAPLAKE_KAFKA_USER": env["KAFKA_SASL_USER"], "TAPLAKE_KAFKA_PASSWORD": env["KAFKA_SASL_PASSWORD"],
		}
	}
	for name, settings := range map[string]map[string]string{
		"mutual TLS": {
			"TAPLAKE_KAFKA": env["KAFKA_MTLS_ADDRESS"], "TAPLAKE_KAFKA_TLS_CERT": file("client.crt"), "TAPLAKE_KAFKA_TLS_KEY": file("client.key"),
		},
		"SCRAM-SHA-256": scram("scram-sha-256"),
		"SCRAM-SHA-512": scram("scram-sha-512"),
	} {
		t.Run(name, func(t *testing.T) {
			c := harness.New(t)
			c.Settings = map[string]string{"TAPLAKE_KAFKA_TLS": "true", "TAPLAKE_KAFKA_TLS_CA": file("ca.crt")}
			maps.Copy(c.Settings, settings)
			startShop(t, c)
			c.Run("send", "shop.orders", c.File("orders.jsonl", `{"id": "a", "version": 2, "total": 2}`+"\n"+`{"id": "a", "version": 1, "total": 1}`))
			harness.SameRows(t, "orders", canonical(t, c.Query("SELECT id, total FROM providers.shop.orders")), []string{`{"id":"a","total":2}`})
		})
	}
}
