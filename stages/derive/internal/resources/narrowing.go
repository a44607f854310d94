package resources

import (
	"cmp"
	"slices"

	"github.com/taplake/taplake/pipeline/runtime/scope"
	"github.com/taplake/taplake/sinks/tables"
	"github.com/taplake/taplake/stages/derive/facts"
)

// Without narrowing, any one grant opens a row, so a reader's SQL only gathers lists. Under narrowed_by_own_grants a row may
// need several things at once: its own grants, and a parent from each such field, which is a gate. Two tables let SQL count them.
//
// access.gates has what one row needs, and follows from that row alone. What it has of a row is in no list of access.openings.
// access.ways does for a parent what access.ancestors does, since SQL cannot recurse: it has each set of rows whose own
// grants together open that parent. Both still name subjects as the rows do, so a new member of a group changes neither.

// gated reports whether a row is in access.gates. One with a single gate and no grants simply inherits.
func gated(t *scope.Tap, r *facts.Row) bool {
	return !r.Closed && len(r.Gates) > 1 || ownGated(t, r)
}

// ownGated reports whether a row's own grants are in access.gates, as they may not be enough to open it.
func ownGated(t *scope.Tap, r *facts.Row) bool {
	return !r.Closed && len(r.Gates) > 0 && (r.Restricted || t.Granted)
}

func (s *Set) writeGates(t *scope.Tap, r *facts.Row) {
	defer s.out.Begin(tables.Gates, t.Connection, t.Name, r.Source).End()
	if !gated(t, r) {
		return
	}
	write := func(gate int, name string) *tables.Writer {
		return s.out.Row().Text(r.Key).Long(r.Version).Bool(r.Restricted).Long(int64(len(r.Gates))).Long(int64(gate)).Text(name)
	}
	for i := range r.Grants {
		if g := &r.Grants[i]; g.Opens() && ownGated(t, r) {
			write(0, g.Subject.Token()).LongIf(g.Expires, g.ExpiresAt)
		}
	}
	for gate := 1; gate <= len(r.Gates); gate++ {
		named := false
		for _, p := range r.Parents {
			if p.Gate == gate {
				named = true
				write(gate, tables.ParentMark+p.Token()).LongIf(false, 0)
			}
		}
		if !named {
			write(gate, "").LongIf(false, 0)
		}
	}
}

// writeWays replaces what access.ancestors and access.ways have of some parents.
func (s *Set) writeWays(parents []*parent) {
	solved := solve(parents)
	for _, p := range parents {
		var w ways
		if p.named > 0 {
			w = solved.nodes[p].ways
		}
		all := make([][]facts.Resource, len(w.all))
		for i, set := range w.all {
			all[i] = solved.rowsOf(set)
		}
		s.out.Begin(tables.Ancestors, p.tap.Connection, p.Token())
		for _, r := range solved.rowsOf(w.any) {
			if r.Key == "" {
				all = append(all, []facts.Resource{r})
			} else {
				s.out.Row().Text(r.Tap, r.Key)
			}
		}
		s.out.End()

		s.out.Begin(tables.Ways, p.tap.Connection, p.Token())
		if w.tangled {
			s.out.Row().Long(0).Long(0).Text("", "")
		}
		slices.SortFunc(all, func(a, b []facts.Resource) int { return slices.CompareFunc(a, b, compareRows) })
		for way, rows := range all {
			for _, r := range rows {
				s.out.Row().Long(int64(way+1)).Long(int64(len(rows))).Text(r.Tap, r.Key)
			}
		}
		s.out.End()
	}
}

func compareRows(a, b facts.Resource) int {
	return cmp.Or(cmp.Compare(a.Tap, b.Tap), cmp.Compare(a.Key, b.Key))
}

// solver works out the ways of some parents, and of all those above them.
type solver struct {
	nodes map[*parent]*node
	queue []*node
	// rows has what the numbers in ways stand for. One with no key is the access.openTo of its tap.
	rows    []facts.Resource
	numbers map[facts.Resource]int32
}

type node struct {
	*parent
	ways
	below  []*node
	queued bool
}

// solve starts with no parent open to anyone, and goes on until no parent gains a way. So a cycle opens nothing by itself.
// Parents come before their children, so only a cycle has any of them worked out twice.
func solve(parents []*parent) *solver {
	s := &solver{nodes: map[*parent]*node{}, numbers: map[facts.Resource]int32{}}
	for _, p := range parents {
		s.add(p)
	}
	for len(s.queue) > 0 {
		n := s.queue[0]
		if n.queued, s.queue = false, s.queue[1:]; n.tangled {
			continue
		}
		now := s.waysOf(n.parent)
		if now.equal(n.ways) {
			continue
		}
		n.ways = now
		for _, child := range n.below {
			if !child.queued {
				child.queued, s.queue = true, append(s.queue, child)
			}
		}
	}
	return s
}

func (s *solver) add(p *parent) *node {
	n := s.nodes[p]
	if n != nil {
		return n
	}
	n = &node{parent: p, queued: true}
	s.nodes[p] = n
	for _, e := range p.above {
		above := s.add(e.parent)
		above.below = append(above.below, n)
	}
	s.queue = append(s.queue, n)
	return n
}

// waysOf works out a parent's ways from those that the parents above it have so far.
func (s *solver) waysOf(p *parent) (w ways) {
	if !p.open {
		return w
	}
	var own ways
	if p.hasGrants || p.given {
		own = s.only(p.Resource)
	}
	hasOwn, needed := p.restricted || p.given, make([]ways, p.gates)
	for _, e := range p.above {
		switch above := s.nodes[e.parent].ways; {
		case e.gate > 0:
			needed[e.gate-1] = needed[e.gate-1].or(above)
		case !e.unlessOwnGrants || !hasOwn:
			w = w.or(above)
		}
	}
	if len(needed) == 0 {
		return w.or(own)
	}
	if hasOwn {
		// The row's own grants have its tap's access.openTo among them, but that alone is not narrowed.
		if needed, own = append(needed, own), (ways{}); len(p.tap.openTo) > 0 {
			own = s.only(facts.Resource{Tap: p.Tap})
		}
	}
	together := needed[0]
	for _, other := range needed[1:] {
		together = together.and(other)
	}
	return w.or(own).or(together)
}

// only lets in those whom one row does.
func (s *solver) only(r facts.Resource) ways {
	number, known := s.numbers[r]
	if !known {
		number = int32(len(s.rows))
		s.numbers[r], s.rows = number, append(s.rows, r)
	}
	return ways{any: []int32{number}}
}

// rowsOf gives the rows of some numbers, in an order that does not depend on those.
func (s *solver) rowsOf(numbers []int32) []facts.Resource {
	rows := make([]facts.Resource, len(numbers))
	for i, number := range numbers {
		rows[i] = s.rows[number]
	}
	slices.SortFunc(rows, compareRows)
	return rows
}
