package web

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/taplake/taplake/pipeline/limits"
	"github.com/taplake/taplake/pipeline/plugin"
	"github.com/taplake/taplake/stages/sync/feed"
	"github.com/taplake/taplake/stages/sync/jsonpath"
)

const (
	defaultAttempts = 6
	defaultBackoff  = 500 * time.Millisecond
	longestBackoff  = time.Minute
)

// errEmpty says that a rule of onResponse took a response for the end of the records.
var errEmpty = errors.New("there are no more records")

// do makes a request until it succeeds, fails for good or runs out of attempts.
func (s *session) do(ctx context.Context, r request, forRecords bool) (*response, error) {
	attempts := cmp.Or(s.Tap.Sync.Retry.Attempts, defaultAttempts)
	backoff := cmp.Or(time.Duration(s.Tap.Sync.Retry.Backoff), defaultBackoff)
	for attempt := 1; ; attempt++ {
		got, err := s.attempt(ctx, r, forRecords)
		if err == nil {
			s.answered = true
			return got, nil
		}
		err = fmt.Errorf("%s: %w", describe(r.method, &r.url), err)
		asked := askedWait(got, time.Now())
		switch {
		case ctx.Err() != nil:
			return nil, context.Cause(ctx)
		case !mayPass(err):
			return nil, err
		case attempt >= attempts:
			return nil, fmt.Errorf("%w (tried %d times)", err, attempt)
		case asked > limits.RetryAfterSeconds*time.Second:
			return nil, fmt.Errorf("%w (the source asks for a wait of %s)", err, asked.Round(time.Second))
		}
		wait := max(asked, backoff/2+rand.N(backoff/2+1))
		s.Warn(fmt.Sprintf("%v; trying again in %s", err, wait.Round(time.Millisecond)))
		s.gate.hold(asked)
		if err := sleep(ctx, wait); err != nil {
			return nil, err
		}
		backoff = min(2*backoff, longestBackoff)
	}
}

// attempt gives the response with any error that it amounts to. An access token that is refused
// may only have been revoked early, so it is replaced once.
func (s *session) attempt(ctx context.Context, r request, forRecords bool) (got *response, err error) {
	for renewed := false; ; renewed = true {
		if err := s.gate.wait(ctx); err != nil {
			return nil, final{err}
		}
		sent := time.Now()
		if got, err = s.exchange(ctx, r, forRecords); err != nil {
			return nil, err
		}
		if got.status != http.StatusUnauthorized || renewed || !s.dropToken(sent) {
			break
		}
	}
	if err = s.judge(r, got); err != nil && got.export != nil {
		_ = got.export.Close() // it was only read from
	}
	return got, err
}

// mayPass reports whether a failure is worth another attempt.
func mayPass(err error) bool {
	lookup, isLookup := errors.AsType[*net.DNSError](err)
	return !errors.As(err, new(final)) && !errors.Is(err, errLinkLocal) && !errors.Is(err, http.ErrSchemeMismatch) &&
		!errors.As(err, new(*tls.CertificateVerificationError)) && (!isLookup || !lookup.IsNotFound)
}

var fallThrough = []int{
	http.StatusUnauthorized, http.StatusForbidden, http.StatusNotFound, http.StatusMethodNotAllowed, http.StatusNotImplemented,
}

// judge says what a response amounts to. An error that is not final calls for another attempt.
func (s *session) judge(r request, got *response) error {
	action := s.ruleFor(got)
	switch {
	case action == plugin.ActionEmpty:
		return final{errEmpty}
	case action == plugin.ActionSkipParent:
		return final{fmt.Errorf("%w: %w", s.refusal(r, got), feed.ErrSkipParent)}
	case action == plugin.ActionFail:
		return final{s.refusal(r, got)}
	case action == plugin.ActionRetry || rateLimited(got) || got.status >= 500 && got.status != http.StatusNotImplemented:
		return s.refusal(r, got)
	case !s.answered && slices.Contains(fallThrough, got.status):
		return final{feed.Unavailable{Cause: s.refusal(r, got)}}
	case got.status < 200 || got.status > 299:
		return final{s.refusal(r, got)}
	}
	if r.graphQL {
		if problems := jsonpath.Value(got.body, "errors"); problems != nil && (problems[0] != '[' || len(jsonpath.Elements(problems)) > 0) {
			return final{fmt.Errorf("GraphQL errors: %s", s.Scope.Secrets.Excerpt(string(problems)))}
		}
	}
	return nil
}

func (s *session) ruleFor(got *response) (action string) {
	for _, rule := range s.Tap.OnResponse {
		if (len(rule.Status) == 0 || slices.Contains(rule.Status, got.status)) &&
			bytes.Contains(got.body, []byte(rule.BodyContains)) &&
			(rule.BodyPath == "" || jsonpath.Matches(got.body, rule.BodyPath, rule.Equals)) {
			return rule.Action
		}
	}
	return ""
}

func (s *session) refusal(r request, got *response) error {
	message := strings.TrimSpace(fmt.Sprintf("%d %s", got.status, http.StatusText(got.status)))
	if said := s.Scope.Secrets.Excerpt(string(got.body)); said != "" {
		message += ": " + said
	}
	if at := origin(got.url); at != r.home {
		message += "; that came from " + at + ", which is not the configured origin and is sent no credentials"
	} else if (got.status == http.StatusUnauthorized || got.status == http.StatusForbidden) && !rateLimited(got) {
		message += s.accessHint()
	}
	return errors.New(message)
}

func (s *session) accessHint() string {
	if len(s.Tap.RequiredAccess) == 0 {
		return ""
	}
	return "; the credential needs " + strings.Join(s.Tap.RequiredAccess, ", ")
}
