package plan

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/kafka/bus"
	"github.com/taplake/taplake/pipeline/runtime/worker"
	"github.com/taplake/taplake/pipeline/spec/plugin"
)

// A tap whose source changes goes on reading its old topic until it has committed what that held. The change
// is served at once all the same, with the new source stored beside the tap, and a move follows by itself.

// holdSource leaves a step the source that its tap has, and makes another one the step's Next.
func (step *Step) holdSource(ctx context.Context, env *worker.Env, waiting []control.NextSource) error {
	if step.Old == nil || step.Old.Tap.Topic == step.Tap.Topic {
		return nil
	}
	old, tap := step.Old.Tap, &step.Tap
	step.Next = &control.NextSource{TapID: tap.ID, Topic: tap.Topic, Attached: tap.Attached, StartAtLatest: tap.StartAtLatest}
	tap.Topic, tap.Attached, tap.StartAtLatest = old.Topic, old.Attached, old.StartAtLatest
	if i := slices.IndexFunc(waiting, func(n control.NextSource) bool {
		return n.TapID == tap.ID && n.Topic == step.Next.Topic && n.StartAtLatest == step.Next.StartAtLatest
	}); i >= 0 {
		step.Next = &waiting[i]
		return nil
	}
	var err error
	if old.Attached {
		step.Next.Until, err = endsOf(ctx, env, old.Topic)
	}
	if step.Next.StartAtLatest && err == nil {
		step.Next.Start, err = endsOf(ctx, env, step.Next.Topic)
	}
	return err
}

// endsOf is a source that begins where a topic ends now. It is empty for a topic that does not exist.
func endsOf(ctx context.Context, env *worker.Env, name string) (*control.Source, error) {
	id, spans, err := inspect(ctx, env, name)
	source := &control.Source{TopicID: id}
	for _, span := range spans {
		source.Origins = append(source.Origins, span.End)
	}
	return source, err
}

// inspect gives no spans for a topic that does not exist.
func inspect(ctx context.Context, env *worker.Env, name string) (id string, spans []bus.Span, err error) {
	topic, err := env.Bus.Topic(ctx, name)
	if err == nil {
		spans, err = env.Bus.Offsets(ctx, name)
	}
	if errors.Is(err, bus.ErrNoTopic) {
		return "", nil, nil
	}
	return topic.ID, spans, err
}

// undrained has the offsets that a tap must still reach before it moves. What Kafka no longer has is not waited for.
func undrained(ctx context.Context, env *worker.Env, tap control.Tap, next control.NextSource) (map[int]int64, error) {
	read, err := env.DB.Sources.Committed(ctx, tap)
	if err != nil || tap.StartAtLatest && len(read.Origins) == 0 {
		return nil, err
	}
	id, spans, err := inspect(ctx, env, tap.Topic)
	if read.TopicID != id {
		read = control.Source{}
	}
	ends := map[int]int64{}
	for partition, span := range spans {
		if next.Until != nil && next.Until.TopicID == id {
			span.End = min(span.End, next.Until.Origin(partition))
		}
		if max(read.Origin(partition), span.Start) < span.End {
			ends[partition] = span.End
		}
	}
	return ends, err
}

// moveDrained moves each tap that has drained its source, and returns the moves that still wait.
func moveDrained(ctx context.Context, env *worker.Env) (waiting []control.NextSource, failures error) {
	all, failures := env.DB.Sources.Next(ctx)
	for _, next := range all {
		tap, err := env.DB.Taps.Get(ctx, next.TapID)
		if errors.Is(err, control.ErrNotFound) {
			continue // it has left its plugin
		}
		var ends map[int]int64
		if err == nil {
			ends, err = undrained(ctx, env, tap, next)
		}
		if len(ends) > 0 {
			env.AskForCommit(ctx, tap.ID, ends)
		} else if err == nil {
			err = move(ctx, env, tap, next)
		}
		if len(ends) > 0 || err != nil {
			waiting = append(waiting, next)
		}
		if !errors.Is(err, control.ErrConflict) { // the next look finds what changed
			failures = errors.Join(failures, err)
		}
	}
	return waiting, failures
}

