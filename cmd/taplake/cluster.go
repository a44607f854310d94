package main

import (
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"go.uber.org/zap"
)

func (a *app) workerCommand() *cobra.Command {
	var listen string
	var names []string
	for _, st := range stages {
		names = append(names, st.name)
	}
	cmd := a.serverCommand(&cobra.Command{
		Use:   "worker STAGE...",
		Short: "Run stages for a cluster: " + strings.Join(names, ", "),
		Long: `Run stages for a cluster, until SIGINT or SIGTERM. Start more workers to scale a stage, and give
each a --data folder of its own for its local state. The stages are ` + strings.Join(names, ", ") + ".",
		Example:   "  taplake worker check merge --settings cluster.yaml --listen :9090",
		ValidArgs: names,
		Args:      cobra.MatchAll(cobra.MinimumNArgs(1), cobra.OnlyValidArgs),
	}, func(ctx context.Context, chosen []string) error { return a.work(ctx, chosen, listen) })
	settings(cmd.Flags(), func(f *pflag.FlagSet) {
		f.StringVar(&listen, "listen", "", "`host:port` that serves /metrics, /healthz and /readyz with no token")
	})
	return cmd
}

func (a *app) work(ctx context.Context, names []string, listen string) (err error) {
	s, err := a.openCluster(ctx)
	if err != nil {
		return err
	}
	var probes string
	if listen != "" {
		if probes, err = s.serve("--listen", listen, nil, s.newServer(ctx, "").Probes(false)); err != nil {
			return err
		}
	}
	if err := s.start(ctx, slices.DeleteFunc(slices.Clone(stages), func(st stage) bool { return !slices.Contains(names, st.name) })); err != nil {
		return err
	}
	a.log.Info("ready", zap.Strings("stages", names), zap.String("probes", probes))
	return s.wait(ctx)
}

func (a *app) apiCommand() *cobra.Command {
	var o apiSettings
	cmd := a.serverCommand(&cobra.Command{
		Use:   "api",
		Short: "Run the API for a cluster",
		Long: `Run the API for a cluster, until SIGINT or SIGTERM. It keeps no state, so any number can run.
Its first token is TAPLAKE_ADMIN_TOKEN, with which ` + "`taplake token create`" + ` makes the others.`,
		Example: "  TAPLAKE_ADMIN_TOKEN=$(openssl rand -hex 24) taplake api --settings cluster.yaml --listen :8420",
		Args:    cobra.NoArgs,
	}, func(ctx context.Context, _ []string) error { return a.serveCluster(ctx, o) })
	settings(cmd.Flags(), o.declare)
	return cmd
}

func (a *app) serveCluster(ctx context.Context, o apiSettings) error {
	secure, err := o.tls()
	if err != nil {
		return err
	}
	s, err := a.openCluster(ctx)
	if err != nil {
		return err
	}
	if o.adminToken == "" {
		a.log.Warn("TAPLAKE_ADMIN_TOKEN is not set, so only tokens that were created earlier work")
	}
	url, err := s.serveAPI(ctx, o, secure)
	if err != nil {
		return err
	}
	a.log.Info("ready", zap.String("api", url))
	return s.wait(ctx)
}

// openCluster opens a stack that other processes share.
func (a *app) openCluster(ctx context.Context) (*stack, error) {
	if a.kafka == "" {
		return nil, usagef("the processes of a cluster meet in Kafka: give --kafka, or run everything in one with `taplake up`")
	}
	if a.database == "" || a.warehouse == "" {
		a.log.Warn("without --database and --warehouse, every process of the cluster must have the same --data folder")
		if err := folder(a.data).create(); err != nil {
			return nil, err
		}
	}
	a.inCluster = true
	return a.openStack(ctx, "")
}
