package parquet

import (
	"bufio"
	"encoding/binary"
	"errors"
	"slices"
)

// This file reads back what encoding.go writes, for copying pages. Rows are read with arrow-go.

var errForeignPage = errors.New("a page is damaged, or another program wrote it")

// readPageHeader undoes pageHeader.append.
func readPageHeader(r *bufio.Reader) (h pageHeader, err error) {
	// readInts also takes the byte after a run of fields, which begins a struct or ends one.
	readInts := func(targets ...*int) {
		for i := 0; err == nil; i++ {
			var field byte
			if field, err = r.ReadByte(); err != nil || field != 1<<4|compactInt32 {
				return
			}
			var value int64
			if value, err = binary.ReadVarint(r); value < 0 || value > maxReadPageBytes {
				err = errForeignPage
			} else if i < len(targets) {
				*targets[i] = int(value)
			}
		}
	}
	if readInts(&h.kind, &h.plainBytes, &h.storedBytes); h.kind == dataPageV2 {
		readInts(&h.values, &h.nulls, new(int), &h.encoding, &h.defBytes, &h.repBytes)
	} else {
		readInts(&h.values, &h.encoding)
	}
	if err != nil {
		return h, err
	}
	if end, err := r.ReadByte(); err != nil || end != compactStop {
		return h, errors.Join(errForeignPage, err)
	}
	return h, nil
}

// readHybrid undoes appendHybrid, and appends count values.
func readHybrid[T small](to []T, b []byte, width, count int) []T {
	to = slices.Grow(to, count)
	for count > 0 {
		header, size := binary.Uvarint(b)
		n := int(header >> 1)
		if b = b[size:]; n == 0 {
			panic("a run has no values") // Without reports it, as it does an index that is out of range
		}
		if header&1 == 1 {
			to, b = readPacked(to, b, width, min(n*groupValues, count)), b[n*width:]
			count -= n * groupValues
			continue
		}
		var value uint32
		for shift := 0; shift < width; shift += 8 {
			value, b = value|uint32(b[0])<<shift, b[1:]
		}
		for range min(n, count) {
			to = append(to, T(value))
		}
		count -= n
	}
	return to
}

// readPacked undoes appendPacked, and appends count values.
func readPacked[T small](to []T, b []byte, width, count int) []T {
	var pending uint32
	filled, mask := 0, uint32(1)<<width-1
	for range count {
		for ; filled < width; filled += 8 {
			pending, b = pending|uint32(b[0])<<filled, b[1:]
		}
		to, pending, filled = append(to, T(pending&mask)), pending>>width, filled-width
	}
	return to
}
