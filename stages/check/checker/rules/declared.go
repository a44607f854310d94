package rules

import (
	"maps"
	"slices"

	"github.com/santhosh-tekuri/jsonschema/v5"
)

// Declared is what the schema declares about one place in a record, under any alternative or condition.
type Declared struct{ all schemas }

// Declared is what the schema declares about the record itself.
func (r *Rules) Declared() Declared { return declared(schemas{r.schema}) }

func declared(from schemas) Declared {
	return Declared{gather(nil, from, func(s *jsonschema.Schema) schemas {
		return slices.Concat(schemas{s.Ref, s.If, s.Then, s.Else}, s.AllOf, s.AnyOf, s.OneOf,
			slices.Collect(maps.Values(s.DependentSchemas)))
	})}
}

// Names has the name of each declared member, perhaps more than once.
func (d Declared) Names() (names []string) {
	for _, s := range d.all {
		names = slices.AppendSeq(names, maps.Keys(s.Properties))
	}
	return names
}

// Member is what is declared about a member.
func (d Declared) Member(name string) Declared {
	var from schemas
	for _, s := range d.all {
		from = append(from, s.Properties[name])
	}
	return declared(from)
}

// Element is what is declared about the elements of an array.
func (d Declared) Element() Declared {
	var from schemas
	for _, s := range d.all {
		from = append(append(from, s.Items2020), s.PrefixItems...)
	}
	return declared(from)
}
