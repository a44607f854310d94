package access

import (
	"encoding/binary"
	"math/bits"
	"slices"
	"strings"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/zeebo/xxh3"

	"github.com/taplake/taplake/pipeline/row"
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

// find gives the values of each live row with a key.
func (x *index) find(parts ...string) (rows [][]any) {
	text := make([]byte, 0, 128) // on the stack, for most keys
	for _, part := range parts {
		text = endPart(append(text, part...), len(text))
	}
	key := xxh3.Hash128(text)
	for i, f := range x.files {
		bucket := f.bucketOf(key)
		for _, e := range f.entries[f.starts[bucket]:f.starts[bucket+1]] {
			if e.key == key && !slices.ContainsFunc(x.dead[i], func(dead *roaring.Bitmap) bool { return dead.Contains(e.position) }) {
				rows = append(rows, row.Decode(f.values[e.offset:], x.fields))
			}
		}
	}
	return rows
}
