package schema

import (
	"math/big"

	"github.com/taplake/taplake/pipeline/document"
	"github.com/taplake/taplake/pipeline/row"
)

// typeSet is a set of JSON types, with whole numbers apart from the others.
type typeSet uint8

const (
	nulls typeSet = 1 << iota
	booleans
	integers
	fractions
	texts
	arrays
	objects

	numbers = integers | fractions
	anyType = objects<<1 - 1
)

var (
	typeNames = []string{"string", "integer", "number", "boolean", "object", "array", "null"}
	typeBits  = map[string]typeSet{
		"string": texts, "integer": integers, "number": numbers, "boolean": booleans, "object": objects, "array": arrays, "null": nulls,
	}
	plainKinds = map[typeSet]row.Kind{
		texts: row.String, integers: row.Long, fractions: row.Double, numbers: row.Double, booleans: row.Boolean,
		objects: row.Struct, arrays: row.List,
	}
)

func typeOfValue(v *document.Value) typeSet {
	if v.Kind == document.Number {
		if n, ok := new(big.Rat).SetString(v.Text); ok && n.IsInt() {
			return integers
		}
	}
	return [...]typeSet{
		document.Null: nulls, document.Bool: booleans, document.Number: fractions,
		document.String: texts, document.Array: arrays, document.Object: objects,
	}[v.Kind]
}

// types is what a value of the shape can be, apart from null. Listed values decide only where no type does.
func (s *shape) types() typeSet {
	if s.declared == anyType {
		return s.possible &^ nulls
	}
	return s.declared &^ nulls
}

// kind is the type of column that holds every value of the shape.
func (s *shape) kind() row.Kind {
	types := s.types()
	spelled := types != 0 && types&^(texts|numbers) == 0
	switch {
	case s.notes.Get("x-json").True():
		return row.JSON
	case s.format == "date-time" && (types == texts || spelled && s.notes.Get(temporalFormat).Is(document.String)):
		return row.Timestamp
	case s.format == "date" && types == texts:
		return row.Date
	case (s.format == "decimal" || s.format == "singer.decimal") && spelled:
		return row.Decimal
	case types == objects && len(s.properties) == 0, types == arrays && (s.items == nil || s.tuple), plainKinds[types] == 0:
		return row.JSON
	}
	return plainKinds[types]
}

const temporalFormat = "x-temporal-format"
