package search

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/taplake/taplake/pipeline/limits"
	"github.com/taplake/taplake/test/rig"
)

func answers(t *testing.T, question string, in ...Source) *Answers {
	return must(must(ParseQuestion(question)).Ask(t.Context(), in))
}

func asked(t *testing.T, question string, in ...Source) (ids []string) {
	for match, err := range answers(t, question, in...).Rank(t.Context()) {
		ids = append(ids, must(match, err).ID)
	}
	return ids
}

func TestAQuestionFindsAnyOfItsWordsInAnyForm(t *testing.T) {
	for _, c := range []struct{ text, finds, misses string }{
		{"The refunds are issued twice", `Why did we issue a refund?|"refunded" (again)|issuing|what's the|THE`, "what is the policy?|fund|aren't the owls"},
		{"2026_travel_policy.docx", "travel policies|2026|TravelPolicy|docx", "trav"},
		{"TravelPolicy HTTPServer Q3Budget report2026 PDFs", "travelling|policies|travelpolicy|http|server|q3|budget|reports|2026|pdfs", "pd|fs|3"},
		{"PDFs, SKUs, exportCSVs, llms and dns", "pdf|PDF|sku|csv|llm", "dn"},
		{"a PDF of one SKU", "PDFs|pdfs|SKUs", "gas"},
		{"Wi-Fi, e\u2011mails, a to-do, up-to-date, 20-26 and sun - day", "wifi|WiFi|email|mail|todo", "todate|2026|sunday"},
		{"wifi, Email, todos", "Wi-Fi|wi-fi-enabled|e-mails|my to-do", "mail|wi fi"},
		{"3fa9bde1c2", "3fa9bde1c2", "bde"},
		{"To be, or not to be", "to be or not to be|not", "to be an owl"},
		{"IT owns it's own", "Who is in IT now?", "is it an owl?|IS IT AN OWL|the owl's"},
		{"Cafe\u0301s in der Straße", "café|STRASSE?", "caf"},
		{"Возвраты выполнены", "как сделать возврат?", "воз"},
		{"東京タワーの高さ", "東京はどこですか|タワー|高|の", "ワタ|猫の目"},
		{"서울에서 만나요", "서울은 어디?", "부산"},
		{"ภาษาไทยง่ายมาก", "คนไทย", "ทษ"},
		{"ship it 🚀", "what is 🚀?", "🎉"},
		{strings.Repeat("a ", limits.SearchPhraseWords/100) + "needles", "needle|" + strings.Repeat("hay ", 2000) + "needle", "hay"},
	} {
		in := Source{Index: indexOf(t, c.text)}
		for want, questions := range map[bool]string{true: c.finds, false: c.misses} {
			for question := range strings.SplitSeq(questions, "|") {
				_, found := answers(t, question, in).Snippet(c.text)
				if indexed := len(asked(t, question, in)) == 1; found != want || indexed != want {
					t.Errorf("%.40q in %.40q: Snippet says %t and the index %t, want %t", question, c.text, found, indexed, want)
				}
			}
		}
	}
}

func TestAStemIsFoundWhetherOrNotItIsAlsoAWord(t *testing.T) {
	stem := strings.TrimSuffix("agreed", "ed")
	in := Source{Index: indexOf(t, "owl", "owls", "owl owls", "BarnOwl", stem, "agreed", stem+" agreed")}
	rig.SameLines(t, "a word that is its own stem", asked(t, "owl", in), "0", "1", "2", "3")
	rig.SameLines(t, "a stem that as a word has another", asked(t, "agreed", in), "5", "6")
}

func TestAQuestionNeedsAWordAndHasALimit(t *testing.T) {
	for text, cause := range map[string]string{"": "no word", `"" ?!`: "no word", "\xff": "no word", strings.Repeat("a", limits.SearchQuestionBytes+1): "at most"} {
		if _, err := ParseQuestion(text); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%.20q gave %v, want %q", text, err, cause)
		}
	}
}

func TestTheSnippetOfAQuestionIsWhereMostOfItStands(t *testing.T) {
	text := "a refund " + strings.Repeat("haystack ", 50) + "refunds come twice"
	got, _ := answers(t, "why was I refunded twice?", Source{Index: indexOf(t, text)}).Snippet(text)
	rig.Same(t, "snippet", got, "…"+strings.Repeat("haystack ", 6)+"refunds come twice")
}

// closedKey marks the parts that openOnly leaves out.
const closedKey = "closed"

