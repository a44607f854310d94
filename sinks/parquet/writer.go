// Package parquet writes and reads the Parquet files of Iceberg tables, as rows of package row.
//
// It encodes pages itself, because going through Arrow arrays costs several times as much. A row is
// shredded straight into PLAIN values and levels. Everything else (dictionaries, bounds and
// compression) happens a column at a time, in tight loops over values that are still in the cache.
// The schema and the footer are arrow-go's, and so are the column readers that rows are assembled from.
package parquet

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/apache/arrow-go/v18/parquet/metadata"

	"github.com/taplake/taplake/pipeline/data/compress"
	"github.com/taplake/taplake/pipeline/data/row"
)

const (
	magic = "PAR1"
	// settleBytes is how much is appended between two looks at the columns for full pages.
	settleBytes = 48 << 10
	// A page's PLAIN values are cut at an equal share of openPagesBytes, within these bounds.
	openPagesBytes = 12 << 20
	minPageBytes   = 24 << 10
	maxPageBytes   = 480 << 10
)

// Options tune a Writer.
type Options struct {
	// FullBounds keeps string bounds whole, as a position delete file needs for its paths.
	FullBounds bool
	// Lessons, if set, are read now and brought up to date by Close.
	Lessons *Lessons
}

// Lessons is what earlier files showed of how each column compresses. Without them, a file spends its first pages
// on finding that out, and a small one has no others.
type Lessons struct{ columns []compress.Series }

// File is a finished file, in memory.
type File struct {
	Parts        [][]byte // its bytes, in order
	Size         int64
	Rows         int64
	Columns      []ColumnStats // one for each primitive field, at any depth
	SplitOffsets []int64       // where each row group starts
}

// Release gives Parts back for reuse. The other fields stay valid.
func (f *File) Release() {
	for _, part := range f.Parts {
		putBuffer(part)
	}
	f.Parts = nil
}

// Writer builds one file in memory, on one goroutine. It copies what it is given. A mistake in what
// it is given is reported by Close. A Writer that is not wanted any more can just be dropped.
type Writer struct {
	fields    []row.Field
	lessons   *Lessons
	shredders []shredder
	columns   []*column
	body      rope // the row groups that have ended
	groups    []rowGroup
	rows      int64
	groupRows int64
	settled   int64 // the columns' size at the last look
	unsettled int   // the bytes appended since
	err       error
}

// rowGroup is what the footer says of a row group.
type rowGroup struct {
	rows, offset int64
	chunks       []chunk
}

// chunk is what the footer says of one column of a row group.
type chunk struct {
	metadata.ChunkMetaInfo
	plainPages, indexPages int32
	summary                summary
	rows                   int64 // in its pages so far
	starts                 []pageStart
}

// NewWriter starts a file with the given columns.
func NewWriter(fields []row.Field, options Options) *Writer {
	w := &Writer{fields: fields, lessons: cmp.Or(options.Lessons, new(Lessons)), shredders: make([]shredder, len(fields))}
	for i := range fields {
		w.shredders[i] = w.newShredder(&fields[i], levels{})
	}
	for i, c := range w.columns {
		if len(w.lessons.columns) == len(w.columns) {
			c.series = w.lessons.columns[i]
		}
		c.pageBytes = min(maxPageBytes, max(minPageBytes, openPagesBytes/len(w.columns)))
		c.fullBounds = options.FullBounds
		c.series.JSON = c.field.Kind == row.JSON || c.field.Kind == row.Binary // as raw values usually are
		c.startChunk()
	}
	return w
}

// Append adds one row, given in pieces that each end at the end of a column.
func (w *Writer) Append(parts ...[]byte) { w.AppendWithout(-1, parts...) }

