//go:build integration

package integration

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.yaml.in/yaml/v3"

	"github.com/taplake/taplake/test/harness"
)

// upgrade is what one step of the upgrade test does to the connection "old", and asks of it.
type upgrade struct {
	t *testing.T
	c *harness.Cluster
	*upgradeState
}

// upgradeState passes from each step to the next.
type upgradeState struct {
	// plugin is the text that was last applied.
	plugin string
	// readerToken is bound to the reader ana.
	readerToken string
	// The rebuild pending waits for approval at the upgrade, and the rebuild building is under way.
	pending, building string
}

func (u upgrade) step(name string, do func(upgrade)) {
	u.t.Run(name, func(t *testing.T) { do(upgrade{t, u.c.In(t), u.upgradeState}) })
}

func plain(value string, headers ...string) *kgo.Record { return harness.Record("", value, headers...) }

func nullTombstone(key string) *kgo.Record { return &kgo.Record{Key: []byte(key)} }

func (u upgrade) produce(tap string, records ...*kgo.Record) {
	u.t.Helper()
	u.c.Produce(u.c.Topic("old", tap), records...)
}

// load sends some members, whose IDs are separated by spaces, and then an end of their load. A ? has no ID at all.
func (u upgrade) load(number int, ids string, full bool, count int) {
	u.t.Helper()
	header := "load=" + strconv.Itoa(number)
	var records []*kgo.Record
	for id := range strings.FieldsSeq(ids) {
		value := fmt.Sprintf(`{"id": %q}`, id)
		if id == "?" {
			value = `{}`
		}
		records = append(records, harness.Record(id, value, header))
	}
	u.produce("members", records...)
	u.produce("members", plain(fmt.Sprintf(`{"full": %t, "count": %d}`, full, count), header, "op=load_end"))
	u.c.Wait()
}

// confirm lets a held load of members delete.
func (u upgrade) confirm(number int) {
	u.t.Helper()
	u.c.Run("load", "confirm", "old.members", strconv.Itoa(number))
	u.c.Wait()
}

// edit applies the plugin with one piece of its text replaced.
func (u upgrade) edit(from, to string) {
	u.t.Helper()
	if n := strings.Count(u.plugin, from); n != 1 {
		u.t.Fatalf("the plugin has %s in %d places", from, n)
	}
	u.plugin = strings.Replace(u.plugin, from, to, 1)
	u.c.Apply(u.plugin)
}

func (u upgrade) call(method, path, body string, out any) {
	u.t.Helper()
	harness.Check(u.t, u.c.Call(method, path, body, out))
}

// exclude hides a field, by a copy of the tap's schema that marks it.
func (u upgrade) exclude(tap, field string) {
	u.t.Helper()
	var plugin struct {
		Taps []struct {
			Name   string
			Schema map[string]any
		}
	}
	harness.Check(u.t, yaml.Unmarshal([]byte(u.plugin), &plugin))
	for _, declared := range plugin.Taps {
		if declared.Name == tap {
			declared.Schema["properties"].(map[string]any)[field].(map[string]any)["x-exclude"] = true
			u.patchSchema(tap, string(harness.Must(json.Marshal(declared.Schema)).Get(u.t)))
			return
		}
	}
	u.t.Fatalf("the plugin has no tap %s", tap)
}

func (u upgrade) patchSchema(tap, outputSchema string) {
	u.t.Helper()
	const route = "/api/tenant-connector-taps/"
	var page struct{ Items []struct{ ID, Tap string } }
	u.call(http.MethodGet, route+"tenant-connector-taps", "", &page)
	at := slices.IndexFunc(page.Items, func(listed struct{ ID, Tap string }) bool { return listed.Tap == tap })
	u.call(http.MethodPatch, route+page.Items[at].ID, `{"outputSchema": `+outputSchema+`}`, nil)
}

func (u upgrade) rebuild(id string) (r harness.Rebuild) {
	u.t.Helper()
	u.call(http.MethodGet, harness.RebuildsRoute+"/"+id, "", &r)
	return r
}

// pendingRebuild is the ID of the tap's rebuild that waits for approval.
func (u upgrade) pendingRebuild(tap string) string {
	u.t.Helper()
	all := harness.Must(u.c.Rebuilds()).Get(u.t)
	at := slices.IndexFunc(all, func(r harness.Rebuild) bool { return r.Tap == tap && r.State == "PENDING_APPROVAL" })
	if at < 0 {
		u.t.Fatalf("no rebuild of %s waits for approval: %+v", tap, all)
	}
	return all[at].ID
}

