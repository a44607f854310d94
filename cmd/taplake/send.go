package main

import (
	"context"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/taplake/taplake/pipeline/files"
)

type sendOptions struct {
	load                     int64
	full, tombstones, noWait bool
	files                    files.Options
}

func (a *app) sendCommand() *cobra.Command {
	var o sendOptions
	cmd := &cobra.Command{
		Use:   "send CONNECTION[.TAP] FILE...",
		Short: "Send files as one load, and print what became of its records",
		Long: `Send files, or - for standard input, as one load. It returns when every stage is done with the load.
It reads JSON Lines, JSON, CSV and Singer output, gzipped or not. Singer output needs no tap: each
stream is a load of the tap of its name. Records that are quarantined are not a failure.`,
		Example: `  taplake send shop.orders orders.jsonl
  taplake send shop.customers export.csv --full
  tap-shop | taplake send shop -`,
		Args: cobra.MinimumNArgs(2),
	}
	f := cmd.Flags()
	f.Int64Var(&o.load, "load", 0, "`number` of the load; a greater one is later (default the time in Unix milliseconds)")
	f.BoolVar(&o.full, "full", false, "the files hold every record, so a by_absence tap deletes all others")
	f.BoolVar(&o.tombstones, "delete", false, "send the records as tombstones")
	f.BoolVar(&o.noWait, "no-wait", false, "return once Kafka has the records")
	reading := fileFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		o.files = *reading
		switch err := o.files.Validate(); {
		case err != nil:
			return usageError{err}
		case f.Changed("load") && o.load <= 0:
			return usagef("--load is a positive number")
		case o.full && o.tombstones:
			return usagef("a load of tombstones cannot be full: give --full or --delete")
		}
		return a.send(cmd.Context(), args[0], args[1:], o)
	}
	return cmd
}

func (a *app) send(ctx context.Context, target string, paths []string, o sendOptions) error {
	size, err := totalSize(paths)
	if err != nil {
		return err
	}
	s, err := a.newSender(ctx, target, size, o)
	if err != nil {
		return err
	}
	for _, path := range paths {
		if err == nil {
			err = s.readPath(ctx, path)
		}
	}
	return s.finish(ctx, err)
}

// totalSize finds a missing file before anything is sent. It is 0 if a size is unknown.
func totalSize(paths []string) (total int64, err error) {
	known := true
	for _, path := range paths {
		if path == "-" {
			known = false
			continue
		}
		info, err := os.Stat(path)
		if err != nil {
			return 0, err
		}
		if info.IsDir() {
			return 0, fmt.Errorf("%s is a folder; name the files in it", path)
		}
		total, known = total+info.Size(), known && info.Mode().IsRegular()
	}
	if !known {
		return 0, nil
	}
	return total, nil
}
