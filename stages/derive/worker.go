// Package derive is the stage that keeps providers.identity.* and providers.access.* current. Its unit
// of work is a workspace, since a person spans connections. The rules are in its subpackages: facts
// reads a row, directory and resources turn facts into rows of tables, and access enforces those.
package derive

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/worker"
	"github.com/taplake/taplake/sinks/iceberg"
	"github.com/taplake/taplake/stages/derive/scope"
	"github.com/taplake/taplake/stages/derive/tables"
)

// Name is that of the consumer group, and of the follower of commit logs.
const Name = scope.Follower

// Run derives this worker's share of the workspaces until ctx ends.
func Run(ctx context.Context, env *worker.Env, lake *iceberg.Lake) error {
	return worker.RunGroup(ctx, env, worker.Group{
		Name: Name, Scope: worker.Workspaces,
		Run: func(ctx context.Context, unit control.Tap, _ int) error {
			w := &workspaceWorker{env: env, lake: lake, workspace: unit.Workspace}
			defer w.drop()
			return w.run(ctx)
		},
	})
}

type workspaceWorker struct {
	env       *worker.Env
	lake      *iceberg.Lake
	workspace string
	followed  []*scope.Tap // as of the last step
	deriver   *deriver     // nil until there is something to derive
}

func (w *workspaceWorker) run(ctx context.Context) error {
	notices, cancel := w.env.Notices.Subscribe("", worker.Committed, worker.Changed)
	defer cancel()
	if err := w.lake.Ensure(ctx, tables.Definitions(w.workspace)...); err != nil {
		return err
	}
	for poll := time.Tick(w.env.Poll); ctx.Err() == nil; {
		worked, err := w.step(ctx)
		if err != nil {
			return err
		}
		if !worked {
			w.wait(ctx, notices, poll)
		}
	}
	return nil
}

// step does one round, if there is anything to do.
func (w *workspaceWorker) step(ctx context.Context) (worked bool, err error) {
	progress, err := readProgress(ctx, w.env, w.workspace)
	if err != nil {
		return false, err
	}
	w.followed = progress.Followed()
	behind, due := progress.work()
	select {
	case <-w.compacted():
	default:
		if !due {
			return false, nil
		}
	}
	err = w.round(ctx, progress.Workspace, behind)
	if errors.Is(err, errStartOver) {
		w.drop()
		return true, nil
	}
	if err != nil && ctx.Err() == nil {
		message := Name + ": " + err.Error()
		for _, t := range behind {
			_ = w.env.DB.NoteTapError(ctx, t.ID, message) // the log has it in any case
		}
	}
	return true, err
}

func (w *workspaceWorker) round(ctx context.Context, now *scope.Workspace, behind []*scope.Tap) (err error) {
	began := time.Now()
	if w.deriver == nil {
		if w.deriver, err = openDeriver(ctx, w.lake, now); err != nil {
			return err
		}
	}
	read, err := w.deriver.round(ctx, now, behind)
	if err != nil {
		return err
	}
	for t, rows := range read {
		w.env.Metrics.Records.WithLabelValues(Name, t.Label()).Add(float64(rows))
		w.env.Metrics.CommitSeconds.WithLabelValues(Name, t.Label()).Observe(time.Since(began).Seconds())
	}
	w.env.Notices.Send(ctx, worker.Notice{Kind: worker.Derived, Workspace: w.workspace})
	return nil
}

// wait returns when there may be something to do.
func (w *workspaceWorker) wait(ctx context.Context, notices <-chan worker.Notice, poll <-chan time.Time) {
	for {
		select {
		case notice := <-notices:
			if notice.Kind == worker.Committed && !slices.ContainsFunc(w.followed, func(t *scope.Tap) bool { return t.ID == notice.TapID }) {
				continue
			}
		case <-w.compacted():
		case <-poll:
		case <-ctx.Done():
		}
		for len(notices) > 0 {
			<-notices
		}
		return
	}
}

func (w *workspaceWorker) compacted() <-chan struct{} {
	if w.deriver == nil {
		return nil
	}
	return w.deriver.session.Compacted()
}

func (w *workspaceWorker) drop() {
	if w.deriver != nil {
		w.deriver.session.Close()
		w.deriver = nil
	}
}
