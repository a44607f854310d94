package access

import (
	"cmp"
	"context"
	"encoding/binary"
	"slices"
	"strings"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/zeebo/xxh3"

	"github.com/taplake/taplake/pipeline/row"
	"github.com/taplake/taplake/sinks/iceberg/scan"
	"github.com/taplake/taplake/sinks/objects"
)

// lookup is a way to find a table's rows: by the text of some columns, for the values of others.
type lookup struct{ by, values []string }

func by(keys, values string) *lookup { return &lookup{strings.Fields(keys), strings.Fields(values)} }

// index finds the rows of one version of a table. It is made of an index for each file, so a commit
// costs it only the files that are new.
type index struct {
	fields []row.Field // of the values
	files  []*fileIndex
	dead   [][]*roaring.Bitmap // for each of files
}

type fileIndex struct {
	entries []indexEntry // by key
	values  []byte
}

type indexEntry struct {
	key              xxh3.Uint128
	position, offset uint32
}

const indexEntryBytes = 24

func compareKeys(e indexEntry, key xxh3.Uint128) int {
	if e.key.Hi != key.Hi {
		return cmp.Compare(e.key.Hi, key.Hi)
	}
	return cmp.Compare(e.key.Lo, key.Lo)
}

// endPart ends a part of a key that began at start, so that no two keys have the same bytes.
func endPart(key []byte, start int) []byte {
	return binary.LittleEndian.AppendUint32(key, uint32(len(key)-start))
}

// find gives the values of each live row with a key.
func (x *index) find(parts ...string) (rows [][]any) {
	var text []byte
	for _, part := range parts {
		text = endPart(append(text, part...), len(text))
	}
	key := xxh3.Hash128(text)
	for i, f := range x.files {
		at, _ := slices.BinarySearchFunc(f.entries, key, compareKeys)
		for ; at < len(f.entries) && f.entries[at].key == key; at++ {
			e := f.entries[at]
			if !slices.ContainsFunc(x.dead[i], func(dead *roaring.Bitmap) bool { return dead.Contains(e.position) }) {
				rows = append(rows, row.Decode(f.values[e.offset:], x.fields))
			}
		}
	}
	return rows
}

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
	slices.SortFunc(f.entries, func(a, b indexEntry) int { return cmp.Or(compareKeys(a, b.key), cmp.Compare(a.position, b.position)) })
	return f, indexEntryBytes*len(f.entries) + cap(f.values), rows.Err()
}

func (x *indexer) deadIn(ctx context.Context, file scan.File) (dead []*roaring.Bitmap, err error) {
	for _, deletes := range file.Deletes {
		byFile, err := cached(ctx, &x.cache, deletes.Location, func(ctx context.Context) (map[string]*roaring.Bitmap, int, error) {
			return x.readDeletes(ctx, deletes)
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

func (x *indexer) readDeletes(ctx context.Context, deletes scan.File) (byFile map[string]*roaring.Bitmap, bytes int, err error) {
	rows := scan.Read(ctx, x.store, []scan.File{deletes}, scan.DeleteFields)
	defer rows.Close()
	for byFile = map[string]*roaring.Bitmap{}; rows.Next(); bytes += 2 {
		location, position := row.Cut(rows.Row(), &scan.DeleteFields[0])
		positions := byFile[string(row.BytesOf(location))]
		if positions == nil {
			positions, bytes = roaring.New(), bytes+len(location)
			byFile[string(row.BytesOf(location))] = positions
		}
		positions.Add(uint32(row.LongOf(position)))
	}
	return byFile, bytes, rows.Err()
}
