package parquet

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"math/bits"
	"slices"

	pq "github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/schema"

	"github.com/taplake/taplake/pipeline/data/compress"
	"github.com/taplake/taplake/pipeline/data/row"
)

// copyWindowBytes is how much of a file Without reads at a time.
const copyWindowBytes = 4 << 20

// Without is a copy of a file that a Writer wrote, less the rows at some positions, which are in ascending order.
// Nothing of those rows is left in it, be it in a dictionary or as a bound. The PLAIN pages that have none of them are not
// compressed again, so this costs a fraction of reading and writing the rows.
func (r *Reader) Without(ctx context.Context, gone []uint32, meta map[string]string) (_ *File, err error) {
	defer func() {
		if cause := recover(); cause != nil { // the pages' own sizes are trusted
			err = fmt.Errorf("copy a Parquet file: it is damaged: %v", cause)
		}
	}()
	w := NewWriter(r.fieldsOf(r.footer.Schema.Root(), new(int)), Options{})
	pages := bufio.NewReaderSize(nil, int(min(r.source.Size(), copyWindowBytes)))
	var first int64
	for _, group := range r.footer.RowGroups {
		count, _ := slices.BinarySearch(gone, uint32(first+group.NumRows))
		w.groupRows = group.NumRows - int64(count)
		for i := 0; i < len(w.columns) && w.groupRows > 0; i++ {
			stored := group.Columns[i].MetaData
			start := stored.DataPageOffset
			if stored.GetDictionaryPageOffset() > 0 {
				start = stored.GetDictionaryPageOffset()
			}
			s := sieve{from: io.NewSectionReader(r.source, start, stored.TotalCompressedSize), to: w.columns[i], gone: gone[:count], row: first, nulls: stored.Statistics.GetNullCount()}
			if s.to.field.Kind == row.String && stored.Statistics.IsSetMaxValue() {
				s.text = &textBounds{lower: stored.Statistics.MinValue, upper: stored.Statistics.MaxValue, decoded: summary{kind: row.String}}
			}
			if err := s.copyChunk(ctx, pages, first+group.NumRows); err != nil {
				return nil, fmt.Errorf("copy Parquet column %s: %w", r.footer.Schema.Column(i).Path(), err)
			}
		}
		w.rows += w.groupRows
		w.EndRowGroup()
		first, gone = first+group.NumRows, gone[count:]
	}
	return w.Close(meta)
}

// fieldsOf undoes fileSchema. next is the number of the group's first column.
func (r *Reader) fieldsOf(group *schema.GroupNode, next *int) []row.Field {
	fields := make([]row.Field, group.NumFields())
	for i := range fields {
		fields[i] = r.fieldOf(group.Field(i), next)
	}
	return fields
}

func (r *Reader) fieldOf(node schema.Node, next *int) row.Field {
	f := row.Field{ID: int(node.FieldID()), Name: node.Name(), Required: node.RepetitionType() == pq.Repetitions.Required}
	switch primitive, ok := node.(*schema.PrimitiveNode); {
	case ok:
		for _, kind := range []row.Kind{row.Binary, row.String, row.Long, row.Timestamp, row.Double, row.Boolean, row.Date, row.Decimal} {
			// A type that says nothing more than the physical one reads back in several ways, so the plain kinds come first.
			if physicalType(kind) == primitive.PhysicalType() && (f.Kind == 0 || logicalType(kind).Equals(primitive.LogicalType())) {
				f.Kind = kind
			}
		}
		if f.Kind == row.String && !r.bounded(*next) {
			f.Kind = row.JSON
		}
		*next++
	case listElement(node) != nil:
		f.Kind, f.Elem = row.List, new(r.fieldOf(listElement(node), next))
	default:
		f.Kind, f.Fields = row.Struct, r.fieldsOf(node.(*schema.GroupNode), next)
	}
	return f
}

// bounded reports whether any chunk of a column has bounds. That is all that tells a string from JSON.
func (r *Reader) bounded(column int) bool {
	for _, group := range r.footer.RowGroups {
		if group.Columns[column].MetaData.Statistics.IsSetMaxValue() {
			return true
		}
	}
	return false
}

// sieve copies one chunk into a column, less some rows.
type sieve struct {
	from  *io.SectionReader
	to    *column
	gone  []uint32 // the positions that are still to come
	row   int64    // the position at which the next page begins
	nulls int64    // of the chunk, less those that have gone

	// The pages of indexes come first in a chunk, and wait until it is known which entries they still use.
	dictionary []byte
	waiting    []indexPage

	plain  []byte
	levels pageLevels
	text   *textBounds // nil unless the chunk is of strings
}

