package iceberg

import (
	"context"
	"fmt"
	"math"

	"github.com/RoaringBitmap/roaring/v2"
	ice "github.com/apache/iceberg-go"

	"github.com/taplake/taplake/pipeline/row"
	"github.com/taplake/taplake/sinks/parquet"
)

// Serial numbers a row among those that one writer has added to one table. It stays the same when
// compaction moves the row, so whoever remembers rows by serial is not concerned with files.
type Serial uint64

// day is a partition, in days since 1970.
type day int64

// noDay is the partition of rows with no event time, and the only one of a table that has none.
const noDay day = math.MinInt64

// file is a data or delete file of ours.
type file struct {
	path       string
	size, rows int64
	day        day
	// manifest lists the file. It is nil until the file is committed.
	manifest *manifest
	// described is the file's entry for a manifest, kept from its closing until its commit.
	described ice.DataFile
}

// dataFile holds rows in the order of their serials, from first to first+span.
type dataFile struct {
	file
	first Serial
	span  int64
	// kept has the serials that the file holds, less first. It is nil where the file holds its whole span.
	kept *roaring.Bitmap
	// dead has the positions of deleted rows, whether or not their deletion is committed.
	dead roaring.Bitmap
}

// keptKey is the key of a Parquet footer that holds dataFile.kept, in base 64.
const keptKey = "taplake.serials"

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

// readSerials restores the serials of a stored file from its name and, where it has gaps, its footer.
func (l *Lake) readSerials(ctx context.Context, f *dataFile) error {
	name, _ := ParseFileName(f.path)
	var ok bool
	if f.first, f.span, ok = name.Serials(); !ok {
		return fmt.Errorf("%s is not named as a data file of taplake", f.path)
	}
	if f.span == f.rows {
		return nil
	}
	reader, stored, err := l.openFile(ctx, f.path, f.size)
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
		if f.day != noDay {
			partition[ice.PartitionDataIDStart] = ice.Date(f.day)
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

func dayOf(described ice.DataFile) day {
	if date, ok := described.Partition()[ice.PartitionDataIDStart].(ice.Date); ok {
		return day(date)
	}
	return noDay
}
