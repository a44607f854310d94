package resources

import (
	"bytes"
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/zeebo/xxh3"

	"github.com/taplake/taplake/pipeline/data/hashed"
	"github.com/taplake/taplake/pipeline/limits"
	"github.com/taplake/taplake/sinks/tables"
	"github.com/taplake/taplake/stages/derive/facts"
	"github.com/taplake/taplake/stages/derive/internal/state"
)

// access.openings is an inverted index: for each subject and each parent, the list of the rows that it opens. Trino
// spends a third of a microsecond on each row of a table that it filters and joins, however narrow, but next to nothing
// on a long text that it passes over. So a list is one text, and only those of the reader are taken apart. An ID for
// each distinct access would not do, since where each row has its own owner and folder there are as many as rows.
//
// A list is cut into parts, so that a change rewrites little. A row joins the last part, and its record says which that was.

const (
	// partBytes is the size from which a part takes no more rows.
	partBytes = 4 << 10
	// partOverhead is about what a part holds in memory besides its entries.
	partOverhead = 256
)

var keyEscapes = strings.NewReplacer("%", "%25", ",", "%2C")

// part is a row of access.openings.
type part struct {
	tap *tap
	listing
	id      hashed.Key
	since   int64
	entries []byte // each ends with a comma
}

// openings changes parts in memory, and writes each once at the next flush.
type openings struct {
	out    *tables.Writer
	stored *state.Map

	touched []*part
	byID    hashed.Map[*part]
	last    hashed.Map[*part] // by the ID of its list
	bytes   int

	value state.Value
	entry []byte
}

// move takes a row out of the lists of its old record, and puts it in those of the new, which learns in which parts.
func (o *openings) move(t *tap, r *facts.Row, old, now *record) {
	key := keyEscapes.Replace(r.Key)
	old.eachListing(func(name string, l *listing) {
		o.remove(o.open(t, listing{name, l.expiresAt, l.part}), key, r.Version)
	})
	now.eachListing(func(name string, l *listing) {
		p := o.lastPart(t, name, l.expiresAt)
		if l.part = p.part; len(p.entries) == 0 {
			p.since = r.Version
		}
		o.entry = append(p.appendEntry(o.entry[:0], key, r.Version), ',')
		before := cap(p.entries)
		p.entries = append(p.entries, o.entry...)
		o.bytes += cap(p.entries) - before
	})
	if o.bytes > limits.DeriveListBytes {
		o.flush()
	}
}

func (c *record) eachListing(visit func(name string, l *listing)) {
	for i := range c.grants {
		if l := &c.grants[i]; l.part != unlisted {
			visit(l.name, l)
		}
	}
	for i := range c.parents {
		if l := &c.parents[i].listing; l.part != unlisted {
			visit(tables.ParentMark+l.name, l)
		}
	}
}

func (p *part) appendEntry(b []byte, key string, version int64) []byte {
	return append(append(strconv.AppendInt(b, version-p.since, 10), ':'), key...)
}

// remove takes out one entry of a key. The version counts only for an event, as it is otherwise that of the new row.
func (o *openings) remove(p *part, key string, version int64) {
	o.entry = p.appendEntry(o.entry[:0], key, version)
	for start := 0; start < len(p.entries); {
		end := start + bytes.IndexByte(p.entries[start:], ',')
		entry := p.entries[start:end]
		if bytes.Equal(entry, o.entry) || !p.tap.events && string(entry[bytes.IndexByte(entry, ':')+1:]) == key {
			p.entries = slices.Delete(p.entries, start, end+1)
			return
		}
		start = end + 1
	}
}

// idOf is the ID of a part, or with unlisted that of its list, under which the number of the last part is stored.
func (o *openings) idOf(t *tap, l listing) hashed.Key {
	o.value = o.value[:0]
	o.value.AddText(l.name)
	o.value.AddNumber(facts.Never - l.expiresAt)
	o.value.AddNumber(l.part)
	return xxh3.Hash128Seed(o.value, t.seed+listSeries)
}

func (o *openings) open(t *tap, l listing) *part {
	id := o.idOf(t, l)
	p := o.byID.Get(id)
	if p != nil {
		return p
	}
	p = &part{tap: t, listing: l, id: id}
	if v := state.Value(o.stored.Get(id)); len(v) > 0 {
		p.since = v.Number()
		p.entries = bytes.Clone(v)
	}
	o.byID.Set(id, p)
	o.touched, o.bytes = append(o.touched, p), o.bytes+partOverhead+cap(p.entries)
	return p
}

// lastPart is the part of a list that has room for another row.
func (o *openings) lastPart(t *tap, name string, expiresAt int64) *part {
	list := o.idOf(t, listing{name, expiresAt, unlisted})
	p := o.last.Get(list)
	if p == nil {
		var number int64
		if v := state.Value(o.stored.Get(list)); len(v) > 0 {
			number = v.Number()
		}
		p = o.open(t, listing{name, expiresAt, number})
		o.last.Set(list, p)
	}
	if len(p.entries) >= partBytes {
		p = o.open(t, listing{name, expiresAt, p.part + 1})
		o.last.Set(list, p)
		o.value = o.value[:0]
		o.value.AddNumber(p.part)
		o.stored.Set(list, o.value)
	}
	return p
}

// flush writes the parts in the order of their names, in which they compress best.
func (o *openings) flush() {
	slices.SortFunc(o.touched, func(a, b *part) int {
		return cmp.Or(cmp.Compare(a.tap.seed, b.tap.seed), strings.Compare(a.name, b.name))
	})
	for _, p := range o.touched {
		label, expires := strconv.FormatInt(p.part, 10), p.expiresAt != facts.Never
		if expires {
			label += " until " + strconv.FormatInt(p.expiresAt, 10)
		}
		o.out.Begin(tables.Openings, p.tap.Connection, p.tap.Name, p.name, label)
		if o.value = o.value[:0]; len(p.entries) > 0 {
			o.out.Row().LongIf(expires, p.expiresAt).Long(p.since).Bytes(p.entries[:len(p.entries)-1])
			o.value.AddNumber(p.since)
			o.value = append(o.value, p.entries...)
		}
		o.out.End()
		o.stored.Set(p.id, o.value)
	}
	*o = openings{out: o.out, stored: o.stored}
}
