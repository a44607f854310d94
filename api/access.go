package api

import (
	"errors"
	"net/http"

	"github.com/taplake/taplake/stages/derive/access"
)

// AccessRequest names a reader and a row.
type AccessRequest struct {
	Reader     string `json:"reader" doc:"The reader's email"`
	Connection string `json:"connection"`
	Tap        string `json:"tap"`
	Key        string `json:"key" doc:"The row's merge key, as text"`
}

// CheckAccess says whether a reader can open a row. Its reasons tell of rows and groups that the
// reader may not see, so it is not for a token that is bound to one.
var CheckAccess = Route[AccessRequest, access.Decision]{
	Name: "checkAccess", Method: http.MethodPost, Path: "/api/access/check", Needs: Query, Unfiltered: true,
	Summary: "Say whether a reader can open a row, and why",
	Handle: func(c *Call, in AccessRequest) (access.Decision, error) {
		reader, err := c.Access.Reader(c, c.Workspace, in.Reader)
		if errors.Is(err, access.ErrNoEmail) {
			err = Invalid("%v", err)
		}
		if err != nil {
			return access.Decision{}, err
		}
		return reader.Check(c, in.Connection, in.Tap, in.Key)
	},
}
