// Package signin checks the tokens of an OpenID Connect provider, and says whose they are.
package signin

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/coreos/go-oidc/v3/oidc"
	"go.uber.org/zap"

	"github.com/taplake/taplake/stages/derive/facts"
)

// ErrUnavailable says that a token could not be checked, and so may well be good.
var ErrUnavailable = errors.New("the identity provider's keys cannot be read, so the token cannot be checked; the server's log has the cause")

// Provider is an identity provider. It is safe for concurrent use.
type Provider struct {
	Issuer string
	// Now is the clock by which tokens expire and keys grow old.
	Now func() time.Time

	audiences []string
	log       *zap.Logger
	client    *http.Client
	ring      keyring
}

// New makes a Provider whose tokens must name one of some audiences. It makes no request yet.
func New(issuer string, audiences []string, log *zap.Logger) (*Provider, error) {
	if u, err := url.Parse(issuer); err != nil || !private(u) || u.User != nil || strings.ContainsAny(issuer, "?#") {
		return nil, errors.New("the issuer is an https:// URL with no password or query, such as https://accounts.example.com")
	}
	if len(audiences) == 0 || slices.Contains(audiences, "") {
		return nil, errors.New("the audience cannot be empty")
	}
	client := &http.Client{CheckRedirect: func(next *http.Request, before []*http.Request) error {
		if !private(next.URL) || len(before) > 5 {
			return errors.New("it redirects to plain HTTP, or in a circle")
		}
		return nil
	}}
	return &Provider{Issuer: issuer, Now: time.Now, audiences: audiences, log: log, client: client}, nil
}

// private reports whether nobody on the way can change what a URL gives.
func private(u *url.URL) bool {
	ip, err := netip.ParseAddr(u.Hostname())
	return u.Scheme == "https" && u.Host != "" || u.Scheme == "http" && (u.Hostname() == "localhost" || err == nil && ip.IsLoopback())
}

// IsToken reports whether some text has the form of a signed JWT.
func IsToken(text string) bool { return strings.Count(text, ".") == 2 }

// Person is whom a token was issued to, and for how long.
type Person struct {
	// Email is as the access tables spell it.
	Email               string
	IssuedAt, ExpiresAt time.Time
}

// algorithms has only those with a public key. The provider's own list is for its ID tokens alone.
var algorithms = []string{oidc.RS256, oidc.RS384, oidc.RS512, oidc.PS256, oidc.PS384, oidc.PS512, oidc.ES256, oidc.ES384, oidc.ES512, oidc.EdDSA}

// Verify checks a token. Any error but ErrUnavailable says why it is refused, in words for its holder.
func (p *Provider) Verify(ctx context.Context, text string) (Person, error) {
	signature := &signatureCheck{provider: p}
	config := &oidc.Config{SupportedSigningAlgs: algorithms, SkipClientIDCheck: true, Now: p.Now} // the audience is checked below
	token, err := oidc.NewVerifier(p.Issuer, signature, config).Verify(ctx, text)
	switch {
	case signature.err != nil:
		return Person{}, signature.err
	case !signature.made:
		return Person{}, errors.New("the token is not a JWT that is signed with a public key")
	case errors.As(err, new(*oidc.TokenExpiredError)):
		return Person{}, errors.New("the token has expired; sign in again")
	case err != nil:
		return Person{}, fmt.Errorf("the token is refused: %s", strings.TrimPrefix(err.Error(), "oidc: "))
	case !slices.ContainsFunc(token.Audience, func(audience string) bool { return slices.Contains(p.audiences, audience) }):
		return Person{}, fmt.Errorf("the token is for another audience: %q", token.Audience)
	}
	email, err := verifiedEmail(token)
	return Person{email, token.IssuedAt.UTC(), token.Expiry.UTC()}, err
}

func verifiedEmail(token *oidc.IDToken) (string, error) {
	var claims map[string]any // a struct would also take a claim whose name differs in case
	if err := token.Claims(&claims); err != nil {
		return "", err
	}
	claimed, _ := claims["email"].(string)
	// The Kelvin sign folds to k and a no-break space to nothing, which would turn an address that was verified into someone else's.
	lookalike := func(r rune) bool {
		return r > unicode.MaxASCII && (unicode.ToLower(r) <= unicode.MaxASCII || unicode.IsSpace(r))
	}
	email := facts.Email(claimed)
	switch verified := claims["email_verified"]; {
	case email == "" || strings.ContainsFunc(claimed, lookalike):
		return "", errors.New("the token has no email; have the identity provider add the claims email and email_verified")
	case verified != true && verified != "true": // some providers send it as text
		return "", errors.New("the token's email is not verified: its claim email_verified is not true")
	}
	return email, nil
}
