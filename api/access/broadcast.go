package access

import (
	"fmt"
	"slices"

	"github.com/taplake/taplake/pipeline/data/row"
	"github.com/taplake/taplake/pipeline/runtime/scope"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
	"github.com/taplake/taplake/sinks/sql"
)

// Trino cannot tell how many rows an UNNEST gives. It therefore sends both sides of the joins above one through the network,
// which for a whole table and for all its lists takes several times as long as reading them. A filter can set no session
// property and Trino has no hints, so the conditions here are worded to make it expect few rows and broadcast those.
// A Trino that sees through the wording gives the same rows.

// Broadcasting is the same policy for Trino, faster for some taps. Every node must have room for all their keys.
func (p Policy) Broadcasting(small []*scope.Tap) Policy {
	p.small = small
	return p
}

func (c *condition) broadcasts() bool { return slices.Contains(c.small, c.tap) }

// among is the condition that a value is one of those that a query selects. It is not to be negated, as it may be false for null.
func (c *condition) among(value, query string) string {
	if !c.broadcasts() {
		return fmt.Sprintf("%s IN (%s)", value, query)
	}
	// The limit is never reached, but it gives Trino a number, of which it takes the comparison to leave next to none.
	// The coalesce keeps this a semi join: an inner join would come with a grouping, whose size is unknown again.
	return fmt.Sprintf("coalesce(%s IN (SELECT sought FROM (SELECT sought, row_number() OVER () AS nth FROM (%s LIMIT 1000000000000000) AS counted(sought)) AS few "+
		"WHERE nth - nth = 0), false)", value, query)
}

// keyBytes has the function that makes bytes of a key, for the types that nearly all keys have. It never fails, as it
// meets hidden rows too.
var keyBytes = map[row.Kind]string{row.String: "to_utf8", row.Long: "to_big_endian_64"}

// opensByBroadcast is opens with the test of the standing in it, where that takes Trino one stage less. The standing is
// still named first.
func (c *condition) opensByBroadcast(key row.Field) string {
	// A semi join compares one value, and is slow if that is a row. The seconds tell microseconds apart until the year 2242.
	both := func(column, version string) string {
		return fmt.Sprintf("%s(%s) || to_ieee754_64(to_unixtime(%s))", keyBytes[key.Kind], column, version)
	}
	open := fmt.Sprintf("SELECT %s FROM (%s) AS standing CROSS JOIN (%s) AS opened(open_key, open_version)",
		both("open_key", "open_version"), c.standing(), c.openVersions(c.keyAs(key.Kind)))
	return c.among(both(sql.Identifier(key.Name), tableplan.LoadedAtColumn), open)
}
