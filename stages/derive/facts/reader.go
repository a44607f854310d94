package facts

import (
	"slices"
	"strconv"

	"github.com/taplake/taplake/pipeline/data/row"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
	"github.com/taplake/taplake/sinks/iceberg/commitlog"
)

// The first columns of every Projection. Those of a child table go on with its ordinal.
const (
	keyPlace = iota
	versionPlace
	reasonsPlace
	ordinalPlace
)

// Reader reads the rows of one tap. Only one goroutine may use it.
type Reader struct {
	Main     commitlog.Projection
	Children []commitlog.Projection

	plan    *tableplan.Tap
	root    annotated
	account *accountFields
	arrays  []*array
	tables  []*array // those of arrays that are Children
	// onlyResource says that the rows are no principals, memberships or grants.
	onlyResource bool
	facts        Row
	loadPlace    int // that of _parable_load_id in Main, or 0
	principal    int // the place of the row's own in facts.Principals, or -1
}

// array is an array with access annotations.
type array struct {
	element annotated
	grants  bool
	pointer string
	list    *field           // nil for a child table
	table   *tableplan.Table // nil for a list
	// unsure says that no row tells whether it has all the array's elements.
	unsure bool
	// gates has the pointers of the elements' narrowed_by_own_grants fields, as Row.Gates would.
	gates []string
}

// doubt makes the row open least, when it cannot be told all that an array holds. A missing element may have been
// a grant on this row or on the one that it names, a parent that narrows, a guest's mark or an email.
func (r *Reader) doubt(a *array) {
	e := &a.element
	r.facts.Restricted = r.facts.Restricted || a.grants
	a.keepGates(&r.facts)
	if key, _ := r.root.text(r.root.resource); key != "" && !a.grants && e.resource == nil && e.hasSubject() {
		r.facts.Given = append(r.facts.Given, Given{Resource: Resource{r.root.resource.Tap, key}})
	}
	if e.principal == nil && r.principal >= 0 {
		p := &r.facts.Principals[r.principal]
		p.Guest, p.BadRef = p.Guest || len(e.guest) > 0, p.BadRef || len(e.refs) > 0
	}
}

// keepGates has a row need the parents in the array, even if none of them counts.
func (a *array) keepGates(r *Row) {
	for _, pointer := range a.gates {
		r.gate(pointer)
	}
}

// NewReader compiles a tap's annotations.
func NewReader(plan *tableplan.Tap) *Reader {
	main := plan.Main()
	refs := slices.Concat(refsOf(plan.Access.Fields), identityRefs(plan.Identity))
	for _, a := range plan.Access.Arrays {
		refs = append(refs, a.Ref)
	}
	r := &Reader{plan: plan, Main: project(main, refs, main.MergeKey[0], tableplan.LoadedAtColumn, tableplan.ValidationColumn)}
	r.root.annotations = annotationsOf(plan.Access.Fields, r.Main.Fields)
	r.account = accountFieldsOf(plan.Identity, r.Main.Fields)
	r.onlyResource = plan.Access.Anchored && r.root.principal == nil && r.root.resource == nil && r.root.memberOf == nil
	for _, a := range plan.Access.Arrays {
		r.addArray(a)
	}
	return r
}

// ReadLoads has the reader fill in Row.Load. Call it before Main is used.
func (r *Reader) ReadLoads() {
	r.loadPlace = len(r.Main.Fields)
	r.Main.Fields = append(r.Main.Fields, r.plan.Main().Column(tableplan.LoadIDColumn).Field())
}

