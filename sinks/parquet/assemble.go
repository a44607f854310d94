package parquet

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"

	pq "github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/schema"

	"github.com/taplake/taplake/pipeline/data/row"
)

// assembler puts the values of one field together from the columns below it. The zero assembler
// stands for a field that the file lacks.
type assembler struct {
	kind     row.Kind
	present  levels      // of a value that is not null
	leaf     *leaf       // of a primitive
	children []assembler // the fields of a struct, or the element of a list
	leaves   []*leaf
	// nullProbe is read only to learn whether a struct is null, when the file has none of its wanted fields.
	nullProbe *leaf
}

// assemble appends the field's next value.
func (a *assembler) assemble(b []byte) []byte {
	if a.leaf != nil {
		return a.leaf.appendNext(b)
	}
	if len(a.leaves) == 0 {
		return row.AppendNull(b)
	}
	switch def := a.leaves[0].peek().def; {
	case def < a.present.def:
		a.skipAbsent()
		return row.AppendNull(b)
	case a.kind == row.Struct:
		return a.assembleStruct(b)
	case def == a.present.def:
		a.skipAbsent()
		return row.AppendList(b, 0)
	default:
		return a.assembleList(b)
	}
}

// skipAbsent passes the entry that a null or an empty list has in every column below.
func (a *assembler) skipAbsent() {
	for _, l := range a.leaves {
		l.skip()
	}
}

func (a *assembler) assembleStruct(b []byte) []byte {
	b = row.AppendStruct(b)
	for i := range a.children {
		b = a.children[i].assemble(b)
	}
	if a.nullProbe != nil {
		for a.nullProbe.skip(); a.nullProbe.peek().rep > a.present.rep; {
			a.nullProbe.skip()
		}
	}
	return b
}

func (a *assembler) assembleList(b []byte) []byte {
	b = row.AppendList(b, 0) // the count is known only at the end
	start, count := len(b), uint64(0)
	for more := true; more; more = a.leaves[0].peek().rep > a.present.rep {
		b = a.children[0].assemble(b)
		count++
	}
	if count < 0x80 {
		b[start-1] = byte(count)
		return b
	}
	return slices.Replace(b, start-1, start, binary.AppendUvarint(nil, count)...)
}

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
			a.nullProbe = c.addLeaf(first)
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
	column := c.footer.Schema.Column(index)
	l := &leaf{cursor: c, index: index, path: column.Path(), maxDef: column.MaxDefinitionLevel(), values: newValueBatch(column)}
	if l.values == nil {
		c.fail(l.path, fmt.Errorf("it has the type %s, so another program wrote this file", column.PhysicalType()))
	}
	if column.MaxDefinitionLevel() > math.MaxUint8 {
		c.fail(l.path, errors.New("it is nested too deeply"))
	}
	c.leaves = append(c.leaves, l)
	return l
}

// batchEntries is how many entries of a column are decoded at once. Those of all columns should fit the cache.
const batchEntries = 256

var errShortColumn = errors.New("it has fewer values than the file has rows")

// leaf reads the entries of one column, in batches. After a failure, which it reports to its cursor,
// every entry reads as null.
type leaf struct {
	defs, reps [batchEntries]int16
	at, end    int // the next entry of the batch, and how many it has
	maxDef     int16
	values     valueBatch

	chunk  file.ColumnChunkReader
	cursor *Cursor
	index  int
	path   string
}

// valueBatch holds the values of a batch of entries, in the column's physical type.
type valueBatch interface {
	// read decodes the next batch of a chunk, and returns how many entries it has.
	read(chunk file.ColumnChunkReader, defs, reps []int16) (int, error)
	// appendNext moves the next value to a row. It returns nil if the batch has none left.
	appendNext(b []byte) []byte
	// drop passes so many values.
	drop(count int)
}

// newValueBatch gives nil for a type that no kind of field is stored as.
func newValueBatch(column *schema.Column) valueBatch {
	switch column.PhysicalType() {
	case pq.Types.Int64:
		return &typedBatch[int64]{appendValue: row.AppendLong}
	case pq.Types.Int32:
		return &typedBatch[int32]{appendValue: row.AppendDate}
	case pq.Types.Double:
		return &typedBatch[float64]{appendValue: row.AppendDouble}
	case pq.Types.Boolean:
		return &typedBatch[bool]{appendValue: row.AppendBoolean}
	case pq.Types.ByteArray:
		return &typedBatch[pq.ByteArray]{appendValue: row.AppendBytes[pq.ByteArray]}
	case pq.Types.FixedLenByteArray:
		return &typedBatch[pq.FixedLenByteArray]{appendValue: func(b []byte, v pq.FixedLenByteArray) []byte {
			return append(append(b, row.Present), v...)
		}}
	default:
		return nil
	}
}

type typedBatch[T any] struct {
	values      [batchEntries]T
	at, end     int
	appendValue func([]byte, T) []byte
}

// read stays within a page, where values can point into it. Across pages, arrow-go would copy them.
func (t *typedBatch[T]) read(chunk file.ColumnChunkReader, defs, reps []int16) (int, error) {
	total, values, err := chunk.(interface {
		ReadBatchInPage(size int64, values []T, defs, reps []int16) (int64, int, error)
	}).ReadBatchInPage(batchEntries, t.values[:], defs, reps)
	t.at, t.end = 0, values
	return int(total), err
}

func (t *typedBatch[T]) appendNext(b []byte) []byte {
	if t.at == t.end {
		return nil
	}
	t.at++
	return t.appendValue(b, t.values[t.at-1])
}

func (t *typedBatch[T]) drop(count int) { t.at = min(t.at+count, t.end) }

func (l *leaf) startChunk(group *file.RowGroupReader) {
	defer l.recoverDamage()
	var err error
	if l.chunk, err = group.Column(l.index); err != nil {
		l.cursor.fail(l.path, err)
	}
	l.at, l.end = 0, 0
}

// recoverDamage is deferred around arrow-go, which panics at some impossible sizes in a footer or a page.
func (l *leaf) recoverDamage() {
	if cause := recover(); cause != nil {
		l.cursor.fail(l.path, fmt.Errorf("it is damaged: %v", cause))
	}
}

// peek gives the levels of the next entry, and zeros at the end of the chunk.
func (l *leaf) peek() levels {
	if l.at == l.end && !l.load() {
		return levels{}
	}
	return levels{uint8(l.defs[l.at]), uint8(l.reps[l.at])}
}

// appendNext takes the next entry, and appends it as a row's value.
func (l *leaf) appendNext(b []byte) []byte {
	if l.at < l.end || l.load() {
		if l.at++; l.defs[l.at-1] != l.maxDef {
			return row.AppendNull(b)
		}
		if grown := l.values.appendNext(b); grown != nil {
			return grown
		}
	}
	l.cursor.fail(l.path, errShortColumn)
	return row.AppendNull(b)
}

func (l *leaf) skip() { l.cursor.skipped = l.appendNext(l.cursor.skipped[:0]) }

// load moves to the next batch, and reports whether there is one.
func (l *leaf) load() bool {
	if l.at, l.end = 0, 0; l.cursor.err != nil {
		return false
	}
	defer l.recoverDamage()
	entries, err := l.values.read(l.chunk, l.defs[:], l.reps[:])
	if err != nil {
		l.cursor.fail(l.path, err)
		return false
	}
	l.end = entries
	return entries > 0
}
