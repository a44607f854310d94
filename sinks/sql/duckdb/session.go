//go:build cgo

package duckdb

import (
	"context"
	dbsql "database/sql"
	"errors"
	"fmt"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/duckdb/duckdb-go/v2"

	"github.com/taplake/taplake/pipeline/limits"
	"github.com/taplake/taplake/sinks/objects"
	"github.com/taplake/taplake/sinks/sql"
	"github.com/taplake/taplake/sinks/sql/result"
)

// mostThreads leaves each thread enough of a query's memory for its stack and its buffers.
const mostThreads = 8

// session is the database of one query.
type session struct {
	store       objects.Store
	read        readTable
	scratch     string // holds what spills, and copies of files in S3
	db          *dbsql.DB
	conn        *dbsql.Conn
	paths       []string // the files that its views read
	copies      int
	copiedBytes int64
	// mostRows, if it is not 0, is where the query stops.
	mostRows int
	// forReader says that the query is a reader's, for whom a table has no followed columns.
	forReader bool
	// moments and mentions say, by the name of a view, which snapshot and which buckets it needs.
	moments  map[sql.Name]moment
	mentions map[sql.Name][]node
}

func (s *session) run(ctx context.Context, q sql.Query, out result.Writer) error {
	defer s.close()
	s.forReader = q.Policy != nil
	if err := s.open(ctx); err != nil {
		return fmt.Errorf("start DuckDB: %w", err)
	}
	st, err := s.parse(ctx, q.Text)
	if err == nil {
		st, err = s.travel(ctx, &q, st)
	}
	if err != nil {
		return err
	}
	s.mentions = mentionsOf(q, st)
	if err := s.defineTables(ctx, q, st); outOfMemory(err) {
		return errTooLarge
	} else if err != nil {
		return err
	}
	if err := s.lock(ctx); err != nil {
		return err
	}
	result.Notify(out, noticesOf(q, st)...)
	return refusal(s.answer(ctx, st, out))
}

func (s *session) open(ctx context.Context) error {
	threads := min(runtime.GOMAXPROCS(0), mostThreads)
	connector, err := duckdb.NewConnector(fmt.Sprint("?autoinstall_known_extensions=false&autoload_known_extensions=false&threads=", threads), nil)
	if err != nil {
		return err
	}
	s.db = dbsql.OpenDB(connector)
	if s.conn, err = s.db.Conn(ctx); err != nil {
		return err
	}
	return s.exec(ctx,
		"SET TimeZone = 'UTC'",
		"SET Calendar = 'gregorian'",
		"SET allow_persistent_secrets = false",
		"SET enable_external_file_cache = false",
		fmt.Sprintf("SET memory_limit = '%dB'", int64(limits.QueryMemoryBytes)),
		"SET temp_directory = "+sql.Literal(filepath.Join(s.scratch, "spill")),
		fmt.Sprintf("SET max_temp_directory_size = '%dB'", int64(limits.QueryDiskBytes)),
		"ATTACH ':memory:' AS "+sql.Providers,
		"USE "+sql.Providers,
		"DETACH memory")
}

// lock leaves the database no file but those of its views, for good.
func (s *session) lock(ctx context.Context) error {
	return s.exec(ctx,
		"SET allowed_paths = "+listOf(s.paths),
		"SET enable_external_access = false",
		"SET lock_configuration = true")
}

func (s *session) exec(ctx context.Context, statements ...string) error {
	for _, statement := range statements {
		if _, err := s.conn.ExecContext(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}

func (s *session) close() {
	if s.conn != nil {
		s.conn.Close()
	}
	if s.db != nil {
		s.db.Close()
	}
}

// refusal turns what DuckDB says of a query into a *sql.Refusal.
func refusal(err error) error {
	failure, ok := errors.AsType[*duckdb.Error](err)
	switch {
	case !ok || failure.Type == duckdb.ErrorTypeIO:
		return err
	case outOfMemory(err):
		return errTooLarge
	}
	message, _, _ := strings.Cut(failure.Msg, "\n\nLINE 1: "+createAnswer)
	return sql.Refuse("%s", message)
}

var errTooLarge = sql.Refuse("the query needs more than %d MiB of memory or %d GiB of disk; narrow it, or run it in Trino",
	limits.QueryMemoryBytes>>20, limits.QueryDiskBytes>>30)

func outOfMemory(err error) bool {
	failure, ok := errors.AsType[*duckdb.Error](err)
	return ok && (failure.Type == duckdb.ErrorTypeOutOfMemory || strings.HasSuffix(failure.Msg, "std::bad_alloc"))
}

func listOf(texts []string) string {
	literals := make([]string, len(texts))
	for i, text := range texts {
		literals[i] = sql.Literal(text)
	}
	return "[" + strings.Join(literals, ", ") + "]"
}
