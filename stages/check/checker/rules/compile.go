package rules

import (
	"errors"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v5"

	"github.com/taplake/taplake/pipeline/limits"
	"github.com/taplake/taplake/pipeline/timetext"
	"github.com/taplake/taplake/stages/check/checker/tape"
)

// schemas is the schemas that all apply to one value.
type schemas = []*jsonschema.Schema

type compiler struct {
	nodes map[string]*node
	units func(*jsonschema.Schema) timetext.Unit
	err   error
}

// node compiles the conjunction of some schemas. The node may be unfinished, if the schema is recursive.
func (c *compiler) node(all ...*jsonschema.Schema) *node {
	key := keyOf(all)
	if n := c.nodes[key]; n != nil {
		return n
	}
	n := &node{}
	if c.nodes[key] = n; len(c.nodes) > limits.SchemaRules {
		return n
	}
	parts, unit := gather(nil, all, conjuncts), timetext.Unit(0)
	for _, s := range parts {
		unit = max(unit, c.units(s))
	}
	n.addTypes(parts, unit)
	n.addNull(all, parts)
	for _, s := range parts {
		c.addValues(n, s)
		n.addNumbers(s)
		n.addStrings(s, unit)
		c.addObjectChecks(n, s)
		c.addArrayChecks(n, s)
		c.addConditions(n, s)
		if unit == 0 { // the unions of an epoch field only spell out "number or text"
			c.addUnions(n, s)
		}
		n.addRare(s)
	}
	n.object, n.array = c.object(parts), c.array(parts)
	n.findFree()
	return n
}

func keyOf(all schemas) string {
	var locations []string
	for _, s := range all {
		locations = append(locations, s.Location)
	}
	slices.Sort(locations)
	return strings.Join(slices.Compact(locations), "\n")
}

// gather adds to found each schema of from and, through next, all that it leads to.
func gather(found, from schemas, next func(*jsonschema.Schema) schemas) schemas {
	for _, s := range from {
		if s != nil && !slices.Contains(found, s) {
			found = gather(append(found, s), next(s), next)
		}
	}
	return found
}

// conjuncts is the schemas that a value other than null must pass because it must pass s.
func conjuncts(s *jsonschema.Schema) schemas {
	all := append(schemas{s.Ref}, s.AllOf...)
	for _, union := range []schemas{s.AnyOf, s.OneOf} {
		if branches := withoutNull(union); len(branches) == 1 {
			all = append(all, branches...)
		}
	}
	return all
}

func withoutNull(union schemas) schemas { return slices.DeleteFunc(slices.Clone(union), onlyNull) }

func onlyNull(s *jsonschema.Schema) bool { return slices.Equal(s.Types, []string{"null"}) }

func (n *node) findFree() {
	for k := range tape.Kinds {
		inside := k == tape.Object && n.object != nil || k == tape.Array && n.array != nil
		if n.wrong[k] == nil && len(n.checks[k]) == 0 && !inside {
			n.free |= 1 << k
		}
	}
}

var (
	typeKinds = map[string]kinds{
		"boolean": 1 << tape.Boolean, "integer": 1 << tape.Integer, "number": numbers,
		"string": 1 << tape.String, "array": 1 << tape.Array, "object": 1 << tape.Object,
	}
	nothingAllowed = fault("not", "the schema allows no value here")
)

func (n *node) addTypes(parts schemas, unit timetext.Unit) {
	if unit != 0 {
		n.allowOnly([]string{"number", "string"})
		n.add(anyValue, epochFault, isTime(unit))
		return
	}
	for _, s := range parts {
		if s.Always != nil && !*s.Always {
			for k := tape.Boolean; k < tape.Kinds; k++ {
				n.wrong[k] = nothingAllowed
			}
		} else if len(s.Types) > 0 {
			n.allowOnly(s.Types)
		}
	}
}

func (n *node) allowOnly(types []string) {
	var allowed kinds
	for _, name := range types {
		allowed |= typeKinds[name]
	}
	for k := tape.Boolean; k < tape.Kinds; k++ {
		if allowed.has(k) || n.wrong[k] != nil {
			continue
		}
		f := fault("type", "expected %s, but got %s", strings.Join(types, " or "), k)
		if k == tape.Number && allowed.has(tape.Integer) {
			n.add(1<<k, f, isInteger)
		} else {
			n.wrong[k] = f
		}
	}
}

// addNull asks the library about null, once, so that no check ever has to.
func (n *node) addNull(all, parts schemas) {
	n.typedNull = slices.ContainsFunc(parts, func(s *jsonschema.Schema) bool { return slices.Contains(s.Types, "null") })
	nullBranch := slices.ContainsFunc(parts, func(s *jsonschema.Schema) bool { return slices.ContainsFunc(s.OneOf, onlyNull) })
	for _, s := range all {
		var invalid *jsonschema.ValidationError
		if n.wrong[tape.Null] != nil || !errors.As(s.Validate(nil), &invalid) {
			continue
		}
		// A oneOf with a null branch takes null, even if another branch does too.
		if keyword := firstKeyword(invalid); keyword != "oneOf" || !nullBranch {
			n.wrong[tape.Null] = fault(keyword, "must not be null")
		}
	}
}

// firstKeyword is the keyword of an error's first root cause.
func firstKeyword(e *jsonschema.ValidationError) string {
	for len(e.Causes) > 0 {
		e = e.Causes[0]
	}
	switch keyword := e.KeywordLocation[strings.LastIndexByte(e.KeywordLocation, '/')+1:]; keyword {
	case "type", "enum", "const", "oneOf":
		return keyword
	}
	return "not" // or the schema false, which means the same
}
