// Package database is the transport that reads a table or a query of PostgreSQL, MySQL or SQLite.
package database

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/taplake/taplake/stages/sync/feed"
)

// Read is a feed.Transport. It reads with one statement, and so from one state of the database.
func Read(ctx context.Context, call *feed.Call) (feed.Result, error) {
	d := dialectOf(call.Option.Database.Driver)
	query, args, err := d.statement(call)
	if err != nil {
		return feed.Result{}, feed.Unavailable{Cause: err}
	}
	db, err := d.open(call)
	if err != nil {
		return feed.Result{}, feed.Unavailable{Cause: err}
	}
	defer db.Close()
	call.Requests.Add(1)
	conn, err := db.Conn(ctx)
	if err != nil {
		return feed.Result{}, feed.Unavailable{Cause: fmt.Errorf("connect to the database: %w", err)}
	}
	defer conn.Close()
	return feed.Result{}, d.read(ctx, call, conn, query, args)
}

func (d dialect) read(ctx context.Context, call *feed.Call, conn *sql.Conn, query string, args []any) error {
	if d.confine != nil {
		if err := d.confine(conn); err != nil {
			return err
		}
	}
	tx, err := conn.BeginTx(ctx, &sql.TxOptions{ReadOnly: true})
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // nothing was written
	rows, err := tx.QueryContext(ctx, query, args...)
	if err != nil {
		return feed.Unavailable{Cause: fmt.Errorf("query the database: %w", err)}
	}
	defer rows.Close()
	encoder, err := newEncoder(rows, call.Plan, d.selectsJSON)
	for err == nil && rows.Next() {
		var record []byte
		if record, err = encoder.encode(rows); err == nil {
			err = call.Emit(record)
		}
	}
	return errors.Join(err, rows.Err())
}
