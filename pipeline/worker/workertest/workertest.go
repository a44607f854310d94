// Package workertest gives tests a broker in memory, a database and a worker.Env.
package workertest

import (
	"context"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest"

	"github.com/taplake/taplake/pipeline/broker"
	"github.com/taplake/taplake/pipeline/bus"
	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/metrics"
	"github.com/taplake/taplake/pipeline/tableplan"
	"github.com/taplake/taplake/pipeline/worker"
)

// Broker starts a broker in memory, for as long as the test runs.
func Broker(t testing.TB) *broker.Broker {
	t.Helper()
	b, err := broker.Start(broker.Config{})
	must(t, err)
	t.Cleanup(func() { must(t, b.Close()) })
	return b
}

// Connect connects a bus, for as long as the test runs.
func Connect(t testing.TB, config bus.Config) *bus.Bus {
	t.Helper()
	b, err := bus.Connect(t.Context(), config)
	must(t, err)
	t.Cleanup(b.Close)
	return b
}

// DB opens an empty SQLite database, for as long as the test runs.
func DB(t testing.TB) *control.DB {
	t.Helper()
	db, err := control.Open(t.Context(), filepath.Join(t.TempDir(), "control.db"))
	must(t, err)
	t.Cleanup(func() { must(t, db.Close()) })
	return db
}

// Env makes an Env with a broker and a database of its own.
func Env(t testing.TB) *worker.Env {
	t.Helper()
	return Start(t, DB(t), Connect(t, Broker(t).BusConfig()))
}

// Start makes an Env with short timers. A second one on the same database and bus acts as another process.
func Start(t testing.TB, db *control.DB, b *bus.Bus) *worker.Env {
	t.Helper()
	env, err := worker.Start(t.Context(), worker.Options{
		DB: db, Bus: b, Log: zaptest.NewLogger(t, zaptest.Level(zap.InfoLevel)), Metrics: metrics.New(), Poll: 200 * time.Millisecond,
	})
	must(t, err)
	t.Cleanup(env.Close)
	return env
}

// AddTap stores a running tap of the connection "test" with its plan, creates its topics and announces
// it. Each of adjust may change the tap first.
func AddTap(t testing.TB, env *worker.Env, plan *tableplan.Tap, partitions int, adjust ...func(*control.Tap)) control.Tap {
	t.Helper()
	tap := control.Tap{
		ID: control.NewID(), Workspace: "default", ConnectionID: "test", Connection: "test", Name: plan.Name, Enabled: true,
		QuarantineTable: "test__" + plan.Name, Shards: max(plan.Shards, 1), Generation: 1,
	}
	tap.Topic, tap.QuarantineTopic = env.Bus.TapTopics(tap.Workspace, tap.Connection, tap.Name, nil)
	tap.CheckedTopic = env.Bus.CheckedTopic(tap.ID)
	for _, change := range adjust {
		change(&tap)
	}
	var err error
	tap.PlanVersion, err = env.DB.AddPlan(t.Context(), tap.ID, plan)
	must(t, err)
	must(t, env.CreateTopics(t.Context(), tap, partitions))
	must(t, env.DB.CreateTap(t.Context(), tap))
	env.Announce(t.Context(), tap.ID)
	return tap
}

// Go runs a stage until the test ends or stop is called. Stop waits for it to drain.
func Go(t testing.TB, stage func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- stage(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil {
			t.Errorf("the stage failed: %v", err)
		}
	})
	t.Cleanup(stop)
	return stop
}

// Eventually fails the test unless a condition comes to hold.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
