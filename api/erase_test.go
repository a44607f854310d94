package api_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/taplake/taplake/api"
	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/data/record"
	"github.com/taplake/taplake/sinks/iceberg"
	"github.com/taplake/taplake/sinks/iceberg/scan"
	"github.com/taplake/taplake/sinks/keyindex"
	"github.com/taplake/taplake/sinks/tables"
	"github.com/taplake/taplake/stages/check"
	"github.com/taplake/taplake/stages/merge"
	"github.com/taplake/taplake/test/rig"
	"github.com/taplake/taplake/test/rig/lakerig"
)

// In these tests every message that must go has the word quokka.
const (
	erasedWord = "quokka"
	withKids   = `"s": {"type": "string"}, "day": {"type": "string", "format": "date", "x-transformPartitionDate": true},
		"kids": {"type": "array", "items": {"type": "object", "properties": {"k": {"type": "string"}}}}`
)

func kid(id, word string) string {
	return fmt.Sprintf(`{"id": %q, "day": "2026-01-01", "s": %q, "kids": [{"k": %[2]q}]}`, id, word)
}

func keysOf(confirm bool, keys ...string) api.KeysRequest {
	return api.KeysRequest{TapPath: orders, Keys: keys, Confirm: confirm}
}

func (f *fixture) erase(keys ...string) api.Erased {
	f.Helper()
	return f.awaitErasure(call(f, api.EraseKeys, keysOf(true, keys...)))
}

func (f *fixture) awaitErasure(e api.Erased) api.Erased {
	f.Helper()
	var reply api.Waited
	rig.Eventually(f, "the rows have left", func() bool {
		reply = call(f, api.AwaitErasure, api.ErasureWait{ByID: api.ByID{ID: e.ID}, Marks: reply.Marks})
		return reply.Done
	})
	return e
}

func (f *fixture) approve(r api.Rebuild, acceptLoss bool) {
	f.Helper()
	call(f, api.ApproveRebuild, api.Approval{ByID: api.ByID{ID: r.ID}, ClassificationHash: r.ClassificationHash, AcceptLoss: acceptLoss})
}

func (f *fixture) awaitSwap(r api.Rebuild) {
	f.Helper()
	rig.Eventually(f, "the rebuild has swapped", func() bool {
		r = call(f, api.GetRebuild, api.ByID{ID: r.ID})
		if state := control.RebuildState(r.State); state.Waits() || state.Ended() {
			f.Fatalf("the rebuild is %+v", r)
		}
		return control.RebuildState(r.State) == control.Cleaned
	})
}

func (f *fixture) requestRebuild() api.Rebuild {
	r := call(f, api.RequestRebuild, api.RebuildRequest{TapPath: orders})
	f.approve(r, false)
	return r
}

// expectErased waits until no file of any table of a tap has the word, in a deleted row either, and no key log has the keys.
func (f *fixture) expectErased(tap control.Tap, keys ...string) {
	f.Helper()
	var found []string
	defer func() { rig.Same(f, "what is left", found, nil) }()
	rig.Eventually(f, "the files are copied", func() bool {
		if found = f.traces(tap, keys); found != nil { // this rig's shards commit what else they have only when asked
			f.Env.AskForCommit(f.Context(), tap.ID, map[int]int64{0: 0})
		}
		return found == nil
	})
}

func (f *fixture) traces(tap control.Tap, keys []string) (found []string) {
	ctx := f.Context()
	writers, err := f.DB.Writers.List(ctx)
	f.Must(err)
	writers = slices.DeleteFunc(writers, func(w control.Writer) bool { return !strings.HasPrefix(w.ID, tap.ID+".g") })
	needles := [][]byte{[]byte(erasedWord)}
	for _, key := range keys {
		hash := keyindex.DigestOf([]byte(key))
		needles = append(needles, hash[8:]) // history's entries for versions have only this half
	}
	look := func(where string, data []byte) {
		if slices.ContainsFunc(needles, func(needle []byte) bool { return bytes.Contains(data, needle) }) {
			found = append(found, fmt.Sprintf("%s: %.200q", where, data))
		}
	}
	pointers, err := f.DB.Catalog.OfWorkspace(ctx, tap.Workspace)
	f.Must(err)
	for _, p := range pointers {
		if p.Namespace == "catalog" || p.Namespace == "identity" || p.Namespace == "access" {
			continue
		}
		table := f.Table(p.TableName)
		fields, err := table.Fields()
		f.Must(err)
		files, err := table.Plan(ctx)
		f.Must(err)
		for _, file := range files {
			f.Must(scan.EachRow(ctx, f.Files.Store, file, fields, func(_ int64, row []byte) error {
				look(p.String(), row)
				return nil
			}))
		}
	}
	for _, w := range writers {
		var state struct{ Keys, History keyindex.Log }
		f.Must(iceberg.OwnerState(w, &state))
		for _, log := range []keyindex.Log{state.Keys, state.History} {
			look("a key log's tail", log.Tail)
			for _, location := range log.Locations() {
				data, err := f.Files.Store.Get(ctx, location)
				f.Must(err)
				look(location, data)
			}
		}
	}
	listed, err := f.DB.Erasures.Keys(ctx, tap.ID)
	f.Must(err)
	for _, stored := range listed {
		look("the list", stored.Digests)
	}
	return found
}

