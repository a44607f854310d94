package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/taplake/taplake/api"
	"github.com/taplake/taplake/api/client"
)

func (a *app) tapScaleCommand() *cobra.Command {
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
				return usagef("say how many, with --shards")
			}
			return nil
		},
		RunE: a.onTap(func(cmd *cobra.Command, c *client.Client, tap api.TapPath) error {
			queued, err := client.Call(cmd.Context(), c, api.ScaleTap, api.Scaling{TapPath: tap, Shards: shards})
			if err != nil {
				return err
			}
			if queued.Rebuild != nil {
				return a.followRebuild(cmd.Context(), c, *queued.Rebuild, false)
			}
			_, err = fmt.Fprintf(a.stdout, "no rebuild was queued: %s has that many shards, or this change was declined\n", tap)
			return err
		}),
	}
	cmd.Flags().IntVar(&shards, "shards", 0, "the `number` of shards, each of which commits files of its own; 0 is the plugin's count")
	return cmd
}
