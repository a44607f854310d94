// Package access enforces what derive has worked out: as SQL conditions for DuckDB and Trino, and as
// direct checks of single rows. It only reads, so it works while derive is stopped, and then opens no
// row version that derive has not seen.
package access

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/taplake/taplake/pipeline/data/row"
	"github.com/taplake/taplake/pipeline/runtime/scope"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
	"github.com/taplake/taplake/sinks/iceberg"
	"github.com/taplake/taplake/sinks/sql"
	"github.com/taplake/taplake/sinks/tables"
	"github.com/taplake/taplake/stages/derive/facts"
	"github.com/taplake/taplake/stages/publish/catalog"
)

// catalogSchema describes tables and holds none of their rows, so every reader sees it.
const catalogSchema = "catalog"

// Policy gives the rows of each table that a reader may see.
type Policy struct {
	workspace *scope.Workspace
	reader    string // an SQL expression for their email
	// instant turns the text of a timestamp key into a value.
	instant string
	// micros turns the Unix microseconds in its %s into a timestamp.
	micros string
	alias  string
	// now is when the conditions run. It is zero where they are kept and run later, and so must test the taps' standings themselves.
	now time.Time
	// lasting says that they may be kept for good, and so must not count on any tap's staying open to all.
	lasting bool
	// small has the taps of Broadcasting.
	small []*scope.Tap
}

// PolicyFor is the policy for one reader in DuckDB. The email is as facts.Email gives it.
func PolicyFor(w *scope.Workspace, email string) Policy {
	return Policy{workspace: w, reader: sql.Literal(email), instant: "TRY_CAST(resource_id AS TIMESTAMPTZ)", micros: "make_timestamptz(%s)", now: time.Now()}
}

// TrinoPolicy is the policy for whoever runs the query in Trino.
func TrinoPolicy(w *scope.Workspace) Policy {
	return Policy{workspace: w, reader: "lower(normalize(trim(current_user)))",
		micros:  "CAST(from_unixtime_nanos(1000 * (%s)) AS TIMESTAMP(6) WITH TIME ZONE)",
		instant: "TRY(CAST(from_iso8601_timestamp_nanos(resource_id) AS TIMESTAMP(6) WITH TIME ZONE))"}
}

// Lasting is the same policy for a copy that nobody keeps current. It closes a tap whose audience or annotations change.
func (p Policy) Lasting() Policy {
	p.lasting = true
	return p
}

// Aliased is the same policy, with a suffix after the name of every table that its conditions read.
func (p Policy) Aliased(suffix string) Policy {
	p.alias = suffix
	return p
}

// Tables lists the tables of providers, as of the same moment as the policy.
func (p Policy) Tables() (all []sql.Table) {
	for name, metadata := range p.workspace.Metadata {
		all = append(all, sql.Table{Name: sql.Name{Catalog: sql.Providers, Schema: name.Namespace, Table: name.Name}, Metadata: metadata})
	}
	slices.SortFunc(all, func(a, b sql.Table) int {
		return cmp.Or(cmp.Compare(a.Schema, b.Schema), cmp.Compare(a.Table, b.Table))
	})
	return all
}

// Filter picks the rows of a table that the reader can open. Child rows go with their root row, and a
// history table or another of no tap shows nothing.
func (p Policy) Filter(name sql.Name) sql.Filter {
	if name.Schema == catalogSchema {
		return p.ofCatalog(name.Table)
	}
	if name.Schema == tables.Accounts.Schema {
		return p.ofIdentity(name.Table)
	}
	if c := p.workspace.Connection(name.Schema); c != nil && name.Catalog == sql.Providers {
		for _, t := range c.Taps {
			if table := t.Plan.Table(name.Table); table != nil {
				filter := (&condition{Policy: p, connection: c, tap: t}).of(table)
				filter.Notice = NoAudience(c, t)
				return filter
			}
		}
	}
	return closedToReaders(name.Schema, name.Table)
}

// ofCatalog hides only how many rows each history table has.
func (p Policy) ofCatalog(table string) sql.Filter {
	if table != catalog.Tables.Name || !p.lasting && !slices.ContainsFunc(p.workspace.Taps(), func(t *scope.Tap) bool { return t.Plan.History != "" }) {
		return sql.EveryRow
	}
	return sql.Filter{Condition: "history_of IS NULL", Guards: []string{"row_count"}}
}

// visibility is how a tap's rows open.
type visibility int

const (
	toNobody visibility = iota
	toEveryReader
	toSubjects // source_users, those of access.openTo, or both
	rowByRow
)

func hasDerived(w *scope.Workspace) bool {
	return !slices.ContainsFunc(tables.All, func(table *tables.Table) bool { return w.Metadata[table.In(w.Name)] == "" })
}

func visibilityOf(w *scope.Workspace, c *scope.Connection, t *scope.Tap) visibility {
	derived := c.Stamp != "" && hasDerived(w)
	switch declared := t.Plan.Access; {
	case declared.Audience == tableplan.Unrestricted:
		return toEveryReader
	case declared.OneAudience() && derived:
		return toSubjects
	case declared.Anchored && t.Resource() && derived:
		return rowByRow
	}
	return toNobody
}

// audienceOf lists the subjects who open every row of a tap, unless all readers do.
func audienceOf(t *scope.Tap) []string {
	subjects := facts.OpenTo(&t.Plan.Access)
	if t.Plan.Access.Audience == tableplan.SourceUsers {
		return append([]string{facts.SourceUsers}, subjects...)
	}
	return subjects
}

