package access

import (
	"fmt"
	"slices"
	"strings"

	"github.com/taplake/taplake/pipeline/data/row"
	"github.com/taplake/taplake/pipeline/runtime/scope"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
	"github.com/taplake/taplake/sinks/sql"
	"github.com/taplake/taplake/sinks/tables"
)

// opens is the condition on a table whose rows open one by one. Trino takes half as long for it as for a pair with IN.
// The names are such as no column has, so the key's stands for the table's own.
func (c *condition) opens(key row.Field) string {
	return fmt.Sprintf("EXISTS (SELECT 1 FROM (%s) AS _parable_open(_parable_open_key, _parable_open_version) WHERE _parable_open_key = %s AND _parable_open_version = %s)",
		c.openVersions(c.keyAs(key.Kind)), sql.Identifier(key.Name), tableplan.LoadedAtColumn)
}

// openVersions selects the key and version of each open row. The version comes from the very row that
// holds the grant or names the parent, so a newer version never opens by an older one's access, even
// where an engine reads the tables at different moments.
func (c *condition) openVersions(key string) string {
	ofTap := "tap = " + sql.Literal(c.tap.Name)
	parts := []string{fmt.Sprintf("SELECT %s, version FROM (%s) AS listed", key, c.listed(ofTap))}
	given, ungated := ofTap+" AND resource_version IS NULL", ""
	if c.tap.Narrows() {
		parts = append(parts, fmt.Sprintf("SELECT %s, version FROM (%s) AS gated", key, c.gated(ofTap, given)))
		ungated = " AND access_from <> " + sql.Literal(tables.Narrowed)
	}
	if !c.tap.Granted {
		return strings.Join(parts, " UNION ALL ")
	}
	resources := func(join, where string) string {
		return fmt.Sprintf("SELECT %s, version %s AND %s AND active AND %s", key, c.from(tables.Resources, join), ofTap, where)
	}
	parts = append(parts, resources("", c.among("resource_id", fmt.Sprintf("SELECT %s %s AND %s AND %s",
		ifUnexpired("resource_id"), c.from(tables.Grants, ""), given, c.among("opens_to", c.subjects())))+ungated))
	if slices.ContainsFunc(c.tap.Fields.All(tableplan.AccessParent), func(f tableplan.AccessField) bool { return f.UnlessOwnGrants }) {
		parts = append(parts, resources(" CROSS JOIN UNNEST(falls_back_on) AS fallback(named)", fmt.Sprintf(
			"%s AND resource_id NOT IN (SELECT resource_id %s AND %s)", c.opensParent("named"), c.from(tables.Grants, ""), given)))
	}
	return strings.Join(parts, " UNION ALL ")
}

// listed selects the resource_id and version of the rows in the lists of the reader's subjects, and of the parents that those open.
func (c *condition) listed(ofTap string) string {
	return fmt.Sprintf("SELECT replace(replace(substr(entry, strpos(entry, ':') + 1), '%%2C', ','), '%%25', '%%') AS resource_id, %s AS version "+
		"FROM (SELECT since, %s AS entries %s AND %s AND %s) AS parts CROSS JOIN UNNEST(split(entries, ',')) AS part(entry)",
		fmt.Sprintf(c.micros, "since + CAST(split_part(entry, ':', 1) AS BIGINT)"), ifUnexpired("entries"), c.from(tables.Openings, ""), ofTap, c.among("opens_to", c.lists()))
}

// lists selects the names of the reader's lists: their subjects, and the parents that those open.
func (c *condition) lists() string {
	switch {
	case len(c.tap.Fields.All(tableplan.AccessParent)) == 0:
		return c.subjects()
	case c.tap.UnderNarrowing():
		return c.narrowedLists()
	}
	return "SELECT list FROM " + c.reached(c.parentGrants(), c.ancestors("")) + bothLists
}

// bothLists makes the subject and the parent of each row of reached into names of lists.
var bothLists = " CROSS JOIN UNNEST(ARRAY[subject, " + sql.Literal(tables.ParentMark) + " || parent]) AS lists(list)"

// opensParent is the condition that the reader opens the parent in a column.
func (c *condition) opensParent(column string) string {
	if c.tap.UnderNarrowing() {
		return fmt.Sprintf("%s || %s IN (%s)", sql.Literal(tables.ParentMark), column, c.narrowedLists())
	}
	return fmt.Sprintf("%s IN (SELECT parent FROM %s)", column, c.reached(c.parentGrants(), c.ancestors("")))
}

// reached is a join with each subject of the reader, and beside it each parent that the subject opens, or null.
// One pass gives both, since Trino would plan and read the reader's subjects again wherever they are named.
func (c *condition) reached(grants, ancestors string) string {
	return fmt.Sprintf("(%s) AS subjects LEFT JOIN (%s) AS granted ON granted.opens_to = subject "+
		"LEFT JOIN (%s) AS below ON below.tap = granted.tap AND below.resource_id = %s", c.subjects(), grants, ancestors, ifUnexpired("granted.resource_id"))
}

// ancestors selects the rows whose grants each parent passes on, with some more columns.
func (c *condition) ancestors(more string) string {
	return fmt.Sprintf("SELECT tap, resource_id, parent%s %s", more, c.from(tables.Ancestors, ""))
}

// parentGrants selects the grants on rows that are parents, expired ones too.
func (c *condition) parentGrants() string {
	grants := fmt.Sprintf("SELECT opens_to, tap, resource_id, expires_at %s", c.from(tables.ParentGrants, ""))
	if granted := c.tapsWhere(func(t *scope.Tap) bool { return t.Parent && t.Granted }); granted != "" {
		grants += fmt.Sprintf(" UNION ALL SELECT opens_to, tap, resource_id, expires_at %s AND resource_version IS NULL AND tap IN (%s)",
			c.from(tables.Grants, ""), granted)
	}
	return grants
}

// tapsWhere lists some of the connection's taps, for IN.
func (c *condition) tapsWhere(picks func(*scope.Tap) bool) string {
	var names []string
	for _, t := range c.connection.Taps {
		if picks(t) {
			names = append(names, sql.Literal(t.Name))
		}
	}
	return strings.Join(names, ", ")
}
