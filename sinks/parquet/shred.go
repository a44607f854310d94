package parquet

import (
	"encoding/binary"
	"fmt"
	"math"

	"github.com/taplake/taplake/pipeline/data/row"
)

// levels are Parquet's definition and repetition levels at some depth of a schema.
type levels struct{ def, rep uint8 }

// shredder splits the values of one field over the columns below it.
type shredder struct {
	kind     row.Kind
	width    int
	present  levels // of a value that is not null
	nullDef  uint8
	column   *column    // of a primitive
	children []shredder // the fields of a struct, or the element of a list
	leaves   []*column
	// nulls is how many of the last rows had null for a nested field, and have yet to be told to its columns.
	nulls  int
	field  *row.Field
	writer *Writer
}

func (w *Writer) newShredder(f *row.Field, parent levels) shredder {
	s := shredder{kind: f.Kind, width: plainWidth(f.Kind), present: parent, nullDef: parent.def, field: f, writer: w}
	if parent.def > math.MaxUint8-2 {
		w.fail(fmt.Errorf("field %s is nested too deeply", f.Name))
	}
	if !f.Required {
		s.present.def++
	}
	first := len(w.columns)
	switch f.Kind {
	case row.Struct:
		for i := range f.Fields {
			s.children = append(s.children, w.newShredder(&f.Fields[i], s.present))
		}
	case row.List:
		s.children = []shredder{w.newShredder(f.Elem, levels{s.present.def + 1, s.present.rep + 1})}
	default:
		s.column = &column{field: f, max: s.present}
		w.columns = append(w.columns, s.column)
	}
	s.leaves = w.columns[first:]
	return s
}

// plainWidth is the size of a value in an open page, or 0 if it starts with its length.
func plainWidth(kind row.Kind) int {
	switch kind {
	case row.Long, row.Timestamp, row.Double:
		return 8
	case row.Date:
		return 4
	case row.Decimal:
		return 16
	case row.Boolean:
		return 1 // packed to a bit when the page closes
	default:
		return 0
	}
}

// shredRow takes values for the fields from next on, but for the one at without. It returns the next field after
// them, or one beyond all if there are too many. The usual values are taken here, as a call for each costs as much again.
func (w *Writer) shredRow(b []byte, next, without int) int {
	for at := 0; at < len(b); next++ {
		if next == without {
			next++
		}
		if next >= len(w.shredders) {
			return next + 1
		}
		s := &w.shredders[next]
		if c := s.column; c == nil {
			if b[at] == row.Null && s.nullDef != s.present.def {
				s.nulls, at = s.nulls+1, at+1
				continue
			}
			s.tellNulls()
		} else if b[at] != row.Null && cap(c.plain)-len(c.plain) >= 4+briefBytes {
			end := len(c.plain)
			room := (*[4 + briefBytes]byte)(c.plain[end : end+4+briefBytes])
			if s.width == 8 {
				*(*[8]byte)(room[:]) = [8]byte(b[at+1:])
				c.plain, c.counted, at = c.plain[:end+8], c.counted+1, at+9
				continue
			}
			if length := int(b[at+1]); s.width == 0 && length <= briefBytes && at+2+briefBytes <= len(b) {
				text := (*[briefBytes]byte)(b[at+2:])
				binary.LittleEndian.PutUint32(room[:], uint32(length))
				*(*[16]byte)(room[4:]) = [16]byte(text[:])
				*(*[16]byte)(room[20:]) = [16]byte(text[16:])
				*(*[16]byte)(room[36:]) = [16]byte(text[32:])
				c.plain, c.counted, at = c.plain[:end+4+length], c.counted+1, at+2+length
				continue
			}
		}
		at = len(b) - len(s.shred(b[at:], 0))
	}
	return next
}

// briefBytes is the size up to which text is copied with what follows it, so that its length decides nothing.
const briefBytes = 48

// shred takes the value at the start of b, and returns the rest of b.
func (s *shredder) shred(b []byte, rep uint8) []byte {
	if b[0] == row.Null {
		if s.nullDef == s.present.def {
			s.writer.fail(fmt.Errorf("required field %s is null", s.field.Name))
		}
		s.absent(s.nullDef, rep)
		return b[1:]
	}
	c := s.column
	if c == nil {
		return s.shredNested(b[1:], rep)
	}
	if s.present.rep == 0 {
		c.counted++
	} else {
		c.addLevels(s.present.def, rep)
	}
	switch s.width {
	case 8:
		binary.LittleEndian.PutUint64(c.extend(8), binary.LittleEndian.Uint64(b[1:]))
		return b[9:]
	case 0:
		length, start := int(b[1]), 2
		if length >= 0x80 {
			long, width := binary.Uvarint(b[1:])
			length, start = int(long), 1+width
		}
		plain := c.extend(4 + length)
		binary.LittleEndian.PutUint32(plain, uint32(length))
		copy(plain[4:], b[start:start+length])
		return b[start+length:]
	default:
		copy(c.extend(s.width), b[1:1+s.width])
		return b[1+s.width:]
	}
}

func (s *shredder) shredNested(b []byte, rep uint8) []byte {
	if s.kind == row.Struct {
		for i := range s.children {
			b = s.children[i].shred(b, rep)
		}
		return b
	}
	count, width := binary.Uvarint(b)
	b = b[width:]
	if count == 0 {
		s.absent(s.present.def, rep)
	}
	for range count {
		b = s.children[0].shred(b, rep)
		rep = s.present.rep + 1
	}
	return b
}

// tellNulls records the nulls that were only counted.
func (s *shredder) tellNulls() {
	if s.nulls == 0 {
		return
	}
	for _, c := range s.leaves {
		c.addGap(s.nullDef, s.nulls)
	}
	s.nulls = 0
}

// absent records a null or an empty list in every column below.
func (s *shredder) absent(def, rep uint8) {
	for _, c := range s.leaves {
		if rep > 0 {
			c.addLevels(def, rep)
		} else {
			c.addGap(def, 1)
		}
	}
}
