package facts

import (
	"cmp"
	"strings"

	"github.com/taplake/taplake/pipeline/data/row"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
)

// annotations is the annotated fields of a row or of an element, by what they mean.
type annotations struct {
	principal, resource, kind, level, discoverable, expiresAt *field

	refs, inactive, guest, memberOf, managers, owners, parents, visibility []*field
	// Of the fields marked x-accessSubject, subjects has the scalars and lists the others.
	subjects, lists []*field
	// grants has the scalars marked x-accessGrants.
	grants []*field
}

func annotationsOf(declared tableplan.AccessFields, fields []row.Field) (a annotations) {
	all := func(name tableplan.AccessAnnotation) (found []*field) {
		for _, f := range declared.All(name) {
			found = append(found, locate(f, fields))
		}
		return found
	}
	one := func(name tableplan.AccessAnnotation) *field {
		if f := declared.One(name); f != nil {
			return locate(*f, fields)
		}
		return nil
	}
	a = annotations{
		principal: one(tableplan.AccessPrincipal), resource: one(tableplan.AccessResource),
		kind: one(tableplan.AccessKind), level: one(tableplan.AccessLevel),
		discoverable: one(tableplan.AccessDiscoverable), expiresAt: one(tableplan.AccessExpiresAt),
		refs: all(tableplan.AccessPrincipalRef), inactive: all(tableplan.AccessInactiveWhen), guest: all(tableplan.AccessGuestWhen),
		memberOf: all(tableplan.AccessMemberOf), managers: all(tableplan.AccessManager), grants: all(tableplan.AccessGrants),
		owners: all(tableplan.AccessOwner), parents: all(tableplan.AccessParent), visibility: all(tableplan.AccessVisibility),
	}
	for _, f := range all(tableplan.AccessSubject) {
		if f.isList() {
			a.lists = append(a.lists, f)
		} else {
			a.subjects = append(a.subjects, f)
		}
	}
	return a
}

// annotated is an object together with its annotations.
type annotated struct {
	object
	annotations
	array string // the pointer of the array that it is an element of
}

// grant reads the object as a grant to one of its subjects.
func (o *annotated) grant(subject Name) Grant {
	g := Grant{Subject: subject, Level: Read}
	if o.level != nil {
		said, failed := o.text(o.level)
		if g.Level = o.level.Map[said]; failed {
			return Grant{}
		}
	}
	if g.Subject.Kind == "" || g.Level == "" || o.holds(o.inactive) {
		return Grant{}
	}
	if o.discoverable != nil && (g.Subject.Kind == Domain || g.Subject.Kind == Anyone) {
		said, _ := o.text(o.discoverable)
		g.LinkOnly = said != "true"
	}
	at, failed := o.expiry()
	if failed {
		return Grant{}
	}
	g.Expires, g.ExpiresAt = at != Never, at
	return g
}

// single reads the ID in a scalar marked x-accessGrants. The object's kind, level and expiry are that grant's, unless it has a subject of its own.
func (o *annotated) single(f *field, id string) (subject Name, g Grant) {
	switch kind, known := o.statedKind(); {
	case len(o.subjects)+len(o.lists) > 0:
		subject = Name{cmp.Or(f.PrincipalKind, User), id}
		g = Grant{Subject: subject, Level: Read}
	case known:
		subject = Name{cmp.Or(kind, f.PrincipalKind, User), id}
		g = o.grant(subject)
	}
	return subject, g
}

// expiry is when the object's grant or membership stops.
func (o *annotated) expiry() (at int64, failed bool) {
	if o.expiresAt == nil {
		return Never, false
	}
	value, failed := o.value(o.expiresAt)
	if row.IsNull(value) {
		return Never, failed
	}
	return row.LongOf(value), false
}

// describe adds the object's refs, managers and guest mark to a principal.
func (o *annotated) describe(p *Principal) {
	for _, f := range o.refs {
		p.BadRef = o.texts(f, func(ref string) { p.Refs = append(p.Refs, ref) }) || p.BadRef
	}
	for _, f := range o.managers {
		o.texts(f, func(manager string) { p.Managers = append(p.Managers, manager) })
	}
	p.Guest = p.Guest || o.holds(o.guest)
}

