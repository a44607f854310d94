// Taplake turns JSON records on Kafka into current Iceberg tables. This package has a file for each
// verb, and is the only place that wires the parts together.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
)

// The exit codes.
const (
	exitOK      = 0
	exitFailure = 1
	exitUsage   = 2
)

func main() { os.Exit(run()) }

func run() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // the first signal drains, and a second one kills

	a := newApp()
	cmd, err := a.root().ExecuteContextC(ctx)
	err = errors.Join(err, a.close())
	switch {
	case err == nil:
		return exitOK
	case !a.started || errors.As(err, new(usageError)):
		fmt.Fprintf(a.stderr, "%v\nSee `%s --help`.\n", err, cmd.CommandPath())
		return exitUsage
	case ctx.Err() != nil && errors.Is(err, context.Canceled):
		fmt.Fprintln(a.stderr, "interrupted")
	default:
		fmt.Fprintln(a.stderr, err)
	}
	return exitFailure
}

// usageError is a wrong call that only the verb itself can notice.
type usageError struct{ error }

// usagef makes an error that ends the command with exitUsage.
func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// group makes a verb that only holds others.
func group(name, short string, verbs ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use: name, Short: short, Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return usagef("`%s` needs a command", cmd.CommandPath()) },
	}
	cmd.AddCommand(verbs...)
	return cmd
}
