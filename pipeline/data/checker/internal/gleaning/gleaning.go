// Package gleaning picks values out of text that no parser takes. It goes by the marks around each name and keeps
// no count of quotes, so a fault in one place does not spoil what comes after it.
package gleaning

import (
	"bytes"
	"encoding/json"
	"iter"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/taplake/taplake/pipeline/data/spelled"
)

const (
	space = " \t\r\n"
	// longest bounds a name and a value, so that no text takes more than linear time.
	longest = 1024
	// most bounds the values that are given, and the depth at which they are looked for.
	most = 1024
)

// wrappers are the members in which producers put a whole record.
var wrappers = []string{"", "payload", "before", "after", "data", "record", "value", "body"}

// Members gives the scalars that text has at any of some paths, whatever the case of the names. The record may be in
// an array, a wrapper or a string, and may have single quotes or none. A value that may be cut short is left out.
func Members(text []byte, paths [][]string) (values []string) {
	var within []string
	var last string // the name of the member whose value is about to begin
	for i := 0; i < len(text) && len(values) < most && len(within) < most; i++ {
		switch text[i] {
		case '{':
			within, last = append(within, last), ""
		case '}':
			within, last = within[:max(0, len(within)-1)], ""
		case ',':
			last = ""
		case ':', '=':
			name := nameBefore(text[max(0, i-longest):i], i <= longest)
			if name == "" {
				continue
			}
			last = name
			if slices.ContainsFunc(paths, func(path []string) bool { return leadsTo(within, name, path) }) {
				if value := valueAfter(text[i+1 : min(len(text), i+1+longest)]); value != "" {
					values = append(values, value)
				}
			}
		}
	}
	return values
}

func leadsTo(within []string, name string, path []string) bool {
	same := func(a, b string) bool { return a == b || spelled.Fold(a) == spelled.Fold(b) }
	outer := len(within) - (len(path) - 1)
	return outer >= 0 && same(name, path[len(path)-1]) && slices.EqualFunc(within[outer:], path[:len(path)-1], same) &&
		!slices.ContainsFunc(within[:outer], func(name string) bool { return !slices.Contains(wrappers, name) })
}

// nameBefore is the name that ends some text, or empty. One without quotes must stand where a member can begin.
func nameBefore(text []byte, fromStart bool) string {
	if text = bytes.TrimRight(text, space); len(text) == 0 {
		return ""
	}
	if quote := text[len(text)-1]; quote == '"' || quote == '\'' {
		text = bytes.TrimRight(text[:len(text)-1], `\`)
		return string(text[bytes.LastIndexAny(text, `"'{,`)+1:])
	}
	start := bytes.LastIndexAny(text, space+`"'{},;:=[]()?&`) + 1
	before := bytes.TrimRight(text[:start], " \t")
	if len(before) == 0 && fromStart || len(before) > 0 && strings.IndexByte("{,;(\r\n", before[len(before)-1]) >= 0 {
		return string(text[start:])
	}
	return ""
}

// valueAfter is the scalar that some text begins with, or empty.
func valueAfter(text []byte) string {
	text = bytes.TrimLeft(text, space+"[")
	for _, quote := range []string{`"`, `'`, `\"`} {
		if rest, quoted := bytes.CutPrefix(text, []byte(quote)); quoted {
			return upTo(rest, quote)
		}
	}
	end := bytes.IndexAny(text, space+`,;{}[])"`)
	if end <= 0 || string(text[:end]) == "null" {
		return ""
	}
	return string(text[:end])
}

func upTo(text []byte, quote string) (value string) {
	for i := 0; i < len(text); i++ {
		if bytes.HasPrefix(text[i:], []byte(quote)) {
			if json.Unmarshal(slices.Concat([]byte{'"'}, text[:i], []byte{'"'}), &value) != nil {
				return string(text[:i])
			}
			return value
		}
		if text[i] == '\\' {
			i++
		}
	}
	return ""
}

// shortestWord is the length from which a word is unlikely to be somebody's key by chance.
const shortestWord = 8

// Words yields what may be a key in the first megabyte of any bytes: the long words of text, and in other bytes also
// what follows its own length, as Avro and Protobuf write strings. Digits alone are left out, as they may count anything.
func Words(data []byte) iter.Seq[[]byte] {
	const looked = 1 << 20
	data = data[:min(len(data), looked)]
	isControl := func(r rune) bool { return r < ' ' || r == utf8.RuneError }
	return func(yield func([]byte) bool) {
		offer := func(word []byte) bool {
			return len(word) < shortestWord || len(bytes.Trim(word, "0123456789")) == 0 || yield(word)
		}
		for word := range bytes.FieldsFuncSeq(data, func(r rune) bool { return isControl(r) || strings.ContainsRune(` "',;={}[]()<>|\&`, r) }) {
			_, named, _ := bytes.Cut(word, []byte{':'})
			if trimmed := bytes.Trim(word, ".:!?"); !offer(word) || !offer(named) || len(trimmed) < len(word) && !offer(trimmed) {
				return
			}
		}
		if !bytes.ContainsFunc(data, func(r rune) bool { return isControl(r) && !strings.ContainsRune(space, r) }) {
			return
		}
		for i, b := range data[:min(len(data), looked/16)] {
			for _, length := range [...]int{int(b), int(b) / 2} {
				if end := i + 1 + length; b < utf8.RuneSelf && end <= len(data) && !bytes.ContainsFunc(data[i+1:end], isControl) && !offer(data[i+1:end]) {
					return
				}
			}
		}
	}
}
