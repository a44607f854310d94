//go:build cgo

package duckdb

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"golang.org/x/sync/errgroup"

	"github.com/taplake/taplake/pipeline/limits"
	"github.com/taplake/taplake/pipeline/row"
	"github.com/taplake/taplake/sinks/iceberg/scan"
	"github.com/taplake/taplake/sinks/objects"
	"github.com/taplake/taplake/sinks/sql"
)

const (
	downloadsAtOnce = 4
	downloadBytes   = 4 << 20 // of one request
)

// contents is a table's columns and files.
type contents struct {
	fields        []row.Field
	data, deletes []file
}

type file struct {
	location string
	size     int64
	path     string // where DuckDB reads it
}

func pathsOf(files []file) []string {
	paths := make([]string, len(files))
	for i, f := range files {
		paths[i] = f.path
	}
	return paths
}

// readTable gives a table's columns and, if asked, its data files.
type readTable func(ctx context.Context, store objects.Store, t sql.Table, withFiles bool) ([]row.Field, []scan.File, error)

func readIceberg(ctx context.Context, store objects.Store, t sql.Table, withFiles bool) ([]row.Field, []scan.File, error) {
	table, err := scan.Load(ctx, store, t.Metadata)
	if err != nil {
		return nil, nil, err
	}
	fields, err := table.Fields()
	if err != nil || !withFiles {
		return fields, nil, err
	}
	files, err := table.Plan(ctx)
	return fields, files, err
}

// load reads a table's columns and, if asked, brings its files within DuckDB's reach.
func (s *session) load(ctx context.Context, t sql.Table, withFiles bool) (*contents, error) {
	fields, files, err := s.read(ctx, s.store, t, withFiles)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", t.Name, err)
	}
	c, listed := &contents{fields: fields}, map[string]bool{}
	for _, data := range files {
		c.data = append(c.data, file{location: data.Location, size: data.Size})
		for _, deletes := range data.Deletes {
			if !listed[deletes.Location] {
				listed[deletes.Location] = true
				c.deletes = append(c.deletes, file{location: deletes.Location, size: deletes.Size})
			}
		}
	}
	if err := s.fetch(ctx, c.data); err != nil {
		return nil, err
	}
	return c, s.fetch(ctx, c.deletes)
}

// fetch gives each file a local path. DuckDB reads S3 only through an extension that it would have to
// download, so a file in S3 is copied.
func (s *session) fetch(ctx context.Context, files []file) error {
	var remote []*file
	for i := range files {
		var isLocal bool
		if files[i].path, isLocal = objects.LocalPath(files[i].location); !isLocal {
			s.copies++
			s.copiedBytes += files[i].size
			files[i].path = filepath.Join(s.scratch, fmt.Sprint(s.copies, ".parquet"))
			remote = append(remote, &files[i])
		}
	}
	if s.copiedBytes > limits.QueryDiskBytes {
		return sql.Refuse("the query's tables hold more than %d GiB in S3; run it in Trino", limits.QueryDiskBytes>>30)
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(downloadsAtOnce)
	for _, f := range remote {
		group.Go(func() error { return s.download(ctx, f) })
	}
	return group.Wait()
}

func (s *session) download(ctx context.Context, f *file) error {
	source, err := s.store.Open(ctx, f.location, f.size)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := os.Create(f.path)
	if err != nil {
		return err
	}
	// Hiding the file's ReadFrom makes the copy use this buffer, and so few requests.
	buffer := make([]byte, min(f.size+1, downloadBytes))
	_, err = io.CopyBuffer(struct{ io.Writer }{target}, io.NewSectionReader(source, 0, f.size), buffer)
	return errors.Join(err, target.Close())
}
