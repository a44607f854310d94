package api_test

import (
	"encoding/json"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/taplake/taplake/api"
	"github.com/taplake/taplake/api/client"
	"github.com/taplake/taplake/api/revoked"
	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/test/rig"
)

var parameter = regexp.MustCompile(`\{[^}]*\}`)

// pathOf fills a route's path with objects that exist in the default workspace.
func pathOf(e api.Endpoint, applied api.Applied) string {
	id := applied.Taps[0].ID
	if strings.Contains(e.Path, "instances") {
		id = applied.ConnectionID
	}
	known := strings.NewReplacer("{id}", id, "{connection}", "shop", "{tap}", "orders", "{name}", "default", "{$}", "")
	return parameter.ReplaceAllString(known.Replace(e.Path), "1")
}

func TestEveryRouteChecksItsToken(t *testing.T) {
	f := newFixture(t)
	applied := call(f, api.Apply, shop(tapOf("orders", "")))
	foreign := f.newWorkspace("other").newToken(api.Admin)
	for _, e := range api.Endpoints() {
		if e.Needs == api.Public {
			continue
		}
		others := slices.DeleteFunc(slices.Clone(api.Permissions), func(p api.Permission) bool { return p == e.Needs || p == api.Admin })
		tokens := map[string]int{"": http.StatusUnauthorized, "tl_unknown": http.StatusUnauthorized, f.newToken(others...): http.StatusForbidden, foreign: http.StatusForbidden}
		if e.Unfiltered && e.Needs != api.Admin && e.Needs != api.Write {
			tokens[call(f, api.CreateToken, api.TokenRequest{Permissions: []api.Permission{e.Needs}, Reader: "reader@example.com"}).Secret] = http.StatusForbidden
		}
		for token, want := range tokens {
			status, body := f.as(token, "default").raw(e.Method, pathOf(e, applied), "{}")
			var reply api.Error
			if err := json.Unmarshal([]byte(body), &reply); err != nil || status != want || reply.Code == "" || reply.Message == "" || reply.Details == nil {
				t.Errorf("%s with the token %q: got %d %s, want %d in the error shape", e.Name, token, status, body, want)
			}
		}
	}
}

func TestNoRouteFindsAnotherWorkspacesObjects(t *testing.T) {
	f := newFixture(t)
	applied := call(f, api.Apply, shop(tapOf("orders", "")))
	foreign := f.as(f.newWorkspace("other").newToken(api.Admin), "")
	for _, e := range api.Endpoints() {
		if e.Needs == api.Public || !parameter.MatchString(e.Path) {
			continue
		}
		body := map[string]string{api.SwitchTap.Name: `{"enabled": false}`}[e.Name]
		if status, reply := foreign.raw(e.Method, pathOf(e, applied), body); status != http.StatusNotFound && (status != http.StatusBadRequest || e.Method == http.MethodGet) {
			t.Errorf("%s: got %d %s, want 404", e.Name, status, reply)
		}
	}
	refused(foreign, api.CreateTap, api.NewTap{ConnectionID: applied.ConnectionID, Tap: "orders"}, http.StatusNotFound, "not found")
	refused(foreign, api.AwaitTaps, api.TapsWait{Marks: []api.Mark{{TapID: applied.Taps[0].ID}}}, http.StatusNotFound, "not found")
	rig.Same(t, "its taps", len(call(foreign, api.ListTaps, api.TapsRequest{}).Items), 0)
	rig.Same(t, "its connections", len(call(foreign, api.ListConnections, api.Paging{}).Items), 0)
	rig.Same(t, "its workspaces", call(foreign, api.ListWorkspaces, api.Paging{}).Items, []control.Workspace{{Name: "other", RebuildApproval: "manual"}})

	_, own := f.raw(http.MethodGet, "/metrics", "")
	holds(t, "all metrics", own, `taplake_tap_stopped{tap="default.shop.orders"} 0`, true)
	_, theirs := foreign.raw(http.MethodGet, "/metrics", "")
	holds(t, "their metrics", theirs, "default.shop", false)
}

func TestWorkspacesKeepTheirOwnRows(t *testing.T) {
	f := newFixture(t)
	other := f.newWorkspace("other")
	rig.Same(t, "topics", []string{f.applyOrders("").Topic, other.applyOrders("").Topic}, []string{"taplake.default.shop.orders", "taplake.other.shop.orders"})
	f.send(1, false, `{"id": "ours"}`)
	other.send(1, false, `{"id": "theirs"}`)
	rig.Same(t, "rows", [][]string{f.rows("id"), other.rows("id")}, [][]string{{"ours"}, {"theirs"}})

	refused(f, api.CreateWorkspace, control.Workspace{Name: "other"}, http.StatusConflict, "already exists")
	refused(f, api.CreateWorkspace, control.Workspace{Name: "other.raw"}, http.StatusBadRequest, "cannot name a workspace")
	refused(f.as(f.Client.Token, "nowhere"), api.ListTaps, api.TapsRequest{}, http.StatusNotFound, "workspace nowhere")
}

