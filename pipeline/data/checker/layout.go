// Package checker turns a Kafka message into a verdict, as a tap's plan says.
//
// A record's bytes are read once, onto a tape (package tape). The schema's rules then mark the
// values that fail (package rules), and the plan's layout writes the others into rows. Both work
// on the tape's tokens, and a record that lands allocates nothing.
package checker

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/zeebo/xxh3"

	"github.com/taplake/taplake/pipeline/data/checker/internal/renames"
	"github.com/taplake/taplake/pipeline/data/checker/internal/rules"
	"github.com/taplake/taplake/pipeline/data/checker/internal/tape"
	"github.com/taplake/taplake/pipeline/data/row"
	"github.com/taplake/taplake/pipeline/data/timetext"
	"github.com/taplake/taplake/pipeline/limits"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
)

// Options says how messages are read.
type Options struct {
	// IgnoreHeaders is for an attached topic, whose headers belong to its owners.
	IgnoreHeaders bool
	// RoundKeys takes a key that its column can only hold rounded, as records that are stored may have one.
	RoundKeys bool
	// LenientSchema has records read leniently by another schema than the plan's, which alone judges them.
	LenientSchema json.RawMessage
	// Reread, if set, has the cells of CSV columns read that the tap lacked when their records came.
	Reread Reread
	// Hidden has more paths, beside the plan's excluded fields, at and under which no reason is recorded.
	Hidden [][]string
}

// Program is a compiled plan. Goroutines may share it.
type Program struct {
	plan     *tableplan.Tap
	options  Options
	rules    *rules.Rules
	spelling *rules.Spelling // nil unless the tap is lenient
	cells    *rules.Cells    // nil unless there is something to reread
	where    *filter         // nil if every message is for the tap
	renames  *renames.Field  // nil unless some field has had another name
	lookout  *lookout        // nil unless the tap follows its records
	main     *table
	children []*table
	key      *cell
	ordering *cell // or nil
	logs     bool  // every change event is a row
	// tombstone is the canonical JSON of the value that marks a deletion, if the plan gives one.
	tombstone string
	// fingerprint has the inputs to the fingerprint. With none, the whole record counts.
	fingerprint []fingerprintInput
	// hidden has the JSON Pointers at and under which no reason is recorded.
	hidden []string
	// followed has the path of each followed column, which no reason may name.
	followed [][]string
	// narrowed is the plan's, under the latest names that are known of its fields.
	narrowed []tableplan.Narrowing
}

// Compile prepares a plan for checking. The plan must not change afterwards.
func Compile(plan *tableplan.Tap, o Options) (*Program, error) {
	p := &Program{plan: plan, options: o}
	if err := p.compile(); err != nil {
		return nil, fmt.Errorf("the plan of tap %s cannot be checked: %w", plan.Name, err)
	}
	return p, nil
}

func (p *Program) compile() (err error) {
	if len(p.plan.Tables) == 0 || len(p.plan.Main().MergeKey) != 1 {
		return errors.New("it needs a main table with one merge key")
	}
	if p.rules, err = rules.Compile(p.plan.Schema); err != nil {
		return err
	}
	if err = p.compileSpelling(); err != nil {
		return err
	}
	p.compileRenames()
	p.compileFollowing()
	if p.cells, err = p.options.Reread.compile(); err != nil {
		return err
	}
	if rule := p.plan.TombstoneRule; rule != nil && len(rule.Equals) > 0 {
		if p.tombstone, err = tape.Canonical(rule.Equals); err != nil {
			return fmt.Errorf("tombstone.equals: %w", err)
		}
	}
	for _, name := range p.plan.Excluded {
		p.hidden = append(p.hidden, tape.Pointer(name))
	}
	for _, path := range p.options.Hidden {
		p.hidden = append(p.hidden, tape.Pointer(path...))
	}
	if p.plan.SyntheticKey != nil {
		p.hidden = append(p.hidden, tape.Pointer(p.plan.SyntheticKey.Output...))
	}
	if err := p.compileTables(); err != nil {
		return err
	}
	return p.compileWhere()
}

