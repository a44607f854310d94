package rebuild

import (
	"cmp"
	"context"
	"slices"

	"github.com/taplake/taplake/pipeline/record"
	"github.com/taplake/taplake/pipeline/row"
	"github.com/taplake/taplake/sinks/iceberg"
	"github.com/taplake/taplake/sinks/iceberg/scan"
	"github.com/taplake/taplake/sinks/objects"
	"github.com/taplake/taplake/stages/merge/shard"
)

// message is a row of the raw table. Its byte slices last until its stream moves on.
type message struct {
	record.Message
	topic                                string
	partition                            int
	load, arrival, loadedAt, incarnation int64
	target                               *shard.Source
}

// rawFields is the columns that decode reads.
var rawFields = slices.DeleteFunc(slices.Clone(shard.RawFields), func(f row.Field) bool {
	return f.Name == "timestamp" || f.Name == "merge_key"
})

func (m *message) decode(data []byte) {
	column := 0
	next := func() (value []byte) {
		value, data = row.Cut(data, &rawFields[column])
		column++
		return value
	}
	if topic := row.BytesOf(next()); string(topic) != m.topic {
		m.topic = string(topic)
	}
	m.partition, m.Offset, m.Key = int(row.LongOf(next())), row.LongOf(next()), row.BytesOf(next())
	m.decodeHeaders(next())
	m.Value = row.BytesOf(next())
	m.load, m.arrival, m.target = row.LongOf(next()), row.LongOf(next()), decodeTarget(next())
	m.loadedAt, m.incarnation = row.LongOf(next()), row.LongOf(next())
}

func decodeTarget(value []byte) *shard.Source {
	if row.IsNull(value) {
		return nil
	}
	parts := row.DecodeValue(value, &rawFields[row.Index(rawFields, "target")]).([]any)
	return &shard.Source{Incarnation: parts[0].(int64), Partition: int(parts[1].(int64)), Offset: parts[2].(int64)}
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

// rawReader reads the raw table in the order of arrival, and goes on where it stopped when the table has
// grown. Each writer's rows are in that order, and keep their serials through compaction, so all that
// it remembers is a serial for each writer.
type rawReader struct {
	store objects.Store
	next  map[string]iceberg.Serial
}

// stream is one writer's rows.
type stream struct {
	writer string
	files  []scan.File
	firsts map[string]iceberg.Serial // of each file
	cursor *scan.Cursor
	head   message
	serial iceberg.Serial
}

// read calls take with each message that it has not yet taken, until take returns false. It first tells
// size how many rows the table has.
func (r *rawReader) read(ctx context.Context, metadata string, size func(int64), take func(*message) (bool, error)) error {
	all, total, err := r.open(ctx, metadata)
	if err != nil {
		return err
	}
	size(total)
	var live []*stream
	for _, s := range all {
		s.cursor = scan.Read(ctx, r.store, s.files, rawFields)
		defer s.cursor.Close()
		if s.advance(r.next[s.writer]) {
			live = append(live, s)
		} else if err := s.cursor.Err(); err != nil {
			return err
		}
	}
	for len(live) > 0 {
		first := slices.MinFunc(live, byArrival)
		if taken, err := take(&first.head); !taken || err != nil {
			return err
		}
		if r.next[first.writer] = first.serial + 1; first.advance(0) {
			continue
		}
		if err := first.cursor.Err(); err != nil {
			return err
		}
		live = slices.DeleteFunc(live, func(s *stream) bool { return s == first })
	}
	return nil
}

func byArrival(a, b *stream) int {
	return cmp.Or(cmp.Compare(a.head.arrival, b.head.arrival), cmp.Compare(a.head.partition, b.head.partition), cmp.Compare(a.head.Offset, b.head.Offset))
}

// open sorts the files with rows that are yet to be read into streams.
func (r *rawReader) open(ctx context.Context, metadata string) (streams map[string]*stream, rows int64, err error) {
	table, err := scan.Load(ctx, r.store, metadata)
	if err != nil {
		return nil, 0, err
	}
	files, err := table.Plan(ctx)
	streams = map[string]*stream{}
	for _, f := range files {
		rows += f.Rows
		name, _ := iceberg.ParseFileName(f.Location)
		first, span, ours := name.Serials()
		if !ours { // another engine rewrote it
			name.Writer, first, span = f.Location, 0, f.Rows
		}
		if first+iceberg.Serial(span) <= r.next[name.Writer] {
			continue
		}
		if streams[name.Writer] == nil {
			streams[name.Writer] = &stream{writer: name.Writer, firsts: map[string]iceberg.Serial{}}
		}
		s := streams[name.Writer]
		s.files, s.firsts[f.Location] = append(s.files, f), first
	}
	for _, s := range streams {
		slices.SortFunc(s.files, func(a, b scan.File) int { return cmp.Compare(s.firsts[a.Location], s.firsts[b.Location]) })
	}
	return streams, rows, err
}

// advance moves to the next row whose serial is from or more.
func (s *stream) advance(from iceberg.Serial) bool {
	for s.cursor.Next() {
		if s.serial = s.firsts[s.cursor.File().Location] + iceberg.Serial(s.cursor.Position()); s.serial >= from {
			s.head.decode(s.cursor.Row())
			return true
		}
	}
	return false
}
