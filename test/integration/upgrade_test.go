//go:build integration

package integration

import (
	_ "embed"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/taplake/taplake/test/harness"
)

//go:embed testdata/upgrade.yaml
var firstPlugin string

const ana, bo = "ana@example.com", "bo@example.com"

// The released binary fills a stack and is killed, and today's takes it over. Both are driven only as a user
// could drive them: by commands, the API and Kafka. Every expected row was worked out from the manual.
func TestAnUpgradeFromTheReleasedCommit(t *testing.T) {
	t.Parallel()
	t.Run("a data folder", func(t *testing.T) {
		t.Parallel()
		runUpgrade(t, harness.Embedded(t))
	})
	t.Run("a cluster", func(t *testing.T) {
		t.Parallel()
		runUpgrade(t, harness.New(t))
	})
}

func runUpgrade(t *testing.T, c *harness.Cluster) {
	// Merge then commits only when it has a reason to, so the test decides what is left uncommitted.
	c.Settings["TAPLAKE_COMMIT_EVERY"] = "1h"
	c.Settings["TAPLAKE_SESSION_TIMEOUT"] = "6s"
	harness.Binary(t) // so that a failure to build does not come after all the history
	c.Program = harness.Released(t)
	released := c.Up()
	u := upgrade{t, c, &upgradeState{plugin: firstPlugin}}
	u.writeHistory()
	u.checkHistory()
	// The taps stock and readings have work in flight at the upgrade, so they have steps of their own.
	steady := []string{"orders", "members", "visits", "codes", "customers", "items", "tickets", "users", "pages"}
	before := u.snapshot(func(table string) bool {
		return strings.HasPrefix(table, "providers.access.") || strings.HasPrefix(table, "providers.identity.") || belongsTo(table, steady...)
	})
	for _, table := range []string{"raw.old.orders", "providers.old.orders__lines", "providers.quarantine.old__codes", "providers.access.grants"} {
		if len(before.rows[table]) == 0 {
			t.Errorf("the snapshot has no row of %s", table)
		}
	}
	loads := u.loads("members")
	u.crashWithWorkInFlight(released)
	if t.Failed() {
		t.FailNow()
	}

	c.Program = ""
	defer c.Up().Stop()
	c.Wait()
	u.step("every table is as it was", func(u upgrade) {
		u.unchanged(before)
		if now := u.loads("members"); !slices.Equal(now, loads) {
			u.t.Errorf("the loads are %+v, and were %+v", now, loads)
		}
		u.checkHistory()
		u.c.Run("verify")
	})
	u.step("uncommitted records land once", upgrade.uncommittedRecordsLand)
	u.step("the rebuild that was under way ends", upgrade.interruptedRebuildEnds)
	u.step("what would have lost still loses", upgrade.losersStillLose)
	u.step("old rows are replaced and deleted", upgrade.winnersStillWin)
	u.step("the pending rebuild gives the new key", upgrade.pendingRebuildRuns)
	u.step("raw.keep drops the old messages that were superseded", upgrade.supersededMessagesGo)
	for _, tap := range steady {
		if tap != "codes" { // its rules were narrowed, so a rebuild has more to do
			u.step("rebuilds change no row of "+tap, func(u upgrade) { u.rebuildsChangeNothing(tap) })
		}
	}
	u.step("readers and search follow changes", upgrade.readersFollowChanges)
	u.step("an excluded field comes back from raw", upgrade.excludedFieldComesBack)
	u.step("a deleted event stays deleted", upgrade.deletedEventStaysDeleted)
	u.step("a replay leaves a held load held", upgrade.replayLeavesLoadHeld)
	u.step("narrowed rules take rows only once the loss is accepted", upgrade.narrowedRulesNeedConsent)
	u.step("what is stored can be verified, and dropped", func(u upgrade) {
		u.c.Run("verify")
		u.c.Run("connection", "drop", "old", "--yes")
	})
}

