//go:build bench

package bench

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/taplake/taplake/test/embedtest"
	"github.com/taplake/taplake/test/harness"
)

const (
	vectorTeams     = 100
	vectorQuestions = 100
	dimensions      = 384
	subjects        = 200
)

// crowded is a model that is hard on stored vectors, in the ways that real ones are. All its vectors lean one way, one
// dimension is far larger than the others, and they come in clusters, so that the tenth and the eleventh are close.
func crowded(_, text string) []float32 {
	const lean, outlier = 1.5, 25
	own := rand.New(rand.NewPCG(xxh3.HashString(text), *seed))
	subject, common := rand.New(rand.NewPCG(own.Uint64N(subjects), 1)), rand.New(rand.NewPCG(0, 2))
	embedding := make([]float32, dimensions)
	for i := range embedding {
		embedding[i] = float32(own.NormFloat64() + subject.NormFloat64() + lean*common.NormFloat64())
	}
	embedding[dimensions/2] += outlier
	return embedding
}

func cosine(a, b []float32) float64 {
	var ab, aa, bb float64
	for i := range a {
		x, y := float64(a[i]), float64(b[i])
		ab, aa, bb = ab+x*y, aa+x*x, bb+y*y
	}
	return ab / math.Sqrt(aa*bb)
}

// BenchmarkVectors embeds 500,000 notes through a mock, and asks as a reader who can open one in a hundred. No note has a
// word of a question, so the hits are those of the vector search alone. They are held to the exact ten nearest.
func BenchmarkVectors(b *testing.B) {
	c, endpoint := services(b).Cluster(b), embedtest.Start(b, crowded)
	flags := []string{"--embeddings-url", endpoint.URL, "--embeddings-model", "crowded", "--embeddings-key", embedtest.Key}
	api := c.StartAPI(flags...)
	c.StartWorker("others", harness.Stages(b, "publish")...)
	publish := c.StartWorker("publish", append([]string{"publish"}, flags...)...)
	c.Apply(notesPlugin)

	client, open := c.Client(), map[string][]float32{}
	produceEach(b, client, c.Topic("bench", "users"), vectorTeams, func(n int) string {
		return fmt.Sprintf(`{"id": "reader%d@example.com", "teams": ["t%[1]d"]}`, n)
	})
	notes := produceEach(b, client, c.Topic("bench", "notes"), size(500_000), func(n int) string {
		body := fmt.Sprint("note ", n)
		if n%vectorTeams == 0 {
			open[fmt.Sprint("n", n)] = crowded("", body)
		}
		return fmt.Sprintf(`{"id": "n%d", "body": %q, "shared": [{"team": "t%d"}]}`, n, body, n%vectorTeams)
	})
	embedded := 0
	api.Await(30*time.Minute, func() error {
		embedded += len(endpoint.Take())
		return atLeast(int64(embedded), notes)
	})
	c.Wait()
	report(b, "embedded %d texts for %d rows; publish took %.1f s of CPU, %d MiB peak",
		embedded+len(endpoint.Take()), notes, cpuSeconds(b, publish), peakMiB(b, publish.PID()))

	var times []time.Duration
	found, wanted := 0, 0
	for n := range vectorQuestions {
		question := "zq" + strings.Repeat("x", n/26) + string(rune('a'+n%26)) + "?"
		var reply struct{ Items []struct{ Key string } }
		times = append(times, timed(func() {
			parameters := url.Values{"q": {question}, "ask": {"true"}, "as": {"reader0@example.com"}, "limit": {"10"}}
			body := harness.Must(harness.Get(c.URL+"/api/search?"+parameters.Encode(), c.Token)).Get(b)
			harness.Check(b, json.Unmarshal([]byte(body), &reply))
		}))
		exact := nearestTen(crowded("", question), open)
		for _, hit := range reply.Items {
			if open[hit.Key] == nil {
				b.Fatalf("the reader was shown %s", hit.Key)
			}
			if slices.Contains(exact, hit.Key) {
				found++
			}
		}
		wanted += len(exact)
	}
	report(b, "a reader of %d rows got %.1f%% of the exact top ten, in a median of %s and %s at the 95th percentile; the API held %d MiB at most",
		len(open), 100*float64(found)/float64(wanted), quantile(times, 0.5).Round(time.Millisecond), quantile(times, 0.95).Round(time.Millisecond), peakMiB(b, api.PID()))
	if 100*found < 95*wanted {
		b.Error("that is less than 95%")
	}
}

func nearestTen(question []float32, among map[string][]float32) (keys []string) {
	scores := map[string]float64{}
	for key, embedding := range among {
		keys, scores[key] = append(keys, key), cosine(question, embedding)
	}
	slices.SortFunc(keys, func(a, b string) int { return cmp.Compare(scores[b], scores[a]) })
	return keys[:min(10, len(keys))]
}