func TestAnErasedKeyIsNowhereAndStaysAway(t *testing.T) {
	f := newFixture(t)
	f.applyOrders(withKids, `"shards": 3`, `"history": true`, `"dataKind": "snapshot"`, `"deletionSemantics": "by_absence"`)
	f.send(1, true, kid("a", "quokka 1"), kid("b", "walrus"), kid("c", "walrus"), kid("d", "quokka"))
	f.send(2, false, kid("a", "quokka 2"), kid("a", "quokka 3"),
		`{"id": "a", "s": "quokka, with no day"}`, `{"s": quokka, "id": "a"}`, `{"id": "a", "s": "quokka`,
		`{"id": "b", "s": "a", "kids": [{"id": "a"}]}`, `{"owner": {"id": "a"}}`)
	held := f.send(3, true)
	rig.Same(t, "what the held load would delete", held.WouldDelete, 4)

	want := api.ErasedTap{
		Connection: "shop", Tap: "orders", Keys: 3, Messages: 7, Quarantined: 3, Unmatched: []int{2},
		Rows: map[string]int64{"orders": 2, "orders__kids": 2, "orders__history": 4},
	}
	rig.Same(t, "the preview", call(f, api.EraseKeys, keysOf(false, "a", "d", "nobody")).Taps[0], want)
	rig.SameLines(t, "the rows after it", f.rows("id"), "a", "b", "c", "d")
	erased := f.erase("a", "d", "nobody")
	rig.Same(t, "the erasure", erased.Taps[0], want)
	tap := f.Tap("shop.orders")
	rig.SameLines(t, "the rows", f.rows("id"), "b", "c")
	rig.Same(t, "the quarantine", len(f.Rows(tap.Quarantine())), 2)
	status := f.status()
	rig.Same(t, "the status", []int64{status.Rows, status.HeldLoads[0].WouldDelete}, []int64{2, 2})
	f.expectErased(tap, "a", "d")

	load := f.send(4, true, kid("a", "quokka 4"), kid("b", "walrus"), kid("nobody", "quokka"), `{"ID": "d", "s": "quokka"}`)
	rig.Same(t, "a later load", []any{load.State, load.Erased, load.Deleted, load.Quarantined}, []any{control.LoadDone, int64(3), int64(1), int64(0)})
	refusals, err := f.Bus.Offsets(t.Context(), tap.QuarantineTopic)
	f.Must(err)
	rig.Same(t, "the messages of the quarantine topic", refusals[0].End, 5)
	f.awaitSwap(f.requestRebuild())
	rig.SameLines(t, "the rebuilt rows", f.rows("id"), "b")
	f.expectErased(f.Tap("shop.orders"), "a", "d")
	rig.Same(t, "the count of dropped records", f.status().Counts.Erased, 3)

	rig.Same(t, "a preview of forgetting", call(f, api.ForgetKeys, keysOf(false, "a", "b")), api.Forgotten{Keys: 1, Unmatched: []int{1}})
	rig.Same(t, "a load before it", f.send(5, false, kid("a", "back")).Erased, 1)
	call(f, api.ForgetKeys, keysOf(true, "a"))
	f.send(6, false, kid("a", "back"), kid("d", "back"))
	rig.SameLines(t, "the rows after it", f.rows("id"), "a", "b")
	rig.Same(t, "the erasure's status", call(f, api.ListErasures, api.ErasuresRequest{}).Items[0].Taps,
		[]api.ErasurePart{{Connection: "shop", Tap: "orders", Keys: 3, Messages: 7, Listed: 2, Dropped: 5}})
	call(f, api.ForgetErasure, api.ConfirmByID{ByID: api.ByID{ID: erased.ID}, Confirm: true})
	rig.Same(t, "a load after the rest is let in", f.send(7, false, kid("d", "back")).New, 1)

	refused(f, api.EraseKeys, keysOf(true), http.StatusBadRequest, "at least one key")
	refused(f, api.EraseKeys, keysOf(true, "b", ""), http.StatusBadRequest, "key number 2 is not a value of id")
	refused(f.newWorkspace("other"), api.GetErasure, api.ByID{ID: erased.ID}, http.StatusNotFound, "no such erasure")
}

