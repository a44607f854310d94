package quality

import (
	"encoding/binary"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/taplake/taplake/stages/merge/keyindex"
)

// tally keeps counts right as rows come and go.
//
// A commit does not say what a replaced row held. So each key has an entry in an index with its marks:
// what its rows added to the counts, which is taken back when they go. A key whose rows add nothing, as
// most do in a tap without roles, has no entry. The index also has a pair of counters for each value
// that rows can share, and for each second at which some row stops being in the future.
type tally struct {
	*State
	index *keyindex.Index
	err   error // the first failure of the index
}

// markKind says what a row does to a count.
type markKind byte

const (
	fails      markKind = iota + 1
	failsUntil          // a second
	shares              // a business key
	refers              // to a value
	offers              // a value to refer to
)

// mark is a markKind, the place of a Count in four bytes, and then a second or the digest of a value.
type mark []byte

const markHead = 5

var markBytes = [...]int{fails: markHead, failsUntil: markHead + 8, shares: markHead + 16, refers: markHead + 16, offers: markHead + 16}

func appendMark(marks []byte, kind markKind, count int) []byte {
	return binary.LittleEndian.AppendUint32(append(marks, byte(kind)), uint32(count))
}

// space keeps the index's kinds of entry apart.
type space uint64

const (
	marksOfKey space = iota // of a source
	rowsOfValue
	rowsOfSecond
	rowsOfSpan
)

// digestOf need not withstand a forger: a collision would only put a count off.
func digestOf(s space, number int, key []byte) keyindex.Digest {
	return xxh3.Hash128Seed(key, uint64(s)<<32|uint64(number)).Bytes()
}

// nothing stands for a deleted entry, as the index cannot delete.
var nothing = []byte{0}

func wanted(entry []byte) bool { return !slices.Equal(entry, nothing) }

// get reports whether the index has the key, even as nothing. The entry is valid until the next call.
func (t *tally) get(key keyindex.Digest) (entry []byte, stored bool) {
	entry, err := t.index.Get(key)
	if err != nil {
		t.err = err
	}
	if entry != nil && !wanted(entry) {
		return nil, true
	}
	return entry, entry != nil
}

func (t *tally) put(key keyindex.Digest, entry []byte, stored bool) {
	if !stored {
		t.Log.Keys++
	}
	if len(entry) == 0 {
		entry = nothing
	}
	t.index.Put(key, entry)
}

// replace makes marks the only ones of a key.
func (t *tally) replace(key keyindex.Digest, marks []byte) {
	old, stored := t.get(key)
	if slices.Equal(old, marks) {
		return
	}
	t.apply(slices.Clone(old), -1)
	t.apply(marks, +1)
	t.put(key, marks, stored)
}

// extend gives a key more marks.
func (t *tally) extend(key keyindex.Digest, marks []byte) {
	if len(marks) > 0 {
		old, stored := t.get(key)
		t.put(key, slices.Concat(old, marks), stored)
		t.apply(marks, +1)
	}
}

func (t *tally) apply(marks []byte, by int64) {
	for len(marks) > 0 {
		m := mark(marks[:markBytes[marks[0]]])
		marks = marks[len(m):]
		count := int(binary.LittleEndian.Uint32(m[1:]))
		t.Counts[count].Failing += t.effect(m, count, by)
	}
}

// effect adds a mark, or takes one back, and gives the change in its count.
func (t *tally) effect(m mark, count int, by int64) int64 {
	switch markKind(m[0]) {
	case fails:
		return by
	case failsUntil:
		return t.schedule(count, int64(binary.LittleEndian.Uint64(m[markHead:])), by)
	case shares:
		before, after := t.add(keyindex.Digest(m[markHead:]), counters{rows: by})
		return after.repeated() - before.repeated()
	case refers:
		before, after := t.add(keyindex.Digest(m[markHead:]), counters{rows: by})
		return after.dangling() - before.dangling()
	default:
		before, after := t.add(keyindex.Digest(m[markHead:]), counters{targets: by})
		return after.dangling() - before.dangling()
	}
}

// counters is how many rows have a value, and how many rows that they could refer to have it.
type counters struct{ rows, targets int64 }

func (c counters) repeated() int64 {
	if c.rows > 1 {
		return c.rows
	}
	return 0
}

func (c counters) dangling() int64 {
	if c.targets == 0 {
		return c.rows
	}
	return 0
}

func (t *tally) counters(key keyindex.Digest) (c counters, stored bool) {
	entry, stored := t.get(key)
	if entry != nil {
		var width int
		c.rows, width = binary.Varint(entry)
		c.targets, _ = binary.Varint(entry[width:])
	}
	return c, stored
}

func (t *tally) add(key keyindex.Digest, more counters) (before, after counters) {
	before, stored := t.counters(key)
	var buffer [2 * binary.MaxVarintLen64]byte
	entry := buffer[:0]
	if after = (counters{before.rows + more.rows, before.targets + more.targets}); after != (counters{}) {
		entry = binary.AppendVarint(binary.AppendVarint(entry, after.rows), after.targets)
	}
	t.put(key, entry, stored)
	return before, after
}
