//go:build cgo

package duckdb

import (
	"context"
	"errors"
	"fmt"
	"math/big"
	"strings"
	"time"

	"github.com/duckdb/duckdb-go/v2"
	"github.com/go-faster/jx"

	"github.com/taplake/taplake/pipeline/limits"
	"github.com/taplake/taplake/sinks/sql"
	"github.com/taplake/taplake/sinks/sql/result"
)

const (
	createAnswer = "CREATE TEMP TABLE answer AS "
	// pageRows is how many rows of the answer are held outside DuckDB's memory limit.
	pageRows = 8192
)

// answer runs the statement to its end, and only then writes to out.
func (s *session) answer(ctx context.Context, st *statement, out result.Writer) error {
	names, shapes, err := s.describe(ctx, st.text)
	if err != nil {
		return err
	}
	pages, err := s.pages(ctx, st, shapes)
	if err != nil {
		return err
	}
	if err := out.Begin(names); err != nil {
		return err
	}
	for _, page := range pages {
		if err := s.copyRows(ctx, page, shapes, out); err != nil {
			return err
		}
	}
	return out.End()
}

// describe binds a statement, which finds most of its faults, and gives its columns.
func (s *session) describe(ctx context.Context, text string) (names []string, shapes []shape, err error) {
	err = s.conn.Raw(func(conn any) error {
		prepared, err := conn.(*duckdb.Conn).PrepareContext(ctx, text)
		if err != nil {
			return err
		}
		defer prepared.Close()
		if prepared.NumInput() > 0 {
			return sql.Refuse("the query has a parameter; write its value in its place")
		}
		stmt := prepared.(*duckdb.Stmt)
		count, err := stmt.ColumnCount()
		for i := range count {
			name, nameErr := stmt.ColumnName(i)
			info, _ := stmt.ColumnTypeInfo(i) // nil for a type that the driver lacks, which is read as text
			names, shapes, err = append(names, name), append(shapes, shapeOf(info)), errors.Join(err, nameErr)
		}
		return err
	})
	return names, shapes, err
}

// pages runs a statement, and returns the queries that read its answer in order.
func (s *session) pages(ctx context.Context, st *statement, shapes []shape) ([]string, error) {
	columns := make([]string, len(shapes))
	for i, shape := range shapes {
		columns[i] = fmt.Sprintf("CAST(#%d AS %s) AS c%d", i+1, shape.sql, i)
	}
	rows := "SELECT " + strings.Join(columns, ", ") + " FROM query(" + sql.Literal(st.text) + ")"
	if s.mostRows > 0 {
		rows = fmt.Sprintf("FROM (%s LIMIT %d)", rows, s.mostRows)
	}
	switch {
	case st.offset > 0:
		return []string{st.text}, nil
	case st.surveys: // it would find a stored answer among the tables
		return []string{rows}, s.checkSurvey(ctx, rows)
	}
	return s.keep(ctx, rows)
}

func (s *session) checkSurvey(ctx context.Context, rows string) error {
	var count int64
	err := s.conn.QueryRowContext(ctx, fmt.Sprintf("SELECT count(*) FROM (%s LIMIT %d)", rows, limits.SurveyRows+1)).Scan(&count)
	if count > limits.SurveyRows {
		return sql.Refuse("a query of information_schema can give at most %d rows; narrow it", limits.SurveyRows)
	}
	return err
}

func (s *session) keep(ctx context.Context, rows string) (pages []string, err error) {
	if err := s.exec(ctx, createAnswer+rows); err != nil {
		return nil, err
	}
	var last int64
	err = s.conn.QueryRowContext(ctx, "SELECT coalesce(max(rowid), -1) FROM temp.answer").Scan(&last)
	for from := int64(0); from <= last; from += pageRows {
		pages = append(pages, fmt.Sprintf("FROM temp.answer WHERE rowid >= %d AND rowid < %d", from, from+pageRows))
	}
	return pages, err
}

func (s *session) copyRows(ctx context.Context, query string, shapes []shape, out result.Writer) error {
	rows, err := s.conn.QueryContext(ctx, query) //nolint:rowserrcheck // result.Copy returns rows.Err
	if err != nil {
		return err
	}
	defer rows.Close()
	return result.Copy(rows, len(shapes), out, func(e *jx.Encoder, column int, value any) { shapes[column].encode(e, value) })
}

