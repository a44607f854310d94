//go:build integration

package objects

import (
	"testing"

	"github.com/taplake/taplake/test/harness"
)

func TestIntegrationMinIO(t *testing.T) {
	cluster := harness.New(t)
	cluster.SetEnv()
	testContract(t, harness.Must(Open(t.Context(), cluster.Warehouse)).Get(t))

	missing := harness.Must(Open(t.Context(), "s3://no-such-bucket")).Get(t)
	expectError(t, missing.Put(t.Context(), missing.Root()+"/file", noise(4<<20)), "the bucket no-such-bucket does not exist")
}
