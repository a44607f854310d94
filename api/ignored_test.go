package api_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/taplake/taplake/api"
	"github.com/taplake/taplake/pipeline/limits"
	"github.com/taplake/taplake/test/rig"
)

func TestAnIgnoredEmailIsNobodyToErase(t *testing.T) {
	const shared, ana = "shared@x.test", "ana@x.test"
	f := newFixture(t)
	f.applyOrders(`"login": {"type": "string", "x-transformAccountId": true, "x-accessPrincipal": "user"},
		"email": {"type": "string", "x-transformPersonEmail": true}, "alias": {"type": "string", "x-accessPrincipalRef": true},
		"owner": {"type": "string", "x-accessOwner": true}`, `"identityDirectory": true`)
	f.send(1, false, `{"id": "1", "login": "a", "email": "`+shared+`", "alias": "`+ana+`"}`, `{"id": "2", "login": "a", "email": "`+ana+`", "alias": "`+shared+`"}`,
		`{"id": "3", "login": "b", "email": "`+shared+`"}`, `{"id": "4", "owner": "`+shared+`"}`)
	people := func() int { return len(call(f, api.ListPeople, api.PeopleRequest{}).Items) }
	rig.Same(t, "the people before", people(), 1)

	for range 2 {
		rig.Same(t, "the reply", call(f, api.IgnoreEmails, api.EmailsRequest{Emails: []string{" Shared@X.test", shared}}).Items, []api.IgnoredEmail{{Email: shared, Accounts: 1}})
	}
	rig.Same(t, "the people", people(), 2)
	rig.Same(t, "the list", len(call(f, api.ListIgnored, api.Paging{}).Items), 1)
	rig.Same(t, "another workspace's", len(call(f.newWorkspace("other"), api.ListIgnored, api.Paging{}).Items), 0)
	for _, entry := range call(f, api.ListAudit, api.AuditRequest{}).Items {
		holds(t, "the audit log", entry.Subject+entry.Detail, "@", false)
	}
	for _, emails := range [][]string{nil, {ana, "nobody"}, {strings.Repeat("a", limits.IgnoredEmailBytes) + ana}} {
		refused(f, api.IgnoreEmails, api.EmailsRequest{Emails: emails}, http.StatusBadRequest, "email")
	}
	refused(f, api.UnignoreEmails, api.EmailsRequest{Emails: []string{shared, ana}}, http.StatusNotFound, ana+" is not ignored")

	refused(f, api.ErasePerson, api.PersonRequest{Email: shared}, http.StatusConflict, "is ignored")
	rig.Same(t, "the keys of her account alone", call(f, api.ErasePerson, api.PersonRequest{Email: ana}).Taps[0].Keys, 2)

	call(f, api.UnignoreEmails, api.EmailsRequest{Emails: []string{shared}})
	rig.Same(t, "the people after", people(), 1)
}

func TestAReaderWhoFindsNothingIsToldOfATapWithNoAudience(t *testing.T) {
	f := newFixture(t)
	const text = `"text": {"type": "string", "x-transformEmbed": true}`
	f.applyOrders(text)
	f.send(1, false, `{"id": "1", "text": "hello"}`)
	notices := func(as, words string) string {
		return strings.Join(call(f, api.SearchRows, api.SearchRequest{SearchTerms: api.SearchTerms{Text: words}, As: as}).Notices, "\n")
	}
	holds(t, "a reader's notices", notices("r@x.test", "hello"), "shop.orders has no audience", true)
	rig.Same(t, "those with no hidden match", notices("r@x.test", "absent"), notices("r@x.test", "hello"))
	rig.Same(t, "an operator's", notices("", "absent"), "")
	f.applyOrders(text, `"access": {"defaultAudience": "unrestricted"}`)
	rig.Same(t, "those of an open tap", notices("r@x.test", "absent"), "")
}
