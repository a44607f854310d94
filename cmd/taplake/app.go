package main

import (
	"errors"
	"io"
	"os"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"go.uber.org/zap"

	"github.com/taplake/taplake/api"
	"github.com/taplake/taplake/api/client"
	"github.com/taplake/taplake/stages/merge"
)

// app is what every verb shares: the settings, the standard streams and the log.
type app struct {
	data, url, token, workspace string
	apiCA                       string
	kafka, database, warehouse  string
	tuning                      tuning
	settingsFile                string
	logLevel, logFormat         string

	stdin  io.Reader
	stdout io.Writer // results
	stderr io.Writer // logs, warnings and progress
	log    *zap.Logger

	api         *client.Client // once connected
	neededStage string         // a background stage that the verb needs, if it runs the stack itself
	ownsStack   bool           // it does
	inCluster   bool           // the verb is `worker` or `api`

	started  bool // the call was well formed, and its verb has begun
	cleanups []func() error
}

func newApp() *app { return &app{stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr} }

func (a *app) root() *cobra.Command {
	root := &cobra.Command{
		Use:   "taplake",
		Short: "Turn JSON records on Kafka into clean, current Iceberg tables",
		Example: `  taplake demo
  taplake apply shop.yaml
  taplake send shop.orders orders.jsonl
  taplake query 'SELECT count(*) FROM providers.shop.orders'`,
		SilenceErrors:     true,
		SilenceUsage:      true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error { return a.begin(cmd) },
	}
	settings(root.PersistentFlags(), a.declareSettings)
	for _, verb := range verbs {
		root.AddCommand(verb(a))
	}
	return root
}

func (a *app) declareSettings(f *pflag.FlagSet) {
	f.StringVar(&a.data, "data", "./taplake-data", "`folder` of the embedded stack: broker, SQLite and warehouse")
	f.StringVar(&a.url, "url", "", "`URL` of a remote API to use in place of the folder")
	f.StringVar(&a.token, "token", "", "`token` for the API; other users can see a flag, so prefer TAPLAKE_TOKEN")
	f.StringVar(&a.workspace, "workspace", "", "`name` of the workspace (default the token's own, else "+api.DefaultWorkspace+")")
	f.StringVar(&a.apiCA, "api-ca", "", "PEM `file` of the authority that signed the API's certificate")
	f.StringVar(&a.kafka, "kafka", "", "`host:port,…` of Kafka brokers, in place of the embedded broker")
	f.StringVar(&a.database, "database", "", "postgres:// `URL`, in place of SQLite")
	f.StringVar(&a.warehouse, "warehouse", "", "s3://bucket/prefix `URL` or a folder, in place of the data folder's warehouse")
	f.DurationVar(&a.tuning.commitEvery, "commit-every", merge.DefaultCommitEvery, "longest that merge holds a record; shorter is fresher, and writes more small files")
	f.StringVar(&a.settingsFile, "settings", "", "YAML `file` whose keys are the names of flags")
	f.StringVar(&a.logLevel, "log-level", "", "`level`: debug, info, warn or error (default info for servers, else error)")
	f.StringVar(&a.logFormat, "log-format", "", "`format`: text or json (default text on a terminal, else json)")
}

// begin runs between parsing and the verb. Any error up to its end is a wrong call.
func (a *app) begin(cmd *cobra.Command) (err error) {
	if err := errors.Join(cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups(), fillSettings(cmd)); err != nil {
		return err
	}
	if err := a.tuning.check(); err != nil {
		return err
	}
	if a.log, err = a.newLogger(cmd); err != nil {
		return err
	}
	a.started = true
	return nil
}

// atExit has cleanup run once the verb has returned, the latest first.
func (a *app) atExit(cleanup func() error) { a.cleanups = append(a.cleanups, cleanup) }

func (a *app) close() (err error) {
	for _, cleanup := range slices.Backward(a.cleanups) {
		err = errors.Join(err, cleanup())
	}
	return err
}