// condition builds the SQL for one tap. It has only the parts that the tap's annotations can need.
type condition struct {
	Policy
	connection *scope.Connection
	tap        *scope.Tap
	reads      []sql.Name
}

func (c *condition) of(table *tableplan.Table) sql.Filter {
	visible := visibilityOf(c.workspace, c.connection, c.tap)
	if visible == toEveryReader && !gated(c.tap) && !c.lasting {
		return sql.EveryRow
	}
	if visible == toNobody || !hasDerived(c.workspace) || !c.now.IsZero() && !valid(c.tap, c.now) {
		return sql.Filter{}
	}
	fields := table.Fields()
	key := fields[row.Index(fields, table.MergeKey[0])]
	byBroadcast := visible == rowByRow && c.broadcasts() && keyBytes[key.Kind] != ""
	var all []string
	if c.now.IsZero() {
		if all = append(all, c.inFolder(table)); !byBroadcast {
			all = append(all, "EXISTS ("+c.standing()+")")
		}
	}
	if visible == toSubjects {
		all = append(all, c.holdsAny(audienceOf(c.tap)))
	}
	switch {
	case byBroadcast:
		all = append(all, c.opensByBroadcast(key))
	case visible == rowByRow:
		all = append(all, c.opens(key))
	case c.now.IsZero() || c.tap.Standing.Withheld > 0:
		all = append(all, fmt.Sprintf("%s NOT IN (SELECT %s %s AND tap = %s)",
			sql.Identifier(key.Name), c.keyAs(key.Kind), c.from(tables.WithheldRows, ""), sql.Literal(c.tap.Name)))
	}
	filter := sql.Filter{Condition: strings.Join(all, " AND "), Reads: c.reads}
	for _, column := range table.Columns {
		if column.Name != tableplan.EventDateColumn { // a condition on it must still pick the files to read
			filter.Guards = append(filter.Guards, column.Name)
		}
	}
	return filter
}

// standing selects a row if the tap is valid, for Trino. It must be named before the other tables, so that none is read earlier.
func (c *condition) standing() string {
	return fmt.Sprintf("SELECT 1 %s AND tap = %s AND stamp = %s AND (valid_until IS NULL OR valid_until > current_timestamp)",
		c.from(tables.Taps, ""), sql.Literal(c.tap.Name), sql.Literal(c.tap.Stamp))
}

// inFolder is there because Trino's rules may be older than a swap, after which the table's name stands for files in another
// folder. It is a range, which Trino tests once for each file and which leaves its estimates whole. A 0 comes right after a slash.
func (c *condition) inFolder(table *tableplan.Table) string {
	folder := iceberg.FolderOf(c.workspace.Metadata[c.tap.Table(table.Name)])
	return fmt.Sprintf(`"$path" >= %s AND "$path" < %s`, sql.Literal(folder), sql.Literal(strings.TrimSuffix(folder, "/")+"0"))
}

// unexpired holds for a row of grants or readers that still counts.
const unexpired = "(expires_at IS NULL OR expires_at > current_timestamp)"

// ifUnexpired is a column, or null in a row that no longer counts. Trino compiles whatever has the time in it anew for each query,
// and runs new code slowly, so this is for the few rows that a filter or a join has left of a large table.
func ifUnexpired(column string) string {
	return fmt.Sprintf("CASE WHEN %s THEN %s END", unexpired, column)
}

func (c *condition) subjects() string {
	return fmt.Sprintf("SELECT subject %s AND stamp = %s AND email IN (%s, %s)",
		c.from(tables.Readers, " CROSS JOIN UNNEST("+ifUnexpired("subjects")+") AS held(subject)"),
		sql.Literal(c.connection.Stamp), c.reader, sql.Literal(tables.EveryReader))
}

// holdsAny is the condition that the reader stands for one of some subjects.
func (c *condition) holdsAny(subjects []string) string {
	literals := make([]string, len(subjects))
	for i, subject := range subjects {
		literals[i] = sql.Literal(subject)
	}
	if len(literals) == 1 {
		return literals[0] + " IN (" + c.subjects() + ")"
	}
	return fmt.Sprintf("EXISTS (%s AND subject IN (%s))", c.subjects(), strings.Join(literals, ", "))
}

// from starts to read the connection's rows of a derived table.
func (c *condition) from(t *tables.Table, join string) string {
	c.reads = append(c.reads, sql.Name{Catalog: sql.Providers, Schema: t.Schema, Table: t.Name})
	return fmt.Sprintf("FROM %s%s WHERE connection = %s", c.spell(c.reads[len(c.reads)-1]), join, sql.Literal(c.connection.Name))
}

var keyTypes = map[row.Kind]string{
	row.Long: "BIGINT", row.Double: "DOUBLE", row.Boolean: "BOOLEAN", row.Date: "DATE",
	row.Binary:  "VARBINARY",
	row.Decimal: fmt.Sprintf("DECIMAL(%d, %d)", row.DecimalPrecision, row.DecimalScale),
}

// keyAs is resource_id in the type of the tap's key.
func (c *condition) keyAs(kind row.Kind) string {
	if kind == row.Timestamp {
		return c.instant
	}
	if typ := keyTypes[kind]; typ != "" {
		return "TRY_CAST(resource_id AS " + typ + ")"
	}
	return "resource_id"
}
