package parquet

import (
	"encoding/binary"
	"maps"
	"slices"

	pq "github.com/apache/arrow-go/v18/parquet"
	pqcompress "github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/metadata"

	"github.com/taplake/taplake/pipeline/row"
)

// createdBy has the form that readers parse; they ignore the string bounds of a writer they cannot name.
const createdBy = "taplake version 1.0.0 (build 1)"

// ColumnStats is what an Iceberg manifest says of one primitive field of a file.
type ColumnStats struct {
	ID     int
	Kind   row.Kind
	Size   int64 // compressed
	Values int64 // with nulls and NaNs
	Nulls  int64
	NaNs   int64
	// Lower and Upper are in Iceberg's binary form. Both are nil if there are no bounds: for Binary,
	// JSON, anything in a list, and a column with no value. The empty string is a bound.
	Lower, Upper []byte
}

func (w *Writer) writeFooter(meta map[string]string) error {
	schema, err := fileSchema(w.fields)
	if err != nil {
		return err
	}
	properties := pq.NewWriterProperties(pq.WithCompression(pqcompress.Codecs.Zstd), pq.WithCreatedBy(createdBy))
	builder := metadata.NewFileMetadataBuilder(schema, properties, nil)
	for _, key := range slices.Sorted(maps.Keys(meta)) {
		if err := builder.AppendKeyValueMetadata(key, meta[key]); err != nil {
			return err
		}
	}
	for i, group := range w.groups {
		if err := group.describe(builder.AppendRowGroup(), i); err != nil {
			return err
		}
	}
	footer, err := builder.Finish()
	if err != nil {
		return err
	}
	start := w.body.size
	if _, err := footer.WriteTo(&w.body, nil); err != nil {
		return err
	}
	w.body.add(append(binary.LittleEndian.AppendUint32(nil, uint32(w.body.size-start)), magic...))
	return nil
}

func (g rowGroup) describe(builder *metadata.RowGroupMetaDataBuilder, ordinal int) error {
	builder.SetNumRows(int(g.rows))
	for i := range g.chunks {
		if err := g.chunks[i].describe(builder.NextColumnChunk()); err != nil {
			return err
		}
	}
	return builder.Finish(0, int16(ordinal))
}

func (c *chunk) describe(builder *metadata.ColumnChunkMetaDataBuilder) error {
	var stats metadata.EncodedStatistics
	stats.SetNullCount(c.summary.nulls)
	if lower, upper := c.summary.bounds(); lower != nil && c.summary.nans == 0 {
		stats.SetMin(lower).SetMax(upper)
	}
	builder.SetStats(stats)

	// Readers skip a chunk by its dictionary only if these counts show that it has no PLAIN page.
	pages := metadata.EncodingStats{DataEncodingStats: map[pq.Encoding]int32{}}
	if c.plainPages > 0 {
		pages.DataEncodingStats[pq.Encodings.Plain] = c.plainPages
	}
	if c.indexPages > 0 {
		pages.DataEncodingStats[pq.Encodings.RLEDict] = c.indexPages
		pages.DictEncodingStats = map[pq.Encoding]int32{pq.Encodings.Plain: 1}
	}
	return builder.Finish(c.ChunkMetaInfo, c.indexPages > 0, false, pages)
}

func (w *Writer) columnStats() []ColumnStats {
	all := make([]ColumnStats, len(w.columns))
	for i, c := range w.columns {
		stats := ColumnStats{ID: c.field.ID, Kind: c.field.Kind}
		total := summary{kind: c.field.Kind, full: c.fullBounds}
		for _, group := range w.groups {
			stats.Size += group.chunks[i].CompressedSize
			stats.Values += group.chunks[i].NumValues
			total.merge(group.chunks[i].summary)
		}
		stats.Nulls, stats.NaNs = total.nulls, total.nans
		if c.max.rep == 0 {
			stats.Lower, stats.Upper = total.bounds()
		}
		if c.field.Kind == row.Decimal {
			stats.Lower, stats.Upper = shortest(stats.Lower), shortest(stats.Upper)
		}
		all[i] = stats
	}
	return all
}

// shortest drops the bytes that only extend the sign of a big-endian number.
func shortest(number []byte) []byte {
	for len(number) > 1 && int8(number[0]) == int8(number[1])>>7 {
		number = number[1:]
	}
	return number
}
