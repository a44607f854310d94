package derive

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/taplake/taplake/pipeline/row"
	"github.com/taplake/taplake/pipeline/worker"
	"github.com/taplake/taplake/sinks/iceberg"
	"github.com/taplake/taplake/sinks/objects/objectstest"
	"github.com/taplake/taplake/stages/derive/access"
	"github.com/taplake/taplake/stages/derive/derivetest"
	"github.com/taplake/taplake/stages/derive/tables"
	"github.com/taplake/taplake/stages/merge/mergetest"
)

const workspace = "default"

// rig is the real planner, checker and merge with no Kafka between them, and a worker that is stepped by hand.
type rig struct {
	testing.TB
	env     *worker.Env
	store   *objectstest.Faulty // derive's way to the files
	lake    *iceberg.Lake
	taps    *mergetest.Lake
	worker  *workspaceWorker
	checker *access.Checker
}

func newRig(t testing.TB, plugins ...string) *rig {
	taps := mergetest.New(t)
	r := &rig{TB: t, env: taps.Env, store: objectstest.Wrap(taps.Objects), lake: taps.Lake, taps: taps, checker: access.NewChecker(taps.Env, taps.Objects)}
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

func (r *rig) apply(text string) { r.taps.Apply(text) }

// merge commits changes to the taps' tables.
func (r *rig) merge(changes ...derivetest.Change) {
	for _, c := range changes {
		r.taps.Put(c.Connection+"."+c.Tap, c.Key, c.Value)
	}
	r.taps.Commit()
}

func (r *rig) write(table string, records ...string) { r.taps.Write(table, records...) }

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
	table, err := r.lake.Current(r.Context(), t.In(workspace))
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
