//go:build cgo

package duckdb

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/taplake/taplake/sinks/sql"
)

// unfiltered is the catalog in which a policy's conditions run. It is gone before the query starts.
const unfiltered = "unfiltered"

// defineTables makes the tables that a statement names. If it surveys the catalog, the others are
// made too, with no rows.
func (s *session) defineTables(ctx context.Context, q sql.Query, st *statement) error {
	if err := checkNames(q.Tables, st); err != nil {
		return err
	}
	var named []sql.Table
	for _, t := range q.Tables {
		if st.names(t.Name) {
			named = append(named, t)
		} else if st.surveys {
			if err := s.defineEmpty(ctx, t); err != nil {
				return err
			}
		}
	}
	if q.Policy != nil {
		return s.defineFiltered(ctx, q, named)
	}
	for _, t := range named {
		if err := s.defineView(ctx, t); err != nil {
			return err
		}
	}
	return nil
}

// checkNames refuses a name that can only mean a table of the lake, and means none. DuckDB could not
// suggest a better one, as it is never told of the others.
func checkNames(tables []sql.Table, st *statement) error {
	for _, n := range st.named {
		one := statement{named: []sql.Name{n}}
		if n.Schema == "" || systemName.MatchString(n.Schema) || systemName.MatchString(n.Table) ||
			slices.ContainsFunc(tables, func(t sql.Table) bool { return one.names(t.Name) }) {
			continue
		}
		var siblings []string
		for _, t := range tables {
			if t.Catalog == sql.Providers && strings.EqualFold(t.Schema, n.Schema) {
				siblings = append(siblings, t.Table)
			}
		}
		spelled, hint := strings.TrimPrefix(n.Catalog+"."+n.Schema+"."+n.Table, "."), "SHOW ALL TABLES lists them"
		if strings.EqualFold(n.Catalog, sql.Raw) {
			hint = "raw tables are raw.<connection>.<tap>, for an admin who reads as nobody else"
		} else if siblings != nil {
			hint = n.Schema + " has " + strings.Join(siblings, ", ")
		}
		return sql.Refuse("the table %s does not exist; %s", spelled, hint)
	}
	return nil
}

func (s *session) defineEmpty(ctx context.Context, t sql.Table) error {
	c, err := s.load(ctx, t, false)
	if err != nil {
		return err
	}
	return s.create(ctx, "TABLE", t.Name, "("+declare(c.fields, everyID)+")")
}

func (s *session) defineView(ctx context.Context, t sql.Table) error {
	c, err := s.load(ctx, t, true)
	if err != nil {
		return err
	}
	if len(c.data) == 0 {
		return s.create(ctx, "TABLE", t.Name, "("+declare(c.fields, everyID)+")")
	}
	s.paths = slices.Concat(s.paths, pathsOf(c.data), pathsOf(c.deletes))
	rows, err := s.selectRows(ctx, c)
	if err != nil {
		return fmt.Errorf("read %s: %w", t.Name, err)
	}
	return s.create(ctx, "VIEW", t.Name, "AS "+rows)
}

// defineFiltered copies the rows of each table that the policy allows, and keeps no way to the others.
func (s *session) defineFiltered(ctx context.Context, q sql.Query, named []sql.Table) error {
	if err := s.exec(ctx, "ATTACH ':memory:' AS "+unfiltered, "USE "+unfiltered); err != nil {
		return err
	}
	defined := map[sql.Name]bool{}
	for _, t := range named {
		filter := q.Policy(t.Name)
		if filter.Condition == "" {
			if err := s.defineEmpty(ctx, t); err != nil {
				return err
			}
			continue
		}
		for _, source := range q.Tables {
			if !defined[source.Name] && (source.Name == t.Name || slices.Contains(filter.Reads, source.Name)) {
				defined[source.Name], source.Catalog = true, unfiltered
				if err := s.defineView(ctx, source); err != nil {
					return err
				}
			}
		}
		source := sql.Name{Catalog: unfiltered, Schema: t.Schema, Table: t.Table}
		if err := s.create(ctx, "TABLE", t.Name, fmt.Sprintf("AS FROM %s WHERE %s", source, filter.Condition)); err != nil {
			return err
		}
	}
	s.paths = nil
	return s.exec(ctx, "USE "+sql.Providers, "DETACH "+unfiltered)
}

func (s *session) create(ctx context.Context, kind string, n sql.Name, definition string) error {
	catalog := sql.Identifier(n.Catalog)
	err := s.exec(ctx,
		"ATTACH IF NOT EXISTS ':memory:' AS "+catalog,
		"CREATE SCHEMA IF NOT EXISTS "+catalog+"."+sql.Identifier(n.Schema),
		fmt.Sprintf("CREATE %s %s %s", kind, n, definition))
	if err != nil {
		return fmt.Errorf("read %s: %w", n, err)
	}
	return nil
}
