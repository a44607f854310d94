package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/taplake/taplake/api"
	"github.com/taplake/taplake/pipeline/broker"
	"github.com/taplake/taplake/pipeline/bus"
	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/metrics"
	"github.com/taplake/taplake/pipeline/pacer"
	"github.com/taplake/taplake/pipeline/worker"
	"github.com/taplake/taplake/sinks/iceberg"
	"github.com/taplake/taplake/sinks/objects"
	"github.com/taplake/taplake/sinks/sql/duckdb"
	"github.com/taplake/taplake/stages/derive/access"
	"github.com/taplake/taplake/stages/publish"
	"github.com/taplake/taplake/stages/publish/finder"
)

// stack is the parts that a process has open, and the stages and listeners that run on them.
type stack struct {
	*app
	env     *worker.Env
	lake    *iceberg.Lake
	brokers string // host:port,…
	// personal is set on an `up` that only this machine can reach.
	personal bool

	// running ends when the stack is to drain: at exit, or when a part of it fails.
	running context.Context
	parts   *errgroup.Group
}

// openStack opens the parts that the settings name, and the folder's own for the rest. When the verb
// returns, all that runs on them drains, and they close.
func (a *app) openStack(ctx context.Context, kafkaListen string) (*stack, error) {
	pacer.Start()
	s, dir := &stack{app: a}, folder(a.data)
	db, err := outlast(ctx, s, cutOff, func() (*control.DB, error) {
		return control.Open(ctx, cmp.Or(a.database, dir.path("control.db")))
	})
	if err != nil {
		return nil, err
	}
	a.atExit(db.Close)
	store, err := objects.Open(ctx, cmp.Or(a.warehouse, dir.path("warehouse")))
	if err != nil {
		return nil, err
	}
	if err := s.tryBucket(ctx, store); err != nil {
		return nil, err
	}
	s.lake = &iceberg.Lake{DB: db, Objects: store}
	kafka, err := s.openKafka(ctx, kafkaListen)
	if err != nil {
		return nil, err
	}
	options := worker.Options{DB: db, Bus: kafka, Log: a.log, Metrics: metrics.New(), SessionTimeout: a.tuning.sessionTimeout}
	s.env, err = outlast(ctx, s, cutOff, func() (*worker.Env, error) { return worker.Start(ctx, options) })
	if err != nil {
		return nil, err
	}
	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	s.parts, s.running = errgroup.WithContext(running)
	a.atExit(func() error {
		defer s.env.Close()
		stop()
		return s.parts.Wait()
	})
	return s, nil
}

func (s *stack) openKafka(ctx context.Context, listen string) (*bus.Bus, error) {
	config := s.tuning.kafka
	config.Brokers = strings.FieldsFunc(s.kafka, func(r rune) bool { return r == ',' || r == ' ' })
	if s.kafka == "" {
		embedded, err := broker.Start(broker.Config{Dir: folder(s.data).path("broker"), Listen: listen})
		if err != nil {
			return nil, err
		}
		s.atExit(embedded.Close)
		config = embedded.BusConfig()
		config.Prefix = s.tuning.kafka.Prefix
	}
	s.brokers = strings.Join(config.Brokers, ",")
	b, err := outlast(ctx, s, kafkaOutage(), func() (*bus.Bus, error) { return bus.Connect(ctx, config) })
	if err != nil {
		return nil, err
	}
	s.atExit(func() error { b.Close(); return nil })
	return b, nil
}

// stateDir is where a stage keeps what only makes it faster.
func (s *stack) stateDir(stage string) string { return filepath.Join(s.data, "state", stage) }

// start runs stages, and returns once each has joined its group.
func (s *stack) start(ctx context.Context, stages []stage) error {
	var names []string
	for _, st := range stages {
		if !st.groupless {
			names = append(names, st.name)
		}
		s.parts.Go(func() error {
			if err := st.run(s.running, s); err != nil && !errors.Is(err, context.Canceled) {
				return fmt.Errorf("%s: %w", st.name, err)
			}
			return nil
		})
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.running, cancel)()
	return s.env.WaitJoined(ctx, names...)
}

// wait returns on a signal, or when a part has failed. That part's error comes at exit.
func (s *stack) wait(ctx context.Context) error {
	select {
	case <-ctx.Done():
		s.log.Info("draining")
	case <-s.running.Done():
	}
	return nil
}

func (s *stack) newServer(ctx context.Context, adminToken string) *api.Server {
	return &api.Server{
		Env: s.env, Lake: s.lake, SQL: duckdb.New(s.lake.Objects), AdminToken: adminToken, Version: buildVersion(), Draining: ctx.Done(),
		Access: access.NewChecker(s.env, s.lake.Objects),
		Finder: &finder.Finder{Env: s.env, Objects: s.lake.Objects, Dir: publish.IndexDir(s.stateDir(publish.Name))},
	}
}
