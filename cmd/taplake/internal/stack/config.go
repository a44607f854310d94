package stack

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/spf13/pflag"
	"go.uber.org/zap"

	"github.com/taplake/taplake/cmd/taplake/internal/folder"
	"github.com/taplake/taplake/pipeline/kafka/bus"
	"github.com/taplake/taplake/pipeline/limits"
	"github.com/taplake/taplake/pipeline/runtime/worker"
	"github.com/taplake/taplake/sinks/iceberg/sweep"
	"github.com/taplake/taplake/sinks/search/embedding"
	"github.com/taplake/taplake/stages/merge"
	"github.com/taplake/taplake/stages/sync"
)

// Config says where a stack's parts are, and how its stages are tuned.
type Config struct {
	Data         folder.Folder
	SettingsFile string
	Version      string
	Log          *zap.Logger

	brokers, database, warehouse string

	commitEvery    time.Duration
	sessionTimeout time.Duration
	fileGrace      time.Duration
	indexMiB       int64
	kafka          bus.Config
	registry       registrySettings
	embeddings     embedding.Config
	sync           sync.Options
}

// Declare adds the settings that every verb takes.
func (c *Config) Declare(f *pflag.FlagSet) {
	f.StringVar((*string)(&c.Data), "data", "./taplake-data", "`folder` of the embedded stack: broker, SQLite and warehouse")
	f.StringVar(&c.brokers, "kafka", "", "`host:port,…` of Kafka brokers, in place of the embedded broker")
	f.StringVar(&c.database, "database", "", "postgres:// `URL`, in place of SQLite")
	f.StringVar(&c.warehouse, "warehouse", "", "s3://bucket/prefix `URL` or a folder, in place of the data folder's warehouse")
	f.DurationVar(&c.commitEvery, "commit-every", merge.DefaultCommitEvery, "longest that merge holds a record; shorter is fresher, and writes more small files")
	f.StringVar(&c.SettingsFile, "settings", "", "YAML `file` whose keys are the names of flags")
}

// DeclareServer adds the settings that `up`, `worker` and `api` share.
func (c *Config) DeclareServer(f *pflag.FlagSet) {
	f.DurationVar(&c.sessionTimeout, "session-timeout", worker.DefaultSessionTimeout, "how long a dead worker keeps its work; a short one also takes work from one that only pauses")
	f.DurationVar(&c.fileGrace, "file-grace", sweep.DefaultGrace, "how long an unused file is kept; it must outlast any query, and any database backup that you may restore")
	f.Int64Var(&c.indexMiB, "index-memory", limits.IndexBytes>>20, "`MiB` for merge's key indexes; above it they spill to disk, which is slower")
	c.DeclareSync(f)
	c.registry.declare(f)
	c.declareEmbeddings(f)

	k := &c.kafka
	f.StringVar(&k.Prefix, "topic-prefix", "taplake", "`text` that starts every topic and group; it cannot change once there are taps")
	f.IntVar(&k.Replication, "kafka-replication", 0, "replication `factor` of new topics (default the cluster's)")
	f.DurationVar(&k.RecordGrace, "record-grace", bus.DefaultRecordGrace, "how long a tap's own topic on --kafka keeps a committed record; it must outlast any database backup that you may restore")
	f.BoolVar(&k.TLS.Enabled, "kafka-tls", false, "use TLS to Kafka; any other --kafka-tls flag implies it")
	f.StringVar(&k.TLS.CAFile, "kafka-tls-ca", "", "PEM `file` of the authorities to trust (default the system's)")
	f.StringVar(&k.TLS.CertFile, "kafka-tls-cert", "", "PEM `file` of the client certificate, for mutual TLS")
	f.StringVar(&k.TLS.KeyFile, "kafka-tls-key", "", "PEM `file` of that certificate's key")
	f.StringVar(&k.TLS.ServerName, "kafka-tls-server-name", "", "`name` to expect in the brokers' certificates (default their hosts)")
	f.StringVar(&k.SASL.Mechanism, "kafka-sasl", "", "`mechanism`: plain, scram-sha-256, scram-sha-512, oauthbearer or aws-msk-iam")
	f.BoolVar(&k.SASL.AllowCleartext, "kafka-allow-cleartext", false, "allow plain without TLS, which shows the password to the network")
	f.StringVar(&k.SASL.Username, "kafka-user", "", "SASL user `name`, or OAuth client ID")
	f.StringVar(&k.SASL.Password, "kafka-password", "", "SASL `password`, or OAuth client secret; prefer TAPLAKE_KAFKA_PASSWORD")
	f.StringVar(&k.SASL.TokenFile, "kafka-token-file", "", "`file` with the token for oauthbearer, read for each connection")
	f.StringVar(&k.SASL.TokenURL, "kafka-token-url", "", "`URL` that issues tokens for oauthbearer")
	f.StringVar(&k.SASL.Scope, "kafka-scope", "", "`scope` to ask that URL for")
	f.StringVar(&k.SASL.Extensions, "kafka-sasl-extensions", "", "`name=value` pairs, with commas between, that oauthbearer sends with its token")
	f.StringVar(&k.SASL.Region, "kafka-region", "", "AWS `region` for aws-msk-iam (default that of the AWS configuration)")
}

// DeclareSync adds the settings of the sync stage.
func (c *Config) DeclareSync(f *pflag.FlagSet) {
	p := &c.sync.Policy
	f.IntVar(&c.sync.Slots, "sync-slots", sync.DefaultSlots, "`number` of syncs that a worker runs at once; each holds a page for every parent that it is reading")
	f.StringSliceVar(&p.Env, "allow-env", nil, "[workspace=]`pattern` of variables that a config may name as secrets; a plugin can send them anywhere")
	f.StringSliceVar(&p.Paths, "allow-path", nil, "[workspace=]`folder` or s3:// prefix that plugins may read files and secrets from")
	f.StringSliceVar(&p.Commands, "allow-command", nil, "[workspace=]`command` line of a Singer tap that plugins may run; a final * allows any further arguments")
}

// Check refuses settings with which no stack can run.
func (c *Config) Check() error {
	if min(c.commitEvery, c.sessionTimeout, c.fileGrace, c.kafka.RecordGrace) <= 0 || c.indexMiB <= 0 || c.sync.Slots <= 0 {
		return errors.New("--commit-every, --session-timeout, --file-grace, --record-grace, --index-memory and --sync-slots must be positive")
	}
	return nil
}

// parts is what the data folder remembers of the settings.
func (c *Config) parts() folder.Parts {
	p := folder.Parts{Warehouse: c.warehouse, TopicPrefix: c.kafka.Prefix}
	if c.brokers != "" {
		p.Cluster = append(p.Cluster, "--kafka")
	}
	if c.database != "" {
		p.Cluster = append(p.Cluster, "--database")
	}
	return p
}

// adoptParts makes the settings those of the folder's last stack, if that was an embedded one.
func (c *Config) adoptParts() error {
	last, err := c.Data.LastParts()
	if err != nil {
		return err
	}
	if flags := append(c.parts().Cluster, last.Cluster...); len(flags) > 0 {
		return fmt.Errorf("no server runs on %s, and with %s its stack is not one that a single command may run; start `taplake up`, or give --url and --token", c.Data, flags[0])
	}
	c.warehouse, c.kafka.Prefix = cmp.Or(c.warehouse, last.Warehouse), cmp.Or(last.TopicPrefix, c.kafka.Prefix)
	return nil
}

// stateDir is where a stage keeps what only makes it faster.
func (c *Config) stateDir(stage string) string { return filepath.Join(string(c.Data), "state", stage) }
