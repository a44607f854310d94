package api

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"
)

// plainLetters has the letters that Unicode does not take apart into a plain one and an accent.
var plainLetters = strings.NewReplacer(
	"ø", "o", "ł", "l", "đ", "d", "ð", "d", "ħ", "h", "ŧ", "t", "ı", "i", "æ", "ae", "œ", "oe", "þ", "th", "’", "'", "ʼ", "'",
)

// firstVowelSign is where the scripts begin whose marks are vowels, which nobody leaves out.
const firstVowelSign = '\u0900'

// plainName spells a name as someone would who cannot type its accents. People are found and sorted by it.
func plainName(name string) string {
	if !strings.ContainsFunc(name, func(r rune) bool { return r >= utf8.RuneSelf }) {
		return strings.ToLower(name)
	}
	bare := strings.Map(func(r rune) rune {
		if r < firstVowelSign && unicode.Is(unicode.Mn, r) || unicode.Is(unicode.Cf, r) {
			return -1
		}
		return r
	}, norm.NFKD.String(name))
	return plainLetters.Replace(norm.NFC.String(cases.Fold().String(bare)))
}
