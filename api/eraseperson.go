package api

import (
	"maps"
	"net/http"
	"slices"

	"github.com/taplake/taplake/api/belongings"
	"github.com/taplake/taplake/sinks/erasure"
	"github.com/taplake/taplake/stages/derive/facts"
)

// PersonRequest names a person.
type PersonRequest struct {
	Email   string `json:"email"`
	Confirm bool   `json:"confirm,omitempty" doc:"Without it, nothing changes"`
}

// ErasePerson erases the keys of a person's rows.
var ErasePerson = Route[PersonRequest, Erased]{
	Name: "erasePerson", Method: http.MethodPost, Path: "/api/erasures", Needs: Admin,
	Summary: "Erase a person's accounts and the rows that they own, in every connection",
	Handle:  erasePerson,
}

func erasePerson(c *Call, in PersonRequest) (Erased, error) {
	email := facts.Email(in.Email)
	if email == "" {
		return Erased{}, Invalid("a person is named by an email, such as ana@example.com")
	}
	workspace, err := c.workspaceToErase(email)
	if err != nil {
		return Erased{}, err
	}
	keys, err := belongings.Find(c, c.Lake, workspace, email)
	if err != nil {
		return Erased{}, err
	}
	var requests []erasure.Request
	for _, tap := range workspace.Taps() {
		if len(keys[tap.ID]) > 0 {
			requests = append(requests, erasure.Request{TapID: tap.ID, Keys: slices.Collect(maps.Keys(keys[tap.ID])), Stored: true})
		}
	}
	if requests == nil {
		return Erased{}, NotFound("no account, user or owner has that email; they may have been erased or deleted already, and `taplake erase CONNECTION.TAP KEY` still finds their messages")
	}
	reply, err := c.erase(requests, in.Confirm, ", of one person")
	for i := range reply.Taps {
		reply.Taps[i].Unmatched = nil // the caller gave no keys
	}
	reply.Notes = append(reply.Notes, "Rows that only mention the person stay, and so do the messages of rows that were deleted before now. Erase those by their keys.")
	return reply, err
}
