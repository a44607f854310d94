package batch

import (
	"encoding/binary"
	"maps"
	"slices"
	"strings"

	"github.com/zeebo/xxh3"

	"github.com/taplake/taplake/pipeline/compress"
	"github.com/taplake/taplake/pipeline/record"
	"github.com/taplake/taplake/pipeline/row"
)

// copiedPayload is the largest refused value that a batch holds a second, uncompressed copy of. The
// copy saves merge from decompressing every value for the sake of one.
const copiedPayload = 64 << 10

// Builder gathers checked messages of one partition, in offset order, into a batch for each shard.
type Builder struct {
	parts   []part
	runs    []Run
	ends    []End
	size    int
	scratch []byte
}

// part is one shard's share.
type part struct {
	count           int
	records, values []byte
	paths           map[string]int
	out             []byte
}

// NewBuilder makes an empty builder.
func NewBuilder(shards int) *Builder { return &Builder{parts: make([]part, shards)} }

// Size is the bytes that were added since the last Finish, a little overhead for each message included.
func (b *Builder) Size() int { return b.size }

// Add copies in a message that is not the end of a load.
func (b *Builder) Add(m *record.Message, v *record.Verdict) {
	keyless := len(v.Key) == 0
	if v.Load > 0 {
		b.extendRuns(Run{Load: v.Load, From: m.Offset, To: m.Offset + 1, Keyless: keyless})
	}
	shard := int(m.Offset % int64(len(b.parts)))
	if !keyless {
		shard = ShardOf(v.Key, len(b.parts))
	}
	b.add(&b.parts[shard], m, v)
}

// AddEnd copies in the end of a load, with the end offset of every source partition.
func (b *Builder) AddEnd(m *record.Message, v *record.Verdict, barrier map[int]int64) {
	end := End{LoadEnd: record.LoadEnd{Full: v.End.Full}, Load: v.Load, Offset: m.Offset, Barrier: maps.Clone(barrier)}
	if v.End.Count != nil {
		end.Count = new(*v.End.Count)
	}
	b.ends = append(b.ends, end)
	b.add(&b.parts[0], m, v)
}

func (b *Builder) extendRuns(next Run) {
	if n := len(b.runs); n > 0 {
		if last := &b.runs[n-1]; last.To == next.From && last.Load == next.Load && last.Keyless == next.Keyless {
			last.To = next.To
			return
		}
	}
	b.runs = append(b.runs, next)
}

func (b *Builder) add(p *part, m *record.Message, v *record.Verdict) {
	const overhead = 64
	b.size += len(m.Key) + max(len(m.Value), len(v.Rows)) + overhead
	p.count++
	w := wire(p.records)
	w.number(m.Offset)
	w.number(m.Timestamp)
	w = appendNullable(w, m.Key)
	b.scratch = appendHeaders(b.scratch[:0], m.Headers)
	w.bytes(b.scratch)
	if m.Value == nil {
		w.number(-1)
	} else {
		w.number(int64(len(p.values)))
		p.values = append(binary.LittleEndian.AppendUint32(p.values, uint32(len(m.Value))), m.Value...)
	}
	w = append(w, byte(v.Kind))
	w.number(v.Load)
	if w.flag(v.Seq != record.NoSeq); v.Seq != record.NoSeq {
		w.number(v.Seq)
	}
	w.bytes(v.Key)
	w.bytes(v.Order)
	w.flag(v.InvalidOrder)
	w = binary.LittleEndian.AppendUint64(w, v.Fingerprint)
	w = b.appendRows(w, v, m.Value)
	w.number(int64(len(v.Refusals)))
	for _, r := range v.Refusals {
		if !r.Replaced && len(m.Value) <= copiedPayload {
			r.Replaced, r.Payload = true, m.Value
		}
		w.bytes([]byte(r.Reason))
		w.bytes([]byte(r.Message))
		w.flag(r.Replaced)
		w = appendNullable(w, r.Payload)
	}
	w.number(int64(len(v.Undeclared)))
	for _, path := range v.Undeclared {
		w.number(int64(p.pathIndex(path)))
	}
	p.records = w
}

func (b *Builder) appendRows(w wire, v *record.Verdict, value []byte) wire {
	rows, abridged := appendAbridged(b.scratch[:0], v, value)
	b.scratch = rows
	if !abridged {
		rows = v.Rows
	}
	w.flag(abridged)
	w.bytes(rows)
	return w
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

func appendNullable(b, value []byte) []byte {
	if value == nil {
		return row.AppendNull(b)
	}
	return row.AppendBytes(b, value)
}

func appendHeaders(b []byte, headers []record.Header) []byte {
	b = row.AppendList(b, len(headers))
	for _, h := range headers {
		b = row.AppendBytes(row.AppendStruct(b), strings.ToValidUTF8(h.Key, "\uFFFD"))
		b = appendNullable(b, h.Value)
	}
	return b
}

// Finish encodes each shard's batch and empties the builder. The batches are valid until the next Finish.
func (b *Builder) Finish(h Header) [][]byte {
	b.scratch = b.appendShared(b.scratch[:0], h)
	batches := make([][]byte, len(b.parts))
	for i := range b.parts {
		batches[i] = b.parts[i].finish(b.scratch)
	}
	b.runs, b.ends, b.size = b.runs[:0], nil, 0
	return batches
}

func (b *Builder) appendShared(w wire, h Header) []byte {
	w = append(w, Format)
	for _, n := range []int64{h.Generation, h.PlanVersion, h.Incarnation, int64(h.Partition), h.Origin, h.From, h.To} {
		w.number(n)
	}
	w.flag(h.Flush)
	w.number(int64(len(b.runs)))
	for _, r := range b.runs {
		w.number(r.Load)
		w.number(r.From)
		w.number(r.To - r.From)
		w.flag(r.Keyless)
	}
	w.number(int64(len(b.ends)))
	for _, e := range b.ends {
		w.number(e.Load)
		w.number(e.Offset)
		w.flag(e.Full)
		if w.flag(e.Count != nil); e.Count != nil {
			w.number(*e.Count)
		}
		w.number(int64(len(e.Barrier)))
		for _, partition := range slices.Sorted(maps.Keys(e.Barrier)) {
			w.number(int64(partition))
			w.number(e.Barrier[partition])
		}
	}
	return w
}

func (p *part) finish(shared []byte) []byte {
	w := wire(append(p.out[:0], shared...))
	paths := make([]string, len(p.paths))
	for path, i := range p.paths {
		paths[i] = path
	}
	w.number(int64(len(paths)))
	for _, path := range paths {
		w.bytes([]byte(path))
	}
	w.number(int64(p.count))
	w = append(w, p.records...)
	w.number(int64(len(p.values)))
	if len(p.values) > 0 {
		w = compress.Zstd(w, p.values)
	}
	p.out = binary.LittleEndian.AppendUint64(w, xxh3.Hash(w))
	p.count, p.records, p.values = 0, p.records[:0], p.values[:0]
	clear(p.paths)
	return p.out
}
