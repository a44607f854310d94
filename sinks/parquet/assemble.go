package parquet

import (
	"encoding/binary"
	"slices"

	"github.com/taplake/taplake/pipeline/row"
)

// assembler puts the values of one field together from the columns below it. The zero assembler
// stands for a field that the file lacks.
type assembler struct {
	kind     row.Kind
	present  levels      // of a value that is not null
	leaf     *leaf       // of a primitive
	children []assembler // the fields of a struct, or the element of a list
	leaves   []*leaf
	// witness is read only to learn whether a struct is null, when the file has none of its wanted fields.
	witness *leaf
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
	if a.witness != nil {
		for a.witness.skip(); a.witness.peek().rep > a.present.rep; {
			a.witness.skip()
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
