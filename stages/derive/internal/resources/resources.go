// Package resources derives the access tables that have resources and their grants.
//
// A row's resource and grants follow from that row alone. Subjects and parents stay as the row names
// them, and are matched when a reader asks, so facts may arrive in any order and a new member or grant
// touches no other row. Only the chains above parents are worked out ahead, since Trino cannot recurse.
package resources

import (
	"github.com/taplake/taplake/pipeline/runtime/scope"
	"github.com/taplake/taplake/sinks/tables"
	"github.com/taplake/taplake/stages/derive/facts"
	"github.com/taplake/taplake/stages/derive/internal/state"
)

// Set is the resources of a workspace. It holds only the rows that are parents in memory.
type Set struct {
	out      *tables.Writer
	records  *records
	tree     *tree
	openings *openings

	// Reused from row to row.
	inherits, fallsBack []string
	opensTo             []byte
	old, now            record
}

// New makes a Set that keeps what it knows of each row in one Map, and which of them are parents in another.
// It goes on from what those have.
func New(w *scope.Workspace, out *tables.Writer, rows, parents *state.Map) *Set {
	s := &Set{out: out, records: newRecords(w, rows), openings: &openings{out: out, stored: rows}}
	s.tree = newTree(s.records, parents)
	return s
}

// Put takes a row of a tap in place of any earlier version. One that is gone says nothing.
func (s *Set) Put(t *scope.Tap, r *facts.Row, gone bool) {
	if r.Closed {
		r.Grants = nil
	}
	if t.Resource() {
		s.writeResource(t, r, gone)
	}
	s.writeGrants(t, r)

	tap, old, now := s.records.taps[t], &s.old, &s.now
	if tap.narrows {
		s.writeGates(t, r)
	}
	id := tap.sourceID(r)
	s.records.get(id, old)
	now.describe(tap, r, gone)
	now.given = old.given
	s.openings.move(tap, r, old, now)
	s.tree.replace(tap, id, old, now)
	if tap.events && tap.canParent {
		// Whether an event's key is a parent would take a list of its events to follow, so all count as such.
		s.writeParentGrants(tap, r.Source, r.Key, now.grants)
		s.tree.putEvent(tap, r, now)
	}
	s.tree.count(now.gives, +1)
	s.tree.count(old.gives, -1)
}

func (s *Set) writeResource(t *scope.Tap, r *facts.Row, gone bool) {
	defer s.out.Begin(tables.Resources, t.Connection, t.Name, r.Source).End()
	if gone {
		return
	}
	var first facts.Resource
	s.inherits, s.fallsBack = s.inherits[:0], s.fallsBack[:0]
	for i, parent := range r.Parents {
		if i == 0 {
			first = parent.Resource
		}
		switch {
		case inherits(t, r, parent):
			s.inherits = append(s.inherits, parent.Token())
		case parent.UnlessOwnGrants && !r.Closed && !r.Restricted:
			s.fallsBack = append(s.fallsBack, parent.Token())
		}
	}
	from := s.accessFrom(!r.Closed && (len(r.Grants)+len(t.Plan.Access.OpenTo) > 0 || t.Granted))
	if gated(t, r) {
		from = tables.Narrowed
	}
	s.out.Row().Text(r.Key).Long(r.Version).Bool(!r.Closed).Text(first.Tap, first.Key, from).Texts(s.inherits).Texts(s.fallsBack).Text(r.Withheld)
}

// inherits reports whether a row has a parent's access, whatever other taps say of it.
func inherits(t *scope.Tap, r *facts.Row, parent facts.Parent) bool {
	if parent.Gate > 0 && gated(t, r) {
		return false
	}
	return !r.Closed && (!parent.UnlessOwnGrants || !r.Restricted && !t.Granted)
}

func (s *Set) accessFrom(own bool) string {
	switch inherits := len(s.inherits) > 0; {
	case inherits && own:
		return "own_and_parent"
	case inherits:
		return "parent"
	case len(s.fallsBack) > 0:
		return "parent_unless_granted"
	case own:
		return "own"
	}
	return "none"
}

func (s *Set) writeGrants(t *scope.Tap, r *facts.Row) {
	defer s.out.Begin(tables.Grants, t.Connection, t.Name, r.Source).End()
	write := func(on facts.Resource, g *facts.Grant, own bool) {
		if s.opensTo = s.opensTo[:0]; g.Opens() {
			s.opensTo = g.Subject.AppendToken(s.opensTo)
		}
		s.out.Row().Text(on.Tap, on.Key, g.Subject.Kind, g.Subject.ID, g.Level).Bool(!g.LinkOnly).
			LongIf(g.Expires, g.ExpiresAt).LongIf(own, r.Version).Bytes(s.opensTo)
	}
	if t.Resource() {
		for i := range r.Grants {
			write(facts.Resource{Tap: t.Name, Key: r.Key}, &r.Grants[i], true)
		}
	}
	for i := range r.Given {
		write(r.Given[i].Resource, &r.Given[i].Grant, false)
	}
}

func (s *Set) writeParentGrants(t *tap, source, key string, grants []listing) {
	s.out.Begin(tables.ParentGrants, t.Connection, t.Name, source)
	for _, g := range grants {
		s.out.Row().Text(key, g.name).LongIf(g.expiresAt != facts.Never, g.expiresAt)
	}
	s.out.End()
}

// Flush writes what the rows since the last Flush have changed beyond their own resources and grants.
func (s *Set) Flush() {
	s.openings.flush()
	for _, p := range s.tree.restated() {
		if p.tap.events {
			continue
		}
		if s.old.grants = nil; p.named > 0 {
			s.records.get(p.id, &s.old)
		}
		s.writeParentGrants(p.tap, p.Key, p.Key, s.old.grants)
	}
	var underNarrowing []*parent
	for _, p := range s.tree.changed() {
		if p.tap.underNarrowing {
			underNarrowing = append(underNarrowing, p)
			continue
		}
		s.out.Begin(tables.Ancestors, p.tap.Connection, p.Token())
		if p.named > 0 {
			s.tree.eachGranted(p, func(r facts.Resource) { s.out.Row().Text(r.Tap, r.Key) })
		}
		s.out.End()
	}
	s.writeWays(underNarrowing)
}
