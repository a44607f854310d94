//go:build bench

package bench

import (
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/taplake/taplake/test/harness"
)

// A question has from 8 to 24 words, drawn as those of the notes are. So half of them are among the 50 commonest, and
// none is passed over as "the" would be.
const (
	shortestQuestion = 8
	longestQuestion  = 24
	// changes is how many questions are asked right after a commit.
	changes = 20
)

// compareQuestions times the questions of each reader against the 95th percentile of a reader's search by words.
func compareQuestions(s *searcher, text prose, random *rand.Rand, words []string, byWords time.Duration) {
	question := func() string { return text.words(shortestQuestion + random.IntN(longestQuestion-shortestQuestion+1)) }
	report(s.b, "first question as a reader %s", s.time(question(), tenthReader, true).Round(time.Millisecond))
	for _, reader := range []string{fewReader, tenthReader, mostReader} {
		var asked, searched []time.Duration
		s.hits = 0
		for range searches {
			asked = append(asked, s.time(question(), reader, true))
		}
		if s.hits < searches {
			s.b.Fatalf("%d questions of %s had only %d hits", searches, reader, s.hits)
		}
		for _, text := range words {
			searched = append(searched, s.time(text, reader, false))
		}
		took, own := s.p95("--ask as "+reader, asked), s.p95("search as "+reader, searched)
		report(s.b, "--ask as %s takes %.1f times as long as a reader's search (at most 3), and %.1f times as long as their own",
			reader, took.Seconds()/byWords.Seconds(), took.Seconds()/own.Seconds())
	}

	// Nothing that was worked out for the reader outlasts a commit to the access tables.
	var asked, searched []time.Duration
	for n := range changes {
		note := fmt.Sprintf(`{"id": "n%d", "body": %q, "shared": [{"team": "t1"}]}`, n, text.words(60))
		s.c.Produce(s.c.Topic("bench", "notes"), harness.Record(fmt.Sprint("n", n), note))
		s.c.Wait()
		search := s.time(words[n], mostReader, false) // which opens the new versions of the index and the tables
		searched, asked = append(searched, search), append(asked, search+s.time(question(), mostReader, true))
	}
	report(s.b, "right after a commit, a search and then --ask take %.1f times as long as the search alone",
		s.p95("both after a commit", asked).Seconds()/s.p95("search after a commit", searched).Seconds())
}