// textBounds saves decompressing a chunk of strings only to find its bounds, since they seldom go with a row.
type textBounds struct {
	// lower and upper are those of the chunk as it was, and decoded has all the values outside the pages that were passed on unread.
	lower, upper []byte
	decoded      summary
	unread       []storedPage
}

// storedPage is a page whose bytes after the header begin at an offset in their chunk.
type storedPage struct {
	pageHeader
	offset int64
}

// keepBounds gives the copy the bounds that it had if rows that stay have both, and else reads the rest of it for new ones.
func (s *sieve) keepBounds() error {
	t, kept := s.text, &s.to.chunk.summary
	hadLower, hadUpper := t.decoded.bounds()
	lower, upper := kept.bounds()
	stays := func(stored, had, has []byte) bool {
		return t.decoded.least == nil || had != nil && !bytes.Equal(had, stored) || has != nil && bytes.Equal(has, stored)
	}
	// A bound that grew as its last character was raised would be cut again, and a later copy could not tell whose it is.
	if len(t.unread) > 0 && len(t.upper) <= boundBytes && stays(t.lower, hadLower, lower) && stays(t.upper, hadUpper, upper) {
		kept.widen(append([]byte{}, t.lower...), append([]byte{}, t.upper...))
		return nil
	}
	for _, page := range t.unread {
		stored := make([]byte, page.storedBytes)
		if _, err := s.from.ReadAt(stored, page.offset); err != nil {
			return err
		}
		values, err := s.decode(page.pageHeader, stored)
		if err != nil {
			return err
		}
		kept.observe(values)
	}
	return nil
}

// pageLevels has no reps in a column that is not in a list.
type pageLevels struct{ defs, reps []uint8 }

type indexPage struct {
	pageLevels
	indexes []uint16
}

func (s *sieve) copyChunk(ctx context.Context, pages *bufio.Reader, end int64) error {
	s.to.indexing = false
	pages.Reset(s.from)
	for s.row < end {
		header, err := readPageHeader(pages)
		read, _ := s.from.Seek(0, io.SeekCurrent) // which cannot fail
		page := storedPage{header, read - int64(pages.Buffered())}
		var stored []byte
		if err == nil {
			stored, err = take(pages, header.storedBytes)
		}
		if err == nil {
			err = s.copyPage(page, stored)
		}
		if err == nil {
			err = ctx.Err()
		}
		if err != nil {
			return err
		}
	}
	s.writeIndexPages()
	if s.to.chunk.summary.nulls = s.nulls; s.text == nil {
		return nil
	}
	return s.keepBounds()
}

// take reads some bytes, which are valid until the next read. It copies them only if they do not fit the buffer.
func take(r *bufio.Reader, size int) (b []byte, err error) {
	if size > r.Size() {
		b = make([]byte, size)
		_, err = io.ReadFull(r, b)
	} else if b, err = r.Peek(size); err == nil {
		_, err = r.Discard(size)
	}
	return b, err
}

func (s *sieve) copyPage(page storedPage, stored []byte) (err error) {
	c, header := s.to, page.pageHeader
	if header.kind == dictionaryPage {
		if s.dictionary, err = compress.Unzstd(make([]byte, 0, header.plainBytes), stored); err == nil && s.text != nil {
			s.text.decoded.observe(s.dictionary)
		}
		return err
	}
	if header.encoding == encodingPlain {
		s.writeIndexPages()
	}
	header.rows = header.values
	if unbounded := c.field.Kind == row.Binary || c.field.Kind == row.JSON; (unbounded || s.text != nil) && c.max.rep == 0 && header.encoding == encodingPlain && s.spares(header.rows) {
		if s.keepPage(header, stored); s.text != nil {
			s.text.unread = append(s.text.unread, page)
		}
		return nil
	}
	values, err := s.decode(header, stored)
	if err != nil {
		return err
	}
	if c.max.rep > 0 {
		header.rows = bytes.Count(s.levels.reps, []byte{0})
	}
	present := bytes.Count(s.levels.defs, []byte{c.max.def})
	if header.encoding == encodingDictionary {
		indexes := sift(s, header.rows, readHybrid[uint16](nil, values[1:], int(values[0]), present), func([]uint16) int { return 1 })
		s.waiting, s.levels = append(s.waiting, indexPage{s.levels, indexes}), pageLevels{}
		return nil
	}
	if c.field.Kind == row.Boolean {
		values = readPacked[uint8](nil, values, 1, present)
	} else if s.text != nil {
		s.text.decoded.observe(values)
	}
	if s.spares(header.rows) {
		c.chunk.summary.observe(values)
		s.keepPage(header, stored)
		return nil
	}
	width := plainWidth(c.field.Kind)
	values = sift(s, header.rows, values, func(rest []byte) int { return valueSize(rest, width) })
	copy(c.extend(len(values)), values)
	s.giveLevels(s.levels)
	c.closePage()
	return nil
}

