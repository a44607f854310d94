package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/taplake/taplake/api"
	"github.com/taplake/taplake/api/client"
	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/stages/plan/planner"
)

func (a *app) rebuildCommand() *cobra.Command {
	return group("rebuild", "Decide on rebuilds, which rewrite a tap's tables from its raw records",
		a.rebuildListCommand(), a.rebuildApproveCommand(), a.rebuildDeclineCommand(), a.rebuildRequestCommand(), a.rebuildAbortCommand(),
	)
}

func (a *app) rebuildListCommand() *cobra.Command {
	var request api.RebuildsRequest
	var asJSON bool
	cmd := &cobra.Command{
		Use: "list", Short: "List rebuilds, newest first", Example: "  taplake rebuild list --state PENDING_APPROVAL", Args: cobra.NoArgs,
		RunE: a.connected(func(cmd *cobra.Command, c *client.Client, _ []string) error {
			all, err := client.List(cmd.Context(), c, api.ListRebuilds, request)
			if err != nil {
				return err
			}
			return printList(a, all, asJSON, []any{"ID", "TAP", "STATE", "REPLAYED", "REASONS", "NOTE"}, func(r api.Rebuild) []any {
				return []any{r.ID, r.Connection + "." + r.Tap, r.State, replayed(r), strings.Join(r.Reasons, "; "), r.Message}
			})
		}),
	}
	cmd.Flags().StringSliceVar(&request.States, "state", nil, "only rebuilds in this `state`")
	cmd.Flags().BoolVar(&request.Automatic, "automatic", false, "also those that needed no approval")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON object a line")
	return cmd
}

func replayed(r api.Rebuild) string {
	if r.Total == 0 {
		return ""
	}
	return fmt.Sprintf("%d of %d", r.Replayed, r.Total)
}

func (a *app) rebuildApproveCommand() *cobra.Command {
	var approval api.Approval
	var notBefore string
	var wait bool
	cmd := &cobra.Command{
		Use: "approve ID", Short: "Let a rebuild run", Args: cobra.ExactArgs(1),
		Example: "  taplake rebuild approve 5f1c9a7e02b3d4e6 --wait\n  taplake rebuild approve 5f1c9a7e02b3d4e6 --not-before 2030-01-05T02:00:00Z",
		PreRunE: func(*cobra.Command, []string) error {
			if notBefore == "" {
				return nil
			}
			at, err := time.Parse(time.RFC3339, notBefore)
			if approval.NotBefore = &at; err != nil {
				return usagef("--not-before is a time with its zone, such as 2030-01-05T02:00:00Z, not %q", notBefore)
			}
			return nil
		},
		RunE: a.connected(func(cmd *cobra.Command, c *client.Client, args []string) error {
			if approval.ID = args[0]; approval.ClassificationHash == "" {
				shown, err := client.Call(cmd.Context(), c, api.GetRebuild, approval.ByID)
				if err != nil {
					return err
				}
				approval.ClassificationHash = shown.ClassificationHash
			}
			r, err := client.Call(cmd.Context(), c, api.ApproveRebuild, approval)
			if err != nil {
				return err
			}
			return a.followRebuild(cmd.Context(), c, r, wait)
		}),
	}
	cmd.Flags().StringVar(&approval.ClassificationHash, "hash", "", "approve only if the rebuild still has this classification `hash`")
	cmd.Flags().StringVar(&notBefore, "not-before", "", "the `time` from which it may run, in RFC 3339")
	cmd.Flags().BoolVar(&wait, "wait", false, "return once queries read the new tables")
	return cmd
}

func (a *app) rebuildDeclineCommand() *cobra.Command {
	var reason string
	cmd := &cobra.Command{
		Use: "decline ID --reason TEXT", Short: "Keep a tap's tables as they are, and not be asked about this change again",
		Example: `  taplake rebuild decline 5f1c9a7e02b3d4e6 --reason "reports still need the old type"`, Args: cobra.ExactArgs(1),
		PreRunE: func(*cobra.Command, []string) error {
			if reason == "" {
				return usagef("say why, with --reason")
			}
			return nil
		},
		RunE: a.connected(func(cmd *cobra.Command, c *client.Client, args []string) error {
			return a.printRebuild(client.Call(cmd.Context(), c, api.DeclineRebuild, api.Declining{ByID: api.ByID{ID: args[0]}, Reason: reason}))
		}),
	}
	cmd.Flags().StringVar(&reason, "reason", "", "why, as `text` for whoever lists the rebuilds")
	return cmd
}

