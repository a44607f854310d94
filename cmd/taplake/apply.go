package main

import (
	"context"
	"encoding/json"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/taplake/taplake/api"
	"github.com/taplake/taplake/api/client"
	"github.com/taplake/taplake/pipeline/plugin"
	"github.com/taplake/taplake/stages/plan/planner"
)

func (a *app) applyCommand() *cobra.Command {
	var connection, configFile string
	cmd := &cobra.Command{
		Use:   "apply PLUGIN",
		Short: "Register or update a plugin and its connection",
		Long: `Register or update a plugin and its connection, and print each tap's topic.
It returns once the tables exist and records are checked by the new plan.
` + pluginHelp(),
		Example: `  taplake apply shop.yaml
  taplake apply shop.yaml --connection shop_eu --config eu.yaml
  taplake apply github --config github.yaml`,
		Args: cobra.ExactArgs(1), ValidArgsFunction: completePlugin,
		RunE: func(cmd *cobra.Command, args []string) error {
			request, err := applyRequest(args[0], configFile)
			if err != nil {
				return err
			}
			request.Connection = connection
			return a.apply(cmd.Context(), args[0], request)
		},
	}
	cmd.Flags().StringVar(&connection, "connection", "", "`name` of the connection and of its SQL schema (default the plugin's slug)")
	cmd.Flags().StringVar(&configFile, "config", "", "JSON or YAML `file` with the connection's ingestionConfig; without it, the stored one stays")
	return cmd
}

func applyRequest(pluginFile, configFile string) (request api.ApplyRequest, err error) {
	p, err := planner.Load(pluginFile)
	if err != nil {
		return request, err
	}
	if request.Plugin, err = json.Marshal(p); err != nil || configFile == "" {
		return request, err
	}
	request.Config, err = plugin.ReadConfig(configFile)
	return request, err
}

func (a *app) apply(ctx context.Context, file string, request api.ApplyRequest) error {
	c, err := a.connect(ctx)
	if err != nil {
		return err
	}
	applied, err := client.Call(ctx, c, api.Apply, request)
	if err != nil {
		return namingFile(err, file)
	}
	a.warn(applied.Warnings.In(file).Lines()...)
	rows := [][]any{{"TAP", "CHANGE", "TOPIC", "TABLES"}}
	for _, tap := range applied.Taps {
		name := applied.Connection + "." + tap.Tap
		rows = append(rows, []any{name, tap.Change, tap.Topic, strings.Join(tap.Tables, " ")})
		for _, reason := range tap.Reasons {
			a.note("%s: %s", name, reason)
		}
		if tap.Rebuild != nil && a.wouldCutShort(*tap.Rebuild) {
			if *tap.Rebuild, err = a.awaitSwap(ctx, c, *tap.Rebuild); err != nil {
				return err
			}
		}
		if advice := rebuildAdvice(name, tap); advice != "" {
			a.note("%s: %s", name, advice)
		}
	}
	return a.printTable(rows)
}

// namingFile words the API's refusal of a plugin as `plan` would.
func namingFile(err error, file string) error {
	var details api.ProblemDetails
	if refusal, ok := errors.AsType[*api.Error](err); ok && client.Details(refusal, &details) && len(details.Problems) > 0 {
		return details.Problems.In(file)
	}
	return err
}
