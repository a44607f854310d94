package schema

import (
	"encoding/json"
	"slices"

	"github.com/taplake/taplake/pipeline/document"
)

// Edit is a change to one field and to those inside it. A nil *Edit changes nothing.
type Edit struct {
	// Omit leaves the field out.
	Omit bool `json:"omit,omitempty"`
	// Notes replaces some of the field's annotations.
	Notes  map[string]json.RawMessage `json:"notes,omitempty"`
	Fields map[string]*Edit           `json:"fields,omitempty"`
	Items  *Edit                      `json:"items,omitempty"`
}

// Omits reports whether the field is left out.
func (e *Edit) Omits() bool { return e != nil && e.Omit }

// ForItems is the edit of an array's items.
func (e *Edit) ForItems() *Edit {
	if e == nil {
		return nil
	}
	return e.Items
}

// ForField is the edit of a field of an object.
func (e *Edit) ForField(name string) *Edit {
	if e == nil {
		return nil
	}
	return e.Fields[name]
}

// OrNil is nil in place of an edit that changes nothing.
func (e *Edit) OrNil() *Edit {
	if !e.Omit && len(e.Notes) == 0 && len(e.Fields) == 0 && e.Items == nil {
		return nil
	}
	return e
}

// Annotate returns an object with the edit's notes set in it, and leaves the given one as it is.
func (e *Edit) Annotate(object *document.Value) *document.Value {
	if e == nil || len(e.Notes) == 0 {
		return object
	}
	// The notes were cut from a document that had been parsed, so neither step can fail.
	text, _ := json.Marshal(e.Notes)
	notes, _ := document.Parse(text, document.Place{Path: "outputSchema"})
	annotated := newObject()
	for _, m := range slices.Concat(object.Members, notes.Members) {
		annotated.Set(m.Key, m.Value)
	}
	return annotated
}

// inner is the edit of the field's contents alone.
func (e *Edit) inner() *Edit {
	if e == nil {
		return nil
	}
	return (&Edit{Fields: e.Fields, Items: e.Items}).OrNil()
}

// omissions is the edit without its notes.
func (e *Edit) omissions() *Edit {
	if e == nil {
		return nil
	}
	kept := &Edit{Omit: e.Omit, Items: e.Items.omissions(), Fields: map[string]*Edit{}}
	for name, field := range e.Fields {
		if field = field.omissions(); field != nil {
			kept.Fields[name] = field
		}
	}
	return kept.OrNil()
}
