// Package plan is the plan stage: it turns what users want of a connection into taps, topics and tables.
//
// A change is first a row in the database, which Submit stores after it has tried the change out. The
// stage serves it in one transaction that also marks it as planned, so a crash at any point leaves
// either all of the change or a row that the next worker finds.
package plan

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/runtime/worker"
	"github.com/taplake/taplake/pipeline/spec/plugin"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
	"github.com/taplake/taplake/sinks/iceberg"
	"github.com/taplake/taplake/sinks/tables"
	"github.com/taplake/taplake/stages/plan/planner"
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
	if !s.Bus.Embedded() { // where check trims what is committed at once
		var keeping sync.WaitGroup
		defer keeping.Wait()
		ctx, stop := context.WithCancel(ctx)
		defer stop()
		keeping.Go(func() { keepTopics(ctx, s.Env) })
	}
	for tick := time.Tick(s.Poll); ctx.Err() == nil; {
		waiting, err := s.DB.Connections.Unplanned(ctx)
		if err != nil {
			return err
		}
		for _, c := range waiting {
			s.planConnection(ctx, c)
		}
		if _, err := moveDrained(ctx, s.Env); err != nil && ctx.Err() == nil {
			s.Log.Warn("could not move a tap to its next source", zap.Error(err))
		}
		if err := s.finishDrops(ctx, time.Now()); err != nil && ctx.Err() == nil {
			s.Log.Warn("could not tidy after a drop, and will try again", zap.Error(err))
		}
		worker.Await(ctx, requests, nil, tick, nil)
	}
	return nil
}

// planConnection plans one connection, and shows life meanwhile. A failure is left for its waiter to read,
// and holds up no other.
func (s stage) planConnection(ctx context.Context, c control.Connection) {
	working, stop := context.WithCancel(ctx)
	beats := make(chan struct{})
	go func() {
		defer close(beats)
		for worker.Sleep(working, beatEvery) {
			_ = s.DB.Connections.NotePlanning(working, c, "") // a missed beat only makes the waiter give up sooner
		}
	}()
	err := s.planLatest(ctx, c.ID)
	stop()
	<-beats
	log := s.Log.With(zap.String("workspace", c.Workspace), zap.String("connection", c.Name))
	switch {
	case ctx.Err() != nil:
		return
	case err != nil:
		log.Error("could not apply a change", zap.Error(errors.Join(err, s.DB.Connections.NotePlanning(ctx, c, err.Error()))))
	default:
		log.Info("planned a change")
	}
	s.Announce(ctx, "")
}

// planLatest serves or refuses a connection's latest revision, and answers its requests for columns.
func (s stage) planLatest(ctx context.Context, connectionID string) (err error) {
	for range attempts {
		if err = s.attempt(ctx, connectionID); !errors.Is(err, control.ErrConflict) && !errors.Is(err, control.ErrRevised) {
			return err
		}
	}
	return fmt.Errorf("after %d attempts: %w", attempts, err)
}

func (s stage) attempt(ctx context.Context, connectionID string) error {
	c, err := s.DB.Connections.Get(ctx, connectionID)
	if errors.Is(err, control.ErrNotFound) {
		return nil // it was dropped
	} else if err != nil {
		return err
	}
	asked, err := s.DB.Plans.Asked(ctx, c.ID)
	if err != nil || c.Planned == c.Revision && len(asked) == 0 {
		return err
	}
	spec, err := s.DB.Connections.WantedSpec(ctx, c.ID)
	if err != nil {
		return err
	}
	proposal, err := propose(ctx, s.Env, c, spec, asked)
	if problems, refused := errors.AsType[plugin.Problems](err); refused && c.Planned < c.Revision {
		return refuse(ctx, s.DB, c, problems)
	}
	if err != nil {
		return err
	}
	if err := s.serve(ctx, proposal); err != nil {
		return err
	}
	for _, step := range proposal.Steps {
		if step.Old != nil && (step.Held != nil || step.Change.Differs || step.Old.Tap.FilledPlan != step.Old.Tap.PlanVersion) {
			s.Announce(ctx, step.Tap.ID) // which wakes its rebuilds
		}
	}
	return nil
}

// parallelTaps is how many taps have their topics and metadata made at once.
const parallelTaps = 8

