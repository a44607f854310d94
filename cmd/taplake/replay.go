package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/taplake/taplake/api"
	"github.com/taplake/taplake/api/client"
)

func (a *app) quarantineReplayCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "replay CONNECTION.TAP",
		Short: "Check refused records again under today's plan",
		Long: `Check refused records again under today's plan. Those that pass now leave quarantine, and compete with
other versions from the place where they first arrived. This is a rebuild that needs no approval, so it
takes about as long as the tap's first load.`,
		Example: "  taplake quarantine replay shop.orders",
		Args:    cobra.ExactArgs(1),
		RunE: a.onTap(func(cmd *cobra.Command, c *client.Client, tap api.TapPath) error {
			r, err := client.Call(cmd.Context(), c, api.ReplayQuarantine, tap)
			if err != nil {
				return err
			}
			if r, err = a.awaitSwap(cmd.Context(), c, r); err != nil {
				return err
			}
			_, err = fmt.Fprintf(a.stdout, "checked %d messages again; `taplake quarantine list %s` shows those still refused\n", r.Total, tap)
			return err
		}),
	}
}
