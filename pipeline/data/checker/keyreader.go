package checker

import (
	"bytes"
	"slices"
	"strings"

	"github.com/taplake/taplake/pipeline/data/checker/internal/gleaning"
	"github.com/taplake/taplake/pipeline/data/decode"
	"github.com/taplake/taplake/pipeline/data/record"
	"github.com/taplake/taplake/pipeline/data/row"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
)

// KeyReader tells whose a message is. It reads nothing but keys, holds them to no rule of the schema, and goes further
// than a Checker where a message is broken. It is for one goroutine.
type KeyReader struct {
	own, attached *Checker
	speller       *Checker // takes nothing from the message
	fields        []keyField
	keys          [][]byte
}

// keyField is a field that the key is, or is made of.
type keyField struct {
	path      []string
	spellings [][]string // the path under each name that it has had
	kind      row.Kind   // 0 if it has no column
}

// NewKeyReader makes a reader of a plan's keys.
func NewKeyReader(plan *tableplan.Tap) (*KeyReader, error) {
	main := *plan.Main()
	main.Columns, main.Ordering, main.PartitionDate = []tableplan.Column{*main.Column(main.MergeKey[0])}, "", ""
	bare := tableplan.Tap{
		Name: plan.Name, Schema: []byte(`{}`), Tables: []tableplan.Table{main}, SyntheticKey: plan.SyntheticKey, Renames: plan.Renames,
		DataKind: plan.DataKind, Deletion: plan.Deletion, TombstoneRule: plan.TombstoneRule,
	}
	reading := bare
	reading.Decoding, reading.SourceColumns, reading.FromMessage = plan.Decoding, plan.SourceColumns, plan.FromMessage
	var lenient []byte
	if plan.Lenient {
		lenient = plan.Schema
	}
	r := new(KeyReader)
	for _, part := range []struct {
		checker **Checker
		plan    *tableplan.Tap
		options Options
	}{
		{&r.own, &reading, Options{LenientSchema: lenient}},
		{&r.attached, &reading, Options{LenientSchema: lenient, IgnoreHeaders: true}},
		{&r.speller, &bare, Options{}},
	} {
		program, err := Compile(part.plan, part.options)
		if err != nil {
			return nil, err
		}
		*part.checker = program.NewChecker()
	}
	for _, path := range plan.KeyPaths() {
		field := keyField{path: path, spellings: plan.Renames.Spellings(path)}
		if ref, _ := tableplan.Locate(plan.Main().Columns, path); len(ref.Inside) == 0 {
			field.kind = ref.Kind
		}
		r.fields = append(r.fields, field)
	}
	return r, nil
}

// Sent is a message, with what it takes to read it.
type Sent struct {
	*record.Message
	Writers  decode.Writers
	Attached bool
	// OtherKey says that its producer went by another key than the reader's, so that a bare value in it means nothing.
	OtherKey bool
}

// Keys gives the key of a message or, if it has none that can be relied on, each that it plainly holds. They are
// valid until the next call.
//
// Such a message goes by the first of these that it has: the key's fields wherever they can be made out, the message's
// own key, a header with the key's name, and the long words of a value that is no record at all. So a record that
// only mentions somebody is not taken for theirs.
func (r *KeyReader) Keys(m Sent) [][]byte {
	c := r.own
	if m.Attached {
		c = r.attached
	}
	c.Schemas, r.keys = m.Writers, r.keys[:0]
	v := c.Check(m.Message)
	switch bare := len(m.Value) == 0 || c.change.Row == nil && c.opener != nil; {
	case v.Kind == record.End || v.Kind == record.Truncate || v.Kind == record.Skipped:
		return nil
	case len(v.Key) == 0 || bare && m.OtherKey && !isObject(c.decodeKey(m.Message).Text):
	case !v.Damaged():
		return append(r.keys, v.Key)
	default:
		r.keys = append(r.keys, bytes.Clone(v.Key))
	}
	text, damaged := c.value.Text, v.Damaged()
	if len(text) == 0 {
		text = m.Value
	}
	if c.keyFromMessage() {
		return append(r.keys, v.Key)
	}
	if named := r.addNamed(text); named || len(r.keys) > 0 || m.OtherKey {
		return r.keys
	}
	if c.readTombstone(m.Message) == nil {
		r.keys = append(r.keys, v.Key)
	}
	if len(r.fields) != 1 {
		return r.keys
	}
	field := r.fields[0]
	for _, h := range m.Headers {
		if strings.EqualFold(h.Key, field.path[len(field.path)-1]) && m.Attached {
			r.keys = append(r.keys, r.spell([]string{string(h.Value)})...)
		}
	}
	if damaged && field.kind == row.String && c.plan.SyntheticKey == nil {
		r.keys = slices.AppendSeq(r.keys, gleaning.Words(text))
	}
	return r.keys
}

// addNamed adds the keys that text has under the names of their fields, and reports whether it names any.
func (r *KeyReader) addNamed(text []byte) bool {
	var values [][]string
	for _, field := range r.fields {
		values = append(values, gleaning.Members(text, field.spellings))
	}
	for n := 0; len(values) > 0; n++ {
		parts := make([]string, len(values))
		for i := range parts {
			if n == len(values[i]) {
				return n > 0
			}
			parts[i] = values[i][n]
		}
		r.keys = append(r.keys, r.spell(parts)...)
	}
	return false
}
