package schema

import (
	"encoding/json"
	"slices"
	"strconv"

	"github.com/taplake/taplake/pipeline/document"
)

// Edit changes how one field is written, and the fields inside it. An array passes Fields on to its items.
type Edit struct {
	// Omit leaves the field out.
	Omit bool `json:"omit,omitempty"`
	// Notes replaces some of the field's annotations, and ItemNotes some of those of its items.
	Notes     map[string]json.RawMessage `json:"notes,omitempty"`
	ItemNotes map[string]json.RawMessage `json:"itemNotes,omitempty"`
	Fields    map[string]*Edit           `json:"fields,omitempty"`
}

// ForItems is the part of the edit that is about an array's items.
func (e *Edit) ForItems() *Edit {
	if e == nil {
		return nil
	}
	return &Edit{Notes: e.ItemNotes, Fields: e.Fields}
}

// ForField is the edit of a field of an object, or nil.
func (e *Edit) ForField(name string) *Edit {
	if e == nil {
		return nil
	}
	return e.Fields[name]
}

// Annotate returns a copy of an object with the edit's notes set in it.
func (e *Edit) Annotate(object *document.Value) *document.Value {
	if e == nil || len(e.Notes) == 0 {
		return object
	}
	annotated := newObject()
	text, _ := json.Marshal(e.Notes) // they were JSON when the edit was made
	notes, _ := document.Parse(text, document.Place{Path: "outputSchema"})
	for _, m := range slices.Concat(object.Members, notes.Members) {
		annotated.Set(m.Key, m.Value)
	}
	return annotated
}

// Standalone writes the record's schema as one document of draft 2020-12, with only the keywords
// that decide whether a value is valid.
func (d *Document) Standalone() json.RawMessage { return d.write(&writer{}, nil) }

// Annotated is like Standalone, but keeps the annotations and applies an edit, which may be nil.
func (d *Document) Annotated(edit *Edit) json.RawMessage {
	return d.write(&writer{annotated: true}, edit)
}

func (d *Document) write(w *writer, edit *Edit) json.RawMessage {
	root := d.record
	for root.alias() {
		root = root.ref
	}
	w.refs = map[*node]string{root: "#"}
	out, definitions := newObject(), newObject()
	out.Set("$schema", document.NewString("https://json-schema.org/draft/2020-12/schema"))
	w.fill(out, root, edit)
	for i := 0; i < len(w.defined); i++ {
		definitions.Set(definitionName(i), w.node(w.defined[i], nil))
	}
	if len(definitions.Members) > 0 {
		out.Set("$defs", definitions)
	}
	return out.JSON()
}

type writer struct {
	annotated bool
	refs      map[*node]string
	defined   []*node
}

func definitionName(i int) string { return "d" + strconv.Itoa(i+1) }

func (w *writer) refTo(n *node) *document.Value {
	if w.annotated && n.builtin {
		return document.NewString("#/definitions/scalars/" + n.scalar)
	}
	if w.refs[n] == "" {
		w.refs[n], w.defined = "#/$defs/"+definitionName(len(w.defined)), append(w.defined, n)
	}
	return document.NewString(w.refs[n])
}

func (w *writer) node(n *node, edit *Edit) *document.Value {
	if n.never {
		return &document.Value{Kind: document.Bool, Text: "false"}
	}
	out := newObject()
	if w.fill(out, n, edit); n.nullable {
		out = orNull(out)
	}
	return edit.Annotate(out)
}

func (w *writer) fill(out *document.Value, n *node, edit *Edit) {
	var inPlace *Edit // for the schemas that describe the same value
	if edit != nil && (edit.Fields != nil || edit.ItemNotes != nil) {
		inPlace = &Edit{Fields: edit.Fields, ItemNotes: edit.ItemNotes}
	}
	for _, m := range n.notes.Members {
		if w.annotated && m.Key != "x-rootType" || m.Key == temporalFormat {
			out.Set(m.Key, m.Value)
		}
	}
	switch {
	case n.ref == nil:
	case n.alias() && n.ref.builtin && !w.annotated:
		w.fill(out, n.ref, nil)
	case inPlace != nil: // others may share the target, so the edit goes into a copy
		place(out, sub{keyword: "allOf"}, w.node(n.ref, inPlace))
	default:
		out.Set("$ref", w.refTo(n.ref))
	}
	for _, m := range n.rules.Members {
		if m.Key == "required" {
			m.Value = newList(slices.DeleteFunc(slices.Clone(m.Value.Items), func(name *document.Value) bool { return edit.omits(name.Text) })...)
		}
		out.Set(m.Key, m.Value)
	}
	for _, s := range n.subs {
		switch {
		case s.keyword == "properties" && edit.omits(s.name):
		case s.keyword == "properties":
			place(out, s, w.node(s.node, edit.ForField(s.name)))
		case s.keyword == "items":
			place(out, s, w.node(s.node, inPlace.ForItems()))
		case applicators[s.keyword].inPlace:
			place(out, s, w.node(s.node, inPlace))
		default:
			place(out, s, w.node(s.node, nil))
		}
	}
}

func (e *Edit) omits(name string) bool { return e.ForField(name) != nil && e.ForField(name).Omit }

// place puts a written subschema under its keyword.
func place(out *document.Value, s sub, written *document.Value) {
	holder := out.Get(s.keyword)
	switch arity := applicators[s.keyword].arity; {
	case arity == single:
		holder = written
	case arity == listed && holder == nil:
		holder = newList(written)
	case arity == listed:
		holder.Items = append(holder.Items, written)
	default:
		if holder == nil {
			holder = newObject()
		}
		holder.Set(s.name, written)
	}
	out.Set(s.keyword, holder)
}

// orNull lets null pass a written schema.
func orNull(out *document.Value) *document.Value {
	null := document.NewString("null")
	if slices.ContainsFunc(out.Members, func(m document.Member) bool {
		return m.Key == "$ref" || m.Key == "const" || applicators[m.Key].inPlace
	}) {
		either, nothing := newObject(), newObject()
		nothing.Set("type", null)
		either.Set("anyOf", newList(out, nothing))
		return either
	}
	for keyword, extra := range map[string]*document.Value{"type": null, "enum": {Kind: document.Null}} {
		same := func(v *document.Value) bool { return v.Kind == extra.Kind && v.Text == extra.Text }
		if v := out.Get(keyword); v != nil && !slices.ContainsFunc(itemsOf(v), same) {
			out.Set(keyword, newList(append(slices.Clone(itemsOf(v)), extra)...))
		}
	}
	return out
}
