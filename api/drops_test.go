package api_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/taplake/taplake/api"
	"github.com/taplake/taplake/api/client"
	"github.com/taplake/taplake/api/revoked"
	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/kafka/bus"
	"github.com/taplake/taplake/pipeline/kafka/producer"
	"github.com/taplake/taplake/sinks/iceberg/sweep"
	"github.com/taplake/taplake/sinks/keyindex"
	"github.com/taplake/taplake/sinks/objects"
	"github.com/taplake/taplake/sinks/shard"
	"github.com/taplake/taplake/stages/merge"
	"github.com/taplake/taplake/stages/plan"
	"github.com/taplake/taplake/stages/rebuild"
	"github.com/taplake/taplake/test/rig"
	"github.com/taplake/taplake/test/rig/apirig"
)

func named(name string, confirm bool) api.DropRequest {
	return api.DropRequest{ByName: api.ByName{Name: name}, Confirm: confirm}
}

func (f *fixture) dropTap(name string) api.Dropped {
	f.Helper()
	return call(f, api.DropTap, api.TapDropRequest{TapPath: api.TapPath{Connection: "shop", Tap: name}, Confirm: true})
}

// sendTo sends a whole load to a tap of shop.
func (f *fixture) sendTo(tap string, load int64, records ...string) {
	f.Helper()
	path := api.LoadPath{TapPath: api.TapPath{Connection: "shop", Tap: tap}, Load: load}
	sent := call(f, api.SendRecords, api.Records{LoadPath: path, Body: strings.NewReader(strings.Join(records, "\n"))})
	call(f, api.EndLoad, api.LoadEnd{LoadPath: path, Count: sent.Records})
	f.AwaitTaps()
}

func (f *fixture) hasTopic(name string) bool {
	f.Helper()
	_, err := f.Bus.Topic(f.Context(), name)
	if !errors.Is(err, bus.ErrNoTopic) {
		f.Must(err)
	}
	return err == nil
}

// mentioning lists the tables of the database in which some row has one of some words.
func (f *fixture) mentioning(words ...string) (tables []string) {
	f.Helper()
	query := func(text string) (all []string) {
		rows, err := f.DB.QueryContext(f.Context(), text)
		f.Must(err)
		defer rows.Close()
		for rows.Next() {
			all = append(all, "")
			f.Must(rows.Scan(&all[len(all)-1]))
		}
		f.Must(rows.Err())
		return all
	}
	for _, table := range query(`SELECT name FROM sqlite_master WHERE type = 'table' ORDER BY 1`) {
		columns := query(`SELECT '"' || name || '"' FROM pragma_table_info('` + table + `')`)
		text := strings.Join(query(`SELECT concat(`+strings.Join(columns, ", ")+`) FROM `+table), "\n")
		if slices.ContainsFunc(words, func(word string) bool { return strings.Contains(text, word) }) {
			tables = append(tables, table)
		}
	}
	return tables
}

func (f *fixture) filesWith(words ...string) (files []string) {
	f.Helper()
	f.Must(f.Files.List(f.Context(), f.Files.Root(), func(o objects.Object) error {
		if slices.ContainsFunc(words, func(word string) bool { return strings.Contains(strings.TrimPrefix(o.Location, f.Files.Root()), word) }) {
			files = append(files, o.Location)
		}
		return nil
	}))
	return files
}

// outlastGrace sweeps as if a grace period passed at each step, until every drop is over.
func (f *fixture) outlastGrace() {
	f.Helper()
	sweeper, now := sweep.Sweeper{DB: f.DB, Objects: f.Files, Log: f.Env.Log, Grace: time.Second}, time.Now()
	rig.Eventually(f, "the drops are over", func() bool {
		now = now.Add(sweeper.Grace)
		_, err := sweeper.Step(f.Context(), now)
		f.Must(err)
		left, err := f.DB.Drops.List(f.Context())
		f.Must(err)
		return len(left) == 0
	})
}

