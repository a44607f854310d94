package access

import (
	"fmt"
	"slices"
	"strings"

	"github.com/taplake/taplake/pipeline/data/row"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
	"github.com/taplake/taplake/sinks/sql"
	"github.com/taplake/taplake/sinks/tables"
)

// A row of identity.accounts or identity.people is put together from rows of several taps, and a reader may be able to
// open only some of those. So it is not enough to filter the two tables. Each value that came from a tap is made again,
// from the rows of identity.account_rows whose own row passes its tap's filter at the time of the query.

// ofIdentity is the filter of a table in the schema identity. A lasting copy shows none of them, as it would outlast the setting.
func (p Policy) ofIdentity(table string) sql.Filter {
	switch {
	case table != tables.Accounts.Name && table != tables.People.Name:
		return closedToReaders(tables.Accounts.Schema, table)
	case !p.workspace.Identity.ForReaders:
		return sql.Filter{Notice: "readers see no rows of identity.accounts and identity.people until `taplake workspace set --reader-identity on`"}
	case p.lasting || !hasDerived(p.workspace):
		return sql.Filter{}
	}
	rows, reads := p.openAccountRows()
	if rows == "" {
		return sql.Filter{}
	}
	const byRow = "tap, source_key"
	if table == tables.Accounts.Name {
		return remade(tables.Accounts, rows, reads, map[string]string{
			"email": fmt.Sprintf("coalesce(%s, %s)", first("email", byRow), first("ignored_email", byRow)),
			"name":  first("name", byRow), "photo_url": first("photo_url", byRow),
		})
	}
	const byAge = "first_seen_at, connection, account_id, " + byRow
	accounts := sql.Name{Catalog: sql.Providers, Schema: tables.Accounts.Schema, Table: tables.Accounts.Name}
	rows += fmt.Sprintf(" JOIN (SELECT connection, account_id, person_id, first_seen_at FROM %s) AS owned USING (connection, account_id)", p.spell(accounts))
	return remade(tables.People, rows, append(reads, accounts), map[string]string{
		"email": first("email", byAge), "name": first("name", byAge), "photo_url": first("photo_url", byAge),
		"account_count": "count(DISTINCT connection || '.' || account_id)",
	})
}

// spell names a table in a condition.
func (p Policy) spell(name sql.Name) string {
	return sql.Identifier(name.Schema) + "." + sql.Identifier(name.Table+p.alias)
}

// openAccountRows is a relation with the rows of identity.account_rows that the reader can open. It is empty if there can be none.
func (p Policy) openAccountRows() (relation string, reads []sql.Name) {
	var parts []string
	for _, connection := range p.workspace.Connections {
		for _, t := range connection.Taps {
			if t.Plan.Identity == nil {
				continue
			}
			main := t.Plan.Main()
			name := sql.Name{Catalog: sql.Providers, Schema: connection.Name, Table: main.Name}
			filter := p.Filter(name)
			if filter.Condition == "" {
				continue
			}
			c, fields := &condition{Policy: p, connection: connection, tap: t}, main.Fields()
			key := fields[row.Index(fields, main.MergeKey[0])]
			join := fmt.Sprintf(" JOIN (SELECT %s, %s FROM %s WHERE %s) AS opened(_parable_key, _parable_version) ON _parable_key = %s",
				sql.Identifier(key.Name), tableplan.LoadedAtColumn, p.spell(name), filter.Condition, c.keyAs(key.Kind))
			if t.Plan.Access.Anchored { // what one version says must not show by the access of another
				join += " AND _parable_version = version"
			}
			parts = append(parts, fmt.Sprintf("SELECT connection, account_id, tap, source_key, email, ignored_email, name, photo_url %s AND tap = %s AND stamp = %s",
				c.from(tables.AccountRows, join), sql.Literal(t.Name), sql.Literal(t.Stamp)))
			reads = append(slices.Concat(reads, filter.Reads, c.reads), name)
		}
	}
	if parts == nil {
		return "", nil
	}
	return "(" + strings.Join(parts, " UNION ALL ") + ") AS seen", reads
}

// first aggregates a column to its first value that is not null.
func first(column, order string) string {
	return fmt.Sprintf("(array_agg(%s ORDER BY %s) FILTER (WHERE %[1]s IS NOT NULL))[1]", column, order)
}

// remade keeps the rows of a table whose key is in a relation, and gives some columns an aggregate over that key's rows there.
// The keys get names such as no column has, so that the plain ones stand for the table's own.
func remade(t *tables.Table, relation string, reads []sql.Name, aggregates map[string]string) sql.Filter {
	var inner, matches []string
	for _, column := range t.Key {
		inner, matches = append(inner, "_parable_"+column), append(matches, "_parable_"+column+" = "+column)
	}
	key, innerKey, match := strings.Join(t.Key, ", "), strings.Join(inner, ", "), strings.Join(matches, " AND ")
	filter := sql.Filter{
		Condition: fmt.Sprintf("EXISTS (SELECT 1 FROM (SELECT %s FROM %s) AS shown(%s) WHERE %s)", key, relation, innerKey, match),
		Reads:     reads, Masks: map[string]string{},
	}
	for column, aggregate := range aggregates {
		filter.Masks[column] = fmt.Sprintf("(SELECT max(_parable_value) FROM (SELECT %s, %s FROM %s GROUP BY %[1]s) AS shown(%[4]s, _parable_value) WHERE %s)",
			key, aggregate, relation, innerKey, match)
	}
	for _, f := range t.Fields {
		filter.Guards = append(filter.Guards, f.Name)
	}
	return filter
}
