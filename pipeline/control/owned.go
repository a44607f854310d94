package control

import (
	"context"
	"fmt"
	"slices"
	"strings"
)

// Every table of the database is in one of these lists, which say how a drop empties it. A test holds them to that.
var (
	// rowsOfTaps go by their tap_id. They are in the order in which other transactions lock them.
	rowsOfTaps = []string{
		"rebuilds", "generations", "clocks", "commit_log", "log_cursors", "shard_loads", "shards", "load_rulings", "load_findings",
		"load_numbers", "plans", "plans_in_use", "sightings", "sources", "next_sources", "commit_marks", "schemas_settled",
		"schema_sightings", "syncs", "sync_marks", "sync_reads", "search_indexes", "vector_indexes", "undos", "undone_loads",
		"erasure_lists", "erased_keys",
	}
	// rowsOfConnections go by their connection_id.
	rowsOfConnections = []string{"absent_taps", "grant_users"}
	// rowsOfWorkspaces go by their workspace. While that stays, derive and publish remove those of a dropped tap
	// themselves, since that is how they know that their tables still show it, and an erasure can still be asked about.
	rowsOfWorkspaces = []string{"tokens", "standings", "derived_stamps", "publications", "erasures", "scrubs"}
	// rowsWithOwnRules each have a statement in this file.
	rowsWithOwnRules = []string{
		"workspaces", "connections", "taps", "retired_taps", "writers", "iceberg_tables", "iceberg_namespace_properties",
		"writer_schemas", "oauth_grants", "mirrors",
	}
	// rowsThatOutlive are kept for good, or go once the files that they speak of have gone.
	rowsThatOutlive = []string{"audit_log", "drops", "purges", "mirror_pins", "table_locations", "sweep_checkpoints", "taplake_migrations"}
)

// among is a condition that a column has one of some values, and its arguments.
func among(column string, values []string) (condition string, args []any) {
	places := []string{"NULL"} // which keeps an empty list valid
	for i, value := range values {
		places, args = append(places, place(i+1)), append(args, value)
	}
	return " " + column + " IN (" + strings.Join(places, ", ") + ")", args
}

func place(number int) string { return fmt.Sprint("$", number) }

// deleteAmong deletes from some tables the rows whose column has one of some values.
func (s conn) deleteAmong(ctx context.Context, column string, values []string, tables ...string) error {
	condition, args := among(column, values)
	for _, table := range tables {
		if len(values) == 0 {
			break
		}
		if err := s.exec(ctx, `DELETE FROM `+table+` WHERE`+condition, args...); err != nil {
			return fmt.Errorf("empty %s: %w", table, err)
		}
	}
	return nil
}

func (s conn) selectAmong(ctx context.Context, query, column string, values []string) ([]string, error) {
	condition, args := among(column, values)
	return list(ctx, s, itself[string], query+condition, args...)
}

// WriterOf reports whether a writer's ID has a part that is the ID of a tap, or the mark of a workspace.
func WriterOf(writerID, owner string) bool {
	return slices.Contains(strings.Split(writerID, "."), owner)
}

// IDsOf lists the writers of some taps, or with its mark those of a workspace.
func (s WriterStore) IDsOf(ctx context.Context, owners ...string) ([]string, error) {
	ids, err := list(ctx, s.conn, itself[string], `SELECT id FROM writers ORDER BY id`)
	return slices.DeleteFunc(ids, func(id string) bool {
		return !slices.ContainsFunc(owners, func(owner string) bool { return WriterOf(id, owner) })
	}), err
}

// inWorkspace is a condition that catalog_name is one of the catalogs of the workspace $1, which has no dot in its name.
const inWorkspace = ` substr(catalog_name || '.', 1, length(CAST($1 AS TEXT)) + 1) = $1 || '.' `

// OfWorkspace lists the tables of all of a workspace's catalogs, served or not.
func (s CatalogStore) OfWorkspace(ctx context.Context, workspace string) ([]Pointer, error) {
	return list(ctx, s.conn, (*Pointer).targets, selectPointers+`WHERE`+inWorkspace+`ORDER BY 1, 2, 3`, workspace)
}

// keepsApart reports whether a table is in a catalog that nothing serves, under the tap's ID.
func (t Tap) keepsApart(name TableName) bool {
	return name == t.HiddenTable(name.Name) || strings.HasPrefix(name.Catalog, t.asideCatalogs())
}

// OfTap picks, from the tables of its workspace, those of a live or retired tap in all its generations.
func (s CatalogStore) OfTap(ctx context.Context, t Tap, all []Pointer) ([]Pointer, error) {
	plan, err := PlanStore(s).Get(ctx, t.ID, t.PlanVersion)
	if err != nil {
		return nil, err
	}
	named := []TableName{t.Raw(), t.Quarantine()}
	for _, table := range plan.AllTables() {
		named = append(named, t.Table(table.Name))
	}
	return slices.DeleteFunc(slices.Clone(all), func(p Pointer) bool {
		return !t.keepsApart(p.TableName) && !slices.Contains(named, p.TableName)
	}), nil
}

