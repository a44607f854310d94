package api

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/taplake/taplake/api/access"
	"github.com/taplake/taplake/api/signin"
	"github.com/taplake/taplake/pipeline/control"
)

// Permission is something that a token may do.
type Permission string

// The permissions. Admin includes all the others, and none of those includes another.
const (
	Read            Permission = "read"
	Write           Permission = "write"
	Query           Permission = "query"
	ViewRebuilds    Permission = "rebuilds:view"
	ApproveRebuilds Permission = "rebuilds:approve"
	Admin           Permission = "admin"

	// Public is the need of a route that takes no token.
	Public Permission = "public"
)

// Permissions lists what a token can be given.
var Permissions = []Permission{Read, Write, Query, ViewRebuilds, ApproveRebuilds, Admin}

// DefaultWorkspace is the workspace of a request that names none, and whose token spans all.
const DefaultWorkspace = "default"

// TenantHeader names the workspace of a request.
const TenantHeader = "X-Tenant"

// Token is what a bearer token allows.
type Token struct {
	ID          string       `json:"id"`
	Name        string       `json:"name"`
	Workspace   string       `json:"workspace" doc:"Empty for a token that spans all workspaces"`
	Permissions []Permission `json:"permissions"`
	Reader      string       `json:"reader" doc:"The email whose rows alone it may read, or empty"`
	CreatedAt   time.Time    `json:"createdAt"`
	ExpiresAt   *time.Time   `json:"expiresAt" doc:"Null for a token that never expires"`

	// alsoOpens has the further workspaces of a person who has signed in.
	alsoOpens []string
}

// Has reports whether the token has a permission.
func (t Token) Has(p Permission) bool {
	return slices.Contains(t.Permissions, p) || slices.Contains(t.Permissions, Admin)
}

// Opens reports whether the token is good in a workspace.
func (t Token) Opens(workspace string) bool {
	return t.spansAll() || t.Workspace == workspace || slices.Contains(t.alsoOpens, workspace)
}

// Expired reports whether the token has stopped working.
func (t Token) Expired() bool { return t.ExpiresAt != nil && !time.Now().Before(*t.ExpiresAt) }

func (t Token) spansAll() bool { return t.Workspace == "" }

// NewSecret makes the text of a token: 130 random bits, which is why a fast hash is enough to store it.
func NewSecret() string { return "tl_" + strings.ToLower(rand.Text()) }

// HashSecret gives what is kept of a token.
func HashSecret(secret string) string {
	sum := sha256.Sum256([]byte(secret))
	return hex.EncodeToString(sum[:])
}

// Authenticate finds the token with the given text, or checks it if it is an identity provider's. Every route that takes a token comes through here.
func (c *Call) Authenticate(secret string) (Token, error) {
	hash := HashSecret(secret)
	if c.AdminToken != "" && subtle.ConstantTimeCompare([]byte(hash), []byte(HashSecret(c.AdminToken))) == 1 {
		return Token{Name: "admin", Permissions: []Permission{Admin}}, nil
	}
	if c.SignIn != nil && signin.IsToken(secret) {
		return c.signedIn(secret)
	}
	stored, err := c.DB.Tokens.ByHash(c, hash)
	revoked := errors.Is(err, control.ErrNotFound)
	if err == nil {
		revoked, err = c.Revocations.Has(c, hash)
	}
	if revoked {
		return Token{}, unauthorized("the token is unknown, or was revoked")
	}
	if err != nil {
		return Token{}, err
	}
	token := tokenOf(stored)
	if token.Expired() {
		return Token{}, unauthorized("the token expired at " + token.ExpiresAt.Format(time.RFC3339))
	}
	return token, nil
}

// authorize sets the call's token and workspace, if they allow the endpoint. The workspace is the one that the request names, if any.
func (c *Call) authorize(e Endpoint, workspace string) (err error) {
	if e.Needs == Public {
		return nil
	}
	secret, err := bearerOf(c.Request)
	if err != nil {
		return err
	}
	if c.Token, err = c.Authenticate(secret); err != nil {
		return err
	}
	c.Context = control.As(c.Context, actorOf(c.Token, c.Request))
	return c.admit(e, workspace)
}

func bearerOf(r *http.Request) (string, error) {
	scheme, secret, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return "", unauthorized("send a token in the header Authorization: Bearer; `taplake token create` makes one")
	}
	return strings.TrimSpace(secret), nil
}

// admit sets the call's workspace, if its token allows the endpoint there.
func (c *Call) admit(e Endpoint, workspace string) error {
	c.Workspace = cmp.Or(workspace, c.Token.Workspace, DefaultWorkspace)
	switch {
	case !c.Token.Opens(c.Workspace):
		return Forbidden("the token belongs to the workspace %s", c.Token.Workspace)
	case !c.Token.Has(e.Needs):
		return Forbidden("the token lacks the permission %s", e.Needs)
	case e.Unfiltered && c.Token.Reader != "":
		return Forbidden("the token is bound to a reader, and this reply would not be filtered for them")
	case !workspaceName.MatchString(c.Workspace):
		return NotFound("no workspace is named %q", c.Workspace)
	}
	_, err := c.DB.Workspaces.Get(c, c.Workspace)
	return err
}

// readerEmail gives the email to filter a reply for: the one that the token is bound to, else the one that
// the request asked for. It is empty for a reply that is not filtered.
func (c *Call) readerEmail(asked string) (string, error) {
	switch bound := c.Token.Reader; {
	case bound == "" && asked == "":
		return "", nil
	case bound != "" && asked != "" && !strings.EqualFold(strings.TrimSpace(asked), bound):
		return "", Forbidden("the token reads only as %s", bound)
	}
	return access.ReaderEmail(cmp.Or(c.Token.Reader, asked))
}
