// Package losses counts what a rebuild's tables lack of the tables that they are to replace.
//
// Totals would not do, since rows that are let in would hide others that are lost. So rows are compared in
// groups, which are mostly those of one key. Columns are matched by the field that they hold, so one may
// be renamed, or move between a table, a struct and JSON. A field that the new plan leaves out is no loss.
package losses

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/data/row"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
	"github.com/taplake/taplake/sinks/iceberg/scan"
	"github.com/taplake/taplake/sinks/keyindex"
	"github.com/taplake/taplake/sinks/objects"
)

// Comparison is two generations of a tap's tables.
type Comparison struct {
	Store objects.Store
	// Index is an empty one, for the counts of each group.
	Index         *keyindex.Index
	Before, After Side
	// Horizon is the loaded_at from which rows of Before are left out, as After has yet to get their records.
	Horizon int64
	// RowsOnly compares only the rows of the main table.
	RowsOnly bool
}

// Side is one generation.
type Side struct {
	Plan *tableplan.Tap
	// Metadata locates a planned table.
	Metadata func(table string) string
	// Group names the group of a row, by its key as text and its loaded_at. A row with none is left out.
	Group func(key []byte, loadedAt int64) ([]byte, error)
}

// ErrUnreadable wraps a failure to read the tables of Before.
var ErrUnreadable = errors.New("the serving tables cannot be compared with the new ones (--accept-loss goes on without)")

// Large reports whether a loss is over a tenth.
func Large(l control.Loss) bool { return l.Lost*10 > l.Of }

// node is the rows of a table, a column, a field of a struct or the elements of a list.
type node struct {
	field    row.Field
	name     string
	path     []string // from the record, with element for an array's place
	children []*node
	// counts has the counters that each of its values adds to, or in After takes from.
	counts []weighted
}

const element = "\xff" // no field has this name

type weighted struct {
	counter int
	weight  int64
}

// counter is a table's rows or a column's values in Before.
type counter struct {
	control.Loss
	rows     int  // the counter of its table's rows
	repeated bool // a row may have several values
}

// Count lists each table that loses rows, and each column that loses values in rows that stay. It also
// says how many rows of the main table it compared.
func Count(ctx context.Context, c Comparison) (found []control.Loss, compared int64, err error) {
	before, after := c.nodes(c.Before.Plan), c.nodes(c.After.Plan)
	counters := link(before, after)
	for i, table := range before {
		if err := c.scan(ctx, c.Before, i, table, len(counters), 1); err != nil {
			return nil, 0, fmt.Errorf("%w: %w", ErrUnreadable, err)
		}
	}
	left := make([]int64, len(counters))
	each := func(add func(c *counter, i int)) error {
		return c.Index.Each(func(_ keyindex.Digest, stored []byte) error {
			decode(left, stored)
			for i := range counters {
				add(&counters[i], i)
			}
			return nil
		})
	}
	if err := each(func(c *counter, i int) { c.Of += left[i] }); err != nil {
		return nil, 0, err
	}
	for i, table := range after {
		if err := c.scan(ctx, c.After, i, table, len(counters), -1); err != nil {
			return nil, 0, err
		}
	}
	err = each(func(c *counter, i int) {
		if i == c.rows {
			c.Lost += left[i]
		} else if left[c.rows] == 0 || !c.repeated {
			c.Lost += max(0, left[i]-left[c.rows])
		}
	})
	for _, c := range counters {
		if c.Lost > 0 {
			found = append(found, c.Loss)
		}
	}
	return found, counters[0].Of, err
}

// nodes has a node for each table.
func (c *Comparison) nodes(plan *tableplan.Tap) (tables []*node) {
	if c.RowsOnly {
		return []*node{{name: plan.Main().Name}}
	}
	for _, table := range plan.Tables {
		n := &node{name: table.Name}
		if len(table.Path) > 0 {
			n.path = append(slices.Clone(table.Path), element)
		}
		for _, column := range table.Columns {
			if column.Origin == tableplan.FromRecord {
				n.children = append(n.children, nodeOf(&column, column.Name, slices.Concat(n.path, column.Path)))
			}
		}
		tables = append(tables, n)
	}
	return tables
}

func nodeOf(c *tableplan.Column, name string, path []string) *node {
	n := &node{field: c.Field(), name: name, path: path}
	for _, inner := range c.Fields {
		n.children = append(n.children, nodeOf(&inner, name+"."+inner.Name, slices.Concat(path, inner.Path)))
	}
	if c.Elem != nil {
		n.children = []*node{nodeOf(c.Elem, name+"[]", append(slices.Clone(path), element))}
	}
	return n
}

// flatten lists nodes, each before those inside it.
func flatten(nodes []*node) (all []*node) {
	for _, n := range nodes {
		all = append(append(all, n), flatten(n.children)...)
	}
	return all
}

