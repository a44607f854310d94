package rebuild

import (
	"cmp"
	"context"
	"slices"

	"github.com/taplake/taplake/pipeline/batch"
	"github.com/taplake/taplake/pipeline/bus"
	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/record"
	"github.com/taplake/taplake/stages/merge/shard"
)

// loadEvents ends and confirms loads at the places in the order of arrival where the serving generation did.
type loadEvents struct {
	serving map[int64]control.Load
	// open has the ends that were replayed while their load had not ended in the serving generation.
	open []openEnd
	// due is sorted by place.
	due       []loadEvent
	confirmed map[int64]bool
}

type openEnd struct {
	batch.End
	incarnation int64
}

// loadEvent is the end of a load or, with none, its confirmation.
type loadEvent struct {
	at, load int64
	end      *record.LoadEnd
}

// follow takes in what the serving generation has done with loads since the last round.
func (e *loadEvents) follow(v *view) {
	if e.serving = v.loads; e.confirmed == nil {
		e.confirmed = map[int64]bool{}
	}
	e.open = slices.DeleteFunc(e.open, func(o openEnd) bool { return e.schedule(o.Load, o.LoadEnd) })
	for id, l := range v.loads {
		if l.ConfirmedAt > 0 && !e.confirmed[id] {
			e.confirmed[id] = true
			e.add(loadEvent{at: l.ConfirmedAt, load: id})
		}
	}
}

// schedule reports false if the serving generation has not ended the load.
func (e *loadEvents) schedule(load int64, end record.LoadEnd) bool {
	l := e.serving[load]
	if l.EndedAt == 0 || l.State == control.LoadOpen {
		return false
	}
	e.add(loadEvent{l.EndedAt, load, &end})
	return true
}

// add keeps a confirmation after the ends at the same place.
func (e *loadEvents) add(event loadEvent) {
	rank := func(event loadEvent) int {
		if event.end == nil {
			return 1
		}
		return 0
	}
	e.due = append(e.due, event)
	slices.SortStableFunc(e.due, func(a, b loadEvent) int { return cmp.Or(cmp.Compare(a.at, b.at), cmp.Compare(rank(a), rank(b))) })
}

// hear tells every shard of a message's load.
func (e *loadEvents) hear(ctx context.Context, shards []*shard.Shard, c *checked) error {
	if c.Load == 0 {
		return nil
	}
	messages := int64(1)
	if c.Kind == record.End {
		if messages = 0; !e.schedule(c.Load, c.End) {
			e.open = append(e.open, openEnd{batch.End{LoadEnd: c.End, Load: c.Load}, c.Incarnation})
		}
	}
	for _, s := range shards {
		if err := s.Hear(ctx, c.Load, messages, len(c.Key) == 0); err != nil {
			return err
		}
	}
	return nil
}

// reach does what is due before the message that arrived at a place.
func (e *loadEvents) reach(ctx context.Context, shards []*shard.Shard, arrival int64) (err error) {
	for ; len(e.due) > 0 && e.due[0].at <= arrival; e.due = e.due[1:] {
		for _, s := range shards {
			if event := e.due[0]; event.end != nil {
				err = s.EndLoad(ctx, event.load, *event.end, event.at)
			} else {
				err = s.Release(ctx, event.load, event.at)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// unfinished is the ends that the new shards must still wait for. They get the source's end offsets of
// now as their barrier, which can only be later than the one that they had.
func (e *loadEvents) unfinished(ctx context.Context, b *bus.Bus, v *view) (ends []batch.End, err error) {
	for _, o := range e.open {
		if o.incarnation == v.tap.Incarnation {
			ends = append(ends, o.End)
		}
	}
	if len(ends) == 0 {
		return nil, nil
	}
	spans, err := b.Offsets(ctx, v.tap.Topic)
	barrier := map[int]int64{}
	for partition, span := range spans {
		barrier[partition] = span.End
	}
	for i := range ends {
		ends[i].Barrier = barrier
	}
	return ends, err
}
