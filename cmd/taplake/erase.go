package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/taplake/taplake/api"
	"github.com/taplake/taplake/api/client"
	"github.com/taplake/taplake/cmd/taplake/internal/cli"
	"github.com/taplake/taplake/cmd/taplake/internal/connect"
	"github.com/taplake/taplake/cmd/taplake/internal/follow"
	"github.com/taplake/taplake/cmd/taplake/internal/keyfile"
)

// eraseFlags are those that erase and erase forget share.
type eraseFlags struct {
	file, encoding string
	yes, asJSON    bool
}

func declareEraseFlags(cmd *cobra.Command) *eraseFlags {
	o, f := new(eraseFlags), cmd.Flags()
	f.StringVar(&o.file, "keys-from", "", "`file` with a key on each line, a CSV column of keys, or JSON; - is standard input")
	f.StringVar(&o.encoding, "encoding", "", "`name` of that file's encoding, if it is not UTF-8 and has no byte-order mark")
	f.BoolVar(&o.yes, "yes", false, "do it")
	f.BoolVar(&o.asJSON, "json", false, "print JSON")
	return o
}

func eraseCommand(to *connect.Target) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "erase (CONNECTION.TAP KEY… | CONNECTION.TAP --keys-from FILE | --person EMAIL)",
		Short: "Remove every version of some keys, or of a person's rows, for good",
		Long: `Remove every version of some keys from all that taplake keeps, the raw table and earlier snapshots
included. Records that come for them later are dropped, until "taplake erase forget". It cannot be undone.

Without --yes it only counts. With it, the rows have left every query when it returns, and
"taplake erase status" says when their last byte has gone.

A key of several fields is their values with commas between, or name=value for each. Put -- before a
key that begins with a hyphen.`,
		Example: `  taplake erase shop.customers 1042 1043
  taplake erase shop.order_lines order=17,line=2 --yes
  taplake erase shop.customers --keys-from requests.csv --yes
  taplake erase --person ana@example.com`,
	}
	o := declareEraseFlags(cmd)
	person := cmd.Flags().String("person", "", "erase the accounts of the person with this `email`, and the rows that they own, in every connection")
	cmd.MarkFlagsMutuallyExclusive("person", "keys-from")
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if !cmd.Flags().Changed("person") {
			return needKeys(o, args)
		} else if len(args) > 0 {
			return errors.New("--person takes no tap and no keys")
		}
		return nil
	}
	cmd.RunE = to.Run(func(ctx context.Context, c *client.Client, args []string) error {
		if len(args) == 0 {
			reply, err := client.Call(ctx, c, api.ErasePerson, api.PersonRequest{Email: *person, Confirm: o.yes})
			if err != nil {
				return err
			}
			return follow.Erasure(ctx, c, reply, nil, o.asJSON)
		}
		reply, keys, err := callWithKeys(ctx, c, api.EraseKeys, o, args)
		if err != nil {
			return err
		}
		return follow.Erasure(ctx, c, reply, keys, o.asJSON)
	})
	cmd.AddCommand(eraseStatusCommand(to), eraseForgetCommand(to))
	return cmd
}

func needKeys(o *eraseFlags, args []string) error {
	if len(args) == 0 || len(args) == 1 && o.file == "" {
		return errors.New("give CONNECTION.TAP, and then keys or --keys-from FILE")
	}
	_, err := cli.ParseTap(args[0])
	return err
}

// callWithKeys calls a route with the keys after a tap's name and those of a file, and returns them too.
func callWithKeys[Out any](ctx context.Context, c *client.Client, route api.Route[api.KeysRequest, Out], o *eraseFlags, args []string) (reply Out, _ []string, err error) {
	request := api.KeysRequest{Keys: args[1:], Confirm: o.yes}
	if request.TapPath, err = cli.ParseTap(args[0]); err != nil {
		return reply, nil, err
	}
	where := make([]string, len(request.Keys))
	if o.file != "" {
		read, err := readKeys(ctx, c, request.TapPath, o)
		if err != nil {
			return reply, nil, err
		}
		for _, key := range read {
			request.Keys, where = append(request.Keys, key.Text), append(where, fmt.Sprintf("%s: line %d: ", o.file, key.Line))
		}
	}
	reply, err = client.Call(ctx, c, route, request)
	var bad api.BadKeyDetails
	if refusal, ok := errors.AsType[*api.Error](err); ok && client.Details(refusal, &bad) && bad.Form != "" {
		err = fmt.Errorf("%s%q is not %s", where[bad.Index], request.Keys[bad.Index], bad.Form)
	}
	return reply, request.Keys, err
}

func readKeys(ctx context.Context, c *client.Client, tap api.TapPath, o *eraseFlags) ([]keyfile.Key, error) {
	shape, err := client.Call(ctx, c, api.GetTapKey, tap)
	if err != nil {
		return nil, err
	}
	var src io.Reader = os.Stdin
	if o.file != "-" {
		file, err := os.Open(o.file)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		src = file
	}
	keys, err := keyfile.Read(src, o.encoding, keyfile.Shape(shape))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", o.file, err)
	}
	return keys, nil
}

func eraseStatusCommand(to *connect.Target) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "status [ID | CONNECTION | CONNECTION.TAP]",
		Short:   "Show when each erasure's last byte went, and what is beyond reach",
		Example: "  taplake erase status\n  taplake erase status shop.customers --json",
		Args:    cobra.MaximumNArgs(1),
	}
	asJSON := cmd.Flags().Bool("json", false, "print one JSON object a line")
	cmd.RunE = to.Run(func(ctx context.Context, c *client.Client, args []string) error {
		var request api.ErasuresRequest
		if len(args) > 0 {
			request.Connection, request.Tap, _ = strings.Cut(args[0], ".")
		}
		all, err := client.List(ctx, c, api.ListErasures, request)
		if err == nil && len(all) == 0 && request.Connection != "" && request.Tap == "" { // then it may be an ID
			all = make([]api.Erasure, 1)
			all[0], err = client.Call(ctx, c, api.GetErasure, api.ByID{ID: args[0]})
		}
		if err != nil {
			return err
		}
		return follow.PrintErasures(all, *asJSON)
	})
	return cmd
}

func eraseForgetCommand(to *connect.Target) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "forget (CONNECTION.TAP KEY… | CONNECTION.TAP --keys-from FILE | ID)",
		Short: "Let records for erased keys in again",
		Long: `Let records for some erased keys in again, or for all the keys of one erasure. Nothing that was erased
or dropped comes back. Without --yes it only counts.`,
		Example: "  taplake erase forget shop.customers 1042 --yes\n  taplake erase forget 3f9a1c0e5b7d2486 --yes",
	}
	o := declareEraseFlags(cmd)
	byID := func(args []string) bool { return len(args) == 1 && o.file == "" && !strings.Contains(args[0], ".") }
	cmd.Args = func(_ *cobra.Command, args []string) error {
		if byID(args) {
			return nil
		}
		return needKeys(o, args)
	}
	cmd.RunE = to.Run(func(ctx context.Context, c *client.Client, args []string) (err error) {
		var reply api.Forgotten
		var keys []string
		if byID(args) {
			reply, err = client.Call(ctx, c, api.ForgetErasure, api.ConfirmByID{ByID: api.ByID{ID: args[0]}, Confirm: o.yes})
		} else {
			reply, keys, err = callWithKeys(ctx, c, api.ForgetKeys, o, args)
		}
		if err != nil {
			return err
		}
		return follow.PrintForgotten(reply, keys, o.asJSON)
	})
	return cmd
}
