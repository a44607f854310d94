package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/taplake/taplake/api"
	"github.com/taplake/taplake/api/client"
	"github.com/taplake/taplake/cmd/taplake/internal/cli"
	"github.com/taplake/taplake/cmd/taplake/internal/connect"
	"github.com/taplake/taplake/cmd/taplake/internal/dropping"
)

func connectionCommand(to *connect.Target) *cobra.Command {
	return cli.Group("connection", "Drop connections", dropping.Command(to, &cobra.Command{
		Use:   "drop NAME",
		Short: "Remove a connection, with its tables, files and own topics",
		Long: `Remove a connection: its taps, their tables, raw records, files and own topics, its config and its OAuth
grants. An attached topic stays. The name can be used again at once, and starts empty.`,
		Example: "  taplake connection drop shop\n  taplake connection drop shop --yes",
	}, func(ctx context.Context, c *client.Client, name string, confirm bool) (api.Dropped, error) {
		return client.Call(ctx, c, api.DropConnection, api.DropRequest{ByName: api.ByName{Name: name}, Confirm: confirm})
	}))
}
