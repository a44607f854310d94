// Package rules validates a parsed record against a plan's JSON Schema, and says which values fail.
//
// The schema that jsonschema compiled is compiled once more, into nodes. A node has everything that
// applies to one value: $ref, allOf and the other branch of a nullable union are merged into it, so
// the usual record is validated by one walk of its tape. Only the rarest keywords go to the library.
//
// It departs from the draft in two ways, both towards accepting: a member that is not required may
// be null, and dates are read by timetext. Conditions (if, not, contains, and the tie-break of a
// oneOf) are evaluated without those departures, so whatever the draft accepts is accepted here.
// Formats are the library's, but for uri-template.
package rules

import (
	"encoding/json"
	"fmt"

	"github.com/santhosh-tekuri/jsonschema/v5"

	"github.com/taplake/taplake/pipeline/limits"
	"github.com/taplake/taplake/pipeline/schema"
	"github.com/taplake/taplake/stages/check/checker/tape"
)

// Rules is a compiled schema. Goroutines may share it.
type Rules struct {
	schema *jsonschema.Schema
	root   *node
}

// Compile compiles the schema of a plan, which is in draft 2020-12 and has no dynamic references.
func Compile(doc json.RawMessage) (*Rules, error) {
	root, err := schema.Compile(doc, libraryFormats)
	if err != nil {
		return nil, err
	}
	c := compiler{nodes: map[string]*node{}, units: epochUnits(doc)}
	r := &Rules{schema: root, root: c.node(root)}
	if len(c.nodes) > limits.SchemaRules {
		return nil, fmt.Errorf("its allOf and $ref combine into more than %d rules", limits.SchemaRules)
	}
	return r, c.err
}

// Fault is a rule that a value can break. Its message never holds any part of a record.
type Fault struct{ Keyword, Message string }

func fault(keyword, format string, args ...any) *Fault {
	return &Fault{keyword, fmt.Sprintf(format, args...)}
}

// Failure is one broken rule.
type Failure struct {
	*Fault
	// Value is what failed or, with Missing, the object that lacks a required member.
	Value tape.Value
	// Member is the member that made the object Value fail, if one alone did.
	Member tape.Value
	// Missing is the last step of the missing member's JSON Pointer.
	Missing string
}

// kinds is a set of tape.Kind.
type kinds uint8

const (
	numbers  kinds = 1<<tape.Integer | 1<<tape.Number
	anyValue kinds = 1<<tape.Kinds - 1
)

func (s kinds) has(k tape.Kind) bool { return s>>(k&7)&1 != 0 }

// node is all that applies to one value.
type node struct {
	// free is the kinds that pass with no look at the value.
	free kinds
	// wrong has the fault of each kind that cannot pass. It is all there is to say about null.
	wrong [tape.Kinds]*Fault
	// checks has, for each kind, the rules about the value as a whole.
	checks [tape.Kinds][]check
	// typedNull says that the type keyword names null, although another keyword may refuse it.
	typedNull bool
	object    *object
	array     *array
}

type check struct {
	fault *Fault
	holds test
}

type test func(c *Validator, v tape.Value) bool

func (n *node) add(to kinds, f *Fault, holds test) {
	for k := tape.Boolean; k < tape.Kinds; k++ {
		if to.has(k) {
			n.checks[k] = append(n.checks[k], check{f, holds})
		}
	}
}