const (
	richFields = `"note": {"type": "string", "x-transformEmbed": true}, "owner": {"type": "string", "x-accessOwner": true},
		"n": {"type": "integer"}, "lines": {"type": "array", "items": {"type": "object", "properties": {"sku": {"type": "string"}}}}`
	richOrder = `{"id": "%s", "note": "quokka", "owner": "ana@example.com", "n": 1, "lines": [{"sku": "x"}, {"sku": "y"}]}`
)

// manyOrders has enough keys for a key log to need a file.
func manyOrders() (records []string) {
	for i := range 1500 {
		records = append(records, fmt.Sprintf(richOrder, fmt.Sprint("k", i)))
	}
	return records
}

func TestADroppedWorkspaceLeavesOnlyItsAuditEntries(t *testing.T) {
	root := newFixture(t)
	f := root.newWorkspace("zanzibar")
	root.applyOrders("")
	root.send(1, false, `{"id": "stays"}`)
	rich := tapOf("orders", richFields, `"history": true`, `"shards": 2`, `"deletionSemantics": "by_absence"`)
	applied := call(f, api.Apply, shop(rich, tapOf("former", "")))
	f.send(1, true, append(manyOrders(), `{"id": "k0", "note": "again"}`)...)
	f.sendTo("former", 1, `{"id": "a"}`, `no record`)
	f.send(2, true, `{"id": "k1"}`) // which is held, and so withholds the others
	call(f, api.Apply, shop(rich))
	f.Stop(rebuild.Name)
	call(f, api.RequestRebuild, api.RebuildRequest{TapPath: orders})
	secret := f.newToken(api.Admin)
	backup, err := f.DB.Tokens.ByHash(t.Context(), api.HashSecret(secret))
	f.Must(err)
	call(f, api.AddMirror, api.NewMirror{Name: "m", MirrorTarget: control.MirrorTarget{Glue: &control.GlueCatalog{}}})
	_, _, err = f.DB.Syncs.LeaseGrant(t.Context(), "zanzibar's grant", applied.ConnectionID, time.Now(), time.Now())
	f.Must(errors.Join(err, f.DB.Syncs.ReleaseGrant(t.Context(), "zanzibar's grant", []byte("sealed"))))
	held, err := f.DB.Drops.Holdings(t.Context(), control.Extent{Workspace: "zanzibar"})
	f.Must(err)

	refused(f.as(secret, ""), api.DropWorkspace, named("zanzibar", true), http.StatusForbidden, "spans all")
	refused(root, api.DropWorkspace, named("default", true), http.StatusConflict, "cannot be dropped")
	refused(root, api.DropWorkspace, named("nowhere", true), http.StatusNotFound, "workspace nowhere")
	preview := call(root, api.DropWorkspace, named("zanzibar", false))
	holds(t, "the preview", preview.Summary(), "1 connection, 2 taps, ", true)
	holds(t, "the preview", preview.Summary(), "6 topics, 1 token, 1 OAuth grant, 1 mirror, 1 unfinished rebuild", true)
	rig.Same(t, "rows after the preview", len(f.rows("id")), 1500)
	running := f.table("orders")

	_, err = f.DB.ExecContext(t.Context(), `ALTER TABLE audit_log RENAME TO elsewhere`)
	f.Must(err)
	refused(root, api.DropWorkspace, named("zanzibar", true), http.StatusInternalServerError, "audit_log")
	call(f.as(secret, ""), api.ListTaps, api.TapsRequest{}) // a drop that fails ends no token
	_, err = f.DB.ExecContext(t.Context(), `ALTER TABLE elsewhere RENAME TO audit_log`)
	f.Must(err)

	rig.Same(t, "done", call(root, api.DropWorkspace, named("zanzibar", true)).Done, true)
	drops, err := f.DB.Drops.List(t.Context())
	f.Must(err)
	rig.Same(t, "what a process that starts would record", drops[0].Tokens, []string{backup.Hash})
	for _, topic := range held.Topics {
		rig.Same(t, "the topic "+topic.Name, f.hasTopic(topic.Name), false)
	}
	fields, err := running.Fields("id")
	f.Must(err)
	cursor := running.Rows(t.Context(), fields)
	if cursor.Next(); cursor.Err() != nil {
		t.Errorf("a query that began before the drop: %v", cursor.Err())
	}
	cursor.Close()
	f.outlastGrace()
	traces := []string{"zanzibar", applied.ConnectionID, applied.Taps[0].ID, applied.Taps[1].ID}
	rig.SameLines(t, "the tables that mention it", f.mentioning(traces...), "audit_log")
	rig.SameLines(t, "its files", f.filesWith(traces...))
	rig.SameLines(t, "the other workspace", root.rows("id"), "stays")

	f = root.newWorkspace("zanzibar")
	f.Must(f.DB.Tokens.Create(t.Context(), backup))
	f.Server.Revocations = revoked.In(f.Files) // as after a restore
	refused(f.as(secret, ""), api.ListTaps, api.TapsRequest{}, http.StatusUnauthorized, "revoked")
	for _, entry := range call(f.as(f.newToken(api.Admin), ""), api.ListAudit, api.AuditRequest{}).Items {
		if entry.Action != control.WorkspaceCreated && entry.Action != "token create" {
			t.Errorf("the new workspace's admin sees %+v", entry)
		}
	}
	f.applyOrders(richFields)
	f.send(1, false, `{"id": "new"}`)
	rig.SameLines(t, "the new workspace", f.rows("id"), "new")
}

