package api

import (
	"net/http"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/runtime/scope"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
	"github.com/taplake/taplake/stages/publish/catalog"
)

// DescribedTable is what someone who queries a table needs to know beside its plan.
type DescribedTable struct {
	Name string `json:"name"`
	tableplan.Docs
	History bool                   `json:"history" doc:"Whether it is the tap's history table"`
	ToMain  []tableplan.ForeignKey `json:"toMain" doc:"For a child or history table, all the columns that lead to its row of the main table"`
	Joins   []catalog.Join         `json:"joins" doc:"That to the main table, then those of its foreign keys, x-accessParent and x-accessResource"`
	Fields  []catalog.Field        `json:"fields"`
}

// DescribedTables is the tables of a tap, by name.
type DescribedTables struct {
	Tables []DescribedTable `json:"tables"`
}

// DescribeTables reads the serving plans, so it is current even while publish is behind.
var DescribeTables = Route[TapPath, DescribedTables]{
	Name: "describeTables", Method: http.MethodGet, Path: tapRoute + "/tables", Needs: Read,
	Summary: "Get the reader text of a tap's tables and fields, and the joins that lead from them",
	Handle:  onTap(describeTables),
}

func describeTables(c *Call, tap control.Tap, _ TapPath) (DescribedTables, error) {
	out := DescribedTables{Tables: []DescribedTable{}}
	now, err := scope.Read(c, c.DB, c.Taps, c.Workspace, tap.Connection)
	if err != nil {
		return out, err
	}
	all := catalog.List(now)
	for _, t := range all {
		if t.Tap != nil && t.Tap.ID == tap.ID {
			out.Tables = append(out.Tables, DescribedTable{
				Name: t.TableName, Docs: t.Table.Docs, History: t.IsHistory(), ToMain: append([]tableplan.ForeignKey{}, t.ToMain()...),
				Joins: mapped(t.Links(all), catalog.Link.Join), Fields: catalog.FieldsOf(t.Table),
			})
		}
	}
	return out, nil
}
