package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/taplake/taplake/api"
	"github.com/taplake/taplake/api/client"
	"github.com/taplake/taplake/cmd/taplake/internal/connect"
	"github.com/taplake/taplake/cmd/taplake/internal/output"
	"github.com/taplake/taplake/sinks/verify"
)

func verifyCommand(to *connect.Target) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "verify [CONNECTION]",
		Short: "Check that every stored file reads, and that row counts agree with the key index",
		Long: `Check that every file which a table, a search index or a key log names exists and decodes, and that each
shard's rows agree with its key index. It reads all of them, and changes nothing. Records may flow meanwhile.
It names each fault with what to do about it, and exits with 1 if there is any.`,
		Example: "  taplake verify\n  taplake verify shop --json",
		Args:    cobra.MaximumNArgs(1),
		RunE: to.Run(func(ctx context.Context, c *client.Client, args []string) error {
			output.Status("reading every file")
			report, err := client.Call(ctx, c, api.Verify, api.VerifyRequest{Connection: strings.Join(args, "")})
			if output.Status(""); err != nil {
				return err
			}
			if asJSON {
				err = output.JSON(report)
			} else {
				err = showVerified(report)
			}
			if faults := int64(len(report.Faults)) + report.Unlisted; faults > 0 {
				return fmt.Errorf("faults found: %d", faults)
			}
			return err
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON object")
	return cmd
}

// showVerified gives a remedy once, after the faults that it is for.
func showVerified(r verify.Report) error {
	var lines []string
	for i, f := range r.Faults {
		lines = append(lines, strings.TrimSuffix(f.Subject+": "+f.Problem+": "+f.File, ": "))
		if i+1 == len(r.Faults) || r.Faults[i+1].Remedy != f.Remedy {
			lines = append(lines, "  what to do: "+f.Remedy)
		}
	}
	if r.Unlisted > 0 {
		lines = append(lines, fmt.Sprintf("and %d more", r.Unlisted))
	}
	lines = append(lines, fmt.Sprintf("checked taps: %d, tables: %d, snapshots: %d, files: %d, bytes: %d", r.Taps, r.Tables, r.Snapshots, r.Files, r.Bytes))
	if len(r.Faults) == 0 {
		lines = append(lines, "all is well")
	}
	for _, line := range lines {
		if err := output.Line("%s", line); err != nil {
			return err
		}
	}
	return nil
}
