package planner_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/taplake/taplake/pipeline/spec/plugin"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
	"github.com/taplake/taplake/stages/plan/planner"
)

// version is a tap with a key and a child table, and with more declarations, fields and fields of an element.
type version struct{ declares, fields, element string }

func (v version) plugin(t *testing.T) *plugin.Plugin {
	t.Helper()
	if !strings.Contains(v.fields, "x-transformDedupKey") {
		v.fields = "id: {type: string, x-transformDedupKey: true}, " + v.fields
	}
	if !strings.Contains(v.fields, "kids:") {
		v.fields = fmt.Sprintf("kids: {type: array, items: {type: object, properties: {n: {type: integer}, %s}}}, %s", v.element, v.fields)
	}
	p, err := planner.Parse(fmt.Appendf(nil, "slug: s\ntaps: [{name: t, schema: {type: object, properties: {%s}}, %s}]", v.fields, v.declares))
	must(t, err)
	return p
}

func (v version) plan(t *testing.T, serving *tableplan.Tap) *tableplan.Tap {
	t.Helper()
	result, err := planner.Plan(v.plugin(t), planner.Options{Serving: map[string]*tableplan.Tap{"t": serving}})
	must(t, err)
	return result.Taps[0]
}

func fields(text string) version   { return version{fields: text} }
func declares(text string) version { return version{declares: text} }

func object(width int) string {
	var names []string
	for i := range width {
		names = append(names, fmt.Sprintf("f%d: {type: string}", i))
	}
	return "o: {type: object, properties: {" + strings.Join(names, ", ") + "}}"
}

func TestClasses(t *testing.T) {
	const (
		text     = "a: {type: string}"
		time     = "a: {type: string, format: date-time"
		ordering = "v: {type: integer, x-transformOrdering: true}"
		user     = "type: object, properties: {id: {type: string}, name: {type: string}}"
		tap      = "TAP_REBUILD TAP_REBUILD"
	)
	synthetic := func(field string) version {
		return declares("responseExtraction: {primaryKey: id, syntheticPrimaryKey: {fields: [" + field + "]}}")
	}
	for name, c := range map[string]struct {
		was, is version
		want    string // the class of each table
	}{
		"nothing":            {fields(text), fields(text), "NONE NONE"},
		"the order of keys":  {fields(text + ", b: {type: integer}"), fields("b: {type: integer}, " + text), "NONE NONE"},
		"access":             {fields(text), fields("a: {type: string, x-accessOwner: true}"), "NONE NONE"},
		"bounds":             {fields(text), fields("a: {type: string, maxLength: 3, pattern: x}"), "NONE NONE"},
		"search":             {fields(text), fields("a: {type: string, x-transformEmbed: true}"), "NONE NONE"},
		"a key's text":       {version{}, fields("id: {type: string, x-transformDedupKey: true, title: ID}"), "CATALOG_ONLY NONE"},
		"a tap's text":       {version{}, declares("docs: {title: Things}"), "CATALOG_ONLY NONE"},
		"a scalar's target":  {fields(text), fields("a: {type: string, x-transformForeignKey: {tap: t}}"), "CATALOG_ONLY NONE"},
		"a column":           {version{}, fields(text), "ADDITIVE NONE"},
		"a child's column":   {version{}, version{element: text}, "NONE ADDITIVE"},
		"a struct's field":   {fields(object(21)), fields(object(22)), "ADDITIVE NONE"},
		"a format":           {fields(text), fields("a: {type: string, format: email}"), "ADDITIVE NONE"},
		"an enum":            {fields("a: {enum: [x]}"), fields("a: {enum: [x, y]}"), "ADDITIVE NONE"},
		"a scalar's name":    {fields(text), fields(`a: {$ref: "#/definitions/scalars/Text.Markdown"}`), "ADDITIVE NONE"},
		"a lost column":      {fields(text), fields("b: {type: string}"), "REMOVED NONE"},
		"a lost field":       {fields(object(22)), fields(object(21)), "REMOVED NONE"},
		"a table":            {version{}, fields("pets: {type: array, items: {type: object, properties: {" + text + "}}}"), "NONE NONE NEW_TABLE"},
		"a lost table":       {fields("pets: {type: array, items: {type: object, properties: {" + text + "}}}"), version{}, "NONE NONE REMOVED"},
		"integer to number":  {fields("a: {type: integer}"), fields("a: {type: number}"), "TABLE_REBUILD NONE"},
		"a list's type":      {fields("a: {type: array, items: {type: integer}}"), fields("a: {type: array, items: {type: string}}"), "TABLE_REBUILD NONE"},
		"flat to struct":     {fields(object(20)), fields(object(21)), "TABLE_REBUILD NONE"},
		"struct to JSON":     {fields(object(21)), fields("o: {type: object}"), "TABLE_REBUILD NONE"},
		"a table to JSON":    {version{}, fields("kids: {type: array}"), "TABLE_REBUILD REMOVED"},
		"flat to a link":     {fields("o: {" + user + "}"), fields("o: {x-transformForeignKey: {tap: t}, " + user + "}"), "TABLE_REBUILD NONE"},
		"a unit of time":     {fields(time + ", x-temporal-format: unix}"), fields(time + ", x-temporal-format: unix_millis}"), "TABLE_REBUILD NONE"},
		"an ordering":        {fields("v: {type: integer}"), fields(ordering), "TABLE_REBUILD TABLE_REBUILD"},
		"a new name":         {fields(ordering), version{fields: ordering, element: "v: {type: string}"}, "NONE TABLE_REBUILD"},
		"an element's key":   {version{element: text}, version{element: "a: {type: string, x-transformDedupKey: true}"}, "NONE TABLE_REBUILD"},
		"the merge key":      {fields(text), fields("id: {type: string}, a: {type: string, x-transformDedupKey: true}"), tap},
		"the key's type":     {version{}, fields("id: {type: integer, x-transformDedupKey: true}"), tap},
		"the partition date": {fields(time + "}"), fields(time + ", x-transformPartitionDate: true}"), tap},
		"dataKind":           {version{}, declares("dataKind: snapshot"), tap},
		"a default, spelled": {version{}, declares("dataKind: changelog, deletionSemantics: tombstone, shards: 1, partitions: 9"), "NONE NONE"},
		"deletionSemantics":  {version{}, declares("deletionSemantics: by_absence"), tap},
		"deduplication":      {declares("dataKind: event"), declares("dataKind: event, deduplicateAcrossLoads: true"), tap},
		"the synthetic key":  {synthetic("a"), synthetic("b"), tap},
		"tombstone":          {declares("tombstone: {field: a}"), declares("tombstone: {field: a, equals: 1}"), tap},
		"shards":             {version{}, declares("shards: 2"), tap},
		"access in elements that may be quarantined": {
			version{element: time + ", x-transformPartitionDate: true}, by: {type: string}"},
			version{element: time + ", x-transformPartitionDate: true}, by: {type: string, x-accessOwner: true}"}, tap,
		},
		"the event time": {
			version{declares: "dataKind: event", fields: time + "}"},
			version{declares: "dataKind: event", fields: time + ", x-semantic-role: event_time}"}, tap,
		},
	} {
		t.Run(name, func(t *testing.T) {
			serving := c.was.plan(t, nil)
			change := planner.Classify(serving, c.is.plan(t, serving))
			var got []string
			for _, table := range change.Tables {
				if got = append(got, string(table.Class)); (table.Class == planner.None) != (len(table.Reasons) == 0) {
					t.Errorf("%s is %s for the reasons %q", table.Name, table.Class, table.Reasons)
				}
			}
			if strings.Join(got, " ") != c.want {
				t.Errorf("got %v, want %s; %q", got, c.want, change.Reasons())
			}
			if waits := strings.Contains(c.want, "TABLE") || strings.Contains(c.want, "TAP"); change.NeedsRebuild() != waits {
				t.Errorf("NeedsRebuild is %v", !waits)
			}
		})
	}
}

