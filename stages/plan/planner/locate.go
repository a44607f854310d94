package planner

import (
	"slices"

	"github.com/taplake/taplake/pipeline/row"
	"github.com/taplake/taplake/pipeline/tableplan"
)

// locateAccess returns a copy of access whose sources are looked up in the tables of a plan.
func locateAccess(access tableplan.Access, plan *tableplan.Tap) tableplan.Access {
	access.Fields = locateFields(access.Fields, &tableplan.Column{Kind: row.Struct, Fields: plan.Main().Columns})
	access.Arrays = slices.Clone(access.Arrays)
	for i := range access.Arrays {
		array := &access.Arrays[i]
		var element *tableplan.Column
		array.Array, element = locateArray(plan, array.Source)
		array.Fields = locateFields(array.Fields, element)
	}
	return access
}

// locateArray also returns the array's element. For a child table that is a struct of its columns.
func locateArray(plan *tableplan.Tap, source []string) (tableplan.Array, *tableplan.Column) {
	array := tableplan.Array{Ref: tableplan.Ref{Source: source}}
	if table := plan.TableAt(source); table != nil {
		array.Table = table.Name
		return array, &tableplan.Column{Kind: row.Struct, Fields: table.Columns}
	}
	if ref, c := tableplan.Locate(plan.Main().Columns, source); ref.Kind == row.List && ref.Inside == nil {
		array.Ref = ref
		return array, c.Elem
	}
	return array, new(tableplan.Column)
}

func locateFields(fields tableplan.AccessFields, object *tableplan.Column) tableplan.AccessFields {
	fields = slices.Clone(fields)
	for i := range fields {
		f := &fields[i]
		ref, c := tableplan.Locate(object.Fields, f.Source)
		if len(f.Source) == 0 {
			ref.Kind, c = object.Kind, object
		}
		if f.Ref = (tableplan.Ref{Source: f.Source}); c != nil && ref.Inside == nil && readable(f.Annotation, c) {
			f.Ref = ref
		}
	}
	return fields
}

// readable reports whether a column has a type that an annotation can be read from.
func readable(a tableplan.AccessAnnotation, c *tableplan.Column) bool {
	switch {
	case a == tableplan.AccessDiscoverable:
		return c.Kind == row.Boolean
	case a == tableplan.AccessExpiresAt:
		return c.Kind == row.Timestamp
	case c.Kind == row.List:
		return c.Elem.Kind.Scalar() && slices.Contains(allowedOnLists, a)
	}
	return c.Kind.Scalar()
}
