package resources

import (
	"slices"

	"github.com/taplake/taplake/stages/derive/facts"
)

// node is a row of a tap whose rows can be parents, or the place of one that is only named.
// There may be millions, so it is kept small.
type node struct {
	tap     *string
	key     string
	version int64
	parents []edge
	// children has those children that are parents themselves. It is nil until the row is named as a
	// parent; only then are its ancestors worked out.
	children *[]*node
	given    int32  // grants on it in other taps
	visited  uint32 // the last walk that came by
	state
	dirty bool
}

// state is what a row's own fields mean for the rows below it.
type state struct{ open, hasGrants, restricted bool }

type edge struct {
	parent          *node
	unlessOwnGrants bool
}

func (n *node) resource() facts.Resource { return facts.Resource{Tap: *n.tap, Key: n.key} }

// tree is who inherits from whom. In spite of its name it may have cycles, and rows with several parents.
type tree struct {
	taps  map[string]*tapNodes
	dirty []*node
	walk  uint32
	edges []edge // reused from row to row
}

type tapNodes struct {
	name  string
	nodes map[string]*node
}

func newTree() tree { return tree{taps: map[string]*tapNodes{}} }

func (t *tree) addTap(name string) { t.taps[name] = &tapNodes{name, map[string]*node{}} }

// node finds or makes a row's node. It is nil for a tap whose rows are never parents.
func (t *tree) node(r facts.Resource) *node {
	tap := t.taps[r.Tap]
	if tap == nil {
		return nil
	}
	n := tap.nodes[r.Key]
	if n == nil {
		n = &node{tap: &tap.name, key: r.Key}
		tap.nodes[r.Key] = n
	}
	return n
}

func (t *tree) put(tap string, r *facts.Row, gone bool) {
	t.edges = t.edges[:0]
	for _, p := range r.Parents {
		if parent := t.node(p.Resource); parent != nil {
			t.makeParent(parent)
			t.edges = append(t.edges, edge{parent, p.UnlessOwnGrants})
		}
	}
	n := t.node(facts.Resource{Tap: tap, Key: r.Key})
	event := r.Source != r.Key // of several with one key, the latest has the parents, and any may have grants
	if n == nil || event && r.Version < n.version {
		return
	}
	now := state{open: !gone && !r.Closed, hasGrants: event || len(r.Grants) > 0, restricted: r.Restricted}
	n.version = r.Version
	if now != n.state || !slices.Equal(t.edges, n.parents) {
		n.unlink()
		n.state, n.parents = now, append([]edge(nil), t.edges...)
		n.link()
		t.touch(n)
	}
	if gone && n.children == nil && n.given == 0 {
		delete(t.taps[tap].nodes, n.key)
	}
}

func (t *tree) makeParent(n *node) {
	if n.children == nil {
		n.children = new([]*node)
		t.touch(n)
		n.link()
	}
}

// link lists a parent among the children of its own parents.
func (n *node) link() {
	if n.children != nil {
		for _, e := range n.parents {
			*e.parent.children = append(*e.parent.children, n)
		}
	}
}

func (n *node) unlink() {
	if n.children != nil {
		for _, e := range n.parents {
			*e.parent.children = slices.DeleteFunc(*e.parent.children, func(child *node) bool { return child == n })
		}
	}
}

func (t *tree) count(n *node, grants int32) {
	had := n.given > 0
	if n.given += grants; had != (n.given > 0) {
		t.touch(n)
	}
}

func (t *tree) touch(n *node) {
	if n.children != nil && !n.dirty {
		n.dirty, t.dirty = true, append(t.dirty, n)
	}
}

// changed lists the parents that were touched since the last call, and all the parents below them.
func (t *tree) changed() []*node {
	for i := 0; i < len(t.dirty); i++ {
		for _, child := range *t.dirty[i].children {
			t.touch(child)
		}
	}
	changed := t.dirty
	for _, n := range changed {
		n.dirty = false
	}
	t.dirty = nil
	return changed
}

// eachGranted visits the rows with grants whose access a row has: itself, and those it inherits from.
func (t *tree) eachGranted(start *node, visit func(*node)) {
	t.walk++
	for stack := []*node{start}; len(stack) > 0; {
		n := stack[len(stack)-1]
		stack = stack[:len(stack)-1]
		if n.visited == t.walk || !n.open {
			continue
		}
		n.visited = t.walk
		if n.hasGrants || n.given > 0 {
			visit(n)
		}
		for _, e := range n.parents {
			if !e.unlessOwnGrants || !n.restricted && n.given == 0 {
				stack = append(stack, e.parent)
			}
		}
	}
}