func (p *Program) compileTables() (err error) {
	root := site{plan: p.plan, declared: p.rules.Declared()}
	members := &outline{}
	for _, name := range p.plan.Excluded {
		members.at([]string{name})
	}
	if p.plan.SyntheticKey != nil {
		members.at(p.plan.SyntheticKey.Output)
	}
	for _, path := range p.plan.Fingerprint {
		p.fingerprint = append(p.fingerprint, p.newFingerprintInput(path, members.slotOf(path)))
	}
	for i := 1; i < len(p.plan.Tables); i++ {
		planned := &p.plan.Tables[i]
		child, err := newTable(planned, &outline{}, root.at(planned.Path).element())
		if err != nil {
			return err
		}
		child.array = members.slotOf(planned.Path)
		p.children = append(p.children, child)
	}
	main := p.plan.Main()
	if p.main, err = newTable(main, members, root); err != nil {
		return err
	}
	if p.key, err = p.main.scalar(main, main.MergeKey[0]); err != nil {
		return err
	}
	if p.ordering, err = p.main.scalar(main, main.Ordering); err != nil {
		return err
	}
	if p.plan.Decoding.Envelope != "" { // the source's log orders its changes
		p.ordering, p.logs = nil, p.logsChanges()
	}
	return p.linkCopies()
}

// linkCopies points each child table's copies at the main table's columns.
func (p *Program) linkCopies() error {
	for _, child := range p.children {
		for i := range child.cells {
			c := &child.cells[i]
			if c.origin != tableplan.FromRoot {
				continue
			}
			c.slot = slices.IndexFunc(p.main.cells, func(source cell) bool {
				return source.origin == tableplan.FromRecord && source.kind == c.kind && slices.Equal(source.path, c.path)
			})
			if c.slot < 0 {
				return fmt.Errorf("a child table copies %s, which the main table lacks", tape.Pointer(c.path...))
			}
		}
	}
	return nil
}

// Members come in any order and columns in one. So a row or a struct is written in two steps: its
// object's members are sorted into numbered slots, and then each cell writes the value in its slot.

// shape is how an object becomes a row or a struct.
type shape struct {
	members *members
	slots   int
	cells   []cell
}

// members says where the members of one object go.
type members struct {
	targets tape.Index[target]
	// pointer is the object's own JSON Pointer, with * for array places.
	pointer     string
	pointerHash uint64
	// open says that the schema names no member here, so that none is undeclared.
	open bool
}

// target is where one member goes. Slot 0 takes those that no cell reads.
type target struct {
	slot  int
	inner *members // of a flattened object
}

// cell writes a column, a field of a struct or the elements of a list.
type cell struct {
	kind      row.Kind
	unit      timetext.Unit
	synthetic bool
	origin    tableplan.Origin
	slot      int // for a copy from the root, the index of the main table's column
	path      []string
	fields    *shape
	element   *cell
}

type table struct {
	shape
	partitionDate *cell // or nil
	array         int   // the slot, in the main table, of a child table's array
	notesRefused  bool  // as planned, if it has a partitionDate
}

func newTable(planned *tableplan.Table, members *outline, s site) (_ *table, err error) {
	columns := slices.DeleteFunc(slices.Clone(planned.Columns), func(c tableplan.Column) bool { return c.Origin == tableplan.FromMerge })
	t := &table{shape: *newShape(columns, members, s)}
	t.partitionDate, err = t.scalar(planned, planned.PartitionDate)
	t.notesRefused = planned.NotesRefused && t.partitionDate != nil
	return t, err
}

// scalar is the cell of the column that a plan names for some role, or nil if it names none.
func (t *table) scalar(planned *tableplan.Table, name string) (*cell, error) {
	if name == "" {
		return nil, nil
	}
	i := slices.IndexFunc(planned.Columns, func(c tableplan.Column) bool { return c.Name == name })
	if i < 0 || !planned.Columns[i].Kind.Scalar() || planned.Columns[i].Origin != tableplan.FromRecord {
		return nil, fmt.Errorf("%s is not a scalar column of %s", name, planned.Name)
	}
	return &t.cells[i], nil
}

// nowhere is a path that no record has, since its name is not UTF-8.
var nowhere = []string{"\xff"}

func newShape(columns []tableplan.Column, members *outline, s site) *shape {
	sh := &shape{}
	for i := range columns {
		column := &columns[i]
		c := cell{kind: column.Kind, origin: column.Origin, path: column.Path}
		if column.Origin == tableplan.FromRecord {
			c = newCell(column, s.at(column.Path))
			if column.Blank {
				c.slot = members.slotOf(nowhere)
			} else {
				c.slot = members.slotOf(column.Path)
			}
		}
		sh.cells = append(sh.cells, c)
	}
	sh.members, sh.slots = members.compile(s), members.slots+1
	return sh
}

