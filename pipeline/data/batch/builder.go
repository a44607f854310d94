package batch

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"maps"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/taplake/taplake/pipeline/data/compress"
	"github.com/taplake/taplake/pipeline/data/record"
)

// Builder gathers checked messages of one partition, in offset order, into a batch for each shard.
type Builder struct {
	// Series, if set, compresses the messages' values.
	Series *compress.Series

	parts    []part
	runs     []Run
	ends     []End
	size     int
	scratch  []byte
	abridged abridgement
}

// part is one shard's share.
type part struct {
	count           int
	records, values []byte
	last            place
	skips           []byte
	lastSkip        place
	paths           map[string]int
	out             []byte
}

// NewBuilder makes an empty builder.
func NewBuilder(shards int) *Builder { return &Builder{parts: make([]part, shards)} }

// Shards is how many batches Finish gives.
func (b *Builder) Shards() int { return len(b.parts) }

// Size is the bytes that were added since the last Finish, a little overhead for each message included.
func (b *Builder) Size() int { return b.size }

// Add copies in a message, for the shard of its key. Those without one take turns.
func (b *Builder) Add(m *record.Message, v *record.Verdict) {
	if v.Kind == record.Skipped {
		b.addSkip(m, v)
	} else {
		b.AddFrom(m.Offset, m, v)
	}
}

// AddFrom is Add for a message that had another offset in its topic, which decides its turn. Even one that is
// skipped becomes a record.
func (b *Builder) AddFrom(offset int64, m *record.Message, v *record.Verdict) {
	keyless := len(v.Key) == 0
	if v.Load > 0 && v.Kind != record.End {
		b.extendRuns(Run{Load: v.Load, From: m.Offset, To: m.Offset + 1, Keyless: keyless || v.Damaged(), Parent: v.Parent, Version: v.Version})
	}
	shard := int(offset % int64(len(b.parts)))
	if !keyless {
		shard = ShardOf(v.Key, len(b.parts))
	}
	const overhead = 64
	b.size += len(m.Key) + len(v.Parent) + max(len(m.Value), len(v.Rows)) + overhead
	for i := range v.Refusals { // what is shown of a few bytes of Avro may be megabytes of JSON
		b.size += len(v.Refusals[i].Payload)
	}
	b.parts[shard].count++
	if b.addRecord(&b.parts[shard], m, v); v.Kind == record.Truncate {
		b.spread(shard, m, v)
	}
}

// AddEnd is Add for the end of a load that is yet to be decided, with the end offset of every source partition.
func (b *Builder) AddEnd(m *record.Message, v *record.Verdict, barrier map[int]int64) {
	b.ends = append(b.ends, End{LoadEnd: v.End, Load: v.Load, Offset: m.Offset, Barrier: maps.Clone(barrier)})
	b.Add(m, v)
}

func (b *Builder) extendRuns(next Run) {
	if n := len(b.runs); n > 0 {
		if last := &b.runs[n-1]; last.To == next.From && last.Load == next.Load && last.Keyless == next.Keyless &&
			last.Version == next.Version && bytes.Equal(last.Parent, next.Parent) {
			last.To = next.To
			return
		}
	}
	next.Parent = bytes.Clone(next.Parent)
	b.runs = append(b.runs, next)
}

// Finish encodes each shard's batch and empties the builder. The batches are valid until the next Finish.
func (b *Builder) Finish(h Header) [][]byte {
	b.scratch = b.appendShared(b.scratch[:0], h)
	batches := make([][]byte, len(b.parts))
	for i := range b.parts {
		batches[i] = b.parts[i].finish(b.scratch, b.Series)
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
		w.bytes(r.Parent)
		w.number(r.Version)
	}
	w.number(int64(len(b.ends)))
	for _, e := range b.ends {
		w.number(e.Load)
		w.number(e.Offset)
		said, _ := json.Marshal(e.LoadEnd) // it has only flags, numbers and text
		w.bytes(said)
		w.number(int64(len(e.Barrier)))
		for _, partition := range slices.Sorted(maps.Keys(e.Barrier)) {
			w.number(int64(partition))
			w.number(e.Barrier[partition])
		}
	}
	return w
}

func (p *part) finish(shared []byte, series *compress.Series) []byte {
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
	w.bytes(p.records)
	w.bytes(p.skips)
	w.number(int64(len(p.values)))
	if len(p.values) > 0 {
		w = series.Zstd(w, p.values)
	}
	p.out = binary.LittleEndian.AppendUint64(w, xxh3.Hash(w))
	p.count, p.records, p.values, p.last = 0, p.records[:0], p.values[:0], place{}
	p.skips, p.lastSkip = p.skips[:0], place{}
	clear(p.paths)
	return p.out
}
