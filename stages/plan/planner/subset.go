package planner

import (
	"encoding/json"
	"slices"

	"github.com/taplake/taplake/pipeline/document"
	"github.com/taplake/taplake/pipeline/plugin"
	"github.com/taplake/taplake/pipeline/row"
	"github.com/taplake/taplake/pipeline/schema"
)

var workspaceAnnotations = []string{"title", "description", "x-purpose", "x-icon", embedAnnotation, "x-exclude"}

// differ works out how an outputSchema differs from the plugin's schema, and refuses what it may not change.
type differ struct{ problems plugin.Problems }

// field compares a field at a level: 0 for the record, 1 for its fields.
func (d *differ) field(base, narrowed *schema.Field, level int) *schema.Edit {
	edit := &schema.Edit{Notes: d.notes(base, narrowed, level), Fields: map[string]*schema.Edit{}}
	at := narrowed.Source.Place()
	switch {
	case base.Cut || narrowed.Cut || base.Own && narrowed.Object: // a recursive type, which either may spell out further
		return edit.OrNil()
	case base.Kind == row.Struct && narrowed.Kind == row.JSON && narrowed.Object: // with every field left out
	case base.Kind != narrowed.Kind || base.Own != narrowed.Own:
		d.problems.Add(at, "is %s, but %s in the plugin; an outputSchema cannot change a type", kindText(narrowed.Kind), kindText(base.Kind))
		return nil
	}
	for what, same := range [...]bool{
		base.Format == narrowed.Format, slices.Equal(base.Values, narrowed.Values),
		slices.Equal(base.Bounds, narrowed.Bounds), base.Required == narrowed.Required,
	} {
		if !same {
			d.problems.Add(at, "differs from the plugin in %s; write it as the plugin does",
				[...]string{"its format", "its enum or const", "its bounds or pattern", "whether it is required"}[what])
		}
	}
	d.contents(edit, base, narrowed, level)
	return edit.OrNil()
}

func (d *differ) contents(edit *schema.Edit, base, narrowed *schema.Field, level int) {
	if base.Items != nil {
		edit.Items = d.field(base.Items, narrowed.Items, level+1)
	}
	var known []string
	for _, f := range base.Fields {
		known = append(known, f.Name)
		if kept := narrowed.Field(f.Name); kept == nil {
			edit.Fields[f.Name] = &schema.Edit{Omit: true}
		} else if inner := d.field(f, kept, level+1); inner != nil {
			edit.Fields[f.Name] = inner
		}
	}
	for _, f := range narrowed.Fields {
		if base.Field(f.Name) == nil {
			d.problems.Add(f.Source.Place(), "the plugin has no field %s here, and an outputSchema cannot add one; %s", f.Name, document.Hint(f.Name, known))
		}
	}
}

// notes returns the annotations that the workspace has changed, with false for one that it has removed.
func (d *differ) notes(base, narrowed *schema.Field, level int) map[string]json.RawMessage {
	changed := map[string]json.RawMessage{}
	for _, name := range annotationNames {
		was, is := annotation(base, name), annotation(narrowed, name)
		switch {
		case was.Canonical() == is.Canonical():
		case !slices.Contains(workspaceAnnotations, name):
			d.problems.Add(narrowed.Source.Place(), "%s differs from the plugin's, and an outputSchema can change only reader text, "+
				"x-transformEmbed and x-exclude; write it as the plugin does", name)
		case name == "x-exclude" && level != 1:
			d.problems.Add(narrowed.Source.Place(), "x-exclude is only for a field of the record itself; to hide one further in, leave it out")
		case is != nil:
			changed[name] = is.JSON()
		case was.Kind == document.String:
			changed[name] = json.RawMessage(`""`)
		default:
			changed[name] = json.RawMessage("false")
		}
	}
	return changed
}

// annotation is nil where the field lacks one, or has it empty or switched off.
func annotation(f *schema.Field, name string) *document.Value {
	v := f.Notes.Get(name)
	if v == nil || switchedOff(document.Member{Key: name, Value: v}) || v.Kind == document.String && v.Text == "" {
		return nil
	}
	return v
}
