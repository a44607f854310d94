package vectors

import (
	"crypto/sha256"
	"strings"
	"unicode/utf8"

	"github.com/zeebo/xxh3"

	"github.com/taplake/taplake/pipeline/limits"
	"github.com/taplake/taplake/sinks/search"
)

// Digest stands for the text of a passage. Nobody can make two texts with the same one.
type Digest [digestBytes]byte

const digestBytes = 16

// Passage is as much text as gets one vector.
type Passage struct {
	Text   string
	Digest Digest
}

// Passages cuts a document up. No passage has the text of two parts, since a reader may open only one of them.
func Passages(d *search.Document) (all []Passage) {
	for _, part := range d.Parts {
		for text := strings.TrimSpace(part.Text); text != ""; {
			first := First(text)
			sum := sha256.Sum256([]byte(first))
			all = append(all, Passage{first, Digest(sum[:digestBytes])})
			text = strings.TrimSpace(text[len(first):])
		}
	}
	return all
}

// First is the first passage of a text. It ends at the strongest break in the second half of the bytes that it may have.
// Among equal breaks the words before them decide, and not their place, so after an edit the cuts soon fall where they did.
func First(text string) string {
	const most, deciding = limits.PassageBytes, 24
	if len(text) <= most {
		return text
	}
	cut, strongest, lowest := most/2, -1, uint64(0)
	for at := most / 2; at <= min(most, len(text)-most/4); at++ { // which leaves the last passage more than a few words
		strength := breakAt(text[:at])
		if strength < strongest || !utf8.RuneStart(text[at]) {
			continue
		}
		if hash := xxh3.HashString(text[at-deciding : at]); strength > strongest || hash < lowest {
			cut, strongest, lowest = at, strength, hash
		}
	}
	return strings.TrimRight(text[:cut], " \r\n")
}

// The strengths of a break.
const (
	inWord = iota
	afterWord
	afterSentence
	afterLine
	afterParagraph
)

func breakAt(before string) int {
	switch last, previous := before[len(before)-1], before[len(before)-2]; {
	case last == '\n' && (previous == '\n' || strings.HasSuffix(before, "\n\r\n")):
		return afterParagraph
	case last == '\n':
		return afterLine
	case last == ' ' && (previous == '.' || previous == '?' || previous == '!'), strings.HasSuffix(before, "。"):
		return afterSentence
	case last == ' ':
		return afterWord
	}
	return inWord
}
