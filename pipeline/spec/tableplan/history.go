package tableplan

import (
	"slices"

	"github.com/taplake/taplake/pipeline/data/row"
)

// The columns that a history table has after those of the main table.
const (
	DeletedColumn   = "_parable_deleted"
	LateColumn      = "_parable_late"
	ArrivedAtColumn = "_parable_arrived_at"
)

// historyIDs is where the field IDs of those columns begin, beyond any that the main table will reach.
const historyIDs = 1 << 24

// HistoryTable is the tap's history table, or nil. It is worked out from the main table, so its columns have the same
// field IDs and follow every change. It is not among Tables, whose rows check writes and readers may open.
func (t *Tap) HistoryTable() *Table {
	if t.History == "" {
		return nil
	}
	main := t.Main()
	columns := slices.DeleteFunc(slices.Clone(main.Columns), func(c Column) bool { return c.Name == EventDateColumn })
	for i, c := range []Column{
		{Name: DeletedColumn, Kind: row.Boolean, Description: "Whether the row stands for a deletion of its key."},
		{Name: LateColumn, Kind: row.Boolean, Description: "Whether it lost when it came, and so changed no other table."},
		{Name: ArrivedAtColumn, Kind: row.Timestamp, Description: "When it came. No rebuild changes this, and no two rows of a key share it."},
	} {
		c.ID, c.Origin = historyIDs+i, FromMerge
		columns = append(columns, c)
	}
	return &Table{
		Name: t.History, Columns: columns, MergeKey: []string{main.MergeKey[0], ArrivedAtColumn}, Ordering: main.Ordering,
		Docs: Docs{Description: "Each version and each deletion of the rows of " + main.Name + "."}, Flattened: main.Flattened,
	}
}

// AllTables is Tables, and then the history table if there is one.
func (t *Tap) AllTables() []Table {
	if history := t.HistoryTable(); history != nil {
		return append(slices.Clip(t.Tables), *history)
	}
	return t.Tables
}
