package main

import (
	"cmp"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/taplake/taplake/api"
	"github.com/taplake/taplake/api/client"
	"github.com/taplake/taplake/pipeline/control"
)

const approvalHelp = "`mode`: manual has each rebuild wait for approval; auto starts it at once"

func (a *app) workspaceCommand() *cobra.Command {
	list := listCommand(a, &cobra.Command{Use: "list", Short: "List the workspaces"}, api.ListWorkspaces,
		[]any{"NAME", "REBUILD APPROVAL"}, func(w control.Workspace) []any { return []any{w.Name, w.RebuildApproval} })
	return group("workspace", "Create, list and change workspaces", a.workspaceCreateCommand(), list, a.workspaceSetCommand())
}

func (a *app) workspaceCreateCommand() *cobra.Command {
	var w control.Workspace
	cmd := &cobra.Command{
		Use:     "create NAME",
		Short:   "Create a workspace, with topics, tables and tokens of its own",
		Example: "  taplake workspace create sales\n  taplake apply shop.yaml --workspace sales",
		Args:    cobra.ExactArgs(1),
		RunE: a.connected(func(cmd *cobra.Command, c *client.Client, args []string) error {
			w.Name, c.Workspace = args[0], "" // --workspace may name the one that is not there yet
			_, err := client.Call(cmd.Context(), c, api.CreateWorkspace, w)
			if err == nil {
				_, err = fmt.Fprintln(a.stdout, "created", w.Name)
			}
			return err
		}),
	}
	cmd.Flags().StringVar(&w.RebuildApproval, "rebuild-approval", control.ApproveManually, approvalHelp)
	return cmd
}

func (a *app) workspaceSetCommand() *cobra.Command {
	var change api.WorkspaceChange
	cmd := &cobra.Command{
		Use:     "set [NAME] --rebuild-approval manual|auto",
		Short:   "Change a workspace's settings",
		Example: "  taplake workspace set sales --rebuild-approval auto",
		Args:    cobra.MaximumNArgs(1),
		RunE: a.connected(func(cmd *cobra.Command, c *client.Client, args []string) error {
			if change.Name = cmp.Or(append(args, a.workspace)...); change.Name == "" {
				token, err := client.Call(cmd.Context(), c, api.DescribeToken, api.TokenText{Secret: c.Token})
				if err != nil {
					return err
				}
				change.Name = cmp.Or(token.Workspace, api.DefaultWorkspace)
			}
			w, err := client.Call(cmd.Context(), c, api.SetWorkspace, change)
			if err == nil {
				_, err = fmt.Fprintf(a.stdout, "%s: rebuild approval is %s\n", w.Name, w.RebuildApproval)
			}
			return err
		}),
	}
	cmd.Flags().StringVar(&change.RebuildApproval, "rebuild-approval", "", approvalHelp)
	cobra.CheckErr(cmd.MarkFlagRequired("rebuild-approval"))
	return cmd
}
