package api

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/taplake/taplake/api/access"
	"github.com/taplake/taplake/pipeline/control"
)

// TokenRequest says what a new token allows.
type TokenRequest struct {
	Name          string       `json:"name,omitempty" doc:"A note on what it is for"`
	Permissions   []Permission `json:"permissions"`
	Reader        string       `json:"reader,omitempty" doc:"Binds the token to this reader's email"`
	AllWorkspaces bool         `json:"allWorkspaces,omitempty" doc:"Only a token that spans all workspaces can ask for this"`
	ExpiresAt     *time.Time   `json:"expiresAt,omitempty" doc:"When it stops working. The default is when the token that asks does, if ever"`
}

// CreatedToken is a new token, with the only copy of its text.
type CreatedToken struct {
	Token
	Secret string `json:"token"`
}

// CreateToken creates a token.
var CreateToken = Route[TokenRequest, CreatedToken]{
	Name: "createToken", Method: http.MethodPost, Path: "/api/tokens", Needs: Admin,
	Summary: "Create a token for the workspace",
	Handle:  createToken,
}

// ListTokens lists tokens, without their text.
var ListTokens = Route[Paging, Page[Token]]{
	Name: "listTokens", Method: http.MethodGet, Path: "/api/tokens", Needs: Admin,
	Summary: "List the workspace's tokens, oldest first",
	Handle: func(c *Call, in Paging) (Page[Token], error) {
		stored, err := c.DB.Tokens.List(c, c.Workspace, c.Token.spansAll())
		stored = slices.DeleteFunc(stored, func(t control.Token) (revoked bool) {
			if err == nil {
				revoked, err = c.Revocations.Has(c, t.Hash)
			}
			return revoked || t.Revoked()
		})
		if err != nil {
			return Page[Token]{}, err
		}
		return pageOf(in, mapped(stored, tokenOf), func(t Token) string { return fmt.Sprintf("%016d%s", t.CreatedAt.UnixMilli(), t.ID) })
	},
}

// RevokeToken ends a token at once.
var RevokeToken = Route[ByID, Token]{
	Name: "revokeToken", Method: http.MethodDelete, Path: "/api/tokens/{id}", Needs: Admin,
	Summary: "Revoke a token",
	Handle: func(c *Call, in ByID) (Token, error) {
		var stored control.Token
		err := c.DB.Update(c, func(tx control.Store) (err error) {
			if stored, err = tx.Tokens.Revoke(c, c.Workspace, c.Token.spansAll(), in.ID); err != nil || stored.Revoked() {
				return err
			}
			return tx.Audit.Add(c, tokenAct("token revoke", stored))
		})
		if err != nil {
			return Token{}, err
		}
		ctx, cancel := context.WithTimeout(context.WithoutCancel(c), time.Minute)
		defer cancel()
		if err := c.Revocations.Add(ctx, stored.Hash); err != nil {
			return Token{}, Unavailable("the token is revoked, but that could not be recorded outside the database, so an older backup would bring it back; "+
				"run `taplake token revoke %s` again: %v", stored.ID, err)
		}
		return tokenOf(stored), c.DB.Tokens.Delete(ctx, stored.ID)
	},
}

func createToken(c *Call, in TokenRequest) (_ CreatedToken, err error) {
	if in.Reader != "" {
		if in.Reader, err = access.ReaderEmail(in.Reader); err != nil {
			return CreatedToken{}, err
		}
	}
	if err := in.check(); err != nil {
		return CreatedToken{}, err
	}
	if own := c.Token.ExpiresAt; own != nil && in.ExpiresAt != nil && in.ExpiresAt.After(*own) {
		return CreatedToken{}, Forbidden("a token cannot create one that would outlast it, and this one expires at %s", own.Format(time.RFC3339))
	}
	secret := NewSecret()
	stored := c.newToken(secret, in)
	if in.AllWorkspaces {
		if !c.Token.spansAll() {
			return CreatedToken{}, Forbidden("only a token that spans all workspaces can create another such")
		}
		stored.Workspace = ""
	}
	return CreatedToken{tokenOf(stored), secret}, c.DB.Update(c, func(tx control.Store) error { return c.storeToken(tx, stored) })
}

func (c *Call) storeToken(tx control.Store, t control.Token) error {
	if err := tx.Tokens.Create(c, t); err != nil {
		return err
	}
	return tx.Audit.Add(c, tokenAct("token create", t))
}

