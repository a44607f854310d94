package tables

import (
	"slices"

	"github.com/taplake/taplake/pipeline/spec/tableplan"
)

// ColumnOfFormerKey is the place of the column of a history table in which a rebuild writes the keys of an earlier plan,
// when it deletes them. That is today's key column if no other has their field.
func ColumnOfFormerKey(history *tableplan.Table, earlier *tableplan.Tap) int {
	old := earlier.Main().Column(earlier.Main().MergeKey[0])
	at := slices.IndexFunc(history.Columns, func(c tableplan.Column) bool {
		return c.Kind.Scalar() && (c.Name == old.Name || c.Origin == tableplan.FromRecord && slices.Equal(c.Path, old.Path))
	})
	if at < 0 {
		return slices.IndexFunc(history.Columns, func(c tableplan.Column) bool { return c.Name == history.MergeKey[0] })
	}
	return at
}
