package api

import (
	"net/http"
	"strings"
)

// TokenText is a token as its holder has it.
type TokenText struct {
	Secret string `json:"token"`
}

// TokenDescription is what a token allows, and where.
type TokenDescription struct {
	Token
	Workspaces []string `json:"workspaces" doc:"The names of those that it opens"`
	Version    string   `json:"version" doc:"The server's"`
}

// DescribeToken needs no permission, since any holder may know what their own token allows.
var DescribeToken = Route[TokenText, TokenDescription]{
	Name: "describeToken", Method: http.MethodPost, Path: "/api/tokens/describe", Needs: Public,
	Summary: "Tell what the token in the body allows",
	Handle: func(c *Call, in TokenText) (out TokenDescription, err error) {
		if out.Token, err = c.Authenticate(strings.TrimSpace(in.Secret)); err != nil {
			return out, err
		}
		all, err := c.DB.Workspaces(c)
		for _, w := range all {
			if out.Opens(w.Name) {
				out.Workspaces = append(out.Workspaces, w.Name)
			}
		}
		out.Version = c.Version
		return out, err
	},
}