// tokenAct leaves out the reader's email, which an erasure could not take back.
func tokenAct(action string, t control.Token) control.Act {
	detail := fmt.Sprintf("%q, with %s", t.Name, t.Permissions)
	if t.Reader != "" {
		detail += ", bound to a reader"
	}
	if t.ExpiresAt != 0 {
		detail += ", until " + time.UnixMilli(t.ExpiresAt).UTC().Format(time.RFC3339)
	}
	return control.Act{Workspace: t.Workspace, Action: action, Subject: t.ID, Detail: detail}
}

// newToken passes on the expiry of the call's own token, or an admin who was let in for a day could stay for good.
func (c *Call) newToken(secret string, r TokenRequest) control.Token {
	t := control.Token{ID: control.NewID(), Hash: HashSecret(secret), Workspace: c.Workspace, Name: r.Name,
		Permissions: joinPermissions(r.Permissions), Reader: r.Reader, CreatedAt: time.Now().UnixMilli()}
	if end := cmp.Or(r.ExpiresAt, c.Token.ExpiresAt); end != nil {
		t.ExpiresAt = end.UnixMilli()
	}
	return t
}

func (r TokenRequest) check() error {
	for _, p := range r.Permissions {
		if !slices.Contains(Permissions, p) {
			return Invalid("%q is not a permission; these are: %s", p, joinPermissions(Permissions))
		}
	}
	switch {
	case len(r.Permissions) == 0:
		return Invalid("a token needs at least one of these permissions: %s", joinPermissions(Permissions))
	case r.ExpiresAt != nil && !r.ExpiresAt.After(time.Now()):
		return Invalid("the token would expire at %s, which has passed", r.ExpiresAt.UTC().Format(time.RFC3339))
	case r.ExpiresAt != nil && r.ExpiresAt.UTC().Year() > 9999: // JSON has no such time, so it could not be listed
		return Invalid("a token cannot expire after the year 9999")
	case !storable(r.Name + r.Reader):
		return Invalid("a token's name and reader cannot hold a NUL character")
	case r.Reader != "" && slices.Contains(r.Permissions, Admin):
		return Invalid("an admin can create any token, so admin cannot be bound to a reader")
	case r.Reader != "" && slices.Contains(r.Permissions, Write):
		return Invalid("a writer can open any row to anyone, so write cannot be bound to a reader; create two tokens")
	}
	return nil
}

func joinPermissions(permissions []Permission) string {
	names := mapped(permissions, func(p Permission) string { return string(p) })
	slices.Sort(names)
	return strings.Join(slices.Compact(names), " ")
}

func tokenOf(stored control.Token) Token {
	t := Token{ID: stored.ID, Name: stored.Name, Workspace: stored.Workspace, Reader: stored.Reader, CreatedAt: time.UnixMilli(stored.CreatedAt).UTC()}
	if stored.ExpiresAt > 0 {
		t.ExpiresAt = new(time.UnixMilli(stored.ExpiresAt).UTC())
	}
	for name := range strings.FieldsSeq(stored.Permissions) {
		t.Permissions = append(t.Permissions, Permission(name))
	}
	return t
}

// TokenText is a token as its holder has it.
type TokenText struct {
	Secret string `json:"token"`
}

// TokenDescription is what a token allows, and where.
type TokenDescription struct {
	Token
	Workspaces []string `json:"workspaces" doc:"The names of those that it opens"`
	Version    string   `json:"version" doc:"The server's"`
}

// DescribeToken needs no permission, since any holder may know what their own token allows.
var DescribeToken = Route[TokenText, TokenDescription]{
	Name: "describeToken", Method: http.MethodPost, Path: "/api/tokens/describe", Needs: Public,
	Summary: "Tell what the token in the body allows",
	Handle: func(c *Call, in TokenText) (out TokenDescription, err error) {
		if out.Token, err = c.Authenticate(strings.TrimSpace(in.Secret)); err != nil {
			return out, err
		}
		all, err := c.DB.Workspaces.List(c)
		out.Workspaces = []string{} // a person may sign in to none that exists
		for _, w := range all {
			if out.Opens(w.Name) {
				out.Workspaces = append(out.Workspaces, w.Name)
			}
		}
		out.Version = c.Version
		return out, err
	},
}
