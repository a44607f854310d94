package access

import (
	"container/list"
	"context"
	"encoding/binary"
	"math/bits"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/zeebo/xxh3"
	"golang.org/x/sync/singleflight"

	"github.com/taplake/taplake/pipeline/data/row"
	"github.com/taplake/taplake/pipeline/limits"
	"github.com/taplake/taplake/sinks/iceberg/scan"
	"github.com/taplake/taplake/sinks/objects"
)

// lookup is a way to find a table's rows: by the text of some columns, for the values of others.
type lookup struct {
	by, values []string
	// keys, if set, makes the keys that find a row of the values in those columns. Its name tells its indexes apart.
	keys func(by []any) [][]string
	name string
}

func by(keys, values string) *lookup {
	return &lookup{by: strings.Fields(keys), values: strings.Fields(values)}
}

func (l *lookup) rekeyed(name string, keys func(by []any) [][]string) *lookup {
	l.name, l.keys = name, keys
	return l
}

// index finds the rows of one version of a table. It is made of an index for each file, so a commit
// costs it only the files that are new.
type index struct {
	fields []row.Field // of the values
	files  []*fileIndex
	dead   [][]*roaring.Bitmap      // for each of files
	found  map[xxh3.Uint128][][]any // nil unless it is remembering
}

// remembering is the same index, for one goroutine that asks for the same keys again and again and changes no answer.
func (x *index) remembering() *index {
	if x == nil {
		return nil
	}
	own := *x
	own.found = map[xxh3.Uint128][][]any{}
	return &own
}

// fileIndex is the rows of one file, in buckets by the hash of their key. A key costs a look at one
// bucket of each file, however many rows that has.
type fileIndex struct {
	entries []indexEntry // by bucket, and then by position
	starts  []uint32     // of each bucket in entries, and then their end
	values  []byte
}

type indexEntry struct {
	key              xxh3.Uint128
	position, offset uint32
}

// bucketEntries is how many entries a bucket has on average.
const bucketEntries = 2

func (f *fileIndex) bucketOf(key xxh3.Uint128) int {
	bucket, _ := bits.Mul64(key.Hi, uint64(len(f.starts)-1))
	return int(bucket)
}

// sort puts entries, which are in the order of their positions, in buckets.
func (f *fileIndex) sort() {
	f.starts = make([]uint32, len(f.entries)/bucketEntries+2)
	for _, e := range f.entries {
		f.starts[f.bucketOf(e.key)]++
	}
	for i := 1; i < len(f.starts); i++ {
		f.starts[i] += f.starts[i-1]
	}
	sorted := make([]indexEntry, len(f.entries))
	for _, e := range slices.Backward(f.entries) { // each bucket's end moves back to its start
		start := &f.starts[f.bucketOf(e.key)]
		*start--
		sorted[*start] = e
	}
	f.entries = sorted
}

func (f *fileIndex) bytes() int {
	const entryBytes, startBytes = 24, 4
	return entryBytes*len(f.entries) + startBytes*len(f.starts) + cap(f.values)
}

// endPart ends a part of a key that began at start, so that no two keys have the same bytes.
func endPart(key []byte, start int) []byte {
	return binary.LittleEndian.AppendUint32(key, uint32(len(key)-start))
}

// hashOf is the hash of a key, by its parts.
func hashOf(parts ...string) xxh3.Uint128 {
	text := make([]byte, 0, 128) // on the stack, for most keys
	for _, part := range parts {
		text = endPart(append(text, part...), len(text))
	}
	return xxh3.Hash128(text)
}

// find gives the values of each live row with a key.
func (x *index) find(parts ...string) (rows [][]any) {
	key := hashOf(parts...)
	if rows, known := x.found[key]; known {
		return rows
	}
	for i, f := range x.files {
		bucket := f.bucketOf(key)
		for _, e := range f.entries[f.starts[bucket]:f.starts[bucket+1]] {
			if e.key == key && !slices.ContainsFunc(x.dead[i], func(dead *roaring.Bitmap) bool { return dead.Contains(e.position) }) {
				rows = append(rows, row.Decode(f.values[e.offset:], x.fields))
			}
		}
	}
	if x.found != nil {
		x.found[key] = rows
	}
	return rows
}

