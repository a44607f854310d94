//go:build integration

package sync

import (
	"testing"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/worker/workertest"
	"github.com/taplake/taplake/test/harness"
)

func TestIntegrationOneSyncOfATapAtATimeOnPostgreSQL(t *testing.T) {
	db, err := control.Open(t.Context(), harness.New(t).Database)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = db.Close() })
	oneAtATime(t, workertest.Start(t, db, workertest.Connect(t, workertest.Broker(t).BusConfig())))
}
