package catalog

import (
	"cmp"
	"slices"

	"github.com/taplake/taplake/pipeline/runtime/scope"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
)

// Listed is a table as the catalog describes it once publish has caught up.
type Listed struct {
	Name
	Table *tableplan.Table
	// Tap is nil for a table that taplake defines itself.
	Tap *scope.Tap
}

// List gives the tables of a workspace from its serving plans, so a field that was just hidden is not in them.
// Those of taps come first, and each part is in the order of the names.
func List(w *scope.Workspace) (all []Listed) {
	var own []Listed
	for _, t := range listTables(w) {
		if listed := (Listed{t.name(), t.table, t.tap}); t.tap == nil {
			own = append(own, listed)
		} else {
			all = append(all, listed)
		}
	}
	byName := func(a, b Listed) int {
		return cmp.Or(cmp.Compare(a.SchemaName, b.SchemaName), cmp.Compare(a.TableName, b.TableName))
	}
	slices.SortFunc(all, byName)
	slices.SortFunc(own, byName)
	return append(all, own...)
}
