package directory

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/taplake/taplake/sinks/tables"
	"github.com/taplake/taplake/stages/derive/facts"
)

// person is a connected set of accounts. IDs rise with time, so the lesser of two is the older.
type person struct {
	id       string
	accounts []*account
}

const personID = "p%014x"

func (x *identity) newID() string {
	var last int64
	id := fmt.Sprintf(personID, x.now())
	if id <= x.lastID {
		_, _ = fmt.Sscanf(x.lastID, personID, &last) // it was printed so
		id = fmt.Sprintf(personID, last+1)
	}
	x.lastID = id
	return id
}

func (x *identity) remember(key accountKey, personID string, firstSeen int64) {
	p := x.remembered[personID]
	if p == nil {
		p = &person{id: personID}
		x.remembered[personID], x.lastID = p, max(x.lastID, personID)
	}
	a := x.account(key, firstSeen)
	a.person, p.accounts = p, append(p.accounts, a)
}

// settle takes the place of a flush where the accounts have the very rows from which their remembered people were made.
func (x *identity) settle() {
	for _, a := range x.dirty {
		a.dirty = false
	}
	x.dirty, x.remembered = nil, nil
}

// flush sorts the changed accounts, and all that were or are connected to them, into people again.
// It writes those accounts, and returns them.
func (x *identity) flush(out *tables.Writer) []*account {
	components, former := x.components()
	heirs := map[*account]*person{} // the oldest account left of each former person
	for _, p := range former {
		if left := slices.DeleteFunc(p.accounts, func(a *account) bool { return len(a.rows) == 0 }); len(left) > 0 {
			heirs[slices.MinFunc(left, older)] = p
		}
		p.accounts = nil
	}
	slices.SortFunc(components, func(a, b []*account) int { return older(a[0], b[0]) })
	for _, accounts := range components {
		x.write(out, x.personOf(accounts, heirs))
	}
	for _, p := range former {
		if p.accounts == nil {
			out.Begin(tables.People, p.id).End()
		}
	}
	touched := x.dirty
	for _, a := range touched {
		a.dirty, a.placed = false, false
		if len(a.rows) == 0 {
			delete(x.accounts, a.accountKey)
			out.Begin(tables.Accounts, a.connection, a.id).End()
			out.Begin(tables.Links, a.connection, a.id).End()
		}
	}
	x.dirty, x.remembered = nil, nil
	return touched
}

// components finds the connected sets, oldest account first, that hold a changed account or one of
// the same former person. It lists those people too.
func (x *identity) components() (components [][]*account, former []*person) {
	for i := 0; i < len(x.dirty); i++ {
		a := x.dirty[i]
		if p := a.person; p != nil {
			former = append(former, p)
			for _, other := range p.accounts {
				other.person = nil
				x.touch(other)
			}
		}
		if !a.placed && len(a.rows) > 0 {
			components = append(components, x.component(a))
		}
	}
	return components, former
}

func (x *identity) component(start *account) (found []*account) {
	add := func(accounts ...*account) {
		for _, a := range accounts {
			if !a.placed {
				a.placed, found = true, append(found, a)
				x.touch(a)
			}
		}
	}
	add(start)
	seen := map[string]bool{}
	for i := 0; i < len(found); i++ {
		for _, email := range found[i].emails() {
			if !seen[email] {
				seen[email] = true
				add(x.byEmail[email]...)
			}
		}
		add(x.linked(found[i])...)
	}
	slices.SortFunc(found, older)
	return found
}

// personOf gives accounts to the oldest person that one of them is heir to, or else to a new one.
func (x *identity) personOf(accounts []*account, heirs map[*account]*person) (p *person) {
	for _, a := range accounts {
		if inherited := heirs[a]; inherited != nil && (p == nil || inherited.id < p.id) {
			p = inherited
		}
	}
	if p == nil {
		p = &person{id: x.newID()}
	}
	p.accounts = accounts
	for _, a := range accounts {
		a.person = p
	}
	return p
}

func (x *identity) write(out *tables.Writer, p *person) {
	shown := profile(p.accounts...)
	out.Begin(tables.People, p.id).Row().Text(shown.Email, shown.Name, shown.Photo).Long(int64(len(p.accounts))).End()
	oldestWith := map[string]*account{}
	for _, a := range p.accounts {
		shown = profile(a)
		out.Begin(tables.Accounts, a.connection, a.id).Row().
			Text(x.providers[a.connection], cmp.Or(shown.Email, a.ignoredEmail()), shown.Name, shown.Photo, p.id).Long(a.firstSeen).End()
		out.Begin(tables.Links, a.connection, a.id)
		for _, email := range a.emails() {
			if oldest := oldestWith[email]; oldest != nil {
				out.Row().Text(oldest.connection, oldest.id, "email", email)
			} else {
				oldestWith[email] = a
			}
		}
		x.eachTarget(a, func(target *account, link facts.Link) {
			evidence := "external_id"
			if link.ByEmail {
				evidence = "external_email"
			}
			out.Row().Text(target.connection, target.id, evidence, link.Value)
		})
		out.End()
	}
}
