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
	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/worker"
	"github.com/taplake/taplake/stages/sync"
)

func (a *app) syncCommand() *cobra.Command {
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
	list := f.Bool("list", false, "show the latest syncs and the watermark, and start none")
	cancel := f.Bool("cancel", false, "end the syncs that are queued or running")
	asJSON := f.Bool("json", false, "with --list or --cancel, print one JSON object a line")
	cmd.MarkFlagsMutuallyExclusive("list", "cancel", "full")
	settings(f, a.tuning.declareSyncSettings)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		var filter api.TapFilter
		if filter.Connection, filter.Tap, _ = strings.Cut(args[0], "."); filter.Connection == "" {
			return usagef("name a connection, as CONNECTION or CONNECTION.TAP")
		}
		if *list || *cancel {
			return a.listSyncs(cmd.Context(), filter, *cancel, *asJSON)
		}
		return a.sync(cmd.Context(), api.SyncRequest{Connection: filter.Connection, Tap: filter.Tap, Full: *full}, *noWait)
	}
	return cmd
}

func (a *app) sync(ctx context.Context, request api.SyncRequest, noWait bool) error {
	a.neededStage = sync.Name
	c, err := a.connect(ctx)
	if err != nil {
		return err
	}
	queued, err := client.Call(ctx, c, api.RequestSyncs, request)
	if err != nil {
		return err
	}
	var failures error
	for _, s := range queued.Items {
		if noWait && !a.ownsStack {
			fmt.Fprintf(a.stdout, "%s: sync %d is queued\n", printable(s.Path().String()), s.Number)
			continue
		}
		if s, err = a.followSync(ctx, c, s); err != nil {
			return errors.Join(failures, err)
		}
		failures = errors.Join(failures, a.reportSync(ctx, c, s))
	}
	return failures
}

func isOpen(s api.Sync) bool { return control.Sync{State: s.State}.Open() }

// followSync shows a sync's progress until it ends.
func (a *app) followSync(ctx context.Context, c *client.Client, s api.Sync) (_ api.Sync, err error) {
	const firstPause, longestPause = 10 * time.Millisecond, 500 * time.Millisecond
	line, reminded := newProgress(a.stderr, 0), time.Now()
	defer line.clear()
	for pause := firstPause; ; pause = min(pause*5/4, longestPause) {
		if s, err = client.Call(ctx, c, api.GetSync, s.Path()); err != nil || !isOpen(s) {
			return s, err
		}
		line.show(spellProgress(s))
		if !isTerminal(a.stderr) && time.Since(reminded) >= remindEvery {
			a.note("%s", strings.TrimSuffix(spellProgress(s)+"; last warning: "+s.Warning, "; last warning: "))
			reminded = time.Now()
		}
		worker.Sleep(ctx, pause)
	}
}

func spellProgress(s api.Sync) string {
	tap := s.Path().String()
	if s.State == control.SyncQueued {
		return tap + ": waiting for a sync worker with a free slot, or for the sync before"
	}
	text := fmt.Sprintf("%s: %d records in %d requests, %.0fs", tap, s.Records, s.Requests, s.Seconds)
	if s.Parents > 0 {
		text += fmt.Sprintf(", %d parents", s.Parents)
	}
	return text
}

func (a *app) reportSync(ctx context.Context, c *client.Client, s api.Sync) error {
	tap := s.Path().TapPath
	if s.State == control.SyncFailed {
		lines := strings.Split(s.Failure, "\n")
		for i := range lines {
			lines[i] = printable(tap.String() + ": " + lines[i])
		}
		return errors.New(strings.Join(lines, "\n"))
	}
	if s.Skipped > 0 {
		a.warn(fmt.Sprintf("%s: %d parents were skipped, so the load deletes nothing by absence", tap, s.Skipped))
	}
	if s.Warning != "" {
		a.warn(tap.String() + ": " + s.Warning)
	}
	return a.awaitLoad(ctx, c, api.LoadPath{TapPath: tap, Load: s.Load})
}

// listSyncs prints the latest syncs or, with cancel, ends and prints those that are open.
func (a *app) listSyncs(ctx context.Context, filter api.TapFilter, cancel, asJSON bool) error {
	c, err := a.connect(ctx)
	if err != nil {
		return err
	}
	listed, err := client.List(ctx, c, api.ListSyncs, api.TapsRequest{TapFilter: filter})
	var shown []api.Sync
	for _, s := range listed {
		if cancel && !isOpen(s) {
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
	return printList(a, shown, asJSON, []any{"TAP", "SYNC", "STATE", "REQUESTED", "SECONDS", "RECORDS", "FULL", "WATERMARK", "FAILURE"}, func(s api.Sync) []any {
		return []any{s.Path().TapPath, s.Number, s.State, s.RequestedAt.Format(time.RFC3339), s.Seconds, s.Records, s.Full, s.Watermark, s.Failure}
	})
}
