package trino

import (
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-faster/jx"
	"github.com/trinodb/trino-go-client/trino"

	"github.com/taplake/taplake/sinks/sql/result"
)

// encode writes a value as JSON. Its type is spelled as the driver does, in upper case: ARRAY(ROW(N BIGINT)).
func encode(e *jx.Encoder, value any, typ string) {
	switch v := value.(type) {
	case json.Number:
		encodeText(e, v.String(), typ)
	case string:
		encodeText(e, v, typ)
	case time.Time:
		result.EncodeTime(e, v, layoutOf(typ))
	case []any:
		e.ArrStart()
		for _, element := range v {
			encode(e, element, argument(typ, 0))
		}
		e.ArrEnd()
	case map[string]any:
		e.ObjStart()
		for _, key := range slices.Sorted(maps.Keys(v)) {
			e.FieldStart(key)
			encode(e, v[key], argument(typ, 1))
		}
		e.ObjEnd()
	case trino.Row:
		e.ObjStart()
		for i := range v.Len() {
			e.FieldStart(v.Name(i))
			encode(e, v.Value(i), fieldType(argument(typ, i), v.Name(i)))
		}
		e.ObjEnd()
	default:
		result.EncodeScalar(e, v)
	}
}

// encodeText writes what the driver leaves as Trino sent it: decimals, and the elements of plain arrays.
func encodeText(e *jx.Encoder, text, typ string) {
	name, _, _ := strings.Cut(typ, "(")
	switch name {
	case "DECIMAL", "BIGINT", "INTEGER", "SMALLINT", "TINYINT":
		result.EncodeDecimal(e, text)
		return
	case "DOUBLE", "REAL":
		if number, err := strconv.ParseFloat(text, 64); err == nil {
			result.EncodeFloat(e, number, 64)
			return
		}
	case "TIMESTAMP":
		if t, err := time.Parse(time.DateTime, strings.TrimSuffix(text, " UTC")); err == nil {
			result.EncodeTime(e, t, layoutOf(typ))
			return
		}
	}
	e.Str(text)
}

func layoutOf(typ string) string {
	switch {
	case typ == "DATE":
		return result.Date
	case !strings.HasPrefix(typ, "TIMESTAMP"):
		return "15:04:05.999999999"
	case strings.HasSuffix(typ, "WITH TIME ZONE"):
		return result.Instant
	}
	return result.LocalTime
}

// argument is the nth of what a type has between its parentheses.
func argument(typ string, n int) string {
	depth, start, quoted := 0, 0, false
	for i, c := range typ {
		switch {
		case c == '"':
			quoted = !quoted
		case quoted:
		case c == '(':
			if depth++; depth == 1 {
				start = i + 1
			}
		case depth == 1 && (c == ',' || c == ')'):
			if n == 0 {
				return strings.TrimSpace(typ[start:i])
			}
			n, start = n-1, i+1
		case c == ')':
			depth--
		}
	}
	return ""
}

// fieldType drops the name from the declaration of a row's field.
func fieldType(declaration, name string) string {
	name = strings.ToUpper(name)
	if typ, found := strings.CutPrefix(declaration, `"`+strings.ReplaceAll(name, `"`, `""`)+`" `); found {
		return typ
	}
	return strings.TrimPrefix(declaration, name+" ")
}
