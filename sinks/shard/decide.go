package shard

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/data/batch"
)

// decide ends, confirms or dismisses loads. It is the only place where a load deletes. A decision that
// comes twice changes nothing the second time.
func (s *Shard) decide(ctx context.Context, decisions []batch.Decision) error {
	for _, d := range decisions {
		if err := s.merger.settle(ctx); err != nil {
			return err
		}
		s.dirty, s.urgent = true, true
		l, err := s.loads.get(ctx, d.Load)
		if err != nil {
			return err
		}
		l.NoteTime(d.FirstTime)
		l.NoteTime(d.LastTime)
		switch d.Verdict {
		case batch.Open:
		case batch.Confirmed:
			err = s.confirm(ctx, l, d.At)
		case batch.Dismissed:
			s.dismiss(l, d.At)
		default:
			err = s.end(ctx, l, d)
		}
		if err != nil {
			return err
		}
	}
	return s.merger.review(ctx, nil)
}

// ReleaseHeld acts on the held loads that an operator has confirmed or dismissed.
func (s *Shard) ReleaseHeld(ctx context.Context) error {
	if len(s.loads.held) == 0 {
		return nil
	}
	rulings, err := s.Lake.DB.Loads.Ruled(ctx, s.Tap.ID, s.Tap.Generation, s.Number)
	if err != nil {
		return err
	}
	verdicts := map[control.Ruling]batch.LoadVerdict{control.RuledConfirmed: batch.Confirmed, control.RuledDismissed: batch.Dismissed}
	var decisions []batch.Decision
	for _, id := range slices.Sorted(maps.Keys(rulings)) {
		if verdict, byOperator := verdicts[rulings[id]]; byOperator {
			decisions = append(decisions, batch.Decision{Load: id, At: s.state.next(), Verdict: verdict})
		}
	}
	return s.decide(ctx, decisions)
}

// confirm lets a held load delete. Like a dismissal, it is noted even where nothing is held, for a
// rebuild that goes back to deleting by absence.
func (s *Shard) confirm(ctx context.Context, l *load, at int64) error {
	l.ConfirmedAt = cmp.Or(l.ConfirmedAt, at)
	switch l.State {
	case control.LoadHeld:
		s.setState(l, control.LoadDone)
		return s.letDelete(ctx, l, at)
	case control.LoadDismissed: // a rebuild came first to the load that superseded it, which has deleted as much
		l.State, l.DismissedAt = control.LoadDone, 0
	}
	return nil
}

func (s *Shard) dismiss(l *load, at int64) {
	if l.DismissedAt = cmp.Or(l.DismissedAt, at); l.State == control.LoadHeld {
		s.setState(l, control.LoadDismissed)
	}
}

func (s *Shard) setState(l *load, state control.LoadState) {
	if s.loads.setState(l, state) {
		s.merger.withheld.outdated = true
	}
}

// end ends a load whose records have all been taken.
func (s *Shard) end(ctx context.Context, l *load, d batch.Decision) error {
	again := d.Verdict == batch.Ended && l.State == control.LoadHeld
	if again {
		if err := s.ReleaseHeld(ctx); err != nil {
			return err
		}
	}
	switch {
	case l.DismissedAt > 0:
		return nil
	case (d.Verdict == batch.Whole || d.Verdict == batch.Held) && l.EndedAt == d.At && l.State == control.LoadHeld:
		return nil // records that came after its end do not release it
	case l.Full && l.State == control.LoadDone:
		return nil // its first end is the one that deleted, and the one that a rebuild must repeat
	}
	l.EndedAt, l.Keyless = d.At, max(l.Keyless, d.Keyless)
	l.setEnd(d.LoadEnd)
	short := d.Verdict == batch.Short || d.Count != nil && l.Received < *d.Count
	s.merger.withheld.survey(l, short)
	switch {
	case short:
		s.setState(l, control.LoadShort)
	case l.Full && s.loads.byAbsence:
		return s.endFull(ctx, l, d, again)
	default:
		l.HeldBecause = d.HeldBecause
		s.setState(l, control.LoadDone)
	}
	return nil
}

