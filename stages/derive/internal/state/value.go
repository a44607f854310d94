package state

import "encoding/binary"

// Value is a value of a Map, as it is built or taken apart. Its parts are read in the order in which they were added.
// Values are made by this program and stored under checksums, so they are trusted to be well formed.
type Value []byte

// AddNumber adds an integer.
func (v *Value) AddNumber(n int64) { *v = binary.AppendVarint(*v, n) }

// Number takes an integer.
func (v *Value) Number() int64 {
	n, width := binary.Varint(*v)
	*v = (*v)[width:]
	return n
}

// AddFlags adds up to eight booleans.
func (v *Value) AddFlags(flags ...bool) {
	var packed byte
	for i, set := range flags {
		if set {
			packed |= 1 << i
		}
	}
	*v = append(*v, packed)
}

// Flags takes what AddFlags added.
func (v *Value) Flags(flags ...*bool) {
	for i, flag := range flags {
		*flag = (*v)[0]&(1<<i) != 0
	}
	*v = (*v)[1:]
}

// AddBytes adds some bytes.
func (v *Value) AddBytes(b []byte) {
	v.AddNumber(int64(len(b)))
	*v = append(*v, b...)
}

// Bytes takes some bytes, without copying them.
func (v *Value) Bytes() (b []byte) {
	length := v.Number()
	b, *v = (*v)[:length], (*v)[length:]
	return b
}

// AddText adds each of some strings.
func (v *Value) AddText(texts ...string) {
	for _, text := range texts {
		v.AddNumber(int64(len(text)))
		*v = append(*v, text...)
	}
}

// Text takes one string.
func (v *Value) Text() string { return string(v.Bytes()) }

// AddList adds a list, with add for each of its items.
func AddList[T any](v *Value, items []T, add func(T)) {
	v.AddNumber(int64(len(items)))
	for _, item := range items {
		add(item)
	}
}

// List takes a list, with take for each of its items, and appends it to another.
func List[T any](v *Value, items []T, take func() T) []T {
	for range v.Number() {
		items = append(items, take())
	}
	return items
}
