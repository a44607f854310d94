package api

import (
	"fmt"
	"math"
	"net/http"
	"slices"

	"github.com/taplake/taplake/stages/publish/catalog"
)

// CatalogRequest picks rows of a table of the catalog.
type CatalogRequest struct {
	Paging
	Schema string `query:"schema" json:"-" doc:"Only rows about this schema, such as a connection"`
	Table  string `query:"table" json:"-" doc:"Only rows about tables of this name"`
}

// The routes that list providers.catalog.*.
var (
	ListCatalogTables = catalogRoute("listCatalogTables", "tables", "List the tables, with their reader text and sizes", catalog.Tables,
		func(t catalog.Table) (catalog.Name, string) { return t.Name, "" })
	ListCatalogColumns = catalogRoute("listCatalogColumns", "columns", "List the columns, each table's in their order", catalog.Columns,
		func(c catalog.Column) (catalog.Name, string) { return c.Name, fmt.Sprintf("%09d", c.Position) })
	ListCatalogForeignKeys = catalogRoute("listCatalogForeignKeys", "foreign-keys", "List the foreign keys", catalog.ForeignKeys,
		func(k catalog.ForeignKey) (catalog.Name, string) { return k.Name, k.ColumnName })
	ListCatalogLoads = catalogRoute("listCatalogLoads", "loads", "List the loads with their counts, each tap's latest first", catalog.Loads,
		func(l catalog.Load) (catalog.Name, string) {
			return l.Name, fmt.Sprintf("%019d", math.MaxInt64-l.LoadID)
		})
	ListCatalogQuality = catalogRoute("listCatalogQuality", "quality", "List how many rows fail each data quality check", catalog.Qualities,
		func(q catalog.Quality) (catalog.Name, string) {
			if q.ColumnName == nil {
				return q.Name, "\x00" + q.CheckName
			}
			return q.Name, *q.ColumnName + "\x00" + q.CheckName
		})
)

// catalogRoute lists rows by their table, and then by the text that place gives.
func catalogRoute[T catalog.Row](name, path, summary string, table catalog.TypedTable[T], place func(T) (catalog.Name, string)) Route[CatalogRequest, Page[T]] {
	return Route[CatalogRequest, Page[T]]{
		Name: name, Method: http.MethodGet, Path: "/api/catalog/" + path, Needs: Read, Summary: summary,
		Handle: func(c *Call, in CatalogRequest) (Page[T], error) {
			items, err := table.Read(c, c.Lake, c.Workspace, catalog.Name{SchemaName: in.Schema, TableName: in.Table})
			if err != nil {
				return Page[T]{}, err
			}
			if c.Token.Reader != "" {
				items = slices.DeleteFunc(items, countsHistory)
			}
			return pageOf(in.Paging, items, func(item T) string {
				table, within := place(item)
				return table.SchemaName + "\x00" + table.TableName + "\x00" + within
			})
		},
	}
}

// countsHistory reports whether a row of the catalog says how many rows a history table has, which readers do not learn.
func countsHistory[T catalog.Row](item T) bool {
	table, ok := any(item).(catalog.Table)
	return ok && table.HistoryOf != nil
}
