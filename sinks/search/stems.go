package search

import (
	"iter"
	"strings"
	"sync/atomic"
	"unicode"
	"unicode/utf8"

	"github.com/blevesearch/bleve/v2/analysis"
	"github.com/blevesearch/snowballstem"
	"github.com/blevesearch/snowballstem/english"
	"github.com/blevesearch/snowballstem/russian"
	"github.com/zeebo/xxh3"
	"golang.org/x/text/unicode/norm"
)

// stems gives the terms by which a question finds a text that is in NFC: the stem of each word, and those of the words
// inside it if it is a name. Words with a hyphen between them also give the stem of both as one. In a script with no spaces,
// the terms are each character and each pair of neighbours.
func stems(text string) iter.Seq[word] {
	return func(yield func(word) bool) {
		var lastSingle word
		var last span
		for s := range spans(text) {
			terms := stemsOf(text[s.start:s.end])
			for _, term := range terms {
				if !yield(word{term, s.start, s.end}) {
					return
				}
			}
			if hyphenated(text, last, s) && !yield(word{stemsOf(text[last.start:last.end] + text[s.start:s.end])[0], last.start, s.end}) {
				return
			}
			if last = s; s.class != single {
				continue
			}
			if s.start > 0 && lastSingle.end == s.start && !yield(word{lastSingle.term + terms[0], lastSingle.start, s.end}) {
				return
			}
			lastSingle = word{terms[0], s.start, s.end}
		}
	}
}

// hyphenated reports whether two words may also be written as one, as in e-mail and Wi-Fi. It holds only for the first two
// of a chain, and for none with a digit, so that slugs, dates and IDs add next to nothing to the index.
func hyphenated(text string, a, b span) bool {
	if a.class != letter || b.class != letter || !isHyphen(text[a.end:b.start]) {
		return false
	}
	_, size := utf8.DecodeLastRuneInString(text[:a.start])
	return !isHyphen(text[a.start-size:a.start]) && !strings.ContainsFunc(text[a.start:b.end], unicode.IsDigit)
}

func isHyphen(text string) bool { return text == "-" || text == "\u2010" || text == "\u2011" }

// recentWords spares most words the stemmer, which takes longer than all the rest of indexing them.
var recentWords [1 << 16]atomic.Pointer[stemmedWord]

type stemmedWord struct {
	text  string
	stems []string
}

// stemsOf gives a word's own stem, and then those of the words inside it. The caller must not change them.
func stemsOf(text string) []string {
	const longestName = 256 // beyond which it is encoded data
	if len(text) > longestName {
		return []string{termOf(text)}
	}
	place := &recentWords[xxh3.HashString(text)%uint64(len(recentWords))]
	w := place.Load()
	if w == nil || w.text != text {
		w = &stemmedWord{text: strings.Clone(text)}
		for _, piece := range append([]string{w.text}, inside(w.text)...) {
			own := stem(termOf(piece))
			w.stems = append(w.stems, own)
			if one, plural := strings.CutSuffix(piece, "s"); plural && isAcronym(one) && stem(termOf(one)) != own {
				w.stems = append(w.stems, stem(termOf(one)))
			}
		}
		place.Store(w)
	}
	return w.stems
}

// isAcronym holds for the PDF of PDFs, the pdf of pdfs and the SKU of SKUs. English has no such words, so its stemmer keeps their s.
func isAcronym(text string) bool {
	const shortestSmall = 3 // dns and css are no plurals
	capitals := len(text) > 1 && !strings.ContainsFunc(text, func(r rune) bool { return r < 'A' || r > 'Z' })
	return capitals || len(text) >= shortestSmall && strings.Trim(text, "bcdfghjklmnpqrstvwxz") == ""
}

// stem takes Latin letters for English and Cyrillic for Russian, and leaves any other term as it is.
func stem(term string) string {
	env := snowballstem.NewEnv(term)
	switch {
	case !strings.ContainsFunc(term, func(r rune) bool { return r < 'a' || r > 'z' }):
		english.Stem(env)
	case !strings.ContainsFunc(term, func(r rune) bool { return !unicode.Is(unicode.Cyrillic, r) }):
		russian.Stem(env)
	}
	return env.Current()
}

// inside gives the words in a name such as TravelPolicy, Q3Budget or report2026.
func inside(name string) (all []string) {
	// Letters and digits that take more turns than this are a hash or an ID, whose pieces mean nothing.
	const mostRuns, shortestRun = 3, 3
	for _, hump := range cutAt(name, startsHump) {
		if hump != name && utf8.RuneCountInString(hump) > 1 {
			all = append(all, hump)
		}
		runs := cutAt(hump, func(r []rune, i int) bool { return unicode.IsDigit(r[i]) != unicode.IsDigit(r[i-1]) })
		for _, run := range runs {
			if run != hump && len(runs) <= mostRuns && utf8.RuneCountInString(run) >= shortestRun {
				all = append(all, run)
			}
		}
	}
	return all
}

// startsHump holds for the P of travelPolicy and the S of HTTPServer, but for no letter of PDFs.
func startsHump(r []rune, i int) bool {
	return unicode.IsUpper(r[i]) && (unicode.IsLower(r[i-1]) || i+2 < len(r) && unicode.IsLower(r[i+1]) && unicode.IsLower(r[i+2]))
}

func cutAt(text string, starts func(r []rune, i int) bool) (pieces []string) {
	r, start := []rune(text), 0
	for i := 1; i <= len(r); i++ {
		if i == len(r) || starts(r, i) {
			pieces, start = append(pieces, string(r[start:i])), i
		}
	}
	return pieces
}

// How often a document has a stem is stored in binary: the document has one more term for each bit that is set in the
// number of repeats. bleve's own counts can only be read from the start of a term's list, which takes milliseconds for a
// common word. Its lists of documents are bitmaps, and those are intersected with the few that matter in microseconds.
const (
	repeatBits = 8
	// mostCount is far beyond where BM25 stops rewarding repeats.
	mostCount = 1 << repeatBits
)

// repeatTerm is the term of the documents that have a bit set in their repeats of a stem. No stem has a zero byte.
func repeatTerm(stem string, bit int) []byte { return append([]byte(stem), 0, byte(bit)) }

// countStems adds how often a text has each stem.
func countStems(counts map[string]int, text string) {
	for w := range stems(norm.NFC.String(text)) {
		counts[w.term]++
	}
}

// isOwnStem reports whether a term is its own stem, as most are. A document that has it among its words is found by those,
// which spares the index a second list of the same documents.
func isOwnStem(term string) bool { return stemsOf(term)[0] == term }

type stemAnalyzer struct{}

// Analyze gives each stem once, unless it is among the words, and the terms that say how often it is repeated.
func (stemAnalyzer) Analyze(text []byte) analysis.TokenStream {
	const bytesPerStem, mostExpected = 6, 1024
	counts := make(map[string]int, min(len(text)/bytesPerStem, mostExpected))
	countStems(counts, string(text))
	amongWords := make(map[string]bool, len(counts))
	for w := range words(string(norm.NFC.Bytes(text))) {
		amongWords[w.term] = true
	}
	tokens := make([]analysis.Token, 0, len(counts))
	for stem, count := range counts {
		if !amongWords[stem] || !isOwnStem(stem) {
			tokens = append(tokens, analysis.Token{Term: []byte(stem)})
		}
		for bit, repeats := 0, min(count, mostCount)-1; repeats>>bit != 0; bit++ {
			if repeats>>bit&1 == 1 {
				tokens = append(tokens, analysis.Token{Term: repeatTerm(stem, bit)})
			}
		}
	}
	return streamOf(tokens)
}
