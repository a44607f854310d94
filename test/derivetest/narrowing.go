package derivetest

import "slices"

// homes has the taps that narrow, each with the tap that its field home names.
var homes = map[string]string{"pages": "folders", "posts": "pages"}

// openTo is the access.openTo of the taps that have one.
var openTo = map[string][]record{
	"posts":       {{Kind: "g", Who: "crew"}, {Kind: "u", Who: "u'0"}},
	"page_shares": {{Kind: "g", Who: "g'1"}},
}

// narrowing makes a page or a post.
func (o *Org) narrowing(tap string) record {
	sibling := func() text { return o.key(tap) }
	r := record{
		Owner: o.mostly("", o.user()), Scope: o.mostly("private", "org", "public", invalid), Team: o.mostly("", o.group(), o.group(), invalid),
		BadACL: o.random.IntN(16) == 0, Under: o.some(sibling), Home: o.pick("", o.mostly(o.key(homes[tap]), o.key(homes[tap]), invalid)),
		Fallback: o.mostly("", o.key("pages")),
	}
	if o.random.IntN(3) == 0 {
		r.Parents = o.some(sibling)
	}
	for range o.random.IntN(3) {
		r.ACL = append(r.ACL, o.restriction())
	}
	return r
}

// restriction is a grant that often takes in many readers, since few would otherwise pass several.
func (o *Org) restriction() record {
	g := o.grant()
	switch {
	case o.random.IntN(2) == 0:
		return record{Kind: o.pick("s", "a", "d"), Who: "one.test", Role: o.pick("viewer", "editor"), Listed: "true"}
	case g.Kind == "g":
		g.Also = o.some(o.group)
	case g.Kind != "d":
		g.Also = o.some(o.user)
	}
	return g
}

// everywhere is what a tap's access.openTo gives a reader.
func (o *Org) everywhere(reader, tap string) (level int) {
	for _, g := range openTo[tap] {
		g.Role = "viewer"
		level = max(level, o.granted(reader, g))
	}
	return level
}

// narrowedLevel is a reader's level on a row of any tap that pages and posts rest on. The rows below it, which wait for the answer, give nothing.
func (o *Org) narrowedLevel(reader, tap, key string, below ...string) int {
	if tap == "folders" {
		return o.level(reader, tap, key, map[string]bool{})
	}
	r, exists := o.rows[tap][key]
	if !exists || r.doubt != 0 || slices.Contains(below, key) {
		return 0
	}
	best := func(tap string, keys ...text) (level int) {
		for _, parent := range keys {
			level = max(level, o.narrowedLevel(reader, tap, string(parent), append(slices.Clip(below), key)...))
		}
		return level
	}
	grants := o.shares(tap, key)
	if !r.BadACL {
		grants = append(grants, r.ACL...)
	}
	if r.Team != "" {
		grants = append(grants, record{Kind: "g", Who: r.Team, Role: "viewer"})
	}
	var gates []int
	if len(r.Under) > 0 {
		gates = append(gates, best(tap, r.Under...))
	}
	if r.Home != "" {
		gates = append(gates, best(homes[tap], r.Home))
	}
	own, always := o.ownLevel(reader, r, grants), max(o.everywhere(reader, tap), best(tap, r.Parents...))
	switch {
	case len(grants) > 0 || r.BadACL:
		return max(always, slices.Min(append(gates, own)))
	case len(gates) > 0:
		always = max(always, slices.Min(gates))
	}
	return max(always, own, best("pages", r.Fallback))
}
