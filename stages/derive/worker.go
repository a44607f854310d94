// Package derive is the stage that keeps providers.identity.* and providers.access.* current. Its unit
// of work is a workspace, since a person spans connections. The rules are in its subpackages: facts
// reads a row, directory and resources turn facts into rows of tables, and api/access enforces those.
package derive

import (
	"context"
	"errors"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/limits"
	"github.com/taplake/taplake/pipeline/runtime/scope"
	"github.com/taplake/taplake/pipeline/runtime/worker"
	"github.com/taplake/taplake/sinks/iceberg"
	"github.com/taplake/taplake/sinks/keyindex"
	"github.com/taplake/taplake/sinks/tables"
)

// Name is that of the consumer group, and of the follower of commit logs.
const Name = scope.Follower

// tailBytes of each of a workspace's logs are kept in the database, which spares a small commit their files.
const tailBytes = 16 << 10

// Run derives this worker's share of the workspaces until ctx ends. What it remembers spills to dir, and nothing stays there.
func Run(ctx context.Context, env *worker.Env, lake *iceberg.Lake, dir string) error {
	pool := keyindex.NewPool(dir, limits.DeriveStateBytes)
	defer pool.Close()
	pool.TailBytes = tailBytes
	if err := keyindex.RemoveAbandoned(dir, time.Now()); err != nil { // what a crash left may have keys that were erased since
		return err
	}
	return worker.RunGroup(ctx, env, worker.Group{
		Name: Name, Scope: worker.Workspaces,
		Run: func(ctx context.Context, unit control.Tap, _ int) error {
			w := newWorkspaceWorker(env, lake, pool, unit.Workspace)
			defer w.drop()
			return w.keeper().Run(ctx, w.run)
		},
	})
}

type workspaceWorker struct {
	env       *worker.Env
	lake      *iceberg.Lake
	pool      *keyindex.Pool
	workspace string
	now       func() time.Time
	fresh     *freshness
	troubles  troubles
	tracked   []*scope.Tap // as of the last step
	deriver   *deriver     // nil until there is something to derive
	trust     trust        // the most that the stored memory deserves, until the next is committed
}

func newWorkspaceWorker(env *worker.Env, lake *iceberg.Lake, pool *keyindex.Pool, workspace string) *workspaceWorker {
	return &workspaceWorker{env: env, lake: lake, pool: pool, workspace: workspace, now: time.Now, fresh: newFreshness(env), troubles: troubles{}}
}

// keeper empties access.taps along with any other table, so that nothing opens by what is left of the rest.
func (w *workspaceWorker) keeper() tables.Keeper {
	return tables.Keeper{
		Lake: w.lake, Stage: Name, Workspace: w.workspace, Tables: tables.All, Along: []*tables.Table{tables.Taps},
		Forget: func(ctx context.Context, tx control.Store) error { return tx.Derived.Forget(ctx, w.workspace) },
	}
}

func (w *workspaceWorker) run(ctx context.Context) error {
	notices, cancel := w.env.Notices.Subscribe("", worker.Committed, worker.Changed)
	defer cancel()
	for ctx.Err() == nil {
		worked, err := w.step(ctx)
		if err != nil {
			return err
		}
		if !worked {
			worker.Await(ctx, notices, w.matters, time.After(w.pause()), w.compacted())
		}
	}
	return nil
}

// pause is how long the worker may sleep and still act on an expiry before it comes.
func (w *workspaceWorker) pause() time.Duration {
	const least = 50 * time.Millisecond
	pause := w.env.Poll
	for _, t := range w.tracked {
		if expires(t) {
			pause = min(pause, max(lead(t)/4, least))
		}
	}
	return pause
}

// step does one round, if there is anything to do.
func (w *workspaceWorker) step(ctx context.Context) (worked bool, err error) {
	scrubs, scrubbing, err := w.scrubs(ctx)
	if err != nil {
		return false, err
	}
	progress, err := w.look(ctx)
	if err != nil {
		return false, err
	}
	for _, failure := range w.troubles.retry(ctx, w.lake, progress.Workspace, w.now()) {
		w.report(ctx, failure)
	}
	s := newStandings(progress.Workspace, w.now(), w.fresh, w.troubles.has)
	w.tracked = s.taps
	behind, rows := progress.work(s)
	rows = rows || scrubbing
	select {
	case <-w.compacted():
	default:
		if !rows && !s.changed() {
			return false, nil
		}
	}
	err = w.round(ctx, s, behind, rows, scrubs)
	switch {
	case errors.Is(err, keyindex.ErrLogLost) && w.trust != trustNothing:
		w.env.Log.Warn("derive has lost a file of its state, and reads the taps again", zap.String("workspace", w.workspace), zap.Error(err))
		w.distrust(trustNothing)
		return true, nil
	case errors.Is(err, errStartOver):
		w.distrust(trustPlaces)
		return true, nil
	case w.report(ctx, err):
		w.drop()
		return true, nil
	}
	if err != nil {
		for _, t := range behind {
			w.env.NoteError(ctx, Name, t.ID, err)
		}
	}
	return true, err
}

// look reads the workspace as of a moment after all that the worker has learned of its taps' freshness.
func (w *workspaceWorker) look(ctx context.Context) (*progress, error) {
	p, err := readProgress(ctx, w.env, w.workspace)
	if err != nil {
		return nil, err
	}
	fresher, err := w.fresh.observe(ctx, p.Followed(), w.now())
	if err != nil {
		return nil, err
	}
	if held, err := p.hold(ctx, w.env.DB); err != nil || !held && !fresher {
		return p, err
	}
	return readProgress(ctx, w.env, w.workspace)
}

// report takes on a failure that is one tap's, and says whether it was.
func (w *workspaceWorker) report(ctx context.Context, err error) bool {
	if ctx.Err() != nil {
		return false
	}
	t := w.troubles.note(err, w.now())
	if t != nil {
		w.env.Report(ctx, Name, t.Tap, err)
	}
	return t != nil
}

func (w *workspaceWorker) round(ctx context.Context, s *standings, behind []*scope.Tap, rows bool, scrubs []control.Scrub) (err error) {
	began := time.Now()
	if w.deriver == nil {
		if w.deriver, err = openDeriver(ctx, w.lake, w.pool, w.workspace, w.trust); err != nil {
			return err
		}
	}
	read, err := w.deriver.round(ctx, s, behind, rows, scrubs)
	if err != nil {
		return err
	}
	if w.troubles.forgive(); rows {
		w.trust = trustAll
	}
	for t, rows := range read {
		w.env.CountCommit(Name, t.Tap, rows, began)
	}
	w.env.Notices.Send(ctx, worker.Notice{Kind: worker.Derived, Workspace: w.workspace})
	return nil
}

// matters is false for the commits of a tap that derive does not track.
func (w *workspaceWorker) matters(notice worker.Notice) bool {
	return notice.Kind != worker.Committed || slices.ContainsFunc(w.tracked, func(t *scope.Tap) bool { return t.ID == notice.TapID })
}

func (w *workspaceWorker) compacted() <-chan struct{} {
	if w.deriver == nil {
		return nil
	}
	return w.deriver.session.Compacted()
}

// distrust drops the deriver, and has the next go on from no more than some of what is stored.
func (w *workspaceWorker) distrust(limit trust) {
	w.trust = max(w.trust, limit)
	w.drop()
}

func (w *workspaceWorker) drop() {
	if w.deriver != nil {
		w.deriver.close()
		w.deriver = nil
	}
}
