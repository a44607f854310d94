// Package plan is the plan stage: it turns what users want of a connection into taps, topics and tables.
//
// A change is first a row in the database, which Submit stores after it has tried the change out. The
// stage serves it in one transaction that also marks it as planned, so a crash at any point leaves
// either all of the change or a row that the next worker finds.
package plan

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/plugin"
	"github.com/taplake/taplake/pipeline/worker"
	"github.com/taplake/taplake/sinks/iceberg"
)

// Name is the stage's, and its consumer group's.
const Name = "plan"

const (
	beatEvery = 5 * time.Second
	// attempts bounds how often in a row a change may lose the race with a commit or another change.
	attempts = 50
)

type stage struct {
	*worker.Env
	lake *iceberg.Lake
}

// Run serves changes until ctx ends. One worker of the group works, and the others stand by.
func Run(ctx context.Context, env *worker.Env, lake *iceberg.Lake) error {
	s := stage{env, lake}
	return worker.RunGroup(ctx, env, worker.Group{
		Name: Name, Scope: worker.Everything,
		Units: func(control.Tap) []worker.Unit { return worker.Partitions(env.Notices.Topic(worker.Requested), 1) },
		Run:   func(ctx context.Context, _ control.Tap, _ int) error { return s.follow(ctx) },
	})
}

func (s stage) follow(ctx context.Context) error {
	requests, cancel := s.Notices.Subscribe("", worker.Requested)
	defer cancel()
	for tick := time.Tick(s.Poll); ; {
		waiting, err := s.DB.UnplannedConnections(ctx)
		if err != nil {
			return err
		}
		for _, c := range waiting {
			s.attend(ctx, c)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-requests:
		case <-tick:
		}
	}
}

// attend settles one connection. A failure is left for its waiter to read, and holds up no other.
func (s stage) attend(ctx context.Context, c control.Connection) {
	working, stop := context.WithCancel(ctx)
	beats := make(chan struct{})
	go func() {
		defer close(beats)
		for worker.Sleep(working, beatEvery) {
			_ = s.DB.NotePlanning(working, c, "") // a missed beat only makes the waiter give up sooner
		}
	}()
	err := s.settle(ctx, c.ID)
	stop()
	<-beats
	log := s.Log.With(zap.String("workspace", c.Workspace), zap.String("connection", c.Name))
	switch {
	case ctx.Err() != nil:
		return
	case err != nil:
		log.Error("could not apply a change", zap.Error(errors.Join(err, s.DB.NotePlanning(ctx, c, err.Error()))))
	default:
		log.Info("planned a change")
	}
	s.Announce(ctx, "")
}

// settle serves or refuses a connection's latest revision.
func (s stage) settle(ctx context.Context, connectionID string) (err error) {
	for range attempts {
		if err = s.attempt(ctx, connectionID); !errors.Is(err, control.ErrConflict) && !errors.Is(err, control.ErrRevised) {
			return err
		}
	}
	return fmt.Errorf("after %d attempts: %w", attempts, err)
}

func (s stage) attempt(ctx context.Context, connectionID string) error {
	c, err := s.DB.Connection(ctx, connectionID)
	if err != nil || c.Planned == c.Revision {
		return err
	}
	spec, err := s.DB.WantedSpec(ctx, c.ID)
	if err != nil {
		return err
	}
	proposal, err := propose(ctx, s.Env, c, spec)
	if problems, refused := errors.AsType[plugin.Problems](err); refused {
		return refuse(ctx, s.DB, c, problems)
	}
	if err != nil {
		return err
	}
	if err := s.serve(ctx, proposal); err != nil {
		return err
	}
	for _, step := range proposal.Steps {
		if step.Held != nil || step.Change.ExclusionsChanged {
			s.Announce(ctx, step.Tap.ID) // which wakes its rebuilds
		}
	}
	return nil
}
