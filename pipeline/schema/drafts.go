package schema

import (
	"strings"

	"github.com/taplake/taplake/pipeline/document"
)

// The drafts, in their order.
const (
	draft4    = 4
	draft6    = 6
	draft7    = 7
	draft2019 = 2019
	draft2020 = 2020
)

var draftNames = map[string]int{
	"draft-04": draft4, "draft-06": draft6, "draft-07": draft7, "draft/2019-09": draft2019, "draft/2020-12": draft2020,
}

// firstDraft has the keywords that mean nothing in an earlier draft. It leaves out const, which
// draft 4 schemas use as if they had it.
var firstDraft = map[string]int{
	"contains": draft6, "propertyNames": draft6, "if": draft7, "then": draft7, "else": draft7,
	"dependentRequired": draft2019, "dependentSchemas": draft2019, "minContains": draft2019, "maxContains": draft2019,
	"unevaluatedProperties": draft2019, "unevaluatedItems": draft2019, "$recursiveRef": draft2019,
	"prefixItems": draft2020, "$dynamicRef": draft2020,
}

// draftOf is the draft that the nearest $schema around v names, else that of the tap's schema, else the latest.
func (r *resolver) draftOf(v *document.Value) int {
	for _, start := range []*document.Value{v, r.source.Root} {
		for ; start != nil; start = start.Parent() {
			for name, draft := range draftNames {
				if strings.Contains(start.Get("$schema").Str(), "json-schema.org/"+name) {
					return draft
				}
			}
		}
	}
	return draft2020
}

// keyword reads one keyword, and respells those that 2020-12 spells differently.
func (r *reader) keyword(n *node, m document.Member) {
	v := n.source
	switch m.Key {
	case "items":
		if m.Value.Kind == document.Array && v.Get("prefixItems") == nil {
			m.Key = "prefixItems"
		}
	case "additionalItems":
		if !v.Get("items").Is(document.Array) {
			return
		}
		m.Key = "items"
	case "minimum", "maximum":
		if exclusive := "exclusiveM" + m.Key[1:]; v.Get(exclusive).True() {
			m.Key = exclusive
		}
	case "exclusiveMinimum", "exclusiveMaximum":
		if m.Value.Kind == document.Bool {
			return
		}
	case "dependencies", "dependentRequired":
		r.dependencies(n, m.Value)
		return
	case "additionalProperties", "unevaluatedProperties":
		if skipsPattern(v.Get("patternProperties")) {
			return // it would refuse the names that the skipped pattern allows
		}
	}
	if applicators[m.Key].arity == 0 {
		r.rule(n, m)
	} else {
		r.subschemas(n, m)
	}
}

func (r *reader) dependencies(n *node, v *document.Value) {
	if !r.expect(v, document.Object) {
		return
	}
	for _, m := range v.Members {
		if m.Value.Kind != document.Array {
			n.subs = append(n.subs, sub{"dependentSchemas", m.Key, r.node(m.Value)})
			continue
		}
		if n.rules.Get("dependentRequired") == nil {
			n.rules.Set("dependentRequired", newObject())
		}
		n.rules.Get("dependentRequired").Set(m.Key, r.names(m.Value))
	}
}

func (r *reader) subschemas(n *node, m document.Member) {
	switch arity := applicators[m.Key].arity; {
	case arity == single:
		n.subs = append(n.subs, sub{keyword: m.Key, node: r.node(m.Value)})
	case arity == listed && r.expect(m.Value, document.Array):
		for _, item := range m.Value.Items {
			n.subs = append(n.subs, sub{keyword: m.Key, node: r.node(item)})
		}
	case arity == named && r.expect(m.Value, document.Object):
		for _, entry := range m.Value.Members {
			name, ok := entry.Key, true
			if m.Key == "patternProperties" {
				name, ok = r.pattern(name, entry.Value)
			}
			if ok {
				n.subs = append(n.subs, sub{m.Key, name, r.node(entry.Value)})
			}
		}
	}
}
