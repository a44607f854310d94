package publish

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/taplake/taplake/api/access"
	"github.com/taplake/taplake/api/finder"
	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/limits"
	"github.com/taplake/taplake/sinks/iceberg"
	"github.com/taplake/taplake/sinks/objects"
	"github.com/taplake/taplake/sinks/search"
	"github.com/taplake/taplake/sinks/search/embedding"
	"github.com/taplake/taplake/sinks/search/vectors"
	"github.com/taplake/taplake/stages/derive"
	"github.com/taplake/taplake/test/embedtest"
	"github.com/taplake/taplake/test/rig"
)

// embedFixture also steps embedders by hand. Its questions are anagrams, which only a vector answers.
type embedFixture struct {
	*fixture
	endpoint  *embedtest.Endpoint
	embedders []*embedder
	reader    string
}

func newEmbedFixture(t *testing.T, taps ...string) *embedFixture {
	r := &embedFixture{fixture: newFixture(t, taps...), endpoint: embedtest.Start(t, embedtest.Anagrams)}
	r.restart("one")
	return r
}

// restart has new processes with none of the local files use a model, or with no name no endpoint.
func (r *embedFixture) restart(model string) {
	r.stop()
	r.newFinder()
	if model != "" {
		var err error
		r.finder.Embeddings, err = embedding.Connect(embedding.Config{URL: r.endpoint.URL, Model: model, Key: embedtest.Key})
		r.Must(err)
	}
	u, dir := unit{r.Env, &iceberg.Lake{DB: r.DB, Objects: r.store, Patience: 1}, workspace}, r.TempDir()
	r.embedders = nil
	for number := range lanes {
		r.embedders = append(r.embedders, newEmbedder(lane{u, dir, number}, r.finder.Embeddings))
	}
}

// tryEmbed steps until nothing is due.
func (r *embedFixture) tryEmbed() error {
	err := r.work()
	for _, e := range r.embedders {
		for again := true; again && err == nil; {
			again, err = e.step(r.Context())
		}
	}
	return err
}

// embeds sends records, and checks which texts the endpoint embeds for them.
func (r *embedFixture) embeds(tap string, records []string, want ...string) {
	r.Helper()
	r.send(tap, records...)
	r.Must(r.tryEmbed())
	rig.SameLines(r, "embedded", r.endpoint.Take(), want...)
}

func (r *embedFixture) vectors() control.VectorIndex {
	x, err := r.DB.VectorIndexes.Get(r.Context(), r.Tap("p.t").ID)
	r.Must(err)
	return x
}

func (r *embedFixture) catchUp() {
	r.Helper()
	rig.Eventually(r, "the vectors have caught up", func() bool {
		r.Must(r.tryEmbed())
		x := r.vectors()
		return x.Problem == "" && x.Waiting+x.Refused == 0
	})
}

func (r *embedFixture) ask(question string, limit int) finder.Result {
	r.Helper()
	request := finder.Request{Workspace: workspace, Limit: limit}
	var err error
	request.Question, err = search.ParseQuestion(question)
	if r.Must(err); r.reader != "" {
		request.Reader, err = access.NewChecker(r.Env, r.Files).Reader(r.Context(), workspace, r.reader)
		r.Must(err)
	}
	result, err := r.finder.Search(r.Context(), request)
	r.Must(err)
	return result
}

// answers checks the keys of a question's hits, in any order, and gives its notices.
func (r *embedFixture) answers(question string, want ...string) string {
	r.Helper()
	var got []string
	result := r.ask(question, 1000)
	for _, hit := range result.Hits {
		got = append(got, hit.Key)
	}
	rig.SameLines(r, question, got, want...)
	return strings.Join(result.Notices, "; ")
}

// holds reports whether any file that the tap's vectors need has a passage.
func (r *embedFixture) holds(text string) bool {
	digest := vectors.Passages(&search.Document{Parts: []search.Part{{Text: text}}})[0].Digest
	w, err := r.DB.Writers.Get(r.Context(), control.VectorWriter(r.Tap("p.t").ID))
	r.Must(err)
	files, err := iceberg.StateFiles(w)
	r.Must(err)
	return slices.ContainsFunc(files, func(location string) bool {
		data, err := r.Files.Get(r.Context(), location)
		r.Must(err)
		return bytes.Contains(data, digest[:])
	})
}

// bodies makes a record of each key=text.
func bodies(pairs ...string) (records []string) {
	for _, pair := range pairs {
		key, body, _ := strings.Cut(pair, "=")
		records = append(records, fmt.Sprintf(`{"id": %q, "body": %q}`, key, body))
	}
	return records
}

