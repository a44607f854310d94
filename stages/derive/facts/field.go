package facts

import (
	"encoding/json"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"github.com/taplake/taplake/pipeline/data/row"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
)

// field is an annotated field, with the way to its value.
type field struct {
	tableplan.AccessField
	pointer string     // from the row or the element
	places  []int      // of its column, then of a field in each struct on the way
	leaf    *row.Field // nil if no column holds it
	matches []string   // Values, as text
	onNull  bool       // Values has null
}

// locate finds an annotated field among the columns of a row or the fields of a struct.
func locate(a tableplan.AccessField, fields []row.Field) *field {
	f := &field{AccessField: a, pointer: tableplan.Pointer(a.Source)}
	for _, name := range a.Column {
		place := row.Index(fields, name)
		if place < 0 || !a.Stored() {
			f.leaf = nil
			break
		}
		f.places, f.leaf = append(f.places, place), &fields[place]
		fields = f.leaf.Fields
	}
	for _, value := range a.Values {
		if string(value) == "null" {
			f.onNull = true
		} else {
			f.matches = append(f.matches, jsonText(value))
		}
	}
	return f
}

func (f *field) isList() bool { return f.leaf != nil && f.leaf.Kind == row.List }

// jsonText spells a JSON scalar as row.AppendKey spells the same value in a column.
func jsonText(value []byte) (text string) {
	if json.Unmarshal(value, &text) == nil {
		return text
	}
	text = string(value)
	number, err := strconv.ParseFloat(text, 64)
	if _, whole := new(big.Int).SetString(text, 10); whole || err != nil {
		return text
	}
	return strconv.FormatFloat(number, 'f', -1, 64)
}

// object is a row, or an element of one of its arrays.
type object struct {
	fields []row.Field
	values [][]byte // of fields
	// failures has the pointers of what failed the check, from the record's root, and at is the object's own.
	failures []string
	at       string
}

var null = []byte{row.Null}

func (o *object) split(data []byte, fields []row.Field) {
	o.fields, o.values = fields, o.values[:0]
	for i := range fields {
		var value []byte
		value, data = row.Cut(data, &fields[i])
		o.values = append(o.values, value)
	}
}

// value finds a field's value, and says whether it is null for having failed the check.
func (o *object) value(f *field) (value []byte, failed bool) {
	if f.leaf == nil {
		return null, true
	}
	value, holder := o.values[f.places[0]], &o.fields[f.places[0]]
	for _, place := range f.places[1:] {
		if row.IsNull(value) {
			break
		}
		value, holder = row.At(value[1:], holder.Fields, place), &holder.Fields[place]
	}
	return value, row.IsNull(value) && o.failed(f.pointer)
}

// failed reports whether the check nulled what is at a pointer, or something that holds it.
func (o *object) failed(pointer string) bool {
	return slices.ContainsFunc(o.failures, func(failure string) bool { return strings.HasPrefix(o.at+pointer+"/", failure+"/") })
}

// text is a scalar field as text, which is empty for a null. A nil field is null.
func (o *object) text(f *field) (text string, failed bool) {
	if f == nil {
		return "", false
	}
	value, failed := o.value(f)
	return textOf(value, f.leaf), failed
}

func textOf(value []byte, f *row.Field) string {
	switch {
	case row.IsNull(value) || f.Kind == row.Struct || f.Kind == row.List:
		return ""
	case f.Kind == row.String:
		return string(row.BytesOf(value))
	case f.Kind == row.JSON:
		return jsonText(row.BytesOf(value))
	}
	return string(row.AppendKey(nil, f.Kind, value))
}

// texts calls each with a field's value, or with each value in its list, that is not empty.
func (o *object) texts(f *field, each func(string)) (failed bool) {
	value, failed := o.value(f)
	visit := func(_ int, value []byte, of *row.Field) {
		if text := textOf(value, of); text != "" {
			each(text)
		}
	}
	if f.isList() {
		eachElement(value, f.leaf, visit)
	} else {
		visit(0, value, f.leaf)
	}
	return failed
}

// filled reports whether a field has a value or an element, or failed the check.
func (o *object) filled(f *field) bool {
	value, failed := o.value(f)
	if f.isList() {
		count, _ := row.ElementsOf(value)
		return failed || count > 0
	}
	return failed || textOf(value, f.leaf) != ""
}

func eachElement(list []byte, f *row.Field, each func(place int, value []byte, of *row.Field)) {
	count, rest := row.ElementsOf(list)
	for place := range count {
		var value []byte
		value, rest = row.Cut(rest, f.Elem)
		each(place, value, f.Elem)
	}
}

// holds reports whether any of some x-access…When fields has one of its values, or failed the check.
func (o *object) holds(conditions []*field) bool {
	return slices.ContainsFunc(conditions, func(f *field) bool {
		value, failed := o.value(f)
		if row.IsNull(value) {
			return failed || f.onNull
		}
		return slices.Contains(f.matches, textOf(value, f.leaf))
	})
}

// appendFailures adds the pointers in a value of a table's _parable_validation. A rule about the whole record, or about
// the other fields of an object that is spread over columns, nulls nothing and is left out. A stored reason may have former names.
func (r *Reader) appendFailures(failures []string, table *tableplan.Table, reasons []byte, f *row.Field) []string {
	eachElement(reasons, f, func(_ int, reason []byte, of *row.Field) {
		path, keyword := row.BytesOf(row.At(reason[1:], of.Fields, 0)), row.BytesOf(row.At(reason[1:], of.Fields, 1))
		if len(path) == 0 {
			return
		}
		if pointer, _ := r.plan.Renames.CurrentPointer(string(path)); string(keyword) != "additionalProperties" || inOneColumn(table, pointer) {
			failures = append(failures, pointer)
		}
	})
	return failures
}

// inOneColumn reports whether the object at a pointer from the record's root is stored as a struct, which is null if it fails.
func inOneColumn(table *tableplan.Table, pointer string) bool {
	pointer += "/"
	if len(table.Path) > 0 {
		_, within, _ := strings.Cut(strings.TrimPrefix(pointer, tableplan.Pointer(table.Path)+"/"), "/") // past the element's place
		pointer = "/" + within
	}
	return slices.ContainsFunc(table.Columns, func(c tableplan.Column) bool {
		return c.Origin == tableplan.FromRecord && !c.Kind.Scalar() && strings.HasPrefix(pointer, tableplan.Pointer(c.Path)+"/")
	})
}
