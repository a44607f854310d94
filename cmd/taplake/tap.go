package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/taplake/taplake/api"
	"github.com/taplake/taplake/api/client"
	"github.com/taplake/taplake/cmd/taplake/internal/cli"
	"github.com/taplake/taplake/cmd/taplake/internal/connect"
	"github.com/taplake/taplake/cmd/taplake/internal/dropping"
	"github.com/taplake/taplake/cmd/taplake/internal/follow"
	"github.com/taplake/taplake/cmd/taplake/internal/output"
)

func tapCommand(to *connect.Target) *cobra.Command {
	return cli.Group("tap", "Enable, disable, scale, restart and drop taps",
		tapSwitchCommand(to, "enable", "Have a tap synced and consumed again", true),
		tapSwitchCommand(to, "disable", "Stop syncing and consuming a tap; its tables stay", false),
		tapScaleCommand(to),
		tapSkipGapCommand(to),
		tapDropCommand(to),
	)
}

func tapSwitchCommand(to *connect.Target, verb, short string, enabled bool) *cobra.Command {
	return &cobra.Command{
		Use:     verb + " CONNECTION.TAP",
		Short:   short,
		Example: "  taplake tap " + verb + " shop.orders",
		Args:    cobra.ExactArgs(1),
		RunE: to.OnTap(func(ctx context.Context, c *client.Client, tap api.TapPath) error {
			if _, err := client.Call(ctx, c, api.SwitchTap, api.TapSwitch{TapPath: tap, Enabled: &enabled}); err != nil {
				return err
			}
			return output.Line("%s is %sd", tap, verb)
		}),
	}
}

func tapScaleCommand(to *connect.Target) *cobra.Command {
	var shards int
	cmd := &cobra.Command{
		Use:   "scale CONNECTION.TAP --shards N",
		Short: "Change how many merge workers can share a tap",
		Long: `Change how many merge workers can share a tap. Each key moves to its new shard in a rebuild, which
waits for approval like any other. The count stays when the plugin is applied again.`,
		Example: "  taplake tap scale shop.orders --shards 4",
		Args:    cobra.ExactArgs(1),
		PreRunE: func(cmd *cobra.Command, _ []string) error {
			if !cmd.Flags().Changed("shards") {
				return cli.Usagef("say how many, with --shards")
			}
			return nil
		},
		RunE: to.OnTap(func(ctx context.Context, c *client.Client, tap api.TapPath) error {
			queued, err := client.Call(ctx, c, api.ScaleTap, api.Scaling{TapPath: tap, Shards: shards})
			if err != nil {
				return err
			}
			if queued.Rebuild != nil {
				return follow.Rebuild(ctx, c, *queued.Rebuild, to.WouldCutShort(*queued.Rebuild))
			}
			return output.Line("no rebuild was queued: %s has that many shards, or this change was declined", tap)
		}),
	}
	cmd.Flags().IntVar(&shards, "shards", 0, "the `number` of shards, each of which commits files of its own; 0 is the plugin's count")
	return cmd
}

func tapSkipGapCommand(to *connect.Target) *cobra.Command {
	return &cobra.Command{
		Use:   "skip-gap CONNECTION.TAP",
		Short: "Restart a tap whose next record Kafka no longer has",
		Long: `Restart a tap that stopped because Kafka no longer has its next record. It goes on from the oldest
record that Kafka has. The records in the gap never reach the tables, unless they are sent again.
A tap that has no gap, and drains its old topic after a change of source, moves to the new one at once.`,
		Example: "  taplake tap skip-gap shop.orders",
		Args:    cobra.ExactArgs(1),
		RunE: to.OnTap(func(ctx context.Context, c *client.Client, tap api.TapPath) error {
			if _, err := client.Call(ctx, c, api.SkipGap, tap); err != nil {
				return err
			}
			return output.Line("%s runs again", tap)
		}),
	}
}

func tapDropCommand(to *connect.Target) *cobra.Command {
	return dropping.Command(to, &cobra.Command{
		Use:   "drop CONNECTION.TAP",
		Short: "Remove a tap, with its tables, files and own topics",
		Long: `Remove a tap, with its tables, raw records, files and own topics. An attached topic stays. The tap may have
left its plugin. If the plugin still declares it, the next apply makes it again, empty.`,
		Example: "  taplake tap drop shop.orders\n  taplake tap drop shop.orders --yes",
	}, func(ctx context.Context, c *client.Client, name string, confirm bool) (api.Dropped, error) {
		tap, err := cli.ParseTap(name)
		if err != nil {
			return api.Dropped{}, err
		}
		return client.Call(ctx, c, api.DropTap, api.TapDropRequest{TapPath: tap, Confirm: confirm})
	})
}