func newCell(column *tableplan.Column, s site) cell {
	c := cell{kind: column.Kind, unit: timetext.UnitOf(column.TemporalFormat), path: column.Path}
	switch key := s.plan.SyntheticKey; column.Kind {
	case row.Struct:
		c.fields = newShape(column.Fields, &outline{}, s)
	case row.List:
		c.element = new(newCell(column.Elem, s.element()))
	case row.String:
		c.synthetic = key != nil && s.pointer == tape.Pointer(key.Output...)
	}
	return c
}

// site is a place in a record.
type site struct {
	plan     *tableplan.Tap
	declared rules.Declared
	pointer  string
}

func (s site) at(path []string) site {
	for _, name := range path {
		s.declared, s.pointer = s.declared.Member(name), s.pointer+tape.Pointer(name)
	}
	return s
}

func (s site) element() site { return site{s.plan, s.declared.Element(), s.pointer + "/*"} }

// outline gathers the paths that a shape reads, as a tree.
type outline struct {
	inner map[string]*outline
	slot  int
	slots int // on the root: how many were given out
}

func (o *outline) at(path []string) *outline {
	for _, name := range path {
		if o.inner == nil {
			o.inner = map[string]*outline{}
		}
		if o.inner[name] == nil {
			o.inner[name] = &outline{}
		}
		o = o.inner[name]
	}
	return o
}

func (o *outline) slotOf(path []string) int {
	leaf := o.at(path)
	if leaf.slot == 0 {
		o.slots++
		leaf.slot = o.slots
	}
	return leaf.slot
}

func (o *outline) compile(s site) *members {
	targets := map[string]*target{}
	for _, name := range s.declared.Names() {
		targets[name] = &target{}
	}
	open := len(targets) == 0 && s.pointer != "" && !s.plan.Follow.Full
	for name, inner := range o.inner {
		targets[name] = &target{slot: inner.slot}
		if inner.inner != nil {
			targets[name].inner = inner.compile(s.at([]string{name}))
		}
	}
	return &members{tape.NewIndex(targets), s.pointer, xxh3.HashString(s.pointer), open}
}

// locate sorts the members of v into new slots, which hold None where v has nothing. They stay
// valid until c.slots is cut back.
func (c *Checker) locate(sh *shape, v tape.Value) []tape.Value {
	start := len(c.slots)
	c.slots = slices.Grow(c.slots, sh.slots)[:start+sh.slots]
	clear(c.slots[start:])
	c.distribute(sh.members, v, c.slots[start:])
	return c.slots[start:]
}

func (c *Checker) release(slots []tape.Value) { c.slots = c.slots[:len(c.slots)-len(slots)] }

func (c *Checker) distribute(m *members, v tape.Value, slots []tape.Value) {
	t := &c.tape
	if t.Kind(v) != tape.Object {
		return
	}
	for child, end := v+1, t.End(v); child < end; child = t.End(child) {
		switch to := m.targets.Find(t.NameHash(child)); {
		case to != nil:
			if slots[to.slot] = child; to.inner != nil {
				c.distribute(to.inner, child, slots)
			}
		case !m.open:
			c.noteUndeclared(m, child)
		}
	}
}

// undeclaredPaths interns the paths of undeclared fields, which mostly come again in every record.
type undeclaredPaths struct {
	byHash map[uint64]*undeclaredPath
	record uint64
}

type undeclaredPath struct {
	pointer string
	record  uint64 // the last that had it
}

func (u *undeclaredPaths) nextRecord() {
	if u.record++; u.byHash == nil || len(u.byHash) > 4*limits.UndeclaredPaths {
		u.byHash = map[uint64]*undeclaredPath{}
	}
}

// noteUndeclared adds a member's path to the verdict. One path beyond the limit is enough to show
// that there are more than are counted.
func (c *Checker) noteUndeclared(of *members, member tape.Value) {
	u, v := &c.undeclared, &c.verdict
	if len(v.Undeclared) > limits.UndeclaredPaths || c.lookout != nil && c.tape.Kind(member) == tape.Null { // its column will have that null
		return
	}
	hash := tape.Mix(of.pointerHash, c.tape.NameHash(member))
	path := u.byHash[hash]
	if path == nil {
		name := c.tape.Name(member)
		short := strings.ToValidUTF8(string(name[:min(len(name), limits.UndeclaredNameBytes)]), "")
		path = &undeclaredPath{pointer: of.pointer + tape.Pointer(short)}
		u.byHash[hash] = path
	}
	if path.record != u.record {
		path.record, v.Undeclared = u.record, append(v.Undeclared, path.pointer)
	}
}
