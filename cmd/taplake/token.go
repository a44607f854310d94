package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/taplake/taplake/api"
	"github.com/taplake/taplake/api/client"
	"github.com/taplake/taplake/cmd/taplake/internal/cli"
	"github.com/taplake/taplake/cmd/taplake/internal/connect"
	"github.com/taplake/taplake/cmd/taplake/internal/output"
)

func tokenCommand(to *connect.Target) *cobra.Command {
	return cli.Group("token", "Create, list and revoke API tokens", tokenCreateCommand(to), tokenListCommand(to), tokenRevokeCommand(to))
}

func tokenCreateCommand(to *connect.Target) *cobra.Command {
	var request api.TokenRequest
	var permissions []string
	var expires string
	cmd := &cobra.Command{
		Use:   "create --permission P...",
		Short: "Create a token for the workspace, and print it",
		Long:  "Create a token for the workspace, and print it. Only its hash is kept, so it cannot be shown again.",
		Example: `  taplake token create --permission read --permission write --name ci
  taplake token create --permission query --reader analyst@example.com --expires 30d`,
		PreRunE: func(cmd *cobra.Command, _ []string) (err error) {
			if cmd.Flags().Changed("expires") {
				request.ExpiresAt = new(time.Time)
				*request.ExpiresAt, err = cli.ParseEnd("--expires", expires, time.Now())
			}
			return cmp.Or(err, cli.CheckReader(cmd, "reader", request.Reader))
		},
		RunE: to.Run(func(ctx context.Context, c *client.Client, more []string) error {
			for _, p := range append(permissions, more...) {
				request.Permissions = append(request.Permissions, api.Permission(p))
			}
			created, err := client.Call(ctx, c, api.CreateToken, request)
			if err != nil {
				return err
			}
			if request.ExpiresAt == nil && created.ExpiresAt != nil {
				output.Warn("it expires at " + expiryOf(created.Token) + ", with the token that created it")
			}
			_, err = fmt.Println(created.Secret)
			return err
		}),
	}
	f := cmd.Flags()
	f.StringSliceVar(&permissions, "permission", nil, "`permission` to give: "+permissionNames(api.Permissions))
	f.StringVar(&request.Name, "name", "", "a `note` on what the token is for")
	f.StringVar(&request.Reader, "reader", "", "let the token read only what this `email` can open")
	f.StringVar(&expires, "expires", "", "end the token after a `time` such as 12h or 30d, or at one such as 2026-01-31 (default never)")
	f.BoolVar(&request.AllWorkspaces, "all-workspaces", false, "make the token good in every workspace")
	cobra.CheckErr(cmd.MarkFlagRequired("permission"))
	return cmd
}

func tokenListCommand(to *connect.Target) *cobra.Command {
	return connect.List(to, &cobra.Command{Use: "list", Short: "List the workspace's tokens"}, api.ListTokens, new(api.Paging),
		[]any{"ID", "NAME", "WORKSPACE", "PERMISSIONS", "READER", "CREATED", "EXPIRES"},
		func(t api.Token) []any {
			return []any{t.ID, t.Name, cmp.Or(t.Workspace, "(all)"), permissionNames(t.Permissions), t.Reader, t.CreatedAt.Format(time.RFC3339), expiryOf(t)}
		})
}

func expiryOf(t api.Token) string {
	switch {
	case t.ExpiresAt == nil:
		return "never"
	case t.Expired():
		return t.ExpiresAt.Format(time.RFC3339) + " (expired)"
	}
	return t.ExpiresAt.Format(time.RFC3339)
}

func tokenRevokeCommand(to *connect.Target) *cobra.Command {
	return &cobra.Command{
		Use:   "revoke ID",
		Short: "End a token at once",
		Args:  cobra.ExactArgs(1),
		RunE: to.Run(func(ctx context.Context, c *client.Client, args []string) error {
			revoked, err := client.Call(ctx, c, api.RevokeToken, api.ByID{ID: args[0]})
			if err == nil {
				_, err = fmt.Println("revoked", revoked.ID)
			}
			return err
		}),
	}
}

func permissionNames(permissions []api.Permission) string {
	names := make([]string, len(permissions))
	for i, p := range permissions {
		names[i] = string(p)
	}
	return strings.Join(names, ", ")
}
