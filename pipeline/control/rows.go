package control

import (
	"context"
	"crypto/rand"
	"database/sql"
	"encoding/hex"
	"errors"
	"fmt"
)

// NewID makes a random identifier of 16 hexadecimal digits.
func NewID() string {
	var b [8]byte
	_, _ = rand.Read(b[:]) // never fails
	return hex.EncodeToString(b[:])
}

// list runs a query and scans each row into the fields that targets picks from a new T.
func list[T any](ctx context.Context, s Store, targets func(*T) []any, query string, args ...any) (items []T, err error) {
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
func one[T any](ctx context.Context, s Store, what string, targets func(*T) []any, query string, args ...any) (T, error) {
	var item T
	err := s.call(func() error { return s.QueryRowContext(ctx, query, args...).Scan(targets(&item)...) })
	if errors.Is(err, sql.ErrNoRows) {
		err = fmt.Errorf("%s: %w", what, ErrNotFound)
	}
	return item, err
}

// itself is the targets of a query for one column.
func itself[T any](item *T) []any { return []any{item} }

func (s Store) exec(ctx context.Context, query string, args ...any) error {
	return s.execOr(ctx, nil, query, args...)
}

// execOr runs a statement, and returns none if it changed no row.
func (s Store) execOr(ctx context.Context, none error, query string, args ...any) error {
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
