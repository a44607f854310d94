// Package control is the control store: taps, plans, progress and the Iceberg catalog, in one SQLite
// or PostgreSQL database. Its SQL is written once, in what both dialects share.
package control

import (
	"context"
	"crypto/rand"
	"database/sql"
	"database/sql/driver"
	"embed"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/pressly/goose/v3"
	"github.com/pressly/goose/v3/lock"
	_ "modernc.org/sqlite" // the embedded stack's database
)

// ErrNotFound is returned, wrapped, for a row that does not exist.
var ErrNotFound = errors.New("not found")

// ErrExists is returned, wrapped, for a row whose name is taken.
var ErrExists = errors.New("already exists")

// Conn runs statements, alone or inside a transaction.
type Conn interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
}

// conn is where the queries of a Store run.
type conn struct {
	Conn
	intercept *atomic.Pointer[Interceptor]
}

// Store has a part for each thing that the database keeps. The queries of a DB run alone; those inside
// DB.Update or DB.View share a transaction.
type Store struct {
	conn
	Workspaces    WorkspaceStore
	Tokens        TokenStore
	Connections   ConnectionStore
	Taps          TapStore
	Plans         PlanStore
	Sources       SourceStore
	Schemas       SchemaStore
	Progress      ProgressStore
	Clocks        ClockStore
	Loads         LoadStore
	Writers       WriterStore
	Catalog       CatalogStore
	CommitLog     CommitLogStore
	Rebuilds      RebuildStore
	Derived       DerivedStore
	Publications  PublicationStore
	SearchIndexes SearchIndexStore
	VectorIndexes VectorIndexStore
	Sweeps        SweepStore
	Syncs         SyncStore
	Mirrors       MirrorStore
	Audit         AuditStore
	Undos         UndoStore
	Erasures      ErasureStore
	Purges        PurgeStore
	Drops         DropStore
}

func newStore(c conn) Store {
	return Store{
		c, WorkspaceStore{c}, TokenStore{c}, ConnectionStore{c}, TapStore{c}, PlanStore{c},
		SourceStore{c}, SchemaStore{c}, ProgressStore{c}, ClockStore{c}, LoadStore{c}, WriterStore{c}, CatalogStore{c}, CommitLogStore{c},
		RebuildStore{c}, DerivedStore{c}, PublicationStore{c}, SearchIndexStore{c}, VectorIndexStore{c}, SweepStore{c}, SyncStore{c}, MirrorStore{c},
		AuditStore{c}, UndoStore{c}, ErasureStore{c}, PurgeStore{c}, DropStore{c},
	}
}

// Interceptor runs in place of a statement, or of the commit of a transaction, and calls act to let
// that happen. Tests inject faults with one.
type Interceptor func(act func() error) error

func (s conn) call(act func() error) error {
	if intercept := *s.intercept.Load(); intercept != nil {
		return intercept(act)
	}
	return act()
}

// DB is an open control store.
type DB struct {
	Store
	pool     *sql.DB
	postgres bool
	// writing queues this process's SQLite transactions, which would otherwise poll for the lock.
	writing chan struct{}
}

// Intercept sets the database's interceptor, or with nil removes it.
func (db *DB) Intercept(intercept Interceptor) { db.intercept.Store(&intercept) }

const (
	poolSize           = 16
	idleConnectionTime = 10 * time.Second
)

// Open connects to a postgres:// URL or opens an SQLite file, and brings its tables up to date.
func Open(ctx context.Context, address string) (*DB, error) {
	db := &DB{
		postgres: strings.HasPrefix(address, "postgres://") || strings.HasPrefix(address, "postgresql://"),
		writing:  make(chan struct{}, 1),
	}
	var err error
	if db.postgres {
		db.pool, err = openPostgres(address)
	} else {
		db.pool, err = openSQLite(address)
	}
	if err != nil {
		return nil, fmt.Errorf("open the database: %w", err)
	}
	db.pool.SetMaxOpenConns(poolSize)
	db.pool.SetMaxIdleConns(poolSize)
	if db.postgres { // in a pooler's session mode, an idle connection keeps one of the server's from other processes
		db.pool.SetConnMaxIdleTime(idleConnectionTime)
	}
	db.Store = newStore(conn{db.pool, new(atomic.Pointer[Interceptor])})
	db.Intercept(nil)
	if err := db.migrate(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("prepare the database: %w", err), db.pool.Close())
	}
	return db, nil
}

func openSQLite(path string) (*sql.DB, error) {
	if scheme, _, found := strings.Cut(path, "://"); found {
		return nil, fmt.Errorf("%s:// is not supported; give a postgres:// URL or the path of an SQLite file", scheme)
	}
	options := url.Values{
		"_pragma": {"busy_timeout(30000)", "journal_mode(WAL)", "synchronous(FULL)"},
		"_txlock": {"immediate"},
	}
	return sql.Open("sqlite", "file:"+(&url.URL{Path: path}).EscapedPath()+"?"+options.Encode())
}

