package rebuild

import (
	"context"
	"crypto/sha256"
	"fmt"
	"time"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/worker"
)

// The codes of a Conflict.
const (
	CodeStaleHash  = "WA-TCT-031"
	CodeSuperseded = "WA-TCT-032"
	CodeBusy       = "WA-TCT-033"
	CodeWrongState = "WA-TCT-034"
)

// Conflict is a decision that the rebuild's state does not allow.
type Conflict struct {
	Code    string
	Message string
	// Other is the rebuild that replaced this one, or the one that runs.
	Other string
}

func (c *Conflict) Error() string { return c.Message }

func conflict(code, other, format string, args ...any) error {
	return &Conflict{code, fmt.Sprintf(format, args...), other}
}

// change lets edit change a rebuild, with the tap's others at hand, and stores it.
func change(ctx context.Context, db *control.DB, id string, edit func(control.Store, *control.Rebuild, control.Rebuilds) error) (control.Rebuild, error) {
	found, err := db.Rebuild(ctx, id)
	if err != nil {
		return found, err
	}
	err = db.Update(ctx, func(tx control.Store) error { return changeIn(ctx, tx, &found, edit) })
	return found, err
}

func changeIn(ctx context.Context, tx control.Store, r *control.Rebuild, edit func(control.Store, *control.Rebuild, control.Rebuilds) error) error {
	all, err := tx.LockRebuilds(ctx, r.TapID)
	if err != nil {
		return err
	}
	*r = *all.Find(func(other *control.Rebuild) bool { return other.ID == r.ID })
	if err := edit(tx, r, all); err != nil {
		return err
	}
	return tx.SaveRebuild(ctx, r)
}

// decide is change for an operator's decision, which the stage is told of.
func decide(ctx context.Context, env *worker.Env, id string, edit func(control.Store, *control.Rebuild, control.Rebuilds) error) (control.Rebuild, error) {
	r, err := change(ctx, env.DB, id, edit)
	if err == nil {
		env.Announce(ctx, r.TapID)
	}
	return r, err
}

func needsPending(r *control.Rebuild) error {
	switch {
	case r.State == control.Superseded && r.SupersededBy != "":
		return conflict(CodeSuperseded, r.SupersededBy, "a later change replaced rebuild %s with rebuild %s", r.ID, r.SupersededBy)
	case r.State == control.Superseded:
		return conflict(CodeSuperseded, "", "a later change made rebuild %s needless", r.ID)
	case r.State != control.PendingApproval:
		return conflict(CodeWrongState, "", "rebuild %s is %s, not waiting for approval", r.ID, r.State)
	}
	return nil
}

// Approve lets a rebuild run, at once or from notBefore on. hash is the one that the approver was shown.
func Approve(ctx context.Context, env *worker.Env, id, hash string, notBefore time.Time) (control.Rebuild, error) {
	return decide(ctx, env, id, func(_ control.Store, r *control.Rebuild, all control.Rebuilds) error {
		if err := needsPending(r); err != nil {
			return err
		}
		if hash != r.Hash {
			return conflict(CodeStaleHash, "", "rebuild %s has another classificationHash; read it again, and send that one", r.ID)
		}
		if running := all.Running(); running != nil {
			return conflict(CodeBusy, running.ID, "rebuild %s of the same tap is %s; wait for it, or abort it", running.ID, running.State)
		}
		if r.State = control.Approved; !notBefore.IsZero() {
			r.NotBefore = notBefore.UnixMilli()
		}
		return nil
	})
}

// Decline leaves the tap's tables as they are, and keeps the same change from being queued again.
func Decline(ctx context.Context, env *worker.Env, id, reason string) (control.Rebuild, error) {
	return decide(ctx, env, id, func(_ control.Store, r *control.Rebuild, _ control.Rebuilds) error {
		err := needsPending(r)
		r.State, r.Message = control.Declined, reason
		return err
	})
}

// Abort stops a rebuild that is approved and has not swapped.
func Abort(ctx context.Context, env *worker.Env, id string) (control.Rebuild, error) {
	return decide(ctx, env, id, func(tx control.Store, r *control.Rebuild, _ control.Rebuilds) error {
		if !r.State.Runs() {
			return conflict(CodeWrongState, "", "rebuild %s is %s; only one that is approved and has not swapped can be aborted", r.ID, r.State)
		}
		return tx.StopRebuild(ctx, r, control.Aborted, "an operator aborted it")
	})
}

// Request queues a rebuild under the serving plan, which fills in columns that were added since the
// records came. If one waits for approval already, that one is returned, since it does so too.
func Request(ctx context.Context, env *worker.Env, tapID string) (control.Rebuild, error) {
	return queue(ctx, env, tapID, control.CauseRequest, "an operator asked for it", control.Rebuilds.Pending)
}

// Recheck starts a rebuild under the serving plan that needs no approval, so that quarantined
// records are checked again and take the places that they would have had.
func Recheck(ctx context.Context, env *worker.Env, tapID string) (control.Rebuild, error) {
	return queue(ctx, env, tapID, control.CauseAutomatic, "the quarantined records are checked again", control.Rebuilds.Automatic)
}

func queue(ctx context.Context, env *worker.Env, tapID string, cause control.RebuildCause, reason string,
	existing func(control.Rebuilds) *control.Rebuild,
) (queued control.Rebuild, err error) {
	defer env.Announce(ctx, tapID)
	err = env.DB.Update(ctx, func(tx control.Store) error {
		all, err := tx.LockRebuilds(ctx, tapID)
		if r := existing(all); r != nil {
			queued = *r
			return nil
		}
		if err != nil {
			return err
		}
		tap, err := tx.Tap(ctx, tapID)
		if err != nil {
			return err
		}
		plan, err := tx.Plan(ctx, tapID, tap.PlanVersion)
		if err != nil {
			return err
		}
		queued = control.Rebuild{Cause: cause, Reasons: control.Texts{reason}, Hash: fmt.Sprintf("%x", sha256.Sum256([]byte(reason+tap.ID)))}
		for _, table := range plan.Tables {
			queued.Tables = append(queued.Tables, table.Name)
		}
		queued, err = tx.AddRebuild(ctx, tap, all, queued)
		return err
	})
	return queued, err
}

// Reconsider forgets which changes to a tap were declined, so that its next plan queues them again.
func Reconsider(ctx context.Context, db *control.DB, tapID string) error {
	return db.Update(ctx, func(tx control.Store) error {
		all, err := tx.LockRebuilds(ctx, tapID)
		for i := range all {
			if r := &all[i]; r.State == control.Declined && err == nil {
				r.Reconsidered = true
				err = tx.SaveRebuild(ctx, r)
			}
		}
		return err
	})
}
