// Package control is the control store: taps, plans, progress and the Iceberg catalog, in one SQLite
// or PostgreSQL database. Its SQL is written once, in what both dialects share.
package control

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"sync/atomic"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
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

// Store has a method for each query. Those of a DB run alone; those inside DB.Update or DB.View
// share a transaction.
type Store struct {
	Conn
	intercept *atomic.Pointer[Interceptor]
}

// Interceptor runs in place of a statement, or of the commit of a transaction, and calls act to let
// that happen. Tests inject faults with one.
type Interceptor func(act func() error) error

func (s Store) call(act func() error) error {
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

const poolSize = 16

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
	db.Store = Store{db.pool, new(atomic.Pointer[Interceptor])}
	db.Intercept(nil)
	if err := db.migrate(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("prepare the database: %w", err), db.pool.Close())
	}
	return db, nil
}

func openPostgres(address string) (*sql.DB, error) {
	config, err := pgx.ParseConfig(address)
	if err != nil {
		return nil, err
	}
	// A worker that is paused inside a transaction must not keep its locks from the one that takes over.
	config.RuntimeParams["idle_in_transaction_session_timeout"] = "10s"
	return stdlib.OpenDB(*config), nil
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
	if err := body(Store{tx, db.intercept}); err != nil {
		return err
	}
	return db.call(tx.Commit)
}
