package check

import (
	"context"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/data/record"
	"github.com/taplake/taplake/sinks/erasure"
)

// A message for an erased key goes to neither the checked topic nor the quarantine topic. Dropping one cannot be taken
// back, so before the first of a fetch is dropped, the database must confirm that its key has not been let in again.

// readErased takes up the list of a tap that has had an erasure, as the plan in use spells its keys.
func (p *reading) readErased(ctx context.Context, tap control.Tap) (err error) {
	if tap.ErasuresAt > 0 && (p.erased == nil || p.erased.At < tap.ErasuresAt || p.tap.PlanVersion != tap.PlanVersion) {
		p.erased, err = erasure.ReadList(ctx, p.lake, tap)
	}
	return err
}

// dropErased reports whether the message in hand is for an erased key. It has then passed it, or stopped the work for confirmErased.
func (w *work) dropErased(m *record.Message, verdict *record.Verdict) bool {
	number := w.erased.OfChecked(m, verdict, &w.schemas, w.tap.Attached)
	if number == 0 {
		return false
	}
	if w.unconfirmed = !w.confirmed; w.confirmed {
		w.builder.AddErased(m, verdict, number)
		w.pass(&record.Verdict{Kind: verdict.Kind, Load: verdict.Load})
	}
	return true
}

func (w *work) confirmErased(ctx context.Context) error {
	outdated, err := w.erased.Outdated(ctx, w.env.DB, w.tap.ID)
	if outdated && err == nil {
		w.erased, err = erasure.ReadList(ctx, w.lake, w.tap)
	}
	w.unconfirmed, w.confirmed = false, true
	return err
}
