package control

import (
	"context"
	"errors"
)

// ErrConflict says that a table changed since it was read.
var ErrConflict = errors.New("the table was changed by another commit")

// TableName names an Iceberg table. Catalog is a workspace, or RawCatalog of one.
type TableName struct{ Catalog, Namespace, Name string }

func (n TableName) String() string { return n.Catalog + "." + n.Namespace + "." + n.Name }

// RawCatalog is the catalog that holds a workspace's raw tables.
func RawCatalog(workspace string) string { return workspace + ".raw" }

// Table names one of the tap's planned tables.
func (t Tap) Table(name string) TableName { return TableName{t.Workspace, t.Connection, name} }

// Raw names the tap's raw table.
func (t Tap) Raw() TableName { return TableName{RawCatalog(t.Workspace), t.Connection, t.Name} }

// Quarantine names the tap's quarantine table.
func (t Tap) Quarantine() TableName { return TableName{t.Workspace, "quarantine", t.QuarantineTable} }

// Pointer is a table's row in the catalog.
type Pointer struct {
	TableName
	Metadata string // the location of its current metadata file
}

func (p *Pointer) targets() []any { return []any{&p.Catalog, &p.Namespace, &p.Name, &p.Metadata} }

const (
	selectPointers = `SELECT catalog_name, table_namespace, table_name, metadata_location FROM iceberg_tables `
	whereTable     = ` WHERE catalog_name = $1 AND table_namespace = $2 AND table_name = $3 `
)

// Pointers lists the tables of a catalog.
func (s Store) Pointers(ctx context.Context, catalog string) ([]Pointer, error) {
	return list(ctx, s, (*Pointer).targets, selectPointers+`WHERE catalog_name = $1 ORDER BY 2, 3`, catalog)
}

// Pointer finds one table.
func (s Store) Pointer(ctx context.Context, n TableName) (Pointer, error) {
	return one(ctx, s, "table "+n.String(), (*Pointer).targets, selectPointers+whereTable, n.Catalog, n.Namespace, n.Name)
}

// MovePointer points a table at new metadata if it still points at from, and else returns
// ErrConflict. With an empty from, it creates the table.
func (s Store) MovePointer(ctx context.Context, n TableName, from, to string) error {
	if from != "" {
		return s.execOr(ctx, ErrConflict, `UPDATE iceberg_tables SET metadata_location = $4, previous_metadata_location = $5`+
			whereTable+`AND metadata_location = $6`, n.Catalog, n.Namespace, n.Name, to, from, from)
	}
	if err := s.NoteLocation(ctx, to); err != nil {
		return err
	}
	if err := s.exec(ctx, `INSERT INTO iceberg_namespace_properties VALUES ($1, $2, 'exists', 'true')
		ON CONFLICT DO NOTHING`, n.Catalog, n.Namespace); err != nil {
		return err
	}
	return s.execOr(ctx, ErrConflict, `INSERT INTO iceberg_tables VALUES ($1, $2, $3, $4, NULL, 'TABLE')
		ON CONFLICT DO NOTHING`, n.Catalog, n.Namespace, n.Name, to)
}

// DropPointer takes a table out of the catalog. Its files stay.
func (s Store) DropPointer(ctx context.Context, n TableName) error {
	return s.exec(ctx, `DELETE FROM iceberg_tables`+whereTable, n.Catalog, n.Namespace, n.Name)
}

// RenamePointer gives a table another name, in place of any table that has that name.
func (s Store) RenamePointer(ctx context.Context, from, to TableName) error {
	if err := s.DropPointer(ctx, to); err != nil {
		return err
	}
	return s.exec(ctx, `UPDATE iceberg_tables SET catalog_name = $4, table_namespace = $5, table_name = $6`+whereTable,
		from.Catalog, from.Namespace, from.Name, to.Catalog, to.Namespace, to.Name)
}
