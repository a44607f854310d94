package control

import (
	"cmp"
	"context"
	"math"
	"time"
)

// Actor is who makes a change, and from where.
type Actor struct {
	TokenID      string
	Who          string // the token's name
	Address      string
	ForwardedFor string
}

type actorKey struct{}

// As has the audit log name an actor for the changes that are made with the returned context.
// Without one, the actor is taplake itself.
func As(ctx context.Context, actor Actor) context.Context {
	return context.WithValue(ctx, actorKey{}, actor)
}

// Act is a change, as the audit log tells it. It is kept for good, so it must hold no secret, and nothing of a record.
type Act struct {
	Workspace string // empty for a change that concerns all
	Action    string // the words of its command, where it has one
	Subject   string
	Detail    string
}

// Act is an act upon the tap.
func (t Tap) Act(action, detail string) Act {
	return Act{t.Workspace, action, t.Connection + "." + t.Name, detail}
}

// Act is an act upon the rebuild. The terms, if any, begin with a comma.
func (r *Rebuild) Act(action, terms string) Act {
	return Act{r.Workspace, action, r.Connection + "." + r.Tap, "rebuild " + r.ID + terms}
}

// The actions that begin and end a workspace.
const (
	WorkspaceCreated = "workspace create"
	WorkspaceDropped = "workspace drop"
)

// AuditEntry is an act in the log.
type AuditEntry struct {
	At int64 // Unix microseconds
	ID string
	Act
	Actor
}

func (e *AuditEntry) targets() []any {
	return []any{&e.At, &e.ID, &e.Workspace, &e.Action, &e.Subject, &e.Detail, &e.TokenID, &e.Who, &e.Address, &e.ForwardedFor}
}

// AuditStore keeps the audit log, which only grows.
type AuditStore struct{ conn }

// Add logs acts of the context's actor. Call it in the transaction that makes the change.
func (s AuditStore) Add(ctx context.Context, acts ...Act) error {
	for _, act := range acts {
		if err := s.add(ctx, act); err != nil {
			return err
		}
	}
	return nil
}

// add puts an entry after all that were committed before it, even where the servers' clocks differ.
func (s AuditStore) add(ctx context.Context, act Act) error {
	latest, err := one(ctx, s.conn, "the audit log", itself[int64], `SELECT coalesce(max(at), 0) FROM audit_log`)
	if err != nil {
		return err
	}
	actor, _ := ctx.Value(actorKey{}).(Actor)
	actor.Who = cmp.Or(actor.Who, "taplake")
	entry := AuditEntry{max(time.Now().UnixMicro(), latest+1), NewID(), act, actor}
	return s.exec(ctx, `INSERT INTO audit_log VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)`, entry.targets()...)
}

// AuditFilter picks entries.
type AuditFilter struct {
	Workspace string
	// Spanning adds what concerns all workspaces, and what became of an earlier workspace of the same name.
	Spanning bool
	// All adds every other workspace's entries.
	All bool
	// Since is the time of the oldest that may be listed.
	Since       int64
	NewestFirst bool
	// AfterAt and AfterID are the entry after which to begin, if there is an ID.
	AfterAt int64
	AfterID string
	Limit   int
}

// List reads the log from the place at which the page begins, in the order of its primary key or against it.
func (s AuditStore) List(ctx context.Context, f AuditFilter) ([]AuditEntry, error) {
	after, before, order := AuditEntry{At: f.Since}, AuditEntry{At: math.MaxInt64}, "at, id"
	if f.NewestFirst {
		order = "at DESC, id DESC"
	}
	switch last := (AuditEntry{At: f.AfterAt, ID: f.AfterID}); {
	case last.ID == "":
	case f.NewestFirst:
		before = last
	case last.At >= f.Since:
		after = last
	}
	return list(ctx, s.conn, (*AuditEntry).targets, `SELECT at, id, workspace, action, subject, detail, token_id, who, address, forwarded_for
		FROM audit_log WHERE (at, id) > ($1, $2) AND (at, id) < ($9, $10) AND ($5
			OR $4 AND (workspace IN ($3, '') OR action IN ($6, $7))
			OR workspace = $3 AND at >= (SELECT coalesce(max(at), 0) FROM audit_log WHERE workspace = $3 AND action = $6))
		ORDER BY `+order+` LIMIT $8`, after.At, after.ID, f.Workspace, f.Spanning, f.All, WorkspaceCreated, WorkspaceDropped, f.Limit, before.At, before.ID)
}
