//go:build bench

package bench

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/url"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/taplake/taplake/test/harness"
	"github.com/taplake/taplake/test/harness/progress"
)

const notesPlugin = `
slug: bench
visibilityModel: record_acl
taps:
  - name: users
    schema:
      type: object
      required: [id]
      properties:
        id: {type: string, x-transformDedupKey: true, x-accessPrincipal: user}
        teams: {type: array, items: {type: string}, x-accessMemberOf: group}
  - name: notes
    schema:
      type: object
      required: [id]
      properties:
        id: {type: string, x-transformDedupKey: true}
        title: {type: string}
        body: {type: string, x-transformEmbed: {context: [title]}}
        shared:
          type: array
          x-accessGrants: true
          items: {type: object, properties: {team: {type: string, x-accessSubject: group}}}
`

// Each note is shared with one team, and one in rareEvery with the team "rare" too.
const (
	tenthReader = "tenth@example.com" // is in one team
	mostReader  = "most@example.com"  // is in all but one
	fewReader   = "few@example.com"   // is only in the rare one
)

const (
	rareEvery  = 1000
	teams      = 10
	vocabulary = 50_000
	searches   = 200
	scans      = 20
)

// prose draws words by Zipf's law, as a language does.
type prose struct{ ranks *rand.Zipf }

func (p prose) words(count int) string {
	words := make([]string, count)
	for i := range words {
		words[i] = "w" + strconv.FormatUint(36*36*36+p.ranks.Uint64(), 36)
	}
	return strings.Join(words, " ")
}

// BenchmarkSearch indexes 500,000 notes of 65 words, and then searches them with and without a reader.
// A search has one or two words, drawn as those of the notes are but for the 50 commonest. Then readers ask questions.
func BenchmarkSearch(b *testing.B) {
	c, random := services(b).Cluster(b), rand.New(rand.NewPCG(*seed, 0))
	text := prose{rand.NewZipf(random, 1.05, 2, vocabulary)}
	api := c.StartAPI()
	c.StartWorker("others", harness.Stages(b, "publish")...)
	publish := c.StartWorker("publish", "publish")
	c.Apply(notesPlugin)
	publish.Stop()

	client, bytes := c.Client(), 0
	users := [][2]string{{tenthReader, `"t0"`}, {mostReader, `"t1", "t2", "t3", "t4", "t5", "t6", "t7", "t8", "t9"`}, {fewReader, `"rare"`}}
	records := produceEach(b, client, c.Topic("bench", "users"), len(users), func(n int) string {
		return fmt.Sprintf(`{"id": %q, "teams": [%s]}`, users[n][0], users[n][1])
	})
	notes := produceEach(b, client, c.Topic("bench", "notes"), size(500_000), func(n int) string {
		title, body := text.words(5), text.words(60)
		bytes += len(title) + len(body)
		shared := fmt.Sprintf(`{"team": "t%d"}`, random.IntN(teams))
		if n%rareEvery == 0 {
			shared += `, {"team": "rare"}`
		}
		return fmt.Sprintf(`{"id": "n%d", "title": %q, "body": %q, "shared": [%s]}`, n, title, body, shared)
	})
	watch := progress.Open(b, c)
	api.Await(10*time.Minute, func() error {
		if behind := api.Metric("taplake_lag_records", `stage="derive"`); behind > 0 {
			return fmt.Errorf("derive is %v commits behind", behind)
		}
		return atLeast(harness.Must(watch.Committed(b.Context())).Get(b), records+notes)
	})
	took := timed(func() {
		publish = c.StartWorker("publish", "publish")
		c.Wait()
	})
	report(b, "indexed %d rows, %d MiB of text, in %.1f s: %.0f rows/s, %.1f s of CPU, %d MiB peak",
		notes, bytes>>20, took.Seconds(), float64(notes)/took.Seconds(), cpuSeconds(b, publish), peakMiB(b, publish.PID()))
	s, words := &searcher{b: b, c: c}, queries(random)
	compareQuestions(s, text, random, words, compareSearches(s, words))
	report(b, "the API held %d MiB at most", peakMiB(b, api.PID()))
}

func queries(random *rand.Rand) (all []string) {
	const commonest = 50
	ranks := rand.NewZipf(random, 1.05, 2+commonest, vocabulary-commonest)
	for range searches {
		var words []string
		for range 1 + random.IntN(2) {
			words = append(words, "w"+strconv.FormatUint(36*36*36+commonest+ranks.Uint64(), 36))
		}
		all = append(all, strings.Join(words, " "))
	}
	return all
}

// searcher times requests, and counts their hits.
type searcher struct {
	b    *testing.B
	c    *harness.Cluster
	hits int
}

func (s *searcher) time(text, as string, ask bool) time.Duration {
	var reply struct{ Items []json.RawMessage }
	defer func() { s.hits += len(reply.Items) }()
	address := s.c.URL + "/api/search?" + url.Values{"q": {text}, "as": {as}, "ask": {strconv.FormatBool(ask)}}.Encode()
	return timed(func() {
		harness.Check(s.b, json.Unmarshal([]byte(harness.Must(harness.Get(address, s.c.Token)).Get(s.b)), &reply))
	})
}

func (s *searcher) p95(name string, times []time.Duration) time.Duration {
	report(s.b, "%-28s median %6.1f ms, 95th percentile %6.1f ms", name, 1000*quantile(times, 0.5).Seconds(), 1000*quantile(times, 0.95).Seconds())
	return quantile(times, 0.95)
}

// compareSearches gives the 95th percentile of a reader's search.
func compareSearches(s *searcher, texts []string) time.Duration {
	report(s.b, "first search %s, first as a reader %s",
		s.time(texts[0], "", false).Round(time.Millisecond), s.time(texts[0], tenthReader, false).Round(time.Millisecond))
	var open, filtered, scanned []time.Duration
	for _, text := range texts {
		open, filtered = append(open, s.time(text, "", false)), append(filtered, s.time(text, tenthReader, false))
	}
	if s.hits == 0 {
		s.b.Fatal("no search found anything")
	}
	start := timed(func() { s.c.Query("SELECT 1") })
	for _, text := range texts[:scans] {
		like := "title || ' ' || body LIKE '%" + strings.ReplaceAll(text, " ", "%' AND title || ' ' || body LIKE '%") + "%'"
		scanned = append(scanned, timed(func() { s.c.Query("SELECT id FROM bench.notes WHERE "+like, "--as", tenthReader) })-start)
	}
	unfiltered, asReader, like := s.p95("search", open), s.p95("search as a reader", filtered), s.p95("LIKE as a reader", scanned)
	report(s.b, "a reader's search is %.1f times as fast as LIKE, and takes %.1f times as long as one with no filter",
		like.Seconds()/asReader.Seconds(), asReader.Seconds()/unfiltered.Seconds())
	return asReader
}
