package parquet

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"maps"
	"math"
	"slices"
	"unicode/utf8"

	pq "github.com/apache/arrow-go/v18/parquet"
	pqcompress "github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/metadata"

	"github.com/taplake/taplake/pipeline/data/row"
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
	if pages := w.listPages(); pages != "" {
		if err := builder.AppendKeyValueMetadata(pagesKey, pages); err != nil {
			return err
		}
	}
	if err := builder.AppendKeyValueMetadata(sumKey, blankSum); err != nil {
		return err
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
	var encoded bytes.Buffer
	if _, err := footer.WriteTo(&encoded, nil); err != nil {
		return err
	}
	end := append(binary.LittleEndian.AppendUint32(encoded.Bytes(), uint32(encoded.Len())), magic...)
	seal(&w.body, end)
	w.body.add(end)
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

// boundBytes is the length to which string bounds are cut. A UUID fits.
const boundBytes = 40

// summary gathers the statistics of some values of a column.
type summary struct {
	kind        row.Kind
	full        bool // string bounds are not cut
	nulls, nans int64
	// The least and greatest values, as PLAIN holds them but without a length; nil if there is none.
	// Of a long string, only enough is kept to cut it.
	least, greatest []byte
}

// observe takes in the PLAIN values of an open page.
func (s *summary) observe(plain []byte) {
	if len(plain) == 0 {
		return
	}
	switch s.kind {
	case row.Binary, row.JSON:
	case row.Long, row.Timestamp:
		s.observeLongs(plain)
	case row.Double:
		s.observeDoubles(plain)
	case row.String:
		s.observeStrings(plain)
	default:
		for width := plainWidth(s.kind); len(plain) > 0; plain = plain[width:] {
			s.widen(plain[:width], plain[:width])
		}
	}
}

func (s *summary) observeLongs(plain []byte) {
	least, greatest := int64(math.MaxInt64), int64(math.MinInt64)
	for ; len(plain) >= 8; plain = plain[8:] {
		v := int64(binary.LittleEndian.Uint64(plain))
		least, greatest = min(least, v), max(greatest, v)
	}
	s.widenWords(uint64(least), uint64(greatest))
}

func (s *summary) observeDoubles(plain []byte) {
	least, greatest := math.Inf(1), math.Inf(-1)
	for ; len(plain) >= 8; plain = plain[8:] {
		if v := doubleOf(plain); math.IsNaN(v) {
			s.nans++
		} else {
			least, greatest = min(least, v), max(greatest, v)
		}
	}
	if least > greatest {
		return
	}
	// Some readers order -0 before +0 and some do not, so a bound of zero covers both.
	if least == 0 {
		least = math.Copysign(0, -1)
	}
	if greatest == 0 {
		greatest = 0
	}
	s.widenWords(math.Float64bits(least), math.Float64bits(greatest))
}

func (s *summary) observeStrings(plain []byte) {
	least := plain[4:valueSize(plain, 0)]
	greatest := least
	for low, high := head(least), head(greatest); len(plain) > 0; {
		size := valueSize(plain, 0)
		v := plain[4:size]
		if plain = plain[size:]; len(v) >= 8 && low < binary.BigEndian.Uint64(v) && binary.BigEndian.Uint64(v) < high {
			continue
		}
		if bytes.Compare(v, greatest) > 0 {
			greatest, high = v, head(v)
		} else if bytes.Compare(v, least) < 0 {
			least, low = v, head(v)
		}
	}
	if !s.full {
		least, greatest = least[:min(len(least), boundBytes+1)], greatest[:min(len(greatest), boundBytes+1)]
	}
	s.widen(least, greatest)
}

// head is the first eight bytes of a string, with zeros after a shorter one. Where two heads differ, they order their strings.
func head(v []byte) uint64 {
	var first [8]byte
	copy(first[:], v)
	return binary.BigEndian.Uint64(first[:])
}

func (s *summary) widenWords(least, greatest uint64) {
	s.widen(binary.LittleEndian.AppendUint64(nil, least), binary.LittleEndian.AppendUint64(nil, greatest))
}

func (s *summary) widen(least, greatest []byte) {
	if s.least == nil || s.compare(least, s.least) < 0 {
		s.least = bytes.Clone(least)
	}
	if s.greatest == nil || s.compare(greatest, s.greatest) > 0 {
		s.greatest = bytes.Clone(greatest)
	}
}

func (s *summary) merge(other summary) {
	s.nulls += other.nulls
	s.nans += other.nans
	if other.least != nil {
		s.widen(other.least, other.greatest)
	}
}

func (s *summary) compare(a, b []byte) int {
	switch s.kind {
	case row.Long, row.Timestamp:
		return cmp.Compare(int64(binary.LittleEndian.Uint64(a)), int64(binary.LittleEndian.Uint64(b)))
	case row.Date:
		return cmp.Compare(int32(binary.LittleEndian.Uint32(a)), int32(binary.LittleEndian.Uint32(b)))
	case row.Double:
		return cmp.Compare(doubleOf(a), doubleOf(b))
	case row.Decimal:
		return cmp.Or(cmp.Compare(int8(a[0]), int8(b[0])), bytes.Compare(a, b))
	default:
		return bytes.Compare(a, b)
	}
}

func doubleOf(plain []byte) float64 { return math.Float64frombits(binary.LittleEndian.Uint64(plain)) }

// bounds are two values between which all others lie, or both nil.
func (s *summary) bounds() (lower, upper []byte) {
	lower, upper = s.least, s.greatest
	if s.kind != row.String || lower == nil {
		return lower, upper
	}
	if !s.full && len(lower) > boundBytes {
		lower = cutText(lower)
	}
	if !s.full && len(upper) > boundBytes {
		upper = textAfter(cutText(upper))
	}
	if upper == nil || !utf8.Valid(lower) || !utf8.Valid(upper) {
		return nil, nil
	}
	return lower, upper
}

// cutText cuts text that is longer than boundBytes between two characters.
func cutText(text []byte) []byte {
	end := boundBytes
	for end > 0 && !utf8.RuneStart(text[end]) {
		end--
	}
	return text[:end]
}

// textAfter is a short text that sorts after all that start with prefix, or nil if there is none.
// Iceberg's Java library compares UTF-16 in places, so no character is raised across the surrogates.
func textAfter(prefix []byte) []byte {
	for len(prefix) > 0 {
		last, size := utf8.DecodeLastRune(prefix)
		prefix = prefix[:len(prefix)-size]
		if last != utf8.RuneError && last != 0xffff && utf8.ValidRune(last+1) {
			return utf8.AppendRune(bytes.Clone(prefix), last+1)
		}
	}
	return nil
}
