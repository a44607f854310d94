package sql

import (
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/taplake/taplake/pipeline/limits"
)

const scratchPrefix = "taplake-query-"

// NewScratch makes the folder in which one query keeps its answer, what it spills, and its copies of files.
func NewScratch() (string, error) { return os.MkdirTemp("", scratchPrefix) }

// RemoveOldScratch deletes the folders of queries whose server was killed, which are older than any query may get.
// Those of other users stay.
func RemoveOldScratch() {
	entries, _ := os.ReadDir(os.TempDir()) // a query would fail too, and say why
	for _, entry := range entries {
		if !entry.IsDir() || !strings.HasPrefix(entry.Name(), scratchPrefix) {
			continue
		}
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > 2*limits.QueryTime {
			_ = os.RemoveAll(filepath.Join(os.TempDir(), entry.Name()))
		}
	}
}
