package main

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/taplake/taplake/api"
	"github.com/taplake/taplake/cmd/taplake/internal/cli"
	"github.com/taplake/taplake/cmd/taplake/internal/connect"
)

func auditCommand(to *connect.Target) *cobra.Command {
	var request api.AuditRequest
	cmd := &cobra.Command{
		Use:   "audit",
		Short: "List who changed what",
		Long: `List each change of a plugin, overlay, token or setting, and each approval, confirmation, undo,
erasure and drop, oldest first.`,
		Example: `  taplake audit --since 7d
  taplake audit --since 2026-01-31 --json`,
		PreRunE: func(cmd *cobra.Command, _ []string) error {
			if !cmd.Flags().Changed("since") {
				return nil
			}
			since, err := cli.ParseTime("--since", request.Since, time.Now())
			request.Since = since.Format(time.RFC3339Nano)
			return err
		},
	}
	cmd.Flags().StringVar(&request.Since, "since", "", "only from this `time` on: a date, a date and time, or an age such as 7d")
	cmd.Flags().BoolVar(&request.AllWorkspaces, "all-workspaces", false, "list the changes in every workspace, dropped ones too")
	return connect.List(to, cmd, api.ListAudit, &request,
		[]any{"TIME", "WHO", "FROM", "WORKSPACE", "ACTION", "SUBJECT", "DETAIL"},
		func(e api.AuditEntry) []any {
			from := e.From
			if e.ForwardedFor != "" {
				from += " for " + e.ForwardedFor
			}
			return []any{e.At.Format(time.RFC3339), e.Who, from, e.Workspace, e.Action, e.Subject, e.Detail}
		})
}