// Close closes the database.
func (db *DB) Close() error { return db.pool.Close() }

// Ping reports whether the database answers.
func (db *DB) Ping(ctx context.Context) error { return db.pool.PingContext(ctx) }

// Update runs change in one transaction, and commits it unless change fails. Keep change short, and
// free of other I/O. After an error that is not change's own, the commit may still have happened.
func (db *DB) Update(ctx context.Context, change func(Store) error) error {
	if !db.postgres {
		select {
		case db.writing <- struct{}{}:
			defer func() { <-db.writing }()
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return db.transact(ctx, nil, change)
}

// View runs read against one consistent state of the database.
func (db *DB) View(ctx context.Context, read func(Store) error) error {
	options := &sql.TxOptions{ReadOnly: true}
	if db.postgres {
		options.Isolation = sql.LevelRepeatableRead
	}
	return db.transact(ctx, options, read)
}

func (db *DB) transact(ctx context.Context, options *sql.TxOptions, body func(Store) error) error {
	tx, err := db.pool.BeginTx(ctx, options)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // does nothing after a commit, and else another error matters more
	if err := body(newStore(conn{tx, db.intercept})); err != nil {
		return err
	}
	return db.call(tx.Commit)
}

//go:embed migrations/*.sql
var migrations embed.FS

func (db *DB) migrate(ctx context.Context) error {
	files, err := fs.Sub(migrations, "migrations")
	if err != nil {
		return err
	}
	dialect, options := goose.DialectSQLite3, []goose.ProviderOption{goose.WithTableName("taplake_migrations")}
	if db.postgres {
		// The processes of a cluster start together, and one of them migrates. A session's lock would not outlast a pooler.
		locker, err := lock.NewPostgresTableLocker(lock.WithTableName("taplake_migration_lock"), lock.WithTableLockTimeout(time.Second, 300))
		if err != nil {
			return err
		}
		dialect, options = goose.DialectPostgres, append(options, goose.WithLocker(locker))
	}
	provider, err := goose.NewProvider(dialect, db.pool, files, options...)
	if err != nil {
		return err
	}
	if _, err := provider.Up(ctx); err != nil {
		return err
	}
	stored, known, err := provider.GetVersions(ctx)
	if err == nil && stored > known {
		return fmt.Errorf("it is at version %d, and this taplake knows only %d: upgrade taplake", stored, known)
	}
	return err
}

// NewID makes a random identifier of 16 hexadecimal digits.
func NewID() string {
	var b [8]byte
	_, _ = rand.Read(b[:]) // never fails
	return hex.EncodeToString(b[:])
}

// list runs a query and scans each row into the fields that targets picks from a new T.
func list[T any](ctx context.Context, s conn, targets func(*T) []any, query string, args ...any) (items []T, err error) {
	err = s.call(func() error {
		rows, err := s.QueryContext(ctx, query, args...)
		if err != nil {
			return err
		}
		defer rows.Close()
		for rows.Next() {
			var item T
			if err := rows.Scan(targets(&item)...); err != nil {
				return err
			}
			items = append(items, item)
		}
		return rows.Err()
	})
	if err != nil {
		return nil, err
	}
	return items, nil
}

// one is list for a single row. With none, it says that what was not found.
func one[T any](ctx context.Context, s conn, what string, targets func(*T) []any, query string, args ...any) (T, error) {
	var item T
	err := s.call(func() error { return s.QueryRowContext(ctx, query, args...).Scan(targets(&item)...) })
	if errors.Is(err, sql.ErrNoRows) {
		err = fmt.Errorf("%s: %w", what, ErrNotFound)
	}
	return item, err
}

// asJSON is the target of a column that holds a value as JSON text.
type asJSON struct{ pointer any }

// Value implements driver.Valuer.
func (j asJSON) Value() (driver.Value, error) {
	text, err := json.Marshal(j.pointer)
	return string(text), err
}

// Scan implements sql.Scanner.
func (j asJSON) Scan(stored any) error {
	return json.Unmarshal(fmt.Appendf(nil, "%s", stored), j.pointer)
}

// itself is the targets of a query for one column.
func itself[T any](item *T) []any { return []any{item} }

func (s conn) exec(ctx context.Context, query string, args ...any) error {
	return s.execOr(ctx, nil, query, args...)
}

// execOr runs a statement, and returns none if it changed no row.
func (s conn) execOr(ctx context.Context, none error, query string, args ...any) error {
	return s.call(func() error {
		result, err := s.ExecContext(ctx, query, args...)
		if err != nil {
			return err
		}
		if n, err := result.RowsAffected(); err != nil || n > 0 {
			return err
		}
		return none
	})
}