func TestTheHashNamesTheChange(t *testing.T) {
	serving := fields("a: {type: integer}").plan(t, nil)
	change := func(field string) planner.Change { return planner.Classify(serving, fields(field).plan(t, serving)) }
	toText, owned := change("a: {type: string}"), change("a: {type: string, title: A, x-accessOwner: true}")
	if toText.Hash != owned.Hash || toText.AccessChanged || !owned.AccessChanged {
		t.Errorf("access and reader text must not change the hash: %+v, %+v", toText, owned)
	}
	if other := change("a: {type: boolean}"); other.Hash == toText.Hash {
		t.Error("two changes of type share a hash")
	}
	if got := toText.RebuildTables(); !slices.Equal(got, []string{"t"}) {
		t.Errorf("rebuilds %q", got)
	}
}

func TestFieldIDsStayAndAreNeverReused(t *testing.T) {
	const a, b = "a: {type: string}, ", "b: {type: array, items: {type: string}}, "
	first := fields(b+object(21)).plan(t, nil)
	second := fields(a+object(22)).plan(t, first)
	third := fields(a+b+object(22)).plan(t, second)
	for _, name := range []string{"id", "o", tableplan.ValidationColumn, tableplan.LoadIDColumn} {
		if was, is := first.Main().Column(name).ID, third.Main().Column(name).ID; was != is {
			t.Errorf("%s went from the ID %d to %d", name, was, is)
		}
	}
	if was, is := first.Main().Column("o").Fields, third.Main().Column("o").Fields; was[20].ID != is[20].ID || is[21].ID <= first.Main().LastID {
		t.Errorf("the struct's fields went from %+v to %+v", was[20], is[20:])
	}
	if back := third.Main().Column("b"); back.ID <= second.Main().LastID || back.Elem.ID <= second.Main().LastID {
		t.Errorf("a column came back with the used ID %d", back.ID)
	}
}
