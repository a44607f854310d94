package replay

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/data/batch"
	"github.com/taplake/taplake/pipeline/data/record"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
	"github.com/taplake/taplake/stages/rebuild/internal/needless"
)

// A message was superseded by some time if the tap as it was then could do without it. So a search looks only at what
// had come by then, and raw needs no note of when each message lost.

// aged is how far searches have come with the messages that are older than raw.keep.
type aged struct {
	// Through is the end of those messages, and Arrival the place of the last. Cutoff is the time that they are older than.
	Through batch.Cursor `json:"through"`
	Arrival int64        `json:"arrival"`
	Cutoff  int64        `json:"cutoff"`
	// Basis is all else that bore on the last search. Under another, any key may have lost a message.
	Basis string `json:"basis"`
	// Confirmed has when a search first saw that a load was confirmed, since no message in raw says when that was.
	Confirmed map[int64]int64 `json:"confirmed,omitempty"`
}

// Superseded adds to the order the messages that had been superseded by a time.
func (s *Sifter) Superseded(ctx context.Context, now, cutoff time.Time) error {
	notes := &s.Notes.Aged
	if s.Relied.Cutoff = cutoff.UnixMilli(); cutoff.UnixMilli() < notes.Cutoff {
		notes.Through, notes.Arrival = nil, 0
	}
	s.everyKey, notes.Cutoff = len(notes.Through) == 0, cutoff.UnixMilli()
	next, err := s.advance(ctx, &notes.Through, cutoff, func(st *stream) error {
		if notes.Arrival = max(notes.Arrival, st.head.place.Arrival); s.everyKey {
			return nil
		}
		v, err := s.verdict(ctx, st)
		if err == nil && len(v.Key) > 0 && !s.alone(v) {
			s.touched.Add(keyHash(v.Key))
		}
		s.everyKey = err == nil && v.Kind == record.Truncate
		return err
	})
	if err != nil {
		return err
	}
	r, err := s.newRehearsing(ctx, cutoff)
	if err != nil {
		return err
	}
	r.due = s.agedDeletions(r.due, now, next)
	basis := fmt.Sprint(s.view.Tap.PlanVersion, len(r.due), r.chooser.Scripts[0].Watched, r.doubts, r.rejudged)
	s.everyKey, notes.Basis = s.everyKey || basis != notes.Basis, basis
	if len(notes.Through) == 0 || !s.everyKey && s.touched.IsEmpty() {
		return nil
	}
	if r.wanted, err = s.kin(ctx, notes.Through, nil); err != nil {
		return err
	}
	choose := func(messages []*needless.Message, scene int) ([]*needless.Message, error) {
		dropped, err := r.chooser.Superseded(ctx, messages, scene)
		if err != nil || !slices.Contains(dropped, true) {
			return messages, err
		}
		return r.settle(messages, dropped, true), nil
	}
	r.thin = func(messages []*needless.Message) ([]*needless.Message, error) {
		return choose(messages, messages[len(messages)-1].Cue.Scene)
	}
	err = r.run(ctx, notes.Through, func(messages []*needless.Message, scene int) error {
		_, err := choose(messages, scene)
		return err
	})
	s.finish(notes.Through)
	return err
}

// agedDeletions is those that had been made by the cutoff, before the message with the place next.
func (s *Sifter) agedDeletions(all []deletion, now time.Time, next int64) []deletion {
	notes, confirmed := &s.Notes.Aged, map[int64]int64{}
	for _, d := range all {
		if d.ConfirmedAt > notes.Arrival {
			if confirmed[d.ID] = now.UnixMilli(); notes.Confirmed[d.ID] > 0 {
				confirmed[d.ID] = min(now.UnixMilli(), notes.Confirmed[d.ID])
			}
		}
	}
	notes.Confirmed = confirmed
	young := slices.IndexFunc(all, func(d deletion) bool { return d.at() > next || confirmed[d.ID] > notes.Cutoff })
	if young < 0 {
		return all
	}
	s.unsettled = true
	return all[:young]
}

// Hold says why a tap's superseded messages must stay for now, though no rebuild of it runs, or is empty. A change of the
// way in which messages compete gives them another chance, and one that loses then has been superseded only then.
func Hold(ctx context.Context, tx control.Store, tap control.Tap, all control.Rebuilds, cutoff time.Time) (why string, err error) {
	before := int64(1)
	for _, r := range slices.SortedFunc(slices.Values(all), byGeneration) {
		var differ bool
		switch {
		case r.State.Waits() && r.PlanVersion > 0:
			if differ, err = competeOtherwise(ctx, tx, tap.ID, tap.PlanVersion, r.PlanVersion); differ {
				why = fmt.Sprintf("rebuild %s waits, and may need superseded messages", r.ID)
			}
		case r.State.Serves() && r.Cause == control.CauseChange:
			if r.UpdatedAt > cutoff.UnixMilli() && why == "" {
				if differ, err = competeOtherwise(ctx, tx, tap.ID, before, r.PlanVersion); differ {
					why = fmt.Sprintf("rebuild %s changed which messages win, less than raw.keep ago", r.ID)
				}
			}
			before = r.PlanVersion
		}
		if err != nil {
			return "", err
		}
	}
	return why, nil
}

func byGeneration(a, b control.Rebuild) int { return int(a.Generation - b.Generation) }

// competeOtherwise reports whether a later version of a plan may need messages that an earlier one does not.
func competeOtherwise(ctx context.Context, tx control.Store, tapID string, earlier, later int64) (bool, error) {
	was, err := tx.Plans.Get(ctx, tapID, earlier)
	if err != nil {
		return false, err
	}
	is, err := tx.Plans.Get(ctx, tapID, later)
	if err != nil {
		return false, err
	}
	was = was.As(is)
	return !reflect.DeepEqual(contestOf(was), contestOf(is)) || was.History == "" && is.History != "", nil
}

// contestOf is all of a plan that decides which messages win.
func contestOf(plan *tableplan.Tap) []any {
	return []any{identityOf(plan), plan.DataKind, plan.Deletion, plan.DeduplicateAcrossLoads, plan.TombstoneRule, plan.Where, plan.Decoding.Envelope}
}
