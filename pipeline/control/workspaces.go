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
}

func (w *Workspace) targets() []any { return []any{&w.Name, &w.RebuildApproval} }

// CreateWorkspace stores a new workspace.
func (s Store) CreateWorkspace(ctx context.Context, w Workspace) error {
	return s.execOr(ctx, fmt.Errorf("workspace %s %w", w.Name, ErrExists),
		`INSERT INTO workspaces VALUES ($1, $2) ON CONFLICT DO NOTHING`, w.targets()...)
}

// SetWorkspace changes a workspace's settings.
func (s Store) SetWorkspace(ctx context.Context, w Workspace) error {
	return s.execOr(ctx, fmt.Errorf("workspace %s: %w", w.Name, ErrNotFound),
		`UPDATE workspaces SET rebuild_approval = $2 WHERE name = $1`, w.targets()...)
}

// Workspace finds a workspace.
func (s Store) Workspace(ctx context.Context, name string) (Workspace, error) {
	return one(ctx, s, "workspace "+name, (*Workspace).targets, `SELECT name, rebuild_approval FROM workspaces WHERE name = $1`, name)
}

// Workspaces lists every workspace.
func (s Store) Workspaces(ctx context.Context) ([]Workspace, error) {
	return list(ctx, s, (*Workspace).targets, `SELECT name, rebuild_approval FROM workspaces ORDER BY name`)
}
