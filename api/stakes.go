package api

import (
	"fmt"
	"reflect"

	"github.com/taplake/taplake/pipeline/data/row"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
)

// Stake is something that a rebuild loses or may lose, as far as its plan tells. The counts come once it has caught up.
type Stake struct {
	Table   string `json:"table"`
	Column  string `json:"column,omitempty" doc:"Empty for the table's rows"`
	Certain bool   `json:"certain" doc:"It goes whatever the records hold"`
	Message string `json:"message"`
}

// stakesOf compares the plan that serves with the one that a rebuild would build.
func stakesOf(before, after *tableplan.Tap) []Stake {
	before = before.As(after)
	stakes := rowStakes(before, after)
	if before.History != "" && after.History == "" {
		stakes = append(stakes, Stake{Table: before.History, Certain: true, Message: "the table goes, with all its rows"})
	}
	kept, fields := after.Sources(), fieldsOf(after)
	for _, table := range before.Tables {
		if len(table.Path) > 0 && !stillHeld(tableplan.Pointer(table.Path), kept, fields) {
			stakes = append(stakes, Stake{Table: table.Name, Certain: true, Message: "the table goes, with all its rows"})
			continue
		}
		eachField(&table, func(name, source string, was *tableplan.Column) {
			switch is := fields[source]; {
			case !stillHeld(source, kept, fields):
				stakes = append(stakes, Stake{table.Name, name, true, "the column goes, with all its values"})
			case is == nil && kept[source]:
				stakes = append(stakes, Stake{table.Name, name, false, "it is laid out anew, and what does not fit the new layout turns to null"})
			case is != nil && !holdsAllOf(is, was):
				stakes = append(stakes, Stake{table.Name, name, false, fmt.Sprintf("values that cannot be read as %s turn to null", typeName(is))})
			}
		})
	}
	return stakes
}

// rowStakes has the changes that decide which rows there are.
func rowStakes(before, after *tableplan.Tap) []Stake {
	stakes, was, is := []Stake{}, before.Main(), after.Main()
	differ := func(a, b any, message string) {
		if !reflect.DeepEqual(a, b) {
			stakes = append(stakes, Stake{Table: was.Name, Message: message})
		}
	}
	described := func(t *tableplan.Table, name string) string {
		if c := t.Column(name); c != nil {
			return t.Source(c) + " " + typeName(c)
		}
		return ""
	}
	differ([]any{described(was, was.MergeKey[0]), before.SyntheticKey}, []any{described(is, is.MergeKey[0]), after.SyntheticKey},
		"the key changes: records without a valid new key are refused, and rows with the same new key become one")
	differ(described(was, was.Ordering), described(is, is.Ordering), "the ordering field changes, so another version of a row may win")
	differ([]any{before.DataKind, before.DeduplicateAcrossLoads}, []any{after.DataKind, after.DeduplicateAcrossLoads},
		"what counts as the same row changes, so several rows may become one")
	differ([]any{before.Deletion, before.TombstoneRule}, []any{after.Deletion, after.TombstoneRule},
		"what deletes a row changes, so rows that the new rule deletes go")
	differ(before.Where, after.Where, "the filter changes, so rows of messages that it no longer takes go")
	return stakes
}

// eachField visits the values that a table takes from records. It goes into structs and lists, which hold none of their own.
func eachField(table *tableplan.Table, visit func(name, source string, c *tableplan.Column)) {
	var walk func(name, source string, c *tableplan.Column)
	walk = func(name, source string, c *tableplan.Column) {
		for i := range c.Fields {
			walk(name+"."+c.Fields[i].Name, source+tableplan.Pointer(c.Fields[i].Path), &c.Fields[i])
		}
		if c.Elem != nil {
			walk(name, source+"/*", c.Elem)
		} else if c.Kind != row.Struct {
			visit(name, source, c)
		}
	}
	for i := range table.Columns {
		if c := &table.Columns[i]; c.Origin == tableplan.FromRecord {
			walk(c.Name, table.Source(c), c)
		}
	}
}

func fieldsOf(plan *tableplan.Tap) map[string]*tableplan.Column {
	fields := map[string]*tableplan.Column{}
	for i := range plan.Tables {
		eachField(&plan.Tables[i], func(_, source string, c *tableplan.Column) { fields[source] = c })
	}
	return fields
}

// stillHeld reports whether a plan has a place for a source: of its own, or in a JSON column around it.
func stillHeld(source string, kept map[string]bool, fields map[string]*tableplan.Column) bool {
	for outer, c := range fields {
		if c.Kind == row.JSON && tableplan.Within(source, outer) {
			return true
		}
	}
	return kept[source]
}

func holdsAllOf(is, was *tableplan.Column) bool {
	return typeName(is) == typeName(was) || is.Kind == row.JSON || was.Kind == row.Long && is.Kind == row.Double
}

func typeName(c *tableplan.Column) string {
	if c.TemporalFormat != "" {
		return c.Kind.String() + " from " + c.TemporalFormat
	}
	return c.Kind.String()
}
