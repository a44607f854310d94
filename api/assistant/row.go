package assistant

import (
	"fmt"
	"strings"

	"github.com/taplake/taplake/pipeline/data/checker"
	"github.com/taplake/taplake/pipeline/data/row"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
	"github.com/taplake/taplake/sinks/sql"
	"github.com/taplake/taplake/sinks/sql/result"
	"github.com/taplake/taplake/stages/publish/catalog"
)

// The aliases of RowQuery, which are such as no column has.
const (
	rootAlias  = "_parable_root"
	childAlias = "_parable_child"
)

// RowQuery selects the rows of a key. Each child table is a further column, which lists the row's own elements.
// The query runs as any other of its caller does, so a row that they cannot open is not in the table at all.
func (c Catalog) RowQuery(t catalog.Listed, key string) (string, error) {
	if t.Tap == nil {
		return "", sql.Refuse("%s is for the tables of sources; read %s with %s", GetRow, nameOf(t), Query)
	}
	columns := []string{rootAlias + ".*"}
	for _, child := range c.Tables {
		if child.Tap != t.Tap || len(child.Table.Path) == 0 || t.Table != t.Tap.Plan.Main() {
			continue
		}
		elements := fmt.Sprintf("SELECT * EXCLUDE (%s, %s, %s) FROM %s %s WHERE %s", tableplan.ParentKeyColumn, tableplan.LoadIDColumn,
			tableplan.LoadedAtColumn, child.InSQL(), childAlias, child.Links(c.Tables)[0].Condition(childAlias, rootAlias))
		columns = append(columns, fmt.Sprintf("(SELECT coalesce(list(%s ORDER BY %[1]s.%s), []) FROM (%s) %[1]s) AS %[4]s",
			childAlias, tableplan.OrdinalColumn, elements, sql.Identifier(nameOf(child))))
	}
	order := tableplan.LoadedAtColumn + " DESC"
	if t.IsHistory() {
		order = tableplan.ArrivedAtColumn + " DESC"
	} else if len(t.Table.Path) > 0 {
		order += ", " + tableplan.OrdinalColumn
	}
	column := t.Table.Column(t.Table.MergeKey[0])
	return fmt.Sprintf("SELECT %s FROM %s %s WHERE %s = %s ORDER BY %s",
		strings.Join(columns, ", "), t.InSQL(), rootAlias, sql.Identifier(column.Name), literalOf(column.Kind, key), order), nil
}

// literalOf quotes a key, or is NULL if no value of the kind is spelled so. Left to itself, DuckDB would
// round 1.5 to find the row 2.
func literalOf(kind row.Kind, key string) string {
	value := checker.AppendKeyValue(nil, kind, []byte(key))
	if row.IsNull(value) {
		return "NULL"
	}
	text := string(row.AppendKey(nil, kind, value))
	if strings.ContainsRune(text, 0) { // which no query may hold
		return fmt.Sprintf("decode(from_hex('%x'))", text)
	}
	return sql.Literal(text)
}

// RowOf makes the reply for the answer to a RowQuery. If that is empty, the reply does not depend on the key.
func RowOf(x result.Excerpt) *Rows {
	reply := RowsOf(x)
	if reply.Columns = nil; len(x.Rows) == 0 {
		reply.Note("No row has that key, or none that you may open.")
	}
	return reply
}