func TestOnlyNewTextIsEmbedded(t *testing.T) {
	r := newEmbedFixture(t, "t: n: {type: integer}, secret: {type: string}, body: "+text)
	r.embeds("t", append(bodies("a=owl", "b=heron", "c=owl", "d= "), `{"id": "e", "secret": "badger"}`), "owl", "heron")
	r.answers("lwo?", "a", "c")
	r.embeds("t", []string{`{"id": "a", "body": "owl", "n": 1}`})
	r.restart("one")
	r.embeds("t", bodies("b=stork", "f=owl"), "stork")

	t.Log("the search index is built again, for a field that joins it and one that leaves")
	r.apply("t: n: {type: integer}, secret: " + text + ", body: " + text)
	r.embeds("t", nil, "badger")
	r.answers("regdab?", "e")
	r.apply("t: n: {type: integer}, secret: {type: string}, body: " + text)
	r.embeds("t", nil)
	r.answers("regdab?")
	r.answers("lwo?", "a", "c", "f")
	if r.holds("badger") || !r.holds("owl") {
		t.Error("the files have other passages than the search index")
	}
	r.apply("t: n: {type: integer}, secret: {type: string}, body: {type: string}")
	if r.embeds("t", nil); r.holds("owl") {
		t.Error("the vectors outlast the annotation")
	}
}

func TestBothRankingsAreFused(t *testing.T) {
	r := newEmbedFixture(t, "t: body: "+text)
	r.embeds("t", bodies("meaning=low", "both=owl heron", "words=owls", "neither=stork"), "low", "owl heron", "owls", "stork")
	r.answers("owl?", "both", "meaning", "words")
	rig.Same(t, "the best", r.ask("owl?", 1).Hits, []finder.Hit{{Table: "p.t", Key: "both", Snippet: "owl heron"}})
	rig.Same(t, "by meaning", r.ask("krots?", 1).Hits, []finder.Hit{{Table: "p.t", Key: "neither", Snippet: "stork"}})
	r.finds("owl", "t/both")
}

func TestABacklogIsNotSentOnceItsFieldHasLeftThePlan(t *testing.T) {
	r := newEmbedFixture(t, "t: title: "+text+", body: "+text)
	r.send("t", `{"id": "a", "title": "owl", "body": "badger"}`)
	r.apply("t: title: " + text + ", body: {type: string}")
	for _, e := range r.embedders { // before the catalog and the search index have heard of the plan
		_, err := e.step(t.Context())
		r.Must(err)
	}
	r.embeds("t", nil, "owl")
}

func TestAnEndpointThatIsDownLeavesWordsCurrentAndOldVectorsSilent(t *testing.T) {
	for _, status := range []int{http.StatusServiceUnavailable, http.StatusTooManyRequests, http.StatusBadRequest} {
		t.Run(http.StatusText(status), func(t *testing.T) {
			r := newEmbedFixture(t, "t: body: "+text)
			r.embeds("t", bodies("a=owl", "b=heron", "c=crane"), "owl", "heron", "crane")
			r.endpoint.SetRule(embedtest.Fail(status, ""))
			r.embeds("t", append(bodies("a=stork", "d=badger"), "b"))
			if x := r.vectors(); !strings.Contains(x.Problem, fmt.Sprint(status)) || strings.Contains(x.Problem, "stork") || x.Waiting != 2 || x.Refused != 0 {
				t.Errorf("the index says %+v", x)
			}
			if notice := r.answers("stork enarc?", "a"); !strings.Contains(notice, "words alone") {
				t.Errorf("the notice is %q", notice)
			}
			r.endpoint.SetRule(nil)
			r.answers("lwo noreh enarc krots?", "c")
			r.catchUp()
			rig.SameLines(t, "embedded later", r.endpoint.Take(), "stork", "badger")
			rig.Same(t, "notice", r.answers("lwo noreh enarc krots?", "a", "c"), "")
		})
	}
}

func TestAnEndpointThatHangsHoldsUpOnlyOneQuestion(t *testing.T) {
	r := newEmbedFixture(t, "t: body: "+text)
	r.embeds("t", bodies("a=owl"), "owl")
	r.endpoint.SetRule(embedtest.Hang)
	_, _, err := r.finder.Embeddings.Question(t.Context(), "one", "owl?", time.Now().Add(50*time.Millisecond))
	if err == nil || !strings.Contains(err.Error(), "did not answer") {
		t.Fatalf("got %v", err)
	}
	began := time.Now()
	if notice := r.answers("owl?", "a"); notice == "" || time.Since(began) >= limits.QuestionEmbedWait {
		t.Errorf("the next took %s, with the notice %q", time.Since(began), notice)
	}
}

