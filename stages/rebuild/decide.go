package rebuild

import (
	"context"
	"fmt"
	"time"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/runtime/worker"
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

// edit changes a rebuild, with all those of its tap at hand.
type edit func(control.Store, *control.Rebuild, control.Rebuilds) error

// change applies an edit to a rebuild, and stores it.
func change(ctx context.Context, db *control.DB, id string, apply edit) (control.Rebuild, error) {
	found, err := db.Rebuilds.Get(ctx, id)
	if err != nil {
		return found, err
	}
	err = db.Update(ctx, func(tx control.Store) error { return changeIn(ctx, tx, &found, apply) })
	return found, err
}

func changeIn(ctx context.Context, tx control.Store, r *control.Rebuild, apply edit) error {
	all, err := tx.Rebuilds.Lock(ctx, r.TapID)
	if err != nil {
		return err
	}
	*r = *all.Find(func(other *control.Rebuild) bool { return other.ID == r.ID })
	if err := apply(tx, r, all); err != nil {
		return err
	}
	return tx.Rebuilds.Save(ctx, r)
}

// decide is change for an operator's decision, which the audit log and the stage are told of.
func decide(ctx context.Context, env *worker.Env, id, action, terms string, apply edit) (control.Rebuild, error) {
	r, err := change(ctx, env.DB, id, func(tx control.Store, r *control.Rebuild, all control.Rebuilds) error {
		if err := apply(tx, r, all); err != nil {
			return err
		}
		return tx.Audit.Add(ctx, r.Act(action, terms))
	})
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
	case !r.State.Waits():
		return conflict(CodeWrongState, "", "rebuild %s is %s, not waiting for approval", r.ID, r.State)
	}
	return nil
}

// Approval is an approver's terms.
type Approval struct {
	// Hash is the one that the approver was shown.
	Hash      string
	NotBefore time.Time
	// AcceptLoss lets the rebuild swap however much it loses.
	AcceptLoss bool
}

func (a Approval) terms() (text string) {
	if a.AcceptLoss {
		text = ", whatever it loses"
	}
	if !a.NotBefore.IsZero() {
		text += ", not before " + a.NotBefore.UTC().Format(time.RFC3339)
	}
	return text
}

// Approve lets a rebuild run, or one that has halted go on.
func Approve(ctx context.Context, env *worker.Env, id string, approval Approval) (control.Rebuild, error) {
	return decide(ctx, env, id, "rebuild approve", approval.terms(), func(tx control.Store, r *control.Rebuild, all control.Rebuilds) error {
		if err := needsPending(r); err != nil {
			return err
		}
		if approval.Hash != r.Hash {
			return conflict(CodeStaleHash, "", "rebuild %s has another classificationHash; read it again, and send that one", r.ID)
		}
		if running := all.Running(); running != nil {
			return conflict(CodeBusy, running.ID, "rebuild %s of the same tap is %s; wait for it, or abort it", running.ID, running.State)
		}
		if r.AcceptLoss, r.NotBefore = approval.AcceptLoss, 0; !approval.NotBefore.IsZero() {
			r.NotBefore = approval.NotBefore.UnixMilli()
		}
		return tx.Rebuilds.Move(ctx, r, control.Approved, "")
	})
}

// Decline leaves the tap's tables as they are, and keeps the same change from being queued again.
func Decline(ctx context.Context, env *worker.Env, id, reason string) (control.Rebuild, error) {
	return decide(ctx, env, id, "rebuild decline", "", func(tx control.Store, r *control.Rebuild, _ control.Rebuilds) error {
		if err := needsPending(r); err != nil {
			return err
		}
		return tx.Rebuilds.Move(ctx, r, control.Declined, reason)
	})
}

// Abort stops a rebuild that is approved and has not swapped.
func Abort(ctx context.Context, env *worker.Env, id string) (control.Rebuild, error) {
	return decide(ctx, env, id, "rebuild abort", "", func(tx control.Store, r *control.Rebuild, _ control.Rebuilds) error {
		if r.State.Ended() || !r.State.Leads(control.Aborted) {
			return conflict(CodeWrongState, "", "rebuild %s is %s; only one that is approved and has not swapped can be aborted", r.ID, r.State)
		}
		return tx.Rebuilds.Move(ctx, r, control.Aborted, "an operator aborted it")
	})
}

// Request queues a rebuild under the serving plan, which fills in columns that were added since the
// records came. If one waits for approval already, that one is returned, since it does so too.
func Request(ctx context.Context, env *worker.Env, tapID string) (control.Rebuild, error) {
	return queue(ctx, env, tapID, "rebuild request", control.CauseRequest, "an operator asked for it", control.Rebuilds.Pending)
}

// Replay starts a rebuild under the serving plan that needs no approval, so that quarantined
// records are checked again and take the places that they would have had.
func Replay(ctx context.Context, env *worker.Env, tapID string) (control.Rebuild, error) {
	return queue(ctx, env, tapID, "quarantine replay", control.CauseAutomatic, "the quarantined records are checked again", func(all control.Rebuilds) *control.Rebuild {
		return all.Find(func(r *control.Rebuild) bool { return r.Replay && r.State.Runs() })
	})
}

func queue(ctx context.Context, env *worker.Env, tapID, action string, cause control.RebuildCause, reason string,
	existing func(control.Rebuilds) *control.Rebuild,
) (queued control.Rebuild, err error) {
	defer env.Announce(ctx, tapID)
	err = env.DB.Update(ctx, func(tx control.Store) error {
		all, err := tx.Rebuilds.Lock(ctx, tapID)
		if r := existing(all); r != nil {
			queued = *r
			return nil
		}
		if err != nil {
			return err
		}
		tap, err := tx.Taps.Get(ctx, tapID)
		if err != nil {
			return err
		}
		if err := tx.Audit.Add(ctx, tap.Act(action, "")); err != nil {
			return err
		}
		queued, err = addUnderServingPlan(ctx, tx, tap, all, control.Rebuild{Cause: cause, Reasons: []string{reason}, Replay: cause == control.CauseAutomatic})
		return err
	})
	return queued, err
}

// addUnderServingPlan stores a rebuild that no change of plan has called for.
func addUnderServingPlan(ctx context.Context, tx control.Store, tap control.Tap, all control.Rebuilds, r control.Rebuild) (control.Rebuild, error) {
	plan, err := tx.Plans.Get(ctx, tap.ID, tap.PlanVersion)
	if err != nil {
		return r, err
	}
	for _, table := range plan.AllTables() {
		r.Tables = append(r.Tables, table.Name)
	}
	return tx.Rebuilds.Add(ctx, tap, all, r)
}

// Reconsider forgets which changes to a tap were declined, so that its next plan queues them again.
func Reconsider(ctx context.Context, db *control.DB, tapID string) error {
	return db.Update(ctx, func(tx control.Store) error {
		all, err := tx.Rebuilds.Lock(ctx, tapID)
		for i := range all {
			if r := &all[i]; r.State == control.Declined && !r.Reconsidered && err == nil {
				r.Reconsidered = true
				if err = tx.Rebuilds.Save(ctx, r); err == nil {
					err = tx.Audit.Add(ctx, r.Act("rebuild request", ", which was declined"))
				}
			}
		}
		return err
	})
}
