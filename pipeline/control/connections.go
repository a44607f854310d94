package control

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
)

// ErrRevised says that a connection changed since it was read.
var ErrRevised = errors.New("the connection was changed by another request")

const specFormat = 1

// Spec is all that users have said about a connection.
type Spec struct {
	Format int             `json:"format"`
	Plugin json.RawMessage `json:"plugin,omitempty"` // as plugin.Parse takes it
	Config json.RawMessage `json:"config,omitempty"` // the ingestionConfig, whose secrets are references
	// Taps has an entry, by name, for each tap that the plugin has or has had. One that was dropped has none, or no ID.
	Taps map[string]TapSpec `json:"taps,omitempty"`
	// Unvetted names the parts, of the plugin and the configs, that were last set without an admin token.
	Unvetted []string `json:"unvetted,omitempty"`
}

// TapSpec is what a workspace has said about one tap of a connection.
type TapSpec struct {
	ID          string          `json:"id"`
	Name        string          `json:"name,omitempty"` // for display only
	Description string          `json:"description,omitempty"`
	Enabled     bool            `json:"enabled"`
	Config      json.RawMessage `json:"config,omitempty"`
	Shards      int             `json:"shards,omitempty"` // in place of the plugin's, if not 0
	// Overlay is what its outputSchema changes, in the planner's form, which outlives a plugin update.
	Overlay json.RawMessage `json:"overlay,omitempty"`
}

// Connection is a plugin put to use in a workspace. The API raises Revision with each Spec that it
// wants, and the plan stage raises Planned to it once it has served or refused that Spec.
type Connection struct {
	ID, Workspace, Name string
	Revision, Planned   int64
	Refusal             string // what the plan stage last refused, in its own form
	Failure             string // why its last attempt at this revision failed
	Beats               int64  // raised every few seconds while it works
}

const connectionColumns = `id, workspace, name, revision, planned, refusal, failure, beats`

func (c *Connection) targets() []any {
	return []any{&c.ID, &c.Workspace, &c.Name, &c.Revision, &c.Planned, &c.Refusal, &c.Failure, &c.Beats}
}

// ConnectionStore keeps what users have declared, and how far it is planned.
type ConnectionStore struct{ conn }

// Get finds a connection by its ID.
func (s ConnectionStore) Get(ctx context.Context, id string) (Connection, error) {
	return one(ctx, s.conn, "connection "+id, (*Connection).targets, `SELECT `+connectionColumns+` FROM connections WHERE id = $1`, id)
}

// Named finds a connection of a workspace.
func (s ConnectionStore) Named(ctx context.Context, workspace, name string) (Connection, error) {
	return one(ctx, s.conn, "connection "+name, (*Connection).targets,
		`SELECT `+connectionColumns+` FROM connections WHERE workspace = $1 AND name = $2`, workspace, name)
}

// List lists the connections of a workspace that serve a Spec.
func (s ConnectionStore) List(ctx context.Context, workspace string) ([]Connection, error) {
	return list(ctx, s.conn, (*Connection).targets,
		`SELECT `+connectionColumns+` FROM connections WHERE workspace = $1 AND serving <> '' ORDER BY name`, workspace)
}

// Unplanned lists the connections that wait for the plan stage, with a Spec or with a request for columns.
func (s ConnectionStore) Unplanned(ctx context.Context) ([]Connection, error) {
	return list(ctx, s.conn, (*Connection).targets, `SELECT `+connectionColumns+` FROM connections
		WHERE planned < revision OR id IN (SELECT connection_id FROM sightings) ORDER BY id`)
}

// ServingSpec reads the Spec that the plan stage last accepted. It is zero before the first.
func (s ConnectionStore) ServingSpec(ctx context.Context, connectionID string) (Spec, error) {
	return s.spec(ctx, connectionID, `SELECT serving FROM connections WHERE id = $1`)
}

// WantedSpec reads the latest Spec that was not refused.
func (s ConnectionStore) WantedSpec(ctx context.Context, connectionID string) (Spec, error) {
	return s.spec(ctx, connectionID, `SELECT CASE WHEN planned < revision THEN wanted ELSE serving END FROM connections WHERE id = $1`)
}

func (s ConnectionStore) spec(ctx context.Context, id, query string) (spec Spec, err error) {
	body, err := one(ctx, s.conn, "connection "+id, itself[[]byte], query, id)
	if err != nil || len(body) == 0 {
		return spec, err
	}
	if err := json.Unmarshal(body, &spec); err != nil {
		return spec, fmt.Errorf("connection %s: %w", id, err)
	}
	if spec.Format > specFormat {
		return spec, fmt.Errorf("connection %s has format %d, which is newer than this taplake: upgrade it", id, spec.Format)
	}
	return spec, nil
}

// WantSpec stores the revision after c's, and creates the connection if c.Revision is 0. It returns
// ErrRevised if c is out of date.
func (s ConnectionStore) WantSpec(ctx context.Context, c Connection, spec Spec) error {
	spec.Format = specFormat
	body, err := json.Marshal(spec)
	if err != nil {
		return err
	}
	if c.Revision == 0 {
		if err := WorkspaceStore(s).hold(ctx, c.Workspace); err != nil {
			return err
		}
		return s.execOr(ctx, ErrRevised, `INSERT INTO connections VALUES ($1, $2, $3, 1, 0, $4, '', '', '', 0)
			ON CONFLICT DO NOTHING`, c.ID, c.Workspace, c.Name, string(body))
	}
	return s.execOr(ctx, ErrRevised, `UPDATE connections SET revision = revision + 1, wanted = $4, failure = ''`+unrevised,
		c.ID, c.Revision, c.Planned, string(body))
}

const unrevised = ` WHERE id = $1 AND revision = $2 AND planned = $3`

// ServeSpec makes the wanted Spec, if there is one, the serving one. It returns ErrRevised if c is out of date.
func (s ConnectionStore) ServeSpec(ctx context.Context, c Connection) error {
	return s.execOr(ctx, ErrRevised, `UPDATE connections SET serving = CASE WHEN planned < revision THEN wanted ELSE serving END,
		planned = revision, wanted = ''`+unrevised,
		c.ID, c.Revision, c.Planned)
}

// RefuseSpec drops the wanted Spec, and keeps why. It returns ErrRevised if c is out of date.
func (s ConnectionStore) RefuseSpec(ctx context.Context, c Connection, refusal string) error {
	return s.execOr(ctx, ErrRevised, `UPDATE connections SET planned = revision, wanted = '', refusal = $4`+unrevised,
		c.ID, c.Revision, c.Planned, refusal)
}

// NotePlanning shows that the plan stage is at work on c's revision, or with a failure that it will try again.
func (s ConnectionStore) NotePlanning(ctx context.Context, c Connection, failure string) error {
	return s.exec(ctx, `UPDATE connections SET beats = beats + 1, failure = $4`+unrevised, c.ID, c.Revision, c.Planned, failure)
}

// Replan has the plan stage go over a connection's serving Spec again. It returns ErrRevised if a
// change to the connection waits for that stage already.
func (s ConnectionStore) Replan(ctx context.Context, connectionID string) error {
	return s.execOr(ctx, ErrRevised, `UPDATE connections SET revision = revision + 1, wanted = serving
		WHERE id = $1 AND planned = revision`, connectionID)
}
