package files

import (
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"
)

// MatchName gives the index of the one of names that a stream or header means, or -1: the one
// spelled the same, else the only one that differs just in case, spacing and punctuation.
func MatchName(name string, names []string) int {
	if i := slices.Index(names, name); i >= 0 {
		return i
	}
	found, folded := -1, fold(name)
	for i := range names {
		if fold(names[i]) != folded {
			continue
		}
		if found >= 0 {
			return -1
		}
		found = i
	}
	return found
}

// fold keeps only letters and digits, in lower case.
func fold(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) || unicode.IsMark(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, norm.NFKC.String(name))
}
