package api

import (
	"cmp"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/taplake/taplake/pipeline/control"
)

// AuditEntry is one change that someone made.
type AuditEntry struct {
	ID           string    `json:"id"`
	At           time.Time `json:"at"`
	Workspace    string    `json:"workspace" doc:"Empty for a change that concerns all workspaces"`
	Action       string    `json:"action"`
	Subject      string    `json:"subject" doc:"The connection, tap, token, mirror or workspace"`
	Detail       string    `json:"detail"`
	Who          string    `json:"who" doc:"The token's name, or its ID if it has none. It is admin for the server's own token, and taplake for a stage"`
	TokenID      string    `json:"tokenId" doc:"Empty for the server's own token and for a stage"`
	From         string    `json:"from" doc:"The address that the request came from"`
	ForwardedFor string    `json:"forwardedFor,omitempty" doc:"The last addresses in its X-Forwarded-For header, which only a proxy of yours can vouch for"`
}

// AuditRequest picks entries of the audit log.
type AuditRequest struct {
	Paging
	Since         string `query:"since" json:"-" doc:"Only entries from this RFC 3339 time on"`
	AllWorkspaces bool   `query:"allWorkspaces" json:"-" doc:"Those of every workspace, dropped ones too. Needs a token that spans all"`
	NewestFirst   bool   `query:"newestFirst" json:"-" doc:"List them in the other order"`
}

// ListAudit reads the audit log. No route changes it.
var ListAudit = Route[AuditRequest, Page[AuditEntry]]{
	Name: "listAudit", Method: http.MethodGet, Path: "/api/audit", Needs: Admin,
	Summary: "List who changed what, oldest first",
	Handle:  listAudit,
}

func listAudit(c *Call, in AuditRequest) (page Page[AuditEntry], err error) {
	if in.AllWorkspaces && !c.Token.spansAll() {
		return page, Forbidden("only a token that spans all workspaces can read the entries of all")
	}
	after, limit, err := in.bounds()
	if err != nil {
		return page, err
	}
	filter := control.AuditFilter{Workspace: c.Workspace, Spanning: c.Token.spansAll(), All: in.AllWorkspaces, NewestFirst: in.NewestFirst, Limit: limit + 1}
	if in.Since != "" {
		since, err := time.Parse(time.RFC3339Nano, in.Since)
		if err != nil {
			return page, Invalid("since is a time such as 2026-01-31T09:00:00Z, not %q", in.Since)
		}
		filter.Since = since.UnixMicro()
	}
	at, id, _ := strings.Cut(after, " ")
	if micros, err := strconv.ParseInt(at, 16, 64); err == nil && storable(id) {
		filter.AfterAt, filter.AfterID = micros, id
	}
	stored, err := c.DB.Audit.List(c, filter)
	if err != nil {
		return page, err
	}
	return firstPage(mapped(stored, auditEntryOf), limit, func(e AuditEntry) string { return fmt.Sprintf("%016x %s", e.At.UnixMicro(), e.ID) }), nil
}

func auditEntryOf(e control.AuditEntry) AuditEntry {
	return AuditEntry{
		ID: e.ID, At: time.UnixMicro(e.At).UTC(), Workspace: e.Workspace, Action: e.Action, Subject: e.Subject, Detail: e.Detail,
		Who: e.Who, TokenID: e.TokenID, From: e.Address, ForwardedFor: e.ForwardedFor,
	}
}

// actorOf takes only addresses from the header, so that a caller cannot write other text into the log.
func actorOf(t Token, r *http.Request) control.Actor {
	const hops = 4
	address, _, _ := net.SplitHostPort(r.RemoteAddr)
	var forwarded []string
	for _, hop := range slices.Backward(strings.Split(strings.Join(r.Header.Values("X-Forwarded-For"), ","), ",")) {
		ip, err := netip.ParseAddr(strings.TrimSpace(hop))
		if err != nil || len(forwarded) == hops {
			break
		}
		forwarded = slices.Insert(forwarded, 0, ip.WithZone("").String())
	}
	return control.Actor{TokenID: t.ID, Who: cmp.Or(t.Name, t.ID), Address: address, ForwardedFor: strings.Join(forwarded, ", ")}
}

// entry is an act in the call's workspace.
func (c *Call) entry(action, subject, detail string) control.Act {
	return control.Act{Workspace: c.Workspace, Action: action, Subject: subject, Detail: detail}
}

// audited makes a change and logs it, in one transaction.
func (c *Call) audited(act control.Act, change func(control.Store) error) error {
	return c.DB.Update(c, func(tx control.Store) error {
		if err := change(tx); err != nil {
			return err
		}
		return tx.Audit.Add(c, act)
	})
}
