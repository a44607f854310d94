package api_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"testing"

	"github.com/taplake/taplake/api"
	"github.com/taplake/taplake/api/client"
	"github.com/taplake/taplake/stages/derive"
	"github.com/taplake/taplake/stages/publish/catalog"
	"github.com/taplake/taplake/test/rig"
)

const bodyField = `"body": {"type": "string", "x-transformEmbed": true}`

// listed spells the rows of a catalog route, which it reads a few at a time.
func listed[T any](f *fixture, route api.Route[api.CatalogRequest, api.Page[T]], schema, table string, spell func(T) any) (rows []string) {
	f.Helper()
	items, err := client.List(f.Context(), f.Client, route, api.CatalogRequest{Schema: schema, Table: table, Paging: api.Paging{Limit: 4}})
	f.Must(err)
	for _, item := range items {
		rows = append(rows, fmt.Sprint(spell(item)))
	}
	return rows
}

func (f *fixture) sizes(schema string) []string {
	return listed(f, api.ListCatalogTables, schema, "", func(t catalog.Table) any { return fmt.Sprint(t.TableName, " ", t.RowCount) })
}

func (f *fixture) found(text, reader string, limit int) (keys []string) {
	f.Helper()
	for _, hit := range call(f, api.SearchRows, api.SearchRequest{SearchTerms: api.SearchTerms{Text: text, Limit: limit}, As: reader}).Items {
		keys = append(keys, hit.Key)
	}
	return keys
}

func (f *fixture) described(text string) (places []string) {
	for _, hit := range call(f, api.SearchCatalog, api.SearchTerms{Text: text}).Items {
		places = append(places, hit.Table+" "+hit.Key)
	}
	return places
}

func TestTheCatalogFollowsPlansAndLoads(t *testing.T) {
	f := newFixture(t)
	rig.Same(t, "before any tap", f.sizes(""), nil)
	const buyer = `"buyer": {"type": "string", "title": "Buyer", "x-purpose": "Who paid", "x-injectedByParent": true, "x-transformForeignKey": {"tap": "users"}}`
	call(f, api.Apply, shop(tapOf("users", "", `"docs": {"purpose": "Each buyer"}`), tapOf("orders", buyer+", "+linesField)))
	f.send(1, false, `{"id": "a", "buyer": "u", "lines": [{"n": 1}, {"n": 2}]}`, `{"id": "b"}`, `{}`)
	f.send(2, false, `{"id": "a", "buyer": "u", "lines": [{"n": 1}]}`)

	rig.Same(t, "tables", f.sizes("shop"), []string{"orders 2", "orders__lines 1", "users 0"})
	rig.Same(t, "quarantine", f.sizes("quarantine"), []string{"shop__orders 1", "shop__users 0"})
	columns := call(f, api.ListCatalogColumns, api.CatalogRequest{Paging: api.Paging{Limit: 1000}}).Items
	rig.Same(t, "the catalog's own", f.sizes("catalog"), []string{
		fmt.Sprint("columns ", len(columns)), "foreign_keys 1", "loads 2", "quality 1", fmt.Sprint("tables ", len(f.sizes(""))),
	})
	at := slices.IndexFunc(columns, func(c catalog.Column) bool { return c.ColumnName == "buyer" })
	rig.Same(t, "a column", columns[at], catalog.Column{
		Name: catalog.Name{SchemaName: "shop", TableName: "orders"}, ColumnName: "buyer", Type: "string", SourcePath: new("/buyer"),
		Title: new("Buyer"), Purpose: new("Who paid"), Lineage: new("injected_by_parent"), Position: 2,
	})
	rig.Same(t, "foreign keys", listed(f, api.ListCatalogForeignKeys, "", "", func(k catalog.ForeignKey) any { return k }), []string{"{{shop orders} buyer users id}"})
	rig.Same(t, "loads", listed(f, api.ListCatalogLoads, "shop", "orders", func(l catalog.Load) any { return []any{l.LoadID, l.State, l.New, l.Changed, l.Quarantined} }),
		[]string{"[2 done 0 1 0]", "[1 done 2 0 1]"})
	rig.Same(t, "quality", listed(f, api.ListCatalogQuality, "", "", func(q catalog.Quality) any { return q.FailingRows }), []string{"1"})
	rig.Same(t, "search", f.described("buyer"), []string{"shop.orders buyer", "shop.users "})

	call(f, api.Apply, shop(tapOf("users", "", `"docs": {"purpose": "Each buyer"}`)))
	rig.Same(t, "with a tap gone", f.sizes("shop"), []string{"users 0"})
	rig.Same(t, "its loads", len(call(f, api.ListCatalogLoads, api.CatalogRequest{}).Items), 0)
	call(f, api.Apply, shop(tapOf("users", ""), tapOf("orders", buyer)))
	rig.Same(t, "with it back", f.sizes("shop"), []string{"orders 2", "users 0"})
	rig.Same(t, "its loads again", len(call(f, api.ListCatalogLoads, api.CatalogRequest{}).Items), 2)
}

