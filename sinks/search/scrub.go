package search

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/blevesearch/bleve/v2/index/scorch"
	"github.com/gofrs/flock"
)

// scrubRounds is far more than any index needs, since each round merges its segments ten at a time.
const scrubRounds = 16

// Scrub leaves nothing of deleted documents, or of earlier versions of the others, in the files that Save lists next.
// bleve only marks them in their segments, until it merges those.
func (w *Writer) Scrub(ctx context.Context) error {
	for range scrubRounds {
		if err := w.flush(); err != nil {
			return err
		}
		marked, err := w.readyMerge()
		if !marked || err != nil {
			return err
		}
		if err := w.index.ForceMerge(ctx, nil); err != nil {
			return fmt.Errorf("merge the search index in %s: %w", w.dir, err)
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
	}
	return fmt.Errorf("the search index in %s still has deleted documents after %d merges", w.dir, scrubRounds)
}

// readyMerge reports whether any segment has deleted documents. bleve never merges a lone segment, so that is given a second.
func (w *Writer) readyMerge() (marked bool, err error) {
	now, err := w.index.Reader()
	if err != nil {
		return false, err
	}
	defer now.Close()
	segments := now.(*scorch.IndexSnapshot).Segments()
	marked = slices.ContainsFunc(segments, func(s *scorch.SegmentSnapshot) bool { return s.LiveSize() < s.FullSize() })
	if !marked || len(segments) > 1 {
		return marked, nil
	}
	id, err := segments[0].DocID(uint64(segments[0].DocNumbersLive().Minimum())) // one with no live document is dropped at once
	if err == nil {
		err = w.Change(string(id), func(*Document) {})
	}
	if err != nil {
		return false, err
	}
	return true, w.flush()
}

// Tidy deletes the cached files that are not among those of an index, and the copies of it that a process left behind
// when it died before some time.
func (c LocalCache) Tidy(files []File, before time.Time) {
	c.KeepOnly(files)
	for _, name := range []string{writingDir, readingDir, followingDir} {
		dir := filepath.Join(c.Dir, name)
		if info, err := os.Stat(dir); err != nil || !info.ModTime().Before(before) {
			continue
		}
		lock := flock.New(filepath.Join(dir, rootFile)) // which an open index holds
		if free, _ := lock.TryLock(); free {
			_, _ = os.RemoveAll(dir), lock.Unlock() // the next call tries again
		}
	}
}
