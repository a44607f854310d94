package api_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/taplake/taplake/api"
	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/sinks/search/embedding"
	"github.com/taplake/taplake/stages/publish"
	"github.com/taplake/taplake/test/embedtest"
	"github.com/taplake/taplake/test/rig"
)

func (f *fixture) startEmbedding() *embedtest.Endpoint {
	endpoint := embedtest.Start(f, embedtest.Anagrams)
	f.Stop(publish.Name)
	var err error
	f.Server.Finder.Embeddings, err = embedding.Connect(embedding.Config{URL: endpoint.URL, Model: "one", Key: embedtest.Key})
	f.Must(err)
	f.Start(publish.Name)
	return endpoint
}

// answers checks the keys of a question's hits, and gives its notices.
func (f *fixture) answers(question string, want ...string) string {
	f.Helper()
	var keys []string
	hits := call(f, api.SearchRows, api.SearchRequest{SearchTerms: api.SearchTerms{Text: question}, Ask: true})
	for _, hit := range hits.Items {
		keys = append(keys, hit.Key)
	}
	rig.SameLines(f, question, keys, want...)
	return strings.Join(hits.Notices, "; ")
}

func (f *fixture) awaitUndo(undo api.ByID, state string) {
	f.Helper()
	var reply api.UndoWaited
	rig.Eventually(f, "the undo is "+state, func() bool {
		reply = call(f, api.AwaitUndo, api.UndoWait{ByID: undo, Marks: reply.Marks})
		return reply.Done && reply.Undo.State == state
	})
	f.AwaitTaps()
}

func TestVectorsFollowARebuildAnExclusionAnUndoAndADrop(t *testing.T) {
	f := newFixture(t)
	const fields = bodyField + `, "pay": {"type": "string", "x-transformEmbed": true%}`
	endpoint, id := f.startEmbedding(), f.applyOrders(strings.Replace(fields, "%", "", 1)).ID
	f.send(1, false, `{"id": "a", "body": "owl"}`, `{"id": "b", "pay": "heron"}`)
	f.answers("lwo noreh?", "a", "b") // as soon as the load is done
	rig.SameLines(t, "embedded", endpoint.Take(), "owl", "heron")

	f.awaitSwap(f.requestRebuild())
	f.AwaitTaps()
	f.answers("lwo noreh?", "a", "b")
	excluded := schemaOf(strings.Replace(fields, "%", `, "x-exclude": true`, 1))
	call(f, api.PatchTap, api.TapPatch{ByID: api.ByID{ID: id}, TapSettings: api.TapSettings{OutputSchema: []byte(excluded)}})
	f.send(2, false, `{"id": "c", "body": "stork", "pay": "badger"}`)
	f.answers("lwo noreh krots regdab?", "a", "c")
	rig.SameLines(t, "embedded since", endpoint.Take(), "stork")

	f.send(3, false, `{"id": "a", "body": "crane"}`, `{"id": "d", "body": "wren"}`)
	undo := api.ByID{ID: call(f, api.UndoMessages, api.UndoRequest{TapPath: orders, Loads: []int64{3}, Confirm: true}).ID}
	f.awaitUndo(undo, api.Undone)
	f.answers("lwo?", "a")
	f.answers("enarc nerw?")
	call(f, api.RevertUndo, api.ConfirmByID{ByID: undo, Confirm: true})
	f.awaitUndo(undo, api.Reverted)
	f.answers("lwo?")
	f.answers("enarc nerw?", "a", "d")

	if len(f.filesWith(control.VectorWriter(id))) == 0 {
		t.Fatal("there are no files of vectors")
	}
	f.dropTap("orders")
	f.outlastGrace()
	rig.SameLines(t, "what is left", append(f.filesWith(control.VectorWriter(id)), f.mentioning(control.VectorWriter(id))...))
}

func TestVectorsStopAnsweringForADayThatIsDropped(t *testing.T) {
	f := newFixture(t)
	const fields, events = bodyField + `, "at": {"type": "string", "format": "date-time", "x-semantic-role": "event_time"}`, `"dataKind": "event"`
	f.startEmbedding()
	f.applyOrders(fields, events)
	const old = `"at": "2020-01-01T00:00:00Z"}`
	f.send(1, false, `{"id": "gone", "body": "owl", `+old, `{"id": "both", "body": "heron", `+old)
	f.send(2, false, `{"id": "both", "body": "stork"}`)
	f.answers("lwo noreh?", "gone", "both")
	f.applyOrders(fields, events, `"keep": "30d"`)
	f.send(3, false, `{"id": "new", "body": "wren"}`) // a shard drops the days before it takes a record of the new plan
	rig.SameLines(t, "the rows", f.rows("id"), "both", "new")
	f.answers("lwo noreh?")
	f.answers("krots nerw?", "both", "new")
}

func TestAFailingEndpointIsShownAndEndsAWait(t *testing.T) {
	f := newFixture(t)
	endpoint, id := f.startEmbedding(), f.applyOrders(bodyField).ID
	f.send(1, false, `{"id": "a", "body": "owl"}`)
	rig.Same(t, "at first", f.status().Embeddings, &api.TapEmbeddings{Model: "one"})

	endpoint.SetRule(embedtest.Fail(http.StatusTooManyRequests, ""))
	call(f, api.EndLoad, api.LoadEnd{LoadPath: loadPath(2), Count: f.produce(2, `{"id": "b", "body": "heron"}`)})
	rig.Eventually(t, "the failure is shown", func() bool { return f.status().Embeddings.FailingSince != nil })
	f.Stop(publish.Name) // so that the failure can be made older, which spares the test a wait's patience
	stored, err := f.DB.VectorIndexes.Get(t.Context(), id)
	f.Must(err)
	stored.FailingSince -= time.Minute.Milliseconds()
	f.Must(f.DB.VectorIndexes.Set(t.Context(), stored))
	f.Start(publish.Name)
	f.awaitLoad(2)
	holds(t, "the notice", f.answers("heron lwo?", "b"), "words alone", true)
	holds(t, "the problem", f.status().Embeddings.Problem, "429", true)
	_, metrics := f.raw(http.MethodGet, "/metrics", "")
	holds(t, "the metrics", metrics, `taplake_embeddings_waiting_rows{tap="default.shop.orders"} 1`, true)
	holds(t, "the metrics", metrics, "taplake_unembedded_questions_total 1", true)

	endpoint.SetRule(nil)
	rig.Eventually(t, "it has caught up", func() bool { return *f.status().Embeddings == api.TapEmbeddings{Model: "one"} })
	rig.Same(t, "the notice", f.answers("noreh?", "b"), "")
}
