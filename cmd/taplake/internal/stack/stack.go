// Package stack is the only place that wires the parts together: Kafka, the database, the warehouse, the stages and the API.
package stack

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/taplake/taplake/api"
	"github.com/taplake/taplake/api/revoked"
	"github.com/taplake/taplake/cmd/taplake/internal/cli"
	"github.com/taplake/taplake/cmd/taplake/internal/folder"
	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/kafka/broker"
	"github.com/taplake/taplake/pipeline/kafka/bus"
	"github.com/taplake/taplake/pipeline/runtime/metrics"
	"github.com/taplake/taplake/pipeline/runtime/pacer"
	"github.com/taplake/taplake/pipeline/runtime/worker"
	"github.com/taplake/taplake/sinks/iceberg"
	"github.com/taplake/taplake/sinks/search/embedding"
	"github.com/taplake/taplake/stages/publish"
	"github.com/taplake/taplake/stages/purge"
	"github.com/taplake/taplake/stages/sync"
	"github.com/taplake/taplake/stages/sync/allow"
)

// Stack is the parts that a process has open, and the stages and listeners that run on them.
// It is started once, by one of its Start methods, and must be closed even if that fails.
type Stack struct {
	Config
	role role
	// apiKeyFile has the key of the API's certificate, where stages run beside the API.
	apiKeyFile string

	env     *worker.Env
	lake    *iceberg.Lake
	revoked *revoked.List
	// embedder is nil without --embeddings-url.
	embedder *embedding.Client

	// running ends when the stack is to drain: when it is closed, or when one of its tasks fails.
	running context.Context
	tasks   *errgroup.Group
	closers []func() error
}

// role is whom a stack serves.
type role int

const (
	shared    role = iota // an `up` that other machines can reach
	personal              // an `up` on loopback
	oneVerb               // the command that started it
	inCluster             // a `worker` or an `api`
)

// allowed is what the stack's syncs may read.
func (s *Stack) allowed() allow.Policy {
	policy := s.sync.Policy
	policy.Personal = s.role == oneVerb || s.role == personal
	return policy
}

func (s *Stack) onClose(closer func() error) { s.closers = append(s.closers, closer) }

// Close drains what runs and closes the parts, the latest first. It gives the error of a task that failed.
func (s *Stack) Close() (err error) {
	for _, closer := range slices.Backward(s.closers) {
		err = errors.Join(err, closer())
	}
	return err
}

// open opens the parts that the settings name, and the folder's own for the rest.
func (s *Stack) open(ctx context.Context, kafkaListen string) error {
	pacer.Start()
	registry, err := s.registry.connect()
	if err != nil {
		return cli.Usagef("%v", err)
	}
	if err := s.connectEmbeddings(); err != nil {
		return err
	}
	if err := s.refuseCopy(); err != nil {
		return err
	}
	db, err := retryOutage(ctx, s, disconnected, func() (*control.DB, error) {
		return control.Open(ctx, cmp.Or(s.database, s.Data.Path("control.db")))
	})
	if err != nil {
		return err
	}
	s.onClose(db.Close)
	store, err := s.openWarehouse(ctx, db, cmp.Or(s.warehouse, s.Data.Path("warehouse")))
	if err != nil {
		return err
	}
	if err := s.tryBucket(ctx, store); err != nil {
		return err
	}
	s.lake, s.revoked = &iceberg.Lake{DB: db, Objects: store}, s.openRevocations(ctx, store)
	kafka, err := s.openKafka(ctx, kafkaListen)
	if err != nil {
		return err
	}
	options := worker.Options{DB: db, Bus: kafka, Log: s.Log, Metrics: metrics.New(), Registry: registry, SessionTimeout: s.sessionTimeout}
	s.env, err = retryOutage(ctx, s, disconnected, func() (*worker.Env, error) { return worker.Start(ctx, options) })
	if err != nil {
		return err
	}
	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	s.tasks, s.running = errgroup.WithContext(running)
	s.onClose(func() error {
		defer s.env.Close()
		defer s.env.ClearCachesNow(context.WithoutCancel(ctx), s.cacheDirs()...) // a shard may have parked its index as it stopped
		stop()
		return s.tasks.Wait()
	})
	s.tasks.Go(func() error {
		drops, err := db.Drops.List(s.running)
		if err = errors.Join(err, s.revoked.AddDropped(s.running, drops...)); err != nil && s.running.Err() == nil {
			s.env.Log.Warn("an older backup may bring back the tokens of a dropped workspace", zap.Error(err))
		}
		return nil
	})
	s.tasks.Go(func() error {
		s.env.ClearCaches(s.running, s.cacheDirs()...)
		return nil
	})
	s.tasks.Go(func() error {
		published := s.stateDir(publish.Name)
		purge.Caches{Env: s.env, Search: publish.IndexDir(published), Quality: publish.QualityDir(published), Grace: s.fileGrace}.Run(s.running)
		return nil
	})
	return nil
}

