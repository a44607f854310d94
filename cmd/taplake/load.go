package main

import (
	"context"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/taplake/taplake/api"
	"github.com/taplake/taplake/api/client"
	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/tableplan"
)

func (a *app) loadCommand() *cobra.Command {
	var number int64
	confirm := &cobra.Command{
		Use:   "confirm CONNECTION.TAP LOAD",
		Short: "Let a held full load delete",
		Long: `Let a held full load delete the rows that it did not have. A full load is held when it has no
records, or a record whose key could not be read, since either may mean that the source failed.`,
		Example: "  taplake load confirm shop.customers 1767225600000",
		Args: cobra.MatchAll(cobra.ExactArgs(2), func(_ *cobra.Command, args []string) (err error) {
			if number, err = strconv.ParseInt(args[1], 10, 64); err != nil || number <= 0 {
				return fmt.Errorf("a load is a positive number, not %q", args[1])
			}
			return nil
		}),
		RunE: a.onTap(func(cmd *cobra.Command, c *client.Client, tap api.TapPath) error {
			load := api.LoadPath{TapPath: tap, Load: number}
			if _, err := client.Call(cmd.Context(), c, api.ConfirmLoad, load); err != nil {
				return err
			}
			return a.awaitLoad(cmd.Context(), c, load)
		}),
	}
	return group("load", "Release held loads", confirm)
}

// awaitLoad returns when every stage is done with a load that has ended, and prints its counts.
func (a *app) awaitLoad(ctx context.Context, c *client.Client, path api.LoadPath) error {
	var reply api.LoadWaited
	err := a.await(func(marks []api.Mark) (_ api.Waited, err error) {
		reply, err = client.Call(ctx, c, api.AwaitLoad, api.LoadWait{LoadPath: path, Marks: marks})
		return reply.Waited, err
	})
	if err != nil {
		return err
	}
	load, tap := reply.Load, printable(path.String())
	fmt.Fprintf(a.stdout, "%s: load %d: %s\n", tap, load.Load, spellCounts(load.Counts))
	if len(reply.Nulled) > 0 {
		a.note("Rows with a value that failed the check and is null: %s. Their column %s says why.", spellLargest(reply.Nulled), tableplan.ValidationColumn)
	}
	if load.Quarantined > 0 {
		a.note("`taplake quarantine list %s` shows what was refused, and why.", tap)
	}
	switch load.State {
	case control.LoadHeld:
		a.warn(heldAdvice(tap, load))
	case control.LoadShort:
		a.warn("the load ended with fewer records than were sent, so it deletes nothing")
	}
	return nil
}

func spellCounts(c control.Counts) string {
	return fmt.Sprintf("%d new, %d changed, %d unchanged, %d stale, %d deleted, %d quarantined",
		c.New, c.Changed, c.Unchanged, c.Stale, c.Deleted, c.Quarantined)
}

func heldAdvice(tap string, load api.Load) string {
	why := "it has no records"
	if load.Keyless > 0 {
		why = fmt.Sprintf("%d of its records had no readable key", load.Keyless)
	}
	return fmt.Sprintf("the full load %d is held, because %s; to let it delete, run `taplake load confirm %s %d`", load.Load, why, tap, load.Load)
}