func TestErasureFindsWhatWasStoredUnderAnEarlierKey(t *testing.T) {
	f := newFixture(t)
	apply := func(key string, shards int) *api.Rebuild {
		tap := fmt.Sprintf(`{"name": "orders", "shards": %d, "deletionSemantics": "tombstone", "responseExtraction": {"primaryKey": %q}, "schema": {"type": "object",
			"properties": {"id": {"type": "string"}, "code": {"type": "string"}, "s": {"type": "string"}}}}`, shards, key)
		return call(f, api.Apply, shop(tap)).Taps[0].Rebuild
	}
	tombstone := func(key string) record.Message { return record.Message{Key: []byte(key)} }
	apply("id", 2)
	f.Send("shop.orders",
		rig.Message(`{"id": "quokka-1", "s": "from before it had a code"}`), rig.Message(`{"id": "quokka-1", "code": "x"}`),
		tombstone("quokka-1"), rig.Message(`{"id": "quokka-1", "code": "x", "s": 1}`), rig.Message(`{"s": ?, "id": "quokka-1"}`),
		rig.Message(`{"id": "x", "code": "somebody else"}`),
		rig.Message(`{"id": "2", "code": "deleted"}`), rig.Message(`{"id": "2", "code": "x", "s": "quokka"}`), tombstone("2"),
		rig.Message(`{"id": "old", "code": "y", "s": "quokka"}`), rig.Message(`{"id": "early", "code": "z", "s": "quokka"}`))
	f.erase("early")
	rekey := *apply("code", 3)
	f.approve(rekey, true)
	f.awaitSwap(rekey)
	f.Send("shop.orders", rig.Message(`{"id": "9", "code": "y", "s": "quokka"}`),
		rig.Message(`{"id": "early", "code": "z", "s": "quokka"}`), rig.Message(`{"id": "8", "code": "early"}`))

	erased := f.erase("x", "old").Taps[0]
	rig.Same(t, "the erasure", []any{erased.Keys, erased.Messages, erased.Former}, []any{2, int64(8), []int{1}})
	rig.SameLines(t, "the rows", f.rows("code"), "somebody else", "early")
	f.expectErased(f.Tap("shop.orders"), "x", "y")
	f.awaitSwap(f.requestRebuild())
	rig.SameLines(t, "the rebuilt rows, in which a shared tombstone still counts", f.rows("code"), "somebody else", "early")
}

func TestErasureTakesTheDeletionsThatAChangeOfKeyLeftInHistory(t *testing.T) {
	for name, id := range map[string]string{"the old key keeps its column": `"id": {"type": "string"}, `, "it has none": ""} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			apply := func(key, fields string) *api.Rebuild {
				return call(f, api.Apply, shop(fmt.Sprintf(`{"name": "orders", "shards": 2, "history": true, "deletionSemantics": "tombstone",
					"responseExtraction": {"primaryKey": %q}, "schema": {"type": "object", "properties": {%s"code": {"type": "string"}}}}`, key, fields))).Taps[0].Rebuild
			}
			apply("id", `"id": {"type": "string"}, `)
			f.Send("shop.orders", rig.Message(`{"id": "quokka-1", "code": "x"}`), rig.Message(`{"id": "quokka-2", "code": "y"}`),
				rig.Message(`{"id": "walrus", "code": "z"}`), record.Message{Key: []byte("quokka-2")})
			rekey := *apply("code", id)
			f.approve(rekey, true)
			f.awaitSwap(rekey)
			history := f.tableName("orders__history")
			before := len(f.Rows(history))
			rig.Same(t, "the count of history's rows", f.erase("x", "y").Taps[0].Rows["orders__history"], int64(before-2))
			rig.SameLines(t, "the other key's record and deletion", f.Lines(history, "_parable_deleted"), "false", "true")
			f.expectErased(f.Tap("shop.orders"), "quokka-1", "quokka-2")
		})
	}
}

