package tableplan

import (
	"cmp"
	"slices"
)

// Plans tell columns apart by the paths of their fields, which a rename changes. So whoever compares two
// plans first has one of them spelled as the other is. Only paths change: columns keep their names and IDs,
// and Schema stays as it is. A path that is added to Tap must be added to respelled.

// As is the plan with its fields under the names that a later plan has for them. Where the later plan makes
// one field of two, only one takes the new name.
func (t *Tap) As(later *Tap) *Tap {
	if len(later.Renames) == 0 {
		return t
	}
	was := t.namesOf(later.Renames)
	return t.respelled(func(path []string) []string {
		path = slices.Clone(path)
		for i, name := range path {
			if r := later.Renames.Find(path[:i], name); r != nil && cmp.Or(was[r], name) == name {
				path[i] = r.Name
			}
		}
		return path
	})
}

// Before is the plan with its fields under the names that an earlier plan has for them.
func (t *Tap) Before(earlier *Tap) *Tap {
	if len(t.Renames) == 0 {
		return t
	}
	return t.respelled(t.PathsBefore(earlier))
}

// PathsBefore gives what spells a path of this plan as an earlier plan does.
func (t *Tap) PathsBefore(earlier *Tap) func([]string) []string {
	was := earlier.namesOf(t.Renames)
	return func(path []string) []string { return t.Renames.back(path, was) }
}

func (rs Renames) back(path []string, was map[*Rename]string) []string {
	then := slices.Clone(path)
	for i, name := range path {
		if r := rs.Find(path[:i], name); r != nil && r.Name == name {
			then[i] = cmp.Or(was[r], name)
		}
	}
	return then
}

// namesOf finds the name that the plan has for each of a later plan's renamed fields, if it has the field.
func (t *Tap) namesOf(later Renames) map[*Rename]string {
	was, tiers := map[*Rename]string{}, []map[string]bool{t.stored(), t.mentioned()}
	for i := range later {
		r := &later[i]
		object := Pointer(later.back(r.Path, was))
		for _, has := range tiers {
			if at := slices.IndexFunc(r.Names(), func(name string) bool { return has[object+Pointer([]string{name})] }); at >= 0 {
				was[r] = r.Names()[at]
				break
			}
		}
	}
	return was
}

// StoredPaths lists the path of each column, struct field and child table, through every element of the arrays on the way.
func (t *Tap) StoredPaths() (paths [][]string) {
	t.EachColumn(func(_ *Table, path []string, _ *Column) { paths = append(paths, path) })
	for i := 1; i < len(t.Tables); i++ {
		paths = append(paths, t.Tables[i].Path)
	}
	return paths
}

// EachColumn visits the columns and struct fields that records fill, each with its path from the record.
func (t *Tap) EachColumn(visit func(table *Table, path []string, c *Column)) {
	var each func(table *Table, from []string, columns []Column)
	each = func(table *Table, from []string, columns []Column) {
		for i := range columns {
			if c := &columns[i]; c.Origin == FromRecord {
				path := slices.Concat(from, c.Path)
				visit(table, path, c)
				each(table, path, c.Innermost().Fields)
			}
		}
	}
	for i := range t.Tables {
		each(&t.Tables[i], t.Tables[i].Path, t.Tables[i].Columns)
	}
}

// Innermost is the column or, of a list, the element that is no list.
func (c *Column) Innermost() *Column {
	for c.Elem != nil {
		c = c.Elem
	}
	return c
}

func (t *Tap) stored() map[string]bool { return withOuter(t.StoredPaths()) }

func (t *Tap) mentioned() map[string]bool {
	var paths [][]string
	for _, name := range t.Excluded {
		paths = append(paths, []string{name})
	}
	t.respelled(func(path []string) []string {
		paths = append(paths, path)
		return path
	})
	return withOuter(paths)
}

// withOuter has the JSON Pointer of each path, and of each object around it.
func withOuter(paths [][]string) map[string]bool {
	pointers := map[string]bool{}
	for _, path := range paths {
		for ; len(path) > 0; path = path[:len(path)-1] {
			pointers[Pointer(path)] = true
		}
	}
	return pointers
}

