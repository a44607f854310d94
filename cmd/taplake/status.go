package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/taplake/taplake/api"
	"github.com/taplake/taplake/api/client"
	"github.com/taplake/taplake/api/health"
	"github.com/taplake/taplake/cmd/taplake/internal/connect"
	"github.com/taplake/taplake/cmd/taplake/internal/follow"
	"github.com/taplake/taplake/cmd/taplake/internal/output"
	"github.com/taplake/taplake/pipeline/limits"
)

func statusCommand(to *connect.Target) *cobra.Command {
	var asJSON, wait, problems bool
	cmd := &cobra.Command{
		Use:   "status [CONNECTION[.TAP]]",
		Short: "Show which taps need attention, and each tap's topic, lag and counts",
		Example: `  taplake status
  taplake status --problems
  taplake status shop.orders --wait --json`,
		Args: cobra.MaximumNArgs(1),
		RunE: to.Run(func(ctx context.Context, c *client.Client, args []string) error {
			var filter api.TapFilter
			if len(args) > 0 {
				filter.Connection, filter.Tap, _ = strings.Cut(args[0], ".")
			}
			if wait {
				if err := follow.Taps(ctx, c, filter); err != nil {
					return err
				}
			}
			taps, err := client.List(ctx, c, api.Status, api.TapsRequest{TapFilter: filter})
			if err != nil {
				return err
			}
			summary := summaryOf(taps)
			if problems {
				taps = slices.DeleteFunc(taps, func(tap api.TapStatus) bool { return len(tap.Problems) == 0 })
			}
			if asJSON {
				return output.JSON(struct {
					Taps []api.TapStatus `json:"taps"`
				}{taps})
			}
			printStatus(summary, taps)
			return nil
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON object")
	cmd.Flags().BoolVar(&problems, "problems", false, "show only the taps that need attention")
	cmd.Flags().BoolVar(&wait, "wait", false, "first wait until every stage is done with what Kafka holds now; fails if a tap stops")
	return cmd
}

// summaryOf counts the taps that need attention, and names each with its causes. It is empty if there are no taps.
func summaryOf(taps []api.TapStatus) string {
	var lines []string
	for _, tap := range taps {
		var causes []string
		for _, p := range tap.Problems {
			causes = append(causes, strings.ReplaceAll(string(p.Cause), "_", " "))
		}
		if len(causes) > 0 {
			lines = append(lines, fmt.Sprintf("  %s (%s)\n", output.Printable(tap.Connection+"."+tap.Tap), strings.Join(slices.Compact(causes), ", ")))
		}
	}
	switch {
	case len(taps) == 0:
		return ""
	case len(lines) == 0:
		return "No tap needs attention.\n"
	case len(lines) == 1:
		return fmt.Sprintf("1 tap of %d needs attention:\n%s", len(taps), lines[0])
	}
	return fmt.Sprintf("%d taps of %d need attention:\n%s", len(lines), len(taps), strings.Join(lines, ""))
}

func printStatus(summary string, taps []api.TapStatus) {
	if fmt.Print(summary); summary == "" {
		output.Note("There are no taps yet. `taplake apply PLUGIN` adds some, and `taplake demo` an example.")
	}
	for _, tap := range taps {
		fmt.Printf("\n%s: %s\n", output.Printable(tap.Connection+"."+tap.Tap), tap.State)
		for _, line := range statusLines(tap) {
			if line[1] != "" {
				fmt.Printf("  %-12s %s\n", line[0], output.Printable(line[1]))
			}
		}
	}
}

func statusLines(tap api.TapStatus) [][2]string {
	topic, commit := tap.Topic, "none yet"
	if tap.Attached {
		topic += " (attached)"
	}
	if tap.NextTopic != "" {
		topic += "; moves to " + tap.NextTopic + " once this is drained"
	}
	if tap.LastCommit != nil {
		commit = tap.LastCommit.Format(time.RFC3339)
	}
	lines := append(problemLines(tap), [2]string{"stopped", tap.Stopped}, [2]string{"topic", topic})
	if tap.Access != nil {
		lines = append(lines, [2]string{"access", tap.Access.Problem})
	}
	if tap.Filtered {
		lines = append(lines, [2]string{"last commit", commit})
	} else {
		lines = append(lines, countLines(tap, commit)...)
	}
	if tap.LastErrorAt != nil {
		lines = append(lines, [2]string{"last error", tap.LastErrorAt.Format(time.RFC3339) + " " + tap.LastError})
	}
	return lines
}

// problemLines leaves out the problems that other lines spell out.
func problemLines(tap api.TapStatus) (lines [][2]string) {
	shown := []health.Cause{health.Stopped, health.StageFailing, health.AccessClosed, health.AccessGoing}
	labels := map[health.Cause]string{health.LoadHeld: "held", health.Removed: "removed"}
	for _, p := range tap.Problems {
		if !slices.Contains(shown, p.Cause) {
			lines = append(lines, [2]string{cmp.Or(labels[p.Cause], "problem"), p.Message})
		}
	}
	return lines
}

// countLines has what a reader is not shown.
func countLines(tap api.TapStatus, commit string) [][2]string {
	lines := [][2]string{
		{"lag", formatLag(tap.Lag)},
		{"last commit", commit},
		{"rows", fmt.Sprint(tap.Rows)},
		{"records", follow.Counts(tap.Counts)},
		{"quarantine", follow.Largest(tap.Quarantine)},
		{"dropped", droppedText(tap.Retention)},
		{"embeddings", embeddingsText(tap.Embeddings)},
		{"undeclared", follow.Largest(tap.Undeclared)},
	}
	if len(tap.Unfilled) > 0 {
		lines = append(lines, [2]string{"unfilled", follow.Largest(tap.Unfilled) + "; `taplake apply --backfill` reads them into stored rows"})
	}
	if len(tap.Followed) > 0 {
		lines = append(lines, [2]string{"followed", followedText(tap)})
	}
	if len(tap.NotFollowed) > 0 {
		lines = append(lines, [2]string{"unfollowed", somePaths(tap.NotFollowed) +
			"; each was removed or hidden, or may be such a field under a new name. Declare any that you want"})
	}
	if tap.MissingOrdering > 0 {
		lines = append(lines, [2]string{"ordering", fmt.Sprintf("%d lost because the ordering field %s was missing", tap.MissingOrdering, tap.OrderingField)})
	}
	if tap.InvalidOrdering > 0 {
		lines = append(lines, [2]string{"ordering", fmt.Sprintf("%d lost because the ordering value was invalid", tap.InvalidOrdering)})
	}
	for _, m := range tap.Mirrors {
		standing := []string{m.Name}
		if m.LagSeconds > 0 {
			standing = append(standing, fmt.Sprint(mirrorLag(m.LagSeconds), " behind"))
		}
		if m.LagSeconds == 0 || m.Problem != "" {
			standing = append(standing, cmp.Or(m.Problem, "current"))
		}
		lines = append(lines, [2]string{"mirror", strings.Join(standing, ": ")})
	}
	return lines
}

func somePaths(paths []string) string {
	const shown = 5
	if len(paths) > shown {
		return fmt.Sprintf("%q and %d more", paths[:shown], len(paths)-shown)
	}
	return fmt.Sprintf("%q", paths)
}

func followedText(tap api.TapStatus) string {
	text := somePaths(tap.Followed)
	if tap.FollowsNoMore {
		text += fmt.Sprintf("; that is the limit of %d columns, so new fields stay undeclared", limits.FollowedColumns)
	}
	if len(tap.TooNarrow) > 0 {
		text += "; some values of " + somePaths(tap.TooNarrow) + " are null until a rebuild is approved (`taplake rebuild list`)"
	}
	return text
}

func formatLag(lags []api.Lag) string {
	parts := make([]string, len(lags))
	for i, lag := range lags {
		parts[i] = fmt.Sprint(lag.Stage, " ", lag.Records)
	}
	return cmp.Or(strings.Join(parts, ", "), "unknown: Kafka does not answer")
}

// droppedText says what retention has dropped from a tap, if it has any.
func droppedText(r *api.TapRetention) string {
	if r == nil {
		return ""
	}
	parts := []string{fmt.Sprintf("%d messages from raw", r.Messages)}
	if r.FirstDay != "" {
		parts = append(parts, fmt.Sprintf("%d events and %d refusals from before %s", r.Events, r.Refusals, r.FirstDay))
	}
	if r.Late > 0 {
		parts = append(parts, fmt.Sprintf("%d events that came too late", r.Late))
	}
	if r.Waiting != "" {
		return strings.Join(parts, ", ") + "; no more for now, since " + r.Waiting
	}
	return strings.Join(parts, ", ")
}

func embeddingsText(e *api.TapEmbeddings) string {
	if e == nil {
		return ""
	}
	text := e.Model + ": current"
	if e.Waiting > 0 {
		text = fmt.Sprintf("%s: %d rows wait", e.Model, e.Waiting)
	}
	if e.Refused > 0 {
		text += fmt.Sprintf("; %d passages were refused, and are found by their words alone", e.Refused)
	}
	if e.FailingSince != nil {
		text += fmt.Sprintf("; since %s, %s", e.FailingSince.Format(time.RFC3339), e.Problem)
	}
	return text
}
