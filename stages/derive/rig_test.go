package derive

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/taplake/taplake/pipeline/batch"
	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/record"
	"github.com/taplake/taplake/pipeline/row"
	"github.com/taplake/taplake/pipeline/worker"
	"github.com/taplake/taplake/pipeline/worker/workertest"
	"github.com/taplake/taplake/sinks/iceberg"
	"github.com/taplake/taplake/sinks/iceberg/scan"
	"github.com/taplake/taplake/sinks/objects/objectstest"
	"github.com/taplake/taplake/stages/check/checker"
	"github.com/taplake/taplake/stages/derive/access"
	"github.com/taplake/taplake/stages/derive/derivetest"
	"github.com/taplake/taplake/stages/derive/tables"
	"github.com/taplake/taplake/stages/merge/keyindex"
	"github.com/taplake/taplake/stages/merge/shard"
	"github.com/taplake/taplake/stages/plan/planner"
)

const workspace = "default"

// rig is the real planner, checker and merge with no Kafka between them, and a worker that is stepped by hand.
type rig struct {
	*testing.T
	env     *worker.Env
	store   *objectstest.Faulty // derive's way to the files
	lake    *iceberg.Lake
	indexes *keyindex.Pool
	taps    map[string]*riggedTap // by CONN.TAP
	worker  *workspaceWorker
	checker *access.Checker
}

type riggedTap struct {
	control.Tap
	checker *checker.Checker
	shard   *shard.Shard
	offset  int64
}

func newRig(t *testing.T, plugins ...string) *rig {
	env, store := workertest.Env(t), objectstest.Folder(t)
	r := &rig{T: t, env: env, store: objectstest.Wrap(store), lake: &iceberg.Lake{DB: env.DB, Objects: store},
		indexes: keyindex.NewPool(t.TempDir(), 16<<20), taps: map[string]*riggedTap{}, checker: access.NewChecker(env, store)}
	t.Cleanup(r.indexes.Close)
	r.worker = r.newWorker()
	r.check(r.lake.Ensure(t.Context(), tables.Definitions(workspace)...))
	for _, text := range plugins {
		r.apply(text)
	}
	return r
}

func (r *rig) newWorker() *workspaceWorker {
	w := &workspaceWorker{env: r.env, lake: &iceberg.Lake{DB: r.env.DB, Objects: r.store, Patience: 1}, workspace: workspace}
	r.Cleanup(w.drop)
	return w
}

func (r *rig) check(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

// apply adds the taps of a plugin, or gives them new plans with the same tables.
func (r *rig) apply(text string) {
	r.Helper()
	p, err := planner.Parse([]byte(text))
	r.check(err)
	planned, err := planner.Plan(p, planner.Options{})
	r.check(err)
	for _, plan := range planned.Taps {
		if known := r.taps[p.Slug+"."+plan.Name]; known != nil {
			version, err := r.env.DB.AddPlan(r.Context(), known.ID, plan)
			r.check(err)
			_, err = r.env.DB.ExecContext(r.Context(), `UPDATE taps SET plan_version = $2 WHERE id = $1`, known.ID, version)
			r.check(err)
			continue
		}
		t := &riggedTap{Tap: workertest.AddTap(r, r.env, plan, 0, func(t *control.Tap) {
			t.Connection, t.QuarantineTable = p.Slug, p.Slug+"__"+plan.Name
		})}
		r.check(r.lake.Ensure(r.Context(), shard.Tables(t.Tap, plan)...))
		program, err := checker.Compile(plan, checker.Options{})
		r.check(err)
		t.shard, err = shard.Open(r.Context(), shard.Config{Lake: r.lake, Indexes: r.indexes, Tap: t.Tap})
		r.check(err)
		r.Cleanup(func() { r.check(t.shard.Close()) })
		t.checker, r.taps[p.Slug+"."+plan.Name] = program.NewChecker(), t
	}
}

// merge commits changes to the taps' tables.
func (r *rig) merge(changes ...derivetest.Change) {
	for _, c := range changes {
		t, builder := r.taps[c.Connection+"."+c.Tap], batch.NewBuilder(1)
		message := &record.Message{Offset: t.offset, Key: []byte(c.Key), Value: c.Value}
		builder.Add(message, t.checker.Check(message))
		t.offset++
		var b batch.Batch
		r.check(b.Decode(builder.Finish(batch.Header{Generation: 1, PlanVersion: t.PlanVersion, From: message.Offset, To: t.offset})[0]))
		r.check(t.shard.Apply(r.Context(), &b))
	}
	for _, t := range r.taps {
		if t.shard.Dirty() {
			r.check(t.shard.Commit(r.Context()))
		}
	}
}

// write commits records to one tap. What is not a JSON object is the key of a row to delete.
func (r *rig) write(table string, records ...string) {
	connection, tap, _ := strings.Cut(table, ".")
	var changes []derivetest.Change
	for _, text := range records {
		if changes = append(changes, derivetest.Change{Connection: connection, Tap: tap, Key: text}); text[0] == '{' {
			changes[len(changes)-1].Value = []byte(text)
		}
	}
	r.merge(changes...)
}

// send is write, and then derive.
func (r *rig) send(table string, records ...string) {
	r.Helper()
	r.write(table, records...)
	r.derive()
}

func (r *rig) derive() {
	r.Helper()
	for worked := true; worked; {
		var err error
		worked, err = r.worker.step(r.Context())
		r.check(err)
	}
}

func (r *rig) decide(email, table, key string) access.Decision {
	r.Helper()
	reader, err := r.checker.Reader(r.Context(), workspace, email)
	r.check(err)
	connection, tap, _ := strings.Cut(table, ".")
	decision, err := reader.Check(r.Context(), connection, tap, key)
	r.check(err)
	return decision
}

// opens checks which of some keys a reader can open. Both are given with spaces between.
func (r *rig) opens(email, table, keys, want string) {
	r.Helper()
	got := slices.DeleteFunc(strings.Fields(keys), func(key string) bool { return !r.decide(email, table, key).Allowed })
	if strings.Join(got, " ") != want {
		r.Errorf("%s opens %v of %s, want [%s]", email, got, table, want)
	}
}

// rows lists some columns of a derived table, or all, as sorted lines of text.
func (r *rig) rows(t *tables.Table, columns ...string) (lines []string) {
	pointer, err := r.env.DB.Pointer(r.Context(), t.In(workspace))
	r.check(err)
	table, err := scan.Load(r.Context(), r.lake.Objects, pointer.Metadata)
	r.check(err)
	fields, err := table.Fields(columns...)
	r.check(err)
	rows := table.Rows(r.Context(), fields)
	defer rows.Close()
	for rows.Next() {
		lines = append(lines, strings.TrimSpace(fmt.Sprintln(row.Decode(rows.Row(), fields)...)))
	}
	r.check(rows.Err())
	slices.Sort(lines)
	return lines
}

func (r *rig) same(got []string, want ...string) {
	r.Helper()
	if !slices.Equal(got, want) {
		r.Errorf("got\n\t%s\nwant\n\t%s", strings.Join(got, "\n\t"), strings.Join(want, "\n\t"))
	}
}

// personOf has the person ID of each account ID.
func (r *rig) personOf() map[string]string {
	people := map[string]string{}
	for _, line := range r.rows(tables.Accounts, "account_id", "person_id") {
		account, person, _ := strings.Cut(line, " ")
		people[account] = person
	}
	return people
}