func TestAnExcludedFieldLeavesTheCatalogAndSearch(t *testing.T) {
	f := newFixture(t)
	const memo = `"memo": {"type": "string", "maxLength": 9, "title": "Gossip", "x-transformEmbed": true`
	id := f.applyOrders(bodyField + ", " + memo + "}").ID
	f.send(1, false, `{"id": "a", "body": "open", "memo": "private"}`, `{"id": "b", "memo": "far too long"}`)
	shown := func() []int {
		return []int{len(f.found("private", "", 0)), len(f.described("gossip")), len(call(f, api.ListCatalogQuality, api.CatalogRequest{}).Items)}
	}
	rig.Same(t, "hits, columns and checks", shown(), []int{1, 1, 1})
	call(f, api.PatchTap, patch(id, api.TapSettings{OutputSchema: json.RawMessage(schemaOf(bodyField + ", " + memo + `, "x-exclude": true}`))}))
	rig.Same(t, "once excluded", shown(), []int{0, 0, 0})
	rig.Same(t, "the other field", f.found("open", "", 0), []string{"a"})
}

func TestARebuildGivesSearchAndTheCatalogItsRows(t *testing.T) {
	f := newFixture(t)
	f.applyOrders(bodyField)
	f.send(1, false, `{"id": "a", "body": "owl", "lines": [{"note": "wren"}]}`)
	f.applyOrders(bodyField + `, "lines": {"type": "array", "items": {"type": "object", "properties": {"note": {"type": "string", "x-transformEmbed": true}}}}`)
	rig.Same(t, "while it waits", f.found("wren", "", 0), nil)
	pending := call(f, api.ListRebuilds, api.RebuildsRequest{}).Items[0]
	call(f, api.ApproveRebuild, api.Approval{ByID: api.ByID{ID: pending.ID}, ClassificationHash: pending.ClassificationHash})
	rig.Eventually(t, "it has swapped", func() bool {
		return slices.Contains([]string{"SWAPPED", "CLEANED"}, call(f, api.AwaitRebuild, api.ByID{ID: pending.ID}).State)
	})
	rig.Same(t, "tables", f.sizes("shop"), []string{"orders 1", "orders__lines 1"})
	rig.Same(t, "hits", f.found("owl wren", "", 0), []string{"a"})
}

// applyOwnedPages makes orders a tap whose rows open to their owners, and may be parts of a page. It returns the maker of its records.
func (f *fixture) applyOwnedPages() (order func(id, owner, body, more string) string) {
	f.Helper()
	const owner = `"owner": {"type": "string", "x-accessOwner": true}`
	const page = `"page": {"type": "string", "x-transformForeignKey": {"tap": "orders"}, "x-transformEmbed": {"format": "notion"}}`
	call(f, api.Apply, api.ApplyRequest{Plugin: json.RawMessage(`{"slug": "shop", "visibilityModel": "record_acl", "taps": [` +
		tapOf("orders", owner+", "+bodyField+", "+page+`, "user": {"type": "string", "x-accessPrincipal": "user"}`) + `]}`)})
	return func(id, owner, body, more string) string {
		return fmt.Sprintf(`{"id": %q, "owner": %q, "user": %[2]q, "body": %q%s}`, id, owner, body, more)
	}
}

