package main

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/taplake/taplake/api"
	"github.com/taplake/taplake/api/client"
)

// shownCounts is how many reasons or undeclared fields a tap's status spells out. --json has them all.
const shownCounts = 10

func (a *app) statusCommand() *cobra.Command {
	var asJSON, wait bool
	cmd := &cobra.Command{
		Use:   "status [CONNECTION[.TAP]]",
		Short: "Show each tap's topic, lag, counts and problems",
		Example: `  taplake status
  taplake status shop.orders --wait --json`,
		Args: cobra.MaximumNArgs(1),
		RunE: a.connected(func(cmd *cobra.Command, c *client.Client, args []string) error {
			var filter api.TapFilter
			if len(args) > 0 {
				filter.Connection, filter.Tap, _ = strings.Cut(args[0], ".")
			}
			if wait {
				if err := a.await(func(marks []api.Mark) (api.Waited, error) {
					return client.Call(cmd.Context(), c, api.AwaitTaps, api.TapsWait{TapFilter: filter, Marks: marks})
				}); err != nil {
					return err
				}
			}
			taps, err := client.List(cmd.Context(), c, api.Status, api.TapsRequest{TapFilter: filter})
			if err != nil {
				return err
			}
			if asJSON {
				return a.printJSON(struct {
					Taps []api.TapStatus `json:"taps"`
				}{taps})
			}
			a.printStatus(taps)
			return nil
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON object")
	cmd.Flags().BoolVar(&wait, "wait", false, "first wait until every stage is done with what Kafka holds now; fails if a tap stops")
	return cmd
}

func (a *app) printStatus(taps []api.TapStatus) {
	if len(taps) == 0 {
		a.note("There are no taps yet. `taplake apply PLUGIN` adds some, and `taplake demo` an example.")
	}
	for i, tap := range taps {
		if i > 0 {
			fmt.Fprintln(a.stdout)
		}
		fmt.Fprintf(a.stdout, "%s: %s\n", printable(tap.Connection+"."+tap.Tap), tap.State)
		for _, line := range statusLines(tap) {
			if line[1] != "" {
				fmt.Fprintf(a.stdout, "  %-12s %s\n", line[0], printable(line[1]))
			}
		}
	}
}

func statusLines(tap api.TapStatus) [][2]string {
	topic, commit := tap.Topic, "none yet"
	if tap.Attached {
		topic += " (attached)"
	}
	if tap.LastCommit != nil {
		commit = tap.LastCommit.Format(time.RFC3339)
	}
	lines := [][2]string{
		{"stopped", tap.Stopped},
		{"topic", topic},
		{"lag", spellLag(tap.Lag)},
		{"last commit", commit},
		{"rows", fmt.Sprint(tap.Rows)},
		{"records", spellCounts(tap.Counts)},
		{"quarantine", spellLargest(tap.Quarantine)},
		{"undeclared", spellLargest(tap.Undeclared)},
	}
	if tap.InvalidOrdering > 0 {
		lines = append(lines, [2]string{"ordering", fmt.Sprintf("%d lost because the ordering value was invalid", tap.InvalidOrdering)})
	}
	for _, load := range tap.HeldLoads {
		lines = append(lines, [2]string{"held", heldAdvice(tap.Connection+"."+tap.Tap, load)})
	}
	if tap.LastErrorAt != nil {
		lines = append(lines, [2]string{"last error", tap.LastErrorAt.Format(time.RFC3339) + " " + tap.LastError})
	}
	return lines
}

func spellLag(lags []api.Lag) string {
	parts := make([]string, len(lags))
	for i, lag := range lags {
		parts[i] = fmt.Sprint(lag.Stage, " ", lag.Records)
	}
	return cmp.Or(strings.Join(parts, ", "), "unknown: Kafka does not answer")
}

func spellLargest(counts map[string]int64) string {
	names := slices.SortedFunc(maps.Keys(counts), func(a, b string) int { return cmp.Or(cmp.Compare(counts[b], counts[a]), cmp.Compare(a, b)) })
	var parts []string
	for _, name := range names[:min(len(names), shownCounts)] {
		parts = append(parts, fmt.Sprintf("%s (%d)", name, counts[name]))
	}
	if len(names) > shownCounts {
		parts = append(parts, fmt.Sprintf("and %d more", len(names)-shownCounts))
	}
	return strings.Join(parts, ", ")
}
