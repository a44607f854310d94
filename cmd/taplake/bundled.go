package main

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/taplake/taplake/schemas"
)

func pluginHelp() string {
	return "PLUGIN is a JSON or YAML file, or one of the bundled plugins: " + strings.Join(schemas.Names(), ", ") + "."
}

// completePlugin offers the bundled plugins that begin with what was typed, and else leaves it to the shell's files.
func completePlugin(_ *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	unlike := func(name string) bool { return typed == "" || !strings.HasPrefix(name, typed) }
	return slices.DeleteFunc(schemas.Names(), unlike), cobra.ShellCompDirectiveDefault
}
