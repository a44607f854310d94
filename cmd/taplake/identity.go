package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/taplake/taplake/api"
	"github.com/taplake/taplake/api/client"
	"github.com/taplake/taplake/cmd/taplake/internal/cli"
	"github.com/taplake/taplake/cmd/taplake/internal/connect"
	"github.com/taplake/taplake/cmd/taplake/internal/output"
)

func identityCommand(to *connect.Target) *cobra.Command {
	ignore := ignoreCommand(to, api.IgnoreEmails, "IGNORED", &cobra.Command{
		Use:   "ignore EMAIL…",
		Short: "Keep a shared mailbox from joining accounts",
		Long: `Treat an email as nobody's. The accounts that share it become different people, and whoever reads as that
email is none of them. It returns once the identity and access tables follow.`,
		Example: "  taplake identity ignore noreply@example.com support@example.com",
	})
	unignore := ignoreCommand(to, api.UnignoreEmails, "NO LONGER IGNORED", &cobra.Command{
		Use: "unignore EMAIL…", Short: "Let an ignored email join accounts again",
	})
	list := connect.List(to, &cobra.Command{Use: "ignored", Short: "List the ignored emails"}, api.ListIgnored, new(api.Paging),
		[]any{"EMAIL", "ACCOUNTS"}, ignoredRow)
	return cli.Group("identity", "Say which emails are nobody's", ignore, list, unignore)
}

func ignoreCommand(to *connect.Target, route api.Route[api.EmailsRequest, api.Page[api.IgnoredEmail]], heading string, cmd *cobra.Command) *cobra.Command {
	asJSON := cmd.Flags().Bool("json", false, "print one JSON object a line")
	cmd.Args = cobra.MinimumNArgs(1)
	cmd.RunE = to.Run(func(ctx context.Context, c *client.Client, args []string) error {
		changed, err := client.Call(ctx, c, route, api.EmailsRequest{Emails: args})
		if err != nil {
			return err
		}
		return output.List(changed.Items, *asJSON, []any{heading, "ACCOUNTS"}, ignoredRow)
	})
	return cmd
}

func ignoredRow(e api.IgnoredEmail) []any { return []any{e.Email, e.Accounts} }
