package access

import (
	"context"
	"slices"
	"strings"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/zeebo/xxh3"

	"github.com/taplake/taplake/pipeline/row"
	"github.com/taplake/taplake/sinks/iceberg/scan"
	"github.com/taplake/taplake/sinks/objects"
)

// indexer makes indexes, and keeps their parts.
type indexer struct {
	store objects.Store
	cache cache
}

// listing is the columns and files of one version of a table.
type listing struct {
	fields []row.Field
	files  []scan.File
}

func (x *indexer) open(ctx context.Context, metadata string, l *lookup) (*index, error) {
	columns := slices.Concat(l.by, l.values)
	way := strings.Join(columns, " ") + " "
	listed, err := cached(ctx, &x.cache, way+metadata, func(ctx context.Context) (listing, int, error) { return x.list(ctx, metadata, columns) })
	if err != nil {
		return nil, err
	}
	opened := &index{fields: listed.fields[len(l.by):], dead: make([][]*roaring.Bitmap, len(listed.files))}
	for i, file := range listed.files {
		indexed, err := cached(ctx, &x.cache, way+file.Location, func(ctx context.Context) (*fileIndex, int, error) {
			return x.indexFile(ctx, file, listed.fields, len(l.by))
		})
		if err != nil {
			return nil, err
		}
		opened.files = append(opened.files, indexed)
		if opened.dead[i], err = x.deadIn(ctx, file); err != nil {
			return nil, err
		}
	}
	return opened, nil
}

func (x *indexer) list(ctx context.Context, metadata string, columns []string) (l listing, bytes int, err error) {
	const fileBytes = 256
	table, err := scan.Load(ctx, x.store, metadata)
	if err == nil {
		l.fields, err = table.Fields(columns...)
	}
	if err == nil {
		l.files, err = table.Plan(ctx)
	}
	for _, file := range l.files {
		bytes += fileBytes * (1 + len(file.Deletes))
	}
	return l, bytes, err
}

func (x *indexer) indexFile(ctx context.Context, file scan.File, fields []row.Field, keys int) (*fileIndex, int, error) {
	file.Deletes = nil
	rows := scan.Read(ctx, x.store, []scan.File{file}, fields)
	defer rows.Close()
	f := &fileIndex{entries: make([]indexEntry, 0, file.Rows)}
	for key := []byte(nil); rows.Next(); key = key[:0] {
		rest := rows.Row()
		for i := range keys {
			var value []byte
			start := len(key)
			if value, rest = row.Cut(rest, &fields[i]); !row.IsNull(value) {
				key = row.AppendKey(key, fields[i].Kind, value)
			}
			key = endPart(key, start)
		}
		f.entries = append(f.entries, indexEntry{xxh3.Hash128(key), uint32(rows.Position()), uint32(len(f.values))})
		f.values = append(f.values, rest...)
	}
	f.sort()
	return f, f.bytes(), rows.Err()
}

func (x *indexer) deadIn(ctx context.Context, file scan.File) (dead []*roaring.Bitmap, err error) {
	for _, deletes := range file.Deletes {
		byFile, err := cached(ctx, &x.cache, deletes.Location, func(ctx context.Context) (map[string]*roaring.Bitmap, int, error) {
			byFile, err := scan.ReadDeletes(ctx, x.store, deletes)
			bytes := 0
			for location, positions := range byFile {
				bytes += len(location) + int(positions.GetSizeInBytes())
			}
			return byFile, bytes, err
		})
		if err != nil {
			return nil, err
		}
		if positions := byFile[file.Location]; positions != nil {
			dead = append(dead, positions)
		}
	}
	return dead, nil
}
