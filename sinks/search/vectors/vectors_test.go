package vectors

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/taplake/taplake/pipeline/limits"
	"github.com/taplake/taplake/sinks/search"
)

func passagesOf(text string) []Passage {
	return Passages(&search.Document{Parts: []search.Part{{Text: text}}})
}

func TestPassagesHaveAllTheTextAndAreNeverTooLong(t *testing.T) {
	visible := func(text string) string {
		return strings.Map(func(r rune) rune {
			if unicode.IsSpace(r) {
				return -1
			}
			return r
		}, text)
	}
	rapid.Check(t, func(t *rapid.T) {
		var text, joined string
		for _, piece := range rapid.SliceOfN(rapid.SampledFrom([]string{"word ", "x", "東京。", "🦉", " ", "\t", "\n", "\r\n\r\n", "End. "}), 0, 12).Draw(t, "pieces") {
			text += strings.Repeat(piece, rapid.IntRange(1, 1500).Draw(t, "times"))
		}
		for _, p := range passagesOf(text) {
			if joined += p.Text; len(p.Text) > limits.PassageBytes || !utf8.ValidString(p.Text) || visible(p.Text) == "" {
				t.Fatalf("a passage is %q", p.Text)
			}
		}
		if visible(joined) != visible(text) {
			t.Fatal("the passages have other text")
		}
	})
}

func TestAnEditChangesOnlyThePassagesNearIt(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var sentences []string
	for range 2000 {
		sentences = append(sentences, fmt.Sprintf("Order %d was %ssent to %d.", random.Int64(), strings.Repeat("not ", random.IntN(9)), random.Int32()))
	}
	before, changed := passagesOf(strings.Join(sentences, " ")), 0
	const edits = 20
	for range edits {
		edited := slices.Insert(slices.Clone(sentences), random.IntN(100), "This sentence is new, and shifts all that comes after it.")
		changed += len(slices.DeleteFunc(passagesOf(strings.Join(edited, " ")), func(p Passage) bool { return slices.Contains(before, p) }))
	}
	if changed < edits || changed > 3*edits {
		t.Errorf("%d edits changed %d passages, of %d in the text", edits, changed, len(before))
	}
}

// nowhere lets files be kept in the local cache alone.
type nowhere struct{}

func (nowhere) PutState(context.Context, string, ...[]byte) (string, error) { return "nowhere", nil }

func TestTheNearestAreThoseOfExactArithmetic(t *testing.T) {
	const dimensions, rounds, each, questions = 100, 40, 50, 30
	random, ctx, cache := rand.New(rand.NewPCG(3, 4)), t.Context(), search.LocalCache{Dir: t.TempDir()}
	draw := func() []float32 {
		embedding := make([]float32, dimensions)
		for i := range embedding {
			embedding[i] = float32(random.NormFloat64())
		}
		embedding[7] += 15
		return embedding
	}
	must := func(err error) {
		if t.Helper(); err != nil {
			t.Fatal(err)
		}
	}
	set, exact := &Set{Model: Model{Probe: Quantise(draw())}}, map[string][]float64{}
	for range rounds {
		w, err := set.Write(ctx, cache, nowhere{})
		must(err)
		for range each {
			id, embedding := fmt.Sprint("=", len(exact)), draw()
			exact[id] = unit(embedding)
			must(w.Add(ctx, id, passagesOf(id)[0].Digest, Quantise(embedding)))
		}
		must(w.Save(ctx))
		w.Close()
	}
	if set.Entries != rounds*each || float64(len(set.Files)) > math.Log2(rounds)+1 {
		t.Errorf("there are %d entries in %d files", set.Entries, len(set.Files))
	}
	segments, err := set.Open(ctx, cache)
	must(err)
	defer segments.Close()
	found := 0
	for range questions {
		question, scores, ids := draw(), map[string]float64{}, []string(nil)
		for id, values := range exact {
			ids = append(ids, id)
			for i, x := range question {
				scores[id] += float64(x) * values[i]
			}
		}
		slices.SortFunc(ids, func(a, b string) int { return cmp.Compare(scores[b], scores[a]) })
		matches, err := segments.Rank(ctx, NewQuery(question))
		must(err)
		taken := 0
		for match := range matches {
			if slices.Contains(ids[:10], match.ID) && match.Digest == passagesOf(match.ID)[0].Digest {
				found++
			}
			if taken++; taken == 10 {
				break
			}
		}
	}
	if found < questions*10*95/100 {
		t.Errorf("found %d of the %d nearest", found, questions*10)
	}
}

func TestALongFirstDocumentHidesNoOutdatedVectors(t *testing.T) {
	if s := (Set{Lean: Size{Documents: 1, Entries: 100}, Entries: 50_000}); !s.Bloated(1000) {
		t.Error("there may be fifty entries for each passage, and the set is not looked at")
	}
	if s := (Set{Lean: Size{Documents: 1000, Entries: 1000}, Entries: 1900}); s.Bloated(1800) {
		t.Error("a set that has only grown is written again")
	}
}

func TestADamagedFileIsRefusedOrStaysWithinItself(t *testing.T) {
	v := Quantise([]float32{1, 2})
	whole := encode([]entry{{Digest{1}, []byte("=a"), v}, {Digest{2}, []byte("=b"), v}})
	for at := range whole {
		if short := (&Segment{mapped: whole[:at], width: len(v)}); short.parse() {
			t.Errorf("the first %d bytes pass for a file", at)
		}
		s := &Segment{mapped: slices.Clone(whole), width: len(v)}
		if s.mapped[at] ^= 0xff; s.parse() && len(s.entry(0).id)+len(s.entry(1).id) != 4 {
			t.Errorf("a change to byte %d changes the IDs' size", at)
		}
	}
}
