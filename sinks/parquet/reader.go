package parquet

import (
	"context"
	"fmt"
	"io"

	pq "github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/metadata"

	"github.com/taplake/taplake/pipeline/data/row"
)

const (
	// A cursor reads each column through a window: a share of windowsBytes by its size, within these bounds.
	windowsBytes   = 8 << 20
	minWindowBytes = 64 << 10
	maxWindowBytes = 4 << 20
	// maxReadPageBytes is far above any page that is written, and stops a damaged header from taking all memory.
	maxReadPageBytes = 512 << 20
	// contextRows is how often a cursor looks whether its context has ended.
	contextRows = 1024
)

// Source is the bytes of a file. An objects.File is one, and so is a bytes.Reader.
type Source interface {
	io.ReaderAt
	Size() int64
}

// Reader reads one file. Its cursors may run at the same time.
type Reader struct {
	source Source
	footer *metadata.FileMetaData
}

// Open reads a file's footer. The caller closes source, after the last cursor.
func Open(source Source) (*Reader, error) {
	opened, err := file.NewParquetReader(io.NewSectionReader(source, 0, source.Size()))
	if err != nil {
		return nil, fmt.Errorf("read the Parquet footer: %w", err)
	}
	return &Reader{source, opened.MetaData()}, nil
}

// Meta is the footer's value for key, or empty.
func (r *Reader) Meta(key string) string {
	if value := r.footer.KeyValueMetadata().FindValue(key); value != nil {
		return *value
	}
	return ""
}

// Cursor steps through the rows of a file. It holds a page or two of each column that it reads.
type Cursor struct {
	ctx        context.Context
	source     Source
	footer     *metadata.FileMetaData
	pages      map[string][]pageStart // nil until the first skip
	assemblers []assembler
	leaves     []*leaf
	nextGroup  int
	groupEnd   int64 // the position after the current row group
	position   int64
	row        []byte
	skipped    []byte // the last value that no row wanted
	done       bool
	err        error
}

// Rows reads the file as rows of fields, which it finds by ID at any depth. One that the file lacks
// reads as null, and columns that are not asked for are not read.
func (r *Reader) Rows(ctx context.Context, fields []row.Field) *Cursor {
	c := &Cursor{ctx: ctx, source: r.source, footer: r.footer, position: -1}
	c.assemblers = c.projectFields(fields, r.footer.Schema.Root(), levels{}, 0)
	return c
}

// openFile reads each column through a window of some bytes.
func openFile(source Source, footer *metadata.FileMetaData, window int) *file.Reader {
	properties := pq.NewReaderProperties(nil)
	properties.BufferedStreamEnabled, properties.BufferSize = true, int64(window)
	properties.MaxCompressedPageSize, properties.MaxUncompressedPageSize = maxReadPageBytes, maxReadPageBytes
	// With the footer given, this reads nothing and cannot fail.
	opened, _ := file.NewParquetReader(io.NewSectionReader(source, 0, source.Size()), file.WithMetadata(footer), file.WithReadProps(properties))
	return opened
}

// Next moves to the next row. It returns false at the end, and after an error.
func (c *Cursor) Next() bool {
	c.position++
	for c.position >= c.groupEnd && c.err == nil && !c.done {
		c.startGroup()
	}
	if c.position%contextRows == 0 && c.err == nil && !c.done {
		c.err = c.ctx.Err()
	}
	if c.err == nil && !c.done {
		b := c.row[:0]
		for i := range c.assemblers {
			b = c.assemblers[i].assemble(b)
		}
		c.row = b
	}
	if c.err != nil || c.done {
		c.Close()
	}
	return !c.done
}

// Row is the current row, valid until the next call of Next.
func (c *Cursor) Row() []byte { return c.row }

// Position is the current row's place in the file, from 0.
func (c *Cursor) Position() int64 { return c.position }

// Err is the error that ended the cursor, if any.
func (c *Cursor) Err() error { return c.err }

// Close ends the cursor early, and lets its buffers go. It is optional.
func (c *Cursor) Close() { c.assemblers, c.leaves, c.done = nil, nil, true }

func (c *Cursor) fail(column string, err error) {
	if c.err == nil {
		c.err = fmt.Errorf("read Parquet column %s: %w", column, err)
	}
}

func (c *Cursor) startGroup() {
	if c.done = c.nextGroup == len(c.footer.RowGroups); c.done {
		return
	}
	group := c.footer.RowGroups[c.nextGroup]
	bytesOf := func(l *leaf) float64 {
		if l.index >= len(group.Columns) || group.Columns[l.index].MetaData == nil {
			return 0 // the footer is damaged, which startChunk reports
		}
		return float64(group.Columns[l.index].MetaData.TotalCompressedSize)
	}
	total := 1.0
	for _, l := range c.leaves {
		total += bytesOf(l)
	}
	for _, l := range c.leaves {
		window := min(maxWindowBytes, max(minWindowBytes, int(windowsBytes*bytesOf(l)/total)))
		l.startChunk(openFile(c.source, c.footer, window).RowGroup(c.nextGroup))
	}
	c.nextGroup++
	c.groupEnd += group.NumRows
}
