//go:build !cgo

package duckdb

import (
	"context"

	"github.com/taplake/taplake/sinks/objects"
	"github.com/taplake/taplake/sinks/sql"
	"github.com/taplake/taplake/sinks/sql/result"
)

// Engine refuses every query, since DuckDB needs cgo.
type Engine struct{}

// New makes an Engine.
func New(objects.Store) *Engine { return &Engine{} }

// Run says why it cannot.
func (*Engine) Run(context.Context, sql.Query, result.Writer) error {
	return sql.Refuse("this taplake was built without cgo, so it has no DuckDB; " +
		"use `taplake query --trino URL`, or build it with CGO_ENABLED=1")
}