func TestSearchFiltersForTheReaderBeforeItsLimit(t *testing.T) {
	f := newFixture(t)
	const reader, other = "reader@example.com", "other@example.com"
	order := f.applyOwnedPages()
	records := []string{order("mine", reader, "an owl among many words", ""),
		order("shown", reader, "lark", `, "page": "mine"`), order("hidden", other, "wren", `, "page": "mine"`), order("stray", reader, "crow", `, "page": "0"`)}
	for n := range 30 {
		records = append(records, order(fmt.Sprint(n), other, "owl", ""))
	}
	f.send(1, false, records...)
	rig.Same(t, "unfiltered", f.found("owl", "", 2), []string{"0", "1"})
	rig.Same(t, "the reader's", f.found("owl", reader, 2), []string{"mine"})
	rig.Same(t, "a stranger's", f.found("owl", "nobody@example.com", 0), nil)
	rig.Same(t, "a block of another's in their page", [][]string{f.found("wren", "", 0), f.found("wren", reader, 0)}, [][]string{{"mine"}, nil})
	rig.Same(t, "their block in another's page", f.found("crow", reader, 0), nil)
	rig.Same(t, "a snippet", call(f, api.SearchRows, api.SearchRequest{SearchTerms: api.SearchTerms{Text: "lark"}, As: reader}).Items[0].Snippet, "lark")
	bound := f.as(call(f, api.CreateToken, api.TokenRequest{Permissions: []api.Permission{api.Query}, Reader: reader}).Secret, "")
	rig.Same(t, "a bound token's", bound.found("owl", "", 0), []string{"mine"})
	refused(bound, api.SearchRows, api.SearchRequest{SearchTerms: api.SearchTerms{Text: "owl"}, As: other}, http.StatusForbidden, "reads only as")

	f.Stop(derive.Name)
	call(f, api.EndLoad, api.LoadEnd{LoadPath: loadPath(2), Count: f.produce(2, order("mine", other, "secret", ""))})
	rig.Eventually(t, "the new version is indexed", func() bool { return len(f.found("secret", "", 0)) == 1 })
	rig.Same(t, "a version that is not derived", slices.Concat(f.found("secret", reader, 0), f.found("secret", other, 0)), nil)
}

func TestSearchKeepsToItsWorkspaceAndRefusesBadRequests(t *testing.T) {
	f := newFixture(t)
	apart := f.newWorkspace("apart")
	for i, in := range []*fixture{f, apart} {
		in.applyOrders(bodyField)
		in.send(1, false, fmt.Sprintf(`{"id": "%d", "body": "owl"}`, i))
	}
	rig.Same(t, "hits", [][]string{f.found("owl", "", 0), apart.found("owl", "", 0)}, [][]string{{"0"}, {"1"}})
	ask := func(terms api.SearchTerms, as string) api.SearchRequest {
		return api.SearchRequest{SearchTerms: terms, As: as}
	}
	refused(f, api.SearchRows, ask(api.SearchTerms{Text: "?"}, ""), http.StatusBadRequest, "no word")
	refused(f, api.SearchRows, ask(api.SearchTerms{Text: "owl", Limit: -1}, ""), http.StatusBadRequest, "limit")
	refused(f, api.SearchRows, ask(api.SearchTerms{Text: "owl"}, "someone"), http.StatusBadRequest, "email")
	refused(f, api.SearchRows, ask(api.SearchTerms{Text: "owl", Connection: "mall"}, ""), http.StatusNotFound, "mall")
	refused(f.as(f.newToken(api.Read), ""), api.SearchRows, ask(api.SearchTerms{Text: "owl"}, ""), http.StatusForbidden, "query")
}
