package feed

import (
	"context"
	"fmt"

	"github.com/taplake/taplake/pipeline/row"
	"github.com/taplake/taplake/sinks/iceberg"
	"github.com/taplake/taplake/sinks/iceberg/scan"
)

// Commit gives the rows that one commit changed. Take them in this order: the removed rows of the
// main table, whose child rows are gone too; its added rows, each of which replaces any earlier row
// of its key with all its child rows (on an event tap it joins them); then the child tables' added
// rows. Tables go by their names in the plan. A row is valid only during the call that gives it.
type Commit struct {
	lake   *iceberg.Lake
	tables map[string]tableChanges
	whole  map[string]string // the metadata of each table, in an update that is whole
}

// Removed calls each with the given fields of the rows that left the main table for good. A key's
// last version may be one that the follower never saw, as it came and went within the commit.
func (c Commit) Removed(ctx context.Context, table string, fields []row.Field, each func(row []byte) error) error {
	return c.read(ctx, c.tables[table].Removed, true, fields, each)
}

// Added calls each with the given fields of the table's new rows.
func (c Commit) Added(ctx context.Context, table string, fields []row.Field, each func(row []byte) error) error {
	location, ok := c.whole[table]
	if !ok {
		return c.read(ctx, c.tables[table].Added, false, fields, each)
	}
	stored, err := scan.Load(ctx, c.lake.Objects, location)
	if err != nil {
		return err
	}
	rows := stored.Rows(ctx, fields)
	defer rows.Close()
	for rows.Next() {
		if err := each(rows.Row()); err != nil {
			return err
		}
	}
	return rows.Err()
}

// read gives the rows of files that are at their positions, or those that are not.
func (c Commit) read(ctx context.Context, files []fileRows, listed bool, fields []row.Field, each func([]byte) error) error {
	for _, f := range files {
		positions, err := f.positions()
		if err != nil {
			return fmt.Errorf("commit log: %w", err)
		}
		err = c.lake.EachRow(ctx, f.Path, f.Size, fields, func(position int64, data []byte) error {
			if positions.Contains(uint32(position)) != listed {
				return nil
			}
			return each(data)
		})
		if err != nil {
			return err
		}
	}
	return nil
}
