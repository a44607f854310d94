package parquet

import (
	"errors"
	"fmt"
	"math"

	pq "github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/schema"

	"github.com/taplake/taplake/pipeline/row"
)

// projectFields matches fields with the children of a group, whose first column has the index first.
func (c *Cursor) projectFields(fields []row.Field, group *schema.GroupNode, at levels, first int) []assembler {
	type child struct {
		node  schema.Node
		first int
	}
	byID := make(map[int]child, group.NumFields())
	for i := range group.NumFields() {
		node := group.Field(i)
		byID[int(node.FieldID())] = child{node, first}
		first += countColumns(node)
	}
	assemblers := make([]assembler, len(fields))
	for i := range fields {
		if found, ok := byID[fields[i].ID]; ok {
			assemblers[i] = c.project(&fields[i], found.node, at, found.first)
		}
	}
	return assemblers
}

func countColumns(node schema.Node) int {
	group, ok := node.(*schema.GroupNode)
	if !ok {
		return 1
	}
	n := 0
	for i := range group.NumFields() {
		n += countColumns(group.Field(i))
	}
	return n
}

func (c *Cursor) project(f *row.Field, node schema.Node, parent levels, first int) assembler {
	if !stores(node, f.Kind) {
		c.fail(node.Path(), fmt.Errorf("field %d of the file is not a %s", f.ID, f.Kind))
		return assembler{}
	}
	a := assembler{kind: f.Kind, present: parent}
	if node.RepetitionType() == pq.Repetitions.Optional {
		a.present.def++
	}
	known := len(c.leaves)
	switch f.Kind {
	case row.Struct:
		a.children = c.projectFields(f.Fields, node.(*schema.GroupNode), a.present, first)
		if len(c.leaves) == known {
			a.witness = c.addLeaf(first)
		}
	case row.List:
		a.children = []assembler{c.project(f.Elem, listElement(node), levels{a.present.def + 1, a.present.rep + 1}, first)}
	default:
		a.leaf = c.addLeaf(first)
	}
	a.leaves = c.leaves[known:]
	return a
}

// stores reports whether node can hold values of a kind.
func stores(node schema.Node, kind row.Kind) bool {
	if node.RepetitionType() == pq.Repetitions.Repeated || countColumns(node) == 0 {
		return false
	}
	primitive, ok := node.(*schema.PrimitiveNode)
	switch {
	case kind == row.List:
		return listElement(node) != nil
	case kind == row.Struct:
		return !ok && listElement(node) == nil
	case ok && kind == row.Decimal && primitive.TypeLength() != plainWidth(kind):
		return false
	}
	return ok && primitive.PhysicalType() == physicalType(kind)
}

// listElement is the element of a list in Parquet's three-level form, or nil for any other node.
func listElement(node schema.Node) schema.Node {
	list, ok := node.(*schema.GroupNode)
	if !ok || list.NumFields() != 1 {
		return nil
	}
	repeated, ok := list.Field(0).(*schema.GroupNode)
	if !ok || repeated.RepetitionType() != pq.Repetitions.Repeated || repeated.NumFields() != 1 {
		return nil
	}
	return repeated.Field(0)
}

func (c *Cursor) addLeaf(index int) *leaf {
	column := c.reader.footer.Schema.Column(index)
	l := &leaf{
		cursor: c, index: index, path: column.Path(), boolean: column.PhysicalType() == pq.Types.Boolean,
		max: levels{uint8(column.MaxDefinitionLevel()), uint8(column.MaxRepetitionLevel())},
	}
	switch column.PhysicalType() {
	case pq.Types.ByteArray:
	case pq.Types.FixedLenByteArray:
		l.width = column.TypeLength()
	default:
		l.width = column.PhysicalType().ByteSize()
	}
	if column.MaxDefinitionLevel() > math.MaxUint8 {
		c.fail(l.path, errors.New("it is nested too deeply"))
	}
	c.leaves = append(c.leaves, l)
	return l
}
