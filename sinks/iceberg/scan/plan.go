// Package scan reads the current snapshot of an Iceberg table: which files it has, and their live rows.
package scan

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	icebergio "github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/table"

	"github.com/taplake/taplake/pipeline/row"
	"github.com/taplake/taplake/sinks/objects"
)

// Table is one version of a table. Its files stay readable for the sweeper's grace period.
type Table struct {
	Metadata table.Metadata

	table *table.Table
	store objects.Store
}

// File is a Parquet file of a table.
type File struct {
	Location string
	Size     int64
	Rows     int64 // with those that are deleted
	// Deletes are the position delete files that may name rows of a data file. One can apply to several.
	Deletes []File
	// Spans has one for each column that Plan was given.
	Spans []Span
}

// Load reads a table's metadata file, whose location the catalog has.
func Load(ctx context.Context, store objects.Store, metadataLocation string) (*Table, error) {
	files := func(ctx context.Context) (icebergio.IO, error) { return objects.IcebergIO(ctx, store), nil }
	loaded, err := table.NewFromLocation(ctx, table.Identifier{"scan"}, metadataLocation, files, nil)
	if err != nil {
		return nil, fmt.Errorf("load table metadata: %w", err)
	}
	return &Table{Metadata: loaded.Metadata(), table: loaded, store: store}, nil
}

// Plan lists the data files of the current snapshot, oldest commit first.
func (t *Table) Plan(ctx context.Context, spanned ...row.Field) ([]File, error) {
	tasks, err := t.table.Scan().PlanFiles(ctx)
	if err != nil {
		return nil, fmt.Errorf("plan a scan of %s: %w", t.Metadata.Location(), err)
	}
	slices.SortFunc(tasks, func(a, b table.FileScanTask) int {
		return cmp.Or(cmp.Compare(sequence(a), sequence(b)), cmp.Compare(a.File.FilePath(), b.File.FilePath()))
	})
	// A large file comes as several tasks.
	tasks = slices.CompactFunc(tasks, func(a, b table.FileScanTask) bool { return a.File.FilePath() == b.File.FilePath() })
	files := make([]File, len(tasks))
	for i, task := range tasks {
		if len(task.EqualityDeleteFiles)+len(task.DeletionVectorFiles) > 0 {
			return nil, fmt.Errorf("another program wrote equality deletes or deletion vectors to %s, which taplake cannot read",
				t.Metadata.Location())
		}
		files[i] = File{Location: task.File.FilePath(), Size: task.File.FileSizeBytes(), Rows: task.File.Count()}
		for _, column := range spanned {
			files[i].Spans = append(files[i].Spans, spanOf(task.File, column))
		}
		for _, deletes := range task.DeleteFiles {
			files[i].Deletes = append(files[i].Deletes, File{Location: deletes.FilePath(), Size: deletes.FileSizeBytes(), Rows: deletes.Count()})
		}
	}
	return files, nil
}

func sequence(task table.FileScanTask) int64 {
	if task.DataSequenceNumber == nil {
		return 0
	}
	return *task.DataSequenceNumber
}