// shape is the type in which a column of an answer is read. What has no JSON form of its own is cast
// to text, and so is DuckDB's JSON, whose numbers the driver would round.
type shape struct {
	sql    string
	layout string   // of a time
	names  []string // of a struct's fields, which the driver gives in no order
	parts  []shape  // a struct's fields, or a list's or map's values
}

func shapeOf(info duckdb.TypeInfo) shape {
	if info == nil {
		return shape{sql: "VARCHAR"}
	}
	switch details := info.Details().(type) {
	case *duckdb.DecimalDetails:
		return shape{sql: fmt.Sprintf("DECIMAL(%d, %d)", details.Width, details.Scale)}
	case *duckdb.ListDetails:
		return holderOf("%s[]", details.Child)
	case *duckdb.ArrayDetails:
		return holderOf("%s[]", details.Child)
	case *duckdb.MapDetails:
		return holderOf("MAP(VARCHAR, %s)", details.Value)
	case *duckdb.StructDetails:
		return structOf(details.Entries)
	}
	return scalarOf(info.InternalType())
}

func holderOf(format string, held duckdb.TypeInfo) shape {
	part := shapeOf(held)
	return shape{sql: fmt.Sprintf(format, part.sql), parts: []shape{part}}
}

func structOf(entries []duckdb.StructEntry) (s shape) {
	fields := make([]string, len(entries))
	for i, entry := range entries {
		s.names, s.parts = append(s.names, entry.Name()), append(s.parts, shapeOf(entry.Info()))
		fields[i] = sql.Identifier(entry.Name()) + " " + s.parts[i].sql
	}
	s.sql = "STRUCT(" + strings.Join(fields, ", ") + ")"
	return s
}

func scalarOf(t duckdb.Type) shape {
	switch t {
	case duckdb.TYPE_BOOLEAN:
		return shape{sql: "BOOLEAN"}
	case duckdb.TYPE_TINYINT, duckdb.TYPE_SMALLINT, duckdb.TYPE_INTEGER, duckdb.TYPE_BIGINT,
		duckdb.TYPE_UTINYINT, duckdb.TYPE_USMALLINT, duckdb.TYPE_UINTEGER:
		return shape{sql: "BIGINT"}
	case duckdb.TYPE_UBIGINT, duckdb.TYPE_HUGEINT:
		return shape{sql: "HUGEINT"}
	case duckdb.TYPE_UHUGEINT:
		return shape{sql: "UHUGEINT"}
	case duckdb.TYPE_FLOAT:
		return shape{sql: "FLOAT"}
	case duckdb.TYPE_DOUBLE:
		return shape{sql: "DOUBLE"}
	case duckdb.TYPE_BLOB:
		return shape{sql: "BLOB"}
	case duckdb.TYPE_DATE:
		return shape{sql: "DATE", layout: result.Date}
	case duckdb.TYPE_TIMESTAMP, duckdb.TYPE_TIMESTAMP_S, duckdb.TYPE_TIMESTAMP_MS:
		return shape{sql: "TIMESTAMP", layout: result.LocalTime}
	case duckdb.TYPE_TIMESTAMP_NS:
		return shape{sql: "TIMESTAMP_NS", layout: result.LocalTime}
	case duckdb.TYPE_TIMESTAMP_TZ:
		return shape{sql: "TIMESTAMPTZ", layout: result.Instant}
	}
	return shape{sql: "VARCHAR"}
}

func (s *shape) encode(e *jx.Encoder, value any) {
	switch v := value.(type) {
	case float32:
		result.EncodeFloat(e, float64(v), 32)
	case *big.Int:
		e.RawStr(v.String())
	case duckdb.Decimal:
		result.EncodeDecimal(e, v.String())
	case time.Time:
		result.EncodeTime(e, v, s.layout)
	case []any:
		e.ArrStart()
		for _, element := range v {
			s.parts[0].encode(e, element)
		}
		e.ArrEnd()
	case map[string]any:
		e.ObjStart()
		for i, name := range s.names {
			e.FieldStart(name)
			s.parts[i].encode(e, v[name])
		}
		e.ObjEnd()
	case duckdb.OrderedMap:
		values := v.Values()
		e.ObjStart()
		for i, key := range v.Keys() {
			e.FieldStart(fmt.Sprint(key))
			s.parts[0].encode(e, values[i])
		}
		e.ObjEnd()
	default:
		result.EncodeScalar(e, v)
	}
}
