package iceberg

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/RoaringBitmap/roaring/v2"
	ice "github.com/apache/iceberg-go"
	"golang.org/x/sync/errgroup"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/data/row"
	"github.com/taplake/taplake/pipeline/limits"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
	"github.com/taplake/taplake/sinks/parquet"
)

// Table is a session's part of an Iceberg table: the files that its writer owns.
type Table struct {
	session *Session
	name    control.TableName
	head    head
	fields  []row.Field
	// bequeaths picks the writers whose files it has too. See heir.go.
	bequeaths func(writer string) bool

	files     []*dataFile // by origin and serial; one that is open has no path yet
	deletes   map[partitionValue][]*deleteFile
	manifests []*manifest
	headers   map[headerKey][]byte // of manifests
	next      Serial

	open    *parquet.Writer // fills the last of files
	lessons parquet.Lessons
	events  *eventBuffer   // in place of open, in a table that is laid out by event time
	buckets *bucketFiles   // in place of open, in one that is laid out in buckets
	keep    *time.Duration // for a table whose metadata does not say yet

	// What the next commit will publish.
	added     []*dataFile // with new rows
	compacted []*dataFile // with rows that were there before
	dropped   []*dataFile
	fresh     positions // deleted
	removed   positions // those of fresh that nothing replaces, and those of relisted
	relisted  positions
	forgets   bool // its earlier snapshots, as they have purged rows
}

// positions is some rows of some files.
type positions map[*dataFile]*roaring.Bitmap

func (p positions) of(f *dataFile) *roaring.Bitmap {
	if p[f] == nil {
		p[f] = roaring.New()
	}
	return p[f]
}

// Table joins an existing table to the session. Rows are added with the definition's fields.
func (s *Session) Table(ctx context.Context, def Definition) (*Table, error) {
	return s.join(ctx, def, nil)
}

