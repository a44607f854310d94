package objects

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

const folderScheme = "file://"

// folder is a Store in a local directory.
type folder struct{ dir string }

func openFolder(dir string) (Store, error) {
	if dir == "" {
		return nil, errors.New("the warehouse is not set; give a folder or s3://bucket/prefix")
	}
	dir, err := filepath.Abs(dir)
	if err == nil {
		err = makeDirs(dir)
	}
	if err != nil {
		return nil, fmt.Errorf("open the warehouse: %w", err)
	}
	return folder{dir}, nil
}

func (f folder) Root() string { return folderScheme + strings.TrimSuffix(f.dir, "/") }

func (f folder) path(ctx context.Context, location string) (string, error) {
	if err := checkInside(f.Root(), location); err != nil {
		return "", err
	}
	return filepath.Clean(location[len(folderScheme):]), ctx.Err()
}

func (f folder) Put(ctx context.Context, location string, parts ...[]byte) error {
	path, err := f.path(ctx, location)
	if err != nil {
		return err
	}
	file, err := create(path + "." + rand.Text()[:8] + ".tmp")
	if err != nil {
		return err
	}
	if err = errors.Join(writeAll(file, parts), file.Close()); err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		_ = os.Remove(file.Name()) // on a full disk, give the space back now
		return err
	}
	return syncDir(filepath.Dir(path))
}

// create makes a file and its directories. Delete removes empty directories, so it may need to try again.
func create(path string) (file *os.File, err error) {
	for range 4 {
		file, err = os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
		if !errors.Is(err, fs.ErrNotExist) {
			break
		}
		if err := makeDirs(filepath.Dir(path)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	return file, err
}

func writeAll(file *os.File, parts [][]byte) error {
	for _, part := range parts {
		if _, err := file.Write(part); err != nil {
			return err
		}
	}
	return file.Sync()
}

// makeDirs is os.MkdirAll, with each new directory made durable in its parent.
func makeDirs(dir string) error {
	if info, err := os.Stat(dir); err == nil {
		if !info.IsDir() {
			return fmt.Errorf("%s is not a folder", dir)
		}
		return nil
	}
	parent := filepath.Dir(dir)
	if err := makeDirs(parent); err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return syncDir(parent)
}

func syncDir(dir string) error {
	file, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

func (f folder) Get(ctx context.Context, location string) ([]byte, error) {
	path, err := f.path(ctx, location)
	if err != nil {
		return nil, err
	}
	return os.ReadFile(path)
}

type localFile struct {
	*os.File
	size int64
}

func (f localFile) Size() int64 { return f.size }

func (f folder) Open(ctx context.Context, location string, _ int64) (File, error) {
	path, err := f.path(ctx, location)
	if err != nil {
		return nil, err
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return localFile{file, info.Size()}, nil
}

func (f folder) List(ctx context.Context, prefix string, visit func(Object) error) error {
	dir, err := f.path(ctx, prefix)
	if err != nil {
		return err
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return unlessMissing(err)
	}
	for _, entry := range entries {
		if err := f.listEntry(ctx, folderScheme+filepath.Join(dir, entry.Name()), entry, visit); err != nil {
			return err
		}
	}
	return nil
}

// listEntry skips symbolic links, which could lead out of the warehouse.
func (f folder) listEntry(ctx context.Context, location string, entry fs.DirEntry, visit func(Object) error) error {
	if entry.IsDir() {
		return f.List(ctx, location, visit)
	}
	info, err := entry.Info()
	if err != nil || !info.Mode().IsRegular() {
		return unlessMissing(err)
	}
	return visit(Object{Location: location, Size: info.Size(), Modified: info.ModTime()})
}

func (f folder) Delete(ctx context.Context, locations ...string) error {
	for _, location := range locations {
		path, err := f.path(ctx, location)
		if err != nil {
			return err
		}
		if err := unlessMissing(os.Remove(path)); err != nil {
			return err
		}
		f.removeEmpty(filepath.Dir(path))
	}
	return nil
}

// removeEmpty removes dir and its parents below the root, as far as they are empty.
func (f folder) removeEmpty(dir string) {
	for ; len(dir) > len(f.dir); dir = filepath.Dir(dir) {
		if info, err := os.Lstat(dir); err != nil || !info.IsDir() || os.Remove(dir) != nil {
			return
		}
	}
}

func unlessMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
