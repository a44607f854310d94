package search

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"github.com/blevesearch/bleve/v2/analysis"
	"github.com/blevesearch/bleve/v2/analysis/lang/en"
	"golang.org/x/text/unicode/norm"

	"github.com/taplake/taplake/pipeline/limits"
)

// Question is stems, of which a text needs any one.
type Question struct {
	// Text is the question as it was asked.
	Text   string
	counts map[string]int // how often it has each stem
}

// contractions matches a negated verb, and what an apostrophe adds to another word.
var contractions = regexp.MustCompile(`(?i)\b[a-z]+n['’]t\b|\b['’](s|d|m|ll|re|ve)\b`)

// ParseQuestion reads a question as people type it. No character has a meaning. Words such as "the" and "how" count
// only if there is no other.
func ParseQuestion(text string) (*Question, error) {
	if len(text) > limits.SearchQuestionBytes {
		return nil, fmt.Errorf("a question has at most %d bytes, and this one has %d", limits.SearchQuestionBytes, len(text))
	}
	q, bare := &Question{Text: text, counts: map[string]int{}}, contractions.ReplaceAllString(norm.NFC.String(text), " ")
	shouted := !strings.ContainsFunc(bare, unicode.IsLower)
	for w := range stems(bare) {
		if !isFiller(bare[w.start:w.end], shouted) {
			q.counts[w.term]++
		}
	}
	if len(q.counts) == 0 {
		countStems(q.counts, text)
	}
	if len(q.counts) == 0 {
		return nil, errors.New("the question has no word; punctuation alone is not indexed")
	}
	return q, nil
}

var stopWords = sync.OnceValue(func() analysis.TokenMap {
	list := analysis.NewTokenMap()
	_ = list.LoadBytes(en.EnglishStopWords) // reading from memory never fails
	return list
})

// isFiller reports whether a word says next to nothing of what is sought. Capitals mark one that does, such as IT or US,
// unless the whole question is in them.
func isFiller(text string, shouted bool) bool {
	if r, size := utf8.DecodeRuneInString(text); classOf(r) == single {
		// A character that only spells a sound counts in its pairs.
		alone := !strings.ContainsFunc(text[size:], func(r rune) bool { return classOf(r) == single })
		return alone && !unicode.In(r, unicode.Han, unicode.Hangul, unicode.So)
	}
	acronym := !shouted && len(text) > 1 && !strings.ContainsFunc(text, unicode.IsLower)
	return !acronym && stopWords()[termOf(text)]
}

// snippetReach is how far past its first match a text is searched for a better one.
const snippetReach = 128 << 10

// Snippet gives the part of a text where the weightiest of the question's stems stand together, if it has any.
func (a *Answers) Snippet(text string) (snippet string, found bool) {
	text = norm.NFC.String(text)
	var window []word
	var best word
	var most float32
	within, reach := map[string]int{}, len(text)
	weight := float32(0) // of the stems in the window, each once
	for w := range stems(text) {
		if w.start > reach {
			break
		}
		if a.weights[w.term] == 0 {
			continue
		}
		reach, window = min(reach, w.end+snippetReach), append(window, w)
		if within[w.term]++; within[w.term] == 1 {
			weight += a.weights[w.term]
		}
		for ; w.end-window[0].end > bytesAfter; window = window[1:] {
			if within[window[0].term]--; within[window[0].term] == 0 {
				weight -= a.weights[window[0].term]
			}
		}
		if !found || weight*slack > most {
			best, most, found = window[0], weight, true
		}
	}
	if !found {
		return "", false
	}
	return around(text, best.start, best.end), true
}
