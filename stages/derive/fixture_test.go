package derive

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/taplake/taplake/api/access"
	"github.com/taplake/taplake/pipeline/data/record"
	"github.com/taplake/taplake/pipeline/limits"
	"github.com/taplake/taplake/sinks/iceberg"
	"github.com/taplake/taplake/sinks/keyindex"
	"github.com/taplake/taplake/sinks/tables"
	"github.com/taplake/taplake/test/derivetest"
	"github.com/taplake/taplake/test/rig"
	"github.com/taplake/taplake/test/rig/lakerig"
)

const workspace = rig.Workspace

// fixture is the rig with hand-fed taps, and a worker that is stepped by hand.
type fixture struct {
	*lakerig.Rig
	store   *rig.Faulty // derive's way to the files
	worker  *workspaceWorker
	checker *access.Checker
	lists   map[string]*access.RowList
	ahead   time.Duration // of the real time, for the worker and the readers
	memory  int64         // that the next worker's state may take before it spills
}

func newFixture(t testing.TB, plugins ...string) *fixture {
	r := &fixture{Rig: lakerig.New(t), memory: limits.DeriveStateBytes, lists: map[string]*access.RowList{}}
	r.store, r.checker = rig.Wrap(r.Files), access.NewChecker(r.Env, r.Files)
	r.checker.ReadyBy, r.checker.Now = time.Time{}, r.now
	r.restart()
	for _, text := range plugins {
		r.Define(text)
	}
	return r
}

func (r *fixture) newWorker() *workspaceWorker {
	pool := keyindex.NewPool(r.TempDir(), r.memory) // as on another machine
	pool.TailBytes = 512
	r.Cleanup(pool.Close)
	w := newWorkspaceWorker(r.Env, &iceberg.Lake{DB: r.DB, Objects: r.store, Patience: 1}, pool, workspace)
	w.now = r.now
	r.Cleanup(w.drop)
	return w
}

func (r *fixture) now() time.Time { return time.Now().Add(r.ahead) }

// restart starts a new worker, as far as its first step.
func (r *fixture) restart() {
	r.Helper()
	if r.worker != nil {
		r.worker.drop()
	}
	r.worker = r.newWorker()
	r.Must(r.worker.keeper().Mend(r.Context()))
}

func endOf(load int64, end record.LoadEnd) record.Message {
	value, _ := json.Marshal(end) // it holds only what JSON can
	return rig.Message(string(value), "load="+strconv.FormatInt(load, 10), "op="+record.OpLoadEnd)
}

// tooDeep is a version of a record that check refuses.
func tooDeep(object, load string) record.Message {
	const depth = 2000
	return rig.Message(strings.TrimSuffix(object, "}")+`, "deep": `+strings.Repeat("[", depth)+strings.Repeat("]", depth)+"}", "load="+load)
}

// sampledTaps are those of derivetest.Docs that are compared with the model.
var sampledTaps = []string{"files", "folders", "groups", "pages", "posts"}

// seen lists each reader with each row of those that they can open.
func (r *fixture) seen() (open []string) {
	r.Helper()
	for _, email := range derivetest.Readers {
		reader, err := r.checker.Reader(r.Context(), workspace, email)
		r.Must(err)
		for _, tap := range sampledTaps {
			for _, key := range derivetest.Keys(tap) {
				opens, err := reader.CanOpen(r.Context(), "docs", tap, []access.Version{{Key: key}})
				if r.Must(err); opens[0] {
					open = append(open, lakerig.Line(email, tap, key))
				}
			}
		}
	}
	return open
}

// merge commits changes to the taps' tables.
func (r *fixture) merge(changes ...derivetest.Change) {
	for _, c := range changes {
		r.Put(c.Connection+"."+c.Tap, c.Key, c.Value)
	}
	r.Commit()
}

// send is write, and then derive.
func (r *fixture) send(table string, records ...string) {
	r.Helper()
	r.Write(table, records...)
	r.derive()
}

func (r *fixture) derive() {
	r.Helper()
	for worked := true; worked; {
		var err error
		worked, err = r.worker.step(r.Context())
		r.Must(err)
	}
}

func (r *fixture) decide(email, table, key string) access.Decision {
	r.Helper()
	reader, err := r.checker.Reader(r.Context(), workspace, email)
	r.Must(err)
	connection, tap, _ := strings.Cut(table, ".")
	decision, err := reader.Check(r.Context(), connection, tap, key)
	r.Must(err)
	r.sweepAgrees(reader, connection, tap)
	return decision
}

// opens checks which of some keys a reader can open. Both are given with spaces between.
func (r *fixture) opens(email, table, keys, want string) {
	r.Helper()
	got := slices.DeleteFunc(strings.Fields(keys), func(key string) bool { return !r.decide(email, table, key).Allowed })
	if strings.Join(got, " ") != want {
		r.Errorf("%s opens %v of %s, want [%s]", email, got, table, want)
	}
}

// rows lists some columns of a derived table, or all.
func (r *fixture) rows(t *tables.Table, columns ...string) []string {
	return r.Lines(t.In(workspace), columns...)
}

// personOf has the person ID of each account ID.
func (r *fixture) personOf() map[string]string {
	people := map[string]string{}
	for _, line := range r.rows(tables.Accounts, "account_id", "person_id") {
		account, person, _ := strings.Cut(line, " ")
		people[account] = person
	}
	return people
}
