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
	"github.com/taplake/taplake/pipeline/control"
)

const approvalHelp = "`mode`: manual has each rebuild wait for approval; auto starts it at once"

func workspaceCommand(to *connect.Target) *cobra.Command {
	list := connect.List(to, &cobra.Command{Use: "list", Short: "List the workspaces"}, api.ListWorkspaces, new(api.Paging),
		[]any{"NAME", "REBUILD APPROVAL"}, func(w control.Workspace) []any { return []any{w.Name, w.RebuildApproval} })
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
	cmd := &cobra.Command{
		Use:     "set [NAME] --rebuild-approval manual|auto",
		Short:   "Change a workspace's settings",
		Example: "  taplake workspace set sales --rebuild-approval auto",
		Args:    cobra.MaximumNArgs(1),
		RunE: to.Run(func(ctx context.Context, c *client.Client, args []string) error {
			if change.Name = cmp.Or(append(args, c.Workspace)...); change.Name == "" {
				token, err := client.Call(ctx, c, api.DescribeToken, api.TokenText{Secret: c.Token})
				if err != nil {
					return err
				}
				change.Name = cmp.Or(token.Workspace, api.DefaultWorkspace)
			}
			w, err := client.Call(ctx, c, api.SetWorkspace, change)
			if err == nil {
				_, err = fmt.Printf("%s: rebuild approval is %s\n", w.Name, w.RebuildApproval)
			}
			return err
		}),
	}
	cmd.Flags().StringVar(&change.RebuildApproval, "rebuild-approval", "", approvalHelp)
	cobra.CheckErr(cmd.MarkFlagRequired("rebuild-approval"))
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
