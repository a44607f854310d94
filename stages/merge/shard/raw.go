package shard

import (
	"github.com/taplake/taplake/pipeline/batch"
	"github.com/taplake/taplake/pipeline/row"
	"github.com/taplake/taplake/sinks/parquet"
)

// carriedBytes is the least size of a batch's values that is worth a page of its own. Fewer are
// better compressed together with those of other batches.
const carriedBytes = 32 << 10

// rawKeeper adds a message to the raw table. It is called for each record that the shard takes from a batch.
type rawKeeper func(*batch.Record, *Item) error

// keepRaw readies the raw table for the records of b from an offset on. If those are all of them, their
// values go into the file as check compressed them.
func (s *Shard) keepRaw(b *batch.Batch, from int64) rawKeeper {
	if b.PlainBytes >= carriedBytes && b.Records[0].Offset >= from && len(s.state.Replayed[b.Partition]) == 0 {
		s.raw.AppendPage(rawValueColumn, pageOf(b))
		return func(r *batch.Record, it *Item) error {
			s.raw.AppendWithout(rawValueColumn, s.rawSource(r, it), r.MessageKey, r.Headers, s.rawPlace(it))
			return nil
		}
	}
	return func(r *batch.Record, it *Item) error {
		value, err := b.Value(r)
		if err != nil {
			return err
		}
		s.scratch[2] = appendNullable(s.scratch[2][:0], value)
		s.raw.Append(s.rawSource(r, it), r.MessageKey, r.Headers, s.scratch[2], s.rawPlace(it))
		return nil
	}
}

func pageOf(b *batch.Batch) parquet.Page {
	page := parquet.Page{Count: len(b.Records), PlainBytes: b.PlainBytes, Zstd: b.Values}
	for i := range b.Records {
		if b.Records[i].NullValue {
			if page.Nulls == nil {
				page.Nulls = make([]bool, page.Count)
			}
			page.Nulls[i] = true
		}
	}
	return page
}

// rawSource is the columns of RawFields up to the timestamp.
func (s *Shard) rawSource(r *batch.Record, it *Item) []byte {
	b := it.appendSource(s.scratch[0][:0])
	if r.Timestamp < 0 {
		b = row.AppendNull(b)
	} else {
		b = row.AppendLong(b, r.Timestamp*1000)
	}
	s.scratch[0] = b
	return b
}

// rawPlace is the columns of RawFields after the value.
func (s *Shard) rawPlace(it *Item) []byte {
	b := row.AppendLong(row.AppendLong(it.appendKey(s.scratch[1][:0]), it.GivenLoad), it.Arrival)
	if it.target == nil {
		b = row.AppendNull(b)
	} else {
		b = row.AppendLong(row.AppendLong(row.AppendStruct(b), it.target.Incarnation), int64(it.target.Partition))
		b = row.AppendLong(b, it.target.Offset)
	}
	s.scratch[1] = row.AppendLong(row.AppendLong(b, it.LoadedAt), it.Incarnation)
	return s.scratch[1]
}

func appendNullable(b, value []byte) []byte {
	if value == nil {
		return row.AppendNull(b)
	}
	return row.AppendBytes(b, value)
}
