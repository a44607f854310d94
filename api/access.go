package api

import (
	"net/http"

	"github.com/taplake/taplake/api/access"
)

// The routes here tell of rows, people and groups that a reader may not see, and tell a hidden row from a missing one.
// So none is for a token that is bound to a reader.

// AccessRequest names a reader and a row.
type AccessRequest struct {
	Reader     string `json:"reader" doc:"The reader's email"`
	Connection string `json:"connection"`
	Tap        string `json:"tap" doc:"The name of a tap, or of one of its tables"`
	Key        string `json:"key" doc:"The row's merge key, as text. For a child table, that of its root row"`
}

// CheckAccess says whether a reader can open a row.
var CheckAccess = Route[AccessRequest, access.Decision]{
	Name: "checkAccess", Method: http.MethodPost, Path: "/api/access/check", Needs: Query, Unfiltered: true,
	Summary: "Say whether a reader can open a row, and why or why not",
	Handle: func(c *Call, in AccessRequest) (access.Decision, error) {
		reader, err := c.Access.Reader(c, c.Workspace, in.Reader)
		if err != nil {
			return access.Decision{}, err
		}
		return reader.Check(c, in.Connection, in.Tap, in.Key)
	},
}

// OpenersRequest names a row.
type OpenersRequest struct {
	Paging
	Connection string `json:"connection"`
	Tap        string `json:"tap" doc:"The name of a tap, or of one of its tables"`
	Key        string `json:"key" doc:"The row's merge key, as text. For a child table, that of its root row"`
}

// ListOpeners lists who can open a row.
var ListOpeners = Route[OpenersRequest, Page[access.Opener]]{
	Name: "listOpeners", Method: http.MethodPost, Path: "/api/access/who", Needs: Query, Unfiltered: true,
	Summary: "List who can open a row, by email",
	Handle: func(c *Call, in OpenersRequest) (page Page[access.Opener], err error) {
		after, limit, err := in.bounds()
		if err != nil {
			return page, err
		}
		found, err := c.Access.Who(c, access.Listing{Workspace: c.Workspace, Connection: in.Connection, Tap: in.Tap, Key: in.Key, After: after, Limit: limit + 1})
		if err != nil {
			return page, err
		}
		return pageOf(in.Paging, found, func(o access.Opener) string { return o.Email })
	},
}
