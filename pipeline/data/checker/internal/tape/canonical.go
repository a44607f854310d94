package tape

import (
	"bytes"
	"math/bits"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/taplake/taplake/pipeline/data/numtext"
)

// Number is the exact value of an Integer or a Number.
func (t *Tape) Number(v Value) numtext.Number {
	n, _ := numtext.Parse(t.Text(v))
	return n
}

// AppendJSON appends v as JSON, with its numbers as they were sent.
func (t *Tape) AppendJSON(b []byte, v Value) []byte {
	if t.Kind(v) == String {
		return AppendQuoted(b, t.Text(v))
	}
	return append(b, t.Text(v)...)
}

// AppendCanonical appends the one JSON spelling that all values equal to v share: no white space,
// members by name, numbers in numtext's form. Keys are made from it, so it must never change.
func (t *Tape) AppendCanonical(b []byte, v Value) []byte {
	switch t.Kind(v) {
	case Null:
		return append(b, "null"...)
	case Integer, Number:
		n := t.Number(v)
		return n.AppendCanonical(b)
	case Array:
		b = append(b, '[')
		for element := range t.Children(v) {
			b = append(t.AppendCanonical(b, element), ',')
		}
		return append(bytes.TrimSuffix(b, []byte{','}), ']')
	case Object:
		b = append(b, '{')
		for _, member := range t.AppendByName(make([]Value, 0, 16), v) {
			b = append(AppendQuoted(b, t.Name(member)), ':')
			b = append(t.AppendCanonical(b, member), ',')
		}
		return append(bytes.TrimSuffix(b, []byte{','}), '}')
	}
	return t.AppendJSON(b, v)
}

// AppendByName fills members, which is empty, with those of an object in the order of their names.
func (t *Tape) AppendByName(members []Value, object Value) []Value {
	for member := range t.Children(object) {
		members = append(members, member)
	}
	slices.SortFunc(members, func(a, b Value) int { return bytes.Compare(t.Name(a), t.Name(b)) })
	return members
}

// Canonical is AppendCanonical for a whole document.
func Canonical(document []byte) (string, error) {
	var t Tape
	if err := t.Parse(document); err != nil {
		return "", err
	}
	return string(t.AppendCanonical(nil, Root)), nil
}

// Hash is the same for equal values, in any process. It is stored, so it must never change.
func (t *Tape) Hash(v Value) uint64 {
	kind := t.Kind(v)
	hash := uint64(kind)
	switch kind {
	case String:
		return xxh3.Hash(t.Text(v))
	case Integer, Number:
		return t.hashNumber(v)
	case Boolean:
		hash = Mix(hash, uint64(t.Text(v)[0]))
	case Array:
		for element := range t.Children(v) {
			hash = Mix(hash, t.Hash(element))
		}
	case Object:
		for member, end := v+1, t.End(v); member < end; {
			tok := &t.tokens[member]
			if tok.kind == String { // which spares most members a call
				hash += Mix(tok.nameHash, xxh3.Hash(t.buf[tok.start:tok.end]))
			} else {
				hash += Mix(tok.nameHash, t.Hash(member))
			}
			member = tok.next
		}
	}
	return hash
}

func (t *Tape) hashNumber(v Value) uint64 {
	if short, ok := numtext.ShortOf(t.Text(v)); ok {
		return Mix(uint64(short.Digits), ^uint64(short.Scale))
	}
	n := t.Number(v)
	return ^xxh3.Hash(n.AppendCanonical(make([]byte, 0, 48))) // unlike the same text in a string
}

// Mix combines two hashes, and their order matters.
func Mix(a, b uint64) uint64 {
	high, low := bits.Mul64(a^0x9e3779b97f4a7c15, b^0xc2b2ae3d27d4eb4f)
	return high ^ low
}
