package search

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/taplake/taplake/pipeline/limits"
	"github.com/taplake/taplake/sinks/objects"
	"github.com/taplake/taplake/test/rig"
)

// bucket is a Destination that counts what it is given.
type bucket struct {
	objects.Store
	files int
}

func (b *bucket) PutState(ctx context.Context, suffix string, parts ...[]byte) (string, error) {
	b.files++
	location := fmt.Sprintf("%s/%d.%s", b.Root(), b.files, suffix)
	return location, b.Put(ctx, location, parts...)
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newWriter(t *testing.T) (*Writer, *bucket) {
	stored := &bucket{Store: rig.Folder(t)}
	w := must(LocalCache{t.TempDir(), stored}.Write(t.Context(), nil))
	t.Cleanup(func() { must(0, w.Close()) })
	return w, stored
}

// indexOf has each text under its place as its ID, and is read from another folder than it was written in.
func indexOf(t *testing.T, texts ...string) *Reader {
	w, stored := newWriter(t)
	for i, text := range texts {
		must(0, w.Put(&Document{ID: fmt.Sprint(i), Parts: []Part{{Text: text}}}))
	}
	r := must(LocalCache{t.TempDir(), stored}.Read(t.Context(), must(w.Save(t.Context(), stored))))
	t.Cleanup(r.Close)
	return r
}

func ranked(t *testing.T, r *Reader, text string) (ids []string) {
	for match, err := range must(must(ParseQuery(text)).Rank(t.Context(), []*Reader{r})) {
		ids = append(ids, must(match, err).ID)
	}
	return ids
}

func TestTheIndexAndFindAgreeInEveryScript(t *testing.T) {
	for _, c := range []struct{ text, finds, misses string }{
		{"The quick brown fox", `QUICK|fox the|"brown fox"|“quick brown”|"brown fox`, `"fox brown"|qui|fox hound`},
		{"See ABC-123, or mail a.b@example.com", "abc-123|123|a.b@example.com", "123-abc|abc123"},
		{"Cafe\u0301 Straße soft\u00adware", "café|cafe|STRASSE|software", "caf"},
		{"ΟΔΌΣ и Привет", "οδος|привет", "прив"},
		{"東京タワーはiPhoneで撮影", "東京|タワー|京|iphone|東京タワー 撮影", "京都|京東"},
		{"ｶﾞｲﾄﾞ ＡＢＣ", "ガイド|abc", "カイト"},
		{"서울에서 만나요", "서울|만나", "울서"},
		{"ภาษาไทยง่ายมาก", "ไทย|ง่าย", "งาย"},
		{"مَرْحَبًا שָׁלוֹם नमस्ते दुनिया", "مرحبا|שלום|दुनिया", "नमस"},
		{"ship it 🚀", "🚀", "🎉"},
		{`field:value AND (x* OR -y) \`, `field:value|and or|x* -y|(x`, "z*"},
	} {
		r := indexOf(t, c.text)
		for want, queries := range map[bool]string{true: c.finds, false: c.misses} {
			for query := range strings.SplitSeq(queries, "|") {
				_, found := must(ParseQuery(query)).Find(c.text)
				if indexed := len(ranked(t, r, query)) == 1; found != want || indexed != want {
					t.Errorf("%q in %q: Find says %t and the index %t, want %t", query, c.text, found, indexed, want)
				}
			}
		}
	}
}

func TestDenserTextRanksFirstAndTiesGoByID(t *testing.T) {
	r := indexOf(t, "an owl among many other words", "no bird", "owl owl", "an owl", "an owl")
	if got := ranked(t, r, "owl"); !slices.Equal(got, []string{"2", "3", "4", "0"}) {
		t.Errorf("got %v", got)
	}
}

func TestASnippetIsOneLineAroundTheMatch(t *testing.T) {
	for text, want := range map[string]string{
		"a\n\t<b>needle</b>": "a <b>needle</b>",
		strings.Repeat("haystack ", 50) + "needle" + strings.Repeat(" haystack", 50): "…" + strings.Repeat("haystack ", 6) + "needle" + strings.Repeat(" haystack", 13) + "…",
		strings.Repeat("草", 50) + "!needle!" + strings.Repeat("草", 50):               "…" + strings.Repeat("草", 19) + "!needle!" + strings.Repeat("草", 39) + "…",
	} {
		if got, _ := must(ParseQuery("needle")).Find(text); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestAQueryNeedsSomeWordsAndNotTooMany(t *testing.T) {
	for text, cause := range map[string]string{"": "no word", `"" ?!`: "no word", "\xff": "no word", strings.Repeat("a ", limits.SearchWords+1): "at most"} {
		if _, err := ParseQuery(text); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%q gave %v, want %q", text, err, cause)
		}
	}
}

func TestWordsAreFoundAtTheEndOfAVeryLongText(t *testing.T) {
	if got := ranked(t, indexOf(t, strings.Repeat("a ", limits.SearchPhraseWords+10)+"needle"), "needle"); len(got) != 1 {
		t.Errorf("got %v", got)
	}
}

func TestSaveStoresOnlyWhatIsNewAndAReaderOutlivesItsFolder(t *testing.T) {
	w, stored := newWriter(t)
	must(0, w.Put(&Document{ID: "a", Parts: []Part{{Text: "owl"}}}))
	must(w.Save(t.Context(), stored))
	before := stored.files
	local := LocalCache{t.TempDir(), stored}
	r := must(local.Read(t.Context(), must(w.Save(t.Context(), stored))))
	defer r.Close()
	must(0, os.RemoveAll(local.Dir))
	if got := ranked(t, r, "owl"); stored.files != before+1 || len(got) != 1 {
		t.Errorf("stored %d more files, want only the list of segments; found %v", stored.files-before, got)
	}
}

func FuzzATextIsFoundByItself(f *testing.F) {
	for _, seed := range []string{"plain words", "東京タワー", "e\u0301\u0301 \u200d", "\xff\xfe a"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if q, err := ParseQuery(text); err == nil {
			if _, found := q.Find(text); !found {
				t.Errorf("%q does not find itself", text)
			}
		}
	})
}

func TestAScrubbedIndexHasNothingOfWhatItLost(t *testing.T) {
	for _, saves := range []int{1, 25} { // a lone segment, and more than one merge takes
		w, stored := newWriter(t)
		put := func(id, text string) { must(0, w.Put(&Document{ID: id, Parts: []Part{{Text: text}}})) }
		traces := func() (n int) {
			for _, f := range must(w.Save(t.Context(), stored)) {
				data := string(must(stored.Get(t.Context(), f.Chunks[0])))
				n += strings.Count(data, "quokka") + strings.Count(data, "akkouq") // the dictionary of terms has them backwards
			}
			return n
		}
		put("quokka", "a quokka")
		for save := range saves {
			for i := range 20 {
				put(fmt.Sprint(save, ".", i), "an owl")
			}
			must(w.Save(t.Context(), stored))
		}
		must(0, w.Put(&Document{ID: "quokka"}))
		before := traces()
		must(0, w.Scrub(t.Context()))
		r := must(LocalCache{t.TempDir(), stored}.Read(t.Context(), must(w.Save(t.Context(), stored))))
		defer r.Close()
		if after, owls := traces(), len(ranked(t, r, "owl")); saves == 1 && before == 0 || after > 0 || owls != 20*saves {
			t.Errorf("after %d saves there were %d traces and are %d, with %d other documents", saves, before, after, owls)
		}
	}
}
