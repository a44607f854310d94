//go:build cgo

package duckdb

import (
	"context"
	"errors"
	"fmt"
	"strings"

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