func (r *Reader) addArray(declared tableplan.AccessArray) {
	a := &array{grants: declared.Grants, pointer: tableplan.Pointer(declared.Source)}
	r.arrays, a.element.array = append(r.arrays, a), a.pointer
	for _, f := range declared.Fields {
		if f.Narrowed {
			a.gates = append(a.gates, a.pointer+tableplan.Pointer(f.Source))
		}
	}
	if table := r.plan.Table(declared.Table); table != nil {
		child := project(table, refsOf(declared.Fields), table.MergeKey[0], tableplan.LoadedAtColumn, tableplan.ValidationColumn, table.MergeKey[1])
		a.element.annotations = annotationsOf(declared.Fields, child.Fields)
		a.table, a.unsure = table, table.PartitionDate != "" && !table.NotesRefused
		r.Children, r.tables = append(r.Children, child), append(r.tables, a)
		return
	}
	a.list = locate(tableplan.AccessField{Ref: declared.Ref}, r.Main.Fields)
	if a.list.leaf == nil || a.list.leaf.Kind != row.List {
		a.list.leaf, a.unsure = nil, true
		return
	}
	// An element is read as a row whose only column is that element.
	fields := slices.Clone(declared.Fields)
	a.element.fields = []row.Field{*a.list.leaf.Elem}
	for i := range fields {
		fields[i].Column = append([]string{a.list.leaf.Elem.Name}, fields[i].Column...)
	}
	a.element.annotations = annotationsOf(fields, a.element.fields)
}

func refsOf(fields tableplan.AccessFields) (refs []tableplan.Ref) {
	for _, f := range fields {
		refs = append(refs, f.Ref)
	}
	return refs
}

// project picks the named columns of a table, and then those that hold refs.
func project(table *tableplan.Table, refs []tableplan.Ref, names ...string) commitlog.Projection {
	for _, ref := range refs {
		if len(ref.Column) > 0 && !slices.Contains(names, ref.Column[0]) {
			names = append(names, ref.Column[0])
		}
	}
	all, p := table.Fields(), commitlog.Projection{Table: table.Name}
	for _, name := range names {
		if place := row.Index(all, name); place >= 0 {
			p.Fields = append(p.Fields, all[place])
		}
	}
	return p
}

// Gone gives a Row that says nothing, for a projected row that was removed.
func (r *Reader) Gone(data []byte) *Row {
	r.root.split(data, r.Main.Fields)
	old := &r.facts
	r.facts = Row{
		Key: textOf(r.root.values[keyPlace], &r.Main.Fields[keyPlace]), Version: row.LongOf(r.root.values[versionPlace]),
		Memberships: old.Memberships[:0], Grants: old.Grants[:0], Given: old.Given[:0], Parents: old.Parents[:0], Gates: old.Gates[:0],
	}
	r.facts.Source = r.facts.Key
	if r.plan.DataKind == tableplan.Event {
		r.facts.Source += "@" + strconv.FormatInt(r.facts.Version, 10)
	}
	return &r.facts
}

// Read gives the facts of a projected row and its child rows. The Row, and its Memberships, Grants,
// Given, Parents and Gates, are valid until the next call.
func (r *Reader) Read(data []byte, children []commitlog.Child) *Row {
	r.Gone(data)
	root := &r.root
	if r.loadPlace > 0 {
		r.facts.Load = row.LongOf(root.values[r.loadPlace])
	}
	root.failures = r.appendFailures(root.failures[:0], r.plan.Main(), root.values[reasonsPlace], &root.fields[reasonsPlace])
	r.facts.Account = r.account.read(&root.object)
	r.facts.Grants = appendAudience(r.facts.Grants, r.plan.Access.Audience)
	inactive := root.holds(root.inactive)
	r.facts.Closed = inactive && r.onlyResource
	r.readRoot(inactive)
	r.voidFields(root)
	for _, a := range r.arrays {
		if root.failed(a.pointer) {
			r.doubt(a)
			r.voidField(failedCheck(a.pointer))
		} else if a.unsure {
			r.doubt(a)
		}
		if a.list != nil {
			r.readList(a, inactive)
		}
	}
	for _, child := range children {
		a, fields := r.tables[child.Table], r.Children[child.Table].Fields
		e := &a.element
		e.split(child.Row, fields)
		e.failures = r.appendFailures(e.failures[:0], a.table, e.values[reasonsPlace], &fields[reasonsPlace])
		r.readElement(a, int(row.LongOf(e.values[ordinalPlace])), inactive)
	}
	return &r.facts
}

func (r *Reader) readList(a *array, rootInactive bool) {
	list, _ := r.root.value(a.list)
	eachElement(list, a.list.leaf, func(place int, value []byte, _ *row.Field) {
		a.element.values, a.element.failures = append(a.element.values[:0], value), r.root.failures
		r.readElement(a, place, rootInactive)
	})
}
