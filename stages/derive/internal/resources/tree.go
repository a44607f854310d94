package resources

import (
	"slices"

	"github.com/taplake/taplake/pipeline/data/hashed"
	"github.com/taplake/taplake/stages/derive/facts"
	"github.com/taplake/taplake/stages/derive/internal/state"
)

// parent is a row that another names as its parent, whether it exists or not. Only such rows have
// their ancestors worked out.
type parent struct {
	facts.Resource
	tap   *tap
	id    rowID
	named int64 // how often records name it

	// As its record has them.
	flags
	given bool
	above []edge

	children []*parent // those that are parents themselves
	visited  uint32    // the last walk that came by
	// Since the last flush, its ancestors, its own grants, or how often it is named may have changed.
	dirty, restated, recounted bool
}

type edge struct {
	*parent
	unlessOwnGrants bool
	gate            int
}

// tree is who inherits from whom. In spite of its name it may have cycles, and rows with several parents.
type tree struct {
	records *records
	parents hashed.Map[*parent]
	stored  *state.Map // the name of each parent, and how often it is named
	walk    uint32

	dirty, restating, recounted []*parent

	// Reused from call to call.
	loaded, old, now record
	value            state.Value
}

func newTree(all *records, stored *state.Map) *tree {
	t, taps := &tree{records: all, stored: stored}, map[string]*tap{}
	for _, known := range all.taps {
		taps[known.ID] = known
	}
	stored.Each(func(id hashed.Key, value []byte) {
		v := state.Value(value)
		p := &parent{tap: taps[string(v.Bytes())], id: id}
		p.Resource, p.named = facts.Resource{Tap: p.tap.Name, Key: v.Text()}, v.Number()
		t.parents.Set(id, p)
	})
	for id, p := range t.parents.All() {
		all.get(id, &t.loaded)
		t.follow(p, &t.loaded)
	}
	return t
}

// replace stores a row's record in the place of its old one.
func (t *tree) replace(of *tap, id rowID, old, now *record) {
	t.name(of, now.parents, +1)
	t.records.set(id, now)
	if p := t.parents.Get(id); p != nil {
		if t.restate(p); t.follow(p, now) {
			t.touch(p)
		}
	}
	t.name(of, old.parents, -1)
}

// putEvent has the record of an event's key go by the event, if that is its latest. Any of them may have grants.
func (t *tree) putEvent(of *tap, r *facts.Row, event *record) {
	id := of.keyID(r.Key)
	if t.records.get(id, &t.old); r.Version < t.old.latest {
		return
	}
	t.now = record{parents: event.parents, given: t.old.given}
	if event.open || r.Closed { // else it is gone
		t.now.flags, t.now.latest = flags{event.open, true, event.restricted, event.gates}, r.Version
	}
	t.replace(of, id, &t.old, &t.now)
}

// count adds to the grants that other taps hold on some rows.
func (t *tree) count(ids []rowID, grants int64) {
	for _, id := range ids {
		t.records.get(id, &t.old)
		t.old.given += grants
		t.records.set(id, &t.old)
		if p := t.parents.Get(id); p != nil && t.follow(p, &t.old) {
			t.touch(p)
		}
	}
}

// find gives the parent that a row of a tap names. It is new if it has no record that names it.
func (t *tree) find(from *tap, token string) (p *parent, isNew bool) {
	named := facts.ParseResource(token)
	of := from.parents[named.Tap]
	id := of.keyID(named.Key)
	if p = t.parents.Get(id); p != nil {
		return p, false
	}
	return &parent{Resource: named, tap: of, id: id}, true
}

// name adds to how often some parents are named, and makes those parents that were none.
func (t *tree) name(from *tap, links []parentLink, times int64) {
	for _, link := range links {
		p, isNew := t.find(from, link.name)
		if isNew {
			t.parents.Set(p.id, p)
			t.records.get(p.id, &t.loaded)
			t.follow(p, &t.loaded)
			t.touch(p)
			t.restate(p)
		}
		if p.named += times; !p.recounted {
			p.recounted, t.recounted = true, append(t.recounted, p)
		}
	}
}

// follow brings a parent in line with its record, and reports whether that changed it.
func (t *tree) follow(p *parent, c *record) (changed bool) {
	above := make([]edge, len(c.parents))
	for i, link := range c.parents {
		above[i].parent, _ = t.find(p.tap, link.name) // the record names it, so it is there
		above[i].unlessOwnGrants, above[i].gate = link.unlessOwnGrants, link.gate
	}
	changed = p.flags != c.flags || p.given != (c.given > 0)
	if p.flags, p.given = c.flags, c.given > 0; slices.Equal(above, p.above) {
		return changed
	}
	for _, e := range p.above {
		e.children = slices.DeleteFunc(e.children, func(child *parent) bool { return child == p })
	}
	for _, e := range above {
		e.children = append(e.children, p)
	}
	p.above = above
	return true
}

func (t *tree) touch(p *parent) {
	if !p.dirty {
		p.dirty, t.dirty = true, append(t.dirty, p)
	}
}

func (t *tree) restate(p *parent) {
	if !p.restated {
		p.restated, t.restating = true, append(t.restating, p)
	}
}

// restated starts a flush. It lets go of the parents that nothing names any more, and lists those and all
// whose own grants may have changed.
func (t *tree) restated() []*parent {
	for _, p := range t.recounted {
		if p.recounted, t.value = false, t.value[:0]; p.named > 0 {
			t.value.AddText(p.tap.ID, p.Key)
			t.value.AddNumber(p.named)
		} else {
			t.follow(p, &record{})
			t.parents.Delete(p.id)
			t.touch(p)
			t.restate(p)
		}
		t.stored.Set(p.id, t.value)
	}
	restated := t.restating
	for _, p := range restated {
		p.restated = false
	}
	t.recounted, t.restating = nil, nil
	return restated
}

// changed lists the parents that were touched since the last call, and all the parents below them.
func (t *tree) changed() []*parent {
	for i := 0; i < len(t.dirty); i++ {
		for _, child := range t.dirty[i].children {
			t.touch(child)
		}
	}
	changed := t.dirty
	for _, p := range changed {
		p.dirty = false
	}
	t.dirty = nil
	return changed
}

// eachGranted visits the rows with grants whose access a parent has: itself, and those it inherits from.
// No row above it may narrow.
func (t *tree) eachGranted(start *parent, visit func(facts.Resource)) {
	t.walk++
	for stack := []*parent{start}; len(stack) > 0; {
		p := stack[len(stack)-1]
		stack = stack[:len(stack)-1]
		if p.visited == t.walk || !p.open {
			continue
		}
		p.visited = t.walk
		if p.hasGrants || p.given {
			visit(p.Resource)
		}
		for _, e := range p.above {
			if !e.unlessOwnGrants || !p.restricted && !p.given {
				stack = append(stack, e.parent)
			}
		}
	}
}
