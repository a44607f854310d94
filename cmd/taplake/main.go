// Taplake turns JSON records on Kafka into current Iceberg tables. This package has a file for each
// verb, and what the verbs share is under internal.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/taplake/taplake/cmd/taplake/internal/cli"
	"github.com/taplake/taplake/cmd/taplake/internal/connect"
	"github.com/taplake/taplake/cmd/taplake/internal/output"
	"github.com/taplake/taplake/cmd/taplake/internal/stack"
	"github.com/taplake/taplake/sinks/sql/duckdb"
)

// The exit codes.
const (
	exitOK      = 0
	exitFailure = 1
	exitUsage   = 2
)

func main() {
	duckdb.ServeIfAsked()
	os.Exit(run())
}

func run() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // the first signal drains, and a second one kills

	started := false
	cmd, err := rootCommand(func() { started = true }).ExecuteContextC(ctx)
	switch {
	case err == nil:
		return exitOK
	case !started || errors.As(err, new(cli.UsageError)):
		fmt.Fprintf(os.Stderr, "%v\nSee `%s --help`.\n", err, cmd.CommandPath())
		return exitUsage
	case ctx.Err() != nil && errors.Is(err, context.Canceled):
		fmt.Fprintln(os.Stderr, "interrupted")
	default:
		fmt.Fprintln(os.Stderr, err)
	}
	return exitFailure
}

// rootCommand holds every verb. It calls started between parsing and the verb: any error before that is a wrong call.
func rootCommand(started func()) *cobra.Command {
	config := &stack.Config{Version: buildVersion()}
	to := &connect.Target{Stack: config}
	var logLevel, logFormat string
	root := &cobra.Command{
		Use:   "taplake",
		Short: "Turn JSON records on Kafka into clean, current Iceberg tables",
		Example: `  taplake demo
  taplake apply shop.yaml
  taplake send shop.orders orders.jsonl
  taplake query 'SELECT count(*) FROM providers.shop.orders'`,
		SilenceErrors: true,
		SilenceUsage:  true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) (err error) {
			if err := errors.Join(cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups(), cli.FillSettings(cmd)); err != nil {
				return err
			}
			if err := config.Check(); err != nil {
				return err
			}
			_, server := cmd.Annotations[serverAnnotation]
			if config.Log, err = output.NewLogger(logLevel, logFormat, server); err == nil {
				started()
			}
			return err
		},
	}
	cli.Settings(root.PersistentFlags(), func(f *pflag.FlagSet) {
		config.Declare(f)
		to.Declare(f)
		f.StringVar(&logLevel, "log-level", "", "`level`: debug, info, warn or error (default info for servers, else error)")
		f.StringVar(&logFormat, "log-format", "", "`format`: text or json (default text on a terminal, else json)")
	})
	root.AddCommand(
		planCommand(), inferCommand(to), versionCommand(),
		upCommand(config), workerCommand(config), apiCommand(config),
		demoCommand(to), applyCommand(to), sendCommand(to), syncCommand(to), statusCommand(to), consoleCommand(to),
		loadCommand(to), tapCommand(to), connectionCommand(to), verifyCommand(to), quarantineCommand(to), rebuildCommand(to), tokenCommand(to), workspaceCommand(to),
		queryCommand(to), searchCommand(to), mcpCommand(to), accessCommand(to), identityCommand(to), trinoConfigCommand(to), mirrorCommand(to),
		auditCommand(to), eraseCommand(to), undoCommand(to),
	)
	return root
}