// Tables is Table for each of several, which it reads at once.
func (s *Session) Tables(ctx context.Context, defs ...Definition) ([]*Table, error) {
	const atOnce = 8
	var group errgroup.Group
	group.SetLimit(atOnce)
	all := make([]*Table, len(defs))
	for i, def := range defs {
		group.Go(func() (err error) {
			all[i], err = s.openTable(ctx, def, nil)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	s.tables = append(s.tables, all...)
	return all, nil
}

func (s *Session) join(ctx context.Context, def Definition, bequeaths func(string) bool) (*Table, error) {
	t, err := s.openTable(ctx, def, bequeaths)
	if err == nil {
		s.tables = append(s.tables, t)
	}
	return t, err
}

// openTable changes nothing of the session.
func (s *Session) openTable(ctx context.Context, def Definition, bequeaths func(string) bool) (*Table, error) {
	t := &Table{
		session: s, name: def.Name, fields: def.Fields, deletes: map[partitionValue][]*deleteFile{}, headers: map[headerKey][]byte{},
		fresh: positions{}, removed: positions{}, relisted: positions{}, keep: def.Keep, bequeaths: bequeaths,
	}
	if def.EventTime != "" {
		t.events = &eventBuffer{id: def.Fields[row.Index(def.Fields, def.EventTime)].ID}
	}
	if err := t.load(ctx); err != nil {
		return nil, fmt.Errorf("open table %s: %w", def.Name, err)
	}
	t.openBuckets()
	return t, nil
}

// SetFields changes the fields of the rows that are added from now on.
func (t *Table) SetFields(fields []row.Field) error {
	err := t.flush()
	if t.fields = fields; t.buckets != nil {
		t.buckets.setFields(fields)
	}
	return err
}

// Next is the serial that the next row will get, in a table with no buckets.
func (t *Table) Next() Serial { return t.next }

// Append adds a row, given in pieces that each end at the end of a column. In a table that is laid
// out by event time, rows are sorted before they are numbered, and the result means nothing.
func (t *Table) Append(parts ...[]byte) Serial {
	if t.events != nil {
		t.events.add(t.fields, parts)
		return 0
	}
	if t.buckets != nil {
		return t.appendToBucket(parts)
	}
	t.writer().Append(parts...)
	return t.number()
}

// AppendPage adds one column's values for the rows that AppendWithout adds next. Roll only after those.
func (t *Table) AppendPage(column int, page parquet.Page) { t.writer().AppendPage(column, page) }

// AppendWithout adds a row less the column that AppendPage has given.
func (t *Table) AppendWithout(column int, parts ...[]byte) {
	t.writer().AppendWithout(column, parts...)
	t.number()
}

func (t *Table) writer() *parquet.Writer {
	if t.open == nil {
		t.begin(nullPartition)
	}
	return t.open
}

func (t *Table) begin(partition partitionValue) {
	t.open = parquet.NewWriter(t.fields, parquet.Options{Lessons: &t.lessons})
	t.files = append(t.files, &dataFile{file: file{partition: partition}, first: t.next})
}

func (t *Table) number() Serial {
	t.next++
	return t.next - 1
}

// Replace deletes count rows from first on, which newer rows take the place of.
func (t *Table) Replace(first Serial, count int) {
	for s := first; s < first+Serial(count); s++ {
		f := t.fileOf(s)
		t.markDeleted(f, f.position(s))
	}
}

// Remove deletes a row for good. Unlike a replaced one, it is listed in the commit's Change.
func (t *Table) Remove(s Serial) {
	f := t.fileOf(s)
	position := f.position(s)
	t.markDeleted(f, position)
	t.removed.of(f).Add(position)
}

// Relist has the commit's Change say that a row was removed and added again, though it stays where it is.
func (t *Table) Relist(s Serial) {
	f := t.fileOf(s)
	t.removed.of(f).Add(f.position(s))
	t.relisted.of(f).Add(f.position(s))
}

func (t *Table) markDeleted(f *dataFile, position uint32) {
	f.dead.Add(position)
	t.fresh.of(f).Add(position)
}

func (t *Table) fileOf(s Serial) *dataFile {
	return t.files[t.after(s)-1]
}

func (t *Table) buffered() int64 {
	switch {
	case t.events != nil:
		return t.events.size()
	case t.buckets != nil:
		return t.buckets.size()
	case t.open != nil:
		return t.open.Size()
	}
	return 0
}

// Roll starts to upload the table's open file if it is full. Session.Roll does that for every table.
func (t *Table) Roll() error {
	if t.buckets != nil {
		return t.closeBuckets(true)
	}
	if t.buffered() < limits.FileBytes {
		return nil
	}
	return t.flush()
}

// flush closes the rows that are held in memory into files, and starts to upload them.
func (t *Table) flush() error {
	if t.events != nil {
		return t.flushEvents()
	}
	if t.buckets != nil {
		return t.closeBuckets(false)
	}
	return t.closeFile()
}

func (t *Table) closeFile() error {
	if t.open == nil {
		return nil
	}
	writer := t.open
	t.open = nil
	return t.finish(t.files[len(t.files)-1], writer)
}

// finish names an open file, and starts to upload it.
func (t *Table) finish(f *dataFile, writer *parquet.Writer) error {
	written, err := writer.Close(nil)
	if err != nil {
		return err
	}
	f.span = written.Rows
	t.nameData(f)
	if err := f.describe(t.head.spec, ice.EntryContentData, written); err != nil {
		return err
	}
	t.added = append(t.added, f)
	return t.session.uploads.start(f.path, written)
}

func (t *Table) dataPath(suffix string) string {
	return t.head.metadata.Location() + "/data/" + t.session.newName(suffix)
}

func (t *Table) metadataPath(suffix string) string {
	return t.head.metadata.Location() + "/metadata/" + t.session.newName(suffix)
}

// Scan calls each with the given fields of every row that the writer has in the table, committed or
// not. each may delete rows, but not add any.
func (t *Table) Scan(ctx context.Context, fields []row.Field, each func(Serial, []byte) error) error {
	return t.ScanFrom(ctx, 0, fields, each)
}

// ScanFrom is Scan without the files that end before a serial. Neither shows inherited rows.
func (t *Table) ScanFrom(ctx context.Context, from Serial, fields []row.Field, each func(Serial, []byte) error) error {
	return t.scan(ctx, func(f *dataFile) bool { return f.first+Serial(f.span) > from }, fields, each)
}

// ScanBefore is Scan without the files of the day of a time in Unix microseconds, or of a later one. It is not for a table with buckets.
func (t *Table) ScanBefore(ctx context.Context, before int64, fields []row.Field, each func(Serial, []byte) error) error {
	return t.scan(ctx, func(f *dataFile) bool { return f.partition < partitionValue(row.DayOf(before)) }, fields, each)
}

func (t *Table) scan(ctx context.Context, reads func(*dataFile) bool, fields []row.Field, each func(Serial, []byte) error) error {
	if err := t.flush(); err != nil {
		return err
	}
	if err := t.session.uploads.wait(); err != nil {
		return err
	}
	for _, f := range t.files {
		if f.origin != "" || !reads(f) {
			continue
		}
		serialAt := f.serials()
		err := t.session.lake.EachRow(ctx, f.path, f.size, fields, func(position int64, row []byte) error {
			if f.dead.Contains(uint32(position)) {
				return nil
			}
			return each(serialAt(position), row)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// Change is what a commit did to the rows of one table. Compaction is no part of it.
type Change struct {
	Table control.TableName
	// Added has the new files, each with the rows that the same commit deleted again.
	Added []FileRows
	// Removed has the rows that were deleted with nothing in their place.
	Removed []FileRows
}

// FileRows is some positions in a data file.
type FileRows struct {
	Path      string
	Size      int64
	Positions *roaring.Bitmap
	// Valid says that the file is known to have no reason in tableplan.ValidationColumn, which saves looking for one.
	Valid bool
}

// valid goes by the statistics of a file that is not committed yet. Every reason has a keyword.
func (t *Table) valid(f *dataFile) bool {
	column := row.Index(t.fields, tableplan.ValidationColumn)
	if column < 0 {
		return false
	}
	keyword := t.fields[column].Elem.Fields[1].ID
	values, counted := f.described.ValueCounts()[keyword]
	return counted && values == f.described.NullValueCounts()[keyword]
}

func (t *Table) change() Change {
	change := Change{Table: t.name}
	for _, f := range t.files {
		if rows := t.relisted[f]; rows != nil && !slices.Contains(t.added, f) {
			change.Added = append(change.Added, FileRows{f.path, f.size, roaring.Flip(roaring.AndNot(rows, &f.dead), 0, uint64(f.rows)), false})
		}
	}
	for _, f := range t.added {
		change.Added = append(change.Added, FileRows{f.path, f.size, f.dead.Clone(), t.valid(f)})
	}
	for f, removed := range t.removed {
		change.Removed = append(change.Removed, FileRows{f.path, f.size, removed, false})
	}
	return change
}
