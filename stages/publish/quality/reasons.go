package quality

import (
	"bytes"
	"iter"

	"github.com/taplake/taplake/pipeline/row"
	"github.com/taplake/taplake/pipeline/tableplan"
)

// reasons reads a table's _parable_validation.
type reasons struct {
	Field int
	// Above is how many steps of a reason's path lead to the row's own object.
	Above int
	// Columns has the column at each path from there. Around has each path above a column or at a child
	// table, with the column if there is just one.
	Columns, Around map[string]string
}

func (t *table) readReasons(plan *tableplan.Tap, planned *tableplan.Table) *reasons {
	column := planned.Column(tableplan.ValidationColumn)
	element := row.Field{ID: column.Elem.ID, Kind: row.Struct}
	for i := range 2 { // path and keyword
		element.Fields = append(element.Fields, leaf{&column.Elem.Fields[i]}.field())
	}
	r := &reasons{Field: len(t.Fields), Columns: map[string]string{}, Around: map[string]string{"": ""}}
	t.Fields = append(t.Fields, row.Field{ID: column.ID, Kind: row.List, Elem: &element})
	for _, c := range planned.Columns {
		if c.Origin == tableplan.FromRecord {
			r.Columns[tableplan.Pointer(c.Path)] = c.Name
			r.surround(c.Path[:max(0, len(c.Path)-1)], c.Name)
		}
	}
	if len(planned.Path) > 0 {
		r.Above = len(planned.Path) + 1
		return r
	}
	for _, child := range plan.Tables[1:] {
		r.surround(child.Path, "")
	}
	return r
}

func (r *reasons) surround(path []string, column string) {
	for ; len(path) > 0; path = path[:len(path)-1] {
		pointer := tableplan.Pointer(path)
		if _, shared := r.Around[pointer]; shared {
			column = ""
		}
		r.Around[pointer] = column
	}
}

// all gives the column and keyword of each reason in a list, but for fields that are no longer planned.
func (r *reasons) all(list []byte) iter.Seq2[string, string] {
	return func(yield func(column, keyword string) bool) {
		text := row.Field{Kind: row.String}
		count, rest := row.ElementsOf(list)
		for range count {
			var path, keyword []byte
			path, rest = row.Cut(rest[1:], &text)
			keyword, rest = row.Cut(rest, &text)
			if column, planned := r.columnAt(row.BytesOf(path)); planned && !yield(column, string(row.BytesOf(keyword))) {
				return
			}
		}
	}
}

func (r *reasons) columnAt(path []byte) (column string, planned bool) {
	for range r.Above {
		next := bytes.IndexByte(path[min(1, len(path)):], '/')
		if next < 0 {
			return "", true
		}
		path = path[1+next:]
	}
	for above := path; len(above) > 0; above = above[:max(0, bytes.LastIndexByte(above, '/'))] {
		if column, planned = r.Columns[string(above)]; planned {
			return column, true
		}
	}
	column, planned = r.Around[string(path)]
	return column, planned
}
