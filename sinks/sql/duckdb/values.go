//go:build cgo

package duckdb

import (
	"fmt"
	"math/big"
	"strings"
	"time"

	"github.com/duckdb/duckdb-go/v2"
	"github.com/go-faster/jx"

	"github.com/taplake/taplake/sinks/sql"
	"github.com/taplake/taplake/sinks/sql/result"
)

// shape is the type in which a column of an answer is read. What has no JSON form of its own is cast
// to text, and so is DuckDB's JSON, whose numbers the driver would round.
type shape struct {
	sql    string
	layout string   // of a time
	names  []string // of a struct's fields, which the driver gives in no order
	parts  []shape  // a struct's fields, or a list's or map's values
}

func shapeOf(info duckdb.TypeInfo) shape {
	if info == nil {
		return shape{sql: "VARCHAR"}
	}
	switch details := info.Details().(type) {
	case *duckdb.DecimalDetails:
		return shape{sql: fmt.Sprintf("DECIMAL(%d, %d)", details.Width, details.Scale)}
	case *duckdb.ListDetails:
		return holderOf("%s[]", details.Child)
	case *duckdb.ArrayDetails:
		return holderOf("%s[]", details.Child)
	case *duckdb.MapDetails:
		return holderOf("MAP(VARCHAR, %s)", details.Value)
	case *duckdb.StructDetails:
		return structOf(details.Entries)
	}
	return scalarOf(info.InternalType())
}

func holderOf(format string, held duckdb.TypeInfo) shape {
	part := shapeOf(held)
	return shape{sql: fmt.Sprintf(format, part.sql), parts: []shape{part}}
}

func structOf(entries []duckdb.StructEntry) (s shape) {
	fields := make([]string, len(entries))
	for i, entry := range entries {
		s.names, s.parts = append(s.names, entry.Name()), append(s.parts, shapeOf(entry.Info()))
		fields[i] = sql.Identifier(entry.Name()) + " " + s.parts[i].sql
	}
	s.sql = "STRUCT(" + strings.Join(fields, ", ") + ")"
	return s
}

func scalarOf(t duckdb.Type) shape {
	switch t {
	case duckdb.TYPE_BOOLEAN:
		return shape{sql: "BOOLEAN"}
	case duckdb.TYPE_TINYINT, duckdb.TYPE_SMALLINT, duckdb.TYPE_INTEGER, duckdb.TYPE_BIGINT,
		duckdb.TYPE_UTINYINT, duckdb.TYPE_USMALLINT, duckdb.TYPE_UINTEGER:
		return shape{sql: "BIGINT"}
	case duckdb.TYPE_UBIGINT, duckdb.TYPE_HUGEINT:
		return shape{sql: "HUGEINT"}
	case duckdb.TYPE_UHUGEINT:
		return shape{sql: "UHUGEINT"}
	case duckdb.TYPE_FLOAT:
		return shape{sql: "FLOAT"}
	case duckdb.TYPE_DOUBLE:
		return shape{sql: "DOUBLE"}
	case duckdb.TYPE_BLOB:
		return shape{sql: "BLOB"}
	case duckdb.TYPE_DATE:
		return shape{sql: "DATE", layout: result.Date}
	case duckdb.TYPE_TIMESTAMP, duckdb.TYPE_TIMESTAMP_S, duckdb.TYPE_TIMESTAMP_MS:
		return shape{sql: "TIMESTAMP", layout: result.LocalTime}
	case duckdb.TYPE_TIMESTAMP_NS:
		return shape{sql: "TIMESTAMP_NS", layout: result.LocalTime}
	case duckdb.TYPE_TIMESTAMP_TZ:
		return shape{sql: "TIMESTAMPTZ", layout: result.Instant}
	}
	return shape{sql: "VARCHAR"}
}

func (s *shape) encode(e *jx.Encoder, value any) {
	switch v := value.(type) {
	case float32:
		result.EncodeFloat(e, float64(v), 32)
	case *big.Int:
		e.RawStr(v.String())
	case duckdb.Decimal:
		result.EncodeDecimal(e, v.String())
	case time.Time:
		result.EncodeTime(e, v, s.layout)
	case []any:
		e.ArrStart()
		for _, element := range v {
			s.parts[0].encode(e, element)
		}
		e.ArrEnd()
	case map[string]any:
		e.ObjStart()
		for i, name := range s.names {
			e.FieldStart(name)
			s.parts[i].encode(e, v[name])
		}
		e.ObjEnd()
	case duckdb.OrderedMap:
		values := v.Values()
		e.ObjStart()
		for i, key := range v.Keys() {
			e.FieldStart(fmt.Sprint(key))
			s.parts[0].encode(e, values[i])
		}
		e.ObjEnd()
	default:
		result.EncodeScalar(e, v)
	}
}
