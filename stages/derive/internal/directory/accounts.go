package directory

import (
	"cmp"
	"slices"

	"github.com/taplake/taplake/stages/derive/facts"
)

type accountKey struct{ connection, id string }

// account is all the rows of a connection's directories that have one account ID.
type account struct {
	accountKey
	rows      []accountRow // by source
	firstSeen int64
	person    *person
	dirty     bool
	placed    bool // in a component of the flush under way
}

type accountRow struct {
	source
	*facts.Account
	ignoredEmail string
}

// older orders accounts by age.
func older(a, b *account) int {
	return cmp.Or(cmp.Compare(a.firstSeen, b.firstSeen), cmp.Compare(a.connection, b.connection), cmp.Compare(a.id, b.id))
}

// profile has the first email, name and photo that any of the accounts' rows has.
func profile(accounts ...*account) (p facts.Account) {
	for _, a := range accounts {
		for _, r := range a.rows {
			p.Email, p.Name, p.Photo = cmp.Or(p.Email, r.Email), cmp.Or(p.Name, r.Name), cmp.Or(p.Photo, r.Photo)
		}
	}
	return p
}

func (a *account) emails() (emails []string) {
	for _, r := range a.rows {
		if r.Email != "" && !slices.Contains(emails, r.Email) {
			emails = append(emails, r.Email)
		}
	}
	return emails
}

// withheld reports whether any row of the account is in doubt. Its emails and links then give no access.
func (a *account) withheld() bool {
	return slices.ContainsFunc(a.rows, func(r accountRow) bool { return r.Withheld })
}

// identity is the accounts of a workspace, and the people that they make.
type identity struct {
	accounts    map[accountKey]*account
	byEmail     map[string][]*account     // once for each row with the email
	byLink      map[facts.Link][]*account // once for each row that has the link
	providers   map[string]string         // by connection
	connections map[string][]string       // by provider
	remembered  map[string]*person        // until the first flush
	dirty       []*account

	ignores func(email string) bool
	now     func() int64
	lastID  string
}

func newIdentity(ignores func(string) bool, now func() int64) *identity {
	return &identity{
		accounts: map[accountKey]*account{}, byEmail: map[string][]*account{}, byLink: map[facts.Link][]*account{},
		providers: map[string]string{}, connections: map[string][]string{}, remembered: map[string]*person{}, ignores: ignores, now: now,
	}
}

func (x *identity) addConnection(name, provider string) {
	x.providers[name], x.connections[provider] = provider, append(x.connections[provider], name)
}

func (x *identity) account(key accountKey, firstSeen int64) *account {
	a := x.accounts[key]
	if a == nil {
		a = &account{accountKey: key, firstSeen: firstSeen}
		x.accounts[key] = a
	}
	x.touch(a)
	return a
}

func (x *identity) touch(a *account) {
	if a != nil && !a.dirty {
		a.dirty, x.dirty = true, append(x.dirty, a)
	}
}

// restate replaces what a row says of an account. Either may be nil.
func (x *identity) restate(from source, old, now *facts.Account, version int64) {
	old, _ = x.heeded(old)
	now, ignoredEmail := x.heeded(now)
	if old != nil {
		a := x.account(accountKey{from.tap.Connection, old.ID}, version)
		a.rows = slices.DeleteFunc(a.rows, func(r accountRow) bool { return r.source == from })
		unlist(x.byEmail, old.Email, a)
		for _, link := range old.Links {
			unlist(x.byLink, link, a)
		}
	}
	if now != nil {
		a := x.account(accountKey{from.tap.Connection, now.ID}, version)
		a.rows = append(a.rows, accountRow{from, now, ignoredEmail})
		slices.SortFunc(a.rows, func(a, b accountRow) int { return a.compare(b.source) })
		if now.Email != "" {
			x.byEmail[now.Email] = append(x.byEmail[now.Email], a)
		}
		for _, link := range now.Links {
			x.byLink[link] = append(x.byLink[link], a)
		}
	}
}

// eachTarget visits the other accounts that an account's typed links name.
func (x *identity) eachTarget(a *account, visit func(*account, facts.Link)) {
	for _, r := range a.rows {
		for _, link := range r.Links {
			for _, target := range x.targets(link) {
				if target != a {
					visit(target, link)
				}
			}
		}
	}
}

func (x *identity) targets(link facts.Link) (found []*account) {
	if link.ByEmail {
		return slices.DeleteFunc(slices.Clone(x.byEmail[link.Value]), func(a *account) bool { return x.providers[a.connection] != link.System })
	}
	for _, connection := range x.connections[link.System] {
		if a := x.accounts[accountKey{connection, link.Value}]; a != nil && len(a.rows) > 0 {
			found = append(found, a)
		}
	}
	return found
}

// linked lists the accounts that are one typed link away, in either direction.
func (x *identity) linked(a *account) (found []*account) {
	x.eachTarget(a, func(target *account, _ facts.Link) { found = append(found, target) })
	provider := x.providers[a.connection]
	found = append(found, x.byLink[facts.Link{System: provider, Value: a.id}]...)
	for _, email := range a.emails() {
		found = append(found, x.byLink[facts.Link{System: provider, ByEmail: true, Value: email}]...)
	}
	return found
}
