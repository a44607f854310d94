package iceberg

import "github.com/apache/iceberg-go/table"

// WroteCurrent reports whether a table's current snapshot is one that taplake wrote, or has accepted.
func WroteCurrent(metadata table.Metadata) bool {
	return currentSnapshot(metadata) == metadata.Properties()[snapshotProperty]
}
