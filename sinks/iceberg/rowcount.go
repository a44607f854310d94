package iceberg

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"

	"github.com/taplake/taplake/pipeline/control"
)

// rowCount is the live rows of one version of a table.
type rowCount struct {
	metadata string
	rows     int64
}

// liveRows goes by the totals of a snapshot's summary. They are exact, since taplake deletes no position
// twice, and drops the deletes of a file together with it.
func liveRows(summary map[string]string) int64 {
	records, _ := strconv.ParseInt(summary["total-records"], 10, 64) // another engine may leave a total out
	deletes, _ := strconv.ParseInt(summary["total-position-deletes"], 10, 64)
	return records - deletes
}

// noteRows remembers the count of a version that this process has committed.
func (l *Lake) noteRows(name control.TableName, h head) {
	l.rowCounts.Store(name, rowCount{h.location, liveRows(h.metadata.CurrentSnapshot().Summary.Properties)})
}

// LiveRows counts the rows of a version of a table. That costs no request if it is the last that this process committed.
func (l *Lake) LiveRows(ctx context.Context, version control.Pointer) (int64, error) {
	if known, ok := l.rowCounts.Load(version.TableName); ok && known.(rowCount).metadata == version.Metadata {
		return known.(rowCount).rows, nil
	}
	var metadata struct {
		Current   int64 `json:"current-snapshot-id"`
		Snapshots []struct {
			ID      int64             `json:"snapshot-id"`
			Summary map[string]string `json:"summary"`
		} `json:"snapshots"`
	}
	data, err := l.Objects.Get(ctx, version.Metadata)
	if err == nil {
		err = json.Unmarshal(data, &metadata)
	}
	if err != nil {
		return 0, fmt.Errorf("count the rows of %s: %w", version.Metadata, err)
	}
	for _, s := range metadata.Snapshots {
		if s.ID == metadata.Current {
			return liveRows(s.Summary), nil
		}
	}
	return 0, nil
}
