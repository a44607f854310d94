package main

import (
	"errors"
	"time"

	"github.com/spf13/pflag"

	"github.com/taplake/taplake/pipeline/bus"
	"github.com/taplake/taplake/pipeline/limits"
	"github.com/taplake/taplake/pipeline/worker"
	"github.com/taplake/taplake/sinks/iceberg/sweep"
	"github.com/taplake/taplake/stages/sync"
)

// tuning is the settings of a stack beyond where its parts are.
type tuning struct {
	commitEvery    time.Duration
	sessionTimeout time.Duration
	fileGrace      time.Duration
	indexMiB       int64
	kafka          bus.Config
	sync           sync.Options
}

// declare adds the settings that `up`, `worker` and `api` share.
func (t *tuning) declare(f *pflag.FlagSet) {
	f.DurationVar(&t.sessionTimeout, "session-timeout", worker.DefaultSessionTimeout, "how long a dead worker keeps its work; a short one also takes work from one that only pauses")
	f.DurationVar(&t.fileGrace, "file-grace", sweep.DefaultGrace, "how long an unused file is kept; it must outlast any query, and any database backup that you may restore")
	f.Int64Var(&t.indexMiB, "index-memory", limits.IndexBytes>>20, "`MiB` for merge's key indexes; above it they spill to disk, which is slower")
	t.declareSyncSettings(f)

	k := &t.kafka
	f.StringVar(&k.Prefix, "topic-prefix", "taplake", "`text` that starts every topic and group; it cannot change once there are taps")
	f.IntVar(&k.Replication, "kafka-replication", 0, "replication `factor` of new topics (default the cluster's)")
	f.BoolVar(&k.TLS.Enabled, "kafka-tls", false, "use TLS to Kafka; any other --kafka-tls flag implies it")
	f.StringVar(&k.TLS.CAFile, "kafka-tls-ca", "", "PEM `file` of the authorities to trust (default the system's)")
	f.StringVar(&k.TLS.CertFile, "kafka-tls-cert", "", "PEM `file` of the client certificate, for mutual TLS")
	f.StringVar(&k.TLS.KeyFile, "kafka-tls-key", "", "PEM `file` of that certificate's key")
	f.StringVar(&k.TLS.ServerName, "kafka-tls-server-name", "", "`name` to expect in the brokers' certificates (default their hosts)")
	f.StringVar(&k.SASL.Mechanism, "kafka-sasl", "", "`mechanism`: plain, scram-sha-256, scram-sha-512, oauthbearer or aws-msk-iam")
	f.StringVar(&k.SASL.Username, "kafka-user", "", "SASL user `name`, or OAuth client ID")
	f.StringVar(&k.SASL.Password, "kafka-password", "", "SASL `password`, or OAuth client secret; prefer TAPLAKE_KAFKA_PASSWORD")
	f.StringVar(&k.SASL.TokenFile, "kafka-token-file", "", "`file` with the token for oauthbearer, read for each connection")
	f.StringVar(&k.SASL.TokenURL, "kafka-token-url", "", "`URL` that issues tokens for oauthbearer")
	f.StringVar(&k.SASL.Scope, "kafka-scope", "", "`scope` to ask that URL for")
	f.StringVar(&k.SASL.Region, "kafka-region", "", "AWS `region` for aws-msk-iam (default that of the AWS configuration)")
}

func (t *tuning) check() error {
	if min(t.commitEvery, t.sessionTimeout, t.fileGrace) <= 0 || t.indexMiB <= 0 || t.sync.Slots <= 0 {
		return errors.New("--commit-every, --session-timeout, --file-grace, --index-memory and --sync-slots must be positive")
	}
	return nil
}
