package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"go.uber.org/zap"
)

func (a *app) upCommand() *cobra.Command {
	var o apiSettings
	var kafkaListen string
	cmd := a.serverCommand(&cobra.Command{
		Use:   "up",
		Short: "Run every stage and the API in one process",
		Long: `Run every stage and the API in one process, until SIGINT or SIGTERM. Once it is ready it writes
server.json in the data folder, through which other commands find it, and prints a link to the console.`,
		Example: `  taplake up
  taplake up --kafka broker:9092 --database postgres://taplake@db/taplake --warehouse s3://lake/taplake`,
		Args: cobra.NoArgs,
	}, func(ctx context.Context, _ []string) error { return a.up(ctx, o, kafkaListen) })
	settings(cmd.Flags(), o.declare)
	settings(cmd.Flags(), func(f *pflag.FlagSet) {
		f.StringVar(&kafkaListen, "kafka-listen", "127.0.0.1:9420", "`host:port` of the embedded broker, which asks nobody to sign in; port 0 picks a free one")
	})
	return cmd
}

// serverCommand completes a verb that runs until it is stopped. Being stopped is a success, however early.
func (a *app) serverCommand(cmd *cobra.Command, run func(context.Context, []string) error) *cobra.Command {
	cmd.Annotations = map[string]string{serverAnnotation: ""}
	settings(cmd.Flags(), a.tuning.declare)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := run(cmd.Context(), args); cmd.Context().Err() == nil {
			return err
		}
		return nil
	}
	return cmd
}

func (a *app) up(ctx context.Context, o apiSettings, kafkaListen string) error {
	secure, err := o.tls()
	if err != nil {
		return err
	}
	dir := folder(a.data)
	switch other, err := a.claim(ctx, dir); {
	case err != nil:
		return err
	case other != nil:
		return fmt.Errorf("a server already runs on %s, at %s; stop it, or give another --data", dir, other.API)
	}
	if o.adminToken == "" {
		if o.adminToken, err = dir.adminToken(); err != nil {
			return err
		}
	}
	s, err := a.openStack(ctx, kafkaListen)
	if err != nil {
		return err
	}
	if err := a.noteParts(dir); err != nil {
		return err
	}
	s.personal = onLoopback(o.listen)
	info := serverInfo{Kafka: s.brokers, Token: o.adminToken}
	if info.API, err = s.serveAPI(ctx, o, secure); err != nil {
		return err
	}
	if secure != nil {
		info.Certificate = secure.Certificates[0].Certificate[0]
	}
	if err := s.start(ctx, stages); err != nil {
		return err
	}
	if err := dir.writeJSON(serverFile, info); err != nil {
		return err
	}
	a.atExit(func() error { return dir.remove(serverFile) })
	a.log.Info("ready", zap.String("api", info.API), zap.String("kafka", info.Kafka), zap.String("data", a.data))
	a.announceConsole(info)
	return s.wait(ctx)
}
