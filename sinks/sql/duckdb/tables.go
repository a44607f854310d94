//go:build cgo

package duckdb

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/taplake/taplake/pipeline/data/row"
	"github.com/taplake/taplake/pipeline/limits"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
	"github.com/taplake/taplake/sinks/iceberg/scan"
	"github.com/taplake/taplake/sinks/objects"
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
		if n.Schema == "" || systemName.MatchString(n.Schema) || systemName.MatchString(n.Table) ||
			slices.ContainsFunc(tables, func(t sql.Table) bool { return means(n, t.Name) }) {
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
		if err := s.create(ctx, "TABLE", t.Name, fmt.Sprintf("AS SELECT %s FROM %s WHERE %s", masked(filter), source, filter.Condition)); err != nil {
			return err
		}
	}
	s.paths = nil
	return s.exec(ctx, "USE "+sql.Providers, "DETACH "+unfiltered)
}

// masked selects every column, through its mask if it has one.
func masked(filter sql.Filter) string {
	if len(filter.Masks) == 0 {
		return "*"
	}
	var masks []string
	for column, mask := range filter.Masks {
		masks = append(masks, mask+" AS "+sql.Identifier(column))
	}
	return "* REPLACE (" + strings.Join(masks, ", ") + ")"
}

// noticesOf has what the policy says of the tables that a statement names, each once.
func noticesOf(q sql.Query, st *statement) (notices []string) {
	for _, t := range q.Tables {
		// A name with no schema is one that the query defines itself.
		if q.Policy == nil || !slices.ContainsFunc(st.named, func(n sql.Name) bool { return n.Schema != "" && means(n, t.Name) }) {
			continue
		}
		if notice := q.Policy(t.Name).Notice; notice != "" && !slices.Contains(notices, notice) {
			notices = append(notices, notice)
		}
	}
	return notices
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

const (
	downloadsAtOnce = 4
	downloadBytes   = 4 << 20 // of one request
)

// contents is a table's columns and files.
type contents struct {
	fields        []row.Field
	data, deletes []file
}

type file struct {
	location string
	size     int64
	path     string // where DuckDB reads it
}

func pathsOf(files []file) []string {
	paths := make([]string, len(files))
	for i, f := range files {
		paths[i] = f.path
	}
	return paths
}

// readTable gives a table's columns and, if asked, its data files.
type readTable func(ctx context.Context, store objects.Store, t sql.Table, withFiles bool) ([]row.Field, []scan.File, error)

func (s *session) readIceberg(ctx context.Context, store objects.Store, t sql.Table, withFiles bool) ([]row.Field, []scan.File, error) {
	table, err := scan.Load(ctx, store, t.Metadata)
	if at, past := s.moments[t.Name]; past && err == nil {
		table, err = at.of(table, t.Name)
	}
	if err != nil {
		return nil, nil, err
	}
	fields, err := table.Fields()
	if err != nil || !withFiles {
		return fields, nil, err
	}
	files, err := table.Plan(ctx)
	return fields, inNeededBuckets(files, table.Buckets(), s.mentions[t.Name]), err
}

// load reads a table's columns and, if asked, brings its files within DuckDB's reach.
func (s *session) load(ctx context.Context, t sql.Table, withFiles bool) (*contents, error) {
	c, err := s.gather(ctx, t, withFiles)
	if errors.Is(err, objects.ErrNotFound) {
		return nil, sql.Refuse("the table %s.%s has lost a file. One that taplake derives is made again within a minute, "+
			"and a tap's by `taplake rebuild request`", t.Schema, t.Table)
	}
	return c, err
}

func (s *session) gather(ctx context.Context, t sql.Table, withFiles bool) (*contents, error) {
	fields, files, err := s.read(ctx, s.store, t, withFiles)
	if errors.As(err, new(*sql.Refusal)) {
		return nil, err
	} else if err != nil {
		return nil, fmt.Errorf("read %s: %w", t.Name, err)
	}
	if s.forReader {
		fields = tableplan.DeclaredFields(fields)
	}
	c, listed := &contents{fields: fields}, map[string]bool{}
	for _, data := range files {
		c.data = append(c.data, file{location: data.Location, size: data.Size})
		for _, deletes := range data.Deletes {
			if !listed[deletes.Location] {
				listed[deletes.Location] = true
				c.deletes = append(c.deletes, file{location: deletes.Location, size: deletes.Size})
			}
		}
	}
	if err := s.fetch(ctx, c.data); err != nil {
		return nil, err
	}
	return c, s.fetch(ctx, c.deletes)
}

// fetch gives each file a local path. DuckDB reads S3 only through an extension that it would have to
// download, so a file in S3 is copied.
func (s *session) fetch(ctx context.Context, files []file) error {
	var remote []*file
	for i := range files {
		var isLocal bool
		if files[i].path, isLocal = objects.LocalPath(files[i].location); !isLocal {
			s.copies++
			s.copiedBytes += files[i].size
			files[i].path = filepath.Join(s.scratch, fmt.Sprint(s.copies, ".parquet"))
			remote = append(remote, &files[i])
		} else if _, err := os.Stat(files[i].path); err != nil {
			return err
		}
	}
	if s.copiedBytes > limits.QueryDiskBytes {
		return sql.Refuse("the query's tables hold more than %d GiB in S3; run it in Trino", limits.QueryDiskBytes>>30)
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(downloadsAtOnce)
	for _, f := range remote {
		group.Go(func() error { return s.download(ctx, f) })
	}
	return group.Wait()
}

func (s *session) download(ctx context.Context, f *file) error {
	source, err := s.store.Open(ctx, f.location, f.size)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := os.Create(f.path)
	if err != nil {
		return err
	}
	// Hiding the file's ReadFrom makes the copy use this buffer, and so few requests.
	buffer := make([]byte, min(f.size+1, downloadBytes))
	_, err = io.CopyBuffer(struct{ io.Writer }{target}, io.NewSectionReader(source, 0, f.size), buffer)
	return errors.Join(err, target.Close())
}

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
	for _, l := range layouts {
		selects = append(selects, selectFiles(c.fields, l, c.deletes))
	}
	return strings.Join(selects, " UNION ALL "), nil
}

// selectFiles reads data files of one layout. Columns go by their IDs until the end, so that no name
// of theirs can hide DuckDB's file_index or file_row_number.
func selectFiles(fields []row.Field, l *layout, deletes []file) string {
	data := l.data
	var stored, columns []string
	for i := range fields {
		f, value := &fields[i], "NULL"
		if typ := typeOf(new(l.stored(*f)), l.has); typ != "" {
			value = l.current(fmt.Sprint("data.c", f.ID), f)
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
