package parquet

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math"
	"unicode/utf8"

	"github.com/taplake/taplake/pipeline/row"
)

// boundBytes is the length to which string bounds are cut. A UUID fits.
const boundBytes = 40

// summary gathers the statistics of some values of a column.
type summary struct {
	kind        row.Kind
	full        bool // string bounds are not cut
	nulls, nans int64
	// The least and greatest values, as PLAIN holds them but without a length; nil if there is none.
	// Of a long string, only enough is kept to cut it.
	least, greatest []byte
}

// observe takes in the PLAIN values of an open page.
func (s *summary) observe(plain []byte) {
	if len(plain) == 0 {
		return
	}
	switch s.kind {
	case row.Binary, row.JSON:
	case row.Long, row.Timestamp:
		s.observeLongs(plain)
	case row.Double:
		s.observeDoubles(plain)
	case row.String:
		s.observeStrings(plain)
	default:
		for width := plainWidth(s.kind); len(plain) > 0; plain = plain[width:] {
			s.widen(plain[:width], plain[:width])
		}
	}
}

func (s *summary) observeLongs(plain []byte) {
	least, greatest := int64(math.MaxInt64), int64(math.MinInt64)
	for ; len(plain) >= 8; plain = plain[8:] {
		v := int64(binary.LittleEndian.Uint64(plain))
		least, greatest = min(least, v), max(greatest, v)
	}
	s.widenWords(uint64(least), uint64(greatest))
}

func (s *summary) observeDoubles(plain []byte) {
	least, greatest := math.Inf(1), math.Inf(-1)
	for ; len(plain) >= 8; plain = plain[8:] {
		if v := doubleOf(plain); math.IsNaN(v) {
			s.nans++
		} else {
			least, greatest = min(least, v), max(greatest, v)
		}
	}
	if least > greatest {
		return
	}
	// Some readers order -0 before +0 and some do not, so a bound of zero covers both.
	if least == 0 {
		least = math.Copysign(0, -1)
	}
	if greatest == 0 {
		greatest = 0
	}
	s.widenWords(math.Float64bits(least), math.Float64bits(greatest))
}

func (s *summary) observeStrings(plain []byte) {
	least := plain[4:valueSize(plain, 0)]
	greatest := least
	for len(plain) > 0 {
		size := valueSize(plain, 0)
		v := plain[4:size]
		if bytes.Compare(v, greatest) > 0 {
			greatest = v
		} else if bytes.Compare(v, least) < 0 {
			least = v
		}
		plain = plain[size:]
	}
	if !s.full {
		least, greatest = least[:min(len(least), boundBytes+1)], greatest[:min(len(greatest), boundBytes+1)]
	}
	s.widen(least, greatest)
}

func (s *summary) widenWords(least, greatest uint64) {
	s.widen(binary.LittleEndian.AppendUint64(nil, least), binary.LittleEndian.AppendUint64(nil, greatest))
}

func (s *summary) widen(least, greatest []byte) {
	if s.least == nil || s.compare(least, s.least) < 0 {
		s.least = bytes.Clone(least)
	}
	if s.greatest == nil || s.compare(greatest, s.greatest) > 0 {
		s.greatest = bytes.Clone(greatest)
	}
}

func (s *summary) merge(other summary) {
	s.nulls += other.nulls
	s.nans += other.nans
	if other.least != nil {
		s.widen(other.least, other.greatest)
	}
}

func (s *summary) compare(a, b []byte) int {
	switch s.kind {
	case row.Long, row.Timestamp:
		return cmp.Compare(int64(binary.LittleEndian.Uint64(a)), int64(binary.LittleEndian.Uint64(b)))
	case row.Date:
		return cmp.Compare(int32(binary.LittleEndian.Uint32(a)), int32(binary.LittleEndian.Uint32(b)))
	case row.Double:
		return cmp.Compare(doubleOf(a), doubleOf(b))
	case row.Decimal:
		return cmp.Or(cmp.Compare(int8(a[0]), int8(b[0])), bytes.Compare(a, b))
	default:
		return bytes.Compare(a, b)
	}
}

func doubleOf(plain []byte) float64 { return math.Float64frombits(binary.LittleEndian.Uint64(plain)) }

// bounds are two values between which all others lie, or both nil.
func (s *summary) bounds() (lower, upper []byte) {
	lower, upper = s.least, s.greatest
	if s.kind != row.String || lower == nil {
		return lower, upper
	}
	if !s.full && len(lower) > boundBytes {
		lower = cutText(lower)
	}
	if !s.full && len(upper) > boundBytes {
		upper = textAfter(cutText(upper))
	}
	if upper == nil || !utf8.Valid(lower) || !utf8.Valid(upper) {
		return nil, nil
	}
	return lower, upper
}

// cutText cuts text that is longer than boundBytes between two characters.
func cutText(text []byte) []byte {
	end := boundBytes
	for end > 0 && !utf8.RuneStart(text[end]) {
		end--
	}
	return text[:end]
}

// textAfter is a short text that sorts after all that start with prefix, or nil if there is none.
// Iceberg's Java library compares UTF-16 in places, so no character is raised across the surrogates.
func textAfter(prefix []byte) []byte {
	for len(prefix) > 0 {
		last, size := utf8.DecodeLastRune(prefix)
		prefix = prefix[:len(prefix)-size]
		if last != utf8.RuneError && last != 0xffff && utf8.ValidRune(last+1) {
			return utf8.AppendRune(bytes.Clone(prefix), last+1)
		}
	}
	return nil
}
