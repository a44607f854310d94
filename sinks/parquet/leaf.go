package parquet

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"
	"slices"

	"github.com/apache/arrow-go/v18/parquet/metadata"

	"github.com/taplake/taplake/pipeline/row"
)

// leaf reads the entries of one column. Each page is checked as it is loaded, so that taking a value
// needs no checks. After a failure, which it reports to its cursor, every entry reads as null.
type leaf struct {
	// The current page.
	defs, reps []uint8
	at         int      // the next entry
	plain      []byte   // the values that are left, unless the page has indexes
	indexes    []uint32 // the dictionary indexes that are left
	max        levels
	width      int // of a PLAIN value, or 0 if it starts with its length

	// The dictionary: entry i is entries[starts[i]:starts[i+1]], in the form that rows have.
	entries []byte
	starts  []uint32

	pages      pageStream
	indexSpace []uint32
	boolSpace  []byte
	cursor     *Cursor
	index      int
	path       string
	boolean    bool
}

func (l *leaf) startChunk(source Source, chunk *metadata.ColumnChunkMetaData, window int) error {
	l.defs, l.at, l.starts = l.defs[:0], 0, l.starts[:0]
	return l.pages.start(source, chunk, window)
}

// peek gives the levels of the next entry, and zeros at the end of the chunk.
func (l *leaf) peek() levels {
	if l.at == len(l.defs) && !l.load() {
		return levels{}
	}
	if l.max.rep == 0 {
		return levels{def: l.defs[l.at]}
	}
	return levels{l.defs[l.at], l.reps[l.at]}
}

// appendNext takes the next entry, and appends it as a row's value.
func (l *leaf) appendNext(b []byte) []byte {
	if l.at == len(l.defs) && !l.load() {
		l.cursor.fail(l.path, errors.New("it has fewer values than the file has rows"))
		return row.AppendNull(b)
	}
	l.at++
	switch {
	case l.defs[l.at-1] != l.max.def:
		return row.AppendNull(b)
	case len(l.indexes) > 0:
		i := l.indexes[0]
		l.indexes = l.indexes[1:]
		return append(b, l.entries[l.starts[i]:l.starts[i+1]]...)
	default:
		b, l.plain = appendPlain(b, l.plain, l.width)
		return b
	}
}

func (l *leaf) skip() {
	var space [32]byte
	l.appendNext(space[:0])
}

// appendPlain moves the first PLAIN value to a row.
func appendPlain(b, plain []byte, width int) (grown, rest []byte) {
	switch width {
	case 8:
		return row.AppendLong(b, int64(binary.LittleEndian.Uint64(plain))), plain[8:]
	case 0:
		size := valueSize(plain, 0)
		return row.AppendBytes(b, plain[4:size]), plain[size:]
	default:
		return append(append(b, row.Present), plain[:width]...), plain[width:]
	}
}

// load moves to the next page that has entries, and reports whether there is one.
func (l *leaf) load() bool {
	l.defs, l.at = l.defs[:0], 0
	for len(l.defs) == 0 && l.cursor.err == nil && l.pages.more() {
		page, err := l.pages.next()
		if err == nil {
			err = l.decode(page)
		}
		if err != nil {
			l.defs = nil
			l.cursor.fail(l.path, err)
		}
	}
	return len(l.defs) > 0
}

func (l *leaf) decode(p page) (err error) {
	switch p.kind {
	case dictionaryPage:
		return l.decodeDictionary(p)
	case dataPageV1:
		if p.reps, p.data, err = cutLevels(p.data, l.max.rep); err != nil {
			return err
		}
		if p.defs, p.data, err = cutLevels(p.data, l.max.def); err != nil {
			return err
		}
	case dataPageV2:
	default:
		return nil
	}
	if l.max.rep > 0 {
		if l.reps, err = readHybrid(l.reps, p.reps, p.values, bits.Len8(l.max.rep)); err != nil {
			return err
		}
	}
	if l.max.def == 0 {
		l.defs = append(l.defs[:0], make([]uint8, p.values)...)
	} else if l.defs, err = readHybrid(l.defs, p.defs, p.values, bits.Len8(l.max.def)); err != nil {
		return err
	}
	return l.decodeValues(p, bytes.Count(l.defs, []byte{l.max.def}))
}

// cutLevels splits a run of levels, with its length before it, from the start of a V1 page.
func cutLevels(data []byte, highest uint8) (encoded, rest []byte, err error) {
	if highest == 0 {
		return nil, data, nil
	}
	if !holds(data, 1, 0) {
		return nil, nil, errShortPage
	}
	size := valueSize(data, 0)
	return data[4:size], data[size:], nil
}

func (l *leaf) decodeValues(p page, count int) error {
	l.plain, l.indexes = p.data, nil
	switch {
	case count == 0:
	case p.encoding == encodingDictionary || p.encoding == encodingOldDictionary:
		return l.decodeIndexes(p.data, count)
	case p.encoding != encodingPlain:
		return fmt.Errorf("encoding %d is not supported, so another program wrote this file", p.encoding)
	case l.boolean && count <= 8*len(p.data):
		l.boolSpace = slices.Grow(l.boolSpace[:0], count)[:count]
		unpack(l.boolSpace, p.data, 1)
		l.plain = l.boolSpace
	case !holds(p.data, count, l.width):
		return errShortPage
	}
	return nil
}

func (l *leaf) decodeIndexes(data []byte, count int) (err error) {
	if len(data) == 0 || data[0] > 32 {
		return errShortPage
	}
	if l.indexSpace, err = readHybrid(l.indexSpace, data[1:], count, int(data[0])); err != nil {
		return err
	}
	if int(slices.Max(l.indexSpace)) >= len(l.starts)-1 {
		return errors.New("a page refers to an entry that the dictionary lacks")
	}
	l.indexes = l.indexSpace
	return nil
}

func (l *leaf) decodeDictionary(p page) error {
	if !holds(p.data, p.values, l.width) {
		return errShortPage
	}
	l.entries = slices.Grow(l.entries[:0], len(p.data)+p.values)
	l.starts = append(slices.Grow(l.starts[:0], p.values+1), 0)
	for range p.values {
		l.entries, p.data = appendPlain(l.entries, p.data, l.width)
		l.starts = append(l.starts, uint32(len(l.entries)))
	}
	return nil
}

// holds reports whether plain has count whole values.
func holds(plain []byte, count, width int) bool {
	if width > 0 {
		return count*width <= len(plain)
	}
	for range count {
		if len(plain) < 4 || valueSize(plain, 0) > len(plain) {
			return false
		}
		plain = plain[valueSize(plain, 0):]
	}
	return true
}
