package control

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// MirrorTarget says which catalog a mirror writes, and what it shows there. It has one of Glue and REST.
type MirrorTarget struct {
	Glue           *GlueCatalog `json:"glue,omitempty"`
	REST           *RESTCatalog `json:"rest,omitempty"`
	DatabasePrefix string       `json:"databasePrefix,omitempty" doc:"Goes before each connection's name"`
	Connections    []string     `json:"connections,omitempty" doc:"Those to mirror. Without any, all of them, later ones too"`
	Unfiltered     bool         `json:"unfiltered,omitempty" doc:"Also mirror connections that have access rules, which the other catalog ignores"`
}

// GlueCatalog is an AWS Glue Data Catalog, which a worker reaches with its own AWS credentials.
type GlueCatalog struct {
	Region    string `json:"region,omitempty" doc:"By default that of the worker's AWS settings"`
	CatalogID string `json:"catalogId,omitempty" doc:"By default the worker's own account"`
}

// RESTCatalog is an Iceberg REST catalog. It refers to its secret, and never holds it.
type RESTCatalog struct {
	URL        string `json:"url" doc:"What comes before /v1"`
	Warehouse  string `json:"warehouse,omitempty"`
	SecretEnv  string `json:"secretEnv,omitempty" doc:"The worker's variable that has the bearer token or, with a clientId, the client secret"`
	SecretFile string `json:"secretFile,omitempty" doc:"The worker's file that has it"`
	ClientID   string `json:"clientId,omitempty" doc:"Signs in with OAuth client credentials"`
	TokenURL   string `json:"tokenUrl,omitempty" doc:"By default the catalog's own /v1/oauth/tokens"`
	Scope      string `json:"scope,omitempty" doc:"By default catalog"`
}

// Mirror is another catalog that shows a workspace's tables.
type Mirror struct {
	ID, Workspace, Name string
	Target              MirrorTarget
	// Removing says that its tables are to be dropped, and then the mirror itself.
	Removing    bool
	Epoch       int64 // raised by each worker that takes it
	LeasedUntil int64 // Unix milliseconds
	Progress    MirrorProgress
}

// Label names the mirror in logs and metrics.
func (m Mirror) Label() string { return m.Workspace + "." + m.Name }

// MirrorProgress is what a mirror's worker last knew. Times are Unix milliseconds.
type MirrorProgress struct {
	// ReadAt is when it last looked for changes. A table that is not in Late was current then.
	ReadAt int64       `json:"readAt"`
	Late   []LateTable `json:"late,omitempty"`
}

// LateTable is a table that a mirror has yet to show as it is, or failed to look at.
type LateTable struct {
	Table   TableName `json:"table"`
	Since   int64     `json:"since,omitempty"`
	Problem string    `json:"problem,omitempty"`
}

const mirrorColumns = `id, workspace, name, spec, removing, epoch, leased_until, progress`

func (m *Mirror) targets() []any {
	return []any{&m.ID, &m.Workspace, &m.Name, asJSON{&m.Target}, &m.Removing, &m.Epoch, &m.LeasedUntil, asJSON{&m.Progress}}
}

// MirrorStore keeps mirrors, and the versions of tables that they point to.
type MirrorStore struct{ conn }

// Create stores a new mirror.
func (s MirrorStore) Create(ctx context.Context, m Mirror) error {
	if err := WorkspaceStore(s).hold(ctx, m.Workspace); err != nil {
		return err
	}
	return s.execOr(ctx, fmt.Errorf("mirror %s %w", m.Name, ErrExists),
		`INSERT INTO mirrors (`+mirrorColumns+`) VALUES ($1, $2, $3, $4, $5, $6, $7, $8) ON CONFLICT DO NOTHING`, m.targets()...)
}

// All lists the mirrors of every workspace.
func (s MirrorStore) All(ctx context.Context) ([]Mirror, error) {
	return list(ctx, s.conn, (*Mirror).targets, `SELECT `+mirrorColumns+` FROM mirrors ORDER BY workspace, name`)
}

// List lists the mirrors of one workspace.
func (s MirrorStore) List(ctx context.Context, workspace string) ([]Mirror, error) {
	return list(ctx, s.conn, (*Mirror).targets, `SELECT `+mirrorColumns+` FROM mirrors WHERE workspace = $1 AND`+ofLiveWorkspace+`ORDER BY name`, workspace)
}

// Named finds a mirror of a workspace.
func (s MirrorStore) Named(ctx context.Context, workspace, name string) (Mirror, error) {
	return one(ctx, s.conn, "mirror "+name, (*Mirror).targets,
		`SELECT `+mirrorColumns+` FROM mirrors WHERE workspace = $1 AND name = $2 AND`+ofLiveWorkspace, workspace, name)
}

// Remove has a mirror's worker drop its tables, and then forget it.
func (s MirrorStore) Remove(ctx context.Context, id string) error {
	return s.exec(ctx, `UPDATE mirrors SET removing = TRUE WHERE id = $1`, id)
}