// indexer makes indexes, and keeps their parts.
type indexer struct {
	store      objects.Store
	cache      cache
	numberings sync.Map // *numbering by workspace
}

// listing is the columns and files of one version of a table.
type listing struct {
	fields []row.Field
	files  []scan.File
}

func (x *indexer) open(ctx context.Context, metadata string, l *lookup) (*index, error) {
	columns := slices.Concat(l.by, l.values)
	way := l.name + strconv.Itoa(len(l.by)) + strings.Join(columns, " ") + " "
	listed, err := x.listed(ctx, metadata, columns)
	if err != nil {
		return nil, err
	}
	opened := &index{fields: listed.fields[len(l.by):], dead: make([][]*roaring.Bitmap, len(listed.files))}
	for i, file := range listed.files {
		indexed, err := cached(ctx, &x.cache, way+file.Location, func(ctx context.Context) (*fileIndex, int, error) {
			return x.indexFile(ctx, file, listed.fields, l)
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

func (x *indexer) listed(ctx context.Context, metadata string, columns []string) (listing, error) {
	key := strings.Join(columns, " ") + " " + metadata
	return cached(ctx, &x.cache, key, func(ctx context.Context) (listing, int, error) { return x.list(ctx, metadata, columns) })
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

func (x *indexer) indexFile(ctx context.Context, file scan.File, fields []row.Field, l *lookup) (*fileIndex, int, error) {
	file.Deletes = nil
	rows := scan.Read(ctx, x.store, []scan.File{file}, fields)
	defer rows.Close()
	f := &fileIndex{entries: make([]indexEntry, 0, file.Rows)}
	for key := []byte(nil); rows.Next(); key = key[:0] {
		rest := rows.Row()
		for i := range l.by {
			var value []byte
			start := len(key)
			if value, rest = row.Cut(rest, &fields[i]); l.keys == nil && !row.IsNull(value) {
				key = row.AppendKey(key, fields[i].Kind, value)
			}
			key = endPart(key, start)
		}
		entry := indexEntry{xxh3.Hash128(key), uint32(rows.Position()), uint32(len(f.values))}
		if l.keys == nil {
			f.entries = append(f.entries, entry)
		} else {
			for _, parts := range l.keys(row.Decode(rows.Row(), fields[:len(l.by)])) {
				entry.key = hashOf(parts...)
				f.entries = append(f.entries, entry)
			}
		}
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

// cache keeps what was made from files, which never change, until the least recently used must go.
// Its zero value is ready.
type cache struct {
	loading singleflight.Group

	mu     sync.Mutex
	byKey  map[string]*list.Element
	recent list.List // of *cacheItem, the latest first
	bytes  int
}

type cacheItem struct {
	key   string
	value any
	bytes int
}

// cached finds a value, or has load make it and say how large it is. Callers that want the same one
// share a load, which outlasts any that gives up.
func cached[T any](ctx context.Context, c *cache, key string, load func(context.Context) (T, int, error)) (none T, err error) {
	if value, ok := c.get(key); ok {
		return value.(T), nil
	}
	loaded := c.loading.DoChan(key, func() (any, error) {
		value, bytes, err := load(context.WithoutCancel(ctx))
		if err == nil {
			c.put(&cacheItem{key, value, bytes + len(key)})
		}
		return value, err
	})
	select {
	case outcome := <-loaded:
		return outcome.Val.(T), outcome.Err
	case <-ctx.Done():
		return none, ctx.Err()
	}
}

func (c *cache) get(key string) (any, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	element := c.byKey[key]
	if element == nil {
		return nil, false
	}
	c.recent.MoveToFront(element)
	return element.Value.(*cacheItem).value, true
}

func (c *cache) put(item *cacheItem) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.byKey == nil {
		c.byKey = map[string]*list.Element{}
	}
	if c.byKey[item.key] != nil {
		return
	}
	c.byKey[item.key], c.bytes = c.recent.PushFront(item), c.bytes+item.bytes
	for c.bytes > limits.AccessCacheBytes {
		oldest := c.recent.Remove(c.recent.Back()).(*cacheItem)
		delete(c.byKey, oldest.key)
		c.bytes -= oldest.bytes
	}
}
