// Package result carries the rows that a query gives, and prints them. Every value travels as JSON
// text, so numbers stay exact and both engines print alike.
package result

import (
	"database/sql"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/go-faster/jx"
)

// Writer takes an answer: Begin once, Row for each row, then End.
type Writer interface {
	Begin(columns []string) error
	// Row has a JSON value for each column. They are valid only during the call.
	Row(values []json.RawMessage) error
	End() error
}

// NewPrinter makes the Writer that prints to w in a format: table, json or csv.
func NewPrinter(format string, w io.Writer) (Writer, error) {
	switch format {
	case "table":
		return newTable(w), nil
	case "json":
		return newLines(w), nil
	case "csv":
		return newCSV(w), nil
	}
	return nil, fmt.Errorf("unknown format %q; use table, json or csv", format)
}

const null = "null"

// plain is a value as a cell shows it: text without its quotes, anything else as JSON.
func plain(value json.RawMessage) (cell string, isText bool) {
	if value[0] == '"' && json.Unmarshal(value, &cell) == nil {
		return cell, true
	}
	return string(value), false
}

// Buffer is a Writer that keeps a small answer in memory.
type Buffer struct {
	Columns []string
	Rows    [][]string // JSON values
	Notices []string
}

// Notice keeps a notice.
func (b *Buffer) Notice(text string) { b.Notices = append(b.Notices, text) }

// Begin keeps the columns.
func (b *Buffer) Begin(columns []string) error {
	b.Columns = columns
	return nil
}

// Row keeps a copy of the values.
func (b *Buffer) Row(values []json.RawMessage) error {
	cells := make([]string, len(values))
	for i, value := range values {
		cells[i] = string(value)
	}
	b.Rows = append(b.Rows, cells)
	return nil
}

// End does nothing.
func (b *Buffer) End() error { return nil }

// Copy hands a driver's rows to out, with each value as encode writes it.
func Copy(rows *sql.Rows, columns int, out Writer, encode func(e *jx.Encoder, column int, value any)) error {
	values, targets := make([]any, columns), make([]any, columns)
	for i := range values {
		targets[i] = &values[i]
	}
	encoders, cells := make([]jx.Encoder, columns), make([]json.RawMessage, columns)
	for rows.Next() {
		if err := rows.Scan(targets...); err != nil {
			return err
		}
		for i, value := range values {
			encoders[i].Reset()
			encode(&encoders[i], i, value)
			cells[i] = encoders[i].Bytes()
		}
		if err := out.Row(cells); err != nil {
			return err
		}
	}
	return rows.Err()
}

// EncodeScalar writes a value whose Go type says all about it. Bytes become base64.
func EncodeScalar(e *jx.Encoder, value any) {
	switch v := value.(type) {
	case nil:
		e.Null()
	case bool:
		e.Bool(v)
	case int64:
		e.Int64(v)
	case float64:
		EncodeFloat(e, v, 64)
	case []byte:
		e.Str(base64.StdEncoding.EncodeToString(v))
	case string:
		e.Str(v)
	default:
		e.Str(fmt.Sprint(v))
	}
}

// EncodeFloat writes a number of 32 or 64 bits. JSON has no NaN or infinity, so those become text.
func EncodeFloat(e *jx.Encoder, v float64, bits int) {
	switch {
	case math.IsNaN(v):
		e.Str("NaN")
	case math.IsInf(v, 1):
		e.Str("Infinity")
	case math.IsInf(v, -1):
		e.Str("-Infinity")
	default:
		format := byte('f')
		if size := math.Abs(v); size != 0 && (size < 1e-6 || size >= 1e21) {
			format = 'e'
		}
		text := strconv.FormatFloat(v, format, -1, bits)
		if !strings.ContainsAny(text, ".e") {
			text += ".0" // so that no reader takes a rounded value for an exact integer
		}
		e.RawStr(text)
	}
}

// EncodeDecimal writes decimal digits as an exact number, without trailing zeros.
func EncodeDecimal(e *jx.Encoder, digits string) {
	if strings.Contains(digits, ".") {
		digits = strings.TrimSuffix(strings.TrimRight(digits, "0"), ".")
	}
	e.RawStr(digits)
}

// The layouts of times.
const (
	Date      = time.DateOnly
	LocalTime = "2006-01-02T15:04:05.999999999"
	Instant   = time.RFC3339Nano
)

// EncodeTime writes a time in UTC.
func EncodeTime(e *jx.Encoder, t time.Time, layout string) { e.Str(t.UTC().Format(layout)) }
