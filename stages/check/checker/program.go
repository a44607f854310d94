// Package checker turns a Kafka message into a verdict, as a tap's plan says.
//
// A record's bytes are read once, onto a tape (package tape). The schema's rules then mark the
// values that fail (package rules), and the plan's layout writes the others into rows. Both work
// on the tape's tokens, and a record that lands allocates nothing.
package checker

import (
	"errors"
	"fmt"
	"slices"

	"github.com/taplake/taplake/pipeline/tableplan"
	"github.com/taplake/taplake/stages/check/checker/rules"
	"github.com/taplake/taplake/stages/check/checker/tape"
)

// Options says how messages are read.
type Options struct {
	// IgnoreHeaders is for an attached topic, whose headers belong to its owners.
	IgnoreHeaders bool
}

// Program is a compiled plan. Goroutines may share it.
type Program struct {
	plan     *tableplan.Tap
	options  Options
	rules    *rules.Rules
	main     *table
	children []*table
	key      *cell
	ordering *cell // or nil
	// tombstone is the canonical JSON of the value that marks a deletion, if the plan gives one.
	tombstone string
	// fingerprint has the inputs to the fingerprint. With none, the whole record counts.
	fingerprint []fingerprintInput
	// hidden has the JSON Pointers at and under which no reason is recorded.
	hidden []string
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
	if rule := p.plan.TombstoneRule; rule != nil && len(rule.Equals) > 0 {
		if p.tombstone, err = tape.Canonical(rule.Equals); err != nil {
			return fmt.Errorf("tombstone.equals: %w", err)
		}
	}
	for _, name := range p.plan.Excluded {
		p.hidden = append(p.hidden, tape.Pointer(name))
	}
	if p.plan.SyntheticKey != nil {
		p.hidden = append(p.hidden, tape.Pointer(p.plan.SyntheticKey.Output...))
	}
	return p.compileTables()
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
		p.fingerprint = append(p.fingerprint, newFingerprintInput(path, members.slotOf(path)))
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
