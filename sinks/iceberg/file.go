package iceberg

import (
	"context"
	"fmt"
	"math"
	"path"
	"regexp"
	"strconv"
	"strings"

	"github.com/RoaringBitmap/roaring/v2"
	ice "github.com/apache/iceberg-go"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/data/row"
	"github.com/taplake/taplake/sinks/iceberg/scan"
	"github.com/taplake/taplake/sinks/objects"
	"github.com/taplake/taplake/sinks/parquet"
)

// Serial numbers a row among those that one writer has added to one table. It stays the same when
// compaction moves the row, so whoever remembers rows by serial is not concerned with files. Rows that
// are added one after another have consecutive serials, unless the table has buckets or an event time.
type Serial uint64

// partitionValue is the day of a file's events, in days since 1970, or the bucket of its rows.
type partitionValue int64

// nullPartition has the rows with no event time or no value to hash, and all those of a table with no partitions.
const nullPartition partitionValue = math.MinInt64

// file is a data or delete file of ours.
type file struct {
	path       string
	size, rows int64
	partition  partitionValue
	// manifest lists the file. It is nil until the file is committed.
	manifest *manifest
	// described is the file's entry for a manifest, kept from its closing until its commit.
	described ice.DataFile
}

// dataFile holds rows in the order of their serials, from first to first+span.
type dataFile struct {
	file
	// origin is the writer that added the rows, or empty if that is the session's.
	origin string
	first  Serial
	span   int64
	// kept has the serials that the file holds, less first. It is nil where the file holds its whole span.
	kept *roaring.Bitmap
	// dead has the positions of deleted rows, whether or not their deletion is committed.
	dead roaring.Bitmap
	// doomed has those of dead that must leave the file too. See purge.go.
	doomed roaring.Bitmap
	// scrubbed has compaction rewrite it, however few of its rows are deleted.
	scrubbed bool
}

// keptKey is the key of a Parquet footer that holds dataFile.kept, in base 64.
const keptKey = "taplake.serials"

// footer is what the file's footer must say.
func (f *dataFile) footer() (map[string]string, error) {
	if f.kept == nil {
		return nil, nil
	}
	kept, err := f.kept.ToBase64()
	return map[string]string{keptKey: kept}, err
}

func (f *dataFile) position(s Serial) uint32 {
	if f.kept == nil {
		return uint32(s - f.first)
	}
	return uint32(f.kept.Rank(uint32(s-f.first)) - 1)
}

// serials gives the serial at each position. It must be asked in ascending order.
func (f *dataFile) serials() func(position int64) Serial {
	if f.kept == nil {
		return func(position int64) Serial { return f.first + Serial(position) }
	}
	offsets, at, offset := f.kept.Iterator(), int64(-1), uint32(0)
	return func(position int64) Serial {
		for ; at < position; at++ {
			offset = offsets.Next()
		}
		return f.first + Serial(offset)
	}
}

func (f *dataFile) live() int64 { return f.rows - int64(f.dead.GetCardinality()) }

// readSerials restores the origin and the serials of a stored file from its name and, where it has gaps, its footer.
func readSerials(ctx context.Context, store objects.Store, f *dataFile) error {
	name, _ := ParseFileName(f.path)
	var ok bool
	if f.first, f.span, ok = name.Serials(); !ok {
		return fmt.Errorf("%s is not named as a data file of taplake", f.path)
	}
	if f.origin = name.Origin(); f.span == f.rows {
		return nil
	}
	reader, stored, err := scan.Open(ctx, store, scan.File{Location: f.path, Size: f.size})
	if err != nil {
		return err
	}
	defer stored.Close()
	f.kept = roaring.New()
	if _, err := f.kept.FromBase64(reader.Meta(keptKey)); err != nil {
		return fmt.Errorf("serials of %s: %w", f.path, err)
	}
	return nil
}

