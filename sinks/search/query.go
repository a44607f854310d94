package search

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"

	"github.com/taplake/taplake/pipeline/limits"
)

// Query is phrases that a text must all have. A word is a phrase of one term.
type Query struct{ phrases [][]string }

var straightQuotes = strings.NewReplacer("“", `"`, "”", `"`, "„", `"`)

// ParseQuery reads words, and phrases in double quotes. Nothing else has a meaning: what stands between
// two spaces is a phrase, so an ID or an address is found as it is written.
func ParseQuery(text string) (q Query, err error) {
	count := 0
	for i, piece := range strings.Split(straightQuotes.Replace(norm.NFC.String(text)), `"`) {
		phrases := []string{piece}
		if quoted := i%2 == 1; !quoted {
			phrases = strings.Fields(piece)
		}
		for _, phrase := range phrases {
			var terms []string
			for w := range words(phrase) {
				if terms, count = append(terms, w.term), count+1; count > limits.SearchWords {
					return Query{}, fmt.Errorf("a search has at most %d words", limits.SearchWords)
				}
			}
			if len(terms) > 0 {
				q.phrases = append(q.phrases, terms)
			}
		}
	}
	if count == 0 {
		return q, errors.New("the search has no word; punctuation alone is not indexed")
	}
	return q, nil
}

// Find reports whether a text has every phrase, and gives the part of it around the first one found.
func (q Query) Find(text string) (snippet string, found bool) {
	text = norm.NFC.String(text)
	missing := slices.Clone(q.phrases)
	var recent []word
	var first *word
	for w := range words(text) {
		if recent = append(recent, w); len(recent) > 2*limits.SearchWords {
			recent = slices.Delete(recent, 0, limits.SearchWords)
		}
		missing = slices.DeleteFunc(missing, func(phrase []string) bool {
			at := len(recent) - len(phrase)
			ends := at >= 0 && slices.EqualFunc(recent[at:], phrase, func(w word, term string) bool { return w.term == term })
			if ends && first == nil {
				first = &word{start: recent[at].start, end: w.end}
			}
			return ends
		})
		if len(missing) == 0 {
			return around(text, first.start, first.end), true
		}
	}
	return "", false
}

// The bytes of a snippet on either side of what was found.
const (
	bytesBefore = 60
	bytesAfter  = 120
)

// around cuts at a space if there is one, and puts the text on one line.
func around(text string, start, end int) string {
	before, after := text[:start], text[end:]
	if len(before) > bytesBefore {
		before = before[len(before)-bytesBefore:]
		before = "…" + before[strings.IndexAny(before, " \n")+1:]
	}
	if len(after) > bytesAfter {
		after = after[:bytesAfter]
		if space := strings.LastIndexAny(after, " \n"); space >= 0 {
			after = after[:space]
		}
		after += "…"
	}
	return strings.Join(strings.Fields(strings.ToValidUTF8(before+text[start:end]+after, "")), " ")
}
