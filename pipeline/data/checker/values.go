package checker

import (
	"encoding/base64"
	"strconv"

	"github.com/taplake/taplake/pipeline/data/checker/internal/rules"
	"github.com/taplake/taplake/pipeline/data/checker/internal/tape"
	"github.com/taplake/taplake/pipeline/data/decode"
	"github.com/taplake/taplake/pipeline/data/nonfinite"
	"github.com/taplake/taplake/pipeline/data/numtext"
	"github.com/taplake/taplake/pipeline/data/record"
	"github.com/taplake/taplake/pipeline/data/row"
	"github.com/taplake/taplake/pipeline/data/timetext"
)

// Misfits are values that the schema lets through and their column cannot hold.
var (
	wrongType   = &rules.Fault{Keyword: "type", Message: "is not of its column's type"}
	notLong     = &rules.Fault{Keyword: "type", Message: "is not an integer that fits in 64 bits"}
	notDouble   = &rules.Fault{Keyword: "type", Message: "is too large for a double"}
	notDecimal  = &rules.Fault{Keyword: "format", Message: "is not a decimal that fits 29 digits before the point and 9 after it"}
	notBytes    = &rules.Fault{Keyword: "format", Message: "is not bytes in base64"}
	notDate     = &rules.Fault{Keyword: "format", Message: "is not a valid date"}
	notDateTime = &rules.Fault{Keyword: "format", Message: "is not a valid date-time"}
)

// briefBytes is the size up to which text is copied with what follows it, so that its length decides nothing.
const briefBytes = 48

// appendValue appends v as its column holds it, and adds a reason if it does not fit.
func (c *Checker) appendValue(b []byte, column *cell, v tape.Value) []byte {
	if text, from, ok := c.tape.Verbatim(v); ok && column.kind == row.String && !column.synthetic && !c.validator.Failed(v) {
		// The usual value takes no call at all.
		if n := len(b); len(text) <= briefBytes && cap(text) >= briefBytes && cap(b)-n >= 2+briefBytes {
			to, source := (*[2 + briefBytes]byte)(b[n:n+2+briefBytes]), (*[briefBytes]byte)(text[:briefBytes])
			to[0], to[1] = row.Present, byte(len(text))
			*(*[16]byte)(to[2:]) = [16]byte(source[:])
			*(*[16]byte)(to[18:]) = [16]byte(source[16:])
			*(*[16]byte)(to[34:]) = [16]byte(source[32:])
			if len(text) >= leastExcerpt && c.value.At != decode.Transcoded {
				c.verdict.Excerpts = append(c.verdict.Excerpts, record.Excerpt{At: int32(n + 2), From: c.value.At + from, Size: int32(len(text))})
			}
			return b[:n+2+len(text)]
		}
	}
	var misfit *rules.Fault
	switch kind := c.tape.Kind(v); {
	case column.kind == row.String && kind == tape.String && !column.synthetic && !c.validator.Failed(v),
		column.kind == row.JSON && kind >= tape.Array && !c.validator.Flawed(v) && !c.tape.HasNonFinite():
		b = row.AppendBytes(b, c.tape.Text(v))
		c.noteExcerpts(v, len(b))
		return b
	case column.kind == row.Struct && kind == tape.Object:
		return c.appendStruct(b, column.fields, v)
	case column.kind == row.List && kind == tape.Array && !c.validator.Failed(v):
		return c.appendList(b, column.element, v)
	}
	if b, misfit = c.appendScalar(b, column, v); misfit != nil {
		c.addMisfit(v, misfit)
	} else if c.validator.Decoded && column.kind == row.Double && !c.validator.Flawed(v) && numtext.DoubleRounds(c.tape.Text(v)) {
		c.addMisfit(v, rounded)
	}
	return b
}

// rounded is the one reason whose value lands. A source's decimal may have any scale, and nearly all of it is better than none.
var rounded = &rules.Fault{Keyword: "format", Message: "has more digits than a double keeps, and is rounded"}

func (c *Checker) appendStruct(b []byte, sh *shape, v tape.Value) []byte {
	slots := c.locate(sh, v) // also of a struct that failed, perhaps for a field that is worth counting
	if c.validator.Failed(v) {
		b = row.AppendNull(b)
	} else {
		b = row.AppendStruct(b)
		for i := range sh.cells {
			b = c.appendValue(b, &sh.cells[i], slots[sh.cells[i].slot])
		}
	}
	c.release(slots)
	return b
}

