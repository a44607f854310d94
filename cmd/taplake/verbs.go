package main

import "github.com/spf13/cobra"

// verbs lists the commands, each from a file of its own.
var verbs = []func(*app) *cobra.Command{
	(*app).planCommand,
	(*app).inferCommand,
	(*app).tokenCommand,
	(*app).workspaceCommand,
	(*app).queryCommand,
	(*app).trinoConfigCommand,
	(*app).versionCommand,
}
