package tape

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/taplake/taplake/pipeline/data/nonfinite"
	"github.com/taplake/taplake/pipeline/limits"
)

// padding is the zero bytes after the document. No token may hold one, so every loop stops there
// without testing for the end, and a guess can be compared at any place.
const padding = guessBytes

// failed is the position that a step returns once it has set Tape.err.
const failed = -1

// Error says why a document does not parse. It never quotes the document.
type Error struct {
	// TooDeep says that containers nest deeper than limits.RecordDepth.
	TooDeep bool
	problem string
	offset  int
}

func (e *Error) Error() string { return fmt.Sprintf("%s at byte %d", e.problem, e.offset+1) }

// Parse reads a document of less than a gigabyte, which it copies. The error is valid until the next call.
func (t *Tape) Parse(document []byte) *Error {
	if t.borrowed {
		t.giveBack()
	}
	t.size, t.lossy, t.mended, t.replaced, t.nonFinite = len(document), false, false, false, false
	if !utf8.Valid(document) {
		t.err = Error{problem: "text that is not UTF-8", offset: validPrefix(document)}
		return &t.err
	}
	t.buf = append(slices.Grow(t.buf[:0], len(document)+padding), document...)
	t.buf = append(t.buf, make([]byte, padding)...)
	if !t.parse() {
		return &t.err
	}
	if t.names.blankRepeats(t.buf) {
		t.mended = true
		t.parse()
	}
	return nil
}

// Replace reads another spelling of the document that t holds. None of it has a place in what was sent.
func (t *Tape) Replace(document []byte) *Error {
	lossy := t.lossy
	err := t.Parse(document)
	t.lossy, t.replaced = t.lossy || lossy, true
	return err
}

func validPrefix(b []byte) (n int) {
	for {
		r, width := utf8.DecodeRune(b[n:])
		if r == utf8.RuneError && width <= 1 {
			return n
		}
		n += width
	}
}

func (t *Tape) parse() bool {
	t.buf, t.runs, t.names.repeats = t.buf[:t.size+padding], t.runs[:0], t.names.repeats[:0]
	t.tokens = append(t.tokens[:0], token{}, token{})
	i := t.value(skipSpace(t.buf, 0), 0)
	if i == failed {
		return false
	}
	if i = skipSpace(t.buf, i); i != t.size {
		t.fail(i, "more text after the value")
	}
	return i == t.size
}

func (t *Tape) fail(i int, problem string) int {
	if i >= t.size {
		i, problem = t.size, "an unexpected end"
	}
	t.err = Error{problem: problem, offset: i}
	return failed
}

func skipSpace(b []byte, i int) int {
	for b[i] <= ' ' && (b[i] == ' ' || b[i] == '\n' || b[i] == '\t' || b[i] == '\r') {
		i++
	}
	return i
}

// push adds a token, for the caller to fill in.
func (t *Tape) push() *token {
	n := len(t.tokens)
	if n == cap(t.tokens) {
		t.tokens = append(t.tokens, token{})
	}
	t.tokens = t.tokens[:n+1]
	return &t.tokens[n]
}

// value reads the value at i into the last token, and returns the position after it.
func (t *Tape) value(i, depth int) int {
	v := Value(len(t.tokens) - 1)
	var kind Kind
	var end int
	switch t.buf[i] {
	case '"':
		tok := &t.tokens[v]
		tok.kind, tok.next = String, v+1
		tok.start, tok.end, end = t.text(i + 1)
		return end
	case '{':
		kind, end = Object, t.object(v, i, depth+1)
	case '[':
		kind, end = Array, t.array(v, i, depth+1)
	case 't':
		kind, end = Boolean, t.word(i, "true")
	case 'f':
		kind, end = Boolean, t.word(i, "false")
	case 'n':
		kind, end = Null, t.word(i, "null")
	default:
		if kind, end = t.number(i); end == failed {
			kind, end = Null, t.notANumber(i)
		}
	}
	tok := &t.tokens[v]
	tok.kind, tok.next, tok.start, tok.end = kind, Value(len(t.tokens)), int32(i), int32(end)
	return end
}

