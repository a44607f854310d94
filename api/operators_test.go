package api_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"testing"

	"github.com/taplake/taplake/api"
	"github.com/taplake/taplake/api/client"
	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/stages/merge"
	"github.com/taplake/taplake/test/rig"
)

// failing lists the rows behind a count of shop.orders, one on each page.
func (f *fixture) failing(table, column, check string) (lines []string) {
	f.Helper()
	rows, err := client.List(f.Context(), f.Client, api.ListFailingRows, api.FailingRequest{TapPath: orders, Paging: api.Paging{Limit: 1}, Table: table, Column: column, Check: check})
	f.Must(err)
	for _, r := range rows {
		line := r.Key
		if r.Element != nil {
			line += fmt.Sprint("#", *r.Element)
		}
		for _, reason := range r.Reasons {
			if line += " " + reason.Path; reason.Value != nil {
				line += *reason.Value
			}
		}
		lines = append(lines, line)
	}
	slices.Sort(lines)
	return lines
}

func TestEveryQualityCountLeadsToAsManyRows(t *testing.T) {
	f := newFixture(t)
	const home = `"home": {"type": "object", "properties": {"zip": {"type": "integer"}%s}}`
	id := f.applyOrders(fmt.Sprintf(home, `, "floor": {"type": "integer"}`) + `, "n": {"type": "integer"},
		"code": {"type": "string", "x-semantic-role": "business_key"},
		"at": {"type": "string", "format": "date-time", "x-semantic-role": "event_time"},
		"after": {"type": "string", "x-transformForeignKey": {"tap": "orders"}},
		"lines": {"type": "array", "items": {"type": "object", "properties": {"qty": {"type": "integer"}}}}`).ID
	f.send(1, false, `{"id": "mended", "n": "x", "code": "c"}`,
		`{"id": "a", "n": "x", "code": "c", "after": "b", "at": "2999-01-01T00:00:00Z", "home": {"zip": "x", "floor": "x"}}`,
		`{"id": "b", "code": "c", "after": "gone", "lines": [{"qty": "x"}, {"qty": 1}, {"qty": "x"}]}`)
	f.send(2, false, `{"id": "mended", "n": 1, "code": "d", "at": "2020-01-01T00:00:00Z"}`)
	got := map[string][]string{}
	for _, q := range call(f, api.ListCatalogQuality, api.CatalogRequest{Schema: "shop"}).Items {
		name := *q.ColumnName + " " + q.CheckName
		got[name] = f.failing(q.TableName, *q.ColumnName, q.CheckName)
		rig.Same(t, name, int64(len(got[name])), q.FailingRows)
	}
	rig.Same(t, "rows", got, map[string][]string{
		"home__zip nulled:type": {"a /home/zip"}, "home__floor nulled:type": {"a /home/floor"},
		"n nulled:type": {"a /n"}, "qty nulled:type": {"b#0 /lines/0/qty", "b#2 /lines/2/qty"}, "code repeated_business_key": {"a c", "b c"},
		"at missing_time": {"b "}, "at future_time": {"a 2999-01-01T00:00:00Z"}, "after dangling_foreign_key": {"b gone"},
	})
	refused(f, api.ListFailingRows, api.FailingRequest{TapPath: orders, Table: "other", Check: "x"}, http.StatusNotFound, "no main or child table")

	call(f, api.PatchTap, api.TapPatch{ByID: api.ByID{ID: id}, TapSettings: api.TapSettings{OutputSchema: json.RawMessage(schemaOf(fmt.Sprintf(home, "")))}})
	rig.Same(t, "a hidden column", len(f.failing("orders", "n", "nulled:type"))+len(f.failing("orders", "code", "repeated_business_key")), 0)
	rig.Same(t, "a hidden field of an object", len(f.failing("orders", "home__floor", "nulled:type")), 0)
	rig.Same(t, "the field beside it", f.failing("orders", "home__zip", "nulled:type"), []string{"a /home/zip"})
}

func TestAPlanTellsWhatItsRebuildMayLose(t *testing.T) {
	f := newFixture(t)
	f.applyOrders(`"n": {"type": "integer"}, "wider": {"type": "integer"}, "old": {"type": "string"}, "gone": {"type": "string"},
		"lines": {"type": "array", "items": {"type": "object", "properties": {"qty": {"type": "integer"}}}}`)
	f.send(1, false, `{"id": "a"}`)
	f.applyOrders(`"n": {"type": "string"}, "wider": {"type": "number"}, "renamed": {"type": "string", "x-formerly": ["old"]}`, `"deletionSemantics": "by_absence"`)
	var got []string
	for _, s := range call(f, api.CompareRebuild, api.ByID{ID: call(f, api.ListRebuilds, api.RebuildsRequest{}).Items[0].ID}).Stakes {
		got = append(got, fmt.Sprint(s.Table, ".", s.Column, " ", s.Certain))
	}
	slices.Sort(got)
	rig.Same(t, "stakes", got, []string{"orders. false", "orders.gone true", "orders.n false", "orders__lines. true"})
}

func TestARulingThatMergeHasYetToCarryOutIsShownAsMade(t *testing.T) {
	f := newFixture(t)
	id := f.applyOrders("", `"deletionSemantics": "by_absence"`).ID
	f.send(1, true, `{"id": "a"}`)
	f.send(2, true)
	f.Stop(merge.Name)
	call(f, api.ConfirmLoad, loadPath(2))
	f.Must(f.DB.Taps.Stop(t.Context(), id, "for a test"))
	rig.Same(t, "asked again", call(f, api.ConfirmLoad, loadPath(2)).Ruling, control.RuledConfirmed)
	refused(f, api.DismissLoad, loadPath(2), http.StatusConflict, "confirmed already")
	rig.Same(t, "listed", call(f, api.ListLoads, api.LoadsRequest{TapPath: orders}).Items[0].Ruling, control.RuledConfirmed)
	holds(t, "the verdict", fmt.Sprint(f.status().Problems), "load 2 is confirmed", true)

	entries, err := client.List(t.Context(), f.Client, api.ListAudit, api.AuditRequest{})
	f.Must(err)
	newest, err := client.List(t.Context(), f.Client, api.ListAudit, api.AuditRequest{Paging: api.Paging{Limit: 1}, NewestFirst: true})
	f.Must(err)
	rig.Same(t, "the latest entry", newest[0].Action, "load confirm")
	slices.Reverse(newest)
	rig.Same(t, "the log in both orders", newest, entries)
}
