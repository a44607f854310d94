package search

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/blevesearch/bleve/v2/index/scorch"
	index "github.com/blevesearch/bleve_index_api"
	"github.com/zeebo/xxh3"

	"github.com/taplake/taplake/sinks/objects"
)

// ErrLost says that an index cannot be had from object storage, and must be built again.
var ErrLost = errors.New("the search index is missing or damaged")

const (
	// rootFile lists an index's segments. It is the only one of bleve's files that changes.
	rootFile   = "root.bolt"
	chunkBytes = 16 << 20
)

// An index is opened in a folder of the cache, of which its writer, its searches and whoever follows its segments each have one.
const writingDir, readingDir, followingDir = "writing", "reading", "following"

// File is a file of an index.
type File struct {
	Name string `json:"name"`
	Size int64  `json:"size"`
	Sum  string `json:"sum"`
	// Chunks has the locations of its parts in object storage.
	Chunks []string `json:"chunks"`
}

// Chunks lists the locations of all the parts of some files.
func Chunks(files []File) (locations []string) {
	for _, f := range files {
		locations = append(locations, f.Chunks...)
	}
	return locations
}

// Destination is where the chunks of new files go.
type Destination interface {
	PutState(ctx context.Context, suffix string, parts ...[]byte) (location string, err error)
}

// LocalCache is one index's local folder. That only saves downloads, and may be deleted at any time.
type LocalCache struct {
	Dir     string
	Objects objects.Store
}

func (c LocalCache) cached(sum string) string { return filepath.Join(c.Dir, "files", sum) }

func sumOf(hash *xxh3.Hasher) string { return fmt.Sprintf("%x", hash.Sum128().Bytes()) }

// open opens the index in dir: for writing if there is a queue to analyse text in.
func (c LocalCache) open(dir string, queue *index.AnalysisQueue) (*scorch.Scorch, error) {
	opened, err := scorch.NewScorch(scorch.Name, map[string]any{"path": dir, "read_only": queue == nil}, queue)
	if err == nil {
		err = opened.Open()
	}
	if err != nil {
		c.Empty() // so that the next try starts from object storage
		return nil, fmt.Errorf("open the search index in %s: %w", dir, err)
	}
	return opened.(*scorch.Scorch), nil
}

// populate makes a folder hold the given files and no others.
func (c LocalCache) populate(ctx context.Context, dir string, files []File) error {
	if err := errors.Join(os.RemoveAll(dir), os.MkdirAll(dir, 0o700)); err != nil {
		return err
	}
	for _, f := range files {
		if err := c.place(ctx, f, filepath.Join(dir, filepath.Base(f.Name))); err != nil {
			return err
		}
	}
	return nil
}

func (c LocalCache) place(ctx context.Context, f File, path string) error {
	if info, err := os.Stat(c.cached(f.Sum)); err == nil && info.Size() == f.Size && os.Link(c.cached(f.Sum), path) == nil {
		return nil
	}
	out, err := os.Create(path)
	if err != nil {
		return err
	}
	defer out.Close()
	if err := c.download(ctx, f, out); err != nil {
		return err
	}
	c.keep(f, out)
	return nil
}

func (c LocalCache) download(ctx context.Context, f File, out io.Writer) error {
	hash := xxh3.New()
	for _, location := range f.Chunks {
		chunk, err := c.Objects.Get(ctx, location)
		if errors.Is(err, objects.ErrNotFound) {
			return fmt.Errorf("%w: %w", ErrLost, err)
		}
		if err == nil {
			_, err = io.MultiWriter(out, hash).Write(chunk)
		}
		if err != nil {
			return err
		}
	}
	if sumOf(hash) != f.Sum {
		return fmt.Errorf("%w: %s has other bytes than were stored", ErrLost, f.Name)
	}
	return nil
}

// store moves a local file to object storage.
func (c LocalCache) store(ctx context.Context, to Destination, name, path string) (File, error) {
	in, err := os.Open(path)
	if err != nil {
		return File{}, err
	}
	defer in.Close()
	info, err := in.Stat()
	if err != nil {
		return File{}, err
	}
	f, err := upload(ctx, to, File{Name: name, Size: info.Size()}, in)
	if err != nil {
		return f, err
	}
	c.keep(f, in)
	return f, os.Remove(path)
}

// upload gives a file its chunks and its sum.
func upload(ctx context.Context, to Destination, f File, in io.Reader) (File, error) {
	hash := xxh3.New()
	for left := f.Size; left > 0; left -= chunkBytes {
		chunk := make([]byte, min(left, chunkBytes))
		if _, err := io.ReadFull(io.TeeReader(in, hash), chunk); err != nil {
			return f, err
		}
		location, err := to.PutState(ctx, "search", chunk)
		if err != nil {
			return f, err
		}
		f.Chunks = append(f.Chunks, location)
	}
	f.Sum = sumOf(hash)
	return f, nil
}

// keep caches a segment once all of it is on disk. A failure only costs a download.
func (c LocalCache) keep(f File, local *os.File) {
	if f.Name != rootFile && local.Sync() == nil && os.MkdirAll(c.cached(""), 0o700) == nil {
		_ = os.Remove(c.cached(f.Sum))
		_ = os.Link(local.Name(), c.cached(f.Sum))
	}
}

// KeepOnly empties the cache of all but some files. One that stays only costs space.
func (c LocalCache) KeepOnly(files []File) {
	entries, _ := os.ReadDir(c.cached(""))
	for _, entry := range entries {
		if !slices.ContainsFunc(files, func(f File) bool { return f.Sum == entry.Name() }) {
			_ = os.Remove(c.cached(entry.Name()))
		}
	}
}

// Empty deletes the cached files.
func (c LocalCache) Empty() { c.KeepOnly(nil) }
