package api

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/oauthex"

	"github.com/taplake/taplake/api/signin"
)

// SignIn lets people read as themselves, with the tokens of an identity provider.
type SignIn struct {
	*signin.Provider
	// Workspaces has those in which such a token counts. The first is that of a request which names none.
	Workspaces []string
	// Scopes is what clients are told to ask the provider for.
	Scopes []string
}

var scopeName = regexp.MustCompile(`^[!#-\[\]-~]+$`)

// Check refuses names that no workspace or scope can have.
func (s *SignIn) Check() error {
	for _, name := range s.Workspaces {
		if !workspaceName.MatchString(name) {
			return fmt.Errorf("%q cannot name a workspace", name)
		}
	}
	for _, name := range s.Scopes {
		if !scopeName.MatchString(name) {
			return fmt.Errorf("%q cannot name a scope; put commas between several", name)
		}
	}
	return nil
}

// signedIn gives a person the rights of a token that is bound to their email, and may only query.
func (c *Call) signedIn(secret string) (Token, error) {
	person, err := c.SignIn.Verify(c, secret)
	switch {
	case errors.Is(err, signin.ErrUnavailable):
		return Token{}, Unavailable("%v", err)
	case err != nil:
		return Token{}, unauthorized(err.Error())
	}
	return Token{
		Name: "signed in", Workspace: c.SignIn.Workspaces[0], alsoOpens: c.SignIn.Workspaces[1:], Permissions: []Permission{Query},
		Reader: person.Email, CreatedAt: person.IssuedAt, ExpiresAt: &person.ExpiresAt,
	}, nil
}

// metadataPath is where RFC 9728 has a server say who issues its tokens. The path of the resource follows it.
const metadataPath = "/.well-known/oauth-protected-resource"

var (
	hostAndPort = regexp.MustCompile(`^[\w.:\[\]-]+$`)
	mcpResource = regexp.MustCompile(`^` + mcpPath + `(/[a-z0-9_-]*)?$`)
)

// baseURL is where the caller reached the API. Without a PublicURL it goes by headers that the caller may have made
// up, which is harmless: it is told only to that caller, in replies that are not cached, and no token is checked against it.
func (c *Call) baseURL() *url.URL {
	if c.PublicURL != nil {
		return c.PublicURL
	}
	forwarded := func(header string) string {
		first, _, _ := strings.Cut(c.Request.Header.Get(header), ",")
		return strings.TrimSpace(first)
	}
	base := &url.URL{Scheme: "http", Host: c.Request.Host}
	if c.Request.TLS != nil || strings.EqualFold(forwarded("X-Forwarded-Proto"), "https") {
		base.Scheme = "https"
	}
	if host := forwarded("X-Forwarded-Host"); hostAndPort.MatchString(host) {
		base.Host = host
	}
	return base
}

// serveMetadata describes the API as a whole, or one address of MCP. A client takes the reply only if its resource is the
// very address that it called. Where a proxy puts the API below a path, the RFC has that path come after metadataPath.
func serveMetadata(c *Call) error {
	base, resource := c.baseURL(), strings.TrimPrefix(c.Request.URL.Path, metadataPath)
	known := func(path string) bool { return path == "" || mcpResource.MatchString(path) }
	if rest, below := strings.CutPrefix(resource, base.Path); below && !known(resource) {
		resource = rest
	}
	switch {
	case c.SignIn == nil:
		return NotFound("this server has no identity provider, and takes only the tokens of `taplake token create`")
	case !known(resource):
		return NotFound("there is no such resource; try %s", metadataPath+mcpPath)
	}
	auth.ProtectedResourceMetadataHandler(&oauthex.ProtectedResourceMetadata{
		Resource: base.String() + resource, ResourceName: "taplake", AuthorizationServers: []string{c.SignIn.Issuer},
		ScopesSupported: c.SignIn.Scopes, BearerMethodsSupported: []string{"header"},
	}).ServeHTTP(c.Response, c.Request)
	return nil
}

// challenge is the WWW-Authenticate of a 401. By RFC 6750, it names an error only if the request had a token.
func (c *Call) challenge() string {
	var parameters []string
	if _, err := bearerOf(c.Request); err == nil {
		parameters = append(parameters, `error="invalid_token"`)
	}
	if c.SignIn != nil {
		parameters = append(parameters, fmt.Sprintf("resource_metadata=%q", c.baseURL().String()+metadataPath+mcpResource.FindString(c.Request.URL.Path)))
		if len(c.SignIn.Scopes) > 0 {
			parameters = append(parameters, fmt.Sprintf("scope=%q", strings.Join(c.SignIn.Scopes, " ")))
		}
	}
	return strings.TrimSpace("Bearer " + strings.Join(parameters, ", "))
}
