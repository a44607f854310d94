package control

import (
	"context"
	"fmt"
)

// The values of Workspace.RebuildApproval.
const (
	ApproveManually      = "manual"
	ApproveAutomatically = "auto"
)

// Workspace is a tenant: an Iceberg catalog, with the connections that fill it.
type Workspace struct {
	Name            string `json:"name"`
	RebuildApproval string `json:"rebuildApproval"`
	ReaderIdentity  bool   `json:"readerIdentity" required:"false" doc:"Whether readers see the accounts and people whose rows they can open"`
}

func (w *Workspace) targets() []any { return []any{&w.Name, &w.RebuildApproval, &w.ReaderIdentity} }

// WorkspaceStore keeps workspaces and their settings.
type WorkspaceStore struct{ conn }

// Create stores a new workspace.
func (s WorkspaceStore) Create(ctx context.Context, w Workspace) error {
	return s.execOr(ctx, fmt.Errorf("workspace %s %w", w.Name, ErrExists),
		`INSERT INTO workspaces (name, rebuild_approval, reader_identity) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING`, w.targets()...)
}

// Set changes a workspace's settings.
func (s WorkspaceStore) Set(ctx context.Context, w Workspace) error {
	return s.execOr(ctx, fmt.Errorf("workspace %s: %w", w.Name, ErrNotFound),
		`UPDATE workspaces SET rebuild_approval = $2, reader_identity = $3 WHERE name = $1`, w.targets()...)
}

// Lock keeps others from changing a workspace until the transaction ends.
func (s WorkspaceStore) Lock(ctx context.Context, name string) error {
	return s.execOr(ctx, fmt.Errorf("workspace %s: %w", name, ErrNotFound),
		`UPDATE workspaces SET rebuild_approval = rebuild_approval WHERE name = $1`, name)
}

const selectWorkspaces = `SELECT name, rebuild_approval, reader_identity FROM workspaces `

// Get finds a workspace.
func (s WorkspaceStore) Get(ctx context.Context, name string) (Workspace, error) {
	return one(ctx, s.conn, "workspace "+name, (*Workspace).targets, selectWorkspaces+`WHERE name = $1`, name)
}

// List lists every workspace.
func (s WorkspaceStore) List(ctx context.Context) ([]Workspace, error) {
	return list(ctx, s.conn, (*Workspace).targets, selectWorkspaces+`ORDER BY name`)
}

// Identity is what a workspace says of its accounts and people.
type Identity struct {
	// ForReaders is Workspace.ReaderIdentity.
	ForReaders bool
	// Ignored has the emails that are nobody's, sorted.
	Ignored []string
}

// Identity reads that of a workspace. One that was dropped has the zero value.
func (s WorkspaceStore) Identity(ctx context.Context, name string) (Identity, error) {
	found, err := list(ctx, s.conn, func(i *Identity) []any { return []any{&i.ForReaders, asJSON{&i.Ignored}} },
		`SELECT reader_identity, ignored_emails FROM workspaces WHERE name = $1`, name)
	if len(found) == 0 {
		return Identity{}, err
	}
	return found[0], nil
}

// ChangeIgnored replaces a workspace's ignored emails with what change makes of them. Call it in a transaction.
func (s WorkspaceStore) ChangeIgnored(ctx context.Context, name string, change func([]string) ([]string, error)) error {
	if err := s.Lock(ctx, name); err != nil {
		return err
	}
	identity, err := s.Identity(ctx, name)
	if err == nil {
		identity.Ignored, err = change(identity.Ignored)
	}
	if err != nil {
		return err
	}
	return s.exec(ctx, `UPDATE workspaces SET ignored_emails = $2 WHERE name = $1`, name, asJSON{identity.Ignored})
}
