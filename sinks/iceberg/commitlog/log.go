// Package commitlog is a tap's commit log: merge writes what each commit changed, and later stages read
// those rows instead of whole tables.
package commitlog

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/sinks/iceberg"
)

// format is the version of entry.
const format = 1

// entry is a commit as the log stores it.
type entry struct {
	Format int                     `json:"format"`
	Tables map[string]tableChanges `json:"tables"`
}

type tableChanges struct {
	Added   []fileRows `json:"added,omitempty"`
	Removed []fileRows `json:"removed,omitempty"`
}

type fileRows struct {
	Path      string `json:"path"`
	Size      int64  `json:"size"`
	Positions []byte `json:"positions"` // a portable Roaring bitmap
	Valid     bool   `json:"valid,omitempty"`
}

// Log adds a commit's changes to the tap's main and child tables to its log, inside that commit's transaction.
func Log(ctx context.Context, tx control.Store, tap control.Tap, changes []iceberg.Change) (seq int64, err error) {
	e := entry{Format: format, Tables: map[string]tableChanges{}}
	for _, change := range changes {
		if change.Table != tap.Table(change.Table.Name) {
			continue
		}
		var stored tableChanges
		if stored.Added, err = encodeRows(change.Added); err != nil {
			return 0, err
		}
		if stored.Removed, err = encodeRows(change.Removed); err != nil {
			return 0, err
		}
		e.Tables[change.Table.Name] = stored
	}
	data, err := json.Marshal(e)
	if err != nil {
		return 0, err
	}
	return tx.CommitLog.Append(ctx, tap.ID, tap.Generation, data)
}

func encodeRows(files []iceberg.FileRows) (stored []fileRows, err error) {
	for _, f := range files {
		positions, err := f.Positions.ToBytes()
		if err != nil {
			return nil, err
		}
		stored = append(stored, fileRows{f.Path, f.Size, positions, f.Valid})
	}
	return stored, nil
}

func decodeEntry(data []byte) (e entry, err error) {
	if err := json.Unmarshal(data, &e); err != nil {
		return e, fmt.Errorf("commit log: %w", err)
	}
	if e.Format > format {
		return e, fmt.Errorf("the commit log has format %d, which is newer than this taplake: upgrade it", e.Format)
	}
	return e, nil
}

func (f fileRows) positions() (*roaring.Bitmap, error) {
	positions := roaring.New()
	return positions, positions.UnmarshalBinary(f.Positions)
}
