package derive

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/sinks/iceberg"
	"github.com/taplake/taplake/sinks/tables"
	"github.com/taplake/taplake/stages/derive/facts"
	"github.com/taplake/taplake/test/derivetest"
	"github.com/taplake/taplake/test/rig"
	"github.com/taplake/taplake/test/rig/lakerig"
)

// listed has a line for each entry of access.openings.
func (r *fixture) listed() (lines []string) {
	unescape := strings.NewReplacer("%2C", ",", "%25", "%")
	for _, part := range r.Rows(tables.Openings.In(workspace), "connection", "tap", "opens_to", "expires_at", "since", "entries") {
		for entry := range strings.SplitSeq(part[5].(string), ",") {
			digits, key, _ := strings.Cut(entry, ":")
			after, err := strconv.ParseInt(digits, 10, 64)
			r.Must(err)
			lines = append(lines, lakerig.Line(part[0], part[1], unescape.Replace(key), time.UnixMicro(part[4].(int64)+after).UTC(), part[2], part[3]))
		}
	}
	return slices.Sorted(slices.Values(lines))
}

// listsAgree checks the tables that SQL reads against those that `access check` does.
func (r *fixture) listsAgree() {
	r.Helper()
	w := r.progress()
	var want, own []string
	anchored := func(row []any) bool { return w.Connection(row[0].(string)).Tap(row[1].(string)).Plan.Access.Anchored }
	ancestors, passed := r.rows(tables.Ancestors, "connection", "tap", "resource_id"), r.rows(tables.ParentGrants, "connection", "tap", "resource_id", "opens_to", "expires_at")
	gated := r.rows(tables.Gates, "connection", "tap", "resource_id", "version", "opens_to", "expires_at", "gate")
	var everywhere [][]any // access.openTo, as grants
	for _, row := range r.Rows(tables.Resources.In(workspace), "connection", "tap", "resource_id", "version", "active") {
		for _, subject := range facts.OpenTo(&w.Connection(row[0].(string)).Tap(row[1].(string)).Plan.Access) {
			if row[4] == true {
				everywhere = append(everywhere, append(row[:4:4], subject, nil))
			}
		}
	}
	for i, g := range slices.Concat(everywhere, r.Rows(tables.Grants.In(workspace), "connection", "tap", "resource_id", "resource_version", "opens_to", "expires_at")) {
		if g[3] == nil || g[4] == nil {
			continue
		}
		if _, isGated := slices.BinarySearch(gated, lakerig.Line(append(g[:6:6], int64(0))...)); anchored(g) && (!isGated || i < len(everywhere)) {
			want = append(want, lakerig.Line(g...))
		}
		line := lakerig.Line(g[0], g[1], g[2], g[4], g[5])
		_, isAncestor := slices.BinarySearch(ancestors, lakerig.Line(g[:3]...))
		if _, found := slices.BinarySearch(passed, line); isAncestor && !found {
			r.Errorf("the parents' grants lack %s", line)
		}
		own = append(own, line)
	}
	slices.Sort(own)
	for _, line := range passed {
		if _, found := slices.BinarySearch(own, line); !found {
			r.Errorf("the parents' grants have %s, which no row holds", line)
		}
	}
	for _, row := range r.Rows(tables.Resources.In(workspace), "connection", "tap", "resource_id", "version", "inherits_from") {
		for _, parent := range row[4].([]any) {
			want = append(want, lakerig.Line(row[0], row[1], row[2], row[3], tables.ParentMark+parent.(string), nil))
		}
	}
	rig.SameLines(r, "the openings", r.listed(), slices.Sorted(slices.Values(want))...)
}

// scrub asks what an erasure does, which has derive read the taps whole.
func (r *fixture) scrub(tap string) {
	r.Must(r.DB.Purges.Ask(r.Context(), tables.WriterID(Name, workspace), r.Tap(tap)))
	r.derive()
}

func (r *fixture) writer() control.Writer {
	w, err := r.DB.Writers.Get(r.Context(), tables.WriterID(Name, workspace))
	r.Must(err)
	return w
}

func (r *fixture) stateFiles() []string {
	files, err := iceberg.StateFiles(r.writer())
	if r.Must(err); len(files) == 0 {
		r.Fatal("derive has stored no file of state")
	}
	return files
}

// takeOver has a new worker do one round, and counts the rows of the taps that it took.
func (r *fixture) takeOver() (rows int) {
	r.restart()
	p := r.progress()
	s := newStandings(p.Workspace, r.now(), r.worker.fresh, r.worker.troubles.has)
	behind, _ := p.work(s)
	d, err := openDeriver(r.Context(), r.worker.lake, r.worker.pool, workspace, trustAll)
	r.Must(err)
	r.worker.deriver = d
	read, err := d.round(r.Context(), s, behind, true, nil)
	r.Must(err)
	for _, count := range read {
		rows += count
	}
	return rows
}

