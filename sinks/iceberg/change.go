package iceberg

import (
	"github.com/RoaringBitmap/roaring/v2"

	"github.com/taplake/taplake/pipeline/control"
)

// Change is what a commit did to the rows of one table. Compaction is no part of it.
type Change struct {
	Table control.TableName
	// Added has the new files, each with the rows that the same commit deleted again.
	Added []FileRows
	// Removed has the rows that were deleted with nothing in their place.
	Removed []FileRows
}

// FileRows is some positions in a data file.
type FileRows struct {
	Path      string
	Size      int64
	Positions *roaring.Bitmap
}

func (t *Table) change() Change {
	change := Change{Table: t.name}
	for _, f := range t.added {
		change.Added = append(change.Added, FileRows{f.path, f.size, f.dead.Clone()})
	}
	for f, removed := range t.removed {
		change.Removed = append(change.Removed, FileRows{f.path, f.size, removed})
	}
	return change
}
