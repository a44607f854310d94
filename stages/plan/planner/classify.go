package planner

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/taplake/taplake/pipeline/data/row"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
)

// Class says how much work a change to a table takes.
type Class string

// The classes.
const (
	None         Class = "NONE"
	CatalogOnly  Class = "CATALOG_ONLY"
	Additive     Class = "ADDITIVE"
	Renamed      Class = "RENAMED"
	Removed      Class = "REMOVED"
	NewTable     Class = "NEW_TABLE"
	TableRebuild Class = "TABLE_REBUILD"
	TapRebuild   Class = "TAP_REBUILD"
)

var classOrder = []Class{None, CatalogOnly, Additive, Renamed, Removed, NewTable, TableRebuild, TapRebuild}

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

	left bool // the plugin no longer has the tap
}

// TableChange is the class of one table, and each reason for it, the weightiest first.
type TableChange struct {
	Name    string   `json:"name"`
	Class   Class    `json:"class"`
	Reasons []string `json:"reasons,omitempty"`

	classes []Class // of each reason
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
	differs := !sameJSON(cmp.Or(serving, new(tableplan.Tap)), cmp.Or(next, new(tableplan.Tap)))
	if serving != nil && next != nil {
		serving = serving.As(next)
		shared = slices.Concat(compareTaps(serving, next), compareNames(serving, next))
	}
	gone, left := "the table is no longer planned", next == nil
	if left {
		gone = "the plugin no longer has this tap"
	}
	serving, next = cmp.Or(serving, new(tableplan.Tap)), cmp.Or(next, new(tableplan.Tap))
	change := Change{
		Class: None, left: left, Differs: differs, AccessChanged: !sameJSON(serving.Access, next.Access),
		ExclusionsChanged: !slices.Equal(serving.Excluded, next.Excluded) || !sameJSON(serving.Narrowed, next.Narrowed),
	}
	var hashed []string
	add := func(name string, found reasons) {
		slices.SortStableFunc(found, func(a, b reason) int { return b.class.rank() - a.class.rank() })
		table := TableChange{Name: name, Class: None}
		for _, r := range found {
			table.Class, table.Reasons = greater(table.Class, r.class), append(table.Reasons, r.text)
			table.classes = append(table.classes, r.class)
			if r.class != CatalogOnly {
				hashed = append(hashed, name+": "+r.text)
			}
		}
		change.Class, change.Tables = greater(change.Class, table.Class), append(change.Tables, table)
	}
	for i := range next.Tables {
		add(next.Tables[i].Name, slices.Concat(shared, compareTables(serving, next, &next.Tables[i])))
	}
	if next.History != "" {
		add(next.History, compareHistory(serving, next, change.Tables[0].Class))
	} else if serving.History != "" {
		add(serving.History, reasons{{Removed, historyGone}})
	}
	for _, table := range serving.Tables {
		if next.TableAt(table.Path) == nil {
			add(table.Name, reasons{{Removed, gone}})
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

// compareTaps finds the changes that bear on every table.
func compareTaps(was, is *tableplan.Tap) (found reasons) {
	found.changed(TapRebuild, "the merge key", typedSource(was.Main(), was.Main().MergeKey[0]), typedSource(is.Main(), is.Main().MergeKey[0]))
	found.changes(was, is)
	found.where(was.Where, is.Where)
	found.messageFields(was, is)
	found.format(was, is)
	found.changed(TapRebuild, "dataKind", string(was.DataKind), string(is.DataKind))
	found.changed(TapRebuild, "deletionSemantics", string(was.Deletion), string(is.Deletion))
	found.changed(TapRebuild, "deduplicateAcrossLoads", strconv.FormatBool(was.DeduplicateAcrossLoads), strconv.FormatBool(is.DeduplicateAcrossLoads))
	found.changed(TapRebuild, "the synthetic key", syntheticText(was), syntheticText(is))
	found.changed(TapRebuild, "tombstone", tombstoneText(was.TombstoneRule), tombstoneText(is.TombstoneRule))
	found.changed(TapRebuild, "the shard count", strconv.Itoa(was.Shards), strconv.Itoa(is.Shards))
	for i := range is.Tables {
		table := &is.Tables[i]
		before := was.TableAt(table.Path)
		if before == nil {
			continue
		}
		found.changed(TapRebuild, "the partition date", sourceText(before, before.PartitionDate), sourceText(table, table.PartitionDate))
		if table.NotesRefused && !before.NotesRefused && before.PartitionDate != "" {
			found.add(TapRebuild, "%s bears on access, and stored rows do not say whether an element of it was quarantined", dotted(table.Path))
		}
		var event reasons // a child table mostly repeats the main table's
		if event.changed(TapRebuild, "the event time", sourceText(before, before.EventTime), sourceText(table, table.EventTime)); len(event) > 0 &&
			!slices.Contains(found, event[0]) {
			found = append(found, event...)
		}
	}
	return found
}

// sourceText says where the named column comes from. It is empty for no name.
func sourceText(table *tableplan.Table, name string) string {
	if c := table.Column(name); c != nil {
		return table.Source(c)
	}
	return ""
}

func typedSource(table *tableplan.Table, name string) string {
	return fmt.Sprintf("%s (%s)", sourceText(table, name), typeText(table.Column(name)))
}

func typeText(c *tableplan.Column) string {
	if c.TemporalFormat != "" {
		return c.Kind.String() + " from " + c.TemporalFormat
	}
	return c.Kind.String()
}

func syntheticText(plan *tableplan.Tap) string {
	key := plan.SyntheticKey
	if key == nil {
		return ""
	}
	var fields []string
	for _, path := range key.Fields {
		fields = append(fields, tableplan.Pointer(path))
	}
	text := fmt.Sprintf("%s, a hash of %s joined by %q", tableplan.Pointer(key.Output), cmp.Or(strings.Join(fields, " "), "all fields"), key.Separator)
	if key.RequireAll {
		text += ", all required"
	}
	if plan.Lenient && !key.All { // "7" is then hashed as 7
		text += ", read leniently"
	}
	return text
}

func tombstoneText(rule *tableplan.TombstoneRule) string {
	switch {
	case rule == nil:
		return ""
	case rule.Equals == nil:
		return "any value at " + tableplan.Pointer(rule.Path)
	}
	return fmt.Sprintf("%s at %s", jsonOf(rule.Equals), tableplan.Pointer(rule.Path))
}

// compareTables finds the changes to one table of the next plan.
func compareTables(serving, next *tableplan.Tap, is *tableplan.Table) (found reasons) {
	was := serving.TableAt(is.Path)
	if was == nil {
		found.add(NewTable, "the table is new")
		for i := range is.Columns {
			if c := &is.Columns[i]; c.Origin == tableplan.FromRecord && len(serving.Tables) > 0 {
				found.add(Additive, "%s is new (%s)", c.Name, layoutText(c))
				found.markFollowed(c.Followed, len(found)-1)
			}
		}
		return found
	}
	if was.Slot() == is.Slot() {
		found.changed(Renamed, "the table's name", was.Name, is.Name)
	} else {
		found.changed(TableRebuild, "the table's name", was.Name, is.Name)
	}
	found.changed(TableRebuild, "the ordering field", sourceText(was, was.Ordering), sourceText(is, is.Ordering))
	found.changed(TableRebuild, "the dedup key of an element", sourceText(was, was.ElementKey), sourceText(is, is.ElementKey))
	found.layout(serving, next, was, is)
	if was.Docs != is.Docs {
		found.add(CatalogOnly, "the table's reader text changes")
	}
	var wasTables, isTables []tableplan.Column
	if len(is.Path) == 0 {
		wasTables, isTables = tablesAsColumns(serving), tablesAsColumns(next)
	}
	found.columns("", slices.Concat(was.Columns, wasTables), slices.Concat(is.Columns, isTables))
	if len(found) == 0 && !slices.Equal(was.ForeignKeys, is.ForeignKeys) {
		found.add(CatalogOnly, "its published foreign keys change")
	}
	if len(found) == 0 && !slices.EqualFunc(was.Flattened, is.Flattened, func(a, b tableplan.Flattened) bool { return a.Docs == b.Docs }) {
		found.add(CatalogOnly, "the reader text of a flattened object changes")
	}
	return found
}

// asTable stands in for the kind of a field that has a table, so that a move into or out of one shows.
const asTable row.Kind = 0

func tablesAsColumns(plan *tableplan.Tap) (columns []tableplan.Column) {
	for _, table := range plan.Tables[1:] {
		columns = append(columns, tableplan.Column{Name: table.Name, Path: table.Path, Kind: asTable})
	}
	return columns
}

// layoutText is the type of a column with all that is inside it.
func layoutText(c *tableplan.Column) string {
	switch c.Kind {
	case asTable:
		return "a child table"
	case row.List:
		return "list of " + layoutText(c.Elem)
	}
	return typeText(c)
}

// columns compares the columns of a table, or the fields of the struct that prefix names.
func (rs *reasons) columns(prefix string, was, is []tableplan.Column) {
	before, after := byIdentity(was), byIdentity(is)
	lost := without(was, func(c tableplan.Column) bool { return after[identityOf(&c)] != nil })
	moved := map[string]bool{}
	for i := range is {
		c, start := &is[i], len(*rs)
		if old := before[identityOf(c)]; old != nil {
			rs.column(prefix+c.Name, old, c)
			rs.markFollowed(c.Followed, start)
			continue
		}
		sources := without(lost, func(old tableplan.Column) bool { return !overlap(&old, c) })
		for _, old := range sources {
			moved[old.Name] = true
		}
		if len(sources) > 0 {
			rs.add(TableRebuild, "%s%s (%s) takes the place of %s%s (%s)", prefix, c.Name, layoutText(c), prefix, sources[0].Name, layoutText(&sources[0]))
		} else if c.Kind != asTable {
			rs.add(Additive, "%s%s is new (%s)", prefix, c.Name, layoutText(c))
		}
		rs.markFollowed(c.Followed || len(sources) > 0 && sources[0].Followed, start)
	}
	for _, old := range lost {
		if !moved[old.Name] && old.Kind != asTable {
			rs.add(Removed, "%s%s is no longer planned", prefix, old.Name)
			rs.markFollowed(old.Followed, len(*rs)-1)
		}
	}
}

// overlap reports whether two columns with different paths store the same field in different ways.
func overlap(a, b *tableplan.Column) bool {
	if a.Origin != tableplan.FromRecord || b.Origin != tableplan.FromRecord || len(a.Path) == 0 || len(b.Path) == 0 {
		return false
	}
	sameLink := a.Name == b.Name && a.Path[0] == b.Path[0] && a.Reference != nil
	return sameLink || tableplan.HasPrefix(a.Path, b.Path) || tableplan.HasPrefix(b.Path, a.Path)
}

func (rs *reasons) column(name string, was, is *tableplan.Column) {
	switch {
	case was.Kind == asTable && is.Kind == asTable:
		return
	case was.Kind != is.Kind || was.TemporalFormat != is.TemporalFormat:
		rs.add(TableRebuild, "%s changes from %s to %s", name, layoutText(was), layoutText(is))
		return
	case was.Name != is.Name && (was.Moved || was.Chosen || is.Chosen || was.Followed):
		rs.add(Renamed, "%s is the new name of %s", name, was.Name)
	case was.Name != is.Name: // nobody asked for that, and it would break queries unawares
		rs.add(TableRebuild, "%s is the new name of %s", name, was.Name)
	}
	if was.Followed && !is.Followed {
		rs.add(Additive, "%s is declared, and keeps its values", name)
	}
	if is.Origin != tableplan.FromRecord {
		return
	}
	if was.Domain != is.Domain {
		rs.add(Additive, "the scalar name, format or enum of %s changes, but it stays %s", name, is.Kind)
	}
	if [...]string{was.Title, was.Description, was.Purpose, was.Icon} != [...]string{is.Title, is.Description, is.Purpose, is.Icon} {
		rs.add(CatalogOnly, "the reader text of %s changes", name)
	}
	rs.changed(CatalogOnly, "the semantic role of "+name, string(was.Role), string(is.Role))
	rs.changed(CatalogOnly, "the lineage of "+name, string(was.Lineage), string(is.Lineage))
	rs.changed(CatalogOnly, "the foreign key of "+name, referenceText(was.Reference), referenceText(is.Reference))
	rs.columns(name+".", was.Fields, is.Fields)
	if is.Elem != nil {
		rs.column(name+"[]", was.Elem, is.Elem)
	}
}

func referenceText(r *tableplan.Reference) string {
	if r == nil {
		return ""
	}
	return r.Tap + "." + dotted(r.Field)
}
