package erasure

import (
	"context"
	"encoding/binary"
	"maps"
	"reflect"
	"slices"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/data/batch"
	"github.com/taplake/taplake/pipeline/data/checker"
	"github.com/taplake/taplake/pipeline/data/decode"
	"github.com/taplake/taplake/pipeline/data/record"
	"github.com/taplake/taplake/pipeline/data/row"
	"github.com/taplake/taplake/pipeline/runtime/writers"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
	"github.com/taplake/taplake/sinks/keyindex"
	"github.com/taplake/taplake/sinks/tables"
)

// Place names a message in raw and in quarantine alike. The time tells apart those of a topic that began anew.
type Place struct{ Partition, Offset, LoadedAt int64 }

// encodePlaces is the value of control.ErasedKeys.Places: the place in the order of arrival from which raw may have
// messages that were not looked at, the digests of the earlier keys that history has, and the messages that were found.
func (f *Findings) encodePlaces(key secret) []byte {
	b := binary.AppendVarint(binary.AppendVarint(nil, f.unseenFrom), int64(len(f.former)))
	for column, hashes := range f.former {
		digests := key.seal(slices.Collect(maps.Keys(hashes)))
		b = append(binary.AppendVarint(binary.AppendVarint(b, int64(column)), int64(len(digests))), digests...)
	}
	for p := range f.places {
		b = binary.AppendVarint(binary.AppendVarint(binary.AppendVarint(b, p.Partition), p.Offset), p.LoadedAt)
	}
	return b
}

// addPending takes up what encodePlaces has of the erasure with some number.
func (l *List) addPending(number int64, b []byte, key secret) {
	next := func() int64 {
		n, width := binary.Varint(b)
		b = b[max(width, min(len(b), 1)):]
		return n
	}
	l.Pending, l.UnseenFrom = append(l.Pending, number), min(l.UnseenFrom, next())
	for range next() {
		column, size := int(next()), next()
		if l.Former[column] == nil {
			l.Former[column] = map[keyindex.Digest]bool{}
		}
		for _, hash := range key.open(b[:size]) {
			l.Former[column][hash] = true
		}
		b = b[size:]
	}
	for len(b) > 0 {
		l.found[Place{next(), next(), next()}] = number
	}
}

// RawFields is the named columns of raw.
func RawFields(names ...string) []row.Field {
	return (&tables.Table{Fields: tables.RawFields}).Pick(names...)
}

// SentFields is the columns of raw that hold a message as it was sent.
var SentFields = RawFields("topic", "partition", "offset", "timestamp", "key", "headers", "value", "incarnation")

// opener readies a tap's stored messages for a checker.KeyReader. It is for one goroutine.
type opener struct {
	tap     control.Tap
	formats decode.Formats
	schemas writers.Past
}

func newOpener(db *control.DB, tap control.Tap, plan *tableplan.Tap) *opener {
	return &opener{tap, decode.FormatsOf(plan), writers.Past{DB: db, Target: tap}}
}

// openRow opens a row of SentFields.
func (o *opener) openRow(ctx context.Context, data []byte) (checker.Sent, error) {
	at := func(i int) []byte { return row.At(data, SentFields, i) }
	m := &record.Message{
		Partition: int(row.LongOf(at(1))), Offset: row.LongOf(at(2)), Timestamp: -1,
		Key: row.BytesOf(at(4)), Headers: headersOf(at(5)), Value: row.BytesOf(at(6)),
	}
	if !row.IsNull(at(3)) {
		m.Timestamp = row.LongOf(at(3)) / 1000
	}
	return o.open(ctx, m, row.LongOf(at(7)), string(row.BytesOf(at(0))) != o.tap.OwnTopic())
}

// openRecord opens a record of a live batch.
func (o *opener) openRecord(ctx context.Context, b *batch.Batch, r *batch.Record) (checker.Sent, error) {
	value, err := b.Value(r)
	if err != nil {
		return checker.Sent{}, err
	}
	m := &record.Message{
		Partition: b.Partition, Offset: r.Offset, Timestamp: r.Timestamp, Key: row.BytesOf(r.MessageKey), Headers: headersOf(r.Headers), Value: value,
	}
	return o.open(ctx, m, b.Incarnation, o.tap.Attached)
}

func (o *opener) open(ctx context.Context, m *record.Message, incarnation int64, attached bool) (checker.Sent, error) {
	w, err := o.schemas.Known(ctx, m, record.Source{Incarnation: incarnation, Partition: m.Partition, Offset: m.Offset}, o.formats)
	return checker.Sent{Message: m, Writers: w, Attached: attached}, err
}

func headersOf(list []byte) []record.Header {
	count, elements := row.ElementsOf(list)
	headers, element := make([]record.Header, count), batch.HeadersField.Elem
	for i := range headers {
		var pair []byte
		pair, elements = row.Cut(elements, element)
		name, value := row.Cut(pair[1:], &element.Fields[0]) // past the byte that opens the struct
		headers[i] = record.Header{Key: string(row.BytesOf(name)), Value: row.BytesOf(value)}
	}
	return headers
}

// asToday is an earlier plan with the names that its fields have now.
func asToday(earlier, today *tableplan.Tap) *tableplan.Tap {
	plan := *earlier.As(today)
	plan.Renames = today.Renames
	return &plan
}

// sameKey reports whether two plans give each message the same key, whichever of them has renamed a field.
func sameKey(a, b *tableplan.Tap) bool {
	describe := func(plan *tableplan.Tap) []any {
		column := plan.Main().Column(plan.Main().MergeKey[0])
		parts := []any{column.Path, column.Kind, column.TemporalFormat}
		if key := plan.SyntheticKey; key != nil {
			parts = append(parts, key.Output, key.All, key.Separator)
		}
		for _, path := range plan.KeyPaths() {
			parts = append(parts, path, plan.MessageSource(path))
		}
		return parts
	}
	return reflect.DeepEqual(describe(a.As(b)), describe(b)) || reflect.DeepEqual(describe(a), describe(b.As(a)))
}
