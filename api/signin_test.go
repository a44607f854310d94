package api_test

import (
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/oauthex"
	"go.uber.org/zap"

	"github.com/taplake/taplake/api"
	"github.com/taplake/taplake/api/signin"
	"github.com/taplake/taplake/pipeline/limits"
	"github.com/taplake/taplake/test/idptest"
	"github.com/taplake/taplake/test/rig"
)

const ana = "ana@example.com"

// providerOf has a clock that pass moves on.
func providerOf(t *testing.T, idp *idptest.Provider) (p *signin.Provider, pass func(time.Duration)) {
	p, err := signin.New(idp.URL, []string{"https://lake.example.com/mcp", idptest.Audience}, zap.NewNop())
	rig.Must(t, err)
	var passed atomic.Int64
	p.Now = func() time.Time { return time.Now().Add(time.Duration(passed.Load())) }
	return p, func(d time.Duration) { passed.Add(int64(d)) }
}

func TestWhichTokensOfAProviderCount(t *testing.T) {
	t.Parallel()
	idp, stranger := idptest.New(t), idptest.New(t)
	p, pass := providerOf(t, idp)
	for _, changes := range []idptest.Claims{nil, {"email": "Ana@Example.com"}, {"email_verified": "true"}, {"aud": []string{"other", idptest.Audience}}} {
		if person, err := p.Verify(t.Context(), idp.Token(ana, changes)); err != nil || person.Email != ana {
			t.Errorf("with %v: %v, %v", changes, person, err)
		}
	}
	for token, words := range map[string]string{
		idp.Token(ana, idptest.Claims{"exp": time.Now().Unix() - 1}):                  "has expired",
		idp.Token(ana, idptest.Claims{"exp": nil}):                                    "has expired",
		idp.Token(ana, idptest.Claims{"nbf": time.Now().Unix() + 1800}):               "not before",
		idp.Token(ana, idptest.Claims{"aud": "other"}):                                "another audience",
		idp.Token(ana, idptest.Claims{"aud": nil}):                                    "another audience",
		idp.Token(ana, idptest.Claims{"iss": stranger.URL}):                           "different provider",
		idp.Token(ana, idptest.Claims{"email_verified": false}):                       "not verified",
		idp.Token(ana, idptest.Claims{"email_verified": nil}):                         "not verified",
		idp.Token(ana, idptest.Claims{"email_verified": nil, "Email_Verified": true}): "not verified",
		idp.Token(ana, idptest.Claims{"email": nil}):                                  "no email",
		idp.Token("ana", nil):                                                         "no email",
		idp.Token("\u212aim@example.com", nil):                                        "no email",
		idp.Token("\u00a0ana@example.com", nil):                                       "no email",
		stranger.Token(ana, idptest.Claims{"iss": idp.URL}):                           "not signed by any key",
		idptest.Unsigned(idp.Token(ana, nil)):                                         "signed with a public key",
		"a.b.c":                                                                       "signed with a public key",
	} {
		pass(time.Second) // so that no reading of the keys waits its turn
		if _, err := p.Verify(t.Context(), token); err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("got %v, want %q", err, words)
		}
	}
	rig.Same(t, "reads of the stranger's keys", stranger.KeyReads.Load(), 0)
	for _, issuer := range []string{"", "accounts.example.com", "http://accounts.example.com", "https://me:secret@accounts.example.com", "https://accounts.example.com?a"} {
		if _, err := signin.New(issuer, []string{"a"}, zap.NewNop()); err == nil {
			t.Errorf("%q passed for an issuer", issuer)
		}
	}
}

func TestKeysFollowTheProviderThroughRotationsAndOutages(t *testing.T) {
	t.Parallel()
	idp := idptest.New(t)
	p, pass := providerOf(t, idp)
	lasting := idptest.Claims{"exp": time.Now().Add(48 * time.Hour).Unix()}
	outcome := func(token string) string {
		switch _, err := p.Verify(t.Context(), token); {
		case errors.Is(err, signin.ErrUnavailable):
			return "unavailable"
		case err != nil:
			return "refused"
		}
		return "good"
	}
	old := idp.Token(ana, lasting)
	idp.Down.Store(true)
	p.Load()
	rig.Same(t, "with a provider that was down from the start", outcome(old), "unavailable")
	idp.Down.Store(false)
	pass(time.Second)
	rig.Same(t, "once it is up", []string{outcome(old), outcome(old)}, []string{"good", "good"})
	rig.Same(t, "reads of its keys", idp.KeyReads.Load(), 1)

	idp.Rotate()
	fresh := idp.Token(ana, lasting)
	rig.Same(t, "at once after a rotation", []string{outcome(fresh), outcome(old)}, []string{"good", "good"})
	idp.Withdraw()
	pass(limits.SigningKeyAge)
	rig.Same(t, "with the old key withdrawn", []string{outcome(old), outcome(fresh)}, []string{"refused", "good"})

	var refusals sync.WaitGroup
	began, before := time.Now(), idp.KeyReads.Load()
	for range 50 {
		refusals.Go(func() { outcome(old) })
	}
	refusals.Wait()
	if reads := idp.KeyReads.Load() - before; reads > 1+int64(time.Since(began)/time.Second) {
		t.Errorf("%d reads of the keys in %v", reads, time.Since(began))
	}

	idp.Down.Store(true)
	pass(limits.SigningKeyAge)
	rig.Same(t, "early in an outage", []string{outcome(fresh), outcome(fresh)}, []string{"good", "good"})
	pass(limits.SigningKeyGrace)
	rig.Same(t, "late in it", outcome(fresh), "unavailable")
}