// endFull holds a full load, or lets it delete. again says that an earlier end of the same load is held.
func (s *Shard) endFull(ctx context.Context, l *load, d batch.Decision, again bool) error {
	whole, err := s.lastWhole(ctx)
	if err != nil {
		return err
	}
	received, keyless := max(l.Received, d.Received), l.Keyless
	if coming := s.loads.Coming; l.end.Activates != nil && *l.end.Activates == coming.Version {
		received, keyless = max(received, coming.Received), max(keyless, coming.Keyless)
	}
	if whole.ID == 0 && d.Verdict == batch.Ended {
		if whole.census.Size, err = s.rowsBefore(ctx, l); err != nil {
			return err
		}
	}
	l.census.close(received, l.unread, whole.census)
	why := s.reasonToHold(l, keyless, whole)
	if why == "" && d.Verdict == batch.Ended {
		if why, err = s.reasonInKeys(l, whole.census.Size); err != nil {
			return err
		}
	}
	if why == "" && d.Verdict == batch.Ended {
		if why, err = s.reasonInUndos(ctx, d); err != nil {
			return err
		}
	}
	switch {
	case d.Verdict == batch.Done:
		why = ""
	case d.Verdict == batch.Held:
		why = cmp.Or(d.HeldBecause, why, reasonOfOld(l))
	case d.Verdict == batch.Ended && s.Tap.Shards > 1:
		if why, err = s.Lake.DB.Loads.Agree(ctx, s.Tap.ID, l.ID, fmt.Sprint(s.state.Progress.Incarnation, "/", d.Partition, "/", d.Offset), why); err != nil {
			return err
		}
	}
	if why != "" {
		l.HeldBecause = why
		return s.hold(ctx, l, whole, d.At)
	}
	if again {
		ruling, err := s.rule(ctx, l)
		if err != nil || ruling == control.RuledDismissed {
			s.dismiss(l, d.At)
			return err
		}
	}
	l.HeldBecause = ""
	s.setState(l, control.LoadDone)
	return s.letDelete(ctx, l, d.At)
}

// lastWhole is the latest load that has deleted, or an empty one.
func (s *Shard) lastWhole(ctx context.Context) (*load, error) {
	if s.state.AbsentBefore == 0 {
		return new(load), nil
	}
	l, err := s.loads.peek(ctx, s.state.AbsentBefore)
	if err == nil && l.census.Size == 0 { // it ended before loads had a census
		l.census.Size = l.Received
	}
	return l, err
}

// hold withholds what a load would delete, unless the last whole load has settled that already.
func (s *Shard) hold(ctx context.Context, l, whole *load, at int64) error {
	if s.setState(l, control.LoadHeld); whole.supersedes(l) {
		return s.supersede(ctx, l, at)
	}
	return s.merger.keys.each(math.MaxInt64, func(e *entry) {
		if l.lacks(&e.State) {
			l.WouldDelete++
		}
	})
}

// rule keeps an operator from ruling on a load from now on, and returns the ruling that stands.
func (s *Shard) rule(ctx context.Context, l *load) (control.Ruling, error) {
	if s.Building != nil {
		return control.RuledSuperseded, nil // what an operator ruled comes as a decision
	}
	return s.Lake.DB.Loads.Rule(ctx, s.Tap.ID, l.ID, control.RuledSuperseded)
}

// supersede dismisses a held load whose place a whole one has taken. One that an operator confirmed just
// before counts as confirmed, as it does in the shards that have acted on that, and has nothing left to delete.
func (s *Shard) supersede(ctx context.Context, l *load, at int64) error {
	ruling, err := s.rule(ctx, l)
	if ruling == control.RuledConfirmed {
		l.ConfirmedAt = at
		s.setState(l, control.LoadDone)
	} else {
		s.dismiss(l, at)
	}
	return err
}

// letDelete deletes what a whole load lacks.
func (s *Shard) letDelete(ctx context.Context, l *load, at int64) error {
	if s.activatesNothing(l) {
		return nil
	}
	if l.end.Activates != nil {
		s.loads.ActiveVersion = *l.end.Activates
	}
	for _, held := range slices.Clone(s.loads.held) {
		if l.supersedes(held) {
			if err := s.supersede(ctx, held, at); err != nil {
				return err
			}
		}
	}
	if before := s.state.AbsentBefore; before > 0 && before < l.ID {
		if _, err := s.loads.get(ctx, before); err != nil { // so that it is stored again, without its census
			return err
		}
	}
	if err := s.timeAbsence(ctx); err != nil {
		return err
	}
	return s.merger.deleteAbsent(ctx, l)
}

// withholdHeld withholds for the loads that were held under a state of format 2 or before.
func (s *Shard) withholdHeld(ctx context.Context) error {
	whole, err := s.lastWhole(ctx)
	for _, l := range slices.Clone(s.loads.held) {
		if err == nil {
			s.dirty, s.urgent, l.HeldBecause = true, true, reasonOfOld(l)
			l.census.Size = l.Received
			err = s.hold(ctx, l, whole, s.state.next())
		}
	}
	if err != nil {
		return err
	}
	return s.merger.review(ctx, nil)
}
