package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/taplake/taplake/api"
	"github.com/taplake/taplake/api/client"
	"github.com/taplake/taplake/stages/derive/access"
)

func (a *app) accessCommand() *cobra.Command {
	var asJSON bool
	check := &cobra.Command{
		Use:     "check EMAIL CONNECTION.TAP KEY",
		Short:   "Say whether a reader can open a row, and why",
		Example: "  taplake access check reader@example.com drive.files f1",
		Args:    cobra.ExactArgs(3),
		RunE: func(cmd *cobra.Command, args []string) error {
			tap, err := parseTap(args[1])
			if err != nil {
				return err
			}
			c, err := a.connect(cmd.Context())
			if err != nil {
				return err
			}
			decision, err := client.Call(cmd.Context(), c, api.CheckAccess, api.AccessRequest{Reader: args[0], Connection: tap.Connection, Tap: tap.Tap, Key: args[2]})
			if err != nil {
				return err
			}
			if asJSON {
				return a.printJSON(decision)
			}
			a.printDecision(decision)
			return nil
		},
	}
	check.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return group("access", "Ask who can open which row", check)
}

func (a *app) printDecision(d access.Decision) {
	if d.Allowed {
		fmt.Fprintf(a.stdout, "allowed (%s)\n", d.Level)
	} else {
		fmt.Fprintln(a.stdout, "denied")
	}
	for _, reason := range d.Because {
		fmt.Fprintln(a.stdout, " ", printable(reason))
	}
}

// checkReader keeps an empty flag, as from an unset variable, from passing for no reader at all.
func checkReader(cmd *cobra.Command, flag, email string) error {
	if cmd.Flags().Changed(flag) && strings.TrimSpace(email) == "" {
		return usagef("--%s needs a reader's email", flag)
	}
	return nil
}
