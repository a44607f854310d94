package main

import (
	"context"
	"encoding/json"
	"os"

	"github.com/spf13/cobra"

	"github.com/taplake/taplake/api/assistant"
	"github.com/taplake/taplake/api/client"
	"github.com/taplake/taplake/cmd/taplake/internal/cli"
	"github.com/taplake/taplake/cmd/taplake/internal/connect"
	"github.com/taplake/taplake/cmd/taplake/internal/output"
)

func mcpCommand(to *connect.Target) *cobra.Command {
	return &cobra.Command{
		Use:   "mcp",
		Short: "Give an assistant tools that search and query, on standard input and output",
		Long: `Speak the Model Context Protocol on standard input and output, until the input ends. The tools only read, and
have the rights of the token. The API serves the same ones at /mcp.`,
		Example: `  TAPLAKE_TOKEN=$(taplake token create --permission query --reader analyst@example.com) taplake mcp`,
		Args:    cobra.NoArgs,
		PreRunE: func(cmd *cobra.Command, _ []string) error {
			token := cmd.Flag("token")
			switch _, exported := os.LookupEnv("TAPLAKE_TOKEN"); {
			case token.Value.String() != "":
			case token.Changed || exported: // as from a command that failed, which must not leave the assistant with every right
				return cli.Usagef("the token is empty; `taplake token create --permission query --reader EMAIL` makes one")
			case !cmd.Flag("url").Changed:
				output.Warn("without TAPLAKE_TOKEN the assistant reads every row, as the folder's admin")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, _ []string) error {
			server := assistant.NewServer(to.Stack.Version, func(ctx context.Context, tool string, arguments json.RawMessage) (string, error) {
				ctx, cancel := context.WithCancel(ctx)
				defer cancel()
				defer context.AfterFunc(cmd.Context(), cancel)()
				return relayTool(ctx, *to, tool, arguments)
			})
			if err := server.Run(cmd.Context(), assistant.Lines(os.Stdin, os.Stdout)); cmd.Context().Err() == nil {
				return err
			}
			return nil // a client ends its servers with a signal
		},
	}
}

// relayTool finds the API anew for each call. A session lasts for hours, so it must outlive a restart of the server, and
// must not keep other commands from a data folder on which none runs.
func relayTool(ctx context.Context, to connect.Target, tool string, arguments json.RawMessage) (text string, err error) {
	err = to.With(ctx, func(c *client.Client) (err error) {
		defer c.HTTP.CloseIdleConnections()
		text, err = client.CallTool(ctx, c, tool, arguments)
		return err
	})
	return text, err
}
