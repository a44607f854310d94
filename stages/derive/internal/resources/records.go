package resources

import (
	"github.com/zeebo/xxh3"

	"github.com/taplake/taplake/pipeline/data/hashed"
	"github.com/taplake/taplake/pipeline/runtime/scope"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
	"github.com/taplake/taplake/stages/derive/facts"
	"github.com/taplake/taplake/stages/derive/internal/state"
)

// rowID is a hash of a row's tap and key.
type rowID = hashed.Key

// tap is a tap, with what is asked of it for each row.
type tap struct {
	*scope.Tap
	events, canParent bool
	// listed says that its rows open one by one, and so are in access.openings.
	listed bool
	// narrows and underNarrowing are as the scope says, and openTo has the tokens of its access.openTo.
	narrows, underNarrowing bool
	openTo                  []string
	// parents has the taps of its connection whose rows can be parents, by name.
	parents map[string]*tap
	seed    uint64
}

// A tap's seed gives several series of hashes, which share one Map.
const (
	keySeries = iota
	eventSeries
	listSeries
)

func (t *tap) keyID(key string) rowID { return xxh3.HashString128Seed(key, t.seed+keySeries) }

// sourceID is that of the row's key, unless the key may have several rows.
func (t *tap) sourceID(r *facts.Row) rowID {
	if t.events {
		return xxh3.HashString128Seed(r.Source, t.seed+eventSeries)
	}
	return t.keyID(r.Key)
}

// record is what is remembered of a row: all that must be taken back when it changes, and all that counts if it
// becomes a parent. An event has one, and its key another with the parents of the latest.
type record struct {
	grants  []listing // those that open it
	parents []parentLink
	gives   []rowID // the possible parents on which it makes grants
	flags
	given  int64 // grants on it in other taps
	latest int64 // the version of the event that a key's record goes by
}

// flags is what a row that can be a parent means for the rows below it.
type flags struct {
	open, hasGrants, restricted bool
	gates                       int
}

// listing is a row's place in the list of a subject or a parent.
type listing struct {
	name      string
	expiresAt int64
	part      int64 // or unlisted
}

const unlisted = -1

// parentLink is a parent that a row names. Its name is the parent's token.
type parentLink struct {
	listing
	unlessOwnGrants bool
	gate            int
}

// describe makes this the record of a row. Its listings are in part 0 if they are to be in any.
func (c *record) describe(t *tap, r *facts.Row, gone bool) {
	c.clear()
	for _, g := range r.Given {
		if on := t.parents[g.Tap]; on != nil {
			c.gives = append(c.gives, on.keyID(g.Key))
		}
	}
	if gone || !t.Resource() {
		return
	}
	if t.canParent {
		c.flags = flags{open: !r.Closed, hasGrants: len(r.Grants)+len(t.openTo) > 0, restricted: r.Restricted, gates: len(r.Gates)}
	}
	for i := range r.Grants {
		if g := &r.Grants[i]; g.Opens() {
			l := listing{g.Subject.Token(), facts.Never, partIf(t.listed && !ownGated(t.Tap, r))}
			if g.Expires {
				l.expiresAt = g.ExpiresAt
			}
			c.grants = append(c.grants, l)
		}
	}
	for _, subject := range t.openTo {
		if !r.Closed {
			c.grants = append(c.grants, listing{subject, facts.Never, partIf(t.listed)})
		}
	}
	for _, p := range r.Parents {
		if t.parents[p.Tap] != nil {
			c.parents = append(c.parents, parentLink{listing{p.Token(), facts.Never, partIf(t.listed && inherits(t.Tap, r, p))}, p.UnlessOwnGrants, p.Gate})
		}
	}
}

func partIf(listed bool) int64 {
	if listed {
		return 0
	}
	return unlisted
}

func (c *record) clear() {
	*c = record{grants: c.grants[:0], parents: c.parents[:0], gives: c.gives[:0]}
}

// records has the record of each row that has any.
type records struct {
	taps   map[*scope.Tap]*tap
	stored *state.Map
	value  state.Value
}

func newRecords(w *scope.Workspace, stored *state.Map) *records {
	all := &records{taps: map[*scope.Tap]*tap{}, stored: stored}
	for _, c := range w.Connections {
		parents := map[string]*tap{}
		for _, t := range c.Taps {
			known := &tap{
				Tap: t, events: t.Plan.DataKind == tableplan.Event, canParent: t.Parent && t.Resource(), listed: t.Plan.Access.Anchored,
				narrows: t.Narrows(), underNarrowing: t.UnderNarrowing(), openTo: facts.OpenTo(&t.Plan.Access),
				parents: parents, seed: xxh3.HashString(t.ID),
			}
			if all.taps[t] = known; known.canParent {
				parents[t.Name] = known
			}
		}
	}
	return all
}

func (all *records) get(id rowID, c *record) {
	c.clear()
	v := state.Value(all.stored.Get(id))
	if len(v) == 0 {
		return
	}
	var gated bool
	if v.Flags(&c.open, &c.hasGrants, &c.restricted, &gated); gated {
		c.gates = int(v.Number())
	}
	c.given, c.latest = v.Number(), v.Number()
	c.grants = state.List(&v, c.grants, func() listing { return listing{v.Text(), facts.Never - v.Number(), v.Number()} })
	c.parents = state.List(&v, c.parents, func() parentLink {
		p := parentLink{listing: listing{v.Text(), facts.Never, v.Number()}}
		if v.Flags(&p.unlessOwnGrants, &gated); gated {
			p.gate = int(v.Number())
		}
		return p
	})
	c.gives = state.List(&v, c.gives, func() rowID { return rowID{Hi: uint64(v.Number()), Lo: uint64(v.Number())} })
}

func (all *records) set(id rowID, c *record) {
	if len(c.grants)+len(c.parents)+len(c.gives) == 0 && c.flags == (flags{}) && c.given == 0 && c.latest == 0 {
		all.stored.Set(id, nil)
		return
	}
	v := all.value[:0]
	if v.AddFlags(c.open, c.hasGrants, c.restricted, c.gates > 0); c.gates > 0 {
		v.AddNumber(int64(c.gates))
	}
	v.AddNumber(c.given)
	v.AddNumber(c.latest)
	state.AddList(&v, c.grants, func(l listing) {
		v.AddText(l.name)
		v.AddNumber(facts.Never - l.expiresAt) // which is short for most
		v.AddNumber(l.part)
	})
	state.AddList(&v, c.parents, func(p parentLink) {
		v.AddText(p.name)
		v.AddNumber(p.part)
		if v.AddFlags(p.unlessOwnGrants, p.gate > 0); p.gate > 0 {
			v.AddNumber(int64(p.gate))
		}
	})
	state.AddList(&v, c.gives, func(id rowID) {
		v.AddNumber(int64(id.Hi))
		v.AddNumber(int64(id.Lo))
	})
	all.value = v
	all.stored.Set(id, v)
}