type listedLoad struct {
	Load                                                          int64
	State                                                         string
	Full                                                          bool
	Keyless, New, Changed, Unchanged, Stale, Deleted, Quarantined int64
}

// loads lists a tap's loads, the latest first.
func (u upgrade) loads(tap string) []listedLoad {
	u.t.Helper()
	var page struct{ Items []listedLoad }
	u.call(http.MethodGet, "/api/connections/old/taps/"+tap+"/loads", "", &page)
	return page.Items
}

// loadStates has the number and the state of each load, and how many rows it deleted. A later load may cover
// up a wrong deletion in the table, but not in this count.
func (u upgrade) loadStates(tap string) (states []string) {
	u.t.Helper()
	for _, l := range u.loads(tap) {
		states = append(states, fmt.Sprintf("%d %s %d", l.Load, l.State, l.Deleted))
	}
	return states
}

func (u upgrade) loadsAre(tap string, want ...string) {
	u.t.Helper()
	harness.SameRows(u.t, "the loads of "+tap, u.loadStates(tap), want)
}

// has checks the sorted rows of a query, given without its SELECT, with | between values and NULL for a null.
func (u upgrade) has(query string, want ...string) {
	u.t.Helper()
	got := u.c.Column(`SELECT concat_ws('|', *COLUMNS(*)) FROM (SELECT coalesce(CAST(COLUMNS(*) AS varchar), 'NULL') FROM (SELECT ` + query + `))`)
	slices.Sort(got)
	harness.SameRows(u.t, query, got, want)
}

// sees checks which pages a reader can query and find. Every page is about a heron.
func (u upgrade) sees(reader string, want ...string) {
	u.t.Helper()
	as := []string{"--as", reader}
	if reader == ana {
		as = []string{"--token", u.readerToken}
	}
	harness.SameRows(u.t, "the pages of "+reader, u.c.Column("SELECT id FROM old.pages ORDER BY id", as...), want)
	var found []string
	for _, line := range harness.Lines(u.c.Run(append([]string{"search", "heron", "--json"}, as...)...)) {
		var hit struct{ Key string }
		harness.Check(u.t, json.Unmarshal([]byte(line), &hit))
		found = append(found, hit.Key)
	}
	slices.Sort(found)
	harness.SameRows(u.t, "the hits of "+reader, found, want)
}

// belongsTo reports whether a table is the main, a child, the quarantine or the raw table of one of the taps.
func belongsTo(table string, taps ...string) bool {
	for _, prefix := range []string{"providers.old.", "providers.quarantine.old__", "raw.old."} {
		if name, found := strings.CutPrefix(table, prefix); found {
			tap, _, _ := strings.Cut(name, "__")
			return slices.Contains(taps, tap)
		}
	}
	return false
}

// snapshot is the whole content of some tables. Its query names their columns, so that a later version may add others.
type snapshot struct {
	query string
	rows  map[string][]string
}

func (u upgrade) snapshot(picks func(table string) bool) snapshot {
	u.t.Helper()
	var selects []string
	for _, line := range u.c.Query("SHOW ALL TABLES") {
		var table struct {
			Database, Schema, Name string
			Columns                []string `json:"column_names"`
		}
		harness.Check(u.t, json.Unmarshal([]byte(line), &table))
		if name := table.Database + "." + table.Schema + "." + table.Name; picks(name) {
			if name == "providers.access.readers" { // its stamp also hashes derive's format, which an upgrade raises to derive again
				table.Columns = slices.DeleteFunc(table.Columns, func(column string) bool { return column == "stamp" })
			}
			selects = append(selects, fmt.Sprintf(`SELECT '%s ' || CAST(t AS varchar) FROM (SELECT "%s" FROM %[1]s) t`, name, strings.Join(table.Columns, `", "`)))
		}
	}
	query := strings.Join(selects, " UNION ALL ")
	return snapshot{query, u.rowsByTable(query)}
}

func (u upgrade) rowsByTable(query string) map[string][]string {
	u.t.Helper()
	rows := map[string][]string{}
	for _, line := range slices.Sorted(slices.Values(u.c.Column(query))) {
		table, row, _ := strings.Cut(line, " ")
		rows[table] = append(rows[table], row)
	}
	return rows
}

func (u upgrade) unchanged(before snapshot) {
	u.t.Helper()
	now := u.rowsByTable(before.query)
	harness.SameRows(u.t, "the tables that have rows", slices.Sorted(maps.Keys(now)), slices.Sorted(maps.Keys(before.rows)))
	for table, rows := range before.rows {
		harness.SameRows(u.t, table, now[table], rows)
	}
}
