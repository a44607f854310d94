package planner

import (
	"cmp"
	"slices"
	"strings"

	"github.com/taplake/taplake/pipeline/data/row"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
)

const elementName = "element"

// wanted is a column before names are settled.
type wanted struct {
	field *field
	path  []string
	claim claim
}

// columnsOf lists the columns of the table whose rows are top.
func columnsOf(top *field, marks rowMarks, isMain bool) []wanted {
	var columns []wanted
	var add func(fields []*field)
	add = func(fields []*field) {
		for _, f := range fields {
			switch {
			case empty(f), isMain && len(f.path) == 1 && hasTable(f):
			case f.link():
				c := claimOf(f)
				if f.is.Column == "" {
					c.want, c.rank = c.want+"_id", respelled
				}
				columns = append(columns, wanted{f, f.id.path, c})
			case flattens(f):
				add(f.fields)
			default:
				columns = append(columns, wanted{f, f.path, claimOf(f)})
			}
		}
	}
	add(top.fields)
	// Keys and times must be columns, so one inside a struct gets a column beside it.
	for _, f := range marks.all() {
		if !slices.ContainsFunc(columns, func(w wanted) bool { return slices.Equal(w.path, f.path) }) {
			columns = append(columns, wanted{f, f.path, claimOf(f)})
		}
	}
	return columns
}

// flattens reports whether a field is an object each of whose fields becomes a column.
func flattens(f *field) bool {
	return f.Kind == row.Struct && !f.link() && len(f.fields) <= tableplan.FlatFields && len(f.path) <= tableplan.FlatLevels
}

// flattenedIn keeps the reader text of the objects that columnsOf takes apart.
func flattenedIn(outer *field) (objects []tableplan.Flattened) {
	for _, f := range outer.fields {
		if empty(f) || !flattens(f) {
			continue
		}
		if docs := (tableplan.Docs{Title: f.is.Title, Description: f.is.Description, Purpose: f.is.Purpose}); docs != (tableplan.Docs{}) {
			objects = append(objects, tableplan.Flattened{Path: f.path, Name: claimOf(f).want, Docs: docs})
		}
		objects = append(objects, flattenedIn(f)...)
	}
	return objects
}

// empty reports whether the workspace has left nothing of a field to store.
func empty(f *field) bool {
	switch {
	case f.hidden:
		return true
	case f.items != nil:
		return empty(f.items)
	}
	return f.Kind == row.Struct && !f.link() && !slices.ContainsFunc(f.fields, func(child *field) bool { return !empty(child) })
}

// nameColumns makes columns, or the fields of a struct, of what is wanted.
func nameColumns(all []wanted, serving []tableplan.Column, reserved []string) []tableplan.Column {
	columns, claims, before := make([]tableplan.Column, len(all)), make([]claim, len(all)), byIdentity(serving)
	for i, w := range all {
		was := cmp.Or(before[identityOf(&tableplan.Column{Path: w.path})], new(tableplan.Column))
		columns[i], claims[i] = newColumn(w.field, was), w.claim
		if columns[i].Path, claims[i].name = w.path, &columns[i].Name; !was.Followed {
			claims[i].serving = was.Name
		}
	}
	settle(claims, reserved...)
	return columns
}

// newColumn plans all of a column but its name, path and ID. It was the given one in the serving plan.
func newColumn(f *field, was *tableplan.Column) tableplan.Column {
	value := f
	if f.link() {
		value = f.id
	}
	c := tableplan.Column{
		Kind: value.Kind, TemporalFormat: value.is.TemporalFormat, Reference: value.reference, Domain: domainOf(value),
		Title: f.is.Title, Description: f.is.Description, Purpose: f.is.Purpose, Icon: f.is.Icon,
		Role: f.is.SemanticRole, Lineage: lineageOf(f), Chosen: namer(f) != nil,
	}
	switch c.Kind {
	case row.Struct:
		fields, reserved := structFields(f)
		c.Fields = nameColumns(fields, was.Fields, reserved)
	case row.List:
		c.Elem = new(newColumn(f.items, cmp.Or(was.Elem, new(tableplan.Column))))
		c.Elem.Name = elementName
	}
	return c
}

// structFields lists the fields of a struct, which keep their spelling. It reserves each name such as
// a.b that Iceberg could not tell from the field b of a sibling a.
func structFields(object *field) (fields []wanted, reserved []string) {
	for _, f := range object.fields {
		if empty(f) {
			continue
		}
		w := wanted{f, f.from(object), claim{want: cmp.Or(f.Name, snake("")), path: f.path}}
		if f.link() {
			w.path, w.claim.want = f.id.from(object), w.claim.want+"_id"
		} else if w.claim.rank = joinedAsIs; fold(f.Name) == f.Name {
			w.claim.rank = asIs
		}
		w.claim.want = cmp.Or(f.is.Column, w.claim.want)
		if outer, _, hasDot := strings.Cut(w.claim.want, "."); hasDot && object.find(outer, false) != nil {
			reserved = append(reserved, w.claim.want)
		}
		fields = append(fields, w)
	}
	return fields, reserved
}

func domainOf(f *field) string {
	parts := []string{strings.ReplaceAll(f.Scalar, "_", "."), f.Format}
	if len(f.Values) > 0 {
		parts = append(parts, "enum:"+digest([]byte(strings.Join(f.Values, "\n"))))
	}
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), " ")
}

// number gives each column the ID that it has in the serving plan, or else one that the table has
// never used. So a column that was removed and comes back does not show what old files hold.
func number(columns, serving []tableplan.Column, last *int) {
	before := byIdentity(serving)
	for i := range columns {
		numberOne(&columns[i], before[identityOf(&columns[i])], last)
	}
}

func numberOne(c, before *tableplan.Column, last *int) {
	if before == nil || before.Kind != c.Kind {
		*last++
		before = &tableplan.Column{ID: *last}
	}
	c.ID = before.ID
	number(c.Fields, before.Fields, last)
	if c.Elem != nil {
		numberOne(c.Elem, before.Elem, last)
	}
}

// identityOf is what makes a column of one plan the same as a column of another: where its values come from.
func identityOf(c *tableplan.Column) string {
	if len(c.Path) == 0 || c.Origin == tableplan.FromRoot && c.Name == tableplan.ParentKeyColumn {
		return c.Name
	}
	return string(c.Origin) + ":" + tableplan.Pointer(c.Path)
}

func byIdentity(columns []tableplan.Column) map[string]*tableplan.Column {
	found := make(map[string]*tableplan.Column, len(columns))
	for i := range columns {
		found[identityOf(&columns[i])] = &columns[i]
	}
	return found
}
