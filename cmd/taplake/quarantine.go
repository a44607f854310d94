package main

import (
	"github.com/spf13/cobra"

	"github.com/taplake/taplake/api"
	"github.com/taplake/taplake/api/client"
	"github.com/taplake/taplake/pipeline/limits"
)

// shownRecordRunes is how much of a record fits in a table for a terminal.
const shownRecordRunes = 100

func (a *app) quarantineCommand() *cobra.Command {
	return group("quarantine", "Look at the records that check refused",
		a.quarantineListCommand(),
		a.quarantineReplayCommand(),
	)
}

func (a *app) quarantineListCommand() *cobra.Command {
	var request api.QuarantineRequest
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "list CONNECTION.TAP",
		Short:   "Show refused records, the latest load first",
		Example: "  taplake quarantine list shop.orders --reason missing_key --json",
		Args:    cobra.ExactArgs(1),
		RunE: a.onTap(func(cmd *cobra.Command, c *client.Client, tap api.TapPath) error {
			request.TapPath = tap
			page, err := client.Call(cmd.Context(), c, api.ListQuarantine, request)
			if err != nil {
				return err
			}
			if page.NextCursor != nil {
				defer a.note("There are more. Raise --limit, or query the tap's table in providers.quarantine.")
			}
			return printList(a, page.Items, asJSON, []any{"LOAD", "PARTITION", "OFFSET", "REASON", "MESSAGE", "RECORD"}, refusedRow)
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