func TestErasureTakesOtherAccentsOnlyForAKeyThatTheTapLacks(t *testing.T) {
	f := newFixture(t)
	f.applyOrders(withKids)
	f.send(1, false, kid("jos\u00e9", "quokka"), kid("jose\u0301", "walrus"), kid("zoe\u0308", "quokka"))
	for range 2 {
		f.erase("jos\u00e9", "zo\u00eb")
		rig.SameLines(t, "the rows", f.rows("id"), "jose\u0301")
	}
}

func TestErasureTakesTheEventsOfAKeyAndWhatIsInFlight(t *testing.T) {
	f := newFixture(t)
	f.applyOrders(withKids, `"dataKind": "event"`, `"shards": 2`)
	f.send(1, false, kid("a", "quokka"), kid("b", "walrus"))
	f.produce(2, kid("a", "quokka, not yet committed"), `{"s": quokka, "id": "a"}`)
	sent := func(messages int64) func() bool {
		return func() bool {
			lag, err := check.Lag(t.Context(), f.Env, f.Tap("shop.orders"))
			return err == nil && lag.Check.Records == 0 && lag.Merge.Records == messages
		}
	}
	rig.Eventually(t, "check has sent them", sent(2))
	var once sync.Once
	f.APIFiles.SetRule(func(c rig.Call) rig.Fault { // between the search of raw and the storing of the erasure
		if c.Op == rig.Put {
			once.Do(func() {
				f.Stop(merge.Name)
				f.produce(2, kid("a", "quokka, in the checked topic"), `[{"id": "a", "s": "quokka"}]`, kid("c", "walrus"))
				rig.Eventually(t, "check has sent these too", func() bool { return sent(3)() || sent(5)() })
			})
		}
		return rig.None
	})
	erased := call(f, api.EraseKeys, keysOf(true, "a"))
	refused(f, api.ForgetKeys, keysOf(true, "a"), http.StatusConflict, "still being deleted")
	f.Start(merge.Name)
	f.awaitErasure(erased)
	call(f, api.EndLoad, api.LoadEnd{LoadPath: loadPath(2), Count: 5})
	rig.Same(t, "the load", f.awaitLoad(2).State, control.LoadDone)
	rig.SameLines(t, "the rows", f.rows("id"), "b", "c")
	f.expectErased(f.Tap("shop.orders"), "a", "\xff\x00\x00\x00\x00\x00\x00\x00\x01a")

	call(f, api.ForgetKeys, keysOf(true, "a"))
	f.Send("shop.orders", rig.Message(kid("a", "again"), "load=1"))
	rig.SameLines(t, "the rows once an event comes again in its load", f.rows("id"), "a", "b", "c")
}

func TestErasureReachesTapsThatDoNotRun(t *testing.T) {
	f := newFixture(t)
	f.applyOrders(withKids, `"history": true`)
	f.send(1, false, kid("a", "quokka"), kid("b", "walrus"), kid("c", "walrus"))
	f.applyOrders(withKids) // which hides the history
	tap := f.Tap("shop.orders")
	call(f, api.SwitchTap, api.TapSwitch{TapPath: orders, Enabled: new(false)})
	f.erase("a")
	rig.SameLines(t, "the rows of the disabled tap", f.rows("id"), "b", "c")
	f.expectErased(tap, "a")

	call(f, api.Apply, shop(tapOf("others", "")))
	f.erase("b")
	f.expectErased(tap, "b")
	rig.SameLines(t, "the rows of the removed tap", f.Lines(tap.HiddenTable("orders"), "id"), "c")
	f.applyOrders(withKids)
	call(f, api.SwitchTap, api.TapSwitch{TapPath: orders, Enabled: new(true)})
	rig.Same(t, "what it drops once it is back", f.send(2, false, kid("a", "quokka"), kid("b", "quokka")).Erased, 2)
	rig.SameLines(t, "its rows", f.rows("id"), "c")
}

