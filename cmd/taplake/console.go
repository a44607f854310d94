package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/taplake/taplake/api/console"
)

func (a *app) consoleCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "console",
		Short: "Print a link that signs in to the web console",
		Long: `Print a link that signs in to the web console of the server on the data folder, or of the one at --url.
The link holds the token, so keep it as secret as that.`,
		Example: `  xdg-open "$(taplake console)"`,
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			server, err := a.runningServer()
			if err == nil {
				_, err = fmt.Fprintln(a.stdout, console.Link(server.API, server.Token, a.workspace))
			}
			return err
		},
	}
}

// runningServer never starts a stack, which would end with the verb.
func (a *app) runningServer() (server serverInfo, err error) {
	if a.url != "" {
		_, err := a.connectRemote()
		return serverInfo{API: a.url, Token: a.token}, err
	}
	dir := folder(a.data)
	absent := fmt.Errorf("no server runs on %s; start one with `taplake up`", dir)
	if found, err := dir.readJSON(serverFile, &server); err != nil {
		return server, err
	} else if !found {
		return server, absent
	}
	lock, err := dir.tryLock()
	if lock != nil {
		return server, errors.Join(absent, lock.Unlock())
	}
	if a.token != "" {
		server.Token = a.token
	}
	return server, err
}

// announceConsole shows the token only on a terminal, since any other output tends to end in a log.
func (a *app) announceConsole(server serverInfo) {
	if isTerminal(a.stdout) {
		fmt.Fprintf(a.stdout, "\nConsole: %s\n\n", console.Link(server.API, server.Token, ""))
	} else {
		fmt.Fprintf(a.stdout, "Console: %s (`taplake console` prints a link that signs in)\n", console.Link(server.API, "", ""))
	}
}
