package iceberg

import (
	ice "github.com/apache/iceberg-go"

	"github.com/taplake/taplake/pipeline/row"
)

func schemaOf(fields []row.Field) *ice.Schema { return ice.NewSchema(0, nestedFields(fields)...) }

func nestedFields(fields []row.Field) []ice.NestedField {
	nested := make([]ice.NestedField, len(fields))
	for i, f := range fields {
		nested[i] = ice.NestedField{ID: f.ID, Name: f.Name, Type: typeOf(f), Doc: f.Doc, Required: f.Required}
	}
	return nested
}

var primitives = map[row.Kind]ice.Type{
	row.String: ice.PrimitiveTypes.String, row.JSON: ice.PrimitiveTypes.String, row.Binary: ice.PrimitiveTypes.Binary,
	row.Long: ice.PrimitiveTypes.Int64, row.Double: ice.PrimitiveTypes.Float64, row.Boolean: ice.PrimitiveTypes.Bool,
	row.Date: ice.PrimitiveTypes.Date, row.Timestamp: ice.PrimitiveTypes.TimestampTz,
	row.Decimal: ice.DecimalTypeOf(row.DecimalPrecision, row.DecimalScale),
}

func typeOf(f row.Field) ice.Type {
	switch f.Kind {
	case row.Struct:
		return &ice.StructType{FieldList: nestedFields(f.Fields)}
	case row.List:
		return &ice.ListType{ElementID: f.Elem.ID, Element: typeOf(*f.Elem)}
	default:
		return primitives[f.Kind]
	}
}