func TestARebuildNeitherBringsAKeyBackNorHaltsForIt(t *testing.T) {
	f := newFixture(t)
	f.applyOrders(withKids)
	f.send(1, false, kid("a", "quokka"), kid("b", "walrus"), kid("c", "walrus"))
	built, goOn := make(chan struct{}), make(chan struct{})
	var once sync.Once
	f.Files.SetRule(func(c rig.Call) rig.Fault {
		if c.Op == rig.Put && strings.Contains(c.Location, ".g2.s0") {
			once.Do(func() { close(built) })
			<-goOn
		}
		return rig.None
	})
	r := f.requestRebuild()
	<-built
	holds(t, "the notes", strings.Join(f.erase("a").Notes, "\n"), r.ID, true)
	close(goOn)
	f.awaitSwap(r)
	f.send(2, false) // the new shard goes on copying raw after its first commit
	rig.SameLines(t, "the rows", f.rows("id"), "b", "c")
	f.expectErased(f.Tap("shop.orders"), "a")

	// The shard cannot erase from a table that has lost a file, and the rebuild that mends it must not wait for that.
	f.Lose(f.tableName("orders__kids"), lakerig.Data)
	erased := call(f, api.EraseKeys, keysOf(true, "b"))
	f.awaitSwap(f.requestRebuild())
	f.awaitErasure(erased)
	rig.SameLines(t, "the mended rows", f.rows("id"), "c")
	rig.SameLines(t, "raw", f.Lines(f.Tap("shop.orders").Raw(), "merge_key"), "c", "<nil>", "<nil>")
}

func TestErasingAPersonTakesTheirAccountsAndWhatTheyOwn(t *testing.T) {
	f := newFixture(t)
	users := func(more string) string {
		return `{"name": "users", "identityDirectory": true, "schema": {"type": "object", "properties": {
			"id": {"type": "string", "x-transformDedupKey": true, "x-transformAccountId": true, "x-accessPrincipal": "user"},
			"email": {"type": "string", "x-transformPersonEmail": true}, "left": {"type": "boolean", "x-accessInactiveWhen": true}, ` + more + `}}}`
	}
	call(f, api.Apply, shop(users(`"chat": {"type": "string", "x-transformExternalUserId": {"system": "chat", "by": "id"}}`),
		tapOf("orders", `"owner": {"type": "string", "x-accessOwner": true}, "readers": {"type": "array", "items": {"type": "string"}, "x-accessGrants": true}`)))
	call(f, api.Apply, api.ApplyRequest{Plugin: json.RawMessage(`{"slug": "chat", "taps": [` + users(`"login": {"type": "string", "x-accessPrincipalRef": true}`) +
		`, ` + tapOf("notes", `"by": {"type": "string", "x-accessOwner": true}`) + `]}`)})
	for tap, records := range map[string][]string{
		"shop.users":  {`{"id": "u1", "email": "Quokka@example.com", "chat": "c1", "left": true}`, `{"id": "u2", "email": "bo@example.com"}`},
		"shop.orders": {`{"id": "mine", "owner": "u1"}`, `{"id": "by email", "owner": "quokka@example.com"}`, `{"id": "shared", "owner": "u2", "readers": ["u1"]}`},
		"chat.users":  {`{"id": "c1", "login": "quokka"}`, `{"id": "u1", "email": "cy@example.com"}`},
		"chat.notes":  {`{"id": "mine", "by": "quokka"}`, `{"id": "of a namesake", "by": "u1"}`},
	} {
		for _, value := range records {
			f.Produce(tap, 0, rig.Message(value))
		}
	}
	f.AwaitTaps()
	person := api.PersonRequest{Email: " QUOKKA@example.com", Confirm: true}
	rig.Same(t, "the taps", len(f.awaitErasure(call(f, api.ErasePerson, person)).Taps), 4)
	for tap, want := range map[string]string{"shop.users": "u2", "shop.orders": "shared", "chat.users": "u1", "chat.notes": "of a namesake"} {
		rig.SameLines(t, tap, f.Lines(f.Tap(tap).Table(f.Tap(tap).Name), "id"), want)
	}
	rig.SameLines(t, "the accounts", f.Lines(tables.Accounts.In(rig.Workspace), "email"), "bo@example.com", "cy@example.com")
	rig.SameLines(t, "the resources", f.Lines(tables.Resources.In(rig.Workspace), "resource_id"), "shared", "of a namesake")
	rig.Same(t, "the snapshots of the accounts", len(f.Table(tables.Accounts.In(rig.Workspace)).Metadata.Snapshots()), 1)
	refused(f, api.ErasePerson, person, http.StatusNotFound, "no account")
	_, audit := f.raw(http.MethodGet, "/api/audit", "")
	holds(t, "the audit log", audit, "of one person", true)
	holds(t, "the audit log", strings.ToLower(audit), erasedWord, false)
}

