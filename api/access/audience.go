package access

import (
	"fmt"
	"slices"

	"github.com/taplake/taplake/pipeline/runtime/scope"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
	"github.com/taplake/taplake/sinks/sql"
	"github.com/taplake/taplake/stages/derive/facts"
)

// NoAudience says why no reader can ever open a row of a tap, and is empty if some reader could.
// It goes by declarations alone, so it tells a reader nothing of the rows.
func NoAudience(c *scope.Connection, t *scope.Tap) string {
	var cause string
	switch declared := &t.Plan.Access; {
	case declared.Model == tableplan.NotModeled:
		cause = "its plugin's visibilityModel is not_modeled"
	case declared.Anchored || declared.Audience == tableplan.Unrestricted:
		return ""
	case !declared.OneAudience():
		cause = "it has neither access annotations nor an access.defaultAudience"
	case !c.Declares(facts.User) && !slices.Contains(audienceOf(t), facts.Anyone):
		cause = fmt.Sprintf("it is for users of %s, and no tap lists those with x-accessPrincipal", c.Name)
	default:
		return ""
	}
	return fmt.Sprintf("%s.%s has no audience, so no reader sees its rows: %s", c.Name, t.Name, cause)
}

// closedToReaders is the filter of a table that only operators read.
func closedToReaders(schema, table string) sql.Filter {
	return sql.Filter{Notice: fmt.Sprintf("%s.%s is for operators, so no reader sees its rows", schema, table)}
}
