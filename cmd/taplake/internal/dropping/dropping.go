// Package dropping is what `tap drop`, `connection drop` and `workspace drop` share.
package dropping

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/taplake/taplake/api"
	"github.com/taplake/taplake/api/client"
	"github.com/taplake/taplake/cmd/taplake/internal/connect"
	"github.com/taplake/taplake/cmd/taplake/internal/output"
)

// Call asks the API to drop what has a name, or only what that would take.
type Call func(ctx context.Context, c *client.Client, name string, confirm bool) (api.Dropped, error)

// Command makes cmd drop the thing that its one argument names.
func Command(to *connect.Target, cmd *cobra.Command, call Call) *cobra.Command {
	confirm := cmd.Flags().Bool("yes", false, "drop it, for good; without this, only say what would go")
	asJSON := cmd.Flags().Bool("json", false, "print one JSON object")
	cmd.Args = cobra.ExactArgs(1)
	cmd.RunE = to.Run(func(ctx context.Context, c *client.Client, args []string) error {
		dropped, err := call(ctx, c, args[0], *confirm)
		if err != nil {
			return err
		}
		if *asJSON {
			return output.JSON(dropped)
		}
		return show(args[0], dropped)
	})
	return cmd
}

func show(name string, d api.Dropped) error {
	lines := []string{"dropped " + name + ": " + d.Summary()}
	if !d.Done {
		lines[0] = "dropping " + name + " would remove " + d.Summary()
		if err := showTables(d.Tables); err != nil {
			return err
		}
	}
	for _, t := range d.KeptTopics {
		lines = append(lines, "the topic "+t.Name+" stays, as "+t.Why)
	}
	if lines = append(lines, d.Notes...); !d.Done {
		lines = append(lines, "nothing has changed; add --yes to drop it")
	}
	for _, line := range lines {
		if err := output.Line("%s", line); err != nil {
			return err
		}
	}
	return nil
}

func showTables(tables []api.DroppedTable) error {
	if len(tables) == 0 {
		return nil
	}
	return output.List(tables, false, []any{"TABLE", "ROWS", "BYTES"}, func(t api.DroppedTable) []any {
		return []any{t.Name, t.Rows, t.Bytes}
	})
}
