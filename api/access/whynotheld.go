package access

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/taplake/taplake/sinks/tables"
	"github.com/taplake/taplake/stages/derive/facts"
)

// This file explains why a reader does not stand for a subject. access.readers has only those that they do stand for.

var (
	principalsByName = by("connection names", "kind principal_id active guest manager_id").rekeyed("by each name", func(key []any) (keys [][]string) {
		for _, name := range key[1].([]any) {
			keys = append(keys, []string{textOf(key[0]), textOf(name)})
		}
		return keys
	})
	membershipsByMember = by("connection member_kind member_id", "group_kind group_id expires_at").rekeyed("by token", func(key []any) [][]string {
		return [][]string{{textOf(key[0]), facts.Name{Kind: textOf(key[1]), ID: textOf(key[2])}.Token()}}
	})
	principalsByPerson = by("connection person_id", "principal_id")
	peopleByEmail      = by("email", "person_id")
)

// principal is a row of access.principals.
type principal struct {
	facts.Name
	active, guest bool
	manager       string
}

func (p principal) String() string { return fmt.Sprintf("%s %q", p.Kind, p.ID) }

// meant finds the principals that a subject means.
func (d *denial) meant(subject string) (found []principal) {
	for _, values := range d.find(tables.Principals, principalsByName, d.connection.Name, subject) {
		found = append(found, principal{facts.Name{Kind: textOf(values[0]), ID: textOf(values[1])}, values[2] == true, values[3] == true, textOf(values[4])})
	}
	return found
}

func (d *denial) namesOf(p principal) (names []string) {
	for _, values := range d.find(tables.Principals, lookups[tables.Principals], d.connection.Name, p.Kind, p.ID) {
		for _, name := range values[0].([]any) {
			names = append(names, textOf(name))
		}
	}
	return names
}

func userToken(id string) string { return facts.Name{Kind: facts.User, ID: id}.Token() }

// whoTheyAre names the users that the reader is, and those that they nearly are.
func (d *denial) whoTheyAre() {
	if d.workspace.Ignores(d.email) && d.q.principals.users == nil {
		d.say("%s is ignored as a shared mailbox, so it is no user; `taplake identity unignore` takes that back", d.email)
		return
	}
	for _, u := range d.q.principals.users {
		d.say("%s", d.is(d.q, u))
		d.ownVoids(userToken(u.id))
	}
	if d.q.principals.users == nil {
		d.say("%s is no active user of %s", d.email, d.connection.Name)
	}
	near := d.meant(userToken(d.email))
	for _, person := range d.find(tables.Accounts, peopleByEmail, d.email) {
		for _, values := range d.find(tables.Principals, principalsByPerson, d.connection.Name, textOf(person[0])) {
			near = append(near, d.meant(userToken(textOf(values[0])))...)
		}
	}
	for _, p := range near {
		switch {
		case d.isUser(p.ID):
		case !p.active:
			d.say("%s of %s is theirs, but is inactive", p, d.connection.Name)
			d.ownVoids(p.Token())
		default:
			d.say("%s of %s is the same person, but not this reader: it has another email, or no single typed link in good standing leads to it", p, d.connection.Name)
		}
	}
}

func (d *denial) isUser(id string) bool {
	return slices.ContainsFunc(d.q.principals.users, func(u user) bool { return u.id == id })
}

// ownVoids says what is wrong with the row of a principal.
func (d *denial) ownVoids(token string) {
	for _, v := range d.voids(voidsOfSubject, token) {
		switch v.what {
		case facts.VoidField:
			d.say("in %s, %s", v.source, v.reason)
		case facts.VoidPrincipal:
			d.say("%s counts as inactive: %s", v.source, v.reason)
		}
	}
}

// lacks says what keeps the reader from a subject, if they come near it.
func (d *denial) lacks(subject string) {
	if d.q.holds(subject) {
		return
	}
	if d.broken == nil {
		d.broken = d.brokenChains()
	}
	if breaks := d.broken[subject]; breaks != nil {
		d.say("%s would take in the reader, but %s", describe(subject), strings.Join(breaks, ", and "))
	}
	switch kind, id, _ := strings.Cut(subject, ":"); kind {
	case facts.ManagerOf:
		for _, p := range d.meant(userToken(id)) {
			if !p.active && d.isUser(p.manager) {
				d.say("the reader manages %s, but that user is inactive", p)
			}
		}
	case facts.Group, facts.Team, facts.Role:
		for _, p := range d.meant(subject) {
			d.ownVoids(p.Token())
		}
		for _, v := range d.voids(voidsOfSubject, "") {
			if v.what == facts.VoidMembership && v.target == subject {
				d.say("a membership of %s, in %s, gives nothing: %s", describe(subject), v.source, v.reason)
			}
		}
	}
}

// brokenChains has the subjects that the reader would stand for if every guest mark, inactive group and void membership
// were mended. With each is what is broken on the shortest way there.
func (d *denial) brokenChains() map[string][]string {
	broken, queue := map[string][]string{}, slices.Sorted(maps.Keys(d.q.principals.holders))
	reach := func(breaks []string, subjects ...string) {
		for _, subject := range subjects {
			if len(breaks) > 0 && broken[subject] == nil && !d.q.holds(subject) {
				broken[subject], queue = breaks, append(queue, subject)
			}
		}
	}
	for _, u := range d.q.principals.users {
		for _, p := range d.meant(userToken(u.id)) {
			if p.guest {
				reach([]string{p.String() + " is a guest"}, facts.SourceUsers, facts.Name{Kind: facts.Domain, ID: facts.DomainOf(d.email)}.Token())
			}
		}
	}
	for i := 0; i < len(queue); i++ {
		member := queue[i]
		for _, m := range d.membershipsOf(member) {
			if !d.q.holds(m.group) && broken[m.group] == nil {
				names, fault := d.group(m.group)
				reach(slices.DeleteFunc(append(slices.Clone(broken[member]), fault, m.fault), func(s string) bool { return s == "" }), names...)
			}
		}
	}
	return broken
}

// stated is a membership as a row states it, with a clause on why it does not count, if it does not.
type stated struct{ group, fault string }

func (d *denial) membershipsOf(member string) (all []stated) {
	for _, values := range d.find(tables.Memberships, membershipsByMember, d.connection.Name, member) {
		m := stated{group: facts.Name{Kind: textOf(values[0]), ID: textOf(values[1])}.Token()}
		if at, expires := values[2].(time.Time); expires && !at.After(d.now) {
			m.fault = fmt.Sprintf("the membership of %s in %s expired at %s", describe(member), describe(m.group), at.Format(time.RFC3339))
		}
		all = append(all, m)
	}
	for _, v := range d.voids(voidsOfSubject, member) {
		if v.what == facts.VoidMembership {
			all = append(all, stated{v.target, fmt.Sprintf("the membership of %s in %s gives nothing (%s: %s)", describe(member), describe(v.target), v.source, v.reason)})
		}
	}
	return all
}

// group gives all the names of the group that a subject means, and a clause on why it passes nothing on, if it does not.
func (d *denial) group(subject string) (names []string, fault string) {
	kind, _, _ := strings.Cut(subject, ":")
	names, meant := []string{subject}, d.meant(subject)
	if meant == nil && d.connection.Declares(kind) {
		return names, fmt.Sprintf("%s is unknown: no row of %s is that %s", describe(subject), d.connection.Name, kind)
	}
	for _, p := range meant {
		if names = append(names, d.namesOf(p)...); !p.active {
			fault = p.String() + " is inactive"
		}
	}
	return names, fault
}
