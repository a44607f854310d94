// Package state keeps what derive knows of each row: in memory as far as that goes, on local disk beyond, and in a log
// that commits with the derived tables, from which any worker can read it back.
package state

import (
	"cmp"
	"context"
	"encoding/binary"

	"github.com/taplake/taplake/pipeline/data/hashed"
	"github.com/taplake/taplake/sinks/keyindex"
)

// Map has a value for each of some keys. Only one goroutine may use it at a time. After a failure of its disk it
// answers wrongly, and Tidy and Save return that failure, so nothing that rests on such an answer is committed.
type Map struct {
	index *keyindex.Index
	files keyindex.Files
	log   Log
	value []byte
	err   error
}

// Log is the lasting form of a Map.
type Log struct {
	keyindex.Log
	// Bytes is about how large it would be with only the present values.
	Bytes int64 `json:"bytes"`
}

// A log is written afresh when it is so many times as large as it need be, and so many bytes more. The index
// does that by the number of entries, which says little here, where large values change most often.
const (
	wasteFactor = 3
	wasteBytes  = 1 << 20
)

func (l Log) wasteful() bool {
	var stored int64
	for _, s := range l.Segments {
		stored += s.Bytes
	}
	return stored > wasteFactor*l.Bytes+wasteBytes
}

// entryBytes is what a log takes for a key, besides its value.
const entryBytes = len(keyindex.Digest{}) + 2

// The first byte of an entry says whether its key still has a value, since an index cannot lose a key.
const (
	deleted = iota
	present
)

func isPresent(entry []byte) bool { return len(entry) > 0 && entry[0] == present }

// Open makes an empty Map, whose folder on disk has a name that no other open one has.
func Open(pool *keyindex.Pool, name string, files keyindex.Files) *Map {
	index, _ := pool.Open(name, "") // none is ever parked, so that no key lingers on a worker that has lost the workspace
	return &Map{index: index, files: files}
}

// Restore fills an empty Map from what Save gave. It returns keyindex.ErrLogLost, wrapped, if a file is missing or damaged.
func (m *Map) Restore(ctx context.Context, log Log) error {
	m.log = log
	return m.index.Restore(ctx, m.files, log.Log)
}

// Close frees the Map's memory and disk.
func (m *Map) Close() error { return m.index.Close() }

func digestOf(key hashed.Key) (d keyindex.Digest) {
	binary.BigEndian.PutUint64(d[:], key.Hi)
	binary.BigEndian.PutUint64(d[8:], key.Lo)
	return d
}

// Get is the value of a key, or nil. It is valid until the next call of any method.
func (m *Map) Get(key hashed.Key) []byte {
	entry, err := m.index.Get(digestOf(key))
	if m.err = cmp.Or(m.err, err); !isPresent(entry) {
		return nil
	}
	return entry[1:]
}

// Set gives a key a value, or with an empty one takes its value away.
func (m *Map) Set(key hashed.Key, value []byte) {
	old := m.Get(key)
	switch {
	case string(old) == string(value):
		return
	case len(value) == 0:
		m.value, m.log.Keys = append(m.value[:0], deleted), m.log.Keys-1
		m.log.Bytes -= int64(entryBytes)
	case old == nil:
		m.log.Keys, m.log.Bytes = m.log.Keys+1, m.log.Bytes+int64(entryBytes)
		fallthrough
	default:
		m.value = append(append(m.value[:0], present), value...)
	}
	m.log.Bytes += int64(len(value) - len(old))
	m.index.Put(digestOf(key), m.value)
}

// Each visits every key that has a value, in no set order. visit must not change the Map.
func (m *Map) Each(visit func(key hashed.Key, value []byte)) {
	m.err = cmp.Or(m.err, m.index.Each(func(d keyindex.Digest, entry []byte) error {
		if isPresent(entry) {
			visit(hashed.Key{Hi: binary.BigEndian.Uint64(d[:]), Lo: binary.BigEndian.Uint64(d[8:])}, entry[1:])
		}
		return nil
	}))
}

// Tidy spills the Map if the process holds too much. Call it after every few thousand changes.
func (m *Map) Tidy(ctx context.Context) error {
	if m.err == nil && m.index.Crowded() {
		_, _ = m.Save(ctx) // it leaves its failure in m.err
	}
	return m.err
}

// Save stores what has changed, and returns the log that the next commit must keep. If that fails, close the Map.
func (m *Map) Save(ctx context.Context) (Log, error) {
	if m.log.wasteful() {
		m.Scrub(ctx)
	}
	if m.err == nil {
		m.log.Log, m.err = m.index.Save(ctx, m.files, m.log.Log, isPresent)
	}
	if m.err == nil {
		m.err = m.index.Shrink()
	}
	return m.log, m.err
}

// Scrub leaves no trace of a deleted key or a replaced value, in memory, on disk or in the log that Save gives next.
func (m *Map) Scrub(ctx context.Context) {
	if m.err == nil {
		m.log.Log, m.err = m.index.Afresh(ctx, m.files, func(_ keyindex.Digest, entry []byte) bool { return isPresent(entry) })
	}
}
