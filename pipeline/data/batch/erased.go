package batch

import "github.com/taplake/taplake/pipeline/data/record"

// erased is all that is kept of the verdict on a message that an erasure keeps out.
func erased(v *record.Verdict, erasure int64) record.Verdict {
	return record.Verdict{Kind: record.Erased, Load: v.Load, Seq: record.NoSeq, Fingerprint: uint64(erasure)}
}

// AddErased is Add for a message that the erasure with some number keeps out. Its load counts it as one with a key,
// unless it is damaged and so may have held other records too.
func (b *Builder) AddErased(m *record.Message, v *record.Verdict, erasure int64) {
	if v.Kind == record.Skipped {
		return
	}
	if v.Load > 0 {
		b.extendRuns(Run{Load: v.Load, From: m.Offset, To: m.Offset + 1, Keyless: v.Damaged(), Parent: v.Parent, Version: v.Version})
	}
	const overhead = 64
	b.size += overhead
	p := &b.parts[m.Offset%int64(len(b.parts))]
	p.count++
	b.addRecord(p, &record.Message{Offset: m.Offset, Timestamp: m.Timestamp}, new(erased(v, erasure)))
}

// Erased is the record as AddErased would have had it.
func (r *Record) Erased(erasure int64) Record {
	bare := Record{Verdict: erased(&r.Verdict, erasure), Offset: r.Offset, Timestamp: r.Timestamp, MessageKey: noKey, Headers: noHeaders, NullValue: true}
	if r.Kind == record.Skipped {
		bare.Kind = record.Skipped
	}
	return bare
}

// Erasure is the number of the erasure that has kept out a record of the kind Erased.
func (r *Record) Erasure() int64 { return int64(r.Fingerprint) }