func TestTheNameOfADroppedConnectionStartsEmptyAtOnce(t *testing.T) {
	f := newFixture(t)
	first := f.applyOrders(richFields)
	call(f, api.PatchTap, api.TapPatch{ByID: api.ByID{ID: first.ID}, TapSettings: api.TapSettings{OutputSchema: []byte(schemaOf(`"owner": {"type": "string", "x-accessOwner": true}`))}})
	f.send(1<<60, false, fmt.Sprintf(richOrder, "old"))
	old := f.Tap("shop.orders")

	// A shard and a load are left with workers that never hear of the drop.
	f.Stop(merge.Name)
	pool := keyindex.NewPool(t.TempDir(), 1<<20)
	defer pool.Close()
	deaf, err := shard.Open(t.Context(), shard.Config{Lake: f.Lake, Indexes: pool, Tap: old})
	f.Must(err)
	defer deaf.Close()
	slow, err := producer.BeginFor(t.Context(), f.DB, f.Bus, old, 5)
	f.Must(errors.Join(err, slow.Send(t.Context(), []byte(`{"id": "late"}`))))
	f.produce(7, `{"id": "unread"}`)

	rig.Same(t, "unread messages", call(f, api.DropConnection, named("shop", true)).Unread, 1)
	refused(f, api.DropConnection, named("shop", true), http.StatusNotFound, "connection shop")
	for _, table := range []control.TableName{{Namespace: "access", Name: "grants"}, {Namespace: "access", Name: "taps"}, {Namespace: "catalog", Name: "loads"}} {
		table.Catalog = rig.Workspace
		rig.SameLines(t, table.String(), f.Lines(table))
	}
	second := f.applyOrders(richFields)
	rig.Same(t, "the change and the topic", []string{second.Change, second.Topic}, []string{api.Created, first.Topic})
	if err := slow.Flush(t.Context()); !errors.Is(err, bus.ErrNoTopic) {
		t.Errorf("a load of the dropped tap went on: %v", err)
	}
	if _, err := producer.BeginFor(t.Context(), f.DB, f.Bus, old, 6); !errors.Is(err, control.ErrNotFound) {
		t.Errorf("a load of the dropped tap began: %v", err)
	}
	if err := deaf.Commit(t.Context()); !errors.Is(err, control.ErrFenced) {
		t.Errorf("a shard of the dropped tap committed: %v", err)
	}
	f.Start(merge.Name)
	load := call(f, api.BeginLoad, orders).Load
	rig.Same(t, "load numbers start again", load < 1<<60, true)
	f.send(load, false, fmt.Sprintf(richOrder, "new"))
	f.outlastGrace()
	rig.SameLines(t, "the rows, with no overlay", f.rows("id", "note"), "new quokka")
	rig.SameLines(t, "the old tap's files", f.filesWith(old.ID))
	rig.SameLines(t, "faults", faultsOf(f, ""))
}

