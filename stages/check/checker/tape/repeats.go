package tape

import (
	"bytes"
	"cmp"
	"slices"
)

// nameCheck finds members whose name comes again in their object.
type nameCheck struct {
	// distinct remembers, by the sum of their hashes, sets of names that had no repeat. Records
	// have few shapes, so nearly every object is found here.
	distinct [256]uint64
	members  []Value
	table    []Value
	repeats  [][2]int32 // the ranges of the members that lost
}

// findRepeats checks the object whose last member was just read.
func (t *Tape) findRepeats(object Value, sum uint64) {
	if known := &t.names.distinct[uint8(sum)]; *known != sum && t.allDistinct(object) {
		*known = sum
	}
}

func (t *Tape) allDistinct(object Value) bool {
	c := &t.names
	t.tokens[object].next = Value(len(t.tokens))
	c.members = c.members[:0]
	for member := range t.Children(object) {
		c.members = append(c.members, member)
	}
	if t.hashesDiffer(c.members) {
		return true
	}
	slices.SortFunc(c.members, func(a, b Value) int { return cmp.Or(bytes.Compare(t.Name(a), t.Name(b)), int(a-b)) })
	for i, member := range c.members[:len(c.members)-1] {
		if bytes.Equal(t.Name(member), t.Name(c.members[i+1])) {
			c.repeats = append(c.repeats, [2]int32{t.tokens[member].at, t.tokens[t.End(member)].at})
		}
	}
	return false
}

// hashesDiffer is a quick proof that names differ. It gives up on names that crowd its table.
func (t *Tape) hashesDiffer(members []Value) bool {
	size, patience := tableSize(len(members)), 8+4*len(members)
	t.names.table = append(t.names.table[:0], make([]Value, size)...)
	table := t.names.table
	for _, member := range members {
		hash := t.NameHash(member)
		i := int(hash) & (size - 1)
		for ; table[i] != None; i = (i + 1) & (size - 1) {
			if patience--; patience < 0 || t.NameHash(table[i]) == hash {
				return false
			}
		}
		table[i] = member
	}
	return true
}

// blankRepeats overwrites the members that lost with white space, and reports whether there were any.
func (c *nameCheck) blankRepeats(document []byte) bool {
	for _, r := range c.repeats {
		for i := r[0]; i < r[1]; i++ {
			document[i] = ' '
		}
	}
	return len(c.repeats) > 0
}
