// Package embedtest is an endpoint for embeddings on loopback, whose models and faults a test chooses.
package embedtest

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/zeebo/xxh3"
)

// Key is the only one that an Endpoint takes.
const Key = "sk-7hJq2mXv9LpR4tWz"

// Request is what an endpoint was asked.
type Request struct {
	Model string   `json:"model"`
	Input []string `json:"input"`
}

// Has reports whether any of the request's texts has another in it.
func (r Request) Has(text string) bool {
	return slices.ContainsFunc(r.Input, func(input string) bool { return strings.Contains(input, text) })
}

// Rule may answer a request in the endpoint's place, which it reports, or change it.
type Rule func(w http.ResponseWriter, raw *http.Request, r *Request) (answered bool)

// Endpoint is safe for concurrent use.
type Endpoint struct {
	URL string

	mu       sync.Mutex
	rule     Rule
	embedded []string
}

// Start serves a model until the test ends.
func Start(t testing.TB, model func(name, text string) []float32) *Endpoint {
	e := &Endpoint{}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /v1/embeddings", func(w http.ResponseWriter, raw *http.Request) {
		var r Request
		if err := json.NewDecoder(raw.Body).Decode(&r); err != nil || len(r.Input) == 0 || slices.Contains(r.Input, "") {
			http.Error(w, "no text", http.StatusBadRequest)
		} else if given := raw.Header.Get("Authorization"); given != "Bearer "+Key {
			Refuse(w, http.StatusUnauthorized, "wrong key: "+given)
		} else if rule := e.current(); rule == nil || !rule(w, raw, &r) {
			e.answer(w, r, model)
		}
	})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	e.URL = server.URL + "/v1"
	return e
}

// answer lists the embeddings backwards, since only their numbers say which is which.
func (e *Endpoint) answer(w http.ResponseWriter, r Request, model func(name, text string) []float32) {
	var data []map[string]any
	for i, text := range slices.Backward(r.Input) {
		data = append(data, map[string]any{"index": i, "embedding": model(r.Model, text)})
	}
	e.mu.Lock()
	e.embedded = append(e.embedded, r.Input...)
	e.mu.Unlock()
	_ = json.NewEncoder(w).Encode(map[string]any{"data": data}) // the caller may have given up
}

// Refuse answers with an error as OpenAI words one.
func Refuse(w http.ResponseWriter, status int, message string) {
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(map[string]any{"error": map[string]string{"message": message}}) // the caller may have given up
}

// Fail is a rule that refuses every request which has some text, and quotes it. Every request has the empty one.
func Fail(status int, text string) Rule {
	return func(w http.ResponseWriter, _ *http.Request, r *Request) bool {
		if r.Has(text) {
			Refuse(w, status, "cannot embed "+strings.Join(r.Input, " "))
		}
		return r.Has(text)
	}
}

// Hang is a rule that answers nothing until the caller gives up.
func Hang(_ http.ResponseWriter, raw *http.Request, _ *Request) bool {
	<-raw.Context().Done()
	return true
}

// Serve is a rule that answers to any name with one model.
func Serve(model string) Rule {
	return func(_ http.ResponseWriter, _ *http.Request, r *Request) bool {
		r.Model = model
		return false
	}
}

// SetRule replaces the rule, which may be nil.
func (e *Endpoint) SetRule(rule Rule) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.rule = rule
}

func (e *Endpoint) current() Rule {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.rule
}

// Take gives the texts that were embedded since the last call, but for questions.
func (e *Endpoint) Take() []string {
	e.mu.Lock()
	defer e.mu.Unlock()
	taken := slices.DeleteFunc(e.embedded, func(text string) bool { return strings.HasSuffix(text, "?") })
	e.embedded = nil
	return taken
}

// Anagrams is a model to which a word means the same as its letters in any other order, and nothing like another word. So
// "lwo?" finds "owl", and not by its words. Each name has the dimensions in another order.
func Anagrams(name, text string) []float32 {
	const dimensions = 509
	embedding := make([]float32, dimensions)
	for word := range strings.FieldsSeq(strings.TrimSuffix(text, "?")) {
		letters := []rune(word)
		slices.Sort(letters)
		embedding[(xxh3.HashString(string(letters))%dimensions+xxh3.HashString(name)%dimensions)%dimensions]++
	}
	return embedding
}