func TestAnotherWorkerGoesOnFromWhatIsStored(t *testing.T) {
	r, c := newFixture(t, derivetest.Drive), derivetest.Company{Files: tidyEvery + 100, Random: rand.New(rand.NewPCG(1, 0))}
	r.memory = 64 << 10 // so that it spills within a round
	r.restart()
	r.mergeCompany(c)
	r.derive()
	people := r.rows(tables.Accounts)
	r.Write("bench.files", c.File(1), c.File(700), "f3")
	r.Write("bench.users", c.User(5))
	if rows := r.takeOver(); rows != 4 {
		t.Errorf("the next worker read %d rows for 4 changes", rows)
	}
	rig.SameLines(t, "the accounts", r.rows(tables.Accounts), people...)
	r.listsAgree()
	r.agreesWithAFreshStart("bench.files")
}

func TestALongListIsChangedAPartAtATime(t *testing.T) {
	r := withUsers(t, notes)
	note := func(n int, owner string) string { return fmt.Sprintf(`{"id": "a,%%2C:%0100d", "owner": %q}`, n, owner) }
	var records []string
	for n := range 200 {
		records = append(records, note(n, one))
	}
	r.send("c.notes", records...)
	before := r.rows(tables.Openings)
	r.restart()
	r.send("c.notes", note(50, two), note(200, one))
	r.listsAgree()
	if changed := slices.DeleteFunc(r.rows(tables.Openings), func(line string) bool { return slices.Contains(before, line) }); len(before) < 5 || len(changed) != 3 {
		t.Errorf("two rows changed %d parts of %d", len(changed), len(before))
	}
}

func TestAnEventLeavesOnlyItsOwnEntries(t *testing.T) {
	r := withUsers(t, `{slug: c, taps: [`+users+`, {name: log, dataKind: event, schema: {type: object, required: [id], properties: {`+key+`},
		owner: {type: string, x-accessOwner: true}, in: {type: string, x-accessParent: {tap: log}}}}}]}`)
	r.send("c.log", `{"id": "e", "owner": "`+one+`"}`, `{"id": "f", "in": "e"}`)
	r.restart()
	r.send("c.log", `{"id": "e", "owner": "`+one+`", "in": "top"}`, `{"id": "top", "owner": "`+two+`"}`)
	r.listsAgree()
	rig.SameLines(t, "the ancestors", r.rows(tables.Ancestors, "parent", "resource_id"), "log/e e", "log/e top", "log/top top")
	r.agreesWithAFreshStart("c.log")
}

func TestStateThatIsLostOrDamagedIsMadeAgain(t *testing.T) {
	r, org := newFixture(t, string(derivetest.Docs), string(derivetest.Hub)), derivetest.NewOrg(1)
	r.merge(org.Change(100)...)
	r.derive()
	for _, spoil := range []func(location string) error{
		func(location string) error { return r.Files.Delete(t.Context(), location) },
		func(location string) error { return r.Files.Put(t.Context(), location, []byte("damaged")) },
	} {
		spoiled := r.stateFiles()[0]
		r.Must(r.Files.Delete(t.Context(), spoiled))
		r.Must(spoil(spoiled))
		r.restart()
		r.merge(org.Change(10)...)
		r.derive()
		if r.agreesWith(org); slices.Contains(r.stateFiles(), spoiled) {
			t.Errorf("the state still has %s", spoiled)
		}
	}
}

func TestAScrubLeavesTheStateNothingOfADeletedRow(t *testing.T) {
	r := newFixture(t, derivetest.Drive)
	r.mergeCompany(derivetest.Company{Files: 100, Random: rand.New(rand.NewPCG(1, 0))})
	r.Write("bench.users", `{"id": "marker", "email": "marker@x.test", "name": "The marker"}`)
	r.send("bench.files", `{"id": "marker", "owner": "marker"}`, `{"id": "marker-child", "folder": "marker"}`)
	has := func() bool {
		var was stored
		r.Must(iceberg.OwnerState(r.writer(), &was))
		var all []byte
		for _, log := range was.Logs {
			all = append(all, log.Tail...)
		}
		for _, location := range r.stateFiles() {
			data, err := r.Files.Get(t.Context(), location)
			r.Must(err)
			all = append(all, data...)
		}
		return bytes.Contains(all, []byte("marker"))
	}
	r.Write("bench.users", "marker")
	if r.send("bench.files", "marker", "marker-child"); !has() {
		t.Fatal("the state never had the rows")
	}
	if r.scrub("bench.files"); has() {
		t.Error("the state still has the rows")
	}
}