// AppendWithout adds a row that lacks one column, whose value comes by AppendPage. The page may
// come before or after its rows, but all of both must be there before the next Append or EndRowGroup.
func (w *Writer) AppendWithout(column int, parts ...[]byte) {
	next := 0
	for _, part := range parts {
		w.unsettled += len(part)
		if next = w.shredRow(part, next, column); next > len(w.shredders) {
			w.fail(errors.New("a row has more values than the file has columns"))
			return
		}
	}
	if next == column {
		next++
	}
	if next != len(w.shredders) {
		w.fail(fmt.Errorf("a row has %d of %d columns", next, len(w.shredders)))
	}
	w.rows++
	w.groupRows++
	if w.unsettled >= settleBytes {
		w.settle()
	}
}

// Page is a run of values of a Binary column that were compressed elsewhere.
type Page struct {
	Count      int    // rows, with nulls
	Nulls      []bool // for each row; nil if none is null
	PlainBytes int    // the size of Zstd once decompressed
	Zstd       []byte // of each value that is not null: its length in 4 bytes, little-endian, and its bytes
}

// AppendPage adds values of a top-level Binary column without decompressing them.
func (w *Writer) AppendPage(column int, page Page) {
	switch {
	case w.fields[column].Kind != row.Binary:
		w.fail(fmt.Errorf("column %s is not binary, so it takes no compressed page", w.fields[column].Name))
	case page.Nulls != nil && len(page.Nulls) != page.Count:
		w.fail(fmt.Errorf("a page of %d values has %d null flags", page.Count, len(page.Nulls)))
	default:
		w.shredders[column].column.carry(page)
		w.unsettled += len(page.Zstd)
	}
}

// Rows is the number of rows so far, which is also the position of the next one.
func (w *Writer) Rows() int64 { return w.rows }

// Size is about how many bytes the writer holds. The file will be no larger, but for its footer.
func (w *Writer) Size() int64 { return w.body.size + w.settled + int64(w.unsettled) }

func (w *Writer) fail(err error) {
	if w.err == nil {
		w.err = err
	}
}

// settle runs between rows, so that no row is split over two pages.
func (w *Writer) settle() {
	w.tellNulls()
	w.settled, w.unsettled = 0, 0
	for _, c := range w.columns {
		c.settle()
		w.settled += c.size()
	}
}

func (w *Writer) tellNulls() {
	for i := range w.shredders {
		w.shredders[i].tellNulls()
	}
}

// EndRowGroup ends the row group, unless it is empty, and frees all but its compressed bytes.
func (w *Writer) EndRowGroup() {
	if w.groupRows == 0 {
		return
	}
	w.tellNulls()
	w.startBody()
	group := rowGroup{rows: w.groupRows, offset: w.body.size, chunks: make([]chunk, len(w.columns))}
	for i, c := range w.columns {
		group.chunks[i] = c.endChunk(&w.body)
		if values := group.chunks[i].NumValues; c.max.rep == 0 && values != group.rows {
			w.fail(fmt.Errorf("column %s has %d values for %d rows", c.field.Name, values, group.rows))
		}
	}
	w.groups = append(w.groups, group)
	w.groupRows, w.settled, w.unsettled = 0, 0, 0
}

func (w *Writer) startBody() {
	if w.body.size == 0 {
		w.body.add([]byte(magic))
	}
}

// Close finishes the file, with meta as the footer's keys and values. The writer cannot be used again.
func (w *Writer) Close(meta map[string]string) (*File, error) {
	w.EndRowGroup()
	w.startBody()
	if w.err == nil {
		w.err = w.writeFooter(meta)
	}
	if w.err != nil {
		return nil, fmt.Errorf("write a Parquet file: %w", w.err)
	}
	file := &File{Parts: w.body.blocks, Size: w.body.size, Rows: w.rows, Columns: w.columnStats()}
	for _, group := range w.groups {
		file.SplitOffsets = append(file.SplitOffsets, group.offset)
	}
	w.lessons.columns = w.lessons.columns[:0]
	for _, c := range w.columns {
		w.lessons.columns = append(w.lessons.columns, c.series)
	}
	w.body, w.err = rope{}, errors.New("it is already closed")
	return file, nil
}
