package publish

import (
	"context"
	"fmt"
	"testing"

	"github.com/taplake/taplake/api/access"
	"github.com/taplake/taplake/api/finder"
	"github.com/taplake/taplake/sinks/search"
	"github.com/taplake/taplake/stages/derive"
	"github.com/taplake/taplake/test/rig"
)

const text = "{type: string, x-transformEmbed: true}"

func TestEveryFormOfEmbedIsIndexed(t *testing.T) {
	r := newFixture(t, `t: title: {type: string}, hidden: {type: string}, body: {type: string, x-transformEmbed: {context: [title]}},
		tags: {type: array, items: {type: string}, x-transformEmbed: true}, extra: {type: object, x-transformEmbed: true},
		turns: {type: array, x-transformEmbed: {text: said.text, label: who}, items: {type: object, properties: {
			who: {type: string}, mood: {type: string}, said: {type: object, properties: {text: {type: string}}}}}},
		loose: {type: array, x-transformEmbed: {text: said, label: who}},
		deep: {type: object, properties: {notes: {type: array, items: {type: object, properties: {note: `+text+`, by: {type: string}}}}}}`)
	r.send("t", `{"id": "a", "title": "Walrus", "body": "kumquat", "hidden": "secret", "tags": ["red", "green"], "extra": {"name": ["value", 42]}}`,
		`{"id": "b", "title": "Walrus", "turns": [{"who": "Host", "mood": "secret", "said": {"text": "hello"}}, {"who": "Guest", "said": {"text": "bye"}}]}`,
		`{"id": "c", "loose": [{"who": "Caller", "said": "ring", "mood": "secret"}], "deep": {"notes": [{"note": "buried", "by": "secret"}]}}`)
	for query, key := range map[string]string{
		`"walrus kumquat"`: "a", "walrus": "a", "green": "a", "value 42": "a", `"host hello guest bye"`: "b", `"caller ring"`: "c", "buried": "c",
	} {
		r.finds(query, "t/"+key)
	}
	r.finds("secret")
	r.finds("name")
	rig.Same(r, "snippet", []string{r.search("bye")[0].Snippet}, []string{"Host: hello Guest: bye"})

	r.send("t", `{"id": "b", "turns": [{"said": {"text": "bye"}}]}`, `{"id": "a"}`, "c")
	r.finds("bye", "t/b")
	for _, gone := range []string{"hello", "kumquat", "ring"} {
		r.finds(gone)
	}
}

func TestAnAtlassianDocumentIsFoundByItsWordsAndNotItsMarkup(t *testing.T) {
	const embed = "x-transformEmbed: {format: adf}"
	r := newFixture(t, "json: body: {type: object, "+embed+"}", "text: body: {type: string, "+embed+"}",
		"typed: body: {type: object, "+embed+", properties: {type: {type: string}, content: {type: array}}}")
	const document = `{"type": "doc", "content": [
		{"type": "paragraph", "content": [{"type": "text", "text": "un"}, {"type": "text", "text": "broken", "marks": [{"type": "strong"}]}]},
		{"type": "panel", "attrs": {"panelType": "warning"}, "content": [{"type": "paragraph", "content": [
			{"type": "text", "text": "ask"}, {"type": "mention", "attrs": {"id": "abc", "text": "@Support"}},
			{"type": "text", "text": "here", "marks": [{"type": "link", "attrs": {"href": "https://example.com"}}]}]}]}]}`
	r.send("json", `{"id": "a", "body": `+document+`}`)
	r.send("typed", `{"id": "a", "body": `+document+`}`)
	r.send("text", fmt.Sprintf(`{"id": "a", "body": %q}`, document), `{"id": "old", "body": "plain words"}`)
	r.finds(`"unbroken ask support here"`, "json/a", "text/a", "typed/a")
	r.finds("plain", "text/old")
	for _, markup := range []string{"doc", "paragraph", "strong", "warning", "abc", "example", "text"} {
		r.finds(markup)
	}
}

const inPage = "page: {type: string, x-transformForeignKey: {tap: pages%s}, x-transformEmbed: {format: notion, order: place}}, place: {type: number}"

func block(id, page string, place float64, text string) string {
	return fmt.Sprintf(`{"id": %q, "page": %q, "place": %v, "text": %q}`, id, page, place, text)
}