func (s *Stack) openKafka(ctx context.Context, listen string) (*bus.Bus, error) {
	s.kafka.Brokers = strings.FieldsFunc(s.brokers, func(r rune) bool { return r == ',' || r == ' ' })
	config := s.kafka
	if s.brokers == "" {
		password, err := s.Data.KafkaPassword()
		if err != nil {
			return nil, err
		}
		embedded, err := broker.Start(broker.Config{Dir: s.Data.Path("broker"), Listen: listen, Password: password})
		if err != nil {
			return nil, err
		}
		s.onClose(embedded.Close)
		config = embedded.BusConfig()
		config.Prefix, s.kafka.Brokers = s.kafka.Prefix, config.Brokers
	}
	b, err := retryOutage(ctx, s, kafkaOutage(), func() (*bus.Bus, error) { return bus.Connect(ctx, config) })
	if err != nil {
		return nil, err
	}
	s.onClose(func() error { b.Close(); return nil })
	return b, nil
}

// Wait returns on a signal, or when a task has failed. That task's error comes from Close.
func (s *Stack) Wait(ctx context.Context) {
	select {
	case <-ctx.Done():
		s.Log.Info("draining")
	case <-s.running.Done():
	}
}

// claim takes the data folder until the stack is closed, or gives the server that runs on it.
func (s *Stack) claim(ctx context.Context) (*folder.Server, error) {
	lock, server, err := s.Data.Claim(ctx)
	if lock != nil {
		s.onClose(lock.Unlock)
	}
	return server, err
}

// StartAll runs every stage and the API, and tells other commands on the data folder how to reach them.
func (s *Stack) StartAll(ctx context.Context, o Listen, kafkaListen string) (*folder.Server, error) {
	secure, err := o.tls()
	if err != nil {
		return nil, err
	}
	switch other, err := s.claim(ctx); {
	case err != nil:
		return nil, err
	case other != nil:
		return nil, fmt.Errorf("a server already runs on %s, at %s; stop it, or give another --data", s.Data, other.API)
	}
	if s.apiKeyFile = o.keyFile; onLoopback(o.address) {
		s.role = personal
	}
	if err := s.open(ctx, kafkaListen); err != nil {
		return nil, err
	}
	if err := s.Data.KeepParts(s.parts()); err != nil {
		return nil, err
	}
	if o.adminToken == "" {
		if o.adminToken, err = s.Data.AdminToken(ctx, s.revoked); err != nil {
			return nil, err
		}
	}
	server := folder.Server{Kafka: strings.Join(s.kafka.Brokers, ","), Token: o.adminToken}
	if server.API, err = s.serveAPI(ctx, o, secure); err != nil {
		return nil, err
	}
	if secure != nil {
		server.Certificate = secure.Certificates[0].Certificate[0]
	}
	if err := s.runStages(ctx, func(stage) bool { return true }); err != nil {
		return nil, err
	}
	s.onClose(s.Data.Withdraw)
	return &server, s.Data.Announce(server)
}

// StartUnlessServed gives the server that runs on the data folder. If there is none it runs one for the
// calling verb alone, and reports that with own. That one reads sources only if withSync is set.
func (s *Stack) StartUnlessServed(ctx context.Context, withSync bool) (server *folder.Server, own bool, err error) {
	if server, err = s.claim(ctx); server != nil || err != nil {
		return server, false, err
	}
	s.role = oneVerb
	if err := s.adoptParts(); err != nil {
		return nil, false, err
	}
	if err := s.open(ctx, freePort); err != nil {
		return nil, false, err
	}
	if err := s.Data.KeepParts(s.parts()); err != nil {
		return nil, false, err
	}
	if err := s.runStages(ctx, func(st stage) bool { return withSync || st.name != sync.Name }); err != nil {
		return nil, false, err
	}
	server = &folder.Server{Token: api.NewSecret()}
	server.API, err = s.serveAPI(ctx, Listen{address: freePort, adminToken: server.Token}, nil)
	return server, true, err
}

// StartWorker runs the named stages for a cluster. With an address it serves the probes there.
func (s *Stack) StartWorker(ctx context.Context, names []string, address string) (err error) {
	if err := s.joinCluster(ctx); err != nil {
		return err
	}
	var probes string
	if address != "" {
		if probes, err = s.serve("--listen", address, nil, s.newServer(ctx, "").Probes(false)); err != nil {
			return err
		}
	}
	if err = s.runStages(ctx, func(st stage) bool { return slices.Contains(names, st.name) }); err == nil {
		s.Log.Info("ready", zap.Strings("stages", names), zap.String("probes", probes))
	}
	return err
}

// StartAPI runs the API for a cluster.
func (s *Stack) StartAPI(ctx context.Context, o Listen) error {
	secure, err := o.tls()
	if err != nil {
		return err
	}
	if err := s.joinCluster(ctx); err != nil {
		return err
	}
	if o.adminToken == "" {
		s.Log.Warn("TAPLAKE_ADMIN_TOKEN is not set, so only tokens that were created earlier work")
	}
	url, err := s.serveAPI(ctx, o, secure)
	if err == nil {
		s.Log.Info("ready", zap.String("api", url))
	}
	return err
}

// joinCluster opens parts that other processes share.
func (s *Stack) joinCluster(ctx context.Context) error {
	if s.brokers == "" {
		return cli.Usagef("the processes of a cluster meet in Kafka: give --kafka, or run everything in one with `taplake up`")
	}
	if s.database == "" || s.warehouse == "" {
		s.Log.Warn("without --database and --warehouse, every process of the cluster must have the same --data folder")
		if err := s.Data.Create(); err != nil {
			return err
		}
	}
	s.role = inCluster
	return s.open(ctx, "")
}