// writeHistory gives each tap the past that checkHistory expects.
func (u upgrade) writeHistory() {
	u.c.Apply(u.plugin)
	u.writeOrders()
	u.writeMembers()
	u.writeVisits()
	u.writeCodes()
	u.writeItems()
	u.writeTickets()
	u.produce("customers", plain(`{"id": "a", "phone": "555-0101"}`), plain(`{"id": "b", "phone": 5550102}`), plain(`{"phone": "555-0103"}`))
	u.produce("users", plain(`{"id": "u1", "email": "`+ana+`"}`), plain(`{"id": "u2", "email": "`+bo+`"}`))
	u.produce("pages", plain(`{"id": "p1", "owner": "u1", "body": "a grey heron"}`), plain(`{"id": "p2", "owner": "u2", "body": "a white heron"}`))
	u.produce("stock", order("a", 1, `"lines": []`), order("b", 1, `"lines": []`), order("c", 2, `"lines": []`))
	u.writeReadings()
	u.c.Wait()
	u.exclude("customers", "phone")
	u.readerToken = strings.TrimSpace(u.c.Run("token", "create", "--permission", "query", "--reader", ana))
	u.edit("primaryKey: ticket_id", "primaryKey: reference")
	u.edit("reference: {type: string}", "reference: {type: string}\n        priority: {type: integer}")
	u.pending = u.pendingRebuild("tickets")
	u.c.Wait()
}

func (u upgrade) checkHistory() {
	u.has("id, version, total FROM old.orders", "a|2|11", "b|5|20", "f|1|NULL")
	u.has("parent_pk, ordinal, sku FROM old.orders__lines", "a|0|w", "b|0|y", "b|1|z", "f|0|q")
	u.has("reason FROM quarantine.old__orders", "malformed", "missing_key")
	u.has("id, _parable_load_id FROM old.members", "a|8", "b|8", "c|8", "d|6", "e|5")
	u.loadsAre("members", "8 done 0", "7 held 0", "6 held 0", "5 done 1", "4 done 1", "3 short 0", "2 done 1", "1 done 0")
	u.has("id, page, _parable_load_id FROM old.visits", "v1|home|1", "v2|cart|1", "v2|cart|2", "v4|help|1")
	u.has("id, label FROM old.codes", "UP|tiny", "late|NULL", "long|a long label", "ok|tiny")
	u.has("barcode, item_id FROM old.items", "b1|i1", "b4|i4")
	u.has("ticket_id, reference, version FROM old.tickets", "t1|A|2", "t4|D|1", "t5|E|1")
	u.has("column_name FROM information_schema.columns WHERE table_name = 'customers' AND column_name IN ('id', 'phone')", "id")
	u.has("reason, record LIKE '%555%' FROM quarantine.old__customers", "missing_key|false")
	u.has("count(*) FROM identity.people", "2")
	u.sees(ana, "p1")
	u.sees(bo, "p2")
}

// writeOrders deletes by each form of tombstone, and buries a key that never had a row.
func (u upgrade) writeOrders() {
	u.produce("orders",
		order("a", 1, `"total": 10, "lines": [{"sku": "x"}, {"sku": "y"}]`), order("b", 5, `"total": 20, "lines": [{"sku": "y"}, {"sku": "z"}]`),
		order("c", 3, `"lines": [{"sku": "gone"}]`), order("d", 3, `"lines": [{"sku": "gone"}]`), order("e", 3, `"lines": [{"sku": "gone"}]`),
		order("f", 1, `"total": -1, "lines": [{"sku": "q"}]`))
	u.c.Wait() // so that the rest must delete rows of committed files
	u.produce("orders",
		order("a", 2, `"total": 11, "lines": [{"sku": "w"}]`), order("b", 4, `"total": 0`),
		nullTombstone("c"), plain(`{"id": "d", "version": 4}`, "op=delete"), order("e", 4, `"deleted": true`), plain(`{"id": "g", "version": 9}`, "op=delete"),
		plain(`{"id": "h", `), plain(`{"version": 1}`))
}

// writeMembers ends loads in every way. A member whose ID is not one small letter has no key, which holds its load.
func (u upgrade) writeMembers() {
	const full, partial = true, false
	u.load(1, "a b c d e f g h", full, 8)
	u.load(2, "a b c d e f g", full, 7) // deletes h
	u.load(3, "a b", full, 3)
	u.load(4, "a b c d e f ?", full, 7)
	u.confirm(4) // deletes g
	u.load(5, "a b c d", full, 5)
	u.load(5, "e", full, 5) // its second end makes it whole, and deletes f
	u.load(6, "a b c d ?", full, 5)
	u.load(7, "a b c X", full, 4)
	u.load(8, "a b", full, 3)
	u.load(8, "c", partial, 3) // only its first end said that it was full, and it was short then
}

func visit(id string, day int, page string, headers ...string) *kgo.Record {
	return harness.Record(id, fmt.Sprintf(`{"id": %q, "at": "2026-03-%02dT12:00:00Z", "page": %q}`, id, day, page), headers...)
}