// Clone copies the plan, so that its tables and columns can be changed.
func (t *Tap) Clone() *Tap { return t.respelled(func(path []string) []string { return path }) }

// respelling maps a path from the record to one of the same length.
type respelling func([]string) []string

// within maps a path that starts at another.
func (to respelling) within(from, path []string) []string {
	if len(path) == 0 {
		return path
	}
	return to(slices.Concat(from, path))[len(from):]
}

func (to respelling) path(path *[]string) { *path = to.within(nil, *path) }

func (to respelling) ref(from []string, r *Ref) { r.Source = to.within(from, r.Source) }

// names maps the first of a field's names, and lists the others.
func (to respelling) names(object, all []string) (name string, others []string) {
	name = to.within(object, all[:1])[0]
	return name, slices.DeleteFunc(all, func(other string) bool { return other == name })
}

// changed is a copy of a list with each item changed.
func changed[T any](list []T, change func(*T)) []T {
	list = slices.Clone(list)
	for i := range list {
		change(&list[i])
	}
	return list
}

// changedOne is changed for an item that may be missing.
func changedOne[T any](item *T, change func(*T)) *T {
	if item != nil {
		item = new(*item)
		change(item)
	}
	return item
}

// respelled copies the plan with each path mapped. It leaves out Excluded, which has every name of its
// fields, and the embeds, which only the plan that serves is asked about.
func (t *Tap) respelled(to respelling) *Tap {
	plan := *t
	plan.Tables = changed(t.Tables, func(table *Table) {
		table.Columns = to.columns(table.Path, table.Columns)
		table.Flattened = changed(table.Flattened, func(f *Flattened) { f.Path = to.within(table.Path, f.Path) })
		to.path(&table.Path)
	})
	plan.TombstoneRule = changedOne(t.TombstoneRule, func(rule *TombstoneRule) { to.path(&rule.Path) })
	plan.SyntheticKey = changedOne(t.SyntheticKey, func(key *SyntheticKey) {
		to.path(&key.Output)
		key.Fields = changed(key.Fields, to.path)
	})
	plan.Fingerprint = changed(t.Fingerprint, to.path)
	plan.Narrowed = changed(t.Narrowed, func(n *Narrowing) {
		n.Only = changed(n.Only, func(name *string) { *name = to.within(n.Path, []string{*name})[0] })
		slices.Sort(n.Only)
		to.path(&n.Path)
	})
	plan.Renames = changed(t.Renames, func(r *Rename) {
		r.Name, r.Formerly = to.names(r.Path, r.Names())
		to.path(&r.Path)
	})
	plan.Access.Fields = changed(t.Access.Fields, func(f *AccessField) { to.ref(nil, &f.Ref) })
	plan.Access.Arrays = changed(t.Access.Arrays, func(array *AccessArray) {
		array.Fields = changed(array.Fields, func(f *AccessField) { to.ref(array.Source, &f.Ref) })
		to.ref(nil, &array.Ref)
	})
	plan.SourceColumns = changed(t.SourceColumns, func(c *SourceColumn) {
		c.Name, c.Formerly = to.names(nil, append([]string{c.Name}, c.Formerly...))
	})
	plan.Where = changedOne(t.Where, func(where *Where) { to.path(&where.Path) })
	plan.FromMessage = changed(t.FromMessage, func(f *MessageField) { to.path(&f.Path) })
	plan.Follow = t.Follow.respelled(to)
	return &plan
}

func (to respelling) columns(from []string, columns []Column) []Column {
	return changed(columns, func(c *Column) { to.column(from, c) })
}

func (to respelling) column(from []string, c *Column) {
	if c.Origin == FromRoot {
		from = nil
	}
	path := slices.Concat(from, c.Path)
	c.Moved = c.Moved || !slices.Equal(to.within(nil, path), path)
	c.Path, c.Fields = to.within(from, c.Path), to.columns(path, c.Fields)
	c.Elem = changedOne(c.Elem, func(element *Column) { to.column(path, element) })
}