func TestTokens(t *testing.T) {
	f := newFixture(t)
	created := call(f, api.CreateToken, api.TokenRequest{Name: "ci", Permissions: []api.Permission{api.Read}})
	call(f.as(created.Secret, ""), api.ListTaps, api.TapsRequest{})

	stored, err := f.DB.Tokens.List(t.Context(), "default", true)
	rig.Must(t, err)
	text, err := json.Marshal(stored)
	rig.Must(t, err)
	holds(t, "the database", string(text), created.Secret, false)
	listed, err := client.List(t.Context(), f.Client, api.ListTokens, api.Paging{})
	rig.Must(t, err)
	rig.Same(t, "tokens", listed, []api.Token{created.Token})

	call(f, api.RevokeToken, api.ByID{ID: created.ID})
	refused(f.as(created.Secret, ""), api.ListTaps, api.TapsRequest{}, http.StatusUnauthorized, "revoked")
	refused(f, api.CreateToken, api.TokenRequest{}, http.StatusBadRequest, "at least one")
	refused(f, api.CreateToken, api.TokenRequest{Permissions: []api.Permission{api.Public}}, http.StatusBadRequest, "not a permission")
	for _, p := range []api.Permission{api.Admin, api.Write} {
		refused(f, api.CreateToken, api.TokenRequest{Permissions: []api.Permission{api.Query, p}, Reader: "a@example.com"}, http.StatusBadRequest, "cannot be bound")
	}
	for _, reader := range []string{" ", "a@"} {
		refused(f, api.CreateToken, api.TokenRequest{Permissions: []api.Permission{api.Query}, Reader: reader}, http.StatusBadRequest, "is not one")
	}
}

func TestARevokedTokenStaysRevokedAfterARestore(t *testing.T) {
	f := newFixture(t)
	gone, kept := f.newToken(api.Read), f.newToken(api.Read)
	backup, err := f.DB.Tokens.ByHash(t.Context(), api.HashSecret(gone))
	f.Must(err)
	f.Server.Revocations = revoked.In(f.APIFiles)
	f.APIFiles.FailCall(0, rig.Before)
	refused(f, api.RevokeToken, api.ByID{ID: backup.ID}, http.StatusServiceUnavailable, "token revoke "+backup.ID+"` again")
	f.Server.Revocations = revoked.In(f.Files) // as in another process
	refused(f.as(gone, ""), api.ListTaps, api.TapsRequest{}, http.StatusUnauthorized, "revoked")
	rig.Same(t, "tokens meanwhile", len(call(f, api.ListTokens, api.Paging{}).Items), 1)
	call(f, api.RevokeToken, api.ByID{ID: backup.ID})
	rig.Same(t, "the log", told(f.audit(api.AuditRequest{}))[2:], []string{"admin: token revoke " + backup.ID})
	f.Must(f.DB.Tokens.Create(t.Context(), backup))
	f.Server.Revocations = revoked.In(f.Files) // as after a restart

	refused(f.as(gone, ""), api.ListTaps, api.TapsRequest{}, http.StatusUnauthorized, "revoked")
	call(f.as(kept, ""), api.ListTaps, api.TapsRequest{})
	rig.Same(t, "tokens", len(call(f, api.ListTokens, api.Paging{}).Items), 1)
}

func TestAWorkspacesAdminStaysInIt(t *testing.T) {
	f := newFixture(t)
	spanning := api.TokenRequest{Permissions: []api.Permission{api.Read}, AllWorkspaces: true}
	scraper := call(f, api.CreateToken, spanning)
	admin := f.as(f.newToken(api.Admin), "")
	refused(admin, api.CreateToken, spanning, http.StatusForbidden, "spans all")
	refused(admin, api.CreateWorkspace, control.Workspace{Name: "mine"}, http.StatusForbidden, "spans all")
	refused(admin, api.RevokeToken, api.ByID{ID: scraper.ID}, http.StatusNotFound, "not found")
	rig.Same(t, "tokens that it sees", len(call(admin, api.ListTokens, api.Paging{}).Items), 1)
}

func TestTheRESTCatalogNeedsAnUnboundQueryToken(t *testing.T) {
	f := newFixture(t)
	f.applyOrders("")
	query := f.newToken(api.Query)
	bound := call(f, api.CreateToken, api.TokenRequest{Permissions: []api.Permission{api.Query}, Reader: "reader@example.com"}).Secret
	foreign := f.newWorkspace("other").newToken(api.Admin)
	for _, c := range []struct {
		token, warehouse string
		want             int
	}{
		{"", "default", 401}, {f.newToken(api.Read), "default", 403}, {bound, "default", 403}, {foreign, "default", 403},
		{foreign, "default.raw", 403}, {query, "default.raw", 403}, {f.Client.Token, "default.hidden", 404},
		{query, "default", 200}, {f.newToken(api.Admin), "default.raw", 200},
	} {
		status, _ := f.as(c.token, "").raw(http.MethodGet, "/iceberg/v1/"+c.warehouse+"/namespaces/shop/tables/orders", "")
		rig.Same(t, c.warehouse+" with "+c.token, status, c.want)
	}
}
