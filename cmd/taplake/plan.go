package main

import (
	"github.com/spf13/cobra"

	"github.com/taplake/taplake/pipeline/plugin"
	"github.com/taplake/taplake/stages/plan/planner"
)

func (a *app) planCommand() *cobra.Command {
	var against, config string
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "plan PLUGIN",
		Short: "Show the tables that a plugin makes",
		Long: "Show the tables that a plugin makes, or every problem for which apply would refuse it.\n" +
			"It needs no running stack, and changes nothing.\n" + pluginHelp(),
		Example: "  taplake plan github\n  taplake plan shop.yaml --against shop-v1.yaml",
		Args:    cobra.ExactArgs(1), ValidArgsFunction: completePlugin,
		RunE: func(_ *cobra.Command, args []string) (err error) {
			var options planner.Options
			if config != "" {
				if options.Config, err = plugin.ReadConfig(config); err != nil {
					return err
				}
			}
			report, err := planner.Preview(args[0], against, options)
			if err != nil {
				return err
			}
			a.warn(report.Warnings...)
			if asJSON {
				return a.printJSON(report)
			}
			return report.WriteText(a.stdout)
		},
	}
	cmd.Flags().StringVar(&against, "against", "", "an earlier `version` of the plugin: show each table's class of change, and why")
	cmd.Flags().StringVar(&config, "config", "", "the connection's config `file`, for a key that takes its fields from there")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON, with the system columns too")
	return cmd
}
