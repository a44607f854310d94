package timetext

import "github.com/taplake/taplake/pipeline/numtext"

// Unit is what an epoch number counts. The zero Unit stands for a field that takes no numbers.
type Unit uint8

// The units.
const (
	Seconds Unit = iota + 1
	Millis
	Micros
	Nanos
)

var unitNames = map[string]Unit{"unix": Seconds, "unix_millis": Millis, "unix_micros": Micros, "unix_nanos": Nanos}

// UnitOf is the unit that a value of x-temporal-format names, or 0.
func UnitOf(format string) Unit { return unitNames[format] }

// The years 0000 to 9999, in Unix microseconds: what RFC 3339 can spell.
const (
	firstMicro = -62_167_219_200 * microsPerSecond
	endMicro   = 253_402_300_800 * microsPerSecond
)

// Epoch reads a count of units since 1970, which may be negative or fractional, or have an exponent.
// It fails outside the years 0000 to 9999, which is where a number in another unit usually falls.
func Epoch(text []byte, unit Unit) (Instant, bool) {
	n, ok := numtext.Parse(text)
	if !ok || unit == 0 {
		return Instant{}, false
	}
	micros, finer, ok := n.Floor(3 * (int(Micros) - int(unit)))
	return Instant{Micros: micros, Finer: finer}, ok && micros >= firstMicro && micros < endMicro
}

// Read reads the text of a date-time field: what DateTime takes and, given a unit, what Epoch takes.
func Read(text []byte, unit Unit) (Instant, bool) {
	if unit != 0 {
		if t, ok := Epoch(text, unit); ok {
			return t, true
		}
	}
	return DateTime(text)
}
