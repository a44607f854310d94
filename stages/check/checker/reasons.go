package checker

import (
	"cmp"
	"slices"

	"github.com/taplake/taplake/pipeline/row"
	"github.com/taplake/taplake/stages/check/checker/rules"
	"github.com/taplake/taplake/stages/check/checker/tape"
)

// failuresIn is the failures of the values from start up to end.
func (c *Checker) failuresIn(start, end tape.Value) []rules.Failure {
	byValue := func(f rules.Failure, v tape.Value) int { return cmp.Compare(f.Value, v) }
	from, _ := slices.BinarySearchFunc(c.failures, start, byValue)
	to, _ := slices.BinarySearchFunc(c.failures, end, byValue)
	return c.failures[from:to]
}

// addReason adds a failure to the row being written, unless it is about a hidden field.
func (c *Checker) addReason(f rules.Failure) {
	if c.room < 0 || len(c.hidden) > 0 && c.isHidden(f) {
		return
	}
	f.Member = tape.None
	c.reasons = append(c.reasons, f)
}

func (c *Checker) addMisfit(v tape.Value, misfit *rules.Fault) {
	c.reasons = append(c.reasons, rules.Failure{Fault: misfit, Value: v})
}

func (c *Checker) isHidden(f rules.Failure) bool {
	f.Value = cmp.Or(f.Member, f.Value)
	pointer := c.pointerOf(f)
	c.room -= len(pointer) // long paths take time even if they are never written
	return slices.ContainsFunc(c.hidden, func(hidden string) bool {
		n := len(hidden)
		return len(pointer) >= n && string(pointer[:n]) == hidden && (len(pointer) == n || pointer[n] == '/')
	})
}

// pointerOf is valid until c.scratch is next used.
func (c *Checker) pointerOf(f rules.Failure) []byte {
	c.scratch = append(c.tape.AppendPointer(c.scratch[:0], f.Value), f.Missing...)
	return c.scratch
}

// appendReasons appends the validation column: each reason once, in the order of the record.
func (c *Checker) appendReasons(b []byte) []byte {
	if len(c.reasons) == 0 {
		return row.AppendNull(b)
	}
	byValue := func(a, b rules.Failure) int { return cmp.Compare(a.Value, b.Value) }
	if !slices.IsSortedFunc(c.reasons, byValue) {
		slices.SortStableFunc(c.reasons, byValue)
	}
	reasons := slices.Compact(c.reasons)
	b = row.AppendList(b, len(reasons))
	for _, f := range reasons {
		if len(b) > c.room {
			break
		}
		b = row.AppendBytes(row.AppendStruct(b), c.pointerOf(f))
		b = row.AppendBytes(row.AppendBytes(b, f.Keyword), f.Message)
	}
	return b
}
