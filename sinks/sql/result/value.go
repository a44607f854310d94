package result

import (
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/go-faster/jx"
)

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
