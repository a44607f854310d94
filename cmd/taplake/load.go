package main

import (
	"context"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/taplake/taplake/api"
	"github.com/taplake/taplake/api/client"
	"github.com/taplake/taplake/cmd/taplake/internal/cli"
	"github.com/taplake/taplake/cmd/taplake/internal/connect"
	"github.com/taplake/taplake/cmd/taplake/internal/follow"
)

func loadCommand(to *connect.Target) *cobra.Command {
	confirm := rulingCommand(to, api.ConfirmLoad, &cobra.Command{
		Use:   "confirm CONNECTION.TAP LOAD",
		Short: "Let a held full load delete",
		Long: `Let a held full load delete the rows that it did not have. A full load is held when its source may
have failed: it is empty, it is much smaller than the last whole one, a key could not be read, or its
producer doubts it. "taplake status" says which, and how many rows would go.`,
		Example: "  taplake load confirm shop.customers 1767225600000",
	})
	dismiss := rulingCommand(to, api.DismissLoad, &cobra.Command{
		Use:   "dismiss CONNECTION.TAP LOAD",
		Short: "Keep the rows that a held full load would delete",
		Long: `Keep the rows that a held full load did not have. While it is held they are closed to readers and
grant nothing; this opens them again. The load's own records stay, and it can never delete.`,
		Example: "  taplake load dismiss shop.customers 1767225600000",
	})
	return cli.Group("load", "Confirm or dismiss held loads", confirm, dismiss)
}

// rulingCommand has a command call a route on the load that it names, and wait until that has taken effect.
func rulingCommand(to *connect.Target, route api.Route[api.LoadPath, api.Load], command *cobra.Command) *cobra.Command {
	var number int64
	command.Args = cobra.MatchAll(cobra.ExactArgs(2), func(_ *cobra.Command, args []string) (err error) {
		if number, err = strconv.ParseInt(args[1], 10, 64); err != nil || number <= 0 {
			return fmt.Errorf("a load is a positive number, not %q", args[1])
		}
		return nil
	})
	command.RunE = to.OnTap(func(ctx context.Context, c *client.Client, tap api.TapPath) error {
		load := api.LoadPath{TapPath: tap, Load: number}
		ruled, err := client.Call(ctx, c, route, load)
		if err != nil {
			return err
		}
		return follow.Ruling(ctx, c, load, ruled)
	})
	return command
}
