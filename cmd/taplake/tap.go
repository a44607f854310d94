package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/taplake/taplake/api"
	"github.com/taplake/taplake/api/client"
)

func (a *app) tapCommand() *cobra.Command {
	return group("tap", "Enable, disable, scale and restart taps",
		a.tapSwitchCommand("enable", "Have a tap synced and consumed again", true),
		a.tapSwitchCommand("disable", "Stop syncing and consuming a tap; its tables stay", false),
		a.tapScaleCommand(),
		a.tapSkipGapCommand(),
	)
}

func parseTap(name string) (path api.TapPath, err error) {
	if path.Connection, path.Tap, _ = strings.Cut(name, "."); path.Connection == "" || path.Tap == "" {
		return path, usagef("name the tap as CONNECTION.TAP, not %q; `taplake status` lists them", name)
	}
	return path, nil
}

// onTap makes the RunE of a verb whose first argument is CONNECTION.TAP.
func (a *app) onTap(run func(cmd *cobra.Command, c *client.Client, tap api.TapPath) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		tap, err := parseTap(args[0])
		if err != nil {
			return err
		}
		c, err := a.connect(cmd.Context())
		if err != nil {
			return err
		}
		return run(cmd, c, tap)
	}
}

func (a *app) tapSwitchCommand(verb, short string, enabled bool) *cobra.Command {
	return &cobra.Command{
		Use:     verb + " CONNECTION.TAP",
		Short:   short,
		Example: "  taplake tap " + verb + " shop.orders",
		Args:    cobra.ExactArgs(1),
		RunE: a.onTap(func(cmd *cobra.Command, c *client.Client, tap api.TapPath) error {
			if _, err := client.Call(cmd.Context(), c, api.SwitchTap, api.TapSwitch{TapPath: tap, Enabled: &enabled}); err != nil {
				return err
			}
			_, err := fmt.Fprintf(a.stdout, "%s is %sd\n", tap, verb)
			return err
		}),
	}
}

func (a *app) tapSkipGapCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "skip-gap CONNECTION.TAP",
		Short: "Restart a tap whose next record Kafka no longer has",
		Long: `Restart a tap that stopped because Kafka no longer has its next record. It goes on from the oldest
record that Kafka has. The records in the gap never reach the tables, unless they are sent again.`,
		Example: "  taplake tap skip-gap shop.orders",
		Args:    cobra.ExactArgs(1),
		RunE: a.onTap(func(cmd *cobra.Command, c *client.Client, tap api.TapPath) error {
			if _, err := client.Call(cmd.Context(), c, api.SkipGap, tap); err != nil {
				return err
			}
			_, err := fmt.Fprintf(a.stdout, "%s runs again\n", tap)
			return err
		}),
	}
}
