package access

import (
	"fmt"
	"maps"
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
	case declared.Audience == tableplan.Unrestricted:
		return ""
	case !declared.Anchored && !declared.OneAudience():
		cause = "no grants, owner, parent, visibility or access.defaultAudience says who opens them"
	case declared.Anchored && !slices.ContainsFunc(t.Needs, func(need *scope.Tap) bool { return (need == t || need.Parent) && opensItself(need) }):
		cause = "its rows only inherit, from taps that have none"
	case !c.Declares(facts.User) && !slices.ContainsFunc(t.Needs, reachesAnyone):
		cause = fmt.Sprintf("it is for users of %s, and no tap lists those with x-accessPrincipal", c.Name)
	default:
		return ""
	}
	return fmt.Sprintf("%s.%s has no audience, so no reader sees its rows: %s", c.Name, t.Name, cause)
}

// opensItself reports whether a tap's rows can open by anything but their parents.
func opensItself(t *scope.Tap) bool {
	declared := &t.Plan.Access
	own := []tableplan.AccessAnnotation{tableplan.AccessGrants, tableplan.AccessOwner, tableplan.AccessVisibility}
	return t.Granted || len(audienceOf(t)) > 0 || declared.Audience == tableplan.Unrestricted ||
		slices.ContainsFunc(declared.Arrays, func(a tableplan.AccessArray) bool { return a.Grants }) ||
		slices.ContainsFunc(t.Fields, func(f tableplan.AccessField) bool { return slices.Contains(own, f.Annotation) })
}

// reachesAnyone reports whether a tap can open a row to a reader who is no user.
func reachesAnyone(t *scope.Tap) bool {
	reached := append(audienceOf(t), string(t.Plan.Access.Audience))
	for _, f := range t.Fields {
		reached = slices.AppendSeq(append(reached, f.PrincipalKind), maps.Values(f.Map))
	}
	return slices.Contains(reached, facts.Anyone) || slices.Contains(reached, string(tableplan.Unrestricted))
}

// closedToReaders is the filter of a table that only operators read.
func closedToReaders(schema, table string) sql.Filter {
	return sql.Filter{Notice: fmt.Sprintf("%s.%s is for operators, so no reader sees its rows", schema, table)}
}