func TestADropIsWholeOrNothingAndWorkersFinishIt(t *testing.T) {
	f := newFixture(t)
	f.applyOrders("")
	f.send(1, false, `{"id": "old"}`)
	f.Stop(slices.Collect(maps.Keys(f.Stages))...)
	held, err := f.DB.Drops.Holdings(t.Context(), control.Extent{Workspace: rig.Workspace, Connection: "shop"})
	f.Must(err)
	draining := make(chan struct{})
	close(draining) // so that a call does not wait for the stages
	f.Server.Draining = draining

	for failing := int64(1); ; failing++ {
		var calls atomic.Int64
		f.DB.Intercept(func(act func() error) error {
			if calls.Add(1) >= failing {
				return rig.ErrInjected
			}
			return act()
		})
		_, err := client.Call(t.Context(), f.Client, api.DropConnection, named("shop", true))
		f.DB.Intercept(nil)
		if err == nil {
			t.Fatal("a drop ended with no stage running")
		}
		now, err := f.DB.Drops.Holdings(t.Context(), held.Extent)
		logged := slices.ContainsFunc(call(f, api.ListAudit, api.AuditRequest{}).Items, func(e api.AuditEntry) bool { return e.Action == "connection drop" })
		if gone := errors.Is(err, control.ErrNotFound); gone != logged {
			t.Fatalf("after a crash at call %d: gone %t, logged %t", failing, gone, logged)
		} else if gone {
			break
		}
		rig.Same(t, fmt.Sprint("after a crash at call ", failing), now, held)
	}

	// The next apply is waiting by the time that the plan stage runs again, with the old topic still there.
	f.Server.Draining = nil
	rig.Same(t, "the old topic", f.hasTopic(held.Taps[0].Topic), true)
	p := shop(tapOf("orders", ""))
	f.Must(f.DB.Connections.WantSpec(t.Context(), control.Connection{ID: "again", Workspace: rig.Workspace, Name: "shop"},
		control.Spec{Plugin: p.Plugin, Taps: map[string]control.TapSpec{"orders": {ID: control.NewID(), Enabled: true}}}))
	f.Start(slices.Collect(maps.Keys(f.Stages))...)
	rig.Same(t, "the topic", f.applyOrders("").Topic, held.Taps[0].Topic)
	f.send(1, false, `{"id": "new"}`)
	rig.SameLines(t, "the rows", f.rows("id"), "new")
}

func TestADropLeavesTheTopicsThatOthersReadOrOwn(t *testing.T) {
	f := newFixture(t)
	f.Must(f.Bus.EnsureTopics(t.Context(), bus.TopicSpec{Name: "theirs", Partitions: 1}))
	own := call(f, api.Apply, shop(tapOf("orders", ""), tapOf("foreign", "", `"source": {"topic": "theirs"}`))).Taps[0].Topic
	copied := shop(tapOf("orders", "", fmt.Sprintf(`"source": {"topic": %q}`, own)))
	copied.Connection = "copy"
	call(f, api.Apply, copied)
	f.send(1, false, `{"id": "old"}`)
	f.Must(f.Bus.Produce(t.Context(), "theirs", 0, rig.Message(`{"id": "t"}`)))
	f.AwaitTaps()
	shown := func() int64 {
		offsets, err := f.Bus.GroupOffsets(t.Context(), f.Bus.Internal("check"), "theirs", 1)
		f.Must(err)
		return offsets[0]
	}
	rig.Eventually(t, "check shows its offset", func() bool { return shown() == 1 })

	kept := call(f, api.DropConnection, named("shop", true)).KeptTopics
	rig.Same(t, "kept", kept, []api.KeptTopic{{Name: "theirs", Why: "it is attached"}, {Name: own, Why: "the tap copy.orders reads it"}})
	rig.Eventually(t, "the group forgets the attached topic", func() bool { return shown() == -1 })
	again := call(f, api.Apply, shop(tapOf("orders", "")))
	holds(t, "the warnings", again.Warnings.Error(), "copy.orders reads it", true)
	f.send(1, false, `{"id": "new"}`)
	rig.SameLines(t, "the rows", f.rows("id"), "new")

	call(f, api.DropConnection, named("copy", true))
	rig.Eventually(t, "the topic goes after its last reader", func() bool { return !f.hasTopic(own) })
	rig.Same(t, "the others", []bool{f.hasTopic("theirs"), f.hasTopic(again.Taps[0].Topic)}, []bool{true, true})
}

