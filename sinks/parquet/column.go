package parquet

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"runtime"
	"slices"

	"github.com/taplake/taplake/pipeline/data/compress"
	"github.com/taplake/taplake/pipeline/data/row"
)

const (
	// pageValues closes a page whose values are mostly nulls or dictionary indexes.
	pageValues = 20_000
	// indexBytes is how many PLAIN bytes gather before they are looked up in the dictionary. More gather
	// for a large one, so that bringing it into the cache pays.
	indexBytes = 16 << 10
	// mostGaps keeps the list of a column that is mostly null small.
	mostGaps = 256
)

// column builds one primitive field's chunk of a row group.
type column struct {
	// The open page. Its first indexed levels belong to indexes, and the others to plain.
	plain []byte
	// counted is how many values, each the first of its row, come after those that defs has levels for. Those
	// that are not in gaps are present.
	counted    int
	gaps       []gap
	defs, reps []uint8
	max        levels
	indexes    []uint16
	indexed    int

	dictionary  dictionary
	indexing    bool // values still go through the dictionary
	pages       rope
	compressing *compressingPage // the page after those, if it is being compressed
	series      compress.Series  // of the PLAIN pages
	chunk       chunk

	field      *row.Field
	pageBytes  int
	fullBounds bool
}

// gap is a run of nulls or of empty lists, at a place among the counted values.
type gap struct {
	at, count int32
	def       uint8
}

func (c *column) addGap(def uint8, count int) {
	c.gaps, c.counted = append(c.gaps, gap{int32(c.counted), int32(count), def}), c.counted+count
}

func (c *column) startChunk() {
	kind := c.field.Kind
	c.indexing = kind != row.Binary && kind != row.Boolean && kind != row.Double
	c.dictionary = dictionary{width: plainWidth(kind)}
	c.chunk = chunk{summary: summary{kind: kind, full: c.fullBounds}}
}

// expandLevels adds the levels that were only counted.
func (c *column) expandLevels() {
	end := len(c.defs)
	c.defs = grow(c.defs, c.counted+1)[:end+c.counted]
	added := c.defs[end:]
	if len(added) > 0 {
		added[0] = c.max.def
	}
	for filled := 1; filled < len(added); filled *= 2 {
		copy(added[filled:], added[:filled])
	}
	for _, g := range c.gaps {
		for i := range g.count {
			added[g.at+i] = g.def
		}
	}
	if c.max.rep > 0 {
		c.reps = append(c.reps, make([]uint8, c.counted)...)
	}
	c.counted, c.gaps = 0, c.gaps[:0]
}

// addLevels is for a value of a list that has elements.
func (c *column) addLevels(def, rep uint8) {
	if c.counted > 0 || len(c.defs) == cap(c.defs) {
		c.expandLevels()
	}
	c.defs, c.reps = append(c.defs, def), append(c.reps, rep)
}

// extend adds n bytes to the PLAIN values, for the caller to fill.
func (c *column) extend(n int) []byte {
	end := len(c.plain)
	if end+n > cap(c.plain) {
		c.plain = grow(c.plain, n)
	}
	c.plain = c.plain[:end+n]
	return c.plain[end:]
}

func (c *column) size() int64 {
	open := len(c.plain) + c.counted + 12*len(c.gaps) + len(c.defs) + len(c.reps) + 2*len(c.indexes) + c.dictionary.size()
	if c.compressing != nil {
		open += c.compressing.header.plainBytes
	}
	return c.pages.size + int64(open)
}

// settle closes the open page if it is full.
func (c *column) settle() {
	if len(c.gaps) >= mostGaps {
		c.expandLevels()
	}
	if c.indexing && len(c.plain) >= min(max(indexBytes, 2*c.dictionary.size()), c.pageBytes) {
		c.index()
	}
	if c.counted+len(c.defs) >= pageValues || len(c.plain) >= c.pageBytes {
		c.closePage()
	}
}

