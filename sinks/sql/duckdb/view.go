//go:build cgo

package duckdb

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/taplake/taplake/pipeline/row"
	"github.com/taplake/taplake/pipeline/tableplan"
	"github.com/taplake/taplake/sinks/sql"
)

var typeNames = map[row.Kind]string{
	row.String: "VARCHAR", row.JSON: "VARCHAR", row.Long: "BIGINT", row.Double: "DOUBLE", row.Boolean: "BOOLEAN",
	row.Date: "DATE", row.Timestamp: "TIMESTAMPTZ", row.Binary: "BLOB",
	row.Decimal: fmt.Sprintf("DECIMAL(%d, %d)", row.DecimalPrecision, row.DecimalScale),
}

// typeOf spells the type of as much of a field as has picks by ID. It is empty if that is nothing.
func typeOf(f *row.Field, has func(id int) bool) string {
	switch {
	case !has(f.ID):
		return ""
	case f.Kind == row.List:
		if element := typeOf(f.Elem, has); element != "" {
			return element + "[]"
		}
	case f.Kind == row.Struct:
		if fields := declare(f.Fields, has); fields != "" {
			return "STRUCT(" + fields + ")"
		}
	}
	return typeNames[f.Kind]
}

func declare(fields []row.Field, has func(id int) bool) string {
	var declared []string
	for i := range fields {
		if typ := typeOf(&fields[i], has); typ != "" {
			declared = append(declared, sql.Identifier(fields[i].Name)+" "+typ)
		}
	}
	return strings.Join(declared, ", ")
}

func everyID(int) bool { return true }

// selectRows is the query for the current rows of a table that has files.
func (s *session) selectRows(ctx context.Context, c *contents) (string, error) {
	layouts, err := s.layouts(ctx, c)
	if err != nil {
		return "", err
	}
	var selects []string
	for _, ids := range slices.Sorted(maps.Keys(layouts)) {
		has := func(id int) bool { return ids == "" || strings.Contains(ids, " "+strconv.Itoa(id)+" ") }
		selects = append(selects, selectFiles(c.fields, has, layouts[ids], c.deletes))
	}
	return strings.Join(selects, " UNION ALL "), nil
}

// layouts groups data files by the field IDs in them, such as " 1 2 5 ". DuckDB matches columns by ID
// but the fields of a struct by name, and so would bring back the values of a field that was dropped
// and added again. A table with no struct of its own is one group, "".
func (s *session) layouts(ctx context.Context, c *contents) (map[string][]file, error) {
	if !slices.ContainsFunc(c.fields, hasStruct) {
		return map[string][]file{"": c.data}, nil
	}
	rows, err := s.conn.QueryContext(ctx, `SELECT file_name, ' ' || string_agg(field_id, ' ' ORDER BY field_id) || ' '
		FROM parquet_schema(`+listOf(pathsOf(c.data))+`) GROUP BY file_name`)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	idsByPath := map[string]string{}
	for rows.Next() {
		var path, ids string
		if err := rows.Scan(&path, &ids); err != nil {
			return nil, err
		}
		idsByPath[path] = ids
	}
	layouts := map[string][]file{}
	for _, f := range c.data {
		layouts[idsByPath[f.path]] = append(layouts[idsByPath[f.path]], f)
	}
	return layouts, rows.Err()
}

func hasStruct(f row.Field) bool {
	return f.Name != tableplan.ValidationColumn && (f.Kind == row.Struct || f.Elem != nil && hasStruct(*f.Elem))
}

// selectFiles reads data files of one layout. Columns go by their IDs until the end, so that no name
// of theirs can hide DuckDB's file_index or file_row_number.
func selectFiles(fields []row.Field, has func(id int) bool, data, deletes []file) string {
	var stored, columns []string
	for i := range fields {
		f, value := &fields[i], "NULL"
		if typ := typeOf(f, has); typ != "" {
			value = fmt.Sprint("data.c", f.ID)
			stored = append(stored, fmt.Sprintf("%d: {name: 'c%d', type: %s, default_value: NULL}", f.ID, f.ID, sql.Literal(typ)))
		}
		columns = append(columns, fmt.Sprintf("CAST(%s AS %s) AS %s", value, typeOf(f, everyID), sql.Identifier(f.Name)))
	}
	query := fmt.Sprintf("SELECT %s FROM read_parquet(%s, hive_partitioning = false, schema = MAP {%s}) data",
		strings.Join(columns, ", "), listOf(pathsOf(data)), strings.Join(stored, ", "))
	if len(deletes) == 0 {
		return query
	}
	locations := make([]string, len(data))
	for i, f := range data {
		locations[i] = fmt.Sprintf("(%s, %d::UBIGINT)", sql.Literal(f.location), i)
	}
	return query + fmt.Sprintf(` ANTI JOIN (SELECT place, pos FROM read_parquet(%s, hive_partitioning = false)
		JOIN (VALUES %s) files(file_path, place) USING (file_path)) gone
		ON data.file_index = gone.place AND data.file_row_number = gone.pos`, listOf(pathsOf(deletes)), strings.Join(locations, ", "))
}