func TestASyncKeepsNoErasedParentsKeyAndStillKeepsItsRows(t *testing.T) {
	f := newFixture(t)
	var failing atomic.Bool
	source := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		switch {
		case req.URL.Path == "/p":
			fmt.Fprint(w, `[{"id": "quokka", "n": 1}, {"id": "walrus", "n": 2}]`)
		case req.URL.Path == "/1" && failing.Load():
			w.WriteHeader(http.StatusBadRequest)
		default:
			fmt.Fprintf(w, `[{"id": %q}]`, req.URL.Path)
		}
	}))
	t.Cleanup(source.Close)
	call(f, api.Apply, api.ApplyRequest{Plugin: fmt.Appendf(nil, `{"slug": "src", "taps": [
		{"name": "p", "schema": %[2]s, "transportOptions": [{"apiType": "rest", "restConfig": {"baseUrl": %[1]q, "path": "/p"}}]},
		{"name": "t", "schema": %[2]s, "parent": "p", "deletionSemantics": "by_absence",
			"transportOptions": [{"apiType": "rest", "restConfig": {"baseUrl": %[1]q, "path": "/{{parent.n}}"}}]}]}`, source.URL, schemaOf(""))})
	expectMark := func(hasKey bool) {
		t.Helper()
		mark, err := f.DB.Syncs.Mark(t.Context(), f.Tap("src.t").ID)
		f.Must(err)
		holds(t, "the mark", string(mark), erasedWord, hasKey)
	}
	syncsTo(f.Rig, "", "/1", "/2")
	failing.Store(true)
	syncsTo(f.Rig, erasedWord, "/1", "/2")
	expectMark(true)
	erased := call(f, api.EraseKeys, api.KeysRequest{TapPath: api.TapPath{Connection: "src", Tap: "p"}, Keys: []string{erasedWord}, Confirm: true})
	holds(t, "the notes", strings.Join(erased.Notes, "\n"), "src.t keeps the records", true)
	expectMark(false)
	syncsTo(f.Rig, `p "#`, "/1", "/2")
	expectMark(false)
	loads, err := f.DB.Loads.List(t.Context(), f.Tap("src.t"), control.LoadFilter{})
	f.Must(err)
	ends := fmt.Sprint(loads, f.Lines(f.Tap("src.t").Raw(), "value"))
	holds(t, "the loads' ends", ends, `"unread"`, true)
	holds(t, "the loads' ends", ends, erasedWord, false)
}

func TestASyncsWatermarkIsNoErasedKey(t *testing.T) {
	f := newFixture(t)
	source := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `[{"id": "7"}, {"id": "70707"}]`) }))
	t.Cleanup(source.Close)
	call(f, api.Apply, api.ApplyRequest{Plugin: fmt.Appendf(nil, `{"slug": "src", "taps": [{"name": "t", "schema": %s,
		"sync": {"mode": "incremental", "cursorField": "id", "incrementalParams": {"filterType": "simple", "sinceParam": "since"}},
		"transportOptions": [{"apiType": "rest", "restConfig": {"baseUrl": %q}}]}]}`, schemaOf(""), source.URL)})
	expect := func(want string) {
		t.Helper()
		rig.Same(t, "the watermark", call(f, api.ListSyncs, api.TapsRequest{}).Items[0].Watermark, want)
	}
	syncsTo(f.Rig, "", "7", "70707")
	expect("70707")
	f.awaitErasure(call(f, api.EraseKeys, api.KeysRequest{TapPath: api.TapPath{Connection: "src", Tap: "t"}, Keys: []string{"70707"}, Confirm: true}))
	expect("70706")
	syncsTo(f.Rig, "", "7")
	expect("70706")
}

func TestADropEndsAnErasureThatWaits(t *testing.T) {
	f := newFixture(t)
	f.applyOrders("")
	f.Stop(merge.Name)
	erased := call(f, api.EraseKeys, keysOf(true, "a"))
	call(f, api.DropTap, api.TapDropRequest{TapPath: orders, Confirm: true})
	f.awaitErasure(erased)
	status := call(f, api.ListErasures, api.ErasuresRequest{}).Items[0] // in a workspace with no tap
	rig.Same(t, "the erasure", []any{status.State, status.Taps[0].Listed}, []any{"purging", int64(0)})
}
