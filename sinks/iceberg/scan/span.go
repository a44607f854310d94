package scan

import (
	"encoding/binary"
	"math"

	ice "github.com/apache/iceberg-go"

	"github.com/taplake/taplake/pipeline/row"
)

// Span is the least and the greatest value that a file may have in a column of longs that are never negative.
type Span struct{ Least, Greatest int64 }

// Has reports whether the file may have a value.
func (s Span) Has(value int64) bool { return s.Least <= value && value <= s.Greatest }

// spanOf gives a column with no bounds the widest span.
func spanOf(file ice.DataFile, column row.Field) Span {
	lower, upper := file.LowerBoundValues()[column.ID], file.UpperBoundValues()[column.ID]
	if len(lower) != 8 || len(upper) != 8 {
		return Span{0, math.MaxInt64}
	}
	return Span{int64(binary.LittleEndian.Uint64(lower)), int64(binary.LittleEndian.Uint64(upper))}
}
