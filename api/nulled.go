package api

import (
	"maps"
	"slices"
	"strings"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/row"
	"github.com/taplake/taplake/pipeline/tableplan"
	"github.com/taplake/taplake/sinks/iceberg/scan"
	"github.com/taplake/taplake/stages/publish/catalog"
	"github.com/taplake/taplake/stages/publish/quality"
)

// nulledRows counts, by table, the current rows of a load that have a reason. Publish must be done with
// the load: its counts say which tables have such rows at all, so no clean table is read.
func (c *Call) nulledRows(tap control.Tap, load int64) (map[string]int64, error) {
	plan, err := c.Taps.Plan(c, tap.ID, tap.PlanVersion)
	if err != nil {
		return nil, err
	}
	checks, err := catalog.Qualities.Read(c, c.Lake, c.Workspace, catalog.Name{SchemaName: tap.Connection})
	if err != nil {
		return nil, err
	}
	counts := map[string]int64{}
	for _, table := range plan.Tables {
		nulls := func(q catalog.Quality) bool {
			return q.TableName == table.Name && strings.HasPrefix(q.CheckName, quality.Nulled)
		}
		if slices.ContainsFunc(checks, nulls) {
			if counts[table.Name], err = c.countNulled(tap.Table(table.Name), load); err != nil {
				return nil, err
			}
		}
	}
	maps.DeleteFunc(counts, func(_ string, rows int64) bool { return rows == 0 })
	return counts, nil
}

func (c *Call) countNulled(name control.TableName, load int64) (rows int64, err error) {
	table, err := c.Lake.Current(c, name)
	if err != nil {
		return 0, err
	}
	fields, err := table.Fields(tableplan.LoadIDColumn, tableplan.ValidationColumn)
	if err != nil {
		return 0, err
	}
	files, err := table.Plan(c, fields[:1]...)
	if err != nil {
		return 0, err
	}
	files = slices.DeleteFunc(files, func(file scan.File) bool { return !file.Spans[0].Has(load) })
	err = c.eachRow(fields, func(v cells) {
		if v.number(0) == load && !row.IsNull(v.at(1)) {
			rows++
		}
	}, files...)
	return rows, err
}
