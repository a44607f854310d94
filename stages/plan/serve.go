package plan

import (
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/tableplan"
	"github.com/taplake/taplake/sinks/iceberg"
	"github.com/taplake/taplake/stages/merge/shard"
)

// parallelTaps is how many taps have their topics and metadata made at once.
const parallelTaps = 8

// serve makes the topics and the tables' metadata, which nothing uses yet, and then switches to them
// in one transaction. It returns control.ErrConflict if a commit came in between.
func (s stage) serve(ctx context.Context, p *Proposal) error {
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
		if err := tx.ServeSpec(ctx, p.Connection); err != nil {
			return err
		}
		for _, left := range p.Left {
			if err := left.retire(ctx, tx); err != nil {
				return err
			}
		}
		for i, step := range p.Steps {
			if err := step.commit(ctx, tx, tables[i]); err != nil {
				return err
			}
		}
		return nil
	})
}

func (s stage) prepare(ctx context.Context, step *Step) (tables []*iceberg.Pending, err error) {
	if err := s.CreateTopics(ctx, step.Tap, step.Partitions); err != nil || !step.newPlan() {
		return nil, err
	}
	for i, def := range shard.Tables(step.Tap, step.Plan) {
		if i < len(step.Plan.Tables) {
			def.Name = step.placeOf(def.Name.Name)
		}
		pending, err := s.lake.Prepare(ctx, def)
		if err != nil {
			return nil, err
		}
		tables = append(tables, pending)
	}
	return tables, nil
}

// placeOf is where a planned table is until the step commits.
func (step *Step) placeOf(table string) control.TableName {
	if step.Old != nil && step.Old.Retired {
		return step.Tap.HiddenTable(table)
	}
	return step.Tap.Table(table)
}

// commit writes the tap's row before any table's, which is the order in which merge locks them.
func (step *Step) commit(ctx context.Context, tx control.Store, tables []*iceberg.Pending) (err error) {
	tap := step.Tap
	if step.newPlan() {
		if tap.PlanVersion, err = tx.AddPlan(ctx, tap.ID, step.Plan); err != nil {
			return err
		}
	}
	if err := step.storeTap(ctx, tx, tap); err != nil {
		return err
	}
	if err := step.queueRebuilds(ctx, tx); err != nil {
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
		return tx.CreateTap(ctx, tap)
	}
	if step.Old.Retired {
		if err := tx.RestoreTap(ctx, step.Old.Tap); err != nil {
			return err
		}
	}
	return tx.ReplanTap(ctx, step.Old.Tap, tap)
}

// moveTables hides the tables that the plan has lost, and shows those of a tap that is back.
func (step *Step) moveTables(ctx context.Context, tx control.Store) error {
	if step.Old == nil {
		return nil
	}
	for _, table := range step.Old.Plan.Tables {
		from, to := step.placeOf(table.Name), step.Tap.HiddenTable(table.Name)
		if slices.ContainsFunc(step.Plan.Tables, func(t tableplan.Table) bool { return t.Name == table.Name }) {
			to = step.Tap.Table(table.Name)
		}
		if from != to {
			if err := tx.RenamePointer(ctx, from, to); err != nil {
				return err
			}
		}
	}
	return nil
}

// retire takes away a tap that has left its plugin, and hides its tables. Raw and quarantine stay.
func (old *Stored) retire(ctx context.Context, tx control.Store) error {
	err := tx.RetireTap(ctx, old.Tap.ID)
	for _, table := range old.Plan.Tables {
		if err == nil {
			err = tx.RenamePointer(ctx, old.Tap.Table(table.Name), old.Tap.HiddenTable(table.Name))
		}
	}
	if errors.Is(err, control.ErrNotFound) {
		return control.ErrConflict
	}
	return err
}