func (u upgrade) writeVisits() {
	u.produce("visits",
		visit("v1", 1, "home", "load=1", "seq=1"), visit("v2", 1, "cart", "load=1", "seq=2"), visit("v1", 1, "again", "load=1", "seq=3"),
		visit("v3", 2, "gone", "load=1", "seq=4"), visit("v4", 2, "help", "load=1", "seq=5"),
		visit("v2", 1, "cart", "load=2", "seq=1"), visit("v3", 2, "gone", "load=2", "seq=2"))
	u.c.Wait()
	u.produce("visits", plain(`{"id": "v3"}`, "op=delete", "load=3"))
}

// writeCodes narrows the rules for a key and for a value, with rows on either side of the change.
func (u upgrade) writeCodes() {
	code := func(id, label string) *kgo.Record {
		return plain(fmt.Sprintf(`{"id": %q, "label": %q, "note": "private"}`, id, label))
	}
	u.produce("codes", code("ok", "tiny"), code("UP", "tiny"), code("long", "a long label"))
	u.c.Wait()
	u.edit(`"^[A-Za-z]+$"`, `"^[a-z]+$"`)
	u.edit("maxLength: 50", "maxLength: 5")
	u.produce("codes", code("LATE", "tiny"), code("late", "a long label"))
}

// writeItems changes the key by a rebuild, so that raw has tombstones under both keys.
func (u upgrade) writeItems() {
	item := func(n int) *kgo.Record { return plain(fmt.Sprintf(`{"item_id": "i%d", "barcode": "b%[1]d"}`, n)) }
	u.produce("items", item(1), item(2), item(3))
	u.c.Wait()
	u.produce("items", nullTombstone("i2"))
	u.c.Wait()
	u.edit("primaryKey: item_id", "primaryKey: barcode")
	u.c.Run("rebuild", "approve", u.pendingRebuild("items"), "--wait")
	u.produce("items", nullTombstone("b3"), item(4))
}

// ticket has a priority, for which there is no column until the pending rebuild has run.
func ticket(id, reference string, version int) *kgo.Record {
	return harness.Record(id, fmt.Sprintf(`{"ticket_id": %q, "reference": %q, "version": %d, "priority": %d, "notes": [{"text": "%[1]s.%[3]d"}]}`,
		id, reference, version, 10*version))
}

func (u upgrade) writeTickets() {
	u.produce("tickets", ticket("t1", "A", 1), ticket("t2", "B", 1), ticket("t3", "C", 1), ticket("t4", "D", 1), ticket("t5", "E", 1))
	u.c.Wait()
	u.produce("tickets", ticket("t1", "A", 2), nullTombstone("t2"), plain(`{"ticket_id": "t3", "version": 2}`, "op=delete"))
}

// The tap readings has so many loads that the released rebuild commits after each readingsChunk records.
const readings, readingKeys, readingsChunk = 8 * readingsChunk, 6 * readingsChunk, 4096

func (u upgrade) writeReadings() {
	records := make([]*kgo.Record, readings)
	for n := range records {
		records[n] = plain(fmt.Sprintf(`{"id": %d, "version": %d}`, n%readingKeys, n/readingKeys), "load="+strconv.Itoa(1+n/4))
	}
	u.produce("readings", records...)
}

// crashWithWorkInFlight kills the server while merge holds checked records of stock, and while a rebuild of
// readings has committed a part of its tables.
func (u upgrade) crashWithWorkInFlight(server *harness.Process) {
	taken := func(stage, tap string) int {
		return int(server.Metric("taplake_records_total", `stage="`+stage+`"`, `tap="default.old.`+tap+`"`))
	}
	await := func(stage, tap string, want int) {
		// It looks often, since the rebuild must not get to its end.
		for deadline := time.Now().Add(time.Minute); taken(stage, tap) < want; time.Sleep(5 * time.Millisecond) {
			if time.Now().After(deadline) {
				u.t.Fatalf("%s has taken %d records of %s, want %d", stage, taken(stage, tap), tap, want)
			}
		}
	}
	u.c.Run("tap", "scale", "old.readings", "--shards", "2")
	u.building = u.pendingRebuild("readings")

	late := []*kgo.Record{order("a", 2, `"lines": []`), nullTombstone("b"), order("c", 1, `"lines": []`), order("d", 1, `"lines": []`), plain(`[`)}
	merged := taken("merge", "stock")
	u.produce("stock", late...)
	await("merge", "stock", merged+len(late))
	u.has("count(*) FROM raw.old.stock", "3")

	r := u.rebuild(u.building)
	u.call(http.MethodPost, harness.RebuildsRoute+"/"+r.ID+"/approve", fmt.Sprintf(`{"classificationHash": %q}`, r.ClassificationHash), nil)
	await("rebuild", "readings", 2*readingsChunk)
	state := u.rebuild(r.ID).State
	server.Kill()
	if state != "BUILDING" {
		u.t.Fatalf("the rebuild of readings was %s at the kill", state)
	}
}

