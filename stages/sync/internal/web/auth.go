package web

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"
	"golang.org/x/oauth2/jwt"

	"github.com/taplake/taplake/pipeline/spec/plugin"
	"github.com/taplake/taplake/stages/sync/internal/fill"
	"github.com/taplake/taplake/stages/sync/internal/transport"
)

// authorize adds the credentials to a request for the configured origin.
func (s *session) authorize(ctx context.Context, header http.Header) error {
	if s.Auth == nil {
		return nil
	}
	a, err := s.credentials()
	if err != nil {
		return s.notSignedIn(err)
	}
	name, value := "Authorization", "Bearer "+a.Token
	switch a.Type {
	case "basic":
		pair := basicPair(a.Username, a.Password)
		s.Scope.Secrets.Remember(pair)
		value = "Basic " + pair
	case "header":
		name, value = a.Header, a.Value
	case "oauth2", "jwt":
		token, err := s.accessToken(ctx, a)
		if err != nil {
			return err
		}
		value = "Bearer " + token
	}
	if err := setHeader(header, name, value); err != nil {
		return permanent{err}
	}
	return nil
}

func basicPair(user, password string) string {
	return base64.StdEncoding.EncodeToString([]byte(user + ":" + password))
}

// notSignedIn is a failure that another option, with other credentials, may not have. Every other
// parent would, unless the credentials are each parent's own.
func (s *session) notSignedIn(err error) error {
	ofParent := slices.ContainsFunc(plugin.PlaceholdersIn(s.Auth), func(p plugin.Placeholder) bool { return p.Root == plugin.RootParent })
	if !ofParent && len(s.Tap.TransportOptions) == 1 {
		err = transport.Fatal{Cause: err}
	}
	if !s.answered {
		err = transport.Unavailable{Cause: err}
	}
	return permanent{err}
}

// credentials is the call's auth with its placeholders filled.
func (s *session) credentials() (a plugin.Auth, err error) {
	a = *s.Auth
	if a.TokenURL, err = s.Scope.URL(a.TokenURL); err != nil && !errors.Is(err, fill.ErrOmitted) {
		return a, err
	}
	fields := []*string{&a.Token, &a.Username, &a.Password, &a.Value, &a.ClientID, &a.ClientSecret, &a.RefreshToken,
		&a.Key, &a.Issuer, &a.Subject, &a.Audience}
	a.Scopes = slices.Clone(a.Scopes)
	for i := range a.Scopes {
		fields = append(fields, &a.Scopes[i])
	}
	for _, field := range fields {
		if *field, err = s.Scope.Text(*field); err != nil && !errors.Is(err, fill.ErrOmitted) {
			return a, err
		}
	}
	return a, nil
}

const (
	tokenTimeout = time.Minute
	// mostTokens bounds the cache, which grows with every user that a service account acts for.
	mostTokens = 1000
)

// tokenCache holds the tokens of one set of credentials.
type tokenCache struct {
	mu sync.Mutex
	grant
	fetched time.Time
	// refused is the access token that the source last turned down.
	refused string
	// lasting keeps a cache that may hold a replaced refresh token from being dropped.
	lasting bool
	// unsaved is set while the store lacks the grant.
	unsaved bool
}

func (c *tokenCache) usable() bool { return c.Token.Valid() && c.Token.AccessToken != c.refused }

// tokensFor keeps connections apart, so that each makes itself known to the store, and none inherits from one that was dropped.
func (c *Client) tokensFor(connection string, a plugin.Auth) *tokenCache {
	key := sha256.Sum256(fmt.Appendf(nil, "%q %q", connection, a))
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.tokens[key] == nil {
		if len(c.tokens) >= mostTokens {
			maps.DeleteFunc(c.tokens, func(_ [32]byte, cache *tokenCache) bool { return !cache.lasting })
		}
		c.tokens[key] = &tokenCache{lasting: a.Type == "oauth2" && a.RefreshToken != ""}
	}
	return c.tokens[key]
}

// accessToken gives a token that has not expired. Parents that are read at once share one fetch.
func (s *session) accessToken(ctx context.Context, a plugin.Auth) (string, error) {
	cache := s.client.tokensFor(s.Connection, a)
	cache.mu.Lock()
	defer cache.mu.Unlock()
	var err error
	if cache.lasting && s.client.Store != nil && (cache.unsaved || !cache.usable()) {
		err = s.renewShared(ctx, a, cache)
	} else if !cache.usable() {
		err = s.renew(ctx, a, cache)
	}
	if err != nil {
		return "", err
	}
	s.Scope.Secrets.Remember(cache.Token.AccessToken)
	s.Scope.Secrets.Remember(cache.Token.RefreshToken)
	return cache.Token.AccessToken, nil
}

