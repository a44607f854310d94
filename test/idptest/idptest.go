// Package idptest is an identity provider for tests. It signs whatever a test asks for, and lets a client register and sign in.
package idptest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/coreos/go-oidc/v3/oidc/oidctest"
	"github.com/go-jose/go-jose/v4"
)

// Audience is that of a token unless its test or its client names another.
const Audience = "taplake"

// Claims replaces some of a token's. One that is nil is left out.
type Claims map[string]any

// Provider runs on loopback until its test ends.
type Provider struct {
	URL string
	// Down makes it answer 503.
	Down atomic.Bool
	// KeyReads counts the requests for its keys.
	KeyReads atomic.Int64

	t    testing.TB
	mu   sync.Mutex
	keys []jose.JSONWebKey // private, the newest last
}

// New starts a provider with one key.
func New(t testing.TB) *Provider {
	p, mux := &Provider{t: t}, http.NewServeMux()
	mux.HandleFunc("GET /.well-known/openid-configuration", p.describe)
	mux.HandleFunc("GET /keys", p.listKeys)
	mux.HandleFunc("POST /register", register)
	mux.HandleFunc("GET /authorize", p.authorize)
	mux.HandleFunc("POST /token", exchange)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if p.Down.Load() {
			http.Error(w, "down", http.StatusServiceUnavailable)
		} else {
			mux.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	p.URL = server.URL
	p.Rotate()
	return p
}

// Rotate adds a key, which signs from now on.
func (p *Provider) Rotate() {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		p.t.Fatal(err)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.keys = append(p.keys, jose.JSONWebKey{Key: key, KeyID: rand.Text(), Algorithm: oidc.ES256, Use: "sig"})
}

// Withdraw stops publishing all keys but the newest.
func (p *Provider) Withdraw() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.keys = p.keys[len(p.keys)-1:]
}

// Token is good for an hour, for a verified email, unless changes says otherwise.
func (p *Provider) Token(email string, changes Claims) string {
	claims := Claims{"iss": p.URL, "aud": Audience, "sub": "1", "iat": time.Now().Unix(), "exp": time.Now().Add(time.Hour).Unix(), "email": email, "email_verified": true}
	maps.Copy(claims, changes)
	maps.DeleteFunc(claims, func(_ string, value any) bool { return value == nil })
	text, err := json.Marshal(claims)
	if err != nil {
		p.t.Error(err)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	key := p.keys[len(p.keys)-1]
	return oidctest.SignIDToken(key.Key, key.KeyID, key.Algorithm, string(text))
}

// Unsigned has the claims of a token, the algorithm none, and no signature.
func Unsigned(token string) string {
	return base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"none"}`)) + "." + strings.Split(token, ".")[1] + "."
}

func reply(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // fails only if the caller has gone
}

func (p *Provider) describe(w http.ResponseWriter, _ *http.Request) {
	reply(w, http.StatusOK, map[string]any{
		"issuer": p.URL, "jwks_uri": p.URL + "/keys", "registration_endpoint": p.URL + "/register",
		"authorization_endpoint": p.URL + "/authorize", "token_endpoint": p.URL + "/token",
		"response_types_supported": []string{"code"}, "code_challenge_methods_supported": []string{"S256"},
		"token_endpoint_auth_methods_supported": []string{"none"},
	})
}

func (p *Provider) listKeys(w http.ResponseWriter, _ *http.Request) {
	p.KeyReads.Add(1)
	p.mu.Lock()
	defer p.mu.Unlock()
	keys := []any{map[string]string{"kty": "one that is yet to be invented"}}
	for _, key := range p.keys {
		keys = append(keys, key.Public())
	}
	reply(w, http.StatusOK, map[string]any{"keys": keys})
}

func register(w http.ResponseWriter, r *http.Request) {
	var client map[string]any
	if err := json.NewDecoder(r.Body).Decode(&client); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	client["client_id"] = rand.Text()
	reply(w, http.StatusCreated, client)
}

// authorize signs in whoever the cookie "user" names. As with real providers, the token's audience is the resource that the
// client asks for, and it has an email only with that scope. The code is the token itself.
func (p *Provider) authorize(w http.ResponseWriter, r *http.Request) {
	asked := r.URL.Query()
	user, err := r.Cookie("user")
	if err != nil {
		http.Error(w, "nobody is signed in", http.StatusUnauthorized)
		return
	}
	claims := Claims{"aud": asked.Get("resource")}
	if !slices.Contains(strings.Fields(asked.Get("scope")), "email") {
		claims["email"] = nil
	}
	answer := url.Values{"code": {p.Token(user.Value, claims)}, "state": {asked.Get("state")}}
	http.Redirect(w, r, asked.Get("redirect_uri")+"?"+answer.Encode(), http.StatusFound)
}

func exchange(w http.ResponseWriter, r *http.Request) {
	reply(w, http.StatusOK, map[string]any{"access_token": r.FormValue("code"), "token_type": "Bearer", "expires_in": 3600})
}