func (c *Checker) appendList(b []byte, element *cell, v tape.Value) []byte {
	b = row.AppendList(b, c.tape.Count(v))
	for child := range c.tape.Children(v) {
		if len(b) > c.room {
			break
		}
		b = c.appendValue(b, element, child)
	}
	return b
}

// appendScalar appends a value that has no parts of its own in the row: if any of it failed, it is null.
func (c *Checker) appendScalar(b []byte, column *cell, v tape.Value) (_ []byte, misfit *rules.Fault) {
	kind, text := c.tape.Kind(v), c.tape.Text(v)
	isNumber := kind == tape.Integer || kind == tape.Number
	switch {
	case column.synthetic && len(c.synthetic) > 0:
		return row.AppendBytes(b, c.synthetic), nil
	case column.synthetic || kind == tape.Null || c.validator.Flawed(v):
		return row.AppendNull(b), nil
	case column.kind == row.JSON && kind == tape.String:
		return row.AppendBytes(b, tape.AppendQuoted(make([]byte, 0, 256), text)), nil
	case column.kind == row.JSON && c.tape.HasNonFinite():
		return row.AppendBytes(b, nonfinite.Null(nil, text)), nil
	case column.kind == row.JSON, column.kind == row.String && kind == tape.String:
		return row.AppendBytes(b, text), nil
	case column.kind == row.Boolean && kind == tape.Boolean:
		return row.AppendBoolean(b, text[0] == 't'), nil
	case column.kind == row.Long && isNumber:
		return appendLong(b, text)
	case column.kind == row.Double && isNumber:
		return appendDouble(b, text)
	case column.kind == row.Decimal && (isNumber || kind == tape.String):
		return appendDecimal(b, text)
	case column.kind == row.Binary && kind == tape.String:
		return appendBinary(b, text)
	case column.kind == row.Date && kind == tape.String:
		return appendDate(b, text)
	case column.kind == row.Timestamp && (kind == tape.String || isNumber && column.unit != 0):
		return appendTimestamp(b, text, column.unit)
	}
	return row.AppendNull(b), wrongType
}

func appendLong(b, text []byte) ([]byte, *rules.Fault) {
	if value := natural(text); value >= 0 {
		return row.AppendLong(b, value), nil
	}
	n, _ := numtext.Parse(text)
	if value, ok := n.Int64(); ok {
		return row.AppendLong(b, value), nil
	}
	return row.AppendNull(b), notLong
}

func appendDouble(b, text []byte) ([]byte, *rules.Fault) {
	if short, ok := numtext.ShortOf(text); ok && short.Digits != 0 { // a Short has no -0
		if value, ok := short.Float64(); ok {
			return row.AppendDouble(b, value), nil
		}
	}
	if value, err := strconv.ParseFloat(string(text), 64); err == nil {
		return row.AppendDouble(b, value), nil
	}
	return row.AppendNull(b), notDouble
}

func appendDecimal(b, text []byte) ([]byte, *rules.Fault) {
	if n, ok := numtext.Parse(text); ok {
		if value, ok := n.Decimal(); ok {
			return row.AppendDecimal(b, value), nil
		}
	}
	return row.AppendNull(b), notDecimal
}

func appendBinary(b, text []byte) ([]byte, *rules.Fault) {
	if value, err := base64.StdEncoding.AppendDecode(make([]byte, 0, 256), text); err == nil {
		return row.AppendBytes(b, value), nil
	}
	return row.AppendNull(b), notBytes
}

func appendDate(b, text []byte) ([]byte, *rules.Fault) {
	if days, ok := timetext.Date(text); ok {
		return row.AppendDate(b, days), nil
	}
	return row.AppendNull(b), notDate
}

func appendTimestamp(b, text []byte, unit timetext.Unit) ([]byte, *rules.Fault) {
	if instant, ok := timetext.Read(text, unit); ok {
		return row.AppendLong(b, instant.Micros), nil
	}
	return row.AppendNull(b), notDateTime
}