func (u upgrade) uncommittedRecordsLand() {
	u.has("id, version FROM old.stock", "a|2", "c|2", "d|1")
	u.has("reason FROM quarantine.old__stock", "malformed")
	u.has(`count(*), count(DISTINCT ("partition", "offset")) FROM raw.old.stock`, "8|8")
}

func (u upgrade) interruptedRebuildEnds() {
	harness.Eventually(u.t, 2*time.Minute, func() error {
		if r := u.rebuild(u.building); !r.Swapped() {
			return fmt.Errorf("the rebuild is %s: %s", r.State, r.Message)
		}
		return nil
	})
	u.produce("readings", plain(`{"id": 0, "version": 0}`), plain(fmt.Sprintf(`{"id": %d, "version": 1}`, readingKeys-1)))
	u.c.Wait()
	u.has("count(*), count(DISTINCT id), sum(version) FROM old.readings", fmt.Sprintf("%d|%[1]d|%d", readingKeys, readings-readingKeys+1))
	u.has("count(*) FROM raw.old.readings", strconv.Itoa(readings+2))
}

// losersStillLose sends only records that the released binary's key index must turn away.
func (u upgrade) losersStillLose() {
	before := u.snapshot(func(table string) bool {
		return strings.HasPrefix(table, "providers.") && belongsTo(table, "orders", "members", "visits")
	})
	const stale = `"total": 0, "lines": [{"sku": "stale"}]`
	u.produce("orders", order("b", 4, stale), order("c", 2, stale), order("d", 3, stale), order("e", 3, stale), order("g", 8, stale),
		plain(`{"id": "a", "version": 1}`, "op=delete"))
	u.produce("members", plain(`{"id": "f"}`, "load=4"), plain(`{"id": "h"}`, "load=1"))
	u.produce("visits", visit("v1", 1, "once more", "load=1", "seq=6"), visit("v3", 2, "gone", "load=2", "seq=3"))
	u.c.Wait()
	u.unchanged(before)
}

func (u upgrade) winnersStillWin() {
	u.produce("orders", order("b", 6, `"total": 21, "lines": [{"sku": "v"}]`), nullTombstone("f"), order("d", 5, `"total": 40, "lines": [{"sku": "back"}]`))
	u.produce("visits", plain(`{"id": "v2"}`, "op=delete", "load=4"), visit("v1", 1, "home", "load=4"))
	u.confirm(6)
	u.has("id, version, total FROM old.orders", "a|2|11", "b|6|21", "d|5|40")
	u.has("parent_pk, ordinal, sku FROM old.orders__lines", "a|0|w", "b|0|v", "d|0|back")
	u.has("id, page, _parable_load_id FROM old.visits", "v1|home|1", "v1|home|4", "v4|help|1")
	u.has("id FROM old.members", "a", "b", "c", "d")
	u.loadsAre("members", "8 done 0", "7 held 0", "6 done 1", "5 done 1", "4 done 1", "3 short 0", "2 done 1", "1 done 0")
}

// pendingRebuildRuns changes the key of a tap whose tombstones, from before the upgrade and after, name only the old one.
func (u upgrade) pendingRebuildRuns() {
	u.c.Apply(u.plugin)
	if id := u.pendingRebuild("tickets"); id != u.pending {
		u.t.Fatalf("the same plugin replaced the pending rebuild %s with %s", u.pending, id)
	}
	u.produce("tickets", nullTombstone("t4"), ticket("t6", "F", 3))
	u.c.Wait()
	u.c.Run("rebuild", "approve", u.pending, "--wait")
	u.has("reference, ticket_id, version, priority FROM old.tickets", "A|t1|2|20", "E|t5|1|10", "F|t6|3|30")
	u.has("parent_pk, text FROM old.tickets__notes", "A|t1.2", "E|t5.1", "F|t6.3")
	u.has("count(*) FROM quarantine.old__tickets", "0")

	u.produce("tickets", ticket("t7", "A", 3), ticket("t8", "F", 2), nullTombstone("E"))
	u.c.Wait()
	u.has("reference, ticket_id FROM old.tickets", "A|t7", "F|t6")
}

func (u upgrade) rebuildsChangeNothing(tap string) {
	before, loads := u.snapshot(func(table string) bool { return belongsTo(table, tap) }), u.loadStates(tap)
	u.c.Run("quarantine", "replay", "old."+tap)
	u.unchanged(before)
	u.c.Run("rebuild", "request", "old."+tap)
	u.c.Run("rebuild", "approve", u.pendingRebuild(tap), "--wait")
	u.unchanged(before)
	u.loadsAre(tap, loads...)
}

