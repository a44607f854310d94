package control

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
)

// openPostgres leaves nothing with a pooler's connection, since one such as PgBouncer lends it for one transaction at a
// time. Only on a connection to the server itself are statements prepared, which spares it planning each again.
func openPostgres(address string) (*sql.DB, error) {
	config, err := pgx.ParseConfig(address)
	if err != nil {
		return nil, err
	}
	prepare := config.DefaultQueryExecMode == pgx.QueryExecModeCacheStatement
	if prepare {
		config.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe
	}
	return sql.OpenDB(postgresConnector{stdlib.GetConnector(*config), prepare}), nil
}

type postgresConnector struct {
	driver.Connector
	prepare bool
}

// Connect implements driver.Connector.
func (c postgresConnector) Connect(ctx context.Context) (driver.Conn, error) {
	opened, err := c.Connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	conn := postgresConn{Conn: opened.(*stdlib.Conn)}
	if c.prepare {
		if conn.prepares, err = direct(ctx, conn.Conn.Conn()); err != nil {
			return nil, errors.Join(err, opened.Close())
		}
	}
	return conn, nil
}

// direct reports whether a connection has a server process to itself. A pooler has none to name when it greets a
// client, so it makes a number up.
func direct(ctx context.Context, conn *pgx.Conn) (bool, error) {
	var process int64
	err := conn.QueryRow(ctx, "SELECT pg_backend_pid()", pgx.QueryExecModeExec).Scan(&process)
	return process == int64(conn.PgConn().PID()), err
}

type postgresConn struct {
	*stdlib.Conn
	prepares bool
}

// withMode puts before the arguments how pgx is to run their statement.
func (c postgresConn) withMode(args []driver.NamedValue) []driver.NamedValue {
	if !c.prepares {
		return args
	}
	return append([]driver.NamedValue{{Value: pgx.QueryExecModeCacheStatement}}, args...)
}

// ExecContext implements driver.ExecerContext.
func (c postgresConn) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	return c.Conn.ExecContext(ctx, query, c.withMode(args))
}

// QueryContext implements driver.QueryerContext.
func (c postgresConn) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	return c.Conn.QueryContext(ctx, query, c.withMode(args))
}

// BeginTx implements driver.ConnBeginTx. It has the server end any transaction that stands idle, a migration's too. A
// worker that is paused inside one must not keep its locks from the worker that takes over.
func (c postgresConn) BeginTx(ctx context.Context, options driver.TxOptions) (driver.Tx, error) {
	conn, begin := c.Conn.Conn(), "BEGIN"
	if conn.IsClosed() {
		return nil, driver.ErrBadConn
	}
	if level := sql.IsolationLevel(options.Isolation); level != sql.LevelDefault {
		begin += " ISOLATION LEVEL " + level.String()
	}
	if options.ReadOnly {
		begin += " READ ONLY"
	}
	tx, err := conn.BeginTx(ctx, pgx.TxOptions{BeginQuery: begin + "; SET LOCAL idle_in_transaction_session_timeout = '10s'"})
	if err != nil {
		return nil, err
	}
	return postgresTx{ctx, tx}, nil
}

type postgresTx struct {
	ctx context.Context
	tx  pgx.Tx
}

// Commit implements driver.Tx.
func (t postgresTx) Commit() error { return t.tx.Commit(t.ctx) }

// Rollback implements driver.Tx.
func (t postgresTx) Rollback() error { return t.tx.Rollback(t.ctx) }
