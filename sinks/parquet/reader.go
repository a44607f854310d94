package parquet

import (
	"context"
	"fmt"
	"io"

	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/metadata"

	"github.com/taplake/taplake/pipeline/row"
)

const (
	// A cursor reads each column through a window: an equal share of windowsBytes, within these bounds.
	windowsBytes   = 8 << 20
	minWindowBytes = 64 << 10
	maxWindowBytes = 2 << 20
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
		return nil, err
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

// NumRows is the number of rows in the file.
func (r *Reader) NumRows() int64 { return r.footer.NumRows }

// Cursor steps through the rows of a file. It holds a page or two of each column that it reads.
type Cursor struct {
	ctx        context.Context
	reader     *Reader
	assemblers []assembler
	leaves     []*leaf
	nextGroup  int
	groupEnd   int64 // the position after the current row group
	position   int64
	row        []byte
	done       bool
	err        error
}

// Rows reads the file as rows of fields, which it finds by ID at any depth. One that the file lacks
// reads as null, and columns that are not asked for are not read.
func (r *Reader) Rows(ctx context.Context, fields []row.Field) *Cursor {
	c := &Cursor{ctx: ctx, reader: r, position: -1}
	c.assemblers = c.projectFields(fields, r.footer.Schema.Root(), levels{}, 0)
	return c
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

// Close ends the cursor early, so that its buffers are reused rather than collected. It is optional.
func (c *Cursor) Close() {
	for _, l := range c.leaves {
		l.pages.release()
	}
	c.leaves, c.done = nil, true
}

func (c *Cursor) fail(column string, err error) {
	if c.err == nil {
		c.err = fmt.Errorf("read Parquet column %s: %w", column, err)
	}
}

func (c *Cursor) startGroup() {
	if c.done = c.nextGroup == len(c.reader.footer.RowGroups); c.done {
		return
	}
	group := c.reader.footer.RowGroup(c.nextGroup)
	c.nextGroup++
	c.groupEnd += group.NumRows()
	for _, l := range c.leaves {
		chunk, err := group.ColumnChunk(l.index)
		if err == nil {
			err = l.startChunk(c.reader.source, chunk, min(maxWindowBytes, max(minWindowBytes, windowsBytes/len(c.leaves))))
		}
		if err != nil {
			c.fail(l.path, err)
		}
	}
}
