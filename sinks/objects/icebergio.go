package objects

import (
	"bytes"
	"context"
	"io"
	"io/fs"
	"path"
	"time"

	icebergio "github.com/apache/iceberg-go/io"
)

// IcebergIO lets iceberg-go read and write through a Store for as long as ctx lasts.
func IcebergIO(ctx context.Context, store Store) icebergio.WriteFileIO { return fileIO{ctx, store} }

type fileIO struct {
	ctx   context.Context
	store Store
}

func (f fileIO) Open(location string) (icebergio.File, error) {
	file, err := f.store.Open(f.ctx, location, -1)
	if err != nil {
		return nil, err
	}
	return &openFile{io.NewSectionReader(file, 0, file.Size()), file, location}, nil
}

func (f fileIO) ReadFile(location string) ([]byte, error) { return f.store.Get(f.ctx, location) }

func (f fileIO) Remove(location string) error { return f.store.Delete(f.ctx, location) }

func (f fileIO) WriteFile(location string, data []byte) error {
	return f.store.Put(f.ctx, location, data)
}

func (f fileIO) Create(location string) (icebergio.FileWriter, error) {
	return &newFile{io: f, location: location}, nil
}

// newFile gathers what is written, and stores it on Close.
type newFile struct {
	bytes.Buffer
	io       fileIO
	location string
}

func (f *newFile) Close() error { return f.io.WriteFile(f.location, f.Bytes()) }

// openFile is a File as an fs.File, and its own fs.FileInfo.
type openFile struct {
	*io.SectionReader
	io.Closer
	location string
}

func (f *openFile) Stat() (fs.FileInfo, error) { return f, nil }
func (f *openFile) Name() string               { return path.Base(f.location) }
func (f *openFile) Mode() fs.FileMode          { return 0o444 }
func (f *openFile) ModTime() time.Time         { return time.Time{} }
func (f *openFile) IsDir() bool                { return false }
func (f *openFile) Sys() any                   { return nil }
