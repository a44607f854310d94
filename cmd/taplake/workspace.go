package main

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/taplake/taplake/api"
	"github.com/taplake/taplake/api/client"
	"github.com/taplake/taplake/cmd/taplake/internal/cli"
	"github.com/taplake/taplake/cmd/taplake/internal/connect"
	"github.com/taplake/taplake/cmd/taplake/internal/dropping"
	"github.com/taplake/taplake/cmd/taplake/internal/output"
	"github.com/taplake/taplake/pipeline/control"
)

const approvalHelp = "`mode`: manual has each rebuild wait for approval; auto starts it at once"

func workspaceCommand(to *connect.Target) *cobra.Command {
	list := connect.List(to, &cobra.Command{Use: "list", Short: "List the workspaces"}, api.ListWorkspaces, new(api.Paging),
		[]any{"NAME", "REBUILD APPROVAL", "READER IDENTITY"},
		func(w control.Workspace) []any {
			return []any{w.Name, w.RebuildApproval, api.OnOrOff(w.ReaderIdentity)}
		})
	return cli.Group("workspace", "Create, list, change and drop workspaces", workspaceCreateCommand(to), list, workspaceSetCommand(to), workspaceDropCommand(to))
}

func workspaceCreateCommand(to *connect.Target) *cobra.Command {
	var w control.Workspace
	cmd := &cobra.Command{
		Use:     "create NAME",
		Short:   "Create a workspace, with topics, tables and tokens of its own",
		Example: "  taplake workspace create sales\n  taplake apply shop.yaml --workspace sales",
		Args:    cobra.ExactArgs(1),
		RunE: to.Run(func(ctx context.Context, c *client.Client, args []string) error {
			w.Name, c.Workspace = args[0], "" // --workspace may name the one that is not there yet
			_, err := client.Call(ctx, c, api.CreateWorkspace, w)
			if err == nil {
				_, err = fmt.Println("created", w.Name)
			}
			return err
		}),
	}
	cmd.Flags().StringVar(&w.RebuildApproval, "rebuild-approval", control.ApproveManually, approvalHelp)
	return cmd
}

func workspaceSetCommand(to *connect.Target) *cobra.Command {
	var change api.WorkspaceChange
	var readerIdentity string
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "set [NAME] [--rebuild-approval manual|auto] [--reader-identity on|off]",
		Short:   "Change a workspace's settings",
		Example: "  taplake workspace set sales --rebuild-approval auto\n  taplake workspace set --reader-identity on",
		Args:    cobra.MaximumNArgs(1),
		PreRunE: func(cmd *cobra.Command, _ []string) error {
			if !cmd.Flags().Changed("reader-identity") {
				return nil
			}
			if change.ReaderIdentity = new(readerIdentity == "on"); readerIdentity != api.OnOrOff(*change.ReaderIdentity) {
				return cli.Usagef("--reader-identity is on or off, not %q", readerIdentity)
			}
			return nil
		},
		RunE: to.Run(func(ctx context.Context, c *client.Client, args []string) error {
			if change.Name = cmp.Or(append(args, c.Workspace)...); change.Name == "" {
				token, err := client.Call(ctx, c, api.DescribeToken, api.TokenText{Secret: c.Token})
				if err != nil {
					return err
				}
				change.Name = cmp.Or(token.Workspace, api.DefaultWorkspace)
			}
			w, err := client.Call(ctx, c, api.SetWorkspace, change)
			switch {
			case err != nil:
				return err
			case asJSON:
				return output.JSON(w)
			case change.RebuildApproval != "":
				err = output.Line("%s: rebuild approval is %s", w.Name, w.RebuildApproval)
			}
			if err == nil && change.ReaderIdentity != nil {
				err = output.Line("%s: reader identity is %s", w.Name, readerIdentity)
			}
			return err
		}),
	}
	cmd.Flags().StringVar(&change.RebuildApproval, "rebuild-approval", "", approvalHelp)
	cmd.Flags().StringVar(&readerIdentity, "reader-identity", "",
		"`on` shows readers the accounts whose rows they can open, and so which of those are one person's; off hides them all")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	cmd.MarkFlagsOneRequired("rebuild-approval", "reader-identity")
	return cmd
}

func workspaceDropCommand(to *connect.Target) *cobra.Command {
	return dropping.Command(to, &cobra.Command{
		Use:   "drop NAME",
		Short: "Remove a workspace, with its connections, tokens and mirrors",
		Long: `Remove a workspace, with all its connections, tables, files, own topics, tokens and mirrors. That takes a
token which spans all workspaces. The audit log keeps its entries.`,
		Example: "  taplake workspace drop sales\n  taplake workspace drop sales --yes",
	}, func(ctx context.Context, c *client.Client, name string, confirm bool) (api.Dropped, error) {
		c.Workspace = "" // --workspace may name the one that goes
		return client.Call(ctx, c, api.DropWorkspace, api.DropRequest{ByName: api.ByName{Name: name}, Confirm: confirm})
	})
}
