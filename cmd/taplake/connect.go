package main

import (
	"context"
	"errors"

	"github.com/taplake/taplake/api/client"
)

// connect gives a client for the API that the settings lead to.
func (a *app) connect(_ context.Context) (*client.Client, error) {
	if a.url == "" {
		return nil, errors.New("give --url")
	}
	return &client.Client{URL: a.url, Token: a.token, Workspace: a.workspace}, nil
}
