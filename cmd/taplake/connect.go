package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/taplake/taplake/api/client"
)

// connect gives a client for the API that the settings lead to.
func (a *app) connect(_ context.Context) (*client.Client, error) {
	if a.url == "" {
		return nil, errors.New("give --url")
	}
	return &client.Client{URL: a.url, Token: a.token, Workspace: a.workspace}, nil
}

// connected makes the RunE of a verb that works through the API.
func (a *app) connected(run func(cmd *cobra.Command, c *client.Client, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		c, err := a.connect(cmd.Context())
		if err != nil {
			return err
		}
		return run(cmd, c, args)
	}
}
