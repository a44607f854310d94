package keyindex

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// RemoveAbandoned deletes from a pool's folder the indexes that no process has open, and that last changed before a time.
func RemoveAbandoned(dir string, before time.Time) error {
	folders, failures := os.ReadDir(dir)
	if errors.Is(failures, fs.ErrNotExist) {
		return nil
	}
	for _, folder := range folders {
		if info, err := folder.Info(); err != nil || !info.ModTime().Before(before) {
			continue
		}
		path := filepath.Join(dir, folder.Name())
		if lock, err := pebble.LockDirectory(path, vfs.Default); err == nil {
			failures = errors.Join(failures, os.RemoveAll(path), lock.Close())
		}
	}
	return failures
}
