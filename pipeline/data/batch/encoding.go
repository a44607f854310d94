package batch

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/zeebo/xxh3"

	"github.com/taplake/taplake/pipeline/data/record"
	"github.com/taplake/taplake/pipeline/data/row"
)

// ErrDamaged is a message whose records check must send again.
var ErrDamaged = errors.New("a message on the checked topic is not a whole batch")

// Decode reads a message into b, reusing b's memory.
func (b *Batch) Decode(message []byte) error {
	const checksumBytes = 8
	end := len(message) - checksumBytes
	if end < 1 || xxh3.Hash(message[:end]) != binary.LittleEndian.Uint64(message[end:]) {
		return ErrDamaged
	}
	if message[0] < Format {
		return fmt.Errorf("%w: it has the earlier format %d; upgrade check if this goes on", ErrDamaged, message[0])
	}
	if message[0] > Format {
		return fmt.Errorf("check sends batches of format %d, and this merge reads format %d: upgrade merge", message[0], Format)
	}
	w := wire(message[1:end])
	b.Header = Header{
		Generation: w.takeNumber(), PlanVersion: w.takeNumber(), Incarnation: w.takeNumber(), Partition: int(w.takeNumber()),
		Origin: w.takeNumber(), From: w.takeNumber(), To: w.takeNumber(), Flush: w.takeFlag(),
	}
	b.Runs, b.Ends, b.plain = b.Runs[:0], nil, b.plain[:0]
	for range w.takeNumber() {
		load, from := w.takeNumber(), w.takeNumber()
		b.Runs = append(b.Runs, Run{
			Load: load, From: from, To: from + w.takeNumber(), Keyless: w.takeFlag(), Parent: w.takeText(), Version: w.takeNumber(),
		})
	}
	for range w.takeNumber() {
		b.Ends = append(b.Ends, w.takeEnd())
	}
	paths := make([]string, w.takeNumber())
	for i := range paths {
		paths[i] = string(w.takeBytes())
	}
	count := int(w.takeNumber())
	records := wire(w.takeBytes())
	b.skips = w.takeBytes()
	b.PlainBytes = int(w.takeNumber())
	b.Values, b.rows, b.Records = w, b.rows[:0], slices.Grow(b.Records[:0], count)[:count]
	var last place
	for i := range b.Records {
		if err := b.takeRecord(&records, &b.Records[i], &last, paths); err != nil {
			return err
		}
	}
	return nil
}

func (w *wire) takeEnd() End {
	e := End{Load: w.takeNumber(), Offset: w.takeNumber(), Barrier: map[int]int64{}}
	_ = json.Unmarshal(w.takeBytes(), &e.LoadEnd) // the checksum vouches for it
	for range w.takeNumber() {
		partition := int(w.takeNumber())
		e.Barrier[partition] = w.takeNumber()
	}
	return e
}

// A record begins with these flags, which say what it leaves out.
const (
	hasValue = 1 << iota
	hasSeq
	hasHeaders
	hasNotes // refusals, or undeclared or unchanged fields
	invalidOrder
	sameKeys   // the message's key is the merge key
	abridged   // the rows
	keyInValue // the merge key is given by its place there
)

// The byte after a record's flags has its kind, and these.
const (
	hasOrigin = 1 << (7 - iota) // a parent or a table version
	refusedTombstone
	hasWholeHash
	nulled
)

// copiedPayload is the largest refused value that a batch holds a second, uncompressed copy of. The
// copy saves merge from decompressing every value for the sake of one.
const copiedPayload = 64 << 10

var noKey, noHeaders = row.AppendNull(nil), row.AppendList(nil, 0)

// place is what a record's own is counted from: that of the record before it.
type place struct {
	offset, timestamp int64
	valueEnd          int
}

func flagIf(set bool, flag byte) byte {
	if set {
		return flag
	}
	return 0
}