// spares reports whether so many rows from here on all stay.
func (s *sieve) spares(rows int) bool {
	return len(s.gone) == 0 || int64(s.gone[0]) >= s.row+int64(rows)
}

func (s *sieve) keepPage(header pageHeader, stored []byte) {
	c := s.to
	c.collect()
	c.addHeader(&c.pages, header)
	c.pages.add(stored)
	c.chunk.NumValues += int64(header.values)
	c.chunk.plainPages++
	s.row += int64(header.rows)
}

// decode reads a page's levels into s.levels, and returns its encoded values.
func (s *sieve) decode(header pageHeader, stored []byte) (values []byte, err error) {
	if s.plain, err = compress.Unzstd(slices.Grow(s.plain[:0], header.plainBytes), stored[header.defBytes:]); err != nil {
		return nil, err
	}
	values = s.plain
	read := func(to []uint8, highest uint8) []uint8 {
		if highest == 0 {
			return append(to[:0], make([]uint8, header.values)...)
		}
		encoded := stored[:header.defBytes]
		if header.kind == dataPageV1 {
			end := 4 + binary.LittleEndian.Uint32(values)
			encoded, values = values[4:end], values[end:]
		}
		return readHybrid(to[:0], encoded, bits.Len8(highest), header.values)
	}
	if s.to.max.rep > 0 {
		s.levels.reps = read(s.levels.reps, s.to.max.rep)
	}
	s.levels.defs = read(s.levels.defs, s.to.max.def)
	return values, nil
}

// sift takes the rows that go out of s.levels and of a page's values, in place. size measures the first of some values.
func sift[T any](s *sieve, rows int, values []T, size func([]T) int) (kept []T) {
	if s.spares(rows) {
		s.row += int64(rows)
		return values
	}
	defs, reps, entries, goes := s.levels.defs, s.levels.reps, 0, false
	kept = values[:0]
	for i, def := range defs {
		if reps == nil || reps[i] == 0 {
			if goes = !s.spares(1); goes {
				s.gone = s.gone[1:]
			}
			s.row++
		}
		var value []T
		if def == s.to.max.def {
			n := size(values)
			value, values = values[:n], values[n:]
		} else if goes {
			s.nulls--
		}
		if goes {
			continue
		}
		if kept, defs[entries] = append(kept, value...), def; reps != nil {
			reps[entries] = reps[i]
		}
		entries++
	}
	s.levels = pageLevels{defs[:entries], reps[:min(entries, len(reps))]}
	return kept
}

func (s *sieve) giveLevels(l pageLevels) {
	s.to.defs, s.to.reps = append(grow(s.to.defs, len(l.defs)), l.defs...), append(s.to.reps, l.reps...)
}

// writeIndexPages writes the pages that wait, under a dictionary of the entries that they use.
func (s *sieve) writeIndexPages() {
	if len(s.waiting) == 0 {
		return
	}
	c, d := s.to, &s.to.dictionary
	var used [dictionaryEntries]bool
	for _, page := range s.waiting {
		for _, index := range page.indexes {
			used[index] = true
		}
	}
	var renumbered []uint16
	for rest := s.dictionary; len(rest) > 0; {
		entry := rest[:valueSize(rest, d.width)]
		if renumbered = append(renumbered, uint16(d.entries)); used[len(renumbered)-1] {
			d.plain, d.entries = append(grow(d.plain, len(entry)), entry...), d.entries+1
		}
		rest = rest[len(entry):]
	}
	c.chunk.summary.observe(d.plain)
	for _, page := range s.waiting {
		if s.giveLevels(page.pageLevels); d.entries == 0 { // only nulls are left, and readers disagree about an empty dictionary
			c.closePage()
			continue
		}
		for i, index := range page.indexes {
			page.indexes[i] = renumbered[index]
		}
		c.indexes, c.indexed = page.indexes, len(c.defs)
		c.closeIndexPage()
	}
	s.waiting = nil
}
