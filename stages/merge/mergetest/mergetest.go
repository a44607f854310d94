// Package mergetest gives the tests of later stages real commits: the planner, the checker and merge's
// shards, with no Kafka between them.
package mergetest

import (
	"testing"

	"github.com/taplake/taplake/pipeline/batch"
	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/record"
	"github.com/taplake/taplake/pipeline/tableplan"
	"github.com/taplake/taplake/pipeline/worker"
	"github.com/taplake/taplake/pipeline/worker/workertest"
	"github.com/taplake/taplake/sinks/iceberg"
	"github.com/taplake/taplake/sinks/objects/objectstest"
	"github.com/taplake/taplake/stages/check/checker"
	"github.com/taplake/taplake/stages/merge/keyindex"
	"github.com/taplake/taplake/stages/merge/shard"
	"github.com/taplake/taplake/stages/plan/planner"
)

// Lake is a workspace whose taps a test writes to.
type Lake struct {
	*iceberg.Lake
	Env *worker.Env

	t       testing.TB
	indexes *keyindex.Pool
	taps    map[string]*tap // by CONN.TAP
}

type tap struct {
	control.Tap
	checker *checker.Checker
	shard   *shard.Shard
	offset  int64
}

// New makes an empty lake, for as long as the test runs.
func New(t testing.TB) *Lake {
	env := workertest.Env(t)
	l := &Lake{&iceberg.Lake{DB: env.DB, Objects: objectstest.Folder(t)}, env, t, keyindex.NewPool(t.TempDir(), 16<<20), map[string]*tap{}}
	t.Cleanup(l.indexes.Close)
	return l
}

func (l *Lake) check(err error) {
	l.t.Helper()
	if err != nil {
		l.t.Fatal(err)
	}
}

// Apply adds the taps of a plugin, or gives them new plans with the same tables.
func (l *Lake) Apply(text string) {
	l.t.Helper()
	p, err := planner.Parse([]byte(text))
	l.check(err)
	planned, err := planner.Plan(p, planner.Options{})
	l.check(err)
	for _, plan := range planned.Taps {
		known := l.taps[p.Slug+"."+plan.Name]
		if known == nil {
			l.taps[p.Slug+"."+plan.Name] = l.add(p.Slug, plan)
			continue
		}
		version, err := l.DB.AddPlan(l.t.Context(), known.ID, plan)
		l.check(err)
		_, err = l.DB.ExecContext(l.t.Context(), `UPDATE taps SET plan_version = $2 WHERE id = $1`, known.ID, version)
		l.check(err)
	}
}

func (l *Lake) add(connection string, plan *tableplan.Tap) *tap {
	stored := workertest.AddTap(l.t, l.Env, plan, 0, func(t *control.Tap) { t.Connection, t.QuarantineTable = connection, connection+"__"+plan.Name })
	l.check(l.Ensure(l.t.Context(), shard.Tables(stored, plan)...))
	program, err := checker.Compile(plan, checker.Options{})
	l.check(err)
	opened, err := shard.Open(l.t.Context(), shard.Config{Lake: l.Lake, Indexes: l.indexes, Tap: stored})
	l.check(err)
	l.t.Cleanup(func() { l.check(opened.Close()) })
	return &tap{Tap: stored, checker: program.NewChecker(), shard: opened}
}

// Tap is the tap CONN.TAP as the database has it now.
func (l *Lake) Tap(name string) control.Tap {
	stored, err := l.DB.Tap(l.t.Context(), l.taps[name].ID)
	l.check(err)
	return stored
}

// Put merges one message into the tap CONN.TAP. With a nil value, it is a tombstone.
func (l *Lake) Put(name, key string, value []byte) {
	t, builder := l.taps[name], batch.NewBuilder(1)
	message := &record.Message{Offset: t.offset, Key: []byte(key), Value: value}
	builder.Add(message, t.checker.Check(message))
	t.offset++
	var b batch.Batch
	l.check(b.Decode(builder.Finish(batch.Header{Generation: 1, PlanVersion: t.PlanVersion, From: message.Offset, To: t.offset})[0]))
	l.check(t.shard.Apply(l.t.Context(), &b))
}

// Commit commits all that was put.
func (l *Lake) Commit() {
	for _, t := range l.taps {
		if t.shard.Dirty() {
			l.check(t.shard.Commit(l.t.Context()))
		}
	}
}

// Write commits records to the tap CONN.TAP. What is not a JSON object is the key of a row to delete.
func (l *Lake) Write(name string, records ...string) {
	for _, text := range records {
		if text[0] == '{' {
			l.Put(name, "", []byte(text))
		} else {
			l.Put(name, text, nil)
		}
	}
	l.Commit()
}
