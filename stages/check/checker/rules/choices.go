package rules

import (
	"github.com/santhosh-tekuri/jsonschema/v5"

	"github.com/taplake/taplake/stages/check/checker/tape"
)

// addUnions adds the unions that conjuncts did not merge.
func (c *compiler) addUnions(n *node, s *jsonschema.Schema) {
	if branches, ok := c.branches(s.AnyOf); ok {
		n.add(anyValue, fault("anyOf", "matches none of the alternatives"), func(c *Validator, v tape.Value) bool {
			return c.passing(branches, v, false, 1) == 1
		})
	}
	if branches, ok := c.branches(s.OneOf); ok {
		n.add(anyValue, fault("oneOf", "does not match exactly one of the alternatives"), func(c *Validator, v tape.Value) bool {
			count := c.passing(branches, v, false, 2)
			return count == 1 || count == 2 && c.passing(branches, v, true, 2) < 2
		})
	}
}

func (c *compiler) branches(union schemas) (nodes []*node, ok bool) {
	branches := withoutNull(union)
	if len(union) == 0 || len(branches) == 1 {
		return nil, false
	}
	for _, s := range branches {
		nodes = append(nodes, c.node(s))
	}
	return nodes, true
}

// passing counts the branches that v passes, up to enough.
func (c *Validator) passing(branches []*node, v tape.Value, strict bool, enough int) (count int) {
	for i := 0; i < len(branches) && count < enough; i++ {
		if c.passes(branches[i], v, strict) {
			count++
		}
	}
	return count
}

func (c *compiler) addConditions(n *node, s *jsonschema.Schema) {
	if s.Not != nil {
		rule := c.node(s.Not)
		n.add(anyValue, fault("not", "matches a schema that it must not match"), func(c *Validator, v tape.Value) bool {
			return !c.passes(rule, v, true)
		})
	}
	c.addOutcome(n, s.If, true, s.Then, fault("if", "matches if, but not then"))
	c.addOutcome(n, s.If, false, s.Else, fault("if", "matches neither if nor else"))
}

func (c *compiler) addOutcome(n *node, condition *jsonschema.Schema, when bool, outcome *jsonschema.Schema, f *Fault) {
	if outcome == nil {
		return
	}
	question, rule := c.node(condition), c.node(outcome)
	n.add(anyValue, f, func(c *Validator, v tape.Value) bool {
		return c.passes(question, v, true) != when || c.passes(rule, v, false)
	})
}
