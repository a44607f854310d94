package shard

import (
	"encoding/binary"

	"github.com/taplake/taplake/pipeline/record"
	"github.com/taplake/taplake/sinks/iceberg"
)

// keyState is what a shard remembers of a key. Its zero value is a key that was never seen.
type keyState struct {
	// version is the winner's, if known. The winner is a row if live, and else a tombstone.
	version
	known, live bool
	fingerprint uint64
	source      Source // of the last record that won, if hadRecord
	hadRecord   bool
	seen        int64 // the latest load that had the key
	// floor is the latest load of a tombstone without an ordering value. Records of earlier loads lose.
	floor int64
	spans []span
}

// span is the rows that a key has in one table.
type span struct {
	slot  int // the table's place in state.Tables
	first iceberg.Serial
	count int
}

// The flags that begin an encoded keyState, which is part of state's format.
const (
	flagKnown = 1 << iota
	flagLive
	flagSeq
	flagHadRecord
)

func (k *keyState) encode(b []byte) []byte {
	var flags byte
	if k.known {
		flags |= flagKnown
	}
	if k.live {
		flags |= flagLive
	}
	if k.hadRecord {
		flags |= flagHadRecord
	}
	if k.seq != record.NoSeq {
		flags |= flagSeq
	}
	b = binary.AppendUvarint(append(b, flags), uint64(k.seen))
	b = binary.AppendUvarint(b, uint64(k.seen-k.load))
	b = binary.AppendUvarint(b, uint64(k.floor))
	b = k.source.Append(b)
	if flags&flagSeq != 0 {
		b = binary.AppendVarint(b, k.seq)
	}
	b = binary.LittleEndian.AppendUint64(b, k.fingerprint)
	b = append(binary.AppendUvarint(b, uint64(len(k.order))), k.order...)
	for _, s := range k.spans {
		b = binary.AppendUvarint(b, uint64(s.slot))
		b = binary.AppendUvarint(b, uint64(s.first))
		b = binary.AppendUvarint(b, uint64(s.count))
	}
	return b
}

// decode reads what encode wrote, or nothing, into k's own memory.
func (k *keyState) decode(b []byte) {
	*k = keyState{version: version{order: k.order[:0]}, spans: k.spans[:0]}
	if len(b) == 0 {
		return
	}
	flags := b[0]
	b = b[1:]
	next := func() int64 {
		n, width := binary.Uvarint(b)
		b = b[width:]
		return int64(n)
	}
	k.known, k.live, k.seen = flags&flagKnown != 0, flags&flagLive != 0, next()
	k.hadRecord, k.load = flags&flagHadRecord != 0, k.seen-next()
	k.floor, k.seq = next(), record.NoSeq
	k.source = Source{Incarnation: next(), Partition: int(next()), Offset: next()}
	if flags&flagSeq != 0 {
		seq, width := binary.Varint(b)
		k.seq, b = seq, b[width:]
	}
	k.fingerprint, b = binary.LittleEndian.Uint64(b), b[8:]
	length := next()
	k.order, b = append(k.order, b[:length]...), b[length:]
	for len(b) > 0 {
		k.spans = append(k.spans, span{int(next()), iceberg.Serial(next()), int(next())})
	}
}

// seenIn reads only the latest load of an encoded keyState.
func seenIn(b []byte) int64 {
	seen, _ := binary.Uvarint(b[1:])
	return int64(seen)
}