func TestBlocksAreOneDocumentOfTheirPage(t *testing.T) {
	r := newFixture(t, "pages: title: "+text, "blocks: text: "+text+", "+fmt.Sprintf(inPage, ""))
	r.send("blocks", block("1", "p", 10, "three"), block("2", "p", -1, "one"), block("3", "p", 9.5, "two"), `{"id": "4", "text": "stray"}`)
	r.finds("two")
	r.finds("stray", "blocks/4")
	r.send("pages", `{"id": "p", "title": "two"}`, `{"id": "q"}`)
	r.finds("two", "pages/p")
	r.finds(`"one two three"`, "pages/p")

	r.stop()
	r.send("blocks", block("3", "q", 1, "moved"), block("2", "p", 11, "one"))
	r.finds(`"three one"`, "pages/p")
	r.finds("moved", "pages/q")
	r.send("blocks", "1")
	r.finds("three")
	r.send("pages", "q")
	r.finds("moved")
}

func TestBlocksMayNameAPageByAnotherFieldAndHoldRichText(t *testing.T) {
	r := newFixture(t, "pages: slug: {type: string}", "blocks: paragraph: {type: object}, "+fmt.Sprintf(inPage, ", idField: slug"))
	r.send("pages", `{"id": "p", "slug": "home"}`)
	r.send("blocks", `{"id": "1", "page": "home", "paragraph": {"color": "blue", "rich_text": [{"plain_text": "sun"}, {"plain_text": "flower"}]}}`)
	r.finds("sunflower", "pages/p")
	r.finds("blue")
}

func TestTheEventsOfAKeyAreOneHit(t *testing.T) {
	r := newFixture(t, "t: body: "+text+" | dataKind: event, deletionSemantics: tombstone")
	r.send("t", `{"id": "a", "body": "opened"}`, `{"id": "a", "body": "opened"}`)
	r.send("t", `{"id": "a", "body": "closed"}`)
	r.finds("opened closed", "t/a")
	r.send("t", "a")
	r.finds("opened")
}

func TestAnEarlierCopyOfAnEventTakesOnlyThePlaceOfItsOwn(t *testing.T) {
	for _, commitBetween := range []bool{false, true} {
		t.Run(fmt.Sprint("a commit between: ", commitBetween), func(t *testing.T) {
			r := newFixture(t, "t: body: "+text+", n: {type: integer} | dataKind: event")
			tap := r.Fed("p.t")
			put := func(body string, headers ...string) {
				tap.Deliver(tap.Place(0, rig.Message(`{"id": "a", "n": "bad", "body": "`+body+`"}`, headers...)))
			}
			put("before", "load=1")
			r.send("t")
			if put("second", "load=2", "seq=2"); commitBetween {
				r.send("t")
			}
			put("first", "load=2", "seq=1")
			r.send("t")
			r.finds("before first", "t/a")
			r.finds("second")
			r.fails("t.n nulled:type 2")
		})
	}
}

func TestAnIndexComesAndGoesWithItsAnnotation(t *testing.T) {
	const plain = "t: body: {type: string}"
	r := newFixture(t, plain)
	r.send("t", `{"id": "a", "body": "early"}`)
	indexes := func(want int) {
		t.Helper()
		r.Must(r.work())
		stored, err := r.DB.SearchIndexes.List(t.Context(), workspace)
		if r.Must(err); len(stored) != want {
			t.Errorf("got the indexes %v, want %d", stored, want)
		}
	}
	indexes(0)
	r.apply("t: body: " + text)
	indexes(1)
	r.finds("early", "t/a")
	r.apply(plain)
	r.finds("early") // before publish has seen the plan
	indexes(0)
}

func TestAReadersHitsAreFilteredBeforeTheLimit(t *testing.T) {
	const reader = "reader@example.com"
	r := newFixture(t, "users: name: {type: string, x-accessPrincipal: user}", "t: owner: {type: string, x-accessOwner: true}, body: "+text)
	rig.Go(t, func(ctx context.Context) error { return derive.Run(ctx, r.Env, r.Lake, t.TempDir()) })
	r.send("users", `{"id": "u", "name": "`+reader+`"}`)
	r.send("t", `{"id": "a", "body": "owl"}`, `{"id": "b", "body": "owl", "owner": "`+reader+`"}`, `{"id": "c", "body": "owl", "owner": "`+reader+`"}`)
	rig.Eventually(t, "access is derived", func() bool {
		behind, err := derive.Behind(t.Context(), r.Env, r.Tap("p.t"))
		r.Must(err)
		return behind == 0
	})
	request := finder.Request{Workspace: workspace, Limit: 1}
	var err error
	request.Query, err = search.ParseQuery("owl")
	r.Must(err)
	request.Reader, err = access.NewChecker(r.Env, r.Files).Reader(t.Context(), workspace, reader)
	r.Must(err)
	for _, c := range [][2]string{{"other", "[]"}, {"p", "[{p.t b owl}]"}} {
		request.Connection = c[0]
		found, err := r.finder.Search(t.Context(), request)
		r.Must(err)
		rig.Same(r, "in "+c[0], []string{fmt.Sprint(found.Hits)}, c[1:])
	}
}
