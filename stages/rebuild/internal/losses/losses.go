// Package losses counts what a rebuild's tables lack of the tables that they are to replace.
//
// Totals would not do, since rows that are let in would hide others that are lost. So rows are compared in
// groups, which are mostly those of one key. Columns are matched by the field that they hold, so one may
// be renamed, or move between a table, a struct and JSON. A field that the new plan leaves out is no loss.
package losses

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/data/row"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
	"github.com/taplake/taplake/sinks/keyindex"
	"github.com/taplake/taplake/sinks/objects"
	"github.com/taplake/taplake/stages/rebuild/internal/ledger"
)

// Comparison is two generations of a tap's tables that have had the same messages.
type Comparison struct {
	Store objects.Store
	// Dir is a folder for what does not fit in memory, and Open gives an empty index.
	Dir           string
	Open          func() *keyindex.Index
	Before, After Side
	// Kept says that After is known to have a row for each of Before that has a group, with the same values in all the tables
	// and columns whose names both have.
	Kept bool
	// RowsOnly compares only the rows of the main table.
	RowsOnly bool
}

// Side is one generation.
type Side struct {
	Plan *tableplan.Tap
	// Metadata locates a planned table.
	Metadata func(table string) string
	// Group names the group of a row, by its key as text and its loaded_at. A row with none is left out.
	// Those of the two sides run at the same time.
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
	counts []share
}

const element = "\xff" // no field has this name

// share is a counter's number times two, plus one if a single value makes up for any count.
type share uint64

func shareOf(counter int) share { return share(2 * counter) }

func (s share) counter() int { return int(s / 2) }

func (s share) weight() int64 {
	if s%2 == 1 {
		return math.MaxInt32
	}
	return 1
}

// counter is a table's rows or a column's values in Before.
type counter struct {
	control.Loss
	rows     int  // the counter of its table's rows
	repeated bool // a row may have several values
}

// Count lists each table that loses rows, and each column that loses values in rows that stay.
func Count(ctx context.Context, c Comparison) (found []control.Loss, err error) {
	before, after := c.nodes(c.Before.Plan), c.nodes(c.After.Plan)
	counters := link(before, after)
	if c.Kept && staysInPlace(before, after) {
		return nil, nil
	}
	pair := ledger.NewPair(c.Dir)
	defer func() { err = errors.Join(err, pair.Close()) }()
	group, reading := errgroup.WithContext(ctx)
	group.Go(func() error {
		if err := c.enter(reading, c.Before, before, &entry{ledger: pair.Before, totals: counters}); err != nil {
			return fmt.Errorf("%w: %w", ErrUnreadable, err)
		}
		return nil
	})
	group.Go(func() error { return c.enter(reading, c.After, after, &entry{ledger: pair.After}) })
	if err := group.Wait(); err != nil {
		return nil, err
	}
	err = pair.Differences(ctx, func(before, after ledger.Entries) error {
		index := c.Open()
		return errors.Join(tally(index, counters, before, after), index.Close())
	})
	for _, c := range counters {
		if c.Lost > 0 {
			found = append(found, c.Loss)
		}
	}
	return found, err
}

// staysInPlace reports whether all that is counted in before is held in after by a table or a column of the same name.
func staysInPlace(before, after []*node) bool {
	for _, table := range before {
		var successors []*node
		if at := slices.IndexFunc(after, func(other *node) bool { return other.name == table.name }); at >= 0 {
			successors = flatten(after[at : at+1])
		}
		for _, n := range flatten([]*node{table}) {
			same := func(other *node) bool {
				return other.name == n.name && slices.Equal(other.path, n.path) && slices.Contains(other.counts, n.counts[0])
			}
			if len(n.counts) > 0 && !slices.ContainsFunc(successors, same) {
				return false
			}
		}
	}
	return true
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
				n.counts, counters = []share{shareOf(len(counters))}, append(counters, c)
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
			n.counts, found = append(n.counts, shareOf(counter)), true
		case !exact && n.field.Kind != 0 && len(n.children) == 0 && tableplan.HasPrefix(path, n.path): // one value holds them all now
			n.counts, found = append(n.counts, shareOf(counter)+1), true
		}
	}
	return found
}