// index turns the PLAIN values into dictionary indexes, or gives the dictionary up for this chunk.
func (c *column) index() {
	c.expandLevels()
	known := len(c.dictionary.plain)
	indexes, ok := c.dictionary.index(c.indexes, c.plain)
	if !ok {
		c.indexing = false
		c.closeIndexPage()
		return
	}
	c.chunk.summary.observe(c.dictionary.plain[known:])
	c.indexes, c.indexed, c.plain = indexes, len(c.defs), c.plain[:0]
}

func (c *column) closePage() {
	c.expandLevels()
	if c.indexing {
		c.index()
		c.closeIndexPage()
	}
	if len(c.defs) > 0 {
		c.closePlainPage()
	}
}

func (c *column) closeIndexPage() {
	if c.indexed == 0 {
		return
	}
	width := max(1, bits.Len(uint(c.dictionary.entries-1)))
	page := append(c.startPage(c.indexed, 2*len(c.indexes)), byte(width))
	c.addPage(c.indexed, encodingDictionary, appendHybrid(page, c.indexes, width))
	c.chunk.indexPages++
	c.indexes, c.indexed = c.indexes[:0], 0
}

func (c *column) closePlainPage() {
	c.chunk.summary.observe(c.plain)
	page := c.startPage(len(c.defs), len(c.plain))
	if c.field.Kind == row.Boolean {
		page = appendPacked(page, c.plain, 1)
	} else {
		page = append(page, c.plain...)
	}
	c.addPage(len(c.defs), encodingPlain, page)
	c.chunk.plainPages++
	if c.plain = c.plain[:0]; cap(c.plain) > 4*c.pageBytes {
		putBuffer(c.plain)
		c.plain = nil
	}
}

// startPage encodes the first count levels, in a pooled buffer with room for the values.
func (c *column) startPage(count, valueBytes int) []byte {
	page := getBuffer(count/4 + valueBytes + 64)
	if c.max.rep > 0 {
		page = appendLevels(page, c.reps[:count], c.max.rep)
	}
	if c.max.def > 0 {
		page = appendLevels(page, c.defs[:count], c.max.def)
	}
	return page
}

func appendLevels(page []byte, values []uint8, highest uint8) []byte {
	start := len(page) + 4
	if page = append(page, 0, 0, 0, 0); len(values) > 0 && bytes.Count(values, values[:1]) == len(values) {
		page = append(binary.AppendUvarint(page, uint64(len(values))<<1), values[0]) // as appendHybrid would, but at once
	} else {
		page = appendHybrid(page, values, bits.Len8(highest))
	}
	binary.LittleEndian.PutUint32(page[start-4:], uint32(len(page)-start))
	return page
}

// addPage stores a page of the first count levels, and releases its buffer.
func (c *column) addPage(count int, encoding int, page []byte) {
	c.collect()
	var series *compress.Series
	if encoding == encodingPlain {
		series = &c.series
	}
	header := pageHeader{kind: dataPageV1, values: count, rows: count, encoding: encoding}
	if c.max.rep > 0 {
		header.rows = bytes.Count(c.reps[:count], []byte{0})
	}
	if c.compressing = compressPage(header, page, series); c.compressing.done == nil {
		c.collect()
	}
	c.dropLevels(count)
}

// dropLevels accounts for the first count levels, which a page now holds, and returns how many are nulls.
func (c *column) dropLevels(count int) int {
	nulls := count - bytes.Count(c.defs[:count], []byte{c.max.def})
	c.chunk.NumValues += int64(count)
	c.chunk.summary.nulls += int64(nulls)
	c.defs = slices.Delete(c.defs, 0, count)
	if c.max.rep > 0 {
		c.reps = slices.Delete(c.reps, 0, count)
	}
	return nulls
}

