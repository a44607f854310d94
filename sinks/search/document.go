package search

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/blevesearch/bleve/v2/analysis"
	"github.com/blevesearch/bleve/v2/document"
	index "github.com/blevesearch/bleve_index_api"
	"golang.org/x/text/unicode/norm"

	"github.com/taplake/taplake/pipeline/limits"
)

// The fields of an index.
const (
	textField   = "text"  // words with their positions, for a Query
	stemField   = "stems" // stems with their counts, for a Question
	tagField    = "tag"
	storedField = "stored"
	partsField  = "parts" // what a Roster has of the document
)

// Document is what one hit stands for. One with no parts and no tags is not in the index.
type Document struct {
	ID string `json:"-"`
	// Tags are exact values by which the document can be looked up. No query matches them.
	Tags  []string `json:"g,omitempty"`
	Parts []Part   `json:"p,omitempty"`
}

// Part is the text of one version of a row.
type Part struct {
	Key     string `json:"k"`
	Version int64  `json:"v"`
	// Order is for the document's writer, to keep the parts sorted by.
	Order []byte `json:"o,omitempty"`
	Text  string `json:"t"`
}

// Text is the parts in their order.
func (d *Document) Text() string {
	texts := make([]string, len(d.Parts))
	for i, part := range d.Parts {
		texts[i] = part.Text
	}
	return strings.Join(texts, "\n")
}

// weight is about how many bytes of text would cost as much to index.
func (d *Document) weight() int {
	const documentWeight, tagWeight = 128, 32
	n := documentWeight + len(d.ID) + tagWeight*len(d.Tags)
	for i := range d.Parts {
		n += len(d.Parts[i].Text)
	}
	return n
}

func (d *Document) forIndex() (*document.Document, error) {
	stored, err := json.Marshal(d)
	doc := document.NewDocument(d.ID)
	doc.AddField(document.NewTextFieldCustom(storedField, nil, stored, index.StoreField, noTerms{}))
	doc.AddField(document.NewTextFieldCustom(partsField, nil, d.rosterEntry(), index.StoreField, noTerms{}))
	text := []byte(d.Text())
	doc.AddField(document.NewTextFieldCustom(textField, nil, text, index.IndexField|index.IncludeTermVectors, analyzer{}))
	doc.AddField(document.NewTextFieldCustom(stemField, nil, text, index.IndexField|index.SkipFreqNorm, stemAnalyzer{}))
	for _, tag := range d.Tags {
		doc.AddField(document.NewTextFieldWithIndexingOptions(tagField, nil, []byte(tag), index.IndexField|index.SkipFreqNorm))
	}
	return doc, err
}

// readDocument gives an empty document for an ID that the index lacks.
func readDocument(from index.IndexReader, id string) (*Document, error) {
	d := &Document{ID: id}
	stored, err := from.Document(id)
	if stored != nil && err == nil {
		stored.VisitFields(func(f index.Field) {
			if f.Name() == storedField {
				err = json.Unmarshal(f.Value(), d)
			}
		})
	}
	if err != nil {
		return nil, fmt.Errorf("read the search index: %w", err)
	}
	return d, nil
}

type analyzer struct{}

// Analyze gives terms with their positions. Past limits.SearchPhraseWords, it gives each only once.
func (analyzer) Analyze(text []byte) analysis.TokenStream {
	const wordBytes = 6
	tokens := make([]analysis.Token, 0, min(len(text)/wordBytes+1, limits.SearchPhraseWords))
	position, late := 0, map[string]bool{}
	for w := range words(string(norm.NFC.Bytes(text))) {
		if position++; position > limits.SearchPhraseWords {
			if late[w.term] {
				continue
			}
			late[w.term] = true
		}
		tokens = append(tokens, analysis.Token{Term: []byte(w.term), Position: position})
	}
	return streamOf(tokens)
}

func streamOf(tokens []analysis.Token) analysis.TokenStream {
	stream := make(analysis.TokenStream, len(tokens))
	for i := range tokens {
		stream[i] = &tokens[i]
	}
	return stream
}

type noTerms struct{}

func (noTerms) Analyze([]byte) analysis.TokenStream { return nil }
