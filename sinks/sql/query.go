// Package sql says what a query over the lake is. Its subpackages run one, in DuckDB or in Trino,
// and print what it gives.
package sql

import (
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/taplake/taplake/sinks/sql/result"
)

// What SQL calls the two catalogs of a workspace.
const (
	Providers = "providers"
	Raw       = "raw"
)

// Engine runs queries.
type Engine interface {
	// Run writes the answer as a result.Sender does. A fault of the query itself is a *Refusal, and comes before any output.
	Run(ctx context.Context, q Query, out io.Writer) error
}

// Query is one statement, and all that it may read.
type Query struct {
	Text string
	// Tables come from one read of the catalog, so they show whole commits.
	Tables []Table
	// Policy, if set, gives the rows of each table that the query may see.
	Policy func(Name) Filter `json:"-"`
	// Bounds, if set, has the engine write a result.Excerpt in place of the whole answer.
	Bounds *result.Bounds
}

// Name is the full name of a table.
type Name struct{ Catalog, Schema, Table string }

func (n Name) String() string {
	return Identifier(n.Catalog) + "." + Identifier(n.Schema) + "." + Identifier(n.Table)
}

// Table is an Iceberg table as of one commit.
type Table struct {
	Name
	Metadata string // the location of its metadata file
}

// Filter picks rows of a table. Its zero value picks none.
type Filter struct {
	// Condition is a boolean expression over the table's columns.
	Condition string
	// Reads lists the tables that Condition names. It sees them unfiltered.
	Reads []Name
	// Guards lists the columns whose values in hidden rows must not reach the query's own conditions.
	Guards []string
	// Denied lists columns that the query may not read, for an engine that could learn of them.
	Denied []string
	// Masks has, by column, an expression that the query gets in its place. Each is written like Condition.
	Masks map[string]string
	// Notice, if set, tells whoever names the table why it shows no rows.
	Notice string
}

// EveryRow is the filter that hides nothing.
var EveryRow = Filter{Condition: "true"}

// Refusal is a query that cannot run as it is written.
type Refusal struct{ Message string }

func (r *Refusal) Error() string { return r.Message }

// Refuse makes a *Refusal.
func Refuse(format string, args ...any) error { return &Refusal{fmt.Sprintf(format, args...)} }

// Identifier quotes a name, for DuckDB and Trino alike.
func Identifier(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }

// Literal quotes text, for DuckDB and Trino alike.
func Literal(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }
