// Package envelope opens Debezium's change events. It takes the JSON of a message, whichever format that came in, and
// gives the operation, its place in the source's log, and the row as plain JSON with the values that the source had.
//
// A topic needs no setting for its shape: each message shows whether it has Connect's schema around it, and whether it
// is a whole event or the row that ExtractNewRecordState left of one.
package envelope

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/taplake/taplake/pipeline/data/checker/internal/tape"
	"github.com/taplake/taplake/pipeline/data/decode"
	"github.com/taplake/taplake/pipeline/data/decode/wiretype"
	"github.com/taplake/taplake/pipeline/data/position"
	"github.com/taplake/taplake/pipeline/data/record"
	"github.com/taplake/taplake/pipeline/limits"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
)

// Op is what a message says has happened. Those that Debezium names have its letters.
type Op byte

// The operations.
const (
	Create   Op = 'c'
	Update   Op = 'u'
	Read     Op = 'r' // by a snapshot
	Delete   Op = 'd'
	Truncate Op = 't'
	Notice   Op = 'm' // a message that an application wrote to the log
	// Write is a row that does not say how it came to be.
	Write Op = 'w'
	// Tombstone has no value. It follows a Delete, or stands in for one.
	Tombstone Op = 'x'
)

// Change is an opened message.
type Change struct {
	Op Op
	// Row is a JSON object: the row after the change or, for a Delete, before it. A Tombstone and a Notice have none.
	Row []byte
	// Type describes Row, and is nil unless the message had a schema.
	Type *wiretype.Type
	// Wrapped says that the message was a whole event, and Marked that a bare row had fields or headers of one.
	Wrapped, Marked bool
	At              position.Point
	// Table is a hash of the table's name, or 0 unless the message is a whole event that has one.
	Table uint64
	// Snapshot says that the row was read from the table, not from the log.
	Snapshot bool
	// Unavailable has the fields that Row lacks because the source sent a placeholder, each as a path of one name.
	Unavailable [][]string
}

// AppendOrder appends the change's ordering value.
func (c *Change) AppendOrder(b []byte) []byte {
	if c.Snapshot {
		return position.AppendRead(b, c.At, c.Table)
	}
	return position.AppendChange(b, c.At, c.Table)
}

// Opener opens the messages of one tap, for one goroutine.
type Opener struct {
	columns     []tableplan.SourceColumn
	placeholder placeholder
	// wanted has the fields of an event, such as __op, that the tap declares.
	wanted  []string
	schemas schemaCache
	layouts map[*wiretype.Type]*layout

	value, key   document
	change       Change
	facts        facts
	row, keyText []byte
	scratch      []byte
	decoded      []byte
	where        [2 * longestLSN]byte
}

// New makes an opener for a tap with some columns, whose connector has a placeholder other than the default, or "".
func New(columns []tableplan.SourceColumn, unavailable string) *Opener {
	o := &Opener{columns: columns, placeholder: newPlaceholder(unavailable), layouts: map[*wiretype.Type]*layout{}}
	for _, c := range columns {
		if IsAdded(c.Name) && !c.Dropped {
			o.wanted = append(o.wanted, c.Name)
		}
	}
	return o
}

func malformed(format string, args ...any) *record.Refusal {
	return &record.Refusal{Reason: record.Malformed, Message: fmt.Sprintf(format, args...)}
}

// Open opens a message's value. The result is valid until the next call.
func (o *Opener) Open(value decode.Part, headers []record.Header) (*Change, *record.Refusal) {
	c := &o.change
	*c = Change{Op: Tombstone, Unavailable: c.Unavailable[:0]}
	if len(value.Text) == 0 {
		return c, nil
	}
	d := &o.value
	if r := d.read(value, &o.schemas); r != nil {
		return nil, r
	}
	switch d.Kind(d.root) {
	case tape.Null: // where the tombstone of an unwrapped delete went through a converter
		return c, nil
	case tape.Object:
	default:
		return nil, malformed("the value is not a JSON object")
	}
	if e := d.event(); e.isOne(d) {
		return c, o.openEvent(e)
	}
	o.openRow(headers)
	return c, nil
}

// event has the members of a whole change event.
type event struct{ op, before, after, source tape.Value }

func (d *document) event() (e event) {
	for member := range d.Children(d.root) {
		switch string(d.Name(member)) {
		case "op":
			e.op = member
		case "before":
			e.before = member
		case "after":
			e.after = member
		case "source":
			e.source = member
		}
	}
	return e
}

// isOne tells an event from the row of a table whose columns have these names, where they would not be objects.
func (e event) isOne(d *document) bool {
	sourced, imaged := d.Kind(e.source) == tape.Object, d.Kind(e.before) == tape.Object || d.Kind(e.after) == tape.Object
	return d.Kind(e.op) == tape.String && (sourced || imaged) || sourced && imaged
}

func opOf(text []byte) (Op, bool) {
	if len(text) == 1 && strings.IndexByte("curdtm", text[0]) >= 0 {
		return Op(text[0]), true
	}
	return Write, false
}

func (o *Opener) openEvent(e event) *record.Refusal {
	c, d := &o.change, &o.value
	var known bool
	if c.Op, known = opOf(d.Text(e.op)); !known {
		return malformed("the change event's op is not one of c, u, r, d, t and m")
	}
	c.Wrapped, o.facts = true, facts{}
	if d.Kind(e.source) == tape.Object {
		for member := range d.Children(e.source) {
			o.facts.note(d.Name(member), d.scalar(member))
		}
	}
	c.Table = o.facts.tableHash()
	if o.place(); c.Snapshot || c.Op == Truncate {
		o.retime(micros(d.scalar(d.Member(d.root, "ts_ms"))))
	}
	image, name := e.after, "after"
	switch {
	case c.Op == Notice:
		return nil
	case c.Op == Truncate && len(c.At.Place) == 0 && c.At.Time == 0:
		return malformed("the truncate's source has neither a place in the log nor a time, so it is not known which rows came before it")
	case c.Op == Truncate:
		image = tape.None
	case c.Op == Delete:
		image, name, e.before = e.before, "before", tape.None
	case d.Kind(image) == tape.String:
		return malformed("the change event's after is text, as MongoDB's connector writes it; unwrap such events with ExtractNewDocumentState")
	case d.Kind(image) != tape.Object:
		return malformed("the change event has no row in after")
	}
	l := o.layoutOf(fieldOf(d.described, name))
	b := o.appendMembers(append(o.row[:0], '{'), d, image, e.before, l)
	for _, name := range o.wanted {
		b = o.appendFact(b, name, e, l)
	}
	o.row = closed(b, '}')
	c.Row, c.Type = o.row, l.converted
	return nil
}

// openRow opens what ExtractNewRecordState left.
func (o *Opener) openRow(headers []record.Header) {
	c, d := &o.change, &o.value
	o.facts = facts{}
	for _, h := range headers {
		c.Marked = o.facts.noteAdded([]byte(h.Key), bytes.Trim(h.Value, `"`)) || c.Marked
	}
	for member := range d.Children(d.root) {
		if name := d.Name(member); len(name) > len(addedPrefix) && name[0] == addedPrefix[0] {
			c.Marked = o.facts.noteAdded(name, d.scalar(member)) || c.Marked
		}
	}
	if c.Op, _ = opOf(o.facts.op); string(o.facts.deleted) == "true" {
		c.Op = Delete
	} else if c.Op == Write && slices.ContainsFunc(headers, func(h record.Header) bool { return h.Key == "__debezium.oldkey" }) {
		c.Op = Create // the second half of a change of key
	}
	o.place()
	l := o.layoutOf(d.described)
	o.row = closed(o.appendMembers(append(o.row[:0], '{'), d, d.root, tape.None, l), '}')
	c.Row, c.Type = o.row, l.converted
}

// Key opens a message's key: it takes off Connect's schema, and converts the members of an object. Any other key is
// returned as it is. The result is valid until the next call.
func (o *Opener) Key(key decode.Part) []byte {
	d, text := &o.key, key.Text
	if key.Text = decode.Unframed(text); !bytes.HasPrefix(bytes.TrimSpace(key.Text), []byte("{")) || d.read(key, &o.schemas) != nil {
		return text
	}
	switch d.Kind(d.root) {
	case tape.Null:
		return nil
	case tape.Object:
		o.keyText = closed(o.appendMembers(append(o.keyText[:0], '{'), d, d.root, tape.None, o.layoutOf(d.described)), '}')
	default:
		c := wireConversion(d.described)
		o.keyText = o.appendValue(o.keyText[:0], d, d.root, &c)
	}
	return o.keyText
}

// closed ends a container, each of whose values has a comma after it.
func closed(b []byte, bracket byte) []byte {
	if last := len(b) - 1; b[last] == ',' {
		b = b[:last]
	}
	return append(b, bracket)
}

// appendMembers appends the columns of a row, if it is one. A placeholder takes the value from before, if that has it.
func (o *Opener) appendMembers(b []byte, d *document, image, before tape.Value, l *layout) []byte {
	if d.Kind(image) != tape.Object {
		return b
	}
	for member := range d.Children(image) {
		c, v := l.fields.Find(d.NameHash(member)), member
		if c == nil {
			c = &unknown
		}
		if c.dropped || !c.declared && isAdded(d.Name(member)) {
			continue
		}
		if d == &o.value && o.placeholder.is(d, v) {
			if v = d.Member(before, string(d.Name(member))); d.Kind(v) == tape.Null || o.placeholder.is(d, v) || len(d.Text(v)) < leastToasted {
				o.noteUnavailable(c, d.Name(member))
				continue
			}
		}
		b = append(o.appendValue(d.AppendName(b, member), d, v, c), ',')
	}
	return b
}

// leastToasted tells a value that PostgreSQL keeps out of line from the fillers of a before that has only the key.
const leastToasted = 64

func (o *Opener) noteUnavailable(c *conversion, name []byte) {
	path := c.path
	if path == nil {
		path = []string{string(name)}
	}
	o.change.Unavailable = append(o.change.Unavailable, path)
}

// document is a key or a value, without Connect's schema around it.
type document struct {
	tape.Tape
	root      tape.Value
	described *wiretype.Type // or nil
	rest      []byte
	parser    func(*tape.Tape, []byte) *tape.Error // or nil
}

// ParseWith has values parsed by a function that may share the work with other taps.
func (o *Opener) ParseWith(parse func(*tape.Tape, []byte) *tape.Error) { o.value.parser = parse }

func (d *document) parse(text []byte) *tape.Error {
	if d.parser == nil {
		return d.Parse(text)
	}
	return d.parser(&d.Tape, text)
}

// scalar is the text of a string, a number or a boolean, and nil for anything else.
func (d *document) scalar(v tape.Value) []byte {
	if kind := d.Kind(v); kind == tape.Null || kind >= tape.Array {
		return nil
	}
	return d.Text(v)
}

func (d *document) read(part decode.Part, cache *schemaCache) *record.Refusal {
	if len(part.Text) > limits.ChangeBytes {
		return &record.Refusal{Reason: record.TooLarge, Message: fmt.Sprintf("the change event has %d bytes, and the limit is %d", len(part.Text), limits.ChangeBytes)}
	}
	if described, rest, found := cache.cut(part.Text); found {
		// The payload keeps an object around it, so that it nests as deep as when its schema is parsed.
		d.rest = append(append(d.rest[:0], '{'), rest...)
		if d.parse(d.rest) == nil && d.End(tape.Root+1) == d.End(tape.Root) {
			d.root, d.described = tape.Root+1, described
			return nil
		}
	}
	if err := d.parse(part.Text); err != nil && err.TooDeep {
		return &record.Refusal{Reason: record.TooDeep, Message: fmt.Sprintf("the change event nests deeper than %d levels", limits.RecordDepth)}
	} else if err != nil {
		return malformed("the value is not JSON: %s", err)
	}
	d.root, d.described = tape.Root, part.Type
	if schema, payload := Pair(&d.Tape); payload != tape.None && part.Type == nil {
		d.root, d.described = payload, cache.learn(&d.Tape, schema)
	}
	return nil
}

// Pair finds the two members that Connect's JSON converter writes, if the document on a tape is just those.
func Pair(t *tape.Tape) (schema, payload tape.Value) {
	schema, payload = t.Member(tape.Root, "schema"), t.Member(tape.Root, "payload")
	if schema == tape.None || t.Count(tape.Root) != 2 || t.Kind(schema) != tape.Null && t.Kind(schema) != tape.Object {
		return tape.None, tape.None
	}
	return schema, payload
}
