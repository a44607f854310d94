package directory

import (
	"github.com/zeebo/xxh3"

	"github.com/taplake/taplake/pipeline/data/hashed"
	"github.com/taplake/taplake/pipeline/runtime/scope"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
	"github.com/taplake/taplake/stages/derive/facts"
	"github.com/taplake/taplake/stages/derive/internal/state"
)

// What each row says is stored, and the graph is not. Linking the rows again is quick, where working out and comparing
// every principal's groups is not, and the tables have those already.

// store keeps what a row says, if that is anything, for RestoreGraphs.
func (d *Directory) store(t *scope.Tap, r *facts.Row, says bool) {
	v := d.value[:0]
	v.AddText(t.ID, r.Source)
	key := xxh3.Hash128(v)
	if d.value = v; !says {
		d.said.Set(key, nil)
		return
	}
	if v.AddFlags(r.Account != nil); r.Account != nil {
		a := r.Account
		v.AddText(a.ID, a.Name, a.Photo, a.Email)
		v.AddFlags(a.BadEmail, a.Withheld)
		state.AddList(&v, a.Links, func(l facts.Link) {
			v.AddText(l.System, l.Value)
			v.AddFlags(l.ByEmail)
		})
	}
	text := func(s string) { v.AddText(s) }
	state.AddList(&v, r.Principals, func(p facts.Principal) {
		v.AddText(p.Kind, p.ID, p.Account)
		state.AddList(&v, p.Refs, text)
		state.AddList(&v, p.Managers, text)
		v.AddFlags(p.Inactive, p.Guest, p.BadRef)
	})
	state.AddList(&v, r.Memberships, func(m facts.Membership) {
		v.AddText(m.Member.Kind, m.Member.ID, m.Group.Kind, m.Group.ID)
		v.AddNumber(facts.Never - m.ExpiresAt) // which is short for most
	})
	d.value = v
	d.said.Set(key, v)
}

// RestoreGraphs takes back the rows that were stored when the tables were last committed, in place of a Put for each of
// them. It leaves the accounts alone, so Remember may run beside it. Call RestoreAccounts after both. Neither writes anything.
func (d *Directory) RestoreGraphs() {
	taps, r := map[string]*scope.Tap{}, &facts.Row{}
	for t := range d.rows {
		taps[t.ID] = t
	}
	d.reserve(taps)
	d.said.Each(func(_ hashed.Key, value []byte) {
		v := state.Value(value)
		t := taps[string(v.Bytes())]
		readRow(&v, r)
		g := d.graphs[t.Connection]
		g.restate(source{t, r.Source}, nil, r.Principals)
		d.rows[t][r.Source] = &stated{r.Account, r.Principals, g.rejoin(nil, r.Memberships)}
	})
	for _, g := range d.graphs {
		g.changedAccounts = nil
		g.forget()
	}
}

// reserve sizes the empty maps for the stored rows, since growing them would hash every key again, and leave much garbage.
func (d *Directory) reserve(taps map[string]*scope.Tap) {
	rows := map[*scope.Tap]int{}
	d.said.Each(func(_ hashed.Key, value []byte) {
		v := state.Value(value)
		rows[taps[string(v.Bytes())]]++
	})
	for _, g := range d.graphs {
		var principals, names int
		for _, t := range g.connection.Taps {
			d.rows[t] = make(map[string]*stated, rows[t])
			if len(t.Fields.All(tableplan.AccessPrincipal)) > 0 {
				principals += rows[t]
				names += rows[t] * (1 + min(1, len(t.Fields.All(tableplan.AccessPrincipalRef))))
			}
		}
		g.names, g.dirtyNames = make(map[string]*name, names), make([]*name, 0, names)
		g.principals, g.dirty = make(map[facts.Name]*principal, principals), make([]*principal, 0, principals)
		g.usersOf, g.changedAccounts = make(map[string][]*principal, principals), make([]string, 0, principals)
	}
}

// RestoreAccounts gives the remembered accounts their rows.
func (d *Directory) RestoreAccounts() {
	if len(d.identity.byEmail) == 0 {
		d.identity.byEmail = make(map[string][]*account, len(d.identity.accounts))
	}
	for t, rows := range d.rows {
		for key, said := range rows {
			d.identity.restate(source{t, key}, nil, said.account, 0)
		}
	}
	d.identity.settle()
}

func readRow(v *state.Value, r *facts.Row) {
	*r = facts.Row{Source: v.Text(), Memberships: r.Memberships[:0]}
	var hasAccount bool
	if v.Flags(&hasAccount); hasAccount {
		a := &facts.Account{ID: v.Text(), Name: v.Text(), Photo: v.Text(), Email: v.Text()}
		v.Flags(&a.BadEmail, &a.Withheld)
		a.Links = state.List(v, nil, func() facts.Link {
			l := facts.Link{System: v.Text(), Value: v.Text()}
			v.Flags(&l.ByEmail)
			return l
		})
		r.Account = a
	}
	name := func() facts.Name { return facts.Name{Kind: v.Text(), ID: v.Text()} }
	r.Principals = state.List(v, nil, func() facts.Principal {
		p := facts.Principal{Name: name(), Account: v.Text(), Refs: state.List(v, nil, v.Text), Managers: state.List(v, nil, v.Text)}
		v.Flags(&p.Inactive, &p.Guest, &p.BadRef)
		return p
	})
	r.Memberships = state.List(v, r.Memberships, func() facts.Membership {
		return facts.Membership{Member: name(), Group: name(), ExpiresAt: facts.Never - v.Number()}
	})
}
