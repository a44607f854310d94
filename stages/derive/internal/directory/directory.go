// Package directory derives who is who in a workspace: people from accounts, the groups that each
// principal is in, and the subjects that each reader stands for.
//
// It holds every account, principal and membership in memory. Put only notes what a row changes;
// Flush then works out again the accounts and principals that those changes can reach, and no others.
// What it writes depends on the rows alone, not on their order, but for the choice of person IDs.
package directory

import (
	"cmp"
	"reflect"

	"github.com/taplake/taplake/pipeline/data/row"
	"github.com/taplake/taplake/pipeline/runtime/scope"
	"github.com/taplake/taplake/sinks/tables"
	"github.com/taplake/taplake/stages/derive/facts"
	"github.com/taplake/taplake/stages/derive/internal/state"
)

// Directory is the accounts and principals of a workspace.
type Directory struct {
	out      *tables.Writer
	identity *identity
	graphs   map[string]*graph                 // by connection
	rows     map[*scope.Tap]map[string]*stated // by facts.Row.Source
	// unread has, by connection, a tap that says who is who there and cannot be read.
	unread map[string]*scope.Tap

	said  *state.Map // what each of rows says
	value state.Value
}

// source names a row.
type source struct {
	tap *scope.Tap
	key string
}

func (s source) compare(other source) int {
	return cmp.Or(cmp.Compare(s.tap.Name, other.tap.Name), cmp.Compare(s.key, other.key))
}

// stated is what a row has said, to be taken back when it changes.
type stated struct {
	account     *facts.Account
	principals  []facts.Principal
	memberships []membership
}

// New makes an empty Directory. now gives the time in Unix microseconds, from which person IDs are made.
// The connections of the unread taps keep their accounts, so that their people keep their IDs.
func New(w *scope.Workspace, unread []*scope.Tap, out *tables.Writer, said *state.Map, now func() int64) *Directory {
	d := &Directory{
		out: out, said: said, identity: newIdentity(w.Ignores, now), graphs: map[string]*graph{},
		rows: map[*scope.Tap]map[string]*stated{}, unread: map[string]*scope.Tap{},
	}
	for _, t := range unread {
		if t.FeedsDirectory() {
			d.unread[t.Connection] = t
		}
	}
	for _, c := range w.Connections {
		if c.Stamp == "" {
			continue
		}
		d.graphs[c.Name] = newGraph(c)
		d.identity.addConnection(c.Name, c.Taps[0].Plan.Provider)
		for _, t := range c.Taps {
			d.rows[t] = map[string]*stated{}
		}
	}
	return d
}

// Remember tells of a row of tables.Accounts that was derived before, so that each person keeps their ID. Call it before Put.
func (d *Directory) Remember(data []byte) {
	t := tables.Accounts
	at := func(column string) []byte { return row.At(data, t.Fields, row.Index(t.Fields, column)) }
	text := func(column string) string { return string(row.BytesOf(at(column))) }
	d.identity.remember(accountKey{text("connection"), text("account_id")}, text("person_id"), row.LongOf(at("first_seen_at")))
	if t := d.unread[text("connection")]; t != nil {
		kept := &facts.Account{ID: text("account_id"), Email: text("email"), Name: text("name"), Photo: text("photo_url"), Withheld: true}
		d.identity.restate(source{t, kept.ID}, nil, kept, 0)
	}
}

// Put takes a row of a tap in place of any earlier version. One that is gone says nothing.
func (d *Directory) Put(t *scope.Tap, r *facts.Row) {
	says := r.Account != nil || len(r.Principals)+len(r.Memberships) > 0
	if !says && d.rows[t][r.Source] == nil {
		return
	}
	d.link(t, r)
	d.store(t, r, says)
	if t.Plan.Identity != nil {
		d.writeAccountRow(t, r)
	}
	d.out.Begin(tables.Memberships, t.Connection, t.Name, r.Source)
	for _, m := range r.Memberships {
		d.out.Row().Text(m.Member.Kind, m.Member.ID, m.Group.Kind, m.Group.ID).LongIf(m.ExpiresAt != facts.Never, m.ExpiresAt)
	}
	d.out.End()
	if !says {
		delete(d.rows[t], r.Source)
	}
}

func (d *Directory) writeAccountRow(t *scope.Tap, r *facts.Row) {
	defer d.out.Begin(tables.AccountRows, t.Connection, t.Name, r.Source).End()
	if a, ignoredEmail := d.identity.heeded(r.Account); a != nil {
		d.out.Row().Text(r.Key).Long(r.Version).Text(t.Stamp, a.ID, a.Email, ignoredEmail, a.Name, a.Photo)
	}
}

// link puts what a row says in the place of what it said before.
func (d *Directory) link(t *scope.Tap, r *facts.Row) {
	from, rows := source{t, r.Source}, d.rows[t]
	g, old, now := d.graphs[t.Connection], cmp.Or(rows[r.Source], &stated{}), &stated{account: r.Account, principals: r.Principals}
	if reflect.DeepEqual(old.account, now.account) {
		now.account = old.account
	} else {
		d.identity.restate(from, old.account, now.account, r.Version)
	}
	if reflect.DeepEqual(old.principals, now.principals) {
		now.principals = old.principals
	} else {
		g.restate(from, old.principals, now.principals)
	}
	now.memberships = g.rejoin(old.memberships, r.Memberships)
	rows[r.Source] = now
}

// Flush writes all that the rows since the last Flush have changed.
func (d *Directory) Flush() {
	for _, g := range d.graphs {
		for _, id := range g.changedAccounts {
			d.identity.touch(d.identity.accounts[accountKey{g.connection.Name, id}])
		}
		g.changedAccounts = nil
	}
	for _, a := range d.identity.flush(d.out) {
		if g := d.graphs[a.connection]; g != nil {
			for _, user := range g.usersOf[a.id] {
				g.touch(user)
			}
		}
	}
	for name, g := range d.graphs {
		for _, p := range g.changed() {
			d.write(g, p)
		}
		g.forget()
		d.out.Begin(tables.Readers, name, "").Row().Text(tables.EveryReader, "", g.connection.Stamp).Texts([]string{facts.Anyone}).LongIf(false, 0).End()
	}
}

// without removes an item from a slice whose order does not matter.
func without[T comparable](items []T, item T) []T {
	for i, last := 0, len(items)-1; i <= last; i++ {
		if items[i] == item {
			items[i] = items[last]
			return items[:last]
		}
	}
	return items
}

// unlist removes an item from one of the lists in an index.
func unlist[K, T comparable](index map[K][]T, key K, item T) {
	if index[key] = without(index[key], item); len(index[key]) == 0 {
		delete(index, key)
	}
}
