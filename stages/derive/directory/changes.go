package directory

import (
	"slices"
	"strings"

	"github.com/taplake/taplake/stages/derive/facts"
)

// touch marks principals to be written again.
func (g *graph) touch(principals ...*principal) {
	for _, p := range principals {
		if !p.dirty {
			p.dirty, g.dirty = true, append(g.dirty, p)
		}
	}
}

// touchName marks a name whose meaning or groups have changed, and with it all that is below it.
func (g *graph) touchName(n *name) {
	if !n.dirty {
		n.dirty, g.dirtyNames = true, append(g.dirtyNames, n)
	}
}

// changed lists the principals that the changes since the last flush can reach: the members of a
// changed name at any depth, and their managers. One that was cut off below a group is found all the
// same, since the end of its own membership touched it.
func (g *graph) changed() []*principal {
	for i := 0; i < len(g.dirtyNames); i++ {
		n := g.dirtyNames[i]
		g.touch(n.principals...)
		g.touch(n.reports...)
		for member := range n.members {
			g.touchName(member)
		}
		for _, p := range n.principals {
			for _, other := range p.names {
				g.touchName(other)
			}
		}
		if n.token == facts.SourceUsers || strings.HasPrefix(n.token, facts.Domain+":") {
			for _, users := range g.usersOf {
				g.touch(users...)
			}
		}
	}
	for _, p := range g.dirty { // not those that this loop adds: a manager's manager sees no change
		for _, manager := range p.managers {
			g.touch(manager.principals...)
		}
	}
	return g.dirty
}

// forget ends a flush, and frees the principals and names that no row speaks of any more.
func (g *graph) forget() {
	for _, p := range g.dirty {
		if p.dirty = false; len(p.rows) == 0 {
			delete(g.principals, p.Name)
		}
	}
	for _, n := range slices.Concat(g.dirtyNames, g.loose) {
		n.dirty = false
		listed := slices.ContainsFunc(n.principals, func(p *principal) bool { return !p.implied })
		if !listed && len(n.groups)+len(n.members)+len(n.reports) == 0 {
			delete(g.names, n.token)
		}
	}
	g.dirty, g.dirtyNames, g.loose = nil, nil, nil
}
