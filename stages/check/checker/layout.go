package checker

import (
	"fmt"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/taplake/taplake/pipeline/row"
	"github.com/taplake/taplake/pipeline/tableplan"
	"github.com/taplake/taplake/pipeline/timetext"
	"github.com/taplake/taplake/stages/check/checker/rules"
	"github.com/taplake/taplake/stages/check/checker/tape"
)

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
}

func newTable(planned *tableplan.Table, members *outline, s site) (_ *table, err error) {
	columns := slices.DeleteFunc(slices.Clone(planned.Columns), func(c tableplan.Column) bool { return c.Origin == tableplan.FromMerge })
	t := &table{shape: *newShape(columns, members, s)}
	t.partitionDate, err = t.scalar(planned, planned.PartitionDate)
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

func newShape(columns []tableplan.Column, members *outline, s site) *shape {
	sh := &shape{}
	for i := range columns {
		column := &columns[i]
		c := cell{kind: column.Kind, origin: column.Origin, path: column.Path}
		if column.Origin == tableplan.FromRecord {
			c = newCell(column, s.at(column.Path))
			c.slot = members.slotOf(column.Path)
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
	open := len(targets) == 0 && s.pointer != ""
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
