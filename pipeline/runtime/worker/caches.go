package worker

import (
	"context"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"go.uber.org/zap"
)

// cacheOfTap matches the name of a cache that belongs to one tap, such as a key index or a search index.
var cacheOfTap = regexp.MustCompile(`^[0-9a-f]{16}\b`)

// closingTime is longer than a worker takes to let go of a tap.
const closingTime = time.Minute

// ClearCaches deletes, until ctx ends, what some folders hold for taps that are gone. It goes by the taps that there
// are, and not by drops, so it also clears up after one that came while this process was not running.
func (e *Env) ClearCaches(ctx context.Context, folders ...string) {
	orphans := map[string]time.Time{}
	for tick, idle := time.Tick(e.Poll), true; ctx.Err() == nil; idle = false {
		changed := e.Taps.Changed()
		orphans = e.clearCaches(ctx, folders, orphans, idle)
		Await(ctx, nil, nil, tick, changed)
	}
}

// ClearCachesNow is one round of ClearCaches, for a process whose stages have ended.
func (e *Env) ClearCachesNow(ctx context.Context, folders ...string) {
	e.clearCaches(ctx, folders, nil, true)
}

// clearCaches gives the caches that it has left for now, each with when it first found that their tap was gone.
func (e *Env) clearCaches(ctx context.Context, folders []string, before map[string]time.Time, idle bool) (left map[string]time.Time) {
	unknown := map[string]string{}
	for _, folder := range folders {
		entries, _ := os.ReadDir(folder) // one that does not exist has no caches
		for _, entry := range entries {
			id := cacheOfTap.FindString(entry.Name())
			if _, known := e.Taps.Get(id); id != "" && !known {
				unknown[filepath.Join(folder, entry.Name())] = id
			}
		}
	}
	if len(unknown) == 0 || e.Taps.Refresh(ctx) != nil { // a tap may be newer than this process's list
		return before
	}
	left = map[string]time.Time{}
	for path, id := range unknown {
		if _, known := e.Taps.Get(id); known {
			continue
		}
		since, seen := before[path]
		if !seen {
			since = time.Now()
		}
		// A key index that is open has a plus in its name. Its owner deletes or parks it, and would not survive losing it.
		if !idle && strings.Contains(filepath.Base(path), "+") && time.Since(since) < closingTime {
			left[path] = since
		} else if err := os.RemoveAll(path); err != nil {
			e.Log.Warn("could not delete the cache of a tap that is gone", zap.Error(err))
		}
	}
	return left
}