// supersededMessagesGo thins a raw table most of whose rows name no plan. The rebuilds that follow read what is left.
func (u upgrade) supersededMessagesGo() {
	before := u.snapshot(func(table string) bool { return strings.HasPrefix(table, "providers.") && belongsTo(table, "orders") })
	const ofB = "SELECT CAST(count(*) AS varchar) FROM raw.old.orders WHERE merge_key = 'b'"
	harness.SameRows(u.t, "the messages of b", u.c.Column(ofB), []string{"4"})
	u.edit("    tombstone: {field: deleted, equals: true}\n", "    tombstone: {field: deleted, equals: true}\n    raw: {keep: 1s}\n")
	harness.Eventually(u.t, 2*time.Minute, func() error {
		if left := u.c.Column(ofB); left[0] != "1" {
			return fmt.Errorf("raw has %s messages of b", left[0])
		}
		return nil
	})
	u.has(`count(*) FROM raw.old.orders WHERE decode(value) IN ('{"id": "h", ', '{"version": 1}')`, "2")
	u.unchanged(before)
	u.edit("    raw: {keep: 1s}\n", "")
	u.c.Run("quarantine", "replay", "old.orders") // which counts for the load only what is left
	u.unchanged(before)
}

func (u upgrade) readersFollowChanges() {
	u.sees(ana, "p1")
	u.produce("pages", plain(`{"id": "p1", "owner": "u2", "body": "a grey heron"}`), plain(`{"id": "p3", "owner": "u1", "body": "a night heron"}`))
	u.c.Wait()
	u.sees(ana, "p3")
	u.sees(bo, "p1", "p2")
}

func (u upgrade) excludedFieldComesBack() {
	u.patchSchema("customers", "null")
	u.has("id, phone FROM old.customers", "a|555-0101", "b|NULL")
	u.has("reason, record FROM quarantine.old__customers", `missing_key|{"phone": "555-0103"}`)
}

func (u upgrade) deletedEventStaysDeleted() {
	const ofV3 = "page FROM old.visits WHERE id = 'v3'"
	u.produce("visits", visit("v3", 2, "gone", "load=5"))
	u.c.Wait()
	u.has(ofV3)
	u.produce("visits", visit("v3", 3, "newer", "load=6"))
	u.c.Wait()
	u.has(ofV3, "newer")
}

// replayLeavesLoadHeld lets in the very record for which the released binary held the load.
func (u upgrade) replayLeavesLoadHeld() {
	u.edit(`"^[a-z]$"`, `"^[a-zX]$"`)
	u.c.Run("quarantine", "replay", "old.members")
	u.has("id FROM old.members", "X", "a", "b", "c", "d")
	u.loadsAre("members", "8 done 0", "7 held 0", "6 done 1", "5 done 1", "4 done 1", "3 short 0", "2 done 1", "1 done 0")
	u.confirm(7)
	u.has("id FROM old.members", "X", "a", "b", "c")
	u.rebuildsChangeNothing("members")
}

func (u upgrade) narrowedRulesNeedConsent() {
	const rows = "id, label FROM old.codes"
	asLanded := []string{"UP|tiny", "late|NULL", "long|a long label", "ok|tiny"}
	before := u.snapshot(func(table string) bool { return belongsTo(table, "codes") })
	u.c.Run("quarantine", "replay", "old.codes")
	u.unchanged(before)
	// A row that gets a value back has a new time, so that incremental jobs see it.
	before.query = strings.ReplaceAll(before.query, `, "_parable_loaded_at"`, "")
	before.rows = u.rowsByTable(before.query)
	u.exclude("codes", "note")
	u.has(rows, asLanded...)
	u.patchSchema("codes", "null")
	u.unchanged(before)

	u.c.Run("rebuild", "request", "old.codes")
	id := u.pendingRebuild("codes")
	_, err := u.c.Try(u.t.Context(), "rebuild", "approve", id, "--wait")
	if state := u.rebuild(id).State; err == nil || state != "HALTED" {
		u.t.Fatalf("a rebuild that loses one row in four is %s, and the wait for it gave %v", state, err)
	}
	u.has(rows, asLanded...)
	u.c.Run("rebuild", "approve", id, "--accept-loss", "--wait")
	u.has(rows, "late|NULL", "long|NULL", "ok|tiny")
	u.has("reason FROM quarantine.old__codes", "missing_key", "missing_key")
}
