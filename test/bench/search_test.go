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
        team: {type: string, x-accessMemberOf: group}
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

// Each note is shared with one team, so a reader can open a tenth of them.
const (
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
// A search has one or two words, drawn as those of the notes are but for the 50 commonest.
func BenchmarkSearch(b *testing.B) {
	c, random := services(b).Cluster(b), rand.New(rand.NewPCG(*seed, 0))
	text := prose{rand.NewZipf(random, 1.05, 2, vocabulary)}
	api := c.StartAPI()
	c.StartWorker("others", harness.Stages(b, "publish")...)
	publish := c.StartWorker("publish", "publish")
	c.Apply(notesPlugin)
	publish.Stop()

	client, bytes := c.Client(), 0
	records := produceEach(b, client, c.Topic("bench", "users"), teams, func(n int) string {
		return fmt.Sprintf(`{"id": "reader%d@example.com", "team": "t%[1]d"}`, n)
	})
	notes := produceEach(b, client, c.Topic("bench", "notes"), size(500_000), func(n int) string {
		title, body := text.words(5), text.words(60)
		bytes += len(title) + len(body)
		return fmt.Sprintf(`{"id": "n%d", "title": %q, "body": %q, "shared": [{"team": "t%d"}]}`, n, title, body, random.IntN(teams))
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
	compareSearches(b, c, queries(random))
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

func compareSearches(b *testing.B, c *harness.Cluster, texts []string) {
	const reader = "reader0@example.com"
	hits := 0
	search := func(text, as string) time.Duration {
		var reply struct{ Items []json.RawMessage }
		defer func() { hits += len(reply.Items) }()
		return timed(func() {
			body := harness.Must(harness.Get(c.URL+"/api/search?"+url.Values{"q": {text}, "as": {as}}.Encode(), c.Token)).Get(b)
			harness.Check(b, json.Unmarshal([]byte(body), &reply))
		})
	}
	report(b, "first search %s, first as a reader %s", search(texts[0], "").Round(time.Millisecond), search(texts[0], reader).Round(time.Millisecond))
	var open, filtered, scanned []time.Duration
	for _, text := range texts {
		open, filtered = append(open, search(text, "")), append(filtered, search(text, reader))
	}
	if hits == 0 {
		b.Fatal("no search found anything")
	}
	start := timed(func() { c.Query("SELECT 1") })
	for _, text := range texts[:scans] {
		like := "title || ' ' || body LIKE '%" + strings.ReplaceAll(text, " ", "%' AND title || ' ' || body LIKE '%") + "%'"
		scanned = append(scanned, timed(func() { c.Query("SELECT id FROM bench.notes WHERE "+like, "--as", reader) })-start)
	}
	p95 := func(name string, times []time.Duration) float64 {
		report(b, "%-20s median %6.1f ms, 95th percentile %6.1f ms", name, 1000*quantile(times, 0.5).Seconds(), 1000*quantile(times, 0.95).Seconds())
		return quantile(times, 0.95).Seconds()
	}
	unfiltered, asReader, like := p95("search", open), p95("search as a reader", filtered), p95("LIKE as a reader", scanned)
	report(b, "a reader's search is %.1f times as fast as LIKE, and takes %.1f times as long as one with no filter", like/asReader, asReader/unfiltered)
}
