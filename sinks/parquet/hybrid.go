package parquet

import (
	"encoding/binary"
	"errors"
	"slices"
)

// Parquet stores levels and dictionary indexes as a mix of two kinds of run: one value repeated,
// and groups of eight values packed into width bits each.

const (
	groupValues = 8
	// minRepeatRun keeps runs long: readers pay for each run, and zstd finds the short repeats.
	minRepeatRun = 32
)

var errShortPage = errors.New("a page ends before its values do")

type small interface{ uint8 | uint16 | uint32 }

func appendHybrid[T small](b []byte, values []T, width int) []byte {
	packFrom := 0
	for i := 0; i < len(values); {
		end := i + 1
		for end < len(values) && values[end] == values[i] {
			end++
		}
		if end-i < minRepeatRun && (i > 0 || end < len(values)) {
			i += groupValues
			continue
		}
		b = appendPackedRun(b, values[packFrom:i], width)
		b = binary.AppendUvarint(b, uint64(end-i)<<1)
		for shift := 0; shift < width; shift += 8 {
			b = append(b, byte(uint32(values[i])>>shift))
		}
		i, packFrom = end, end
	}
	return appendPackedRun(b, values[packFrom:], width)
}

func appendPackedRun[T small](b []byte, values []T, width int) []byte {
	if len(values) == 0 {
		return b
	}
	groups := (len(values) + groupValues - 1) / groupValues
	b = binary.AppendUvarint(b, uint64(groups)<<1|1)
	end := len(b) + groups*width
	b = appendPacked(b, values, width)
	return append(b, make([]byte, end-len(b))...)
}

// appendPacked packs values from the lowest bit up, and pads to a whole byte.
func appendPacked[T small](b []byte, values []T, width int) []byte {
	var pending uint64
	filled := 0
	for _, v := range values {
		pending |= uint64(v) << (filled & 63)
		if filled += width; filled >= 32 {
			b = binary.LittleEndian.AppendUint32(b, uint32(pending))
			pending, filled = pending>>32, filled-32
		}
	}
	for ; filled > 0; filled -= 8 {
		b = append(b, byte(pending))
		pending >>= 8
	}
	return b
}

// readHybrid decodes count values, into the space of values if they fit.
func readHybrid[T small](values []T, b []byte, count, width int) ([]T, error) {
	values = slices.Grow(values[:0], count)[:count]
	for rest := values; len(rest) > 0; {
		header, n := binary.Uvarint(b)
		if n <= 0 {
			return nil, errShortPage
		}
		b = b[n:]
		length, packed := int(min(header>>1, uint64(len(rest)))), header&1 == 1
		size := (width + 7) / 8
		if packed {
			length = min(length*groupValues, len(rest))
			size = (length*width + 7) / 8
		}
		if size > len(b) {
			return nil, errShortPage
		}
		if packed {
			unpack(rest[:length], b, width)
		} else {
			repeat(rest[:length], b[:size])
		}
		rest, b = rest[length:], b[size:]
	}
	return values, nil
}

func repeat[T small](values []T, encoded []byte) {
	var v uint32
	for i, b := range encoded {
		v |= uint32(b) << (8 * i)
	}
	for i := range values {
		values[i] = T(v)
	}
}

// unpack undoes appendPacked. b must be long enough.
func unpack[T small](values []T, b []byte, width int) {
	var pending uint64
	filled, mask := 0, uint64(1)<<width-1
	for i := range values {
		for ; filled < width; filled += 8 {
			pending |= uint64(b[0]) << (filled & 63)
			b = b[1:]
		}
		values[i] = T(pending & mask)
		pending, filled = pending>>(width&63), filled-width
	}
}
