package search

import (
	"bytes"
	"context"
	"os"
	"path/filepath"

	"golang.org/x/sync/singleflight"
)

// This file has the cache for files that are each whole by themselves, as those of vectors are. Its calls may overlap.

// Vectors is the cache of the vectors that go with an index.
func (c LocalCache) Vectors() LocalCache {
	return LocalCache{Dir: filepath.Join(c.Dir, "vectors"), Objects: c.Objects}
}

// downloads lets the callers that lack the same file share one download.
var downloads singleflight.Group

// Open opens a file for reading, and downloads it first if need be.
func (c LocalCache) Open(ctx context.Context, f File) (*os.File, error) {
	for {
		if info, err := os.Stat(c.cached(f.Sum)); err == nil && info.Size() == f.Size {
			if opened, err := os.Open(c.cached(f.Sum)); !os.IsNotExist(err) {
				return opened, err
			}
		}
		// A download goes on when its caller gives up, or a large one might never end.
		done := downloads.DoChan(c.cached(f.Sum), func() (any, error) {
			return nil, c.fill(f, func(out *os.File) error { return c.download(context.WithoutCancel(ctx), f, out) })
		})
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case outcome := <-done:
			if outcome.Err != nil {
				return nil, outcome.Err
			}
		}
	}
}

// Put stores a new file, and caches it.
func (c LocalCache) Put(ctx context.Context, to Destination, name string, data []byte) (File, error) {
	f, err := upload(ctx, to, File{Name: name, Size: int64(len(data))}, bytes.NewReader(data))
	if err != nil {
		return f, err
	}
	return f, c.fill(f, func(out *os.File) error {
		_, err := out.Write(data)
		return err
	})
}

// fill caches what write writes. It does so among the cached files, so that what a crash leaves goes with those that are
// no longer needed. Should it go even before it is whole, Open downloads it again.
func (c LocalCache) fill(f File, write func(*os.File) error) error {
	if err := os.MkdirAll(c.cached(""), 0o700); err != nil {
		return err
	}
	out, err := os.CreateTemp(c.cached(""), "new")
	if err != nil {
		return err
	}
	defer func() { _, _ = out.Close(), os.Remove(out.Name()) }() // it was synced, or is not wanted
	if err := write(out); err != nil {
		return err
	}
	if err := out.Sync(); err != nil {
		return err
	}
	if err := os.Rename(out.Name(), c.cached(f.Sum)); !os.IsNotExist(err) {
		return err
	}
	return nil
}
