package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/taplake/taplake/api"
	"github.com/taplake/taplake/api/client"
	"github.com/taplake/taplake/cmd/taplake/internal/cli"
	"github.com/taplake/taplake/cmd/taplake/internal/connect"
	"github.com/taplake/taplake/cmd/taplake/internal/follow"
	"github.com/taplake/taplake/cmd/taplake/internal/output"
	"github.com/taplake/taplake/pipeline/control"
)

func syncCommand(to *connect.Target) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "sync CONNECTION[.TAP]",
		Short: "Read a source now, and print what became of its records",
		Long: `Read the source of one tap, or of each enabled tap of a connection, as a load each. It returns when
every stage is done with them. Secrets are read where the sync stage runs, and the --allow flags count
only there: on the server if there is one, and otherwise in this command.`,
		Example: "  taplake sync github\n  taplake sync github.issues --full",
		Args:    cobra.ExactArgs(1),
	}
	f := cmd.Flags()
	full := f.Bool("full", false, "read everything, whatever the watermark, so a by_absence tap deletes what the source has lost")
	noWait := f.Bool("no-wait", false, "return once the syncs are queued on a server")
	list := f.Bool("list", false, "show the latest syncs, the watermark and the unread parents, and start none")
	cancel := f.Bool("cancel", false, "end the syncs that are queued or running")
	asJSON := f.Bool("json", false, "with --list or --cancel, print one JSON object a line")
	cmd.MarkFlagsMutuallyExclusive("list", "cancel", "full")
	cli.Settings(f, to.Stack.DeclareSync)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		var filter api.TapFilter
		if filter.Connection, filter.Tap, _ = strings.Cut(args[0], "."); filter.Connection == "" {
			return cli.Usagef("name a connection, as CONNECTION or CONNECTION.TAP")
		}
		to.WithSync = !*list && !*cancel
		return to.With(cmd.Context(), func(c *client.Client) error {
			if *list || *cancel {
				return listSyncs(cmd.Context(), c, filter, *cancel, *asJSON)
			}
			return runSyncs(cmd.Context(), c, api.SyncRequest{Connection: filter.Connection, Tap: filter.Tap, Full: *full}, *noWait && !to.OwnStack)
		})
	}
	return cmd
}

func runSyncs(ctx context.Context, c *client.Client, request api.SyncRequest, noWait bool) error {
	queued, err := client.Call(ctx, c, api.RequestSyncs, request)
	if err != nil {
		return err
	}
	var failures error
	for _, s := range queued.Items {
		if noWait {
			fmt.Printf("%s: sync %d is queued\n", output.Printable(s.Path().String()), s.Number)
			continue
		}
		if s, err = follow.Sync(ctx, c, s); err != nil {
			return errors.Join(failures, err)
		}
		failures = errors.Join(failures, reportSync(ctx, c, s))
	}
	for i := 0; i < len(queued.Items) && !noWait; i++ {
		failures = errors.Join(failures, openNewRows(ctx, c, queued.Items[i], request.Tap == ""))
	}
	return failures
}

// openNewRows looks whether rows that came during a sync of their grants wait for another. It runs that if again is
// set and there is hope in it, and otherwise warns.
func openNewRows(ctx context.Context, c *client.Client, s api.Sync, again bool) error {
	s, err := client.Call(ctx, c, api.GetSync, s.Path())
	if err != nil || !s.RowsWait {
		return err
	}
	tap := output.Printable(s.Path().String())
	if !again || s.State != control.SyncDone || s.Skipped > 0 {
		output.Warn(tap + ": new rows stay closed to readers until a later sync of these grants skips and refuses nothing")
		return nil
	}
	output.Note("%s is synced once more, for the grants of the rows that came meanwhile.", tap)
	return runSyncs(ctx, c, api.SyncRequest{Connection: s.Connection, Tap: s.Tap}, false)
}

// reportSync waits for whatever a sync sent, even if it failed.
func reportSync(ctx context.Context, c *client.Client, s api.Sync) error {
	tap := s.Path().TapPath
	var failure error
	if s.State == control.SyncFailed {
		lines := strings.Split(s.Failure, "\n")
		for i := range lines {
			lines[i] = output.Printable(tap.String() + ": " + lines[i])
		}
		failure = errors.New(strings.Join(lines, "\n"))
	}
	if failure != nil && !s.Ended {
		if s.Records == 0 {
			return failure
		}
		return errors.Join(failure, follow.Taps(ctx, c, api.TapFilter{Connection: s.Connection, Tap: s.Tap}))
	}
	if s.Skipped > 0 {
		output.Warn(fmt.Sprintf("%s: skipped parents, which keep their rows: %d; `taplake sync %[1]s --list` names them", tap, s.Skipped))
	}
	if s.Warning != "" {
		output.Warn(tap.String() + ": " + s.Warning)
	}
	return errors.Join(failure, follow.Load(ctx, c, api.LoadPath{TapPath: tap, Load: s.Load}))
}

// listSyncs prints the latest syncs or, with cancel, ends and prints those that are open.
func listSyncs(ctx context.Context, c *client.Client, filter api.TapFilter, cancel, asJSON bool) error {
	listed, err := client.List(ctx, c, api.ListSyncs, api.TapsRequest{TapFilter: filter})
	var shown []api.Sync
	for _, s := range listed {
		if cancel && !s.Open() {
			continue
		}
		if cancel && err == nil {
			s, err = client.Call(ctx, c, api.CancelSync, s.Path())
		}
		shown = append(shown, s)
	}
	if err != nil {
		return err
	}
	err = output.List(shown, asJSON, []any{"TAP", "SYNC", "STATE", "REQUESTED", "SECONDS", "RECORDS", "FULL", "WATERMARK", "FAILURE"}, func(s api.Sync) []any {
		return []any{s.Path().TapPath, s.Number, s.State, s.RequestedAt.Format(time.RFC3339), s.Seconds, s.Records, s.Full, s.Watermark, s.Failure}
	})
	if !asJSON && !cancel {
		noteUnread(shown)
	}
	return err
}

func noteUnread(syncs []api.Sync) {
	for _, s := range syncs {
		for _, p := range s.Unread {
			output.Note("%s: the parent %s is %s, and unread since %s",
				output.Printable(s.Path().String()), output.Printable(p.Parent), strings.Replace(p.Reason, "failed", "failing", 1), p.Since.Format(time.RFC3339))
		}
	}
}
