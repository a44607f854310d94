package access

import (
	"fmt"

	"github.com/taplake/taplake/sinks/sql"
	"github.com/taplake/taplake/sinks/tables"
	"github.com/taplake/taplake/stages/derive/facts"
)

// narrowedLists is lists for a tap under narrowing. A parent opens if the reader has a grant on every row of one of its ways.
// Each of its ancestors counts as a way that needs only one.
func (c *condition) narrowedLists() string {
	grants := c.parentGrants()
	for _, t := range c.tap.Needs {
		for _, subject := range facts.OpenTo(&t.Plan.Access) {
			if t.Parent && t.Narrows() {
				grants += fmt.Sprintf(" UNION ALL SELECT %s, %s, '', NULL", sql.Literal(subject), sql.Literal(t.Name))
			}
		}
	}
	ways := fmt.Sprintf("%s UNION ALL SELECT tap, coalesce(resource_id, ''), parent, way, needs %s", c.ancestors(", 0 AS way, 1 AS needs"), c.from(tables.Ways, ""))
	return fmt.Sprintf("SELECT list FROM %s%s GROUP BY list, way, needs HAVING bool_or(list = subject) OR count(DISTINCT (below.tap, below.resource_id)) >= needs",
		c.reached(grants, ways), bothLists)
}

// gated selects the resource_id and version of the open rows among those of access.gates. The condition given picks the
// grants that other taps hold on them.
func (c *condition) gated(ofTap, given string) string {
	met := fmt.Sprintf("(SELECT resource_id, version, restricted, bool_or(gate = 0) AS own, count(DISTINCT nullif(gate, 0)) = gates AS passed "+
		"%s AND %s AND %s AND opens_to IN (%s) GROUP BY resource_id, version, restricted, gates) AS met", c.from(tables.Gates, ""), ofTap, unexpired, c.lists())
	if !c.tap.Granted {
		return fmt.Sprintf("SELECT resource_id, version FROM %s WHERE passed AND (own OR NOT restricted)", met)
	}
	return fmt.Sprintf("SELECT resource_id, version FROM %s LEFT JOIN (SELECT resource_id AS given_on, bool_or(%s AND opens_to IN (%s)) AS holds %s AND %s GROUP BY resource_id) "+
		"AS given ON given_on = resource_id WHERE CASE WHEN restricted OR given_on IS NOT NULL THEN passed AND (own OR holds) ELSE passed OR own END",
		met, unexpired, c.subjects(), c.from(tables.Grants, ""), given)
}
