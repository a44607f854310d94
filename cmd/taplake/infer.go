package main

import (
	"encoding/json"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/taplake/taplake/pipeline/files"
	"github.com/taplake/taplake/stages/plan/infer"
)

func (a *app) inferCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "infer FILE...",
		Short: "Print a plugin for sample records, with key and ordering suggested",
		Long: `Print a plugin for sample records, in any form that send reads. Each file name becomes a tap, and so
does each stream of Singer output. The choices to review go to standard error. It needs no stack.`,
		Example: `  taplake infer orders.csv customers.jsonl --slug shop > shop.json
  tap-shop --config shop.json | taplake infer - --slug shop`,
		Args: cobra.MinimumNArgs(1),
	}
	reading := fileFlags(cmd)
	reading.Warn = func(message string) { a.warn(message) }
	o := infer.Options{Note: func(message string) { fmt.Fprintln(a.stderr, printable(message)) }}
	f := cmd.Flags()
	f.StringVar(&o.Slug, "slug", "", "`name` of the plugin (default from the first file)")
	f.StringVar(&o.Tap, "tap", "", "`name` of one tap for all the files")
	f.StringSliceVar(&o.Key, "key", nil, "top-level `fields` that identify a record; records that share them become one row")
	f.StringVar(&o.Ordering, "ordering", "", "top-level `field` whose greater value marks the newer version")
	cmd.RunE = func(_ *cobra.Command, names []string) error {
		if err := reading.Validate(); err != nil {
			return usageError{err}
		}
		draft := infer.New(o)
		for _, name := range names {
			if err := a.addSample(draft, name, *reading); err != nil {
				return err
			}
		}
		p, err := draft.Plugin()
		if err != nil {
			return err
		}
		encoder := json.NewEncoder(a.stdout)
		encoder.SetEscapeHTML(false)
		encoder.SetIndent("", "  ")
		return encoder.Encode(p)
	}
	return cmd
}

func (a *app) addSample(draft *infer.Draft, name string, o files.Options) error {
	file, err := a.openInput(name)
	if err != nil {
		return err
	}
	defer file.Close()
	r, err := files.Open(name, file, o)
	if err != nil {
		return err
	}
	return draft.Add(name, r)
}
