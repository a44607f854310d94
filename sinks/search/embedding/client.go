// Package embedding turns text into vectors, through an endpoint that speaks OpenAI's embeddings API.
package embedding

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/taplake/taplake/pipeline/limits"
	"github.com/taplake/taplake/sinks/search/vectors"
)

// Config says where the endpoint is.
type Config struct{ URL, Model, Key string }

// Client is safe for concurrent use. None of its errors has the key, the URL's secrets, or any of the text that it was given.
type Client struct {
	// Model is the name of the one to embed new text with.
	Model string

	urls []string // the next is tried where one is not found
	key  string
	http *http.Client

	mu     sync.Mutex
	probed map[string]probed    // by a model's name
	silent map[string]time.Time // by a model's name, when a question last got no answer in time
}

type probed struct {
	model vectors.Model
	at    time.Time
}

// Connect checks the settings, and sends nothing. It gives nil if there is no URL.
func Connect(config Config) (*Client, error) {
	if config.URL == "" {
		return nil, nil
	}
	base, err := url.Parse(config.URL)
	if err != nil || base.Host == "" || base.Scheme != "http" && base.Scheme != "https" {
		return nil, errors.New("--embeddings-url must be an http:// or https:// URL, such as https://api.openai.com/v1")
	}
	c := &Client{
		Model: strings.TrimSpace(config.Model), key: strings.TrimSpace(config.Key), probed: map[string]probed{}, silent: map[string]time.Time{},
		// A redirect would take the text to a place that the operator did not name.
		http: &http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }},
	}
	if c.Model == "" {
		return nil, errors.New("--embeddings-url needs --embeddings-model, the name of one of that endpoint's models")
	}
	switch path := strings.Trim(base.Path, "/"); {
	case path == "": // servers differ in whether theirs has a version
		c.urls = []string{base.JoinPath("v1/embeddings").String(), base.JoinPath("embeddings").String()}
	case strings.HasSuffix("/"+path, "/embeddings"):
		c.urls = []string{base.String()}
	default:
		c.urls = []string{base.JoinPath("embeddings").String()}
	}
	return c, nil
}

const (
	// probeText is what a model is known by. Changing it has all text embedded again.
	probeText = "Which model makes a vector of this sentence?"
	// probeEvery is how long a name is taken to stand for the same model, while the endpoint does not fail.
	probeEvery = time.Minute
	// restAfterSilence is how long questions do without an endpoint that has kept one waiting in vain.
	restAfterSilence = 10 * time.Second
)

// Identify says which model the endpoint serves under a name.
func (c *Client) Identify(ctx context.Context, name string) (vectors.Model, error) {
	c.mu.Lock()
	known := c.probed[name]
	c.mu.Unlock()
	if time.Since(known.at) < probeEvery {
		return known.model, nil
	}
	found, err := c.post(ctx, name, []string{probeText})
	if err != nil {
		return vectors.Model{}, err
	}
	model := vectors.Model{Name: name, Dimensions: len(found[0]), Probe: vectors.Quantise(found[0])}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.probed[name] = probed{model, time.Now()}
	return model, nil
}

var errOtherModel = errors.New("the embeddings endpoint has changed its model")

// embed is one request. After a failure the model is identified anew, since the endpoint may come back with another.
func (c *Client) embed(ctx context.Context, model vectors.Model, texts []string) ([][]float32, error) {
	found, err := c.post(ctx, model.Name, texts)
	if err == nil && len(found[0]) != model.Dimensions {
		err = errOtherModel
	}
	if err != nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.probed, model.Name)
		return nil, err
	}
	return found, nil
}

// Passages embeds some texts. It gives nil for each that the endpoint fails on while it takes another.
func (c *Client) Passages(ctx context.Context, model vectors.Model, texts []string) (all []vectors.Vector, err error) {
	found, err := c.embed(ctx, model, texts)
	var f *Failure
	switch {
	case !errors.As(err, &f) || f.cause == ofEndpoint:
		for _, embedding := range found {
			all = append(all, vectors.Quantise(embedding))
		}
		return all, err
	case len(texts) == 1:
		now, err := c.Identify(ctx, model.Name)
		if err == nil && !now.Is(model) {
			err = errOtherModel
		}
		return []vectors.Vector{nil}, err
	case f.cause == ofEither: // the caller sends fewer next time
		return nil, err
	}
	if all, err = c.Passages(ctx, model, texts[:len(texts)/2]); err != nil {
		return nil, err
	}
	rest, err := c.Passages(ctx, model, texts[len(texts)/2:])
	return append(all, rest...), err
}

// Question embeds a question by a deadline, with whichever model has a name now.
func (c *Client) Question(ctx context.Context, name, text string, by time.Time) (model vectors.Model, q vectors.Query, err error) {
	tooSlow := fmt.Errorf("the embeddings endpoint did not answer within %s", limits.QuestionEmbedWait)
	c.mu.Lock()
	resting := time.Since(c.silent[name]) < restAfterSilence
	c.mu.Unlock()
	if resting || time.Now().After(by) {
		return model, nil, tooSlow
	}
	timed, cancel := context.WithDeadline(ctx, by)
	defer cancel()
	var found [][]float32
	if model, err = c.Identify(timed, name); err == nil {
		found, err = c.embed(timed, model, []string{vectors.First(strings.TrimSpace(text))})
	}
	switch {
	case err == nil:
		return model, vectors.NewQuery(found[0]), nil
	case timed.Err() != nil && ctx.Err() == nil:
		c.mu.Lock()
		defer c.mu.Unlock()
		c.silent[name] = time.Now()
		return model, nil, tooSlow
	}
	return model, nil, err
}
