package replay

import (
	"context"
	"encoding/json"
	"math"
	"slices"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/data/batch"
	"github.com/taplake/taplake/pipeline/data/record"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
	"github.com/taplake/taplake/sinks/iceberg/scan"
)

// A load that is sent again under its number has several ends in raw, and its shards remember what one of them decided.
// If an undo takes that one, the last of the others stands in. No shard has judged the load as it then is, so one that
// could delete is held for an operator.

const spareReason = "it ended more than once, and an undo has taken back the end that counted"

// findKeptEnds notes the other ends of the loads that lose one, so that each ending can be put down to its message.
func (s *search) findKeptEnds(ctx context.Context, files []scan.File) error {
	if len(s.Selector.Loads) > 0 && !s.InForce {
		return nil // they lose every end that they have had so far
	}
	last := map[int64]int64{} // by load, the place of its last message
	for id, cut := range s.cover.Loads {
		if cut.LosesEnd() {
			last[id] = 0
		}
	}
	wanted := func(f scan.File) bool {
		for id := range last {
			if spanOf(f, "load").Has(id) {
				return true
			}
		}
		return false
	}
	spares := map[int64]int64{} // by load, the place of its last end that stays
	err := s.each(ctx, files, wanted, false, func(_ context.Context, m *message, _ []byte) error {
		p := &m.place
		if _, loses := last[p.GivenLoad]; !loses {
			return nil
		}
		named, ends := m.namesLoad(s.judge.Target)
		if named {
			last[p.GivenLoad] = max(last[p.GivenLoad], p.Arrival)
		}
		if !ends {
			return nil
		}
		lost := s.cover.Messages.Has(p.Source)
		if s.cover.Loads[p.GivenLoad].Ends[p.Arrival] = lost; !lost && !s.awaited(p.Source) {
			spares[p.GivenLoad] = max(spares[p.GivenLoad], p.Arrival)
		}
		return nil
	})
	if err != nil || len(spares) == 0 {
		return err
	}
	return s.each(ctx, files, wanted, true, func(ctx context.Context, m *message, _ []byte) error {
		p := &m.place
		if _, ends := m.namesLoad(s.judge.Target); !ends || spares[p.GivenLoad] != p.Arrival {
			return nil
		}
		v, err := s.check(ctx, m)
		if err != nil || v.Kind != record.End {
			return err
		}
		cut := s.cover.Loads[p.GivenLoad]
		if cut.Spare, cut.SpareAt = new(v.End), p.Arrival+1; cut.EndBefore(math.MaxInt64) == p.Arrival {
			cut.SpareAt = last[p.GivenLoad] + 1 // records in other partitions may have come after it
		}
		return nil
	})
}

// awaited reports whether a message is an end that some shard has yet to decide.
func (s *search) awaited(m record.Source) bool {
	h := &s.judge.serving.handover
	return m.Incarnation == h.Incarnation && slices.ContainsFunc(h.Endings, func(end batch.End) bool {
		return end.Partition == m.Partition && end.Offset == m.Offset
	})
}

// withSpares gives the endings, in their order, with just those stand-ins that the undos in force call for.
func (u *undone) withSpares(endings []control.Ending, plan *tableplan.Tap) ([]control.Ending, error) {
	wanted := map[ending]bool{}
	for i := range u.undos {
		for id, cut := range u.undos[i].Cover.Loads {
			if cut.Spare == nil || !u.undos[i].InForce {
				continue
			}
			wanted[ending{id, cut.SpareAt}] = true
			lost := needsSpare(endings, &u.undos[i], id)
			if lost == nil {
				continue
			}
			e, err := standIn(*lost, cut, plan)
			if err != nil {
				return nil, err
			}
			endings, u.standIns[id] = append(endings, e), true
		}
	}
	endings = slices.DeleteFunc(endings, func(e control.Ending) bool { return e.StandIn && !wanted[ending{e.ID, e.EndedAt}] })
	slices.SortFunc(endings, byPlace)
	return endings, nil
}

// needsSpare is the ending that an undo takes from a load, or nil if the load has another.
func needsSpare(endings []control.Ending, u *control.Undo, load int64) (lost *control.Ending) {
	cut := u.Cover.Loads[load]
	for i := range endings {
		switch e := &endings[i]; {
		case e.ID != load || endedUnder(u, e) || e.StandIn && e.EndedAt != cut.SpareAt:
		case e.StandIn || !cut.Ends[cut.EndBefore(e.EndedAt)]:
			return nil
		default:
			lost = e
		}
	}
	return lost
}

// standIn is a lost ending as the cut's spare end makes it.
func standIn(e control.Ending, cut *control.Cut, plan *tableplan.Tap) (control.Ending, error) {
	end := *cut.Spare
	e = control.Ending{Load: e.Load, Left: e.Left, StandIn: true}
	e.State, e.Full, e.EndedAt, e.HeldBecause = control.LoadDone, end.Full, cut.SpareAt, ""
	if end.Count != nil && e.Received-cut.Records < *end.Count {
		e.State = control.LoadShort
	} else if end.Full && plan.Deletion == tableplan.ByAbsence {
		e.State, e.Held, e.HeldBecause = control.LoadHeld, true, spareReason
	}
	end.Count = nil
	text, err := json.Marshal(end)
	e.Ending = string(text)
	return e, err
}