// renew fetches an access token, with the latest refresh token if there is one.
func (s *session) renew(ctx context.Context, a plugin.Auth, cache *tokenCache) error {
	if cache.lasting {
		if cache.Token != nil {
			a.RefreshToken = cmp.Or(cache.Token.RefreshToken, a.RefreshToken)
			s.Scope.Secrets.Remember(a.RefreshToken)
		}
		ctx = context.WithoutCancel(ctx) // the answer may hold the only refresh token that still works
	}
	ctx, cancel := context.WithTimeout(ctx, tokenTimeout)
	defer cancel()
	token, err := s.fetchToken(ctx, a)
	if err != nil {
		return s.tokenFailure(err)
	}
	cache.grant, cache.fetched, cache.refused = grant{token, cache.Serial + 1}, time.Now(), ""
	return nil
}

// dropToken forgets the token with which a request was sent at some time, unless it has been
// replaced since. It reports whether the auth has tokens to replace.
func (s *session) dropToken(sent time.Time) bool {
	if s.Auth == nil || s.Auth.Type != "oauth2" && s.Auth.Type != "jwt" {
		return false
	}
	a, err := s.credentials()
	if err != nil {
		return false
	}
	cache := s.client.tokensFor(s.Connection, a)
	cache.mu.Lock()
	defer cache.mu.Unlock()
	if cache.Token != nil && cache.fetched.Before(sent) {
		cache.refused = cache.Token.AccessToken
	}
	return true
}

func (s *session) fetchToken(ctx context.Context, a plugin.Auth) (*oauth2.Token, error) {
	ctx = context.WithValue(ctx, oauth2.HTTPClient, &http.Client{
		Transport:     s.client.transport,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }, // the body holds the secret
	})
	if a.ClientSecret != "" {
		s.Scope.Secrets.Remember(basicPair(url.QueryEscape(a.ClientID), url.QueryEscape(a.ClientSecret)))
	}
	switch {
	case a.Type == "jwt":
		config, err := jwtConfig(a)
		if err != nil {
			return nil, s.notSignedIn(err)
		}
		return config.TokenSource(ctx).Token()
	case a.RefreshToken != "":
		config := oauth2.Config{ClientID: a.ClientID, ClientSecret: a.ClientSecret, Endpoint: oauth2.Endpoint{TokenURL: a.TokenURL}}
		return config.TokenSource(ctx, &oauth2.Token{RefreshToken: a.RefreshToken}).Token()
	}
	config := clientcredentials.Config{ClientID: a.ClientID, ClientSecret: a.ClientSecret, TokenURL: a.TokenURL, Scopes: a.Scopes}
	if a.Audience != "" {
		config.EndpointParams = url.Values{"audience": {a.Audience}}
	}
	return config.Token(ctx)
}

// jwtConfig takes a private key in PEM, or the JSON key of a service account.
func jwtConfig(a plugin.Auth) (*jwt.Config, error) {
	var account struct {
		Email    string `json:"client_email"`
		Key      string `json:"private_key"`
		KeyID    string `json:"private_key_id"`
		TokenURL string `json:"token_uri"`
	}
	if json.Unmarshal([]byte(a.Key), &account) != nil {
		account.Key = a.Key
	}
	config := &jwt.Config{
		Email: cmp.Or(a.Issuer, account.Email), PrivateKey: []byte(account.Key), PrivateKeyID: account.KeyID,
		Subject: a.Subject, Scopes: a.Scopes, TokenURL: cmp.Or(a.TokenURL, account.TokenURL), Audience: a.Audience,
	}
	switch {
	case !strings.Contains(account.Key, "PRIVATE KEY-----"):
		return nil, errors.New("auth.key is neither a private key in PEM nor a service account's JSON key")
	case config.Email == "" || config.TokenURL == "":
		return nil, errors.New("auth needs issuer and tokenUrl, since its key does not name them")
	}
	return config, nil
}

// tokenFailure lets an outage be tried again, and makes a refusal permanent.
func (s *session) tokenFailure(err error) error {
	refused, ok := errors.AsType[*oauth2.RetrieveError](err)
	if !ok {
		return fmt.Errorf("get an access token: %w", err)
	}
	status := refused.Response.StatusCode
	err = fmt.Errorf("get an access token: %s: %s", refused.Response.Status, s.Scope.Secrets.Excerpt(string(refused.Body)))
	if status == http.StatusTooManyRequests || status >= http.StatusInternalServerError {
		return err
	}
	if s.ruleFor(&response{status: status, body: refused.Body}) == plugin.ActionSkipParent {
		return permanent{fmt.Errorf("%w: %w", err, transport.ErrSkipParent)}
	}
	return s.notSignedIn(fmt.Errorf("%w%s", err, s.accessHint()))
}
