package planner

import (
	"fmt"
	"slices"
	"time"

	"github.com/taplake/taplake/pipeline/data/row"
	"github.com/taplake/taplake/pipeline/spec/plugin"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
)

// bucketKinds are those of which Iceberg defines a hash.
var bucketKinds = []row.Kind{row.String, row.Long, row.Date, row.Timestamp, row.Decimal}

// bucketField finds the field that partitionBy names. It is nil if there is none, or after a problem.
func (t *tap) bucketField() *field {
	declared, at := t.declared.PartitionBy, t.at.Key("partitionBy")
	if declared == nil || declared.Field == "" {
		return nil
	}
	f := t.record.find(declared.Field, false)
	switch {
	case t.plan.DataKind == tableplan.Event:
		t.problems.Add(at, "is for a tap with one row for each key, and an event tap is laid out by its event time; remove it")
	case f == nil && t.record.find(declared.Field, true) != nil:
		t.problems.Add(at.Key("field"), "%s is inside an array, so a row may have many; name a field of the record", declared.Field)
	case f == nil:
		t.problems.Add(at.Key("field"), "the schema has no field %s; %s", declared.Field, t.record.hint(declared.Field))
	case !slices.Contains(bucketKinds, f.value().Kind):
		t.problems.Add(at.Key("field"), "%s is %s; name a field that is text, an integer, a decimal, a date or a date-time", f, kindText(f.value().Kind))
	default:
		return f.value()
	}
	return nil
}

// planLayout notes the main table's buckets, and how long the tap keeps snapshots, messages and events.
func (t *tap) planLayout(main *tableplan.Table, bucket *field) {
	if bucket != nil {
		main.Buckets = &tableplan.Buckets{Column: nameOf(main, bucket), Count: t.declared.PartitionBy.Buckets}
	}
	if keep := (*time.Duration)(t.declared.KeepSnapshots); keep != nil && *keep != tableplan.DefaultKeepSnapshots {
		t.plan.KeepSnapshots = keep
	}
	t.plan.Retention = t.declared.Retention()
}

// checkBuckets refuses to hide the field that the main table is or will be laid out by. Iceberg cannot
// drop that column, and hiding must take effect at once.
func (t *tap) checkBuckets() {
	wanted, serving := t.marks[t.record].bucket, bucketColumn(t.servingTable(nil))
	for f := range t.record.inRow {
		switch {
		case !f.gone():
		case f == wanted:
			t.problems.Add(outputSchemaPlace, "of the tap %s hides %s, which is the field of partitionBy; keep that field, without x-exclude", t.plan.Name, f)
			return
		case serving != nil && slices.Equal(f.path, serving.Path):
			t.refuseHiddenBuckets(f.String())
			return
		}
	}
	if serving == nil {
		return
	}
	path := t.plan.Renames.Current(serving.Path) // the plugin may have renamed or dropped the field
	if slices.Contains(t.plan.Excluded, path[0]) || slices.ContainsFunc(t.plan.Narrowed, func(n tableplan.Narrowing) bool { return n.Hides(path) }) {
		t.refuseHiddenBuckets(dotted(path))
	}
}

func (t *tap) refuseHiddenBuckets(name string) {
	t.problems.Add(outputSchemaPlace, "of the tap %s hides %s, which its serving table is still partitioned by; hide it after the rebuild", t.plan.Name, name)
}

func bucketColumn(table *tableplan.Table) *tableplan.Column {
	if table.Buckets == nil {
		return nil
	}
	return table.Column(table.Buckets.Column)
}

// sameBuckets goes by the column's ID, as Iceberg does, so a field that is renamed keeps its buckets.
func sameBuckets(was, is *tableplan.Table) bool {
	before, after := bucketColumn(was), bucketColumn(is)
	if before == nil || after == nil {
		return before == after
	}
	return before.ID == after.ID && was.Buckets.Count == is.Buckets.Count
}

func bucketsText(table *tableplan.Table) string {
	if table.Buckets == nil {
		return ""
	}
	return fmt.Sprintf("%s in %d buckets", table.Buckets.Column, table.Buckets.Count)
}

// layout adds the changes to where a table's rows lie, and to how long their past is kept.
func (rs *reasons) layout(serving, next *tableplan.Tap, was, is *tableplan.Table) {
	if !sameBuckets(was, is) {
		if before, after := bucketsText(was), bucketsText(is); before != after {
			rs.changed(TableRebuild, "partitionBy", before, after)
		} else {
			rs.add(TableRebuild, "partitionBy names another column than before")
		}
	}
	rs.changed(CatalogOnly, "keepSnapshots", ageText(serving.SnapshotAge()), ageText(next.SnapshotAge()))
	rs.retention(serving.Retention, next.Retention)
}

func ageText(age time.Duration) string {
	const day = 24 * time.Hour
	if age > 0 && age%day == 0 {
		return fmt.Sprintf("%dd", age/day)
	}
	text, _ := plugin.Duration(age).MarshalText() // it never fails
	return string(text)
}
