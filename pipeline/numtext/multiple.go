package numtext

import (
	"math/big"
	"math/bits"
)

// IsMultipleOf reports whether n divided by m, which is not 0, is an integer.
func (n *Number) IsMultipleOf(m *Number) bool {
	if n.Sign() == 0 {
		return true
	}
	// The quotient is n's digits and this many zeros, over m's digits.
	zeros := (n.point - n.length()) - (m.point - m.length())
	if zeros < 0 {
		return false
	}
	// Zeros only supply the factors 2 and 5, and m's digits have fewer than four of them each.
	end := n.length() + min(zeros, 4*m.length())
	if m.length() > 19 {
		return n.divisibleByLong(m, end)
	}
	divisor, rest := m.digits(0, m.length()), uint64(0)
	for i := range end {
		high, low := bits.Mul64(rest, 10)
		low, carry := bits.Add64(low, n.digit(i), 0)
		rest = bits.Rem64(high+carry, low, divisor)
	}
	return rest == 0
}

func (n *Number) divisibleByLong(m *Number, end int) bool {
	divisor, _ := new(big.Int).SetString(string(m.head)+string(m.tail), 10)
	rest, ten, digit := new(big.Int), big.NewInt(10), new(big.Int)
	for i := range end {
		rest.Mod(rest.Add(rest.Mul(rest, ten), digit.SetUint64(n.digit(i))), divisor)
	}
	return rest.Sign() == 0
}
