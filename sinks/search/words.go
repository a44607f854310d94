// Package search is full-text search over documents, with bleve. An index is written in a local folder
// and kept in object storage as files that never change, from where any process can open it.
package search

import (
	"iter"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"
)

// Format is the version of an index: its fields, and how text becomes terms.
const Format = 2

// termBytes is how much of a word tells it from others.
const termBytes = 64

// word is a term, and the bytes of the text that it came from.
type word struct {
	term       string
	start, end int
}

// class is the part that a character takes in a word.
type class int

const (
	separator class = iota
	letter
	// single is a word by itself. Scripts that put no spaces between words are indexed so and searched
	// as phrases, which finds any part of a sentence with no dictionary.
	single
	mark // belongs to the character before it
)

var unspaced = []*unicode.RangeTable{
	unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Hangul, unicode.Bopomofo,
	unicode.Thai, unicode.Lao, unicode.Khmer, unicode.Myanmar, unicode.Tibetan,
}

// Characters that Unicode files under no script of their own.
const (
	zeroWidthSpace = '\u200b'
	kanaLength     = "ーｰ"
	kanaVoicing    = "ﾞﾟ"
)

func classOf(r rune) class {
	switch {
	case r >= 'a' && r <= 'z', r >= 'A' && r <= 'Z', r >= '0' && r <= '9':
		return letter
	case r < utf8.RuneSelf, r == zeroWidthSpace, r == utf8.RuneError:
		return separator
	case unicode.In(r, unicode.M, unicode.Cf), strings.ContainsRune(kanaVoicing, r):
		return mark
	case !unicode.In(r, unicode.L, unicode.N, unicode.So):
		return separator
	case unicode.Is(unicode.So, r), unicode.In(r, unspaced...), strings.ContainsRune(kanaLength, r):
		return single
	}
	return letter
}

// words splits text that is in NFC.
func words(text string) iter.Seq[word] {
	return func(yield func(word) bool) {
		for s := range spans(text) {
			if !yield(word{termOf(text[s.start:s.end]), s.start, s.end}) {
				return
			}
		}
	}
}

// span is the bytes of one word.
type span struct {
	start, end int
	class      class
}

func spans(text string) iter.Seq[span] {
	return func(yield func(span) bool) {
		start, open := 0, separator
		for i, r := range text {
			next := classOf(r)
			if next == mark || next == letter && open == letter {
				continue
			}
			if open != separator && !yield(span{start, i, open}) {
				return
			}
			start, open = i, next
		}
		if open != separator {
			yield(span{start, len(text), open})
		}
	}
}

// termOf drops case and width, and the accents of scripts whose writers often leave them out.
func termOf(text string) string {
	if strings.IndexFunc(text, func(r rune) bool { return r >= utf8.RuneSelf }) < 0 {
		return strings.ToLower(text[:min(len(text), termBytes)])
	}
	optional := false
	bare := strings.Map(func(r rune) rune {
		if !unicode.Is(unicode.Mn, r) {
			optional = unicode.In(r, unicode.Latin, unicode.Greek, unicode.Arabic, unicode.Hebrew)
		} else if optional {
			return -1
		}
		if unicode.In(r, unicode.Cf, unicode.Variation_Selector) {
			return -1
		}
		return r
	}, norm.NFKD.String(text))
	term := norm.NFC.String(cases.Fold().String(bare))
	return strings.ToValidUTF8(term[:min(len(term), termBytes)], "")
}