func (c *column) addHeader(to *rope, header pageHeader) {
	if header.kind != dictionaryPage {
		c.chunk.notePage(header, to.size)
	}
	var space [64]byte
	encoded := header.append(space[:0])
	to.add(encoded)
	c.chunk.UncompressedSize += int64(len(encoded) + header.plainBytes)
}

// carry adds a V2 page, whose levels stay outside the compressed bytes.
func (c *column) carry(page Page) {
	if page.PlainBytes > 0 {
		c.closePage()
	}
	c.expandLevels()
	for i := range page.Count {
		def := c.max.def
		if page.Nulls != nil && page.Nulls[i] {
			def = 0
		}
		c.defs = append(c.defs, def)
	}
	if page.PlainBytes == 0 {
		return // only nulls, which join the open page: readers disagree about an empty V2 page
	}
	c.collect()
	var space [64]byte
	defs := space[:0]
	if c.max.def > 0 {
		defs = appendHybrid(defs, c.defs, 1)
	}
	c.addHeader(&c.pages, pageHeader{
		kind: dataPageV2, values: page.Count, rows: page.Count, nulls: c.dropLevels(page.Count), encoding: encodingPlain,
		defBytes: len(defs), plainBytes: len(defs) + page.PlainBytes, storedBytes: len(defs) + len(page.Zstd),
	})
	c.pages.add(defs)
	c.pages.add(page.Zstd)
	c.chunk.plainPages++
}

// endChunk moves the chunk to the end of body, and starts the next.
func (c *column) endChunk(body *rope) chunk {
	c.closePage()
	c.collect()
	start := body.size
	if c.chunk.indexPages > 0 {
		c.chunk.DictPageOffset = start
		c.store(body, compressPage(pageHeader{kind: dictionaryPage, values: c.dictionary.entries, encoding: encodingPlain}, c.dictionary.plain, nil))
	} else {
		putBuffer(c.dictionary.plain)
	}
	c.chunk.DataPageOffset, c.chunk.IndexPageOffset = body.size, -1
	body.take(&c.pages)
	c.chunk.CompressedSize = body.size - start
	done := c.chunk
	putBuffer(c.plain)
	putBuffer(c.defs)
	c.plain, c.defs, c.reps, c.gaps, c.indexes = nil, nil, nil, nil, nil
	c.startChunk()
	return done
}

// backgroundBytes is the size from which a page is worth a goroutine of its own.
const backgroundBytes = 16 << 10

// compressors bounds the pages of a process that are compressed beside their writers.
var compressors = make(chan struct{}, runtime.GOMAXPROCS(0))

// compressingPage is a page on its way through zstd. It is packed once done is closed, or if that is nil.
type compressingPage struct {
	header pageHeader
	series *compress.Series
	packed []byte
	done   chan struct{}
}

// compressPage compresses a page, on another processor if one may be free, and releases its buffer. The series
// is in use until the page is packed.
func compressPage(header pageHeader, page []byte, series *compress.Series) *compressingPage {
	header.plainBytes = len(page)
	s := &compressingPage{header: header, series: series}
	if len(page) >= backgroundBytes {
		select {
		case compressors <- struct{}{}:
			s.done = make(chan struct{})
			go func() {
				s.compress(page)
				<-compressors
				close(s.done)
			}()
			return s
		default:
		}
	}
	s.compress(page)
	return s
}

func (s *compressingPage) compress(page []byte) {
	s.packed = s.series.Zstd(getBuffer(len(page)+len(page)/128+128), page)
	putBuffer(page)
}

// store waits for a page, and adds it to a part of the column's chunk.
func (c *column) store(to *rope, s *compressingPage) {
	if s.done != nil {
		<-s.done
	}
	s.header.storedBytes = len(s.packed)
	c.addHeader(to, s.header)
	to.add(s.packed)
	putBuffer(s.packed)
}

// collect stores the column's last page, if that was still being compressed.
func (c *column) collect() {
	if c.compressing != nil {
		c.store(&c.pages, c.compressing)
		c.compressing = nil
	}
}
