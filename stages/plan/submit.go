package plan

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/plugin"
	"github.com/taplake/taplake/pipeline/worker"
)

// ErrPending says that a change is stored, and that the plan stage has yet to serve it.
var ErrPending = errors.New("the change is stored, but not yet in effect")

// Request is a change to a connection, which is created if there is none.
type Request struct {
	Workspace, Connection string
	// Edit changes the latest Spec. It runs again if another request gets in first.
	Edit func(*control.Spec) error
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
	if r.Patience == 0 {
		r.Patience = 3 * env.SessionTimeout
	}
	if err := await(ctx, env.DB, proposal.Connection, changes, r.Patience); err != nil {
		return nil, err
	}
	return proposal, env.Taps.Refresh(ctx)
}

func store(ctx context.Context, env *worker.Env, r Request) (*Proposal, error) {
	var spec control.Spec
	c, err := env.DB.NamedConnection(ctx, r.Workspace, r.Connection)
	if errors.Is(err, control.ErrNotFound) {
		c, err = control.Connection{ID: control.NewID(), Workspace: r.Workspace, Name: r.Connection}, nil
	} else if err == nil {
		spec, err = env.DB.WantedSpec(ctx, c.ID)
	}
	if err != nil {
		return nil, err
	}
	if err := r.Edit(&spec); err != nil {
		return nil, err
	}
	proposal, err := propose(ctx, env, c, spec)
	if err != nil {
		return nil, err
	}
	return proposal, env.DB.WantSpec(ctx, c, spec)
}

const recheckEvery = time.Second

// await waits for the revision after before's.
func await(ctx context.Context, db *control.DB, before control.Connection, changes <-chan worker.Notice, patience time.Duration) error {
	revision, beats, heard := before.Revision+1, before.Beats, time.Now()
	for tick := time.Tick(min(recheckEvery, patience)); ; {
		c, err := db.Connection(ctx, before.ID)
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
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-changes:
		case <-tick:
		}
	}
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
	return db.RefuseSpec(ctx, c, string(body))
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
