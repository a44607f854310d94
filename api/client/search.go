package client

import (
	"context"

	"github.com/taplake/taplake/api"
)

// SearchAll gives every hit of a search, whatever its limit.
func SearchAll(ctx context.Context, c *Client, in api.SearchRequest) (api.Hits, error) {
	route := api.SearchAllRows
	in.Limit = 0
	return Call(ctx, c, api.Route[api.SearchRequest, api.Hits]{Method: route.Method, Path: route.Path}, in)
}
