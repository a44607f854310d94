package scan

import (
	"fmt"

	"github.com/apache/iceberg-go"

	"github.com/taplake/taplake/pipeline/row"
)

// Fields are the named columns of the current schema, or all of them if none is named.
// Iceberg has no type for JSON, so such a column is a String here.
func (t *Table) Fields(names ...string) ([]row.Field, error) {
	all, err := fieldsOf(t.Metadata.CurrentSchema().Fields())
	if err != nil || len(names) == 0 {
		return all, err
	}
	chosen := make([]row.Field, len(names))
	for i, name := range names {
		at := row.Index(all, name)
		if at < 0 {
			return nil, fmt.Errorf("the table at %s has no column %s", t.Metadata.Location(), name)
		}
		chosen[i] = all[at]
	}
	return chosen, nil
}

func fieldsOf(nested []iceberg.NestedField) (fields []row.Field, err error) {
	fields = make([]row.Field, len(nested))
	for i := range nested {
		if fields[i], err = fieldOf(nested[i]); err != nil {
			return nil, err
		}
	}
	return fields, nil
}

var primitives = map[string]row.Kind{
	"string": row.String, "long": row.Long, "double": row.Double, "boolean": row.Boolean, "date": row.Date,
	"timestamptz": row.Timestamp, "binary": row.Binary,
	iceberg.DecimalTypeOf(row.DecimalPrecision, row.DecimalScale).String(): row.Decimal,
}

func fieldOf(nested iceberg.NestedField) (f row.Field, err error) {
	f = row.Field{ID: nested.ID, Name: nested.Name, Doc: nested.Doc, Required: nested.Required}
	switch t := nested.Type.(type) {
	case *iceberg.StructType:
		f.Kind = row.Struct
		f.Fields, err = fieldsOf(t.FieldList)
	case *iceberg.ListType:
		f.Kind, f.Elem = row.List, new(row.Field)
		*f.Elem, err = fieldOf(t.ElementField())
	default:
		if f.Kind = primitives[t.String()]; f.Kind == 0 {
			err = fmt.Errorf("column %s has the type %s, which taplake does not write", f.Name, t)
		}
	}
	return f, err
}
