package api_test

import (
	"slices"
	"testing"
	"time"

	"github.com/taplake/taplake/api"
	"github.com/taplake/taplake/api/access"
	"github.com/taplake/taplake/pipeline/runtime/scope"
	"github.com/taplake/taplake/sinks/sql"
	"github.com/taplake/taplake/stages/publish/catalog"
	"github.com/taplake/taplake/test/rig"
)

func TestTheCatalogShowsHistoryAndTheWatermarkToOperators(t *testing.T) {
	f := newFixture(t)
	f.applyOrders(`"n": {"type": "integer"}`, `"history": true`, `"shards": 4`)
	f.send(1, false, `{"id": "a", "n": 1}`, `{"id": "a", "n": 2}`, `{"id": "b"}`)
	listed := func(f *fixture) []catalog.Table {
		return call(f, api.ListCatalogTables, api.CatalogRequest{Schema: "shop"}).Items
	}
	tables := listed(f)
	rig.Same(t, "rows", []int64{tables[0].RowCount, tables[1].RowCount}, []int64{2, 3})
	rig.Same(t, "the history of", *tables[1].HistoryOf, "orders")
	for _, table := range tables {
		if slices.ContainsFunc(f.Rows(f.tableName(table.TableName), "_parable_loaded_at"), func(values []any) bool {
			return values[0].(time.Time).After(*table.CompleteUntil)
		}) {
			t.Errorf("%s has a row after its watermark", table.TableName)
		}
	}

	reader := call(f, api.CreateToken, api.TokenRequest{Name: "reader", Permissions: []api.Permission{api.Read}, Reader: "a@example.com"})
	rig.Same(t, "the tables that a reader is told of", len(listed(f.as(reader.Secret, ""))), 1)
	workspace, err := scope.Read(t.Context(), f.DB, f.Env.Taps, rig.Workspace)
	f.Must(err)
	for _, policy := range []access.Policy{access.PolicyFor(workspace, "a@example.com"), access.TrinoPolicy(workspace)} {
		closed := sql.Filter{Notice: "shop.orders__history is for operators, so no reader sees its rows"}
		rig.Same(t, "the filter of history", policy.Filter(sql.Name{Catalog: sql.Providers, Schema: "shop", Table: "orders__history"}), closed)
	}
}
