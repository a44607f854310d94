package planner

import (
	"slices"

	"github.com/taplake/taplake/pipeline/data/row"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
)

const embedAnnotation = "x-transformEmbed"

func (t *tap) findEmbeds() {
	for f := range t.record.everywhere {
		if !f.is.Embed.On || f.gone() || !t.embeddable(f) {
			continue
		}
		if embed := t.embed(f); embed.Text.Stored() {
			t.plan.Embeds = append(t.plan.Embeds, embed)
		}
	}
}

// embeddable refuses an x-transformEmbed whose options do not suit its field.
func (t *tap) embeddable(f *field) bool {
	options, leaf := f.is.Embed.Details, f
	for leaf.items != nil {
		leaf = leaf.items
	}
	objects := f.items != nil && leaf.Kind == row.Struct || f.top() && f != t.record && f.Kind == row.Struct
	var problem string
	switch notion := options.Format == tableplan.Notion; {
	case notion && (f.value().reference == nil || outermostArray(f) != nil):
		problem = "has format notion, which goes on a foreign key outside any array; add x-transformForeignKey"
	case !notion && options.Order != "":
		problem = "has order, which only format notion reads; add that format, or remove order"
	case objects && options.Text == "":
		problem = "is on an array of objects; set text to the field of each item that holds the text"
	case options.Label != "" && options.Text == "", options.Text != "" && !objects && leaf.Kind != row.JSON:
		problem = "has text or label, which go together on an array of objects; remove them"
	case f == t.record, !objects && f.Kind == row.Struct && options.Format != tableplan.ADF && !notion:
		problem = "is on an object; put it on the field that holds the text, or set format to adf"
	default:
		return true
	}
	t.refuse(f, "%s %s", embedAnnotation, problem)
	return false
}

// outermostArray is the array of objects, in the record's own row, that f is or is inside of, or nil.
func outermostArray(f *field) (array *field) {
	for around := range f.outwards {
		if around.items != nil && !around.top() && (around.items.Kind == row.Struct || f != around && f != around.items) {
			array = around
		}
	}
	return array
}

// scope is a record or an element, with the columns that hold its fields.
type scope struct {
	top     *field
	columns []tableplan.Column
}

// locate's Ref is not Stored if the workspace has hidden the field.
func (s scope) locate(f *field) tableplan.Ref {
	if f.gone() {
		return tableplan.Ref{}
	}
	ref, _ := tableplan.Locate(s.columns, f.value().from(s.top))
	return ref
}

func (t *tap) embed(f *field) tableplan.Embed {
	options := f.is.Embed.Details
	root := scope{t.record, t.plan.Main().Columns}
	embed, inner := tableplan.Embed{Format: options.Format}, root
	if array := outermostArray(f); array != nil {
		located, element := locateArray(t.plan, array.path)
		embed.Array, inner = &located, scope{array.items, element.Fields}
	}
	switch {
	case options.Text == "":
		embed.Text = t.embeddedText(f, f, inner)
	case f.Kind == row.JSON || f.items != nil && f.items.Kind == row.JSON:
		embedJSON(&embed, inner.locate(f), f)
	default:
		if text := t.named(f, "text", f, options.Text); text != nil {
			embed.Text = t.embeddedText(f, text, inner)
		}
		embed.Label = t.optionalRef(f, "label", f, options.Label, inner)
	}
	for _, name := range options.Context {
		if f.within(inner.top) && inner.top != t.record && inner.top.find(name, true) != nil {
			embed.ItemContext = appendRef(embed.ItemContext, t.optionalRef(f, "context", inner.top, name, inner))
		} else {
			embed.Context = appendRef(embed.Context, t.optionalRef(f, "context", t.record, name, root))
		}
	}
	if options.Format == tableplan.Notion {
		embed.Tap, embed.Order = f.value().reference.Tap, t.optionalRef(f, "order", t.record, options.Order, root)
	}
	return embed
}

// embeddedText locates text. A flattened Atlassian document has all of it in its content.
func (t *tap) embeddedText(marked, text *field, in scope) tableplan.Ref {
	ref := in.locate(text)
	if content := text.find("content", false); !ref.Stored() && content != nil && marked.is.Embed.Details.Format == tableplan.ADF {
		ref, text = in.locate(content), content
	}
	if !ref.Stored() && !text.gone() && !empty(text) {
		t.refuse(marked, "%s reads %s, which has no column of its own; mark that x-json", embedAnnotation, text)
	}
	return ref
}

// embedJSON reads text and label inside a column of JSON, where the schema says nothing about them.
func embedJSON(embed *tableplan.Embed, column tableplan.Ref, f *field) {
	options := f.is.Embed.Details
	if embed.Array == nil && column.Stored() {
		embed.Array, column = &tableplan.Array{Ref: column}, tableplan.Ref{Kind: row.JSON}
	}
	inside := func(name string) tableplan.Ref {
		ref, path := column, f.pathOf(name)
		ref.Source, ref.Inside = slices.Concat(ref.Source, path), slices.Concat(ref.Inside, path)
		return ref
	}
	if embed.Text = inside(options.Text); options.Label != "" {
		embed.Label = new(inside(options.Label))
	}
}

// named finds the field that an option of the annotation on marked names, or refuses it.
func (t *tap) named(marked *field, option string, from *field, name string) *field {
	found := from.find(name, true)
	if found == nil {
		for from.items != nil {
			from = from.items
		}
		t.refuse(marked, "%s of %s names %s, which the schema lacks; %s", option, embedAnnotation, name, from.hint(name))
	}
	return found
}

// optionalRef is nil for an empty name, and for a field that the workspace has hidden.
func (t *tap) optionalRef(marked *field, option string, from *field, name string, in scope) *tableplan.Ref {
	if name == "" {
		return nil
	}
	found := t.named(marked, option, from, name)
	if found == nil || found.gone() || empty(found) {
		return nil
	}
	ref := in.locate(found)
	if !ref.Stored() || option == "order" && !ref.Kind.Scalar() {
		t.refuse(marked, "%s of %s names %s, which is no single value of the row; name a scalar", option, embedAnnotation, name)
		return nil
	}
	return &ref
}

func appendRef(refs []tableplan.Ref, ref *tableplan.Ref) []tableplan.Ref {
	if ref == nil {
		return refs
	}
	return append(refs, *ref)
}