// Forget deletes a mirror, and lets the sweeper have what it points to. Call it in a transaction.
func (s MirrorStore) Forget(ctx context.Context, id string) error {
	if err := s.exec(ctx, `DELETE FROM mirrors WHERE id = $1`, id); err != nil {
		return err
	}
	return s.exec(ctx, `DELETE FROM mirror_pins WHERE mirror_id = $1`, id)
}

// Take gives a mirror to one worker until a time. It returns ErrNotFound while another has it.
func (s MirrorStore) Take(ctx context.Context, id string, now, until time.Time) (Mirror, error) {
	return one(ctx, s.conn, "mirror "+id, (*Mirror).targets, `UPDATE mirrors SET epoch = epoch + 1, leased_until = $3
		WHERE id = $1 AND leased_until <= $2 RETURNING `+mirrorColumns, id, now.UnixMilli(), until.UnixMilli())
}

// Renew stores m's lease and progress, and reports whether it is being removed. It returns ErrFenced if
// another worker has taken the mirror, or if it was forgotten.
func (s MirrorStore) Renew(ctx context.Context, m Mirror) (removing bool, err error) {
	removing, err = one(ctx, s.conn, "mirror "+m.Name, itself[bool], `UPDATE mirrors SET leased_until = $3, progress = $4
		WHERE id = $1 AND epoch = $2 RETURNING removing`, m.ID, m.Epoch, m.LeasedUntil, asJSON{m.Progress})
	if errors.Is(err, ErrNotFound) {
		return false, ErrFenced
	}
	return removing, err
}

// Fence returns ErrFenced unless m's epoch is current, and keeps it so until the transaction ends.
func (s MirrorStore) Fence(ctx context.Context, m Mirror) error {
	return s.execOr(ctx, ErrFenced, `UPDATE mirrors SET epoch = epoch WHERE id = $1 AND epoch = $2`, m.ID, m.Epoch)
}

// Pin is a version of a table that a mirror points to, or may: its write was begun, and the outcome is not known.
type Pin struct {
	Pointer
	PinnedAt int64 // Unix milliseconds; the version was the current one then
	Shown    bool  // the other catalog was last seen to point to it
}

func (p *Pin) targets() []any { return append(p.Pointer.targets(), &p.PinnedAt, &p.Shown) }

const (
	selectPins = `SELECT catalog_name, table_namespace, table_name, metadata_location, pinned_at, shown FROM mirror_pins `
	wherePins  = whereTable + `AND mirror_id = $4 `
)

// Pins lists all the pins of a mirror.
func (s MirrorStore) Pins(ctx context.Context, id string) ([]Pin, error) {
	return list(ctx, s.conn, (*Pin).targets, selectPins+`WHERE mirror_id = $1`, id)
}

// TablePins lists a mirror's pins on one table.
func (s MirrorStore) TablePins(ctx context.Context, id string, n TableName) ([]Pin, error) {
	return list(ctx, s.conn, (*Pin).targets, selectPins+wherePins, n.Catalog, n.Namespace, n.Name, id)
}

// Pin pins the current version of a table, and says where its metadata is. Call it in a transaction: that
// holds the pointer still, so the sweeper finds no moment at which the version is neither current nor pinned.
//
// t is the table's tap as the caller found it, with a plan under which the table may be mirrored. If it has
// another plan by now, or the table is gone, Pin returns ErrConflict.
func (s MirrorStore) Pin(ctx context.Context, id string, n TableName, t Tap, now time.Time) (metadata string, err error) {
	metadata, err = one(ctx, s.conn, "table "+n.String(), itself[string],
		`UPDATE iceberg_tables SET metadata_location = metadata_location`+whereTable+`RETURNING metadata_location`, n.Catalog, n.Namespace, n.Name)
	if errors.Is(err, ErrNotFound) {
		return "", ErrConflict
	}
	if err != nil {
		return "", err
	}
	return metadata, s.execOr(ctx, ErrConflict, `INSERT INTO mirror_pins SELECT $4, $1, $2, $3, $5, CAST($6 AS BIGINT), FALSE, FALSE
		WHERE EXISTS (SELECT 1 FROM taps WHERE id = $7 AND plan_version = $8)
		ON CONFLICT (mirror_id, catalog_name, table_namespace, table_name, metadata_location) DO UPDATE SET pinned_at = excluded.pinned_at`,
		n.Catalog, n.Namespace, n.Name, id, metadata, now.UnixMilli(), t.ID, t.PlanVersion)
}

// Show notes which version of a table the other catalog points to, or with an empty one that it points to none.
// It releases the table's other pins from before a time.
func (s MirrorStore) Show(ctx context.Context, id string, n TableName, metadata string, releaseBefore int64) error {
	if err := s.exec(ctx, `DELETE FROM mirror_pins`+wherePins+`AND metadata_location <> $5 AND pinned_at < $6`,
		n.Catalog, n.Namespace, n.Name, id, metadata, releaseBefore); err != nil {
		return err
	}
	return s.exec(ctx, `UPDATE mirror_pins SET shown = (metadata_location = $5)`+wherePins, n.Catalog, n.Namespace, n.Name, id, metadata)
}