// move gives a tap its next source. Its own topic is taken up where it was left, since it keeps committed records.
func move(ctx context.Context, env *worker.Env, old control.Tap, next control.NextSource, acts ...control.Act) error {
	tap, start := old, next.Start
	tap.Topic, tap.Attached, tap.StartAtLatest, tap.Incarnation = next.Topic, next.Attached, next.StartAtLatest, old.Incarnation+1
	if !next.Attached {
		id, spans, err := inspect(ctx, env, next.Topic)
		if err != nil {
			return err
		}
		read, err := env.DB.Sources.ReadOfOwnTopic(ctx, old, id)
		if err != nil {
			return err
		}
		start = &control.Source{TopicID: id}
		for partition, span := range spans {
			start.Origins = append(start.Origins, min(max(read.Origin(partition), span.Start), span.End))
		}
	}
	defer env.Announce(ctx, tap.ID)
	return env.DB.Update(ctx, func(tx control.Store) error {
		for shard := range old.Shards { // none may commit past the place where the old topic is left
			if _, err := tx.Writers.Take(ctx, control.ShardWriter(old.ID, old.Generation, shard)); err != nil {
				return err
			}
		}
		if err := tx.Taps.Replan(ctx, old, tap); err != nil {
			return err
		}
		if err := tx.Sources.TakeNext(ctx, next); err != nil {
			return err
		}
		if err := tx.Audit.Add(ctx, acts...); err != nil {
			return err
		}
		left, err := tx.Sources.Committed(ctx, old)
		if err == nil {
			err = tx.Sources.Move(ctx, old, left)
		}
		if err != nil || start == nil {
			return err
		}
		return tx.Sources.Move(ctx, tap, *start)
	})
}

// SkipDrain moves a tap to the source that it waits for, and leaves the rest of its old topic unread.
// It reports whether the tap waited for one.
func SkipDrain(ctx context.Context, env *worker.Env, tap control.Tap) (bool, error) {
	all, err := env.DB.Sources.Next(ctx)
	i := slices.IndexFunc(all, func(n control.NextSource) bool { return n.TapID == tap.ID })
	if i < 0 {
		return false, err
	}
	return true, move(ctx, env, tap, all[i], tap.Act("tap skip-gap", "left "+tap.Topic+" undrained"))
}

const drainPause = 50 * time.Millisecond

// awaitDrains gives the running taps of a change some time to move, and warns of those that have not.
func (p *Proposal) awaitDrains(ctx context.Context, env *worker.Env, patience time.Duration) error {
	deadline := time.Now().Add(patience)
	for _, step := range p.Steps {
		for step.Next != nil {
			waiting, err := moveDrained(ctx, env)
			if err != nil {
				return err
			}
			tap, err := env.DB.Taps.Get(ctx, step.Tap.ID)
			if err != nil {
				return err
			}
			if !slices.ContainsFunc(waiting, func(n control.NextSource) bool { return n.TapID == tap.ID }) {
				step.Tap.Topic, step.Tap.Attached, step.Next = tap.Topic, tap.Attached, nil
			} else if !tap.Running() || time.Now().After(deadline) || !worker.Sleep(ctx, drainPause) {
				step.warnOfDrain(&p.Warnings)
				break
			}
		}
	}
	return nil
}

func (step *Step) warnOfDrain(warnings *plugin.Problems) {
	tap := step.Tap
	warnings.Add(step.at.Key("source"), "%s first reads what is left in %s, and then moves to %s by itself; "+
		"to leave those records unread, run `taplake tap skip-gap %s.%[1]s`", tap.Name, tap.Topic, step.Next.Topic, tap.Connection)
}
