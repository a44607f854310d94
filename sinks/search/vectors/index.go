// Package vectors keeps the embeddings of a search index's text, and ranks them by their likeness to a question.
//
// The search index is the truth, and an entry here is only a claim: that a document had a passage with some digest. A
// search believes it only if the document, as far as the reader can open it, has that passage now. So nothing is ever
// deleted in place, the vectors may lag by any time, and the vector of a changed or deleted row still never answers.
// Since a vector is found by the digest of its text, it also outlasts whatever changes the search index but not the text.
//
// A search compares the question with every vector. A graph would be faster, but loses its way when a reader can open
// only one row in a hundred, and would have to be repaired for each erasure.
package vectors

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/taplake/taplake/sinks/search"
)

// format is the version of Index, and of the way that text is cut into passages.
const format = 1

// Index is the vectors of one search index.
type Index struct {
	Format int `json:"format"`
	// Sets has first that of the model which new text is embedded with. A second one serves until the first is complete.
	Sets []*Set `json:"sets"`
}

// Set is the vectors of one model.
type Set struct {
	Model Model         `json:"model"`
	Files []search.File `json:"files,omitempty"`
	// Complete says that it has had all the text at some time.
	Complete bool `json:"complete,omitempty"`
	// Places says how far it has come in each segment of the search index.
	Places map[string]Place `json:"places,omitempty"`
	// Entries counts those in its files, and Lean is its size when it was last known to have none that are out of date.
	Entries int64 `json:"entries,omitempty"`
	Lean    Size  `json:"lean,omitzero"`
	// RetryAt is when the refused passages are sent again, in Unix milliseconds, and Retries how often they have been.
	RetryAt int64 `json:"retryAt,omitempty"`
	Retries int   `json:"retries,omitempty"`
}

// Place is the next passage to look at in a segment, and how many before it the endpoint refused.
type Place struct {
	Document uint32 `json:"document"`
	Passage  int    `json:"passage,omitempty"`
	Refused  int64  `json:"refused,omitempty"`
}

// Size is the entries that some documents needed.
type Size struct {
	Documents int64 `json:"documents"`
	Entries   int64 `json:"entries"`
}

// Decode reads what Encode wrote. No text is an empty index.
func Decode(text string) (*Index, error) {
	x := &Index{Format: format}
	if text == "" {
		return x, nil
	}
	if err := json.Unmarshal([]byte(text), x); err != nil {
		return nil, fmt.Errorf("read the list of vectors: %w", err)
	}
	if x.Format > format {
		return nil, fmt.Errorf("the vectors have format %d, which is newer than this taplake: upgrade it", x.Format)
	}
	return x, nil
}

// Encode gives the index as JSON.
func (x *Index) Encode() string {
	text, _ := json.Marshal(x) // it has only text and whole numbers
	return string(text)
}

// Files lists those of all the sets.
func (x *Index) Files() (files []search.File) {
	for _, s := range x.Sets {
		files = append(files, s.Files...)
	}
	return files
}

// Lead puts a model's set first, and reports whether another was. Of the others, it keeps one that is complete.
// Where the model or a set has no probe yet, the name decides.
func (x *Index) Lead(m Model) (changed bool) {
	at := slices.IndexFunc(x.Sets, func(s *Set) bool {
		return s.Model.Is(m) || s.Model.Name == m.Name && (m.Probe == nil || s.Model.Probe == nil)
	})
	if at != 0 {
		sets := []*Set{{Model: m}}
		if at > 0 {
			sets[0] = x.Sets[at]
		}
		if serving := slices.IndexFunc(x.Sets, func(s *Set) bool { return s.Complete }); serving >= 0 && serving != at {
			sets = append(sets, x.Sets[serving])
		}
		x.Sets = sets
	}
	if x.Sets[0].Model.Probe == nil {
		x.Sets[0].Model = m
	}
	return at != 0
}

// Serving lists the sets that have vectors, in the order in which a search should try them.
func (x *Index) Serving() []*Set {
	sets := slices.Clone(x.Sets)
	if len(sets) > 0 && !sets[0].Complete {
		slices.Reverse(sets)
	}
	return slices.DeleteFunc(sets, func(s *Set) bool { return len(s.Files) == 0 })
}

// Refused counts the passages that the endpoint did not take.
func (s *Set) Refused() (passages int64) {
	for _, place := range s.Places {
		passages += place.Refused
	}
	return passages
}

// Bloated reports that a third of the entries are out of date, if the documents are about as long as they were. As the
// first few documents say little of later ones, it also holds whenever the entries have doubled.
func (s *Set) Bloated(documents int64) bool {
	grown := float64(s.Entries) / float64(s.Lean.Entries)
	return s.Lean.Entries > 0 && (grown > 2 || grown*float64(s.Lean.Documents) > 1.5*float64(documents))
}

// Segments is some open files of vectors.
type Segments []*Segment

// Open maps the set's files. That costs little beside a search, so nobody keeps them open, and a deleted one is soon off the disk.
func (s *Set) Open(ctx context.Context, cache search.LocalCache) (all Segments, err error) {
	for _, f := range s.Files {
		segment, err := openSegment(ctx, cache, f, len(s.Model.Probe))
		if err != nil {
			all.Close()
			return nil, err
		}
		all = append(all, segment)
	}
	return all, nil
}

// Close unmaps them all.
func (all Segments) Close() {
	for _, s := range all {
		s.Close()
	}
}
