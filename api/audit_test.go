package api_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/taplake/taplake/api"
	"github.com/taplake/taplake/api/client"
	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/test/rig"
)

func (f *fixture) audit(in api.AuditRequest) []api.AuditEntry {
	f.Helper()
	entries, err := client.List(f.Context(), f.Client, api.ListAudit, in)
	f.Must(err)
	return entries
}

func told(entries []api.AuditEntry) (lines []string) {
	for _, e := range entries {
		lines = append(lines, fmt.Sprint(e.Who, ": ", e.Action, " ", e.Subject))
	}
	return lines
}

func TestTheAuditLogTellsWhoChangedWhat(t *testing.T) {
	admin := newFixture(t)
	token := call(admin, api.CreateToken, api.TokenRequest{Name: "ci", Permissions: []api.Permission{api.Write, api.ApproveRebuilds}})
	reader := call(admin, api.CreateToken, api.TokenRequest{Reader: "reader@example.com", Permissions: []api.Permission{api.Query}})
	f, snapshot := admin.as(token.Secret, ""), `"deletionSemantics": "by_absence"`
	id := api.ByID{ID: f.applyOrders(`"n": {"type": "integer"}, "pay": {"type": "integer"}`, snapshot).ID}
	same := shop(tapOf("orders", `"pay": {"type": "integer"},   "n": {"type": "integer"}`, snapshot))
	call(f, api.Apply, same)
	same.Config, same.DryRun = json.RawMessage(`{"region": "quokka"}`), true
	call(f, api.Apply, same)
	same.DryRun = false
	call(f, api.Apply, same)
	f.send(1, true, `{"id": "a"}`)
	f.send(2, true)
	call(f, api.ConfirmLoad, loadPath(2))
	refused(f, api.DismissLoad, loadPath(2), http.StatusConflict, "load 2")
	waiting := f.applyOrders(`"n": {"type": "string"}, "pay": {"type": "integer"}`, snapshot).Rebuild
	call(f, api.ApproveRebuild, api.Approval{ByID: api.ByID{ID: waiting.ID}, ClassificationHash: waiting.ClassificationHash, NotBefore: new(time.Now().Add(time.Hour))})
	call(f, api.AbortRebuild, api.ByID{ID: waiting.ID})
	call(f, api.PatchTap, api.TapPatch{ByID: id, TapSettings: api.TapSettings{OutputSchema: []byte(schemaOf(`"n": {"type": "string"}`))}})
	call(f, api.SwitchTap, api.TapSwitch{TapPath: orders, Enabled: new(false)})
	call(admin, api.RevokeToken, api.ByID{ID: token.ID})

	entries := admin.audit(api.AuditRequest{Paging: api.Paging{Limit: 3}})
	rig.Same(t, "the log", told(entries), []string{
		"admin: token create " + token.ID, "admin: token create " + reader.ID, "ci: apply shop", "ci: connection config shop",
		"ci: load confirm shop.orders", "ci: apply shop", "ci: rebuild approve shop.orders", "ci: rebuild abort shop.orders",
		"ci: tap overlay shop.orders", "ci: tap disable shop.orders", "admin: token revoke " + token.ID,
	})
	rig.Same(t, "whose token, and from where", []string{entries[2].TokenID, entries[2].From}, []string{token.ID, "127.0.0.1"})
	text, err := json.Marshal(entries)
	f.Must(err)
	for words, want := range map[string]bool{"orders CREATED": true, "region": true, "load 2": true, "quokka": false, token.Secret: false, "reader@": false} {
		holds(t, "the log", string(text), words, want)
	}
	rig.Same(t, "the log from the last but one", admin.audit(api.AuditRequest{Since: entries[9].At.Format(time.RFC3339Nano)}), entries[9:])
	newest := admin.audit(api.AuditRequest{Paging: api.Paging{Limit: 2}, Since: entries[4].At.Format(time.RFC3339Nano), NewestFirst: true})
	slices.Reverse(newest)
	rig.Same(t, "the log back to the fifth", newest, entries[4:])
	refused(admin, api.ListAudit, api.AuditRequest{Since: "yesterday"}, http.StatusBadRequest, "since is a time")
}