func TestADroppedTapOpensNoRowAndComesBackWithItsPlugin(t *testing.T) {
	f := newFixture(t)
	field := func(name, annotation string) string {
		return fmt.Sprintf(`%q: {"type": "string", %s}`, name, annotation)
	}
	principals := func(tap, kind, more string) string {
		return strings.Replace(tapOf(tap, field("state", `"x-accessInactiveWhen": "left"`)+more), "true}", `true, "x-accessPrincipal": "`+kind+`"}`, 1)
	}
	declared := shop(
		principals("users", "user", ", "+field("group", `"x-accessMemberOf": "group"`)), principals("leavers", "user", ""), principals("groups", "group", ""),
		tapOf("folders", field("owner", `"x-accessOwner": true`)+", "+field("team", `"x-accessVisibility": {"all": "source_users"}`)),
		tapOf("files", field("folder", `"x-accessParent": {"tap": "folders", "inherit": "unless_own_grants"}, "x-transformForeignKey": {"tap": "folders"}`)),
		tapOf("notes", ""),
		tapOf("shares", field("file", `"x-accessResource": {"tap": "files"}`)+", "+field("who", `"x-accessSubject": true`)),
		tapOf("marks", field("note", `"x-accessResource": {"tap": "notes"}`)+", "+field("who", `"x-accessSubject": "group"`)))
	declared.Plugin = json.RawMessage(strings.Replace(string(declared.Plugin), "{", `{"defaultAudience": "source_users", `, 1))
	call(f, api.Apply, declared)
	f.sendTo("users", 1, `{"id": "ana@x.test"}`, `{"id": "bo@x.test", "group": "old"}`, `{"id": "cy@x.test"}`)
	f.sendTo("leavers", 1, `{"id": "cy@x.test", "state": "left"}`)
	f.sendTo("groups", 1, `{"id": "old", "state": "left"}`)
	f.sendTo("folders", 1, `{"id": "top", "team": "all"}`)
	f.sendTo("files", 1, `{"id": "plain", "folder": "top"}`, `{"id": "secret", "folder": "top"}`)
	f.sendTo("notes", 1, `{"id": "note"}`)
	share := `{"id": "1", "file": "secret", "who": "ana@x.test"}`
	f.sendTo("shares", 1, share)
	f.sendTo("marks", 1, `{"id": "1", "note": "note", "who": "old"}`)
	expect := func(when string, want ...string) {
		t.Helper()
		var open []string
		for _, reader := range []string{"ana", "bo", "cy"} {
			for key, tap := range map[string]string{"plain": "files", "secret": "files", "note": "notes"} {
				if call(f, api.CheckAccess, api.AccessRequest{Reader: reader + "@x.test", Connection: "shop", Tap: tap, Key: key}).Allowed {
					open = append(open, reader+" "+key)
				}
			}
		}
		rig.SameLines(t, "what is open "+when, open, want...)
	}
	before := []string{"ana plain", "ana secret", "bo plain"}
	expect("at first", before...)

	f.dropTap("groups")
	expect("without the inactive group", before...)
	f.dropTap("marks")
	call(f, api.SwitchTap, api.TapSwitch{TapPath: api.TapPath{Connection: "shop", Tap: "notes"}, Enabled: new(true)}) // which plans again
	expect("without the only grants on notes", before...)
	refused(f, api.GetTapPlan, api.TapPath{Connection: "shop", Tap: "marks"}, http.StatusNotFound, "no tap")
	holds(t, "the notes", strings.Join(f.dropTap("shares").Notes, "\n"), "access to files rests on it", true)
	expect("without the grants on files")
	call(f, api.Apply, declared)
	rig.SameLines(t, "the tap that is back", f.Lines(f.tableName("shares")))
	expect("while it is empty")
	f.sendTo("shares", 1, share)
	expect("once it has had a load", before...)

	f.dropTap("leavers")
	expect("without the tap that said who has left")
	keys := control.TableName{Catalog: rig.Workspace, Namespace: "catalog", Name: "foreign_keys"}
	rig.SameLines(t, "the foreign keys", f.Lines(keys, "ref_table"), "folders")
	id := f.Tap("shop.folders").ConnectionID
	f.dropTap("folders")
	rig.SameLines(t, "the foreign keys", f.Lines(keys, "ref_table"))
	rig.Same(t, "made by its own route", call(f, api.CreateTap, api.NewTap{ConnectionID: id, Tap: "folders"}).Enabled, true)
	logged := told(f.audit(api.AuditRequest{}))
	rig.SameLines(t, "the end of the audit log", logged[len(logged)-2:], "admin: tap drop shop.folders", "admin: tap create shop.folders")
}

