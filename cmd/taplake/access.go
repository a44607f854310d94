package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/taplake/taplake/api"
	"github.com/taplake/taplake/api/access"
	"github.com/taplake/taplake/api/client"
	"github.com/taplake/taplake/cmd/taplake/internal/cli"
	"github.com/taplake/taplake/cmd/taplake/internal/connect"
	"github.com/taplake/taplake/cmd/taplake/internal/output"
	"github.com/taplake/taplake/pipeline/limits"
)

func accessCommand(to *connect.Target) *cobra.Command {
	return cli.Group("access", "Ask who can open which row", accessCheckCommand(to), accessWhoCommand(to))
}

func accessCheckCommand(to *connect.Target) *cobra.Command {
	var tap api.TapPath
	var asJSON bool
	check := &cobra.Command{
		Use:     "check EMAIL CONNECTION.TAP KEY",
		Short:   "Say whether a reader can open a row, and why or why not",
		Long:    "Say whether a reader can open a row, and why or why not. The name of any of the tap's tables will do for TAP.",
		Example: "  taplake access check reader@example.com drive.files f1",
		Args:    cobra.ExactArgs(3),
		PreRunE: func(_ *cobra.Command, args []string) (err error) {
			tap, err = cli.ParseTap(args[1])
			return err
		},
		RunE: to.Run(func(ctx context.Context, c *client.Client, args []string) error {
			decision, err := client.Call(ctx, c, api.CheckAccess, api.AccessRequest{Reader: args[0], Connection: tap.Connection, Tap: tap.Tap, Key: args[2]})
			if err != nil {
				return err
			}
			if asJSON {
				return output.JSON(decision)
			}
			printDecision(decision)
			return nil
		}),
	}
	check.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return check
}

func accessWhoCommand(to *connect.Target) *cobra.Command {
	var tap api.TapPath
	var asJSON bool
	who := &cobra.Command{
		Use:     "who CONNECTION.TAP KEY",
		Short:   "List who can open a row",
		Long:    "List who can open a row, with their level. The email * is every reader. The name of any of the tap's tables will do for TAP.",
		Example: "  taplake access who drive.files f1",
		Args:    cobra.ExactArgs(2),
		PreRunE: func(_ *cobra.Command, args []string) (err error) {
			tap, err = cli.ParseTap(args[0])
			return err
		},
		RunE: to.Run(func(ctx context.Context, c *client.Client, args []string) error {
			request := api.OpenersRequest{Paging: api.Paging{Limit: limits.PageItems}, Connection: tap.Connection, Tap: tap.Tap, Key: args[1]}
			openers, err := client.List(ctx, c, api.ListOpeners, request)
			if err != nil {
				return err
			}
			if len(openers) == 0 {
				output.Note("no reader can open it; `taplake access check` says what stands in someone's way")
			}
			return output.List(openers, asJSON, []any{"EMAIL", "LEVEL"}, func(o access.Opener) []any { return []any{o.Email, o.Level} })
		}),
	}
	who.Flags().BoolVar(&asJSON, "json", false, "print one JSON object a line")
	return who
}

func printDecision(d access.Decision) {
	if d.Allowed {
		fmt.Printf("allowed (%s)\n", d.Level)
	} else {
		fmt.Println("denied")
	}
	for _, reason := range d.Because {
		fmt.Println(" ", output.Printable(reason))
	}
}