// link makes a counter for each table and value of before whose field after has in any form.
func link(before, after []*node) (counters []counter) {
	all := flatten(after)
	// A scalar is not kept by a row or a struct that takes its place, only by a value in it.
	leaves := slices.DeleteFunc(slices.Clone(all), func(n *node) bool { return len(n.children) > 0 || n.field.Kind == 0 })
	for _, table := range before {
		rows := len(counters)
		for _, n := range flatten([]*node{table}) {
			if n != table && len(n.children) > 0 {
				continue
			}
			targets := leaves
			if n == table || n.field.Kind == row.JSON {
				targets = all
			}
			kept := match(targets, n.path, len(counters))
			if !kept && n == table {
				break
			}
			if kept {
				c := counter{control.Loss{Table: table.name}, rows, slices.Contains(n.path[len(table.path):], element)}
				if n != table {
					c.Column = n.name
				}
				n.counts, counters = []weighted{{len(counters), 1}}, append(counters, c)
			}
		}
	}
	return counters
}

// match has the nodes that hold a path take from a counter, and reports whether there are any.
func match(targets []*node, path []string, counter int) (found bool) {
	exact := slices.ContainsFunc(targets, func(n *node) bool { return slices.Equal(n.path, path) })
	for _, n := range targets {
		switch inside := tableplan.HasPrefix(n.path, path); {
		case inside && (!exact || len(n.path) == len(path)):
			n.counts, found = append(n.counts, weighted{counter, 1}), true
		case !exact && n.field.Kind != 0 && len(n.children) == 0 && tableplan.HasPrefix(path, n.path): // one value holds them all now
			n.counts, found = append(n.counts, weighted{counter, math.MaxInt32}), true
		}
	}
	return found
}

// scan adds the rows and values of a table to their groups' counts or, with a negative sign, takes them away.
func (c *Comparison) scan(ctx context.Context, side Side, index int, table *node, counters int, sign int64) error {
	planned := &side.Plan.Tables[index]
	fields := []row.Field{planned.Column(planned.MergeKey[0]).Field(), planned.Column(tableplan.LoadedAtColumn).Field()}
	// Where both sides have a child table, each of its elements is a group of its own.
	byElement := index > 0 && c.Before.Plan.TableAt(planned.Path) != nil && c.After.Plan.TableAt(planned.Path) != nil
	if byElement {
		fields = append(fields, planned.Column(planned.MergeKey[1]).Field())
	}
	var keyNode *node
	var others []*node
	for _, n := range table.children {
		if n.name == fields[0].Name {
			keyNode = n
		} else if slices.ContainsFunc(flatten([]*node{n}), func(n *node) bool { return len(n.counts) > 0 }) {
			fields, others = append(fields, n.field), append(others, n)
		}
	}
	counts := make([]int64, counters)
	var key, encoded []byte
	return scan.Each(ctx, c.Store, side.Metadata(planned.Name), fields, func(data []byte) error {
		keyValue, data := row.Cut(data, &fields[0])
		loadedAt, data := row.Cut(data, &fields[1])
		if sign > 0 && row.LongOf(loadedAt) >= c.Horizon {
			return nil
		}
		key = row.AppendKey(key[:0], fields[0].Kind, keyValue)
		group, err := side.Group(key, row.LongOf(loadedAt))
		if err != nil || group == nil {
			return err
		}
		if byElement {
			var ordinal []byte
			ordinal, data = row.Cut(data, &fields[2])
			group = slices.Concat(group, []byte(element), ordinal)
		}
		digest := keyindex.DigestOf(group)
		stored, err := c.Index.Get(digest)
		if err != nil || stored == nil && sign < 0 {
			return err
		}
		decode(counts, stored)
		table.add(counts, sign)
		if keyNode != nil {
			keyNode.add(counts, sign)
		}
		for _, n := range others {
			data = n.walk(data, counts, sign)
		}
		encoded = encoded[:0]
		for _, count := range counts {
			encoded = binary.AppendUvarint(encoded, uint64(count))
		}
		c.Index.Put(digest, encoded)
		return c.Index.Shrink()
	})
}

func (n *node) add(counts []int64, sign int64) {
	for _, w := range n.counts {
		counts[w.counter] = max(0, counts[w.counter]+sign*w.weight)
	}
}

// walk counts the value at the start of data, with those inside it, and returns the rest.
func (n *node) walk(data []byte, counts []int64, sign int64) []byte {
	value, rest := row.Cut(data, &n.field)
	// JSON that is only brackets has nothing to lose.
	if row.IsNull(value) || n.field.Kind == row.JSON && len(bytes.Trim(row.BytesOf(value), "[]{} \t\r\n")) == 0 && sign > 0 {
		return rest
	}
	n.add(counts, sign)
	switch n.field.Kind {
	case row.Struct:
		value = value[1:]
		for _, inner := range n.children {
			value = inner.walk(value, counts, sign)
		}
	case row.List:
		for _, value = row.ElementsOf(value); len(value) > 0; {
			value = n.children[0].walk(value, counts, sign)
		}
	}
	return rest
}

func decode(counts []int64, stored []byte) {
	for i := range counts {
		count, width := binary.Uvarint(stored)
		counts[i], stored = int64(count), stored[width:]
	}
}
