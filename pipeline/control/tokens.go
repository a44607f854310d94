package control

import (
	"context"
	"fmt"
)

// Token is what a bearer token allows. The token itself is never stored.
type Token struct {
	ID          string
	Hash        string // SHA-256 of the token, in hexadecimal
	Workspace   string // empty for a token that spans all
	Name        string
	Permissions string // separated by spaces
	Reader      string // the email that it is bound to, if any
	CreatedAt   int64  // Unix milliseconds
	ExpiresAt   int64  // the same, or 0 if it never expires
}

// revokedAt is the ExpiresAt of a token between Revoke and Delete.
const revokedAt = -1

// Revoked reports whether the token only waits to be deleted.
func (t Token) Revoked() bool { return t.ExpiresAt == revokedAt }

const tokenColumns = `id, hash, workspace, name, permissions, reader, created_at, expires_at`

func (t *Token) targets() []any {
	return []any{&t.ID, &t.Hash, &t.Workspace, &t.Name, &t.Permissions, &t.Reader, &t.CreatedAt, &t.ExpiresAt}
}

// TokenStore keeps API tokens.
type TokenStore struct{ conn }

// Create stores a new token.
func (s TokenStore) Create(ctx context.Context, t Token) error {
	if t.Workspace != "" {
		if err := WorkspaceStore(s).hold(ctx, t.Workspace); err != nil {
			return err
		}
	}
	return s.exec(ctx, `INSERT INTO tokens (`+tokenColumns+`) VALUES ($1, $2, $3, $4, $5, $6, $7, $8)`, t.targets()...)
}

// ByHash finds the token that a caller showed.
func (s TokenStore) ByHash(ctx context.Context, hash string) (Token, error) {
	return one(ctx, s.conn, "token", (*Token).targets, `SELECT `+tokenColumns+` FROM tokens WHERE hash = $1 AND expires_at <> $2`, hash, revokedAt)
}

// List lists a workspace's tokens and, with spanning, those that span all workspaces.
func (s TokenStore) List(ctx context.Context, workspace string, spanning bool) ([]Token, error) {
	return list(ctx, s.conn, (*Token).targets, `SELECT `+tokenColumns+` FROM tokens
		WHERE workspace = $1 OR (workspace = '' AND $2) ORDER BY created_at, id`, workspace, spanning)
}

// Revoke ends one of the tokens that List lists, and gives it as it was. Its row stays until Delete, so that
// whoever has yet to record its hash elsewhere can try again.
func (s TokenStore) Revoke(ctx context.Context, workspace string, spanning bool, id string) (Token, error) {
	t, err := one(ctx, s.conn, fmt.Sprint("token ", id), (*Token).targets, `SELECT `+tokenColumns+` FROM tokens
		WHERE id = $3 AND (workspace = $1 OR (workspace = '' AND $2))`, workspace, spanning, id)
	if err != nil {
		return t, err
	}
	return t, s.exec(ctx, `UPDATE tokens SET expires_at = $2 WHERE id = $1`, id, revokedAt)
}

// Delete forgets a token.
func (s TokenStore) Delete(ctx context.Context, id string) error {
	return s.exec(ctx, `DELETE FROM tokens WHERE id = $1`, id)
}