func openOnly(roster *Roster) (*roaring.Bitmap, error) {
	open, place := roaring.New(), uint32(0)
	for key := range roster.Parts() {
		if key != closedKey {
			open.Add(place)
		}
		place++
	}
	return open, nil
}

// plainBM25 scores texts by the book.
func plainBM25(texts map[string][]string, question []string) map[string]float64 {
	scores, words := map[string]float64{}, 0.0
	for _, text := range texts {
		words += float64(len(text))
	}
	for _, word := range question {
		counts := map[string]float64{}
		for id, text := range texts {
			for _, other := range text {
				if other == word {
					counts[id]++
				}
			}
		}
		all, having := float64(len(texts)), float64(len(counts))
		for id, count := range counts {
			scores[id] += math.Log(1+(all-having+0.5)/(having+0.5)) * count * 2.2 / (count + 1.2*(0.25+0.75*float64(len(texts[id]))*all/words))
		}
	}
	return scores
}

// The reference knows nothing of closed parts, deleted documents, segments or indexes, so none of them may change the order.
func TestQuestionsRankAsBM25OverTheOpenTextAlone(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	ranks := rand.NewZipf(random, 1.1, 2, 300)
	draw := func(count int) (words []string) {
		for range count {
			words = append(words, fmt.Sprint("w", strings.Join(strings.Split(fmt.Sprint(ranks.Uint64()), ""), "x")))
		}
		return words
	}
	var whole, filtered []Source
	all, open := map[string][]string{}, map[string][]string{}
	for index, mostParts := range []int{1, 3} {
		w, stored := newWriter(t)
		var r *Reader
		for _, changes := range []int{1500, 300, 20} {
			for range changes {
				d := &Document{ID: fmt.Sprint(index, "/", random.IntN(1500))}
				delete(all, d.ID)
				delete(open, d.ID)
				for range min(random.IntN(10), 1+random.IntN(mostParts)) {
					words := draw(1 + random.IntN(40))
					part := Part{Key: closedKey, Text: strings.Join(words, " ")}
					if all[d.ID] = append(all[d.ID], words...); random.IntN(3) > 0 {
						part.Key, open[d.ID] = "open", append(open[d.ID], words...)
					}
					d.Parts = append(d.Parts, part)
				}
				must(0, w.Put(d))
			}
			next := must(LocalCache{t.TempDir(), stored}.Read(t.Context(), must(w.Save(t.Context(), stored))))
			t.Cleanup(next.Close)
			next.Succeed(r)
			r = next
			asked(t, "w0", Source{Index: r}) // so that the next version has rosters to take over
		}
		whole, filtered = append(whole, Source{Index: r}), append(filtered, Source{r, openOnly})
	}
	for round := range 30 {
		texts, in, question := all, whole, draw(1+random.IntN(15))
		if round%2 == 1 {
			texts, in = open, filtered
		}
		scores, got := plainBM25(texts, question), asked(t, strings.Join(question, " "), in...)
		rig.SameLines(t, "the matches", got, slices.Collect(maps.Keys(scores))...)
		for i, want := range slices.SortedFunc(maps.Values(scores), func(a, b float64) int { return cmp.Compare(b, a) }) {
			if score := scores[got[i]]; math.Abs(score-want) > 1e-5*want {
				t.Fatalf("%v: at place %d is %s with the score %v, want %v", question, i, got[i], score, want)
			}
		}
	}
}

func TestManyTiesGoByIDInEveryRound(t *testing.T) {
	r := indexOf(t, slices.Repeat([]string{"an owl"}, 1500)...)
	for _, got := range [][]string{ranked(t, r, "owl"), asked(t, "owls", Source{Index: r})} {
		if len(got) != 1500 || !slices.IsSorted(got) {
			t.Errorf("got %d matches, and sorted is %t", len(got), slices.IsSorted(got))
		}
	}
}

func FuzzATextHasTheStemsOfItselfAsAQuestion(f *testing.F) {
	for _, seed := range []string{"don't TravelPolicy2026", "東京タワー", "e\u0301\u0301 \u200d", "\xff\xfe a", "ёжики's"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		q, err := ParseQuestion(text)
		if err != nil {
			return
		}
		a := &Answers{weights: map[string]float32{}}
		for stem := range q.counts {
			a.weights[stem] = 1
		}
		if _, found := a.Snippet(text); !found {
			t.Errorf("%q does not find itself", text)
		}
	})
}
