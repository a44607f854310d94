package stamps

import (
	"bytes"
	"cmp"
	"encoding/binary"

	"github.com/taplake/taplake/sinks/keyindex"
	"github.com/taplake/taplake/sinks/shard"
	"github.com/taplake/taplake/stages/rebuild/internal/ledger"
)

// store is a map from digests to a few numbers, which spills to disk.
type store struct {
	index   *keyindex.Index
	encoded []byte
	err     error // the first of a get
}

type numbers [6]uint64

// digestOf names a key together with some numbers.
func digestOf(key []byte, with ...int64) keyindex.Digest {
	var room [64]byte
	b := append(room[:0], byte(len(with)))
	for _, n := range with {
		b = binary.LittleEndian.AppendUint64(b, uint64(n))
	}
	return keyindex.DigestOf(append(b, key...))
}

func decode(value []byte) (v numbers) {
	for i := 0; len(value) > 0; i++ {
		n, width := binary.Uvarint(value)
		v[i], value = n, value[width:]
	}
	return v
}

// get is all zero for a digest that was never put. The next put reports its failure.
func (s *store) get(id keyindex.Digest) numbers {
	value, err := s.index.Get(id)
	s.err = cmp.Or(s.err, err)
	return decode(value)
}

func (s *store) put(id keyindex.Digest, v numbers) error {
	s.encoded = s.encoded[:0]
	for _, n := range v {
		s.encoded = binary.AppendUvarint(s.encoded, n)
	}
	s.index.Put(id, s.encoded)
	return cmp.Or(s.err, s.index.Shrink())
}

func (s *store) each(visit func(keyindex.Digest, numbers) error) error {
	return cmp.Or(s.err, s.index.Each(func(id keyindex.Digest, value []byte) error { return visit(id, decode(value)) }))
}

// moves is a store of the new times of versions.
type moves struct {
	*store
	// parts has those of their keys, which spares most other rows the lookup. It is nil while there are none.
	parts *[ledger.Parts]bool
}

func (m *moves) add(part ledger.Part, id keyindex.Digest, times numbers) error {
	if m.parts == nil {
		m.parts = new([ledger.Parts]bool)
	}
	m.parts[part] = true
	return m.put(id, times)
}

// lookup remembers its last answer, since the rows of a child table come key by key.
func (m *moves) lookup() shard.Moves {
	if m.parts == nil {
		return nil
	}
	var lastKey []byte
	var last shard.Times
	lastAt := int64(-1)
	return func(key []byte, at int64) (shard.Times, error) {
		if !m.parts[ledger.PartOf(key)] {
			return shard.Times{}, nil
		}
		if at != lastAt || !bytes.Equal(key, lastKey) {
			v := m.get(digestOf(key, at))
			lastKey, lastAt, last = append(lastKey[:0], key...), at, shard.Times{LoadedAt: int64(v[loadedAt]), ArrivedAt: int64(v[arrivedAt])}
		}
		return last, m.err
	}
}