func (f *fixture) trust(t *testing.T, workspaces ...string) *idptest.Provider {
	idp := idptest.New(t)
	p, _ := providerOf(t, idp)
	f.Server.SignIn = &api.SignIn{Provider: p, Workspaces: workspaces, Scopes: []string{"openid", "email"}}
	return idp
}

func TestAPersonOnlyQueriesAsThemselvesAndOnlyWhereTheOperatorSays(t *testing.T) {
	f := newFixture(t)
	f.newWorkspace("sales").applyOrders("")
	f.newWorkspace("support")
	idp := f.trust(t, "sales", "support")
	token := idp.Token(ana, nil)
	idp.Down.Store(true)
	refused(f, api.DescribeToken, api.TokenText{Secret: token}, http.StatusServiceUnavailable, "cannot be checked")
	call(f, api.ListTaps, api.TapsRequest{})
	idp.Down.Store(false)

	described := call(f, api.DescribeToken, api.TokenText{Secret: token})
	rig.Same(t, "the token", []any{described.Reader, described.Permissions, described.Workspaces, described.ExpiresAt.After(time.Now())},
		[]any{ana, []api.Permission{api.Query}, []string{"sales", "support"}, true})
	search := api.SearchRequest{SearchTerms: api.SearchTerms{Text: "a"}}
	call(f.as(token, ""), api.SearchRows, search)
	call(f.as(token, "support"), api.SearchRows, search)
	refused(f.as(token, "default"), api.SearchRows, search, http.StatusForbidden, "workspace sales")
	search.As = "bo@example.com"
	refused(f.as(token, ""), api.SearchRows, search, http.StatusForbidden, "only as "+ana)
	for _, e := range api.Endpoints() {
		if e.Needs != api.Public && (e.Needs != api.Query || e.Unfiltered) {
			status, _ := f.as(token, "").raw(e.Method, parameter.ReplaceAllString(e.Path, "1"), "{}")
			rig.Same(t, e.Name, status, http.StatusForbidden)
		}
	}
	for path, want := range map[string]int{"/iceberg/v1/config?warehouse=sales": 403, "/api/trino/rules/" + token: 403, "/mcp/default": 403, "/mcp/sales": 405} {
		status, _ := f.as(token, "").raw(http.MethodGet, path, "")
		rig.Same(t, path, status, want)
	}
}

func TestARefusalLeadsToTheMetadataOfTheAddressThatWasCalled(t *testing.T) {
	f := newFixture(t)
	handler := f.Server.Handler()
	get := func(target string, headers ...string) *httptest.ResponseRecorder {
		request, reply := httptest.NewRequest(http.MethodGet, target, nil), httptest.NewRecorder()
		for _, header := range headers {
			name, value, _ := strings.Cut(header, ": ")
			request.Header.Set(name, value)
		}
		handler.ServeHTTP(reply, request)
		return reply
	}
	const known = "/.well-known/oauth-protected-resource"
	rig.Same(t, "with no provider", []any{get("/mcp").Header().Get("WWW-Authenticate"), get(known + "/mcp").Code}, []any{"Bearer", 404})

	idp := f.trust(t, "default")
	for _, c := range []struct {
		public, path, base, resource string
		headers                      []string
	}{
		{"", "/mcp", "http://inner:8420", "/mcp", nil},
		{"", "/mcp/", "http://inner:8420", "/mcp/", nil},
		{"", "/mcp/sales", "http://inner:8420", "/mcp/sales", nil},
		{"", "/api/search", "http://inner:8420", "", nil},
		{"", "/mcp", "https://lake.example.com", "/mcp", []string{"X-Forwarded-Proto: https, http", "X-Forwarded-Host: lake.example.com"}},
		{"", "/mcp", "http://inner:8420", "/mcp", []string{`X-Forwarded-Host: a", b="c`}},
		{"https://example.com/lake", "/mcp", "https://example.com/lake", "/mcp", []string{"X-Forwarded-Host: other.example.com"}},
	} {
		if c.public != "" {
			var err error
			f.Server.PublicURL, err = url.Parse(c.public)
			f.Must(err)
		}
		challenges, err := oauthex.ParseWWWAuthenticate(get("http://inner:8420"+c.path, c.headers...).Header().Values("WWW-Authenticate"))
		f.Must(err)
		rig.Same(t, c.path, challenges, []oauthex.Challenge{{Scheme: "bearer", Params: map[string]string{"resource_metadata": c.base + known + c.resource, "scope": "openid email"}}})
		var metadata oauthex.ProtectedResourceMetadata
		f.Must(json.Unmarshal(get("http://inner:8420"+known+c.resource, c.headers...).Body.Bytes(), &metadata))
		rig.Same(t, "its metadata", []any{metadata.Resource, metadata.AuthorizationServers}, []any{c.base + c.resource, []string{idp.URL}})
	}
	holds(t, "the RFC's own address", get(known+"/lake/mcp").Body.String(), `"resource":"https://example.com/lake/mcp"`, true)
	holds(t, "a bad token", get("/mcp", "Authorization: Bearer a.b.c").Header().Get("WWW-Authenticate"), `Bearer error="invalid_token", resource_metadata=`, true)
	rig.Same(t, "statuses", []int{get(known + "/else").Code, get("/mcp", "Origin: https://example.org").Code, get("/mcp", "Origin: https://example.com").Code}, []int{404, 403, 401})
}
