package planner

import (
	"cmp"
	"slices"

	"github.com/taplake/taplake/pipeline/data/row"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
)

var systemNames = []string{tableplan.ValidationColumn, tableplan.LoadIDColumn, tableplan.LoadedAtColumn, tableplan.EventDateColumn}

// layOut plans the main table and the child tables, all but their names.
func (t *tap) layOut() {
	marks, serving := t.marks[t.record], t.servingTable(nil)
	reserved := t.reservedNames(serving)
	if t.declared.History {
		reserved = append(reserved, historyNames...)
	}
	if marks.bucket != nil {
		reserved = append(reserved, tableplan.BucketField)
	}
	main := tableplan.Table{Columns: nameColumns(columnsOf(t.record, marks, true), serving.Columns, reserved), Docs: t.mainDocs()}
	main.MergeKey, main.Flattened = []string{nameOf(&main, marks.key)}, flattenedIn(t.record)
	main.Ordering, main.EventTime = nameOf(&main, marks.ordering), nameOf(&main, marks.eventTime)
	main.PartitionDate = nameOf(&main, marks.partitionDate)
	t.planLayout(&main, marks.bucket)
	t.plan.Tables = []tableplan.Table{finish(main, serving)}
	for _, f := range t.record.fields {
		if !hasTable(f) {
			continue
		}
		t.marks[f.items] = t.marksOf(f.items, first(f.items.where(func(inner *field) bool { return isDedupKey(inner) && len(inner.path) == 1 })))
		if !f.hidden {
			t.plan.Tables = append(t.plan.Tables, t.childTable(f, &main))
		}
	}
}

// hasTable reports whether a field of the record is an array of objects.
func hasTable(f *field) bool { return f.Kind == row.List && f.items.Kind == row.Struct }

func (t *tap) servingTable(path []string) *tableplan.Table {
	return cmp.Or(t.serving.TableAt(path), new(tableplan.Table))
}

func (t *tap) mainDocs() tableplan.Docs {
	docs, is := t.declared.Docs, &t.record.is
	return tableplan.Docs{
		Title: cmp.Or(docs.Title, is.Title), Description: cmp.Or(t.declared.Description, is.Description),
		Purpose: cmp.Or(docs.Purpose, t.declared.Purpose, is.Purpose), Icon: cmp.Or(docs.Icon, t.declared.Icon, is.Icon),
	}
}

func (t *tap) childTable(array *field, main *tableplan.Table) tableplan.Table {
	marks, serving, is, item := t.marks[array.items], t.servingTable(array.path), &array.is, &array.items.is
	marks.ordering = nil // the root's decides
	own := columnsOf(array.items, marks, false)
	table := tableplan.Table{
		Path: array.path, MergeKey: []string{tableplan.ParentKeyColumn, tableplan.OrdinalColumn}, Flattened: flattenedIn(array.items),
		Docs: tableplan.Docs{
			Title: cmp.Or(is.Title, item.Title), Description: cmp.Or(is.Description, item.Description),
			Purpose: cmp.Or(is.Purpose, item.Purpose), Icon: cmp.Or(is.Icon, item.Icon),
		},
		Columns: []tableplan.Column{
			copyOfRoot(main, main.MergeKey[0], tableplan.ParentKeyColumn, "The key of the row that this is an element of."),
			{Name: tableplan.OrdinalColumn, Kind: row.Long, Origin: tableplan.FromOrdinal, Description: "The element's place in its array, from 0."},
		},
	}
	table.Ordering = carry(&table, main, main.Ordering, own)
	if table.EventTime = table.Ordering; marks.eventTime == nil && main.EventTime != main.Ordering {
		table.EventTime = carry(&table, main, main.EventTime, own)
	}
	reserved := t.reservedNames(serving)
	for _, c := range table.Columns {
		reserved = append(reserved, c.Name)
	}
	table.Columns = append(table.Columns, nameColumns(own, serving.Columns, reserved)...)
	table.ElementKey, table.PartitionDate = nameOf(&table, marks.key), nameOf(&table, marks.partitionDate)
	if marks.eventTime != nil || main.EventTime == "" {
		table.EventTime = nameOf(&table, marks.eventTime)
	}
	return finish(table, serving)
}

// carry gives a child table a copy of a column of the main table, if name is not empty, and returns its name there.
func carry(child, main *tableplan.Table, name string, own []wanted) string {
	if name == "" {
		return ""
	}
	as := name
	for child.Column(as) != nil || slices.ContainsFunc(own, func(w wanted) bool { return w.claim.want == as }) {
		as = "parent_" + as
	}
	child.Columns = append(child.Columns, copyOfRoot(main, name, as, "A copy of "+name+" of the row that this is an element of."))
	return as
}

func copyOfRoot(main *tableplan.Table, name, as, description string) tableplan.Column {
	source := cmp.Or(main.Column(name), new(tableplan.Column)) // a tap with no key is being refused
	return tableplan.Column{
		Name: as, Kind: source.Kind, Origin: tableplan.FromRoot, Path: source.Path, TemporalFormat: source.TemporalFormat, Description: description,
		Chosen: source.Chosen,
	}
}

// nameOf is the name of the column of a marked field, or empty for nil.
func nameOf(table *tableplan.Table, f *field) string {
	if f != nil {
		if _, c := tableplan.Locate(table.Columns, f.path); c != nil {
			return c.Name
		}
	}
	return ""
}

// finish adds the system columns, and numbers the fields.
func finish(table tableplan.Table, serving *tableplan.Table) tableplan.Table {
	text := func(name string) tableplan.Column { return tableplan.Column{Name: name, Kind: row.String} }
	table.Columns = append(slices.Clip(table.Columns),
		tableplan.Column{
			Name: tableplan.ValidationColumn, Kind: row.List, Origin: tableplan.FromCheck,
			Description: "Where the record did not match its schema. Null for a clean row.",
			Elem:        &tableplan.Column{Name: elementName, Kind: row.Struct, Fields: []tableplan.Column{text("path"), text("keyword"), text("message")}},
		},
		tableplan.Column{Name: tableplan.LoadIDColumn, Kind: row.Long, Origin: tableplan.FromMerge, Description: "The load that brought this version."},
		tableplan.Column{Name: tableplan.LoadedAtColumn, Kind: row.Timestamp, Origin: tableplan.FromMerge, Description: "When this version arrived, or a rebuild last changed it."},
	)
	if table.EventTime != "" {
		table.Columns = append(table.Columns,
			tableplan.Column{Name: tableplan.EventDateColumn, Kind: row.Date, Origin: tableplan.FromMerge, Description: "The event's day in UTC."})
	}
	table.LastID = serving.LastID
	number(table.Columns, serving.Columns, &table.LastID)
	return table
}
