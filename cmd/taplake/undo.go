package main

import (
	"context"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/taplake/taplake/api"
	"github.com/taplake/taplake/api/client"
	"github.com/taplake/taplake/cmd/taplake/internal/cli"
	"github.com/taplake/taplake/cmd/taplake/internal/connect"
	"github.com/taplake/taplake/cmd/taplake/internal/follow"
)

func undoCommand(to *connect.Target) *cobra.Command {
	var request api.UndoRequest
	var from string
	var offsets []string
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "undo CONNECTION.TAP (--load N | --between TIME TIME | --offsets PARTITION:FROM-TO | --key KEY)",
		Short: "Make a tap's tables what they would be had some messages never come",
		Long: `Make a tap's tables what they would be had some messages never come. The versions that they beat come
back, and so do the rows that they deleted. It covers only messages that have arrived by now. They stay
in the raw table, so "taplake undo revert" can bring them back.

Without --yes it only counts. With it, the tap is rebuilt while queries and new records go on.`,
		Example: `  taplake undo shop.orders --load 1767225600000
  taplake undo shop.orders --between '2026-01-31 14:05' '2026-01-31 14:40' --yes
  taplake undo shop.orders --between 2h now
  taplake undo shop.orders --offsets 0:1200-1950 --offsets 1:1180-1931
  taplake undo shop.orders --key 1042`,
		Args: cobra.RangeArgs(1, 2),
		PreRunE: func(cmd *cobra.Command, args []string) (err error) {
			if cmd.Flags().Changed("between") {
				args, request.Between, err = parseBetween(from, args)
			} else if len(args) > 1 {
				err = cli.Usagef("undo takes one tap; give --load, --offsets or --key once for each value")
			}
			if err != nil {
				return err
			}
			if !cmd.Flags().Changed("incarnation") {
				request.Incarnation = nil
			}
			if request.Offsets, err = parseOffsets(offsets); err == nil {
				request.TapPath, err = cli.ParseTap(args[0])
			}
			return err
		},
		RunE: to.Run(func(ctx context.Context, c *client.Client, _ []string) error {
			reply, err := client.Call(ctx, c, api.UndoMessages, request)
			if err != nil {
				return err
			}
			return follow.Undo(ctx, c, reply, asJSON)
		}),
	}
	f := cmd.Flags()
	f.Int64SliceVar(&request.Loads, "load", nil, "the messages of the load with this `number`; may be repeated")
	f.StringVar(&from, "between", "", "those sent between this `time` and the one after it, in UTC unless they name a zone; or ages such as 2h, or now")
	f.StringSliceVar(&offsets, "offsets", nil, "those in a `range` PARTITION:FROM-TO, both ends included; may be repeated")
	request.Incarnation = f.Int64("incarnation", 0, "the `number` that raw has for a topic that the tap read earlier, if --offsets are of that one")
	f.StringArrayVar(&request.Keys, "key", nil, "all those of this `key`; may be repeated")
	f.BoolVar(&request.Confirm, "yes", false, "do it")
	f.BoolVar(&asJSON, "json", false, "print JSON")
	cmd.MarkFlagsOneRequired("load", "between", "offsets", "key")
	cmd.MarkFlagsMutuallyExclusive("load", "between", "offsets", "key")
	cmd.AddCommand(undoListCommand(to), undoRevertCommand(to))
	return cmd
}

// parseBetween finds the second time among the arguments, before or after the tap, and returns the others.
func parseBetween(from string, args []string) (rest []string, between []time.Time, err error) {
	if len(args) != 2 {
		return nil, nil, cli.Usagef("--between takes two times, as in --between '2026-01-31 14:05' now")
	}
	now := time.Now()
	if _, err := cli.ParseTime("--between", args[0], now); err == nil {
		args = []string{args[1], args[0]}
	}
	for _, text := range []string{from, args[1]} {
		at, err := cli.ParseTime("--between", text, now)
		if err != nil {
			return nil, nil, err
		}
		between = append(between, at)
	}
	if _, err := time.Parse(time.DateOnly, strings.TrimSpace(args[1])); err == nil { // the last day counts whole
		between[1] = between[1].Add(24*time.Hour - time.Microsecond)
	}
	if between[1].Before(between[0]) {
		err = cli.Usagef("--between takes the earlier time first")
	}
	return args[:1], between, err
}

var offsetRange = regexp.MustCompile(`^(\d{1,9}):(\d+)(?:-(\d+))?$`)

func parseOffsets(texts []string) (ranges []api.OffsetRange, _ error) {
	for _, text := range texts {
		var numbers []int64
		for _, digits := range offsetRange.FindStringSubmatch(strings.TrimSpace(text)) {
			if n, err := strconv.ParseInt(digits, 10, 64); err == nil {
				numbers = append(numbers, n)
			}
		}
		if len(numbers) != 2+strings.Count(text, "-") || numbers[len(numbers)-1] < numbers[1] {
			return nil, cli.Usagef("--offsets takes PARTITION:FROM-TO with the lower offset first, as in 0:1200-1950, not %q", text)
		}
		ranges = append(ranges, api.OffsetRange{Partition: int(numbers[0]), From: numbers[1], To: numbers[len(numbers)-1]})
	}
	return ranges, nil
}

func undoListCommand(to *connect.Target) *cobra.Command {
	var request api.UndosRequest
	cmd := &cobra.Command{
		Use: "list [CONNECTION[.TAP]]", Short: "List undos, newest first", Example: "  taplake undo list shop.orders",
		PreRun: func(_ *cobra.Command, args []string) {
			request.Connection, request.Tap, _ = strings.Cut(strings.Join(args, ""), ".")
		},
	}
	connect.List(to, cmd, api.ListUndos, &request, []any{"ID", "TAP", "STATE", "TIME", "OF", "MESSAGES", "NOTE"}, func(u api.Undo) []any {
		return []any{u.ID, u.Connection + "." + u.Tap, u.State, u.CreatedAt.Format(time.RFC3339), u.Of, u.Messages, u.Message}
	})
	cmd.Args = cobra.MaximumNArgs(1)
	return cmd
}

func undoRevertCommand(to *connect.Target) *cobra.Command {
	var request api.ConfirmByID
	var asJSON bool
	cmd := &cobra.Command{
		Use: "revert ID", Short: "Have the messages of an undo count again", Example: "  taplake undo revert 5f1c9a7e02b3d4e6 --yes", Args: cobra.ExactArgs(1),
		RunE: to.Run(func(ctx context.Context, c *client.Client, args []string) error {
			request.ID = args[0]
			reply, err := client.Call(ctx, c, api.RevertUndo, request)
			if err != nil {
				return err
			}
			return follow.Revert(ctx, c, reply, asJSON)
		}),
	}
	cmd.Flags().BoolVar(&request.Confirm, "yes", false, "do it")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}
