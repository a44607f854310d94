package tape

import (
	"encoding/binary"
	"iter"
	"math/bits"
	"sort"
	"unicode/utf16"
	"unicode/utf8"
)

// plainEnd is the position of the first quote, backslash or control character from i on. It tests
// eight bytes at a time: a subtraction borrows into a byte's top bit where that byte is one of them.
func plainEnd(b []byte, i int) int {
	const ones, tops = 0x0101010101010101, 0x8080808080808080
	for ; ; i += 8 {
		w := binary.LittleEndian.Uint64(b[i : i+8])
		// Flipping one bit moves the quote to 0x20, just above the control characters.
		low, slash := (w^ones*0x02)-ones*0x21, (w^ones*'\\')-ones
		if found := (low | slash) &^ w & tops; found != 0 {
			return i + bits.TrailingZeros64(found)/8
		}
	}
}

// text reads a string from just inside its quote. It returns the range of the content and the
// position after the string.
func (t *Tape) text(i int) (start, end int32, next int) {
	j := plainEnd(t.buf, i)
	if t.buf[j] == '"' {
		return int32(i), int32(j), j + 1
	}
	return t.decode(i, j)
}

var escapes = [256]byte{'"': '"', '\\': '\\', '/': '/', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t'}

// decode is text for a string that is plain only from i to j.
func (t *Tape) decode(i, j int) (start, end int32, next int) {
	b := t.buf
	start = int32(len(b))
	for ; ; j = plainEnd(b, i) {
		if j > i {
			t.runs = append(t.runs, Run{At: int32(len(b)), From: int32(i), Size: int32(j - i)})
		}
		b = append(b, b[i:j]...)
		switch {
		case b[j] == '"':
			t.buf = b
			return start, int32(len(b)), j + 1
		case b[j] != '\\':
			return 0, 0, t.fail(j, "a control character in a string")
		case escapes[b[j+1]] != 0:
			b, i = append(b, escapes[b[j+1]]), j+2
		default:
			r, width := t.codePoint(b[j:])
			if r < 0 {
				return 0, 0, t.fail(j+1, "a bad escape")
			}
			b, i = utf8.AppendRune(b, r), j+width
		}
	}
}

// Run is Size bytes that begin At a place in a value's Text, and were read From one in the document.
type Run struct{ At, From, Size int32 }

// Verbatim gives the Text of a string, and where the document as it was given has it, if it has all of it in one piece.
func (t *Tape) Verbatim(v Value) (text []byte, from int32, ok bool) {
	tok := &t.tokens[v]
	return t.buf[tok.start:tok.end], tok.start, tok.kind == String && int(tok.start) < t.size && !t.replaced
}

// Runs yields the parts of Text that stand in the document as it was given.
func (t *Tape) Runs(v Value) iter.Seq[Run] {
	return func(yield func(Run) bool) {
		if t.replaced {
			return
		}
		tok := &t.tokens[v]
		if int(tok.start) < t.size {
			if tok.kind == String || !t.mended {
				yield(Run{From: tok.start, Size: tok.end - tok.start})
			}
			return
		}
		for _, run := range t.runs[t.firstRun(tok.start):] {
			if run.At >= tok.end || !yield(Run{run.At - tok.start, run.From, run.Size}) {
				return
			}
		}
	}
}

func (t *Tape) firstRun(at int32) int {
	return sort.Search(len(t.runs), func(i int) bool { return t.runs[i].At >= at })
}

const escapeWidth = len(`\u0000`)

// codePoint reads a \u escape or a pair of them. It overwrites one that is half a pair.
func (t *Tape) codePoint(b []byte) (r rune, width int) {
	if r = codeUnit(b); !utf16.IsSurrogate(r) {
		return r, escapeWidth
	}
	if r = utf16.DecodeRune(r, codeUnit(b[escapeWidth:])); r != utf8.RuneError {
		return r, 2 * escapeWidth
	}
	t.lossy, t.mended = true, true
	return r, copy(b, `\ufffd`)
}

func codeUnit(b []byte) (r rune) {
	if b[0] != '\\' || b[1] != 'u' {
		return -1
	}
	for _, c := range b[2:escapeWidth] {
		switch {
		case c-'0' <= 9:
			r = r<<4 | rune(c-'0')
		case c|0x20-'a' < 6:
			r = r<<4 | rune(c|0x20-'a'+10)
		default:
			return -1
		}
	}
	return r
}

// AppendQuoted appends text, which is UTF-8, as a JSON string.
func AppendQuoted[T string | []byte](b []byte, text T) []byte {
	const hex = "0123456789abcdef"
	b = append(b, '"')
	for i := range len(text) {
		switch c := text[i]; {
		case c == '"' || c == '\\':
			b = append(b, '\\', c)
		case c == '\n':
			b = append(b, '\\', 'n')
		case c < ' ':
			b = append(b, '\\', 'u', '0', '0', hex[c>>4], hex[c&15])
		default:
			b = append(b, c)
		}
	}
	return append(b, '"')
}
