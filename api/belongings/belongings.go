// Package belongings finds the rows that are one person's, across the connections of a workspace: their accounts and
// users, and what they own. A row that only names them, as a member, a reader or a manager, is not theirs.
package belongings

import (
	"context"
	"maps"
	"slices"

	"github.com/taplake/taplake/pipeline/data/row"
	"github.com/taplake/taplake/pipeline/limits"
	"github.com/taplake/taplake/pipeline/runtime/scope"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
	"github.com/taplake/taplake/sinks/iceberg"
	"github.com/taplake/taplake/sinks/iceberg/commitlog"
	"github.com/taplake/taplake/sinks/iceberg/scan"
	"github.com/taplake/taplake/sinks/tables"
	"github.com/taplake/taplake/stages/derive/facts"
)

// Keys has, by the ID of their tap, the keys of some rows.
type Keys map[string]map[string]bool

func (k Keys) add(tap *scope.Tap, key string) {
	if k[tap.ID] == nil {
		k[tap.ID] = map[string]bool{}
	}
	k[tap.ID][key] = true
}

// person is who is looked for.
type person struct {
	lake      *iceberg.Lake
	workspace *scope.Workspace
	// names has the tokens of their emails, and accounts the IDs of their accounts by connection.
	names    map[string]bool
	accounts map[string]map[string]bool
	found    Keys
}

// Find finds the rows of whoever has an email, given as facts.Email spells it.
//
// It reads the annotated taps themselves. The access tables would be quicker, but they leave out what opens nothing.
func Find(ctx context.Context, lake *iceberg.Lake, w *scope.Workspace, email string) (Keys, error) {
	p := &person{lake: lake, workspace: w, names: map[string]bool{token(email): true}, accounts: map[string]map[string]bool{}, found: Keys{}}
	if err := p.findAccounts(ctx, email); err != nil {
		return nil, err
	}
	for _, connection := range w.Connections {
		names, err := p.findUsers(ctx, connection)
		if err == nil {
			err = p.findOwned(ctx, connection, names)
		}
		if err != nil {
			return nil, err
		}
	}
	return p.found, nil
}

func token(name string) string { return facts.Name{Kind: facts.User, ID: name}.Token() }

// findAccounts reads the person's accounts, and their other emails, from the identity tables.
func (p *person) findAccounts(ctx context.Context, email string) error {
	metadata := p.workspace.Metadata[tables.Accounts.In(p.workspace.Name)]
	if metadata == "" {
		return nil
	}
	fields := tables.Accounts.Pick("person_id", "email", "connection", "account_id")
	each := func(visit func(text func(int) string)) error {
		return scan.Each(ctx, p.lake.Objects, metadata, fields, func(data []byte) error {
			visit(func(i int) string { return string(row.BytesOf(row.At(data, fields, i))) })
			return nil
		})
	}
	var personID string
	err := each(func(text func(int) string) {
		if text(1) == email {
			personID = text(0)
		}
	})
	if err != nil || personID == "" {
		return err
	}
	return each(func(text func(int) string) {
		if text(0) != personID {
			return
		}
		if text(1) != "" && !p.workspace.Ignores(text(1)) {
			p.names[token(text(1))] = true
		}
		if p.accounts[text(2)] == nil {
			p.accounts[text(2)] = map[string]bool{}
		}
		p.accounts[text(2)][text(3)] = true
	})
}

// findUsers finds the rows of a connection that are the person's accounts or users. It returns the tokens of all the
// names that they have there.
func (p *person) findUsers(ctx context.Context, c *scope.Connection) (map[string]bool, error) {
	accounts, names, refs, othersIDs := p.accounts[c.Name], maps.Clone(p.names), map[string]bool{}, map[string]bool{}
	for id := range accounts {
		refs[token(id)] = true
	}
	isEmail := func(name string) bool { return p.names[token(name)] }
	for _, tap := range c.Taps {
		if !tap.FeedsDirectory() {
			continue
		}
		principal := tap.Plan.Access.Fields.One(tableplan.AccessPrincipal)
		err := p.eachRow(ctx, tap, func(r *facts.Row) {
			if a := r.Account; a != nil && (accounts[a.ID] || a.Email != "" && isEmail(a.Email)) {
				p.found.add(tap, r.Key)
				refs[token(a.ID)] = true
			}
			for i, user := range r.Principals {
				isRow := i == 0 && principal != nil
				switch {
				case user.Kind != facts.User:
				case accounts[user.Account] || isEmail(user.ID) || slices.ContainsFunc(user.Refs, isEmail) || isRow && p.found[tap.ID][r.Key]:
					if names[token(user.ID)] = true; isRow {
						p.found.add(tap, r.Key)
					}
					for _, ref := range user.Refs {
						refs[token(ref)] = true
					}
				default:
					othersIDs[token(user.ID)] = true
				}
			}
		})
		if err != nil {
			return nil, err
		}
	}
	for ref := range refs {
		names[ref] = names[ref] || !othersIDs[ref] // an ID beats another user's ref
	}
	for _, email := range p.workspace.Identity.Ignored { // what a shared mailbox owns is not theirs
		delete(names, token(email))
	}
	return names, nil
}

// findOwned finds the rows of a connection whose owner has one of some names.
func (p *person) findOwned(ctx context.Context, c *scope.Connection, names map[string]bool) error {
	owns := func(g facts.Grant) bool { return g.Level == facts.Owner && names[g.Subject.Token()] }
	for _, tap := range c.Taps {
		if !tap.FeedsResources() {
			continue
		}
		err := p.eachRow(ctx, tap, func(r *facts.Row) {
			if slices.ContainsFunc(r.Grants, owns) {
				p.found.add(tap, r.Key)
			}
			for _, given := range r.Given {
				if granted := c.Tap(given.Tap); granted != nil && owns(given.Grant) {
					p.found.add(granted, given.Key)
				}
			}
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (p *person) eachRow(ctx context.Context, tap *scope.Tap, visit func(*facts.Row)) error {
	metadata := map[string]string{}
	for _, table := range tap.Plan.Tables {
		metadata[table.Name] = p.workspace.Metadata[tap.Table(table.Name)]
	}
	reader := facts.NewReader(tap.Plan)
	join := commitlog.Join{Commit: commitlog.Whole(p.lake, metadata), Main: reader.Main, Children: reader.Children, Budget: limits.DeriveJoinBytes}
	return join.Run(ctx, func(data []byte, children []commitlog.Child) error {
		visit(reader.Read(data, children))
		return nil
	})
}
