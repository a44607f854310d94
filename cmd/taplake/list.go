package main

import (
	"github.com/spf13/cobra"

	"github.com/taplake/taplake/api"
	"github.com/taplake/taplake/api/client"
)

// listCommand makes cmd print every item of a list: as a table, or with --json as one object a line.
func listCommand[T any](a *app, cmd *cobra.Command, route api.Route[api.Paging, api.Page[T]], heading []any, row func(T) []any) *cobra.Command {
	asJSON := cmd.Flags().Bool("json", false, "print one JSON object a line")
	cmd.Args = cobra.NoArgs
	cmd.RunE = a.connected(func(cmd *cobra.Command, c *client.Client, _ []string) error {
		items, err := client.List(cmd.Context(), c, route, api.Paging{})
		if err != nil {
			return err
		}
		return printList(a, items, *asJSON, heading, row)
	})
	return cmd
}

func printList[T any](a *app, items []T, asJSON bool, heading []any, row func(T) []any) error {
	if asJSON {
		for _, item := range items {
			if err := a.printJSON(item); err != nil {
				return err
			}
		}
		return nil
	}
	rows := [][]any{heading}
	for _, item := range items {
		rows = append(rows, row(item))
	}
	return a.printTable(rows)
}