func TestARefusedPassageHoldsUpNoOtherAndIsTriedAgain(t *testing.T) {
	for _, status := range []int{http.StatusRequestEntityTooLarge, http.StatusBadGateway} {
		t.Run(http.StatusText(status), func(t *testing.T) {
			r := newEmbedFixture(t, "t: body: "+text)
			r.endpoint.SetRule(embedtest.Fail(status, "badger"))
			r.send("t", bodies("a=owl", "b=badger", "c=heron", "d=stork")...)
			rig.Eventually(t, "the passage is refused", func() bool {
				r.Must(r.tryEmbed())
				x := r.vectors()
				return x.Refused == 1 && x.Waiting == 0 && x.Problem == ""
			})
			r.answers("lwo regdab noreh krots?", "a", "c", "d")

			r.endpoint.SetRule(nil)
			x := r.vectors() // whose time to try again is brought forward
			index, err := vectors.Decode(x.Sets)
			r.Must(err)
			x.RetryAt, index.Sets[0].RetryAt = 1, 1
			x.Sets = index.Encode()
			r.Must(r.DB.VectorIndexes.Set(t.Context(), x))
			r.catchUp()
			rig.SameLines(t, "embedded", r.endpoint.Take(), "owl", "badger", "heron", "stork")
			r.answers("regdab?", "b")
		})
	}
}

func TestAnErasureReachesTheVectorsWithNoEndpoint(t *testing.T) {
	r := newEmbedFixture(t, "t: body: "+text)
	r.embeds("t", bodies("a=owl", "b=heron", "c=crane", "d=stork", "e=badger"), "owl", "heron", "crane", "stork", "badger")
	r.restart("")
	if r.embeds("t", append(bodies("f=wren"), "a")); !r.holds("owl") {
		t.Fatal("the deletion alone has rewritten the files")
	}
	tap := r.Tap("p.t")
	r.Must(r.DB.Purges.Ask(t.Context(), control.SearchWriter(tap.ID), tap))
	r.Must(r.DB.Purges.Ask(t.Context(), control.VectorWriter(tap.ID), tap))
	r.embeds("t", nil)
	asked, err := r.DB.Purges.Asked(t.Context(), workspace)
	if r.Must(err); len(asked) > 0 || r.holds("owl") {
		t.Errorf("the passage is still there, or %v still asked", asked)
	}
	r.restart("one")
	r.embeds("t", nil, "wren")
	r.answers("lwo noreh nerw?", "b", "f")
}

func TestTheOldModelServesUntilTheNewIsComplete(t *testing.T) {
	r := newEmbedFixture(t, "t: body: "+text)
	r.embeds("t", bodies("a=owl", "b=heron"), "owl", "heron")
	r.endpoint.SetRule(func(w http.ResponseWriter, raw *http.Request, asked *embedtest.Request) bool {
		return asked.Model == "two" && embedtest.Fail(http.StatusTooManyRequests, "owl")(w, raw, asked)
	})
	r.restart("two")
	r.embeds("t", nil)
	r.answers("lwo?", "a")
	r.restart("one")
	r.embeds("t", nil)

	r.endpoint.SetRule(nil)
	r.restart("two")
	r.embeds("t", nil, "owl", "heron")
	r.endpoint.SetRule(embedtest.Serve("two"))
	r.answers("lwo?", "a")
	if index, err := vectors.Decode(r.vectors().Sets); err != nil || len(index.Sets) != 1 {
		t.Errorf("the old vectors stay: %v", err)
	}
}

func TestAnotherModelUnderTheSameNameIsNeverComparedWithTheOld(t *testing.T) {
	r := newEmbedFixture(t, "t: body: "+text)
	var everything []string // so that whatever the other model makes of a question, an old vector is like it
	for i := range 4000 {
		everything = append(everything, strings.Repeat("x", i%20)+strings.Repeat("y", i/20%20)+strings.Repeat("z", i/400))
	}
	r.send("t", bodies("a=owl", "b="+strings.Join(everything, " "))...)
	r.catchUp()
	r.endpoint.SetRule(embedtest.Serve("other"))
	r.restart("one")
	if notice := r.answers("lwo?"); notice == "" {
		t.Error("there is no notice")
	}
	r.catchUp() // the question has told publish
	rig.Same(t, "the best", r.ask("lwo?", 1).Hits, []finder.Hit{{Table: "p.t", Key: "a", Snippet: "owl"}})
}