// describe fills in f from what was written.
func (f *file) describe(spec ice.PartitionSpec, content ice.ManifestEntryContent, written *parquet.File) error {
	f.size, f.rows = written.Size, written.Rows
	var partition map[int]any
	if !spec.IsUnpartitioned() {
		partition = map[int]any{ice.PartitionDataIDStart: nil}
		switch _, bucketed := spec.Field(0).Transform.(ice.BucketTransform); {
		case f.partition == nullPartition:
		case bucketed:
			partition[ice.PartitionDataIDStart] = int32(f.partition)
		default:
			partition[ice.PartitionDataIDStart] = ice.Date(f.partition)
		}
	}
	builder, err := ice.NewDataFileBuilder(spec, content, f.path, ice.ParquetFile, partition, nil, nil, f.rows, f.size)
	if err != nil {
		return err
	}
	sizes, values, nulls, nans := map[int]int64{}, map[int]int64{}, map[int]int64{}, map[int]int64{}
	lower, upper := map[int][]byte{}, map[int][]byte{}
	for _, c := range written.Columns {
		sizes[c.ID], values[c.ID], nulls[c.ID] = c.Size, c.Values, c.Nulls
		if c.Kind == row.Double {
			nans[c.ID] = c.NaNs
		}
		if c.Lower != nil {
			lower[c.ID] = c.Lower
		}
		if c.Upper != nil {
			upper[c.ID] = c.Upper
		}
	}
	f.described = builder.ColumnSizes(sizes).ValueCounts(values).NullValueCounts(nulls).NaNValueCounts(nans).
		LowerBoundValues(lower).UpperBoundValues(upper).SplitOffsets(written.SplitOffsets).Build()
	return nil
}

func partitionOf(described ice.DataFile) partitionValue {
	if date, ok := described.Partition()[ice.PartitionDataIDStart].(ice.Date); ok {
		return partitionValue(date)
	}
	if bucket := scan.BucketOf(described); bucket != scan.NoBucket {
		return partitionValue(bucket)
	}
	return nullPartition
}

// FileName is what the name of a file says about who wrote it: <writer>-e<epoch>-n<number>.<suffix>.
type FileName struct {
	Writer        string
	Epoch, Number int64
	Suffix        string
}

var fileNamePattern = regexp.MustCompile(`^(.+)-e(\d+)-n(\d+)\.(.+)$`)

// ParseFileName reads the name of a file that a Session wrote.
func ParseFileName(location string) (name FileName, ok bool) {
	m := fileNamePattern.FindStringSubmatch(path.Base(location))
	if m == nil {
		return name, false
	}
	epoch, epochErr := strconv.ParseInt(m[2], 10, 64)
	number, numberErr := strconv.ParseInt(m[3], 10, 64)
	return FileName{m[1], epoch, number, m[4]}, epochErr == nil && numberErr == nil
}

func (n FileName) String() string {
	return fmt.Sprintf("%s-e%d-n%d.%s", n.Writer, n.Epoch, n.Number, n.Suffix)
}

// serialsSuffix ends the name of a data file, with its first serial and its span.
const serialsSuffix = "r%d-%d.parquet"

// Serials is the range of serials that a data file covers. It reports false for any other file.
func (n FileName) Serials() (first Serial, span int64, ok bool) {
	_, err := fmt.Sscanf(strings.TrimPrefix(n.Suffix, originPrefix+n.Origin()+"-"), serialsSuffix, &first, &span)
	return first, span, err == nil
}

// originPrefix begins the suffix of a data file whose rows another writer added. That writer and a hyphen follow.
const originPrefix = "of-"

// Origin is the writer that added the rows of a data file, and gave them their serials.
func (n FileName) Origin() string {
	rest, copied := strings.CutPrefix(n.Suffix, originPrefix)
	if !copied {
		return n.Writer
	}
	return rest[:max(0, strings.LastIndex(rest, "-r"))]
}

// newLocation is a folder that no other table has or had.
func (l *Lake) newLocation(name control.TableName) string {
	area := "providers"
	workspace, rest, _ := strings.Cut(name.Catalog, ".")
	if rest == "raw" {
		area = "raw"
	}
	return l.locate(area, pathSafe(workspace), pathSafe(name.Namespace), pathSafe(name.Name)+"-"+control.NewID())
}

func (l *Lake) locate(segments ...string) string {
	return strings.TrimSuffix(l.Objects.Root(), "/") + "/" + strings.Join(segments, "/")
}

// pathSafe keeps of a name what every file system, object store and reader takes as it is.
func pathSafe(name string) string {
	const longest = 64
	safe := strings.Map(func(r rune) rune {
		if r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || r >= '0' && r <= '9' || r == '-' {
			return r
		}
		return '_'
	}, name)
	return safe[:min(len(safe), longest)]
}
