package directory

import (
	"cmp"
	"slices"
	"strings"

	"github.com/taplake/taplake/sinks/tables"
	"github.com/taplake/taplake/stages/derive/facts"
)

// write replaces every row that is derived for a principal.
func (d *Directory) write(g *graph, p *principal) {
	emails, hasEmail := d.emailsOf(g, p)
	var audiences []string
	if p.Kind == facts.User && !p.guest {
		audiences = append(audiences, facts.SourceUsers)
		for _, email := range emails {
			audiences = append(audiences, facts.Name{Kind: facts.Domain, ID: facts.DomainOf(email)}.Token())
		}
	}
	groups := g.groupsOf(p, audiences)
	d.writePrincipal(g, p)
	d.out.Begin(tables.EffectiveMemberships, g.connection.Name, p.Kind, p.ID)
	for _, in := range groups {
		d.out.Row().Text(in.group.Kind, in.group.ID, in.via.Kind, in.via.ID).LongIf(in.until != facts.Never, in.until)
	}
	d.out.End()
	if p.Kind != facts.User {
		return
	}
	defer d.out.Begin(tables.Readers, g.connection.Name, p.ID).End()
	if !p.active {
		return
	}
	g.eachHolding(p, audiences, groups, func(subjects []string, until int64) {
		for _, email := range emails {
			d.out.Row().Text(email, "", g.connection.Stamp).Texts(subjects).LongIf(until != facts.Never, until)
		}
		if !hasEmail {
			d.eachLinkedEmail(g, p, func(email string, from *account) {
				d.out.Row().Text(email, from.connection+"."+from.id, g.connection.Stamp).Texts(subjects).LongIf(until != facts.Never, until)
			})
		}
	})
}

func (d *Directory) writePrincipal(g *graph, p *principal) {
	defer d.out.Begin(tables.Principals, g.connection.Name, p.Kind, p.ID).End()
	if len(p.rows) == 0 {
		return
	}
	var personID string
	for _, a := range d.accountsOf(g, p) {
		personID = cmp.Or(personID, a.person.id)
	}
	d.out.Row().Bool(p.active).Bool(p.guest).Text(p.managerID(), personID).Texts(p.appendTokens(nil))
}

// managerID is the ID of the user's first manager, or how they are named if no user has that name.
func (p *principal) managerID() (id string) {
	if len(p.managers) == 0 {
		return ""
	}
	named := p.managers[0]
	for _, manager := range named.principals {
		if named.means(manager) && (id == "" || manager.ID < id) {
			id = manager.ID
		}
	}
	return cmp.Or(id, strings.TrimPrefix(named.token, facts.User+":"))
}

func (p *principal) appendTokens(tokens []string) []string {
	for _, n := range p.names {
		if n.means(p) {
			tokens = append(tokens, n.token)
		}
	}
	return tokens
}

func (d *Directory) accountsOf(g *graph, p *principal) (accounts []*account) {
	for _, id := range p.accounts() {
		if a := d.identity.accounts[accountKey{g.connection.Name, id}]; a != nil {
			accounts = append(accounts, a)
		}
	}
	return accounts
}

// emailsOf lists a user's own emails: their ID, refs and person email. It also reports whether they
// have any, which they may even if none can be used.
func (d *Directory) emailsOf(g *graph, p *principal) (emails []string, hasEmail bool) {
	if p.Kind != facts.User {
		return nil, false
	}
	hasEmail = p.badRef
	for _, n := range p.names {
		if email := facts.Email(strings.TrimPrefix(n.token, facts.User+":")); d.identity.ignores(email) {
			hasEmail = true
		} else if email != "" {
			emails = append(emails, email)
		}
	}
	for _, a := range d.accountsOf(g, p) {
		if a.withheld() {
			hasEmail = true
			continue
		}
		emails = append(emails, a.emails()...)
		hasEmail = hasEmail || slices.ContainsFunc(a.rows, func(r accountRow) bool { return r.BadEmail })
	}
	slices.Sort(emails)
	return slices.Compact(emails), hasEmail || len(emails) > 0
}

// eachLinkedEmail visits the emails of the accounts that are one typed link from a user's.
func (d *Directory) eachLinkedEmail(g *graph, p *principal, visit func(email string, from *account)) {
	var linked []*account
	for _, a := range d.accountsOf(g, p) {
		linked = append(linked, d.identity.linked(a)...)
	}
	slices.SortFunc(linked, older)
	for _, a := range slices.Compact(linked) {
		for _, email := range d.emailsAt(a) {
			visit(email, a)
		}
	}
}

// emailsAt lists the emails of an account's active users or, if it is no user's, its own.
func (d *Directory) emailsAt(a *account) (emails []string) {
	if a.withheld() || d.unread[a.connection] != nil {
		return nil
	}
	g := d.graphs[a.connection]
	if len(g.usersOf[a.id]) == 0 {
		return a.emails()
	}
	for _, user := range g.usersOf[a.id] {
		if own, _ := d.emailsOf(g, user); user.active {
			emails = append(emails, own...)
		}
	}
	slices.Sort(emails)
	return slices.Compact(emails)
}
