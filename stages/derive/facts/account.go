package facts

import (
	"cmp"
	"strings"

	"github.com/taplake/taplake/pipeline/row"
	"github.com/taplake/taplake/pipeline/tableplan"
)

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
