package replay

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/data/batch"
	"github.com/taplake/taplake/pipeline/data/record"
	"github.com/taplake/taplake/pipeline/data/row"
	"github.com/taplake/taplake/sinks/iceberg"
	"github.com/taplake/taplake/sinks/iceberg/scan"
	"github.com/taplake/taplake/sinks/objects"
	"github.com/taplake/taplake/sinks/tables"
)

// message is a row of the raw table. Its byte slices last until its stream moves on.
type message struct {
	record.Message
	place record.Place
	// generation merged it, under the version plan. That is 0 in rows from before raw kept it.
	generation, plan int64
	unmatched        unmatched
}

// rawFields is the columns that decode reads.
var rawFields = slices.DeleteFunc(slices.Clone(tables.RawFields), func(f row.Field) bool {
	return f.Name == "merge_key" || f.Name == "target"
})

func (m *message) decode(data []byte) {
	column := 0
	next := func() (value []byte) {
		value, data = row.Cut(data, &rawFields[column])
		column++
		return value
	}
	long := func() int64 { return row.LongOf(next()) }
	p := &m.place
	if topic := row.BytesOf(next()); string(topic) != p.Topic {
		p.Topic = string(topic)
	}
	p.Partition, p.Offset = int(long()), long()
	m.Partition, m.Offset, m.Timestamp = p.Partition, p.Offset, -1
	if micros := next(); !row.IsNull(micros) {
		m.Timestamp = row.LongOf(micros) / 1000
	}
	m.Key = row.BytesOf(next())
	m.decodeHeaders(next())
	m.Value = row.BytesOf(next())
	p.GivenLoad, p.Arrival, p.LoadedAt, p.Incarnation = long(), long(), long(), long()
	m.generation, m.plan, p.AbsentBefore = long(), long(), long()
	field := &rawFields[column]
	m.unmatched.decode(next(), field)
}

func (m *message) decodeHeaders(list []byte) {
	text := row.Field{Kind: row.Binary}
	count, elements := row.ElementsOf(list)
	m.Headers = slices.Grow(m.Headers[:0], count)[:count]
	for i := range m.Headers {
		var key, value []byte
		key, elements = row.Cut(elements[1:], &text) // past the byte that opens the struct
		value, elements = row.Cut(elements, &text)
		if h := &m.Headers[i]; h.Key != string(row.BytesOf(key)) {
			h.Key = string(row.BytesOf(key))
		}
		m.Headers[i].Value = row.BytesOf(value)
	}
}

// rawReader reads one version of the raw table in the order of arrival. Each writer's rows are in that
// order, and keep their serials through compaction, so a serial for each writer says where to go on. That holds
// whatever rows raw has lost, and whoever has rewritten their files since.
type rawReader struct {
	ctx     context.Context
	store   objects.Store
	part    rawPart
	rows    int64     // of the whole table
	streams []*stream // that have a head
}

// stream is one writer's rows.
type stream struct {
	writer     string
	generation int64
	file       string // that the cursor is in
	serialAt   func(position int64) iceberg.Serial
	cursor     *scan.Cursor
	head       message
	serial     int64
	end        int64 // the serial to stop at
}

// foreign reports whether another engine wrote the stream's file.
func (s *stream) foreign() bool { return s.file == s.writer }

// rawPart picks rows of raw. Its zero value picks all.
type rawPart struct {
	// It starts at from. With a limit, it stops there.
	from, limit batch.Cursor
	// It has only those of only, unless that is nil, and none of without.
	only, without iceberg.Rows
}

// originOf is the writer whose rows a file has, and the range of their serials. A file that another engine has written
// stands for itself.
func originOf(f scan.File) (writer string, first iceberg.Serial, span int64) {
	name, _ := iceberg.ParseFileName(f.Location)
	if first, span, ours := name.Serials(); ours {
		return name.Origin(), first, span
	}
	return f.Location, 0, f.Rows
}

// serialsOf gives the serial at each position of a file, in ascending order.
func serialsOf(ctx context.Context, store objects.Store, f scan.File) (func(position int64) iceberg.Serial, error) {
	if writer, _, _ := originOf(f); writer == f.Location {
		return func(position int64) iceberg.Serial { return iceberg.Serial(position) }, nil
	}
	return iceberg.SerialsOf(ctx, store, f)
}

func openRaw(ctx context.Context, store objects.Store, metadata string, part rawPart) (*rawReader, error) {
	table, err := scan.Load(ctx, store, metadata)
	if err != nil {
		return nil, err
	}
	files, err := table.Plan(ctx)
	if err != nil {
		return nil, err
	}
	r, firsts, byWriter := &rawReader{ctx: ctx, store: store, part: part, rows: liveRows(files)}, map[string]int64{}, map[string][]scan.File{}
	for _, f := range files {
		writer, first, span := originOf(f)
		if int64(first)+span > part.from[writer] && (part.only == nil || part.only.Meets(writer, first, span)) {
			byWriter[writer], firsts[f.Location] = append(byWriter[writer], f), int64(first)
		}
	}
	for writer, files := range byWriter {
		slices.SortFunc(files, func(a, b scan.File) int { return cmp.Compare(firsts[a.Location], firsts[b.Location]) })
		s := &stream{writer: writer, generation: control.GenerationOf(writer), end: math.MaxInt64}
		if s.cursor = scan.Read(ctx, store, files, rawFields); part.limit != nil {
			s.end = part.limit[writer]
		}
		r.streams = append(r.streams, s)
		if err := r.advance(s, part.from[writer]); err != nil {
			r.close()
			return nil, err
		}
	}
	return r, nil
}

// first is the stream whose head arrived first, or nil at the end.
func (r *rawReader) first() *stream {
	if len(r.streams) == 0 {
		return nil
	}
	return slices.MinFunc(r.streams, func(x, y *stream) int {
		a, b := &x.head.place, &y.head.place
		return cmp.Or(cmp.Compare(a.Arrival, b.Arrival), cmp.Compare(a.Partition, b.Partition), cmp.Compare(a.Offset, b.Offset))
	})
}

// advance moves a stream to its next row whose serial is from or more, or drops it.
func (r *rawReader) advance(s *stream, from int64) error {
	for s.cursor.Next() {
		if err := r.enter(s); err != nil {
			return err
		}
		if s.serial = int64(s.serialAt(s.cursor.Position())); s.serial >= s.end {
			break
		} else if serial := iceberg.Serial(s.serial); s.serial >= from && (r.part.only == nil || r.part.only.Has(s.writer, serial)) && !r.part.without.Has(s.writer, serial) {
			s.head.decode(s.cursor.Row())
			s.head.generation = cmp.Or(s.head.generation, s.generation)
			return nil
		}
	}
	r.streams = slices.DeleteFunc(r.streams, func(other *stream) bool { return other == s })
	defer s.cursor.Close()
	return s.cursor.Err()
}

// enter finds the serials of the file that a stream's cursor is in.
func (r *rawReader) enter(s *stream) (err error) {
	if f := s.cursor.File(); f.Location != s.file {
		s.file = f.Location
		s.serialAt, err = serialsOf(r.ctx, r.store, f)
	}
	return err
}

// liveRows counts the rows of some files that none of their delete files names.
func liveRows(files []scan.File) (rows int64) {
	counted := map[string]bool{}
	for _, f := range files {
		rows += f.Rows
		for _, deletes := range f.Deletes {
			if !counted[deletes.Location] {
				counted[deletes.Location], rows = true, rows-deletes.Rows
			}
		}
	}
	return rows
}

func (r *rawReader) close() {
	for _, s := range r.streams {
		s.cursor.Close()
	}
}
