package main

import "github.com/spf13/cobra"

// verbs lists the commands, each from a file of its own.
var verbs = []func(*app) *cobra.Command{
	(*app).planCommand,
	(*app).demoCommand,
	(*app).upCommand,
	(*app).workerCommand,
	(*app).apiCommand,
	(*app).inferCommand,
	(*app).applyCommand,
	(*app).sendCommand,
	(*app).syncCommand,
	(*app).statusCommand,
	(*app).consoleCommand,
	(*app).loadCommand,
	(*app).tapCommand,
	(*app).quarantineCommand,
	(*app).rebuildCommand,
	(*app).tokenCommand,
	(*app).workspaceCommand,
	(*app).queryCommand,
	(*app).searchCommand,
	(*app).accessCommand,
	(*app).trinoConfigCommand,
	(*app).versionCommand,
}
