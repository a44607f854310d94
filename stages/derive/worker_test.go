package derive

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"testing"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/sinks/iceberg/commitlog"
	"github.com/taplake/taplake/sinks/tables"
	"github.com/taplake/taplake/stages/derive/facts"
	"github.com/taplake/taplake/test/derivetest"
	"github.com/taplake/taplake/test/rig"
)

func (r *fixture) progress() *progress {
	p, err := readProgress(r.Context(), r.Env, workspace)
	r.Must(err)
	return p
}

func (r *fixture) behind(tap control.Tap) int64 {
	commits, err := Behind(r.Context(), r.Env, tap)
	r.Must(err)
	return commits
}

// changedBy lists the derived tables that some work commits to.
func (r *fixture) changedBy(work func()) (changed []string) {
	before := r.progress().Metadata
	work()
	after := r.progress().Metadata
	for _, t := range tables.All {
		if name := t.In(workspace); before[name] != after[name] {
			changed = append(changed, t.Name)
		}
	}
	return changed
}

func TestTheStageFollowsCommits(t *testing.T) {
	r := newFixture(t, notes)
	r.Write("c.users", `{"id": "`+one+`"}`)
	r.Write("c.notes", `{"id": "a", "owner": "`+one+`"}`)
	tap := r.progress().Connection("c").Tap("notes").Tap
	if r.behind(tap) == 0 {
		t.Fatal("derive has reached a commit before it ran")
	}
	rig.Go(t, func(ctx context.Context) error { return Run(ctx, r.Env, r.Lake, t.TempDir()) })
	rig.Eventually(t, "derive reaches the commit", func() bool { return r.behind(tap) == 0 })
	r.opens(one, "c.notes", "a", "a")
}

func TestATapWithNoAnnotationsCostsNothing(t *testing.T) {
	r := newFixture(t, `{slug: c, taps: [{name: t, schema: {type: object, required: [id], properties: {`+key+`}}}}]}`)
	r.store.SetRule(nil)
	r.send("c.t", `{"id": "a"}`)
	if p := r.progress(); r.store.Calls() > 0 || len(p.cursors) > 0 || r.behind(p.Connection("c").Tap("t").Tap) > 0 {
		t.Errorf("derive made %d calls to storage, and holds the logs %v", r.store.Calls(), p.cursors)
	}
}

func TestOnlyWhatChangedIsWritten(t *testing.T) {
	r := newFixture(t, string(derivetest.Docs), string(derivetest.Hub))
	r.merge(derivetest.NewOrg(1).Change(80)...)
	r.Write("docs.groups", `{"id": "new"}`)
	r.send("docs.users", `{"id": "new", "email": "`+one+`"}`)
	rig.SameLines(r, "the result", r.changedBy(func() { r.send("docs.members", `{"id": "new", "group": "new", "who": "new"}`) }),
		"memberships", "effective_memberships", "readers")
	r.worker.drop()
	r.Write("docs.members", "absent")
	rig.SameLines(r, "the result", r.changedBy(func() {
		_, err := r.worker.step(t.Context())
		r.Must(err)
	}))
}

func TestAWorkerThatWasTakenOverCommitsNothing(t *testing.T) {
	r := withUsers(t, notes)
	former := r.worker
	r.worker = r.newWorker()
	r.send("c.notes", `{"id": "a", "owner": "`+one+`"}`)
	r.Write("c.notes", `{"id": "a", "owner": "`+two+`"}`)
	rig.SameLines(r, "the result", r.changedBy(func() {
		if _, err := former.step(t.Context()); !errors.Is(err, control.ErrFenced) {
			t.Errorf("got %v", err)
		}
	}))
}

func TestEachCallToStorageMayFail(t *testing.T) {
	r := withUsers(t, notes)
	for call, failed := 1, true; failed; call += 7 {
		owner := []string{one, two}[call%2]
		r.Write("c.notes", `{"id": "a", "owner": "`+owner+`"}`)
		r.worker.drop()
		failAt := r.store.Calls() + call
		r.store.FailCall(failAt, rig.After)
		_, _ = r.worker.step(t.Context()) // whether it notices the fault or not, the next worker must end right
		r.worker.drop()
		failed = r.store.Calls() >= failAt
		r.store.SetRule(nil)
		r.derive()
		rig.SameLines(r, "the result", r.rows(tables.Grants, "subject_id"), owner)
	}
}

func TestChildRowsThatExceedTheBudgetAreJoinedInPasses(t *testing.T) {
	r := newFixture(t, string(derivetest.Docs))
	var records []string
	want := map[string]string{}
	for n := range 40 {
		records = append(records, fmt.Sprintf(`{"id": %d, "acl": [{"who": "a%[1]d", "role": "viewer"}, {"who": "b%[1]d", "role": "viewer"}]}`, n))
		want[fmt.Sprint(n)] = fmt.Sprintf("[a%d b%[1]d]", n)
	}
	r.Write("docs.folders", records...)
	r.derive()
	tap := r.progress().Connection("docs").Tap("folders")
	got, rows := map[string]string{}, 0
	reader := facts.NewReader(tap.Plan)
	j := commitlog.Join{Commit: snapshot(r.Lake, r.progress().Workspace, tap), Main: reader.Main, Children: reader.Children, Budget: 1500}
	r.Must(j.Run(t.Context(), func(data []byte, children []commitlog.Child) error {
		row := reader.Read(data, children)
		var subjects []string
		for _, g := range row.Grants {
			subjects = append(subjects, g.Subject.ID)
		}
		got[row.Key], rows = fmt.Sprint(subjects), rows+1
		return nil
	}))
	if rows != len(want) || !maps.Equal(got, want) {
		t.Errorf("got %v in %d rows", got, rows)
	}
}