func (t *Tape) word(i int, word string) int {
	if string(t.buf[i:i+len(word)]) != word {
		return t.fail(i, "no JSON value")
	}
	return i + len(word)
}

// notANumber reads NaN or Infinity where a number has failed.
func (t *Tape) notANumber(i int) int {
	size := nonfinite.Length(t.buf[i:t.size])
	if size == 0 {
		return failed
	}
	t.nonFinite = true
	return i + size
}

func (t *Tape) tooDeep(i int) int {
	t.err = Error{TooDeep: true, problem: "too many levels", offset: i}
	return failed
}

func (t *Tape) object(v Value, i, depth int) int {
	if depth > limits.RecordDepth {
		return t.tooDeep(i)
	}
	b := t.buf // decoding may move buf, but these bytes stay as they are
	if i = skipSpace(b, i+1); b[i] == '}' {
		return i + 1
	}
	own := t.tokens[v].nameHash >> 32
	for names, previous := uint64(0), uint64(0); ; i = skipSpace(b, i+1) {
		tok := t.push()
		tok.parent, tok.at = v, int32(i)
		if g := &t.guesses[(own+previous)%uint64(len(t.guesses))]; g.standsAt(b[i:]) {
			tok.nameStart, tok.nameEnd, tok.nameHash = int32(i+1), int32(i+g.size-2), g.hash
			i += g.size
		} else if i = t.name(tok, i, g); i == failed {
			return failed
		}
		names, previous = names+tok.nameHash, tok.nameHash
		if i = skipSpace(b, i); b[i] != '"' {
			i = t.value(i, depth)
		} else if end := plainEnd(b, i+1); b[end] == '"' { // most members are such strings, and two calls would double their cost
			tok.kind, tok.next, tok.start, tok.end, i = String, Value(len(t.tokens)), int32(i+1), int32(end), end+1
		} else {
			tok.kind, tok.next = String, Value(len(t.tokens))
			tok.start, tok.end, i = t.decode(i+1, end)
		}
		if i == failed {
			return failed
		}
		if b[i] == ',' {
			continue
		}
		if i = skipSpace(b, i); b[i] == '}' {
			t.findRepeats(v, names)
			return i + 1
		} else if b[i] != ',' {
			return t.fail(i, "no comma or closing brace")
		}
	}
}

func (t *Tape) array(v Value, i, depth int) int {
	if depth > limits.RecordDepth {
		return t.tooDeep(i)
	}
	b := t.buf
	if i = skipSpace(b, i+1); b[i] == ']' {
		return i + 1
	}
	for ordinal := int32(0); ; ordinal, i = ordinal+1, skipSpace(b, i+1) {
		tok := t.push()
		tok.parent, tok.nameStart, tok.nameHash = v, ordinal, t.tokens[v].nameHash
		if i = t.value(i, depth); i == failed {
			return failed
		}
		if i = skipSpace(b, i); b[i] == ']' {
			return i + 1
		} else if b[i] != ',' {
			return t.fail(i, "no comma or closing bracket")
		}
	}
}

func (t *Tape) number(i int) (Kind, int) {
	b, kind := t.buf, Integer
	if b[i] == '-' {
		i++
	} else if b[i]-'0' > 9 {
		return kind, t.fail(i, "no JSON value")
	}
	if b[i] == '0' {
		i++
	} else {
		i = t.digits(i)
	}
	if i != failed && b[i] == '.' {
		kind, i = Number, t.digits(i+1)
	}
	if i != failed && b[i]|0x20 == 'e' {
		if b[i+1] == '+' || b[i+1] == '-' {
			i++
		}
		kind, i = Number, t.digits(i+1)
	}
	return kind, i
}

func (t *Tape) digits(start int) int {
	i := start
	for t.buf[i]-'0' <= 9 {
		i++
	}
	if i == start {
		return t.fail(i, "a number that lacks digits")
	}
	return i
}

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
