package directory

import (
	"slices"

	"github.com/taplake/taplake/stages/derive/facts"
)

// heeded is what counts of a row's account, and the email that it has if that is ignored.
//
// Such an email is as good as an invalid one. It matches nothing, yet its account is not one with no email, which a
// typed link would open. So ignoring an email never opens a row.
func (x *identity) heeded(said *facts.Account) (heeded *facts.Account, ignoredEmail string) {
	namesIgnored := func(link facts.Link) bool { return x.ignores(link.Value) }
	if said == nil || !x.ignores(said.Email) && !slices.ContainsFunc(said.Links, namesIgnored) {
		return said, ""
	}
	a := *said
	a.Links = slices.DeleteFunc(slices.Clone(a.Links), namesIgnored)
	if x.ignores(a.Email) {
		ignoredEmail, a.Email, a.BadEmail = a.Email, "", true
	}
	if a.ID == ignoredEmail { // all the rows with that email are this one account, whose links would join their people
		a.Links = nil
	}
	return &a, ignoredEmail
}

// ignoredEmail is the first that any of the account's rows has.
func (a *account) ignoredEmail() string {
	for _, r := range a.rows {
		if r.ignoredEmail != "" {
			return r.ignoredEmail
		}
	}
	return ""
}
