package planner

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/taplake/taplake/pipeline/tableplan"
)

// Class says how much work a change to a table takes.
type Class string

// The classes.
const (
	None         Class = "NONE"
	CatalogOnly  Class = "CATALOG_ONLY"
	Additive     Class = "ADDITIVE"
	Removed      Class = "REMOVED"
	NewTable     Class = "NEW_TABLE"
	TableRebuild Class = "TABLE_REBUILD"
	TapRebuild   Class = "TAP_REBUILD"
)

var classOrder = []Class{None, CatalogOnly, Additive, Removed, NewTable, TableRebuild, TapRebuild}

func (c Class) rank() int { return slices.Index(classOrder, c) }

// NeedsRebuild reports whether stored rows must be written again.
func (c Class) NeedsRebuild() bool { return c.rank() >= NewTable.rank() }

func greater(a, b Class) Class { return classOrder[max(a.rank(), b.rank())] }

// Change is how one plan of a tap differs from another.
type Change struct {
	// Class is the greatest class of any table.
	Class Class `json:"class"`
	// Tables has the tables of the new plan, then those that it no longer has.
	Tables []TableChange `json:"tables"`
	// Hash identifies the change by its reasons, apart from those about the catalog. So it is the same
	// for two plans that differ only in reader text, checks, access, identity or search.
	Hash string `json:"hash"`
	// Differs says that the new plan is worth storing. That can be so at class None.
	Differs           bool `json:"differs"`
	AccessChanged     bool `json:"accessChanged"`
	ExclusionsChanged bool `json:"exclusionsChanged"`
}

// TableChange is the class of one table, and each reason for it, the weightiest first.
type TableChange struct {
	Name    string   `json:"name"`
	Class   Class    `json:"class"`
	Reasons []string `json:"reasons,omitempty"`
}

// NeedsRebuild reports whether the new plan must wait for a rebuild.
func (c Change) NeedsRebuild() bool { return c.Class.NeedsRebuild() }

// RebuildTables names the tables whose class calls for a rebuild.
func (c Change) RebuildTables() (names []string) {
	for _, table := range c.Tables {
		if table.Class.NeedsRebuild() {
			names = append(names, table.Name)
		}
	}
	return names
}

// Reasons lists the reasons of all tables, each after the name of the first table that has it.
func (c Change) Reasons() (all []string) {
	seen := map[string]bool{}
	for _, table := range c.Tables {
		for _, text := range table.Reasons {
			if !seen[text] || table.Class != TapRebuild {
				seen[text], all = true, append(all, table.Name+": "+text)
			}
		}
	}
	return all
}

type reason struct {
	class Class
	text  string
}

type reasons []reason

func (rs *reasons) add(class Class, format string, args ...any) {
	*rs = append(*rs, reason{class, fmt.Sprintf(format, args...)})
}

// changed adds a reason if two descriptions differ.
func (rs *reasons) changed(class Class, what, was, is string) {
	if was != is {
		rs.add(class, "%s changes from %s to %s", what, cmp.Or(was, "none"), cmp.Or(is, "none"))
	}
}

// Classify compares a tap's serving plan with one that was planned against it. A nil plan is that of a
// tap which does not exist.
func Classify(serving, next *tableplan.Tap) Change {
	var shared reasons
	if serving != nil && next != nil {
		shared = compareTaps(serving, next)
	}
	serving, next = cmp.Or(serving, new(tableplan.Tap)), cmp.Or(next, new(tableplan.Tap))
	change := Change{
		Class: None, Differs: !sameJSON(serving, next), AccessChanged: !sameJSON(serving.Access, next.Access),
		ExclusionsChanged: !slices.Equal(serving.Excluded, next.Excluded),
	}
	var hashed []string
	add := func(name string, found reasons) {
		slices.SortStableFunc(found, func(a, b reason) int { return b.class.rank() - a.class.rank() })
		table := TableChange{Name: name, Class: None}
		for _, r := range found {
			table.Class, table.Reasons = greater(table.Class, r.class), append(table.Reasons, r.text)
			if r.class != CatalogOnly {
				hashed = append(hashed, name+": "+r.text)
			}
		}
		change.Class, change.Tables = greater(change.Class, table.Class), append(change.Tables, table)
	}
	for i := range next.Tables {
		add(next.Tables[i].Name, slices.Concat(shared, compareTables(serving, next, &next.Tables[i])))
	}
	for _, table := range serving.Tables {
		if next.TableAt(table.Path) == nil {
			add(table.Name, reasons{{Removed, "the table is no longer planned"}})
		}
	}
	slices.Sort(hashed)
	change.Hash = digest(jsonOf(hashed))
	return change
}

// jsonOf is for plans and their parts, which always marshal.
func jsonOf(v any) []byte {
	text, _ := json.Marshal(v)
	return text
}

func sameJSON(a, b any) bool { return bytes.Equal(jsonOf(a), jsonOf(b)) }