func TestAChangeThatCannotBeLoggedIsNotMade(t *testing.T) {
	f := newFixture(t)
	f.applyOrders("")
	_, err := f.DB.ExecContext(t.Context(), `ALTER TABLE audit_log RENAME TO elsewhere`)
	f.Must(err)
	refused(f, api.CreateToken, api.TokenRequest{Permissions: []api.Permission{api.Read}}, http.StatusInternalServerError, "audit_log")
	refused(f, api.SwitchTap, api.TapSwitch{TapPath: orders, Enabled: new(false)}, http.StatusInternalServerError, "audit_log")
	refused(f, api.RequestRebuild, api.RebuildRequest{TapPath: orders}, http.StatusInternalServerError, "audit_log")
	rig.Same(t, "tokens", len(call(f, api.ListTokens, api.Paging{}).Items), 0)
	rig.Same(t, "rebuilds", len(call(f, api.ListRebuilds, api.RebuildsRequest{}).Items), 0)
	rig.Same(t, "enabled", call(f, api.ListTaps, api.TapsRequest{}).Items[0].Enabled, true)
}

func TestAWorkspaceSeesItsOwnAuditLog(t *testing.T) {
	f := newFixture(t)
	f.Must(f.DB.Audit.Add(t.Context(), control.Act{Workspace: "other", Action: "apply", Subject: "earlier"}))
	spanning := call(f, api.CreateToken, api.TokenRequest{Permissions: []api.Permission{api.Read}, AllWorkspaces: true}).ID
	own := call(f.newWorkspace("other"), api.CreateToken, api.TokenRequest{Permissions: []api.Permission{api.Admin}})
	other := f.as(own.Secret, "")
	earlier, wide, created, itsToken := "taplake: apply earlier", "admin: token create "+spanning, "admin: workspace create other", "admin: token create "+own.ID
	rig.Same(t, "for its own admin", told(other.audit(api.AuditRequest{})), []string{created, itsToken})
	rig.Same(t, "for the operator", told(f.audit(api.AuditRequest{})), []string{wide, created})
	rig.Same(t, "in all", told(f.audit(api.AuditRequest{AllWorkspaces: true})), []string{earlier, wide, created, itsToken})
	refused(other, api.ListAudit, api.AuditRequest{AllWorkspaces: true}, http.StatusForbidden, "spans all")
}

func TestAPageOfTheNewestEntriesReadsNoOlderOne(t *testing.T) {
	f := newFixture(t)
	// The oldest cannot be read, and the others are of one moment, as those of two servers may be.
	for id, at := range map[string]float64{"oldest": 0.5, "a": 1, "b": 1, "c": 1, "d": 1} {
		_, err := f.DB.ExecContext(t.Context(), `INSERT INTO audit_log VALUES ($1, $2, 'default', 'apply', $2, '', '', 'ci', '', '')`, at, id)
		f.Must(err)
	}
	request := api.AuditRequest{Paging: api.Paging{Limit: 1}, NewestFirst: true}
	for _, want := range []string{"d", "c", "b"} {
		page := call(f, api.ListAudit, request)
		rig.Same(t, "the next entry", told(page.Items), []string{"ci: apply " + want})
		request.Cursor = *page.NextCursor
	}
}

func TestTheAuditLogTakesOnlyAddressesFromAProxysHeader(t *testing.T) {
	f := newFixture(t)
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, f.Client.URL+api.CreateWorkspace.Path, strings.NewReader(`{"name": "w"}`))
	f.Must(err)
	request.Header.Set("Authorization", "Bearer "+f.Client.Token)
	request.Header.Set("X-Forwarded-For", "some text, 192.0.2.7, 2001:db8::1%more")
	response, err := http.DefaultClient.Do(request)
	f.Must(err)
	f.Must(response.Body.Close())
	rig.Same(t, "for whom", f.audit(api.AuditRequest{})[0].ForwardedFor, "192.0.2.7, 2001:db8::1")
}
