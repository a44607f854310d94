package numtext

import (
	"encoding/binary"
	"math/bits"
	"strconv"

	"github.com/taplake/taplake/pipeline/row"
)

// plainDigits is the length of the longest integer that AppendCanonical spells in full.
const plainDigits = 20

// AppendCanonical appends the one JSON spelling that all equal numbers share: 300 for 3e2, 15e-1
// for 1.50. Stored hashes are made from it, so it must never change.
func (n *Number) AppendCanonical(b []byte) []byte {
	if n.Sign() == 0 {
		return append(b, '0')
	}
	if n.negative {
		b = append(b, '-')
	}
	b = append(append(b, n.head...), n.tail...)
	zeros := n.point - n.length()
	if zeros < 0 || n.point > plainDigits {
		return strconv.AppendInt(append(b, 'e'), int64(zeros), 10)
	}
	for range zeros {
		b = append(b, '0')
	}
	return b
}

// AppendOrder appends bytes that bytes.Compare orders as Compare orders numbers. They are stored.
func (n *Number) AppendOrder(b []byte) []byte {
	b = append(b, byte(2+n.Sign()))
	start := len(b)
	b = binary.BigEndian.AppendUint32(b, uint32(n.point)^1<<31)
	b = append(append(b, n.head...), n.tail...)
	if n.negative {
		b = append(b, 0) // so that -1 comes after -1.5
		for i := start; i < len(b); i++ {
			b[i] = ^b[i]
		}
	}
	return b
}

// Decimal is n as the value of a decimal column, if it fits exactly.
func (n *Number) Decimal() (u row.Unscaled, ok bool) {
	point := n.point + row.DecimalScale
	if point < n.length() || point > row.DecimalPrecision {
		return u, false
	}
	high, low := bits.Mul64(n.digits(0, point-19), 1e19)
	low, carry := bits.Add64(low, n.digits(point-19, point), 0)
	high += carry
	if n.negative {
		low, carry = bits.Add64(^low, 1, 0)
		high = ^high + carry
	}
	binary.BigEndian.PutUint64(u[:8], high)
	binary.BigEndian.PutUint64(u[8:], low)
	return u, true
}