// anchor adds the object's owners, audiences and parents to a row.
func (o *annotated) anchor(r *Row) {
	for _, f := range o.owners {
		o.texts(f, func(owner string) {
			r.Grants = append(r.Grants, Grant{Subject: Name{User, owner}, Level: Owner})
			if f.Managers {
				r.Grants = append(r.Grants, Grant{Subject: Name{ManagerOf, owner}, Level: Read})
			}
		})
	}
	for _, f := range o.visibility {
		if said, failed := o.text(f); !failed {
			r.Grants = appendAudience(r.Grants, tableplan.Audience(f.Map[said]))
		}
	}
	for _, f := range o.parents {
		gate := 0
		if f.Narrowed && o.filled(f) {
			gate = r.gate(o.array + f.pointer)
		}
		o.texts(f, func(key string) { r.Parents = append(r.Parents, Parent{Resource{f.Tap, key}, f.UnlessOwnGrants, gate}) })
	}
}

func appendAudience(grants []Grant, audience tableplan.Audience) []Grant {
	switch audience {
	case tableplan.SourceUsers:
		return append(grants, Grant{Subject: Name{Kind: SourceUsers}, Level: Read})
	case tableplan.Unrestricted:
		return append(grants, Grant{Subject: Name{Kind: Anyone}, Level: Read})
	}
	return grants
}

// join adds a member to each group that the object names, until the object or the other one expires.
func (o *annotated) join(r *Row, member Name, other *annotated) {
	o.joinIn(r, o.memberOf, member, other)
}

// joinIn is join for the groups in some of the object's fields.
func (o *annotated) joinIn(r *Row, groups []*field, member Name, other *annotated) {
	own, failed := o.expiry()
	others, othersFailed := other.expiry()
	if member.Kind == Anyone {
		return
	}
	before := len(r.Memberships)
	for _, f := range groups {
		o.texts(f, func(id string) {
			if group := (Name{f.PrincipalKind, id}); group != member {
				r.Memberships = append(r.Memberships, Membership{member, group, min(own, others)})
			}
		})
	}
	switch {
	case failed || othersFailed:
		r.voidMemberships(before, "its expiry failed the check")
	case member.Kind == "" && o.hasSubject():
		r.voidMemberships(before, o.faultOfSubject())
	case member.Kind == "":
		r.voidMemberships(before, other.faultOfSubject())
	}
}

// accountFields is the identity annotations of a directory.
type accountFields struct {
	id, email, name, photo *field
	external               []tableplan.ExternalID
	links                  []*field // for each of external
}

func identityRefs(identity *tableplan.Identity) (refs []tableplan.Ref) {
	if identity == nil {
		return nil
	}
	for _, ref := range []*tableplan.Ref{identity.AccountID, identity.Email, identity.Name, identity.Photo} {
		if ref != nil {
			refs = append(refs, *ref)
		}
	}
	for _, external := range identity.External {
		refs = append(refs, external.Ref)
	}
	return refs
}

func accountFieldsOf(identity *tableplan.Identity, fields []row.Field) *accountFields {
	if identity == nil {
		return nil
	}
	find := func(ref *tableplan.Ref) *field {
		if ref == nil {
			return nil
		}
		return locate(tableplan.AccessField{Ref: *ref}, fields)
	}
	a := &accountFields{find(identity.AccountID), find(identity.Email), find(identity.Name), find(identity.Photo), identity.External, nil}
	for i := range identity.External {
		a.links = append(a.links, find(&identity.External[i].Ref))
	}
	return a
}

// read gives the account in a row, or nil if the tap is no directory or the row has no ID.
func (a *accountFields) read(o *object) *Account {
	if a == nil {
		return nil
	}
	id, _ := o.text(a.id)
	said, failed := o.text(a.email)
	email := Email(said)
	account := &Account{ID: cmp.Or(id, email), Email: email, BadEmail: failed || email == "" && strings.TrimSpace(said) != ""}
	if account.ID == "" {
		return nil
	}
	account.Name, _ = o.text(a.name)
	account.Photo, _ = o.text(a.photo)
	for i, external := range a.external {
		value, _ := o.text(a.links[i])
		if external.ByEmail {
			value = Email(value)
		}
		if value != "" {
			account.Links = append(account.Links, Link{external.System, external.ByEmail, value})
		}
	}
	return account
}