func TestATapIsStillSyncedThroughADroppedParent(t *testing.T) {
	f := newFixture(t)
	source := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		fmt.Fprintf(w, `[{"id": "%s"}]`, strings.ReplaceAll(req.URL.Path, "/", "x"))
	}))
	t.Cleanup(source.Close)
	rest := func(path string) string {
		return fmt.Sprintf(`"transportOptions": [{"apiType": "rest", "restConfig": {"baseUrl": %q, "path": %q}}]`, source.URL, path)
	}
	declared := shop(tapOf("p", "", rest("/p")), tapOf("t", "", `"parent": "p"`, rest("/{{parent.id}}")))
	declared.Connection = "src"
	call(f, api.Apply, declared)
	dropped := apirig.Call(f.Rig, api.DropTap, api.TapDropRequest{TapPath: api.TapPath{Connection: "src", Tap: "p"}, Confirm: true})
	holds(t, "the notes", strings.Join(dropped.Notes, "\n"), "still read to sync t", true)
	syncsTo(f.Rig, "", "xxp")
}

func TestADropEndsARebuildAndTakesTheTapsOfAWaitingChange(t *testing.T) {
	f := newFixture(t)
	id := f.applyOrders(`"n": {"type": "integer"}`).ID
	f.send(1, false, `{"id": "a", "n": 1}`)
	waiting := *f.applyOrders(`"n": {"type": "string"}`).Rebuild
	building, release := make(chan struct{}, 1), make(chan struct{})
	f.Files.SetRule(func(c rig.Call) rig.Fault {
		if c.Op == rig.Put && strings.Contains(c.Location, id+".g2.") {
			select {
			case building <- struct{}{}:
			default:
			}
			<-release
		}
		return rig.None
	})
	_, err := rebuild.Approve(t.Context(), f.Env, waiting.ID, rebuild.Approval{Hash: waiting.ClassificationHash})
	f.Must(err)
	<-building

	// The plan stage has made a new tap's topic, and stops before it serves the change.
	f.Stop(plan.Name)
	c, err := f.DB.Connections.Named(t.Context(), rig.Workspace, "shop")
	f.Must(err)
	spec, err := f.DB.Connections.ServingSpec(t.Context(), c.ID)
	f.Must(err)
	spec.Plugin, spec.Taps["later"] = shop(tapOf("orders", ""), tapOf("later", "")).Plugin, control.TapSpec{ID: control.NewID()}
	f.Must(f.DB.Connections.WantSpec(t.Context(), c, spec))
	f.Must(f.Bus.EnsureTopics(t.Context(), bus.TopicSpec{Name: "taplake.default.shop.later", Partitions: 1}))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	go func() { _, _ = client.Call(ctx, f.Client, api.DropConnection, named("shop", true)) }() // its caller goes away
	rig.Eventually(t, "the tap is gone", func() bool { return len(f.Env.Taps.All()) == 0 })
	cancel()
	close(release)
	f.Start(plan.Name, rebuild.Name)

	f.outlastGrace()
	rig.Same(t, "the unserved tap's topic", f.hasTopic("taplake.default.shop.later"), false)
	rig.SameLines(t, "the tables that mention it", f.mentioning(id, c.ID))
	rig.SameLines(t, "its files", f.filesWith(id, "shop"))
}
