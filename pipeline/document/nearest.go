package document

import (
	"fmt"
	"strings"
)

// namesListed is the most names that a hint spells out.
const namesListed = 8

// Hint tells the writer of a name that is not known which one they may have meant.
func Hint(name string, known []string) string {
	nearest, edits := Nearest(name, known)
	switch {
	case len(known) == 0:
		return "there is none to choose from"
	case edits > len(nearest)/2 && len(known) == 1:
		return "the only one is " + nearest
	case edits > len(nearest)/2 && len(known) <= namesListed:
		return "use one of " + strings.Join(known, ", ")
	}
	return fmt.Sprintf("did you mean %s?", nearest)
}

// Nearest finds the known name that is the fewest edits from name, ignoring case.
func Nearest(name string, known []string) (nearest string, edits int) {
	for i, candidate := range known {
		if d := distance(folded(name), folded(candidate)); i == 0 || d < edits {
			nearest, edits = candidate, d
		}
	}
	return nearest, edits
}

func folded(name string) []rune { return []rune(strings.ToLower(shorten(name))) }

// distance is Levenshtein's.
func distance(a, b []rune) int {
	costs := make([]int, len(b)+1)
	for j := range costs {
		costs[j] = j
	}
	for i := range a {
		diagonal := costs[0]
		costs[0] = i + 1
		for j := range b {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, costs[j+1] = costs[j+1], min(diagonal, costs[j]+1, costs[j+1]+1)
		}
	}
	return costs[len(b)]
}

// shorten cuts a name that is too long to be worth showing whole.
func shorten(name string) string {
	const shown = 80
	if len(name) <= shown {
		return name
	}
	return strings.ToValidUTF8(name[:shown], "") + "…"
}
