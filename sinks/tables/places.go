package tables

import (
	"bytes"
	"encoding/binary"

	"github.com/taplake/taplake/pipeline/data/hashed"
	"github.com/taplake/taplake/sinks/iceberg"
)

// Places is where a DiffWriter keeps what it knows: a value for the hash of each owner.
type Places interface {
	// Get gives nil for an owner that has none. The value is valid until the next call.
	Get(owner hashed.Key) []byte
	// Set copies the value. An empty one deletes.
	Set(owner hashed.Key, value []byte)
	// Each visits the owners in any order. visit changes none.
	Each(visit func(owner hashed.Key, value []byte))
}

// heldPlaces is Places in memory.
type heldPlaces map[hashed.Key][]byte

// Get implements Places.
func (h heldPlaces) Get(owner hashed.Key) []byte { return h[owner] }

// Set implements Places.
func (h heldPlaces) Set(owner hashed.Key, value []byte) {
	if len(value) == 0 {
		delete(h, owner)
	} else {
		h[owner] = bytes.Clone(value)
	}
}

// Each implements Places.
func (h heldPlaces) Each(visit func(hashed.Key, []byte)) {
	for owner, value := range h {
		visit(owner, value)
	}
}

// place is an owner's rows in one table. They were appended together, so their serials follow each other.
type place struct {
	first  iceberg.Serial
	count  int
	digest uint64 // the sum of the rows' hashes, which their order does not change
}

// ownerPlaces has a place for each table of a writer. Several tables have the same owners and are written one
// after the other, so one value for them all saves most of the lookups and of the bytes.
type ownerPlaces []place

func (o ownerPlaces) append(value []byte) []byte {
	for table, p := range o {
		if p.count > 0 {
			value = binary.AppendUvarint(binary.AppendUvarint(append(value, byte(table)), uint64(p.first)), uint64(p.count))
			value = binary.LittleEndian.AppendUint64(value, p.digest)
		}
	}
	return value
}

func (o ownerPlaces) read(value []byte) {
	clear(o)
	for len(value) > 0 {
		first, firstWidth := binary.Uvarint(value[1:])
		count, countWidth := binary.Uvarint(value[1+firstWidth:])
		rest := value[1+firstWidth+countWidth:]
		o[value[0]], value = place{iceberg.Serial(first), int(count), binary.LittleEndian.Uint64(rest)}, rest[8:]
	}
}
