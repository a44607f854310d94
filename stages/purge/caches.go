package purge

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"go.uber.org/zap"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/runtime/worker"
	"github.com/taplake/taplake/sinks/keyindex"
	"github.com/taplake/taplake/sinks/search"
	"github.com/taplake/taplake/sinks/search/vectors"
	"github.com/taplake/taplake/sinks/sql"
)

// Caches is the folders in which a process may have local copies of what publish derives. A process clears a copy when
// it next uses it, which may be never: the tap's work has moved to another, or nobody searches through this one any more.
type Caches struct {
	*worker.Env
	// Search has a folder for each tap's index, and Quality the spills of quality counts.
	Search, Quality string
	Grace           time.Duration
}

// Run clears the copies that have erased rows, at once and then several times in each grace period, until ctx ends.
func (c Caches) Run(ctx context.Context) {
	for pause := time.Duration(0); worker.Sleep(ctx, pause); pause = max(c.Grace/latersPerGrace, leastPause) {
		if err := c.clear(ctx); err != nil && ctx.Err() == nil {
			c.Log.Warn("could not clear the local copies of erased rows, and will try again", zap.Error(err))
		}
	}
}

func (c Caches) clear(ctx context.Context) error {
	scrubbed, err := c.DB.Purges.DerivedAt(ctx)
	var latest int64
	for tapID, at := range scrubbed {
		latest, err = max(latest, at), errors.Join(err, c.clearIndex(ctx, tapID, time.UnixMilli(at)))
	}
	if latest > 0 {
		sql.RemoveOldScratch()
	}
	// The counts of one tap have digests of the values of those that it refers to.
	return errors.Join(err, keyindex.RemoveAbandoned(c.Quality, time.UnixMilli(latest)))
}

func (c Caches) clearIndex(ctx context.Context, tapID string, scrubbedAt time.Time) error {
	cache := search.LocalCache{Dir: filepath.Join(c.Search, tapID)}
	if _, err := os.Stat(cache.Dir); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	tap, err := c.DB.Taps.Get(ctx, tapID)
	if err != nil && !errors.Is(err, control.ErrNotFound) {
		return err
	}
	indexes, err := c.DB.SearchIndexes.List(ctx, tap.Workspace)
	var files []search.File
	if stored, exists := indexes[tapID]; exists {
		err = json.Unmarshal([]byte(stored.Files), &files)
	}
	if err != nil {
		return err
	}
	cache.Tidy(files, scrubbedAt)
	embedded, err := c.DB.VectorIndexes.Get(ctx, tapID)
	if err != nil && !errors.Is(err, control.ErrNotFound) {
		return err
	}
	index, err := vectors.Decode(embedded.Sets)
	if err == nil {
		cache.Vectors().KeepOnly(index.Files())
	}
	return err
}