// addRecord encodes a message and its verdict.
func (b *Builder) addRecord(p *part, m *record.Message, v *record.Verdict) {
	flags := flagIf(m.Value != nil, hasValue) | flagIf(v.Seq != record.NoSeq, hasSeq) | flagIf(len(m.Headers) > 0, hasHeaders) |
		flagIf(len(v.Refusals)+len(v.Undeclared)+len(v.Unchanged) > 0, hasNotes) | flagIf(v.InvalidOrder, invalidOrder) |
		flagIf(m.Key != nil && bytes.Equal(m.Key, v.Key), sameKeys)
	keyAt := 0
	if b.abridged.abridge(v, len(m.Value)) {
		var found bool
		keyAt, found = keyPlace(v, m.Value)
		flags |= abridged | flagIf(found, keyInValue)
	}
	kind := byte(v.Kind) | flagIf(len(v.Parent) > 0 || v.Version != 0, hasOrigin) | flagIf(v.Tombstone, refusedTombstone) | flagIf(v.WholeHash != 0, hasWholeHash) |
		flagIf(v.Nulled, nulled)
	w := wire(append(p.records, flags, kind))
	if kind&hasOrigin != 0 {
		w.bytes(v.Parent)
		w.number(v.Version)
	}
	w.number(m.Offset - p.last.offset)
	w.number(m.Timestamp - p.last.timestamp)
	p.last.offset, p.last.timestamp = m.Offset, m.Timestamp
	if flags&hasValue != 0 {
		w.size(len(m.Value))
		p.values = append(binary.LittleEndian.AppendUint32(p.values, uint32(len(m.Value))), m.Value...)
	}
	if w.number(v.Load); flags&hasSeq != 0 {
		w.number(v.Seq)
	}
	w.bytes(v.Order)
	if w = binary.LittleEndian.AppendUint64(w, v.Fingerprint); kind&hasWholeHash != 0 {
		w = binary.LittleEndian.AppendUint64(w, v.WholeHash)
	}

	if w.size(len(v.Key)); flags&keyInValue != 0 {
		w.size(keyAt)
	} else {
		w = append(w, v.Key...)
	}
	if flags&sameKeys == 0 {
		w = row.AppendNullable(w, m.Key)
	}
	if flags&hasHeaders != 0 {
		b.scratch = appendHeaders(b.scratch[:0], m.Headers)
		w.bytes(b.scratch)
	}
	if flags&abridged != 0 {
		w.bytes(b.abridged.steps)
		w.bytes(b.abridged.spelled)
	} else {
		w.bytes(v.Rows)
	}
	if flags&hasNotes != 0 {
		w = p.appendNotes(w, m, v)
	}
	p.records = w
}

// takeRecord decodes what addRecord wrote, and moves last on to it.
func (b *Batch) takeRecord(w *wire, r *Record, last *place, paths []string) (err error) {
	start := w.take(2)
	flags, kind := start[0], start[1]
	if r.Parent, r.Version, r.Tombstone = nil, 0, kind&refusedTombstone != 0; kind&hasOrigin != 0 {
		r.Parent, r.Version = w.takeText(), w.takeNumber()
	}
	last.offset += w.takeNumber()
	last.timestamp += w.takeNumber()
	r.Kind, r.Offset, r.Timestamp, r.InvalidOrder = record.Kind(kind&^(hasOrigin|refusedTombstone|hasWholeHash|nulled)), last.offset, last.timestamp, flags&invalidOrder != 0
	r.Nulled = kind&nulled != 0
	if r.NullValue = flags&hasValue == 0; !r.NullValue {
		r.valueAt = last.valueEnd + 4
		r.valueEnd = r.valueAt + w.takeSize()
		last.valueEnd = r.valueEnd
	}
	if r.Load, r.Seq = w.takeNumber(), record.NoSeq; flags&hasSeq != 0 {
		r.Seq = w.takeNumber()
	}
	r.Order, r.Fingerprint = w.takeBytes(), binary.LittleEndian.Uint64(w.take(8))
	if r.WholeHash = 0; kind&hasWholeHash != 0 {
		r.WholeHash = binary.LittleEndian.Uint64(w.take(8))
	}

	var value []byte
	if flags&abridged != 0 {
		if len(b.plain) == 0 { // rows take about as much as the values that they come from
			b.rows = slices.Grow(b.rows, b.PlainBytes)
		}
		if value, err = b.Value(r); err != nil {
			return err
		}
	}
	if size := w.takeSize(); flags&keyInValue != 0 {
		r.Key = value[w.takeSize():][:size:size]
	} else {
		r.Key = w.take(size)
	}
	if flags&sameKeys != 0 {
		r.MessageKey = b.keep(row.AppendBytes(b.rows, r.Key))
		r.Key = r.MessageKey[len(r.MessageKey)-len(r.Key):]
	} else {
		r.MessageKey = w.takeNullable()
	}
	if r.Headers = noHeaders; flags&hasHeaders != 0 {
		r.Headers = w.takeBytes()
	}
	if flags&abridged != 0 {
		r.Rows = b.keep(abridgement{steps: w.takeBytes(), spelled: w.takeBytes()}.appendRestored(b.rows, value))
	} else {
		r.Rows = w.takeBytes()
	}
	if r.Refusals, r.Undeclared, r.Unchanged = r.Refusals[:0], r.Undeclared[:0], r.Unchanged[:0]; flags&hasNotes != 0 {
		w.takeNotes(r, paths)
	}
	return nil
}

