package rebuild

import (
	"cmp"
	"context"
	"slices"
	"sort"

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
	due []loadEvent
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

// compare orders events by their place, with a confirmation after the ends at the same place.
func (e loadEvent) compare(other loadEvent) int {
	rank := func(event loadEvent) int {
		if event.end == nil {
			return 1
		}
		return 0
	}
	return cmp.Or(cmp.Compare(e.at, other.at), cmp.Compare(rank(e), rank(other)))
}

// follow takes in the loads that the serving generation has changed since the last round, the latest first.
func (e *loadEvents) follow(changed []control.Load) {
	if e.serving == nil {
		e.serving = make(map[int64]control.Load, len(changed))
	}
	for _, l := range slices.Backward(changed) {
		if l.ConfirmedAt > 0 && e.serving[l.ID].ConfirmedAt == 0 {
			e.add(loadEvent{at: l.ConfirmedAt, load: l.ID})
		}
		e.serving[l.ID] = l
	}
	e.open = slices.DeleteFunc(e.open, func(o openEnd) bool { return e.schedule(o.Load, o.LoadEnd) })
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

// add puts an event after those that it ties with.
func (e *loadEvents) add(event loadEvent) {
	after := sort.Search(len(e.due), func(i int) bool { return e.due[i].compare(event) > 0 })
	e.due = slices.Insert(e.due, after, event)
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
