//go:build integration

package sweep

import (
	"testing"

	"github.com/taplake/taplake/sinks/iceberg/internal/laketest"
	"github.com/taplake/taplake/sinks/objects"
	"github.com/taplake/taplake/test/harness"
)

func TestIntegrationDeadFilesGoFromMinIO(t *testing.T) {
	cluster := harness.New(t)
	cluster.SetEnv()
	store := harness.Must(objects.Open(t.Context(), cluster.Warehouse)).Get(t)
	deadFilesGo(on(t, laketest.On(t, cluster.Database, store)))
}
