package catalog

import (
	"cmp"

	"github.com/taplake/taplake/pipeline/spec/tableplan"
)

// Field is the reader text of a column, of a field inside one, or of an object that was flattened into columns.
type Field struct {
	Key string `json:"key" doc:"The column, with a dot before each nested field. For a flattened object, the start of its columns' names and __*"`
	tableplan.Docs
	Columns []string `json:"columns,omitempty" doc:"The columns of a flattened object"`

	name string
	// added says that taplake adds the column.
	added bool
}

// FieldsOf lists a table's columns in order, each after the objects that begin with it and before the fields inside it.
func FieldsOf(t *tableplan.Table) (fields []Field) {
	placed := map[*tableplan.Flattened]int{}
	for i := range t.Columns {
		c := &t.Columns[i]
		for j := range t.Flattened {
			object := &t.Flattened[j]
			if !object.Holds(c) {
				continue
			}
			at, begun := placed[object]
			if !begun {
				at, placed[object] = len(fields), len(fields)
				fields = append(fields, Field{Key: object.Name + "__*", Docs: object.Docs, name: object.Name})
			}
			fields[at].Columns = append(fields[at].Columns, c.Name)
		}
		fields = appendField(fields, "", c, c.Origin != tableplan.FromRecord)
	}
	return fields
}

// appendField lets the text of a list's items stand in for what the list lacks.
func appendField(fields []Field, prefix string, c *tableplan.Column, added bool) []Field {
	item := c.Innermost()
	docs := tableplan.Docs{Title: cmp.Or(c.Title, item.Title), Description: cmp.Or(c.Description, item.Description), Purpose: cmp.Or(c.Purpose, item.Purpose)}
	fields = append(fields, Field{Key: prefix + c.Name, Docs: docs, name: c.Name, added: added})
	for i := range item.Fields {
		fields = appendField(fields, prefix+c.Name+".", &item.Fields[i], added)
	}
	return fields
}
