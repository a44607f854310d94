package rules

import (
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v5"

	"github.com/taplake/taplake/stages/check/checker/tape"
)

// addRare adds the keywords that are left to the library.
func (n *node) addRare(s *jsonschema.Schema) {
	if s.PropertyNames != nil {
		n.add(1<<tape.Object, fault("propertyNames", "has a field whose name is not allowed"), func(c *Validator, v tape.Value) bool {
			for member := range c.t.Children(v) {
				if s.PropertyNames.Validate(string(c.t.Name(member))) != nil {
					return false
				}
			}
			return true
		})
	}
	if s.UnevaluatedProperties != nil {
		f, parts := fault("unevaluatedProperties", "has a field that the schema does not allow"), gather(nil, schemas{s}, conjuncts)
		n.add(1<<tape.Object, f, func(c *Validator, v tape.Value) bool { return c.allNamed(parts, v) || c.keeps(s, f.Keyword, v) })
	}
	if s.UnevaluatedItems != nil {
		f := fault("unevaluatedItems", "has an element that the schema does not allow")
		n.add(1<<tape.Array, f, func(c *Validator, v tape.Value) bool { return c.keeps(s, f.Keyword, v) })
	}
}

// allNamed reports whether every member is among the properties of parts, so that none is unevaluated.
func (c *Validator) allNamed(parts schemas, object tape.Value) bool {
	for member := range c.t.Children(object) {
		if !slices.ContainsFunc(parts, func(s *jsonschema.Schema) bool { return s.Properties[string(c.t.Name(member))] != nil }) {
			return false
		}
	}
	return true
}

// keeps reports whether the library has nothing against v under one keyword of s.
func (c *Validator) keeps(s *jsonschema.Schema, keyword string, v tape.Value) bool {
	holds := func(nulls bool) bool {
		var invalid *jsonschema.ValidationError
		return !errors.As(s.Validate(c.decode(v, nulls)), &invalid) || !slices.ContainsFunc(invalid.Causes,
			func(e *jsonschema.ValidationError) bool { return strings.HasPrefix(e.KeywordLocation, "/"+keyword) })
	}
	return holds(true) || !c.strict && holds(false)
}

// decode is v as the library takes it, with or without the members that are null.
func (c *Validator) decode(v tape.Value, nulls bool) any {
	switch c.t.Kind(v) {
	case tape.Boolean:
		return c.t.Text(v)[0] == 't'
	case tape.Integer, tape.Number:
		n := c.t.Number(v)
		return bounded(string(n.AppendCanonical(nil)))
	case tape.String:
		return string(c.t.Text(v))
	case tape.Array:
		elements := []any{}
		for element := range c.t.Children(v) {
			elements = append(elements, c.decode(element, nulls))
		}
		return elements
	case tape.Object:
		members := map[string]any{}
		for member := range c.t.Children(v) {
			if nulls || c.t.Kind(member) != tape.Null {
				members[string(c.t.Name(member))] = c.decode(member, nulls)
			}
		}
		return members
	}
	return nil
}

// bounded cuts a canonical number down to what the library can take: it spells every number out,
// and panics on 1e9999999. What is cut is far beyond any double.
func bounded(canonical string) json.Number {
	const most = 1000
	digits, exponent, _ := strings.Cut(canonical, "e")
	power, _ := strconv.Atoi(exponent)
	if extra := len(digits) - most; extra > 0 {
		digits, power = digits[:most], power+extra
	}
	return json.Number(digits + "e" + strconv.Itoa(max(-2*most, min(power, most))))
}
