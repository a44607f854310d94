package parquet

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"

	"github.com/apache/thrift/lib/go/thrift"
)

// Page types and encodings, as parquet.thrift numbers them.
const (
	dataPageV1     = 0
	dictionaryPage = 2
	dataPageV2     = 3

	encodingPlain         = 0
	encodingOldDictionary = 2
	encodingRLE           = 3
	encodingDictionary    = 8
)

// Fields of parquet.thrift's PageHeader, and the types of Thrift's compact protocol.
const (
	fieldDataV1     = 5
	fieldDictionary = 7
	fieldDataV2     = 8
	fieldCompressed = 7 // of DataPageHeaderV2

	compactInt32  = 5
	compactStruct = 12
	compactStop   = 0
)

// pageHeader is Parquet's PageHeader, whose generated form arrow-go keeps internal.
type pageHeader struct {
	kind, plainBytes, storedBytes int
	values, encoding              int
	// Only in a V2 page.
	nulls, defBytes, repBytes int
	uncompressed              bool
}

func (h pageHeader) append(b []byte) []byte {
	const last = 3 // a field's ID is written as its distance from the one before
	b = appendInts(b, h.kind, h.plainBytes, h.storedBytes)
	switch h.kind {
	case dataPageV1:
		b = appendInts(append(b, (fieldDataV1-last)<<4|compactStruct), h.values, h.encoding, encodingRLE, encodingRLE)
	case dictionaryPage:
		b = appendInts(append(b, (fieldDictionary-last)<<4|compactStruct), h.values, h.encoding)
	case dataPageV2:
		rows := h.values // only top-level columns get such pages
		b = appendInts(append(b, (fieldDataV2-last)<<4|compactStruct), h.values, h.nulls, rows, h.encoding, h.defBytes, h.repBytes)
	}
	return append(b, compactStop, compactStop)
}

// appendInts writes the first fields of a struct.
func appendInts(b []byte, values ...int) []byte {
	for _, v := range values {
		b = binary.AppendVarint(append(b, 1<<4|compactInt32), int64(v))
	}
	return b
}

// readPageHeader reads the header at the start of b, and returns its size.
func readPageHeader(b []byte) (pageHeader, int, error) {
	input := &thrift.TMemoryBuffer{Buffer: bytes.NewBuffer(b)}
	var outer, inner numbers
	if err := outer.read(thrift.NewTCompactProtocolConf(input, nil), &inner); err != nil {
		return pageHeader{}, 0, err
	}
	h := pageHeader{kind: outer[1], plainBytes: outer[2], storedBytes: outer[3], values: inner[1], encoding: inner[2]}
	if h.kind == dataPageV2 {
		h.nulls, h.encoding, h.defBytes, h.repBytes = inner[2], inner[4], inner[5], inner[6]
		h.uncompressed = inner[fieldCompressed] == isFalse
	}
	if min(h.values, h.defBytes, h.repBytes) < 0 || h.defBytes+h.repBytes > min(h.plainBytes, h.storedBytes) {
		return pageHeader{}, 0, errors.New("a page header has impossible sizes")
	}
	return h, len(b) - input.Len(), nil
}

// numbers holds a struct's integers by field ID, and isFalse for a boolean that is set to false.
type numbers [fieldDataV2 + 1]int

const isFalse = -1

// read reads a struct, and a struct within it into inner if that is not nil. It skips other fields.
func (n *numbers) read(p *thrift.TCompactProtocol, inner *numbers) error {
	ctx := context.Background() // unused by a protocol that reads from memory
	_, err := p.ReadStructBegin(ctx)
	for err == nil {
		var kind thrift.TType
		var id int16
		if _, kind, id, err = p.ReadFieldBegin(ctx); err != nil {
			break
		}
		switch known := id > 0 && int(id) < len(n); {
		case kind == thrift.STOP:
			return p.ReadStructEnd(ctx)
		case kind == thrift.I32 && known:
			var v int32
			v, err = p.ReadI32(ctx)
			n[id] = int(v)
		case kind == thrift.BOOL && known:
			var v bool
			if v, err = p.ReadBool(ctx); !v {
				n[id] = isFalse
			}
		case kind == thrift.STRUCT && known && inner != nil:
			err = inner.read(p, nil)
		default:
			err = p.Skip(ctx, kind)
		}
	}
	return err
}