func TestLostVectorsAreMadeAgain(t *testing.T) {
	r := newEmbedFixture(t, "t: body: "+text)
	r.embeds("t", bodies("a=owl"), "owl")
	lose := func() {
		r.Must(r.Files.List(t.Context(), r.Files.Root()+"/state", func(o objects.Object) error {
			if strings.Contains(o.Location, control.VectorWriter("")) {
				return r.Files.Put(t.Context(), o.Location, []byte("damaged"))
			}
			return nil
		}))
		r.Must(os.RemoveAll(r.finder.Dir))
	}
	lose()
	r.answers("lwo?")
	r.embeds("t", nil) // from the worker's copy
	r.answers("lwo?", "a")
	lose()
	r.restart("one")
	r.answers("lwo?")
	r.embeds("t", nil, "owl")
	r.answers("lwo?", "a")
}

func TestAReaderIsAnsweredOnlyByThePassagesThatTheyCanOpen(t *testing.T) {
	const reader, owned = "reader@example.com", "owner: {type: string, x-accessOwner: true}, "
	r := newEmbedFixture(t, "users: name: {type: string, x-accessPrincipal: user}", "t: "+owned+"body: "+text,
		"pages: "+owned+"title: "+text, "blocks: "+owned+"text: "+text+", "+fmt.Sprintf(inPage, ""))
	rig.Go(t, func(ctx context.Context) error { return derive.Run(ctx, r.Env, r.Lake, t.TempDir()) })
	mine := func(record string) string { return `{"owner": "` + reader + `", ` + record[1:] }
	records := []string{mine(bodies("mine=owl and more")[0])}
	for i := range 300 {
		records = append(records, bodies(fmt.Sprint("k", i, "=owl"))...)
	}
	r.send("users", `{"id": "u", "name": "`+reader+`"}`)
	r.send("pages", mine(`{"id": "p"}`))
	r.send("blocks", mine(block("1", "p", 1, "heron")), block("2", "p", 2, "badger"))
	r.send("t", records...)
	r.catchUp()
	r.answers("regdab?", "p")
	for _, tap := range []string{"p.users", "p.pages", "p.blocks", "p.t"} {
		rig.Eventually(t, "access is derived", func() bool {
			behind, err := derive.Behind(t.Context(), r.Env, r.Tap(tap))
			r.Must(err)
			return behind == 0
		})
	}
	r.reader = reader
	r.answers("lwo?", "mine")
	r.answers("noreh?", "p")
	r.answers("regdab?")
}

// The rows change while the endpoint, the warehouse and the processes fail, and the model changes.
func TestVectorsFollowTheRowsThroughFaults(t *testing.T) {
	r, random := newEmbedFixture(t, "t: body: "+text), rand.New(rand.NewPCG(5, 6))
	birds, rows, model := []string{"owl", "heron", "stork", "crane", "wren", "ibis"}, map[string]string{}, "one"
	for round := range 12 {
		var records []string
		for range 6 {
			key := fmt.Sprint("k", random.IntN(12))
			if rows[key] = birds[random.IntN(len(birds))]; random.IntN(4) == 0 {
				delete(rows, key)
				records = append(records, key)
			} else {
				records = append(records, bodies(key+"="+rows[key])...)
			}
		}
		r.send("t", records...)
		compare := func(whole bool) {
			bird := birds[random.IntN(len(birds))]
			hits := r.ask(bird[1:]+bird[:1]+"?", 100).Hits
			for _, hit := range hits {
				if rows[hit.Key] != bird {
					t.Fatalf("round %d: %s answers for %s, and has %q", round, hit.Key, bird, rows[hit.Key])
				}
			}
			for key, body := range rows {
				if whole && body == bird && !slices.ContainsFunc(hits, func(h finder.Hit) bool { return h.Key == key }) {
					t.Fatalf("round %d: %s does not answer for %s", round, key, bird)
				}
			}
		}
		compare(false)
		switch round % 4 {
		case 0:
			r.store.FailCall(1+round/4, rig.After)
		case 1:
			r.endpoint.SetRule(embedtest.Fail(http.StatusTooManyRequests, birds[random.IntN(len(birds))]))
		case 2:
			model += "+"
			r.restart(model)
		}
		_ = r.tryEmbed() // whether it notices the fault or not, the next worker must end right
		r.store.SetRule(nil)
		r.endpoint.SetRule(nil)
		compare(false)
		r.restart(model)
		r.catchUp()
		compare(true)
	}
	if index, err := vectors.Decode(r.vectors().Sets); err != nil || index.Sets[0].Entries > 2*int64(len(rows)) {
		t.Errorf("%d rows have the vectors %s: %v", len(rows), r.vectors().Sets, err)
	}
}
