package main

import (
	"context"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/taplake/taplake/api"
	"github.com/taplake/taplake/api/client"
	"github.com/taplake/taplake/cmd/taplake/internal/cli"
	"github.com/taplake/taplake/cmd/taplake/internal/connect"
	"github.com/taplake/taplake/cmd/taplake/internal/output"
	"github.com/taplake/taplake/sinks/sql/result"
	"github.com/taplake/taplake/sinks/sql/trino"
)

func queryCommand(to *connect.Target) *cobra.Command {
	var format, reader, trinoURL string
	cmd := &cobra.Command{
		Use:   "query SQL",
		Short: "Run SQL over providers.*, in the embedded DuckDB or in Trino",
		Example: `  taplake query 'SHOW ALL TABLES'
  taplake query 'SELECT * FROM providers.shop.orders' --format csv > orders.csv
  taplake query - --as reader@example.com < report.sql`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			out, err := result.NewPrinter(format, os.Stdout)
			if err != nil {
				return cli.Usagef("--format: %v", err)
			}
			if err := cli.CheckReader(cmd, "as", reader); err != nil {
				return err
			}
			request := api.QueryRequest{SQL: args[0], As: reader}
			if request.SQL == "-" {
				text, err := io.ReadAll(os.Stdin)
				if err != nil {
					return err
				}
				request.SQL = string(text)
			}
			if trinoURL != "" {
				return queryTrino(cmd.Context(), trinoURL, request, out)
			}
			return to.With(cmd.Context(), func(c *client.Client) error { return queryAPI(cmd.Context(), c, request, out) })
		},
	}
	cmd.Flags().StringVar(&format, "format", "table", "`format`: table, json (an object a line) or csv")
	cmd.Flags().StringVar(&reader, "as", "", "read only what this `email` could open in the source")
	cmd.Flags().StringVar(&trinoURL, "trino", "", "run it in the Trino at this `URL`, such as http://localhost:8080")
	return cmd
}

func queryAPI(ctx context.Context, c *client.Client, request api.QueryRequest, out result.Writer) error {
	body, err := client.Open(ctx, c, api.RunQuery, request)
	if err != nil {
		return err
	}
	defer body.Close()
	return result.Receive(body, result.WithNotices(out, func(text string) { output.Warn(text) }))
}

func queryTrino(ctx context.Context, address string, request api.QueryRequest, out result.Writer) error {
	server, err := trino.Connect(address, request.As)
	if err != nil {
		return cli.Usagef("--trino: %v", err)
	}
	defer server.Close()
	return server.Run(ctx, request.SQL, out)
}
