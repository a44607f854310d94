//go:build bench

package bench

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"time"
)

// start is when the first issue is updated.
var start = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

type user struct {
	ID    string `json:"id"`
	Name  string `json:"name"`
	Email string `json:"email"`
}

type team struct {
	ID   string `json:"id"`
	Name string `json:"name"`
}

type label struct {
	ID    string `json:"id"`
	Name  string `json:"name"`
	Color string `json:"color"`
}

// issue is one version of one row, in the shape of issue.schema.json.
type issue struct {
	ID            string    `json:"id,omitempty"`
	Number        int       `json:"number"`
	Title         string    `json:"title"`
	Body          string    `json:"body"`
	URL           string    `json:"url"`
	State         string    `json:"state"`
	Priority      int       `json:"priority"`
	Estimate      any       `json:"estimate"` // a number, null, or text that must land as null
	Archived      bool      `json:"archived"`
	CreatedAt     time.Time `json:"createdAt"`
	UpdatedAt     time.Time `json:"updatedAt"`
	Creator       user      `json:"creator"`
	Assignee      *user     `json:"assignee"`
	Team          team      `json:"team"`
	SubscriberIDs []string  `json:"subscriberIds"`
	Labels        []label   `json:"labels"`
}

// tracker invents issues. Words follow Zipf's law, so that text compresses about as prose does.
type tracker struct {
	rng    *rand.Rand
	zipf   *rand.Zipf
	words  []string
	users  []user
	teams  []team
	labels []label
}

func newTracker(seed uint64) *tracker {
	t := &tracker{rng: rand.New(rand.NewPCG(seed, 0))}
	t.words = []string{"a", "to", "in", "is", "it", "the", "and", "for", "not", "when", "\"x\"", "\n\n-", "é"}
	for len(t.words) < 20_000 {
		var word []byte
		for range 1 + t.rng.IntN(4) {
			word = append(word, "bcdfghklmnprstvw"[t.rng.IntN(16)], "aeiou"[t.rng.IntN(5)])
		}
		t.words = append(t.words, string(word))
	}
	t.zipf = rand.NewZipf(t.rng, 1.15, 3, uint64(len(t.words)-1))
	for i := range 2000 {
		first, last := t.words[100+i], t.words[5000+i]
		t.users = append(t.users, user{t.uuid(), first + " " + last, first + "." + last + "@example.com"})
	}
	for i := range 40 {
		t.teams = append(t.teams, team{t.uuid(), t.words[9000+i]})
	}
	for i := range 200 {
		t.labels = append(t.labels, label{t.uuid(), t.words[10_000+i], fmt.Sprintf("#%06x", t.rng.IntN(1<<24))})
	}
	return t
}

func (t *tracker) uuid() string {
	a, b := t.rng.Uint64(), t.rng.Uint64()
	return fmt.Sprintf("%08x-%04x-%04x-%04x-%012x", a>>32, a>>16&0xffff, a&0xffff, b>>48, b&(1<<48-1))
}

func (t *tracker) text(words int) string {
	parts := make([]string, words)
	for i := range parts {
		parts[i] = t.words[t.zipf.Uint64()]
	}
	return strings.Join(parts, " ")
}

func pick[T any](rng *rand.Rand, from []T) T { return from[rng.IntN(len(from))] }

func (t *tracker) version(id string, number int, updated time.Time) issue {
	v := issue{
		ID: id, Number: number, Title: t.text(4 + t.rng.IntN(8)), Body: t.text(10 + t.rng.IntN(140)),
		URL:      fmt.Sprintf("https://tracker.example.com/issue/%d", number),
		State:    pick(t.rng, []string{"backlog", "todo", "started", "review", "done"}),
		Priority: t.rng.IntN(5), Archived: t.rng.IntN(20) == 0,
		CreatedAt: start.Add(-time.Duration(number) * time.Second), UpdatedAt: updated,
		Creator: pick(t.rng, t.users), Team: pick(t.rng, t.teams), SubscriberIDs: []string{}, Labels: []label{},
	}
	switch n := t.rng.IntN(100); {
	case n == 0:
		v.Estimate = "unknown"
	case n < 70:
		v.Estimate = float64(n) / 4
	}
	if t.rng.IntN(5) > 0 {
		v.Assignee = new(pick(t.rng, t.users))
	}
	for range t.rng.IntN(4) {
		v.SubscriberIDs = append(v.SubscriberIDs, pick(t.rng, t.users).ID)
	}
	for range t.rng.IntN(5) {
		v.Labels = append(v.Labels, pick(t.rng, t.labels))
	}
	return v
}
