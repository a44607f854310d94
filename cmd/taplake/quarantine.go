package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/taplake/taplake/api"
	"github.com/taplake/taplake/api/client"
	"github.com/taplake/taplake/cmd/taplake/internal/cli"
	"github.com/taplake/taplake/cmd/taplake/internal/connect"
	"github.com/taplake/taplake/cmd/taplake/internal/follow"
	"github.com/taplake/taplake/cmd/taplake/internal/output"
	"github.com/taplake/taplake/pipeline/limits"
)

// shownRecordRunes is how much of a record fits in a table for a terminal.
const shownRecordRunes = 100

func quarantineCommand(to *connect.Target) *cobra.Command {
	return cli.Group("quarantine", "Look at the records that check refused", quarantineListCommand(to), quarantineReplayCommand(to))
}

func quarantineListCommand(to *connect.Target) *cobra.Command {
	var request api.QuarantineRequest
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "list CONNECTION.TAP",
		Short:   "Show refused records, the latest load first",
		Example: "  taplake quarantine list shop.orders --reason missing_key --json",
		Args:    cobra.ExactArgs(1),
		RunE: to.OnTap(func(ctx context.Context, c *client.Client, tap api.TapPath) error {
			request.TapPath = tap
			page, err := client.Call(ctx, c, api.ListQuarantine, request)
			if err != nil {
				return err
			}
			if page.NextCursor != nil {
				defer output.Note("There are more. Raise --limit, or query the tap's table in providers.quarantine.")
			}
			return output.List(page.Items, asJSON, []any{"LOAD", "PARTITION", "OFFSET", "REASON", "MESSAGE", "RECORD"}, refusedRow)
		}),
	}
	f := cmd.Flags()
	f.StringVar(&request.Reason, "reason", "", "only records refused for this `reason`")
	f.Int64Var(&request.Load, "load", 0, "only records of the load with this `number`")
	f.IntVar(&request.Limit, "limit", limits.DefaultPageItems, "the most records to show")
	f.BoolVar(&asJSON, "json", false, "print one JSON object a line")
	return cmd
}

func refusedRow(r api.Refused) []any {
	var record []rune
	if r.Record != nil {
		record = []rune(*r.Record)
	}
	if len(record) > shownRecordRunes {
		record = append(record[:shownRecordRunes], '…')
	}
	return []any{r.Load, r.Partition, r.Offset, r.Reason, r.Message, string(record)}
}

func quarantineReplayCommand(to *connect.Target) *cobra.Command {
	return &cobra.Command{
		Use:   "replay CONNECTION.TAP",
		Short: "Check refused records again under today's plan",
		Long: `Check refused records again under today's plan. Those that pass now leave quarantine, and compete with
other versions from the place where they first arrived. No other record is judged anew. This is a rebuild
that needs no approval, so it takes about as long as the tap's first load.`,
		Example: "  taplake quarantine replay shop.orders",
		Args:    cobra.ExactArgs(1),
		RunE: to.OnTap(func(ctx context.Context, c *client.Client, tap api.TapPath) error {
			r, err := client.Call(ctx, c, api.ReplayQuarantine, tap)
			if err != nil {
				return err
			}
			if r, err = follow.Swap(ctx, c, r); err != nil {
				return err
			}
			if r.Refused > 0 {
				defer follow.PendingChange(ctx, c, r)
				defer output.Note("`taplake quarantine list %s` shows those still refused.", tap)
			}
			return output.Line("%s: %d landed, %d still refused", tap, r.Landed, r.Refused)
		}),
	}
}
