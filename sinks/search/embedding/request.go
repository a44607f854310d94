package embedding

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/taplake/taplake/pipeline/limits"
)

// Failure is a request that gave no vectors.
type Failure struct {
	// RetryAfter is how long the endpoint wants to be left alone, or 0.
	RetryAfter time.Duration

	what  string
	cause cause
}

// cause is what may be to blame for a failure.
type cause int

const (
	ofEndpoint cause = iota
	ofEither         // most likely the endpoint, but a text may crash it or hold it up
	ofText           // most likely one of the texts, or their number
)

func (f *Failure) Error() string { return "the embeddings endpoint " + f.what }

func failure(blamed cause, format string, args ...any) *Failure {
	return &Failure{what: fmt.Sprintf(format, args...), cause: blamed}
}

// post gives an embedding for each text, all of one size.
func (c *Client) post(ctx context.Context, model string, texts []string) ([][]float32, error) {
	timed, cancel := context.WithTimeout(ctx, limits.EmbedTimeout)
	defer cancel()
	request, _ := json.Marshal(map[string]any{"model": model, "input": texts}) // it has only text
	status, header, body, err := c.send(timed, c.urls[0], request)
	if status == http.StatusNotFound && len(c.urls) > 1 {
		status, header, body, err = c.send(timed, c.urls[1], request)
	}
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case err != nil && timed.Err() != nil:
		return nil, failure(ofEither, "did not answer within %s", limits.EmbedTimeout)
	case err != nil:
		return nil, unreachable(err)
	case status != http.StatusOK:
		f := refusal(status, header)
		// An explanation may quote the request or a part of the key, so it is shown only where neither can matter.
		if texts[0] == probeText && len(texts) == 1 && status != http.StatusUnauthorized && status != http.StatusForbidden {
			f.what += c.explanation(body)
		}
		return nil, f
	}
	return decode(body, len(texts))
}

func (c *Client) send(ctx context.Context, to string, content []byte) (status int, header http.Header, body []byte, err error) {
	const bytesOfValue = 48 // with room for a server that indents its JSON
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, to, bytes.NewReader(content))
	if err != nil {
		return 0, nil, nil, err
	}
	if request.Header.Set("Content-Type", "application/json"); c.key != "" {
		request.Header.Set("Authorization", "Bearer "+c.key)
	}
	reply, err := c.http.Do(request)
	if err != nil {
		return 0, nil, nil, err
	}
	defer reply.Body.Close()
	body, err = io.ReadAll(io.LimitReader(reply.Body, limits.EmbedBatch*limits.EmbedDimensions*bytesOfValue))
	return reply.StatusCode, reply.Header, body, err
}

// unreachable leaves out the URL, which may have a secret.
func unreachable(err error) *Failure {
	if inner := (*url.Error)(nil); errors.As(err, &inner) {
		err = inner.Err
	}
	if network := (*net.OpError)(nil); errors.As(err, &network) && network.Op == "dial" {
		return failure(ofEndpoint, "cannot be reached: %v", err)
	}
	return failure(ofEither, "failed: %v", err)
}

func refusal(status int, header http.Header) *Failure {
	const longestRest = 5 * time.Minute
	f := failure(ofEndpoint, "answered %d %s", status, http.StatusText(status))
	switch status {
	case http.StatusUnauthorized, http.StatusForbidden:
		f.what += "; check --embeddings-key"
	case http.StatusNotFound, http.StatusMethodNotAllowed:
		f.what += "; check --embeddings-url and --embeddings-model"
	case http.StatusTooManyRequests:
	case http.StatusRequestTimeout, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		f.cause = ofEither
	default: // servers refuse a text that is too long with anything from 400 to 500
		if status >= http.StatusBadRequest {
			f.cause = ofText
		}
	}
	if seconds, err := strconv.ParseFloat(header.Get("Retry-After"), 64); err == nil && seconds > 0 {
		f.RetryAfter, f.cause = time.Duration(min(seconds, longestRest.Seconds())*float64(time.Second)), ofEndpoint
	} else if at, err := http.ParseTime(header.Get("Retry-After")); err == nil {
		f.RetryAfter, f.cause = min(time.Until(at), longestRest), ofEndpoint
	}
	return f
}

// explanation is the message in the body of a refusal, unless that has any piece of the key.
func (c *Client) explanation(body []byte) string {
	const piece = 6
	var reply struct{ Error struct{ Message string } }
	if json.Unmarshal(body, &reply) != nil || reply.Error.Message == "" {
		return ""
	}
	for _, secret := range c.secrets() {
		for at := 0; secret != "" && (at == 0 || at+piece <= len(secret)); at++ {
			if strings.Contains(reply.Error.Message, secret[at:min(at+piece, len(secret))]) {
				return ""
			}
		}
	}
	return fmt.Sprintf(" (it says %.200q)", reply.Error.Message)
}

// secrets has the key, and the parts of the URL where some endpoints take theirs.
func (c *Client) secrets() []string {
	to, _ := url.Parse(c.urls[0]) // Connect has made it
	password, _ := to.User.Password()
	return []string{c.key, password, to.RawQuery}
}

func decode(body []byte, count int) ([][]float32, error) {
	type item struct {
		Index     int
		Embedding []float32
	}
	var reply struct{ Data []item }
	if json.Unmarshal(body, &reply) != nil { // whose error may quote the reply
		return nil, failure(ofText, "answered with something other than a list of embeddings")
	}
	if len(reply.Data) != count {
		return nil, failure(ofText, "answered %d texts with %d embeddings", count, len(reply.Data))
	}
	slices.SortStableFunc(reply.Data, func(a, b item) int { return cmp.Compare(a.Index, b.Index) })
	found := make([][]float32, count)
	for i, item := range reply.Data {
		switch found[i] = item.Embedding; {
		case len(found[i]) == 0 || len(found[i]) != len(found[0]):
			return nil, failure(ofText, "answered with embeddings that are empty, or of several sizes")
		case len(found[i]) > limits.EmbedDimensions:
			return nil, failure(ofEndpoint, "answered with %d dimensions, and the limit is %d", len(found[i]), limits.EmbedDimensions)
		}
	}
	return found, nil
}
