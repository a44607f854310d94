package quality

import (
	"slices"
	"strings"

	"github.com/taplake/taplake/pipeline/row"
	"github.com/taplake/taplake/pipeline/tableplan"
)

// leaf is a column, and then a field for each struct on the way to a scalar.
type leaf []*tableplan.Column

// leavesOf lists the scalars of a table's own that are in no list. Of two with one path, it has the column.
func leavesOf(t *tableplan.Table) (leaves []leaf) {
	seen := map[string]bool{}
	for queue := (leaf{}).below(t.Columns); len(queue) > 0; queue = queue[1:] {
		l, path := queue[0], tableplan.Pointer(queue[0].path())
		if l.last().Origin != tableplan.FromRecord {
			continue
		}
		if queue = append(queue, l.below(l.last().Fields)...); l.last().Kind.Scalar() && !seen[path] {
			leaves, seen[path] = append(leaves, l), true
		}
	}
	return leaves
}

func leafAt(leaves []leaf, path []string) leaf {
	if i := slices.IndexFunc(leaves, func(l leaf) bool { return slices.Equal(l.path(), path) }); i >= 0 {
		return leaves[i]
	}
	return nil
}

func (l leaf) below(columns []tableplan.Column) (all []leaf) {
	for i := range columns {
		all = append(all, append(slices.Clip(l), &columns[i]))
	}
	return all
}

func (l leaf) last() *tableplan.Column { return l[len(l)-1] }

func (l leaf) path() (path []string) {
	for _, c := range l {
		path = append(path, c.Path...)
	}
	return path
}

func (l leaf) name() string {
	names := make([]string, len(l))
	for i, c := range l {
		names[i] = c.Name
	}
	return strings.Join(names, ".")
}

// field is the leaf's column with nothing else in it.
func (l leaf) field() row.Field {
	f := row.Field{ID: l[0].ID, Kind: l[0].Kind}
	if len(l) > 1 {
		f.Fields = []row.Field{l[1:].field()}
	}
	return f
}

// read has a leaf read with each row.
func (t *table) read(l leaf) value {
	at := slices.IndexFunc(t.Fields, func(f row.Field) bool { return f.ID == l.last().ID })
	if at < 0 {
		at, t.Fields = len(t.Fields), append(t.Fields, l.field())
	}
	return value{at, len(l) - 1, l.last().Kind}
}