// fence takes a drop's taps from the workers. It locks in the order of a commit: the writers, and then the taps.
// The writers of a workspace stay for now, since one of the same name must not use their epochs again.
func (s DropStore) fence(ctx context.Context, d *Drop, workspace bool) error {
	writers, err := WriterStore(s).IDsOf(ctx, d.TapIDs()...)
	if err == nil {
		err = s.deleteAmong(ctx, "id", writers, "writers")
	}
	if err == nil && workspace {
		if writers, err = WriterStore(s).IDsOf(ctx, d.WriterMark); err == nil {
			condition, args := among("id", writers)
			err = s.exec(ctx, `UPDATE writers SET epoch = epoch + 1, file_floor = 0, state = NULL WHERE`+condition, args...)
		}
	}
	if err != nil {
		return err
	}
	return s.deleteAmong(ctx, "id", d.TapIDs(), "taps", "retired_taps")
}

// deleteRows deletes all else that a drop's taps and connections have, but for their tables.
func (s DropStore) deleteRows(ctx context.Context, d *Drop, workspace bool) error {
	schemas, err := s.selectAmong(ctx, `SELECT DISTINCT hash FROM schema_sightings WHERE`, "tap_id", d.TapIDs())
	if err != nil {
		return err
	}
	grants, err := s.selectAmong(ctx, `SELECT DISTINCT grant_id FROM grant_users WHERE`, "connection_id", d.Connections)
	if err != nil {
		return err
	}
	steps := []func() error{
		func() error { return s.deleteAmong(ctx, "tap_id", d.TapIDs(), rowsOfTaps...) },
		func() error { return s.deleteAmong(ctx, "connection_id", d.Connections, rowsOfConnections...) },
		func() error { return s.deleteAmong(ctx, "id", d.Connections, "connections") },
		func() error {
			return s.deleteUnused(ctx, "writer_schemas", "hash", schemas, "schema_sightings", "hash")
		},
		func() error { return s.deleteUnused(ctx, "oauth_grants", "id", grants, "grant_users", "grant_id") },
	}
	if workspace {
		steps = append(steps, func() error { return s.deleteWorkspace(ctx, d) })
	}
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// deleteUnused deletes those of some shared rows that no row of users refers to. It locks each first, so that the
// second statement sees a user whose transaction was under way.
func (s DropStore) deleteUnused(ctx context.Context, table, key string, keys []string, users, reference string) error {
	for _, value := range keys {
		if err := s.exec(ctx, fmt.Sprintf(`UPDATE %s SET %s = %[2]s WHERE %[2]s = $1`, table, key), value); err != nil {
			return err
		}
		err := s.exec(ctx, fmt.Sprintf(`DELETE FROM %s WHERE %s = $1 AND NOT EXISTS (SELECT 1 FROM %s u WHERE u.%s = $1)`, table, key, users, reference), value)
		if err != nil {
			return err
		}
	}
	return nil
}

// ofLiveWorkspace is a condition on mirrors. One of a dropped workspace has a slash in its name, and stays until its
// worker has dropped its tables, with that workspace's right to secrets.
const ofLiveWorkspace = ` name NOT LIKE '%/%' `

func (s DropStore) deleteWorkspace(ctx context.Context, d *Drop) error {
	err := s.exec(ctx, `UPDATE mirrors SET removing = TRUE, name = name || $2 WHERE workspace = $1 AND`+ofLiveWorkspace, d.Workspace, "/"+d.ID)
	if err == nil {
		err = s.deleteAmong(ctx, "workspace", []string{d.Workspace}, rowsOfWorkspaces...)
	}
	if err != nil {
		return err
	}
	return s.deleteAmong(ctx, "name", []string{d.Workspace}, "workspaces")
}

// deleteTables takes tables out of the catalog, with the namespaces that they leave empty, and notes their folders.
func (s DropStore) deleteTables(ctx context.Context, d *Drop, tables []Pointer) error {
	for _, p := range tables {
		if err := CatalogStore(s).Drop(ctx, p.TableName); err != nil {
			return err
		}
		if err := SweepStore(s).NoteLocation(ctx, p.Metadata); err != nil {
			return err
		}
		d.Folders = append(d.Folders, TableLocation(p.Metadata))
	}
	return s.exec(ctx, `DELETE FROM iceberg_namespace_properties WHERE`+inWorkspace+`AND NOT EXISTS (SELECT 1 FROM iceberg_tables t
		WHERE t.catalog_name = iceberg_namespace_properties.catalog_name AND t.table_namespace = namespace)`, d.Workspace)
}