func (a *app) rebuildRequestCommand() *cobra.Command {
	var declined bool
	cmd := &cobra.Command{
		Use: "request CONNECTION.TAP", Short: "Queue a rebuild, which fills in columns that were added later",
		Example: "  taplake rebuild request shop.orders", Args: cobra.ExactArgs(1),
		RunE: a.onTap(func(cmd *cobra.Command, c *client.Client, tap api.TapPath) error {
			r, err := client.Call(cmd.Context(), c, api.RequestRebuild, api.RebuildRequest{TapPath: tap, Declined: declined})
			if err != nil {
				return err
			}
			return a.followRebuild(cmd.Context(), c, r, false)
		}),
	}
	cmd.Flags().BoolVar(&declined, "declined", false, "queue the plugin's change again, although it was declined")
	return cmd
}

func (a *app) rebuildAbortCommand() *cobra.Command {
	return &cobra.Command{
		Use: "abort ID", Short: "Stop a rebuild that has not swapped", Example: "  taplake rebuild abort 5f1c9a7e02b3d4e6", Args: cobra.ExactArgs(1),
		RunE: a.connected(func(cmd *cobra.Command, c *client.Client, args []string) error {
			return a.printRebuild(client.Call(cmd.Context(), c, api.AbortRebuild, api.ByID{ID: args[0]}))
		}),
	}
}

func (a *app) printRebuild(r api.Rebuild, err error) error {
	if err != nil {
		return err
	}
	if r.State == string(control.PendingApproval) {
		defer a.note("Queries read the tables as they are until you run: taplake rebuild approve %s", r.ID)
	}
	_, err = fmt.Fprintf(a.stdout, "rebuild %s of %s.%s is %s\n", r.ID, r.Connection, r.Tap, r.State)
	return err
}

// followRebuild prints a rebuild: after its swap with wait, or if it would otherwise be cut short.
func (a *app) followRebuild(ctx context.Context, c *client.Client, r api.Rebuild, wait bool) error {
	if wait || a.wouldCutShort(r) {
		return a.printRebuild(a.awaitSwap(ctx, c, r))
	}
	return a.printRebuild(r, nil)
}

// wouldCutShort reports whether a rebuild runs in a stack that ends with the verb.
func (a *app) wouldCutShort(r api.Rebuild) bool {
	return a.ownsStack && control.RebuildState(r.State).Runs() && (r.NotBefore == nil || r.NotBefore.Before(time.Now()))
}

// awaitSwap returns once queries read a rebuild's tables, and the later stages have caught up with them.
func (a *app) awaitSwap(ctx context.Context, c *client.Client, r api.Rebuild) (api.Rebuild, error) {
	err := a.await(func([]api.Mark) (waited api.Waited, err error) {
		r, err = client.Call(ctx, c, api.AwaitRebuild, api.ByID{ID: r.ID})
		what := strings.TrimSpace(fmt.Sprintf("rebuild %s: %s %s %s", r.ID, r.State, replayed(r), r.Message))
		return api.Waited{Done: !control.RebuildState(r.State).Runs(), WaitingFor: what}, err
	})
	if err != nil {
		return r, err
	}
	if !control.RebuildState(r.State).Serves() {
		return r, fmt.Errorf("rebuild %s is %s: %s; queries still read the tables as they were", r.ID, r.State, r.Message)
	}
	return r, a.awaitTap(ctx, c, api.TapPath{Connection: r.Connection, Tap: r.Tap})
}

func (a *app) awaitTap(ctx context.Context, c *client.Client, tap api.TapPath) error {
	return a.await(func(marks []api.Mark) (api.Waited, error) {
		return client.Call(ctx, c, api.AwaitTaps, api.TapsWait{TapFilter: api.TapFilter(tap), Marks: marks})
	})
}

// rebuildAdvice says what becomes of a change that needs a rebuild. It is empty for any other.
func rebuildAdvice(name string, tap api.AppliedTap) string {
	switch {
	case tap.Rebuild != nil && tap.Rebuild.State == string(control.PendingApproval):
		return "the change waits for a rebuild; start it with: taplake rebuild approve " + tap.Rebuild.ID
	case tap.Rebuild != nil:
		return fmt.Sprintf("the change takes effect with rebuild %s, which is %s", tap.Rebuild.ID, tap.Rebuild.State)
	case planner.Change{Class: planner.Class(tap.Change)}.NeedsRebuild():
		return "this change was declined, so the tables stay as they are; queue it again with: taplake rebuild request --declined " + name
	}
	return ""
}