// serve makes the topics and the tables' metadata, which nothing uses yet, and then switches to them
// in one transaction. It returns control.ErrConflict if a commit came in between.
func (s stage) serve(ctx context.Context, p *Proposal) error {
	if err := s.freeTopics(ctx, p); err != nil {
		return err
	}
	tables := make([][]*iceberg.Pending, len(p.Steps))
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(parallelTaps)
	for i, step := range p.Steps {
		group.Go(func() (err error) {
			tables[i], err = s.prepare(groupCtx, step)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return s.DB.Update(ctx, func(tx control.Store) error {
		if err := tx.Connections.ServeSpec(ctx, p.Connection); err != nil {
			return err
		}
		for _, request := range p.asked {
			if err := tx.Plans.Answer(ctx, request.ID); err != nil {
				return err
			}
		}
		for _, left := range p.Left {
			if err := left.retire(ctx, tx); err != nil {
				return err
			}
		}
		for i, step := range p.Steps {
			if err := step.commit(ctx, tx, tables[i], p.occasionOf(step)); err != nil {
				return err
			}
		}
		return tx.Drops.ForgetAbsent(ctx, p.Connection.ID, p.declared)
	})
}

func (s stage) prepare(ctx context.Context, step *Step) (prepared []*iceberg.Pending, err error) {
	wanted := step.Tap
	if step.Next != nil {
		wanted.Topic, wanted.Attached = step.Next.Topic, step.Next.Attached
	}
	if err := s.CreateTopics(ctx, wanted, step.Partitions); err != nil || !step.newPlan() {
		return nil, err
	}
	for i, def := range tables.OfTap(step.Tap, step.Plan) {
		if i < len(step.Plan.AllTables()) {
			def.Name = step.placeOf(step.oldName(&step.Plan.AllTables()[i]))
		}
		def.Forget = step.Change.ExclusionsChanged // an earlier snapshot would show what is hidden now
		pending, err := s.lake.Prepare(ctx, def)
		if err != nil {
			return nil, err
		}
		prepared = append(prepared, pending)
	}
	return prepared, nil
}

// oldName is the name that a planned table has until the step commits.
func (step *Step) oldName(table *tableplan.Table) string {
	if step.Old != nil {
		if old := step.Old.Plan.InSlot(table.Slot()); old != nil {
			return old.Name
		}
	}
	return table.Name
}

// placeOf is where a planned table is until the step commits.
func (step *Step) placeOf(table string) control.TableName {
	if step.Old != nil && step.Old.Retired {
		return step.Tap.HiddenTable(table)
	}
	return step.Tap.Table(table)
}

// commit writes the tap's row before any table's, which is the order in which merge locks them.
func (step *Step) commit(ctx context.Context, tx control.Store, tables []*iceberg.Pending, why occasion) (err error) {
	tap := step.Tap
	if step.newPlan() {
		if tap.PlanVersion, err = tx.Plans.Add(ctx, tap.ID, step.Plan); err != nil {
			return err
		}
	}
	if err := step.storeTap(ctx, tx, tap); err != nil {
		return err
	}
	if step.Next != nil {
		err = tx.Sources.SetNext(ctx, *step.Next)
	} else {
		err = tx.Sources.DropNext(ctx, tap.ID)
	}
	if err != nil {
		return err
	}
	if err := step.queueRebuilds(ctx, tx, why); err != nil {
		return err
	}
	for _, table := range tables {
		if err := table.Apply(ctx, tx); err != nil {
			return err
		}
	}
	return step.moveTables(ctx, tx)
}

func (step *Step) storeTap(ctx context.Context, tx control.Store, tap control.Tap) error {
	if step.Old == nil {
		return tx.Taps.Create(ctx, tap)
	}
	if step.Old.Retired {
		if err := tx.Taps.Restore(ctx, step.Old.Tap); err != nil {
			return err
		}
	}
	return tx.Taps.Replan(ctx, step.Old.Tap, tap)
}

// moveTables hides the tables that the plan has lost, renames others, and shows those of a tap that is back.
func (step *Step) moveTables(ctx context.Context, tx control.Store) error {
	if step.Old == nil {
		return nil
	}
	for _, table := range step.Old.Plan.AllTables() {
		from, to := step.placeOf(table.Name), step.Tap.HiddenTable(table.Name)
		if kept := step.Plan.InSlot(table.Slot()); kept != nil {
			to = step.Tap.Table(kept.Name)
		}
		if from != to {
			if err := tx.Catalog.Rename(ctx, from, to); err != nil {
				return err
			}
		}
	}
	return nil
}

// retire takes away a tap that has left its plugin, and hides its tables. Raw and quarantine stay.
func (old *Stored) retire(ctx context.Context, tx control.Store) error {
	err := tx.Taps.Retire(ctx, old.Tap.ID)
	for _, table := range old.Plan.AllTables() {
		if err == nil {
			err = tx.Catalog.Rename(ctx, old.Tap.Table(table.Name), old.Tap.HiddenTable(table.Name))
		}
	}
	if errors.Is(err, control.ErrNotFound) {
		return control.ErrConflict
	}
	return err
}

// ErrPending says that a change is stored, and that the plan stage has yet to serve it.
var ErrPending = errors.New("the change is stored, but not yet in effect")

// Request is a change to a connection, which is created if there is none.
type Request struct {
	Workspace, Connection string
	// Edit changes the latest Spec. It runs again if another request gets in first.
	Edit func(*control.Spec) error
	// FailOn refuses the request, with a planner.FailedOn, if a table would take one of its classes.
	FailOn planner.FailOn
	// Patience is how long to wait with no sign of a plan worker. The default is three session timeouts.
	Patience time.Duration
}

// Submit makes a change, and returns once the plan stage has served it. A refusal is a plugin.Problems,
// and changes nothing.
func Submit(ctx context.Context, env *worker.Env, r Request) (*Proposal, error) {
	changes, cancel := env.Notices.Subscribe("", worker.Changed)
	defer cancel()
	proposal, err := store(ctx, env, r)
	for errors.Is(err, control.ErrRevised) {
		proposal, err = store(ctx, env, r)
	}
	if err != nil {
		return nil, err
	}
	env.Notices.Send(ctx, worker.Notice{Kind: worker.Requested, Workspace: r.Workspace})
	if err := await(ctx, env.DB, proposal.Connection, changes, cmp.Or(r.Patience, 3*env.SessionTimeout)); err != nil {
		return nil, err
	}
	if err := proposal.awaitDrains(ctx, env, cmp.Or(r.Patience, env.SessionTimeout)); err != nil {
		return nil, err
	}
	return proposal, env.Taps.Refresh(ctx)
}

// DryRun says what Submit would do, or why it would refuse, and changes nothing.
func DryRun(ctx context.Context, env *worker.Env, r Request) (*Proposal, error) {
	proposal, _, _, err := prepare(ctx, env, r)
	return proposal, err
}

func store(ctx context.Context, env *worker.Env, r Request) (*Proposal, error) {
	proposal, before, spec, err := prepare(ctx, env, r)
	if err != nil {
		return nil, err
	}
	return proposal, env.DB.Update(ctx, func(tx control.Store) error {
		if err := tx.Connections.WantSpec(ctx, proposal.Connection, spec); err != nil {
			return err
		}
		return tx.Audit.Add(ctx, proposal.acts(before, spec)...)
	})
}

func prepare(ctx context.Context, env *worker.Env, r Request) (_ *Proposal, before, spec control.Spec, err error) {
	c, err := env.DB.Connections.Named(ctx, r.Workspace, r.Connection)
	if errors.Is(err, control.ErrNotFound) {
		c, err = control.Connection{ID: control.NewID(), Workspace: r.Workspace, Name: r.Connection}, nil
	} else if err == nil {
		spec, err = env.DB.Connections.WantedSpec(ctx, c.ID)
	}
	if err != nil {
		return nil, before, spec, err
	}
	before = spec
	spec.Taps = maps.Clone(spec.Taps)
	if err := r.Edit(&spec); err != nil {
		return nil, before, spec, err
	}
	proposal, err := propose(ctx, env, c, spec, nil)
	if err != nil {
		return nil, before, spec, err
	}
	proposal.Differs = !bytes.Equal(canonical(before.Plugin, before.Config), canonical(spec.Plugin, spec.Config))
	return proposal, before, spec, cmp.Or(proposal.refuseDoubledKeys(before.Plugin), r.FailOn.Check(proposal.changes()))
}

const recheckEvery = time.Second

// await waits for the revision after before's.
func await(ctx context.Context, db *control.DB, before control.Connection, changes <-chan worker.Notice, patience time.Duration) error {
	revision, beats, heard := before.Revision+1, before.Beats, time.Now()
	for tick := time.Tick(min(recheckEvery, patience)); ctx.Err() == nil; {
		c, err := db.Connections.Get(ctx, before.ID)
		switch {
		case err != nil:
			return err
		case c.Planned >= revision:
			return refusalOf(c, revision)
		case c.Failure != "":
			return fmt.Errorf("%w: the plan stage failed, and keeps trying: %s", ErrPending, c.Failure)
		case c.Beats != beats:
			beats, heard = c.Beats, time.Now()
		case time.Since(heard) > patience:
			return fmt.Errorf("%w: no plan worker answered in %s. Start one with `taplake worker plan`, and it applies the change", ErrPending, patience)
		}
		worker.Await(ctx, changes, nil, tick, nil)
	}
	return ctx.Err()
}

const refusalFormat = 1

// refusal is why the stage dropped some revisions. That is rare, since Submit tries each out first.
type refusal struct {
	Format   int             `json:"format"`
	After    int64           `json:"after"`
	Through  int64           `json:"through"`
	Problems plugin.Problems `json:"problems"`
}

func refuse(ctx context.Context, db *control.DB, c control.Connection, problems plugin.Problems) error {
	body, err := json.Marshal(refusal{refusalFormat, c.Planned, c.Revision, problems})
	if err != nil {
		return err
	}
	return db.Update(ctx, func(tx control.Store) error {
		if err := tx.Connections.RefuseSpec(ctx, c, string(body)); err != nil {
			return err
		}
		return tx.Audit.Add(ctx, control.Act{Workspace: c.Workspace, Action: "refuse", Subject: c.Name, Detail: "the latest changes did not take effect"})
	})
}

func refusalOf(c control.Connection, revision int64) error {
	if c.Refusal == "" {
		return nil
	}
	var r refusal
	if err := json.Unmarshal([]byte(c.Refusal), &r); err != nil || revision <= r.After || revision > r.Through {
		return err
	}
	return r.Problems
}