// keep takes b.rows as it has grown, and returns what was added.
func (b *Batch) keep(grown []byte) []byte {
	added := grown[len(b.rows):len(grown):len(grown)]
	b.rows = grown
	return added
}

func (p *part) appendNotes(w wire, m *record.Message, v *record.Verdict) wire {
	w.size(len(v.Refusals))
	for _, r := range v.Refusals {
		if !r.Replaced && len(m.Value) <= copiedPayload {
			r.Replaced, r.Payload = true, m.Value
		}
		w.bytes([]byte(r.Reason))
		w.bytes([]byte(r.Message))
		w.flag(r.Replaced)
		w = row.AppendNullable(w, r.Payload)
	}
	w.size(len(v.Undeclared))
	for _, path := range v.Undeclared {
		w.size(p.pathIndex(path))
	}
	return p.appendUnchanged(w, v.Unchanged)
}

func (w *wire) takeNotes(r *Record, paths []string) {
	for range w.takeSize() {
		r.Refusals = append(r.Refusals, record.Refusal{
			Reason: record.Reason(w.takeBytes()), Message: string(w.takeBytes()),
			Replaced: w.takeFlag(), Payload: row.BytesOf(w.takeNullable()),
		})
	}
	for range w.takeSize() {
		r.Undeclared = append(r.Undeclared, paths[w.takeSize()])
	}
	w.takeUnchanged(r, paths)
}

func (p *part) pathIndex(path string) int {
	i, ok := p.paths[path]
	if !ok {
		if p.paths == nil {
			p.paths = map[string]int{}
		}
		i = len(p.paths)
		p.paths[strings.Clone(path)] = i
	}
	return i
}

func appendHeaders(b []byte, headers []record.Header) []byte {
	b = row.AppendList(b, len(headers))
	for _, h := range headers {
		b = row.AppendBytes(row.AppendStruct(b), strings.ToValidUTF8(h.Key, "\uFFFD"))
		b = row.AppendNullable(b, h.Value)
	}
	return b
}

// wire is bytes being written or read. Reading trusts them: Decode has tested their checksum.
type wire []byte

func (w *wire) number(n int64) { *w = binary.AppendVarint(*w, n) }

func (w *wire) size(n int) { *w = binary.AppendUvarint(*w, uint64(n)) }

func (w *wire) bytes(b []byte) { *w = append(binary.AppendUvarint(*w, uint64(len(b))), b...) }

func (w *wire) flag(set bool) {
	if set {
		*w = append(*w, 1)
	} else {
		*w = append(*w, 0)
	}
}

func (w *wire) take(n int) []byte {
	b := (*w)[:n:n]
	*w = (*w)[n:]
	return b
}

func (w *wire) takeUnsigned() uint64 {
	n, width := uint64((*w)[0]), 1
	if n >= 0x80 {
		n, width = binary.Uvarint(*w)
	}
	*w = (*w)[width:]
	return n
}

// takeNumber undoes the zigzag of binary.AppendVarint.
func (w *wire) takeNumber() int64 {
	n := w.takeUnsigned()
	return int64(n>>1) ^ -int64(n&1)
}

func (w *wire) takeSize() int { return int(w.takeUnsigned()) }

func (w *wire) takeBytes() []byte { return w.take(w.takeSize()) }

// takeText is takeBytes, with nil for none.
func (w *wire) takeText() []byte {
	if text := w.takeBytes(); len(text) > 0 {
		return text
	}
	return nil
}

func (w *wire) takeFlag() bool { return w.take(1)[0] == 1 }

var binaryField = row.Field{Kind: row.Binary}

// takeNullable takes a row value of kind Binary.
func (w *wire) takeNullable() (value []byte) {
	value, *w = row.Cut(*w, &binaryField)
	return value
}
